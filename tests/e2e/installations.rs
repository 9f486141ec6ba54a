//! An interpreter is found by its content, whatever its files are called and wherever they went.

use std::fs;

use pyebpf_tests::{Plain, Process, Python, Recording, Scratch, for_each_python};
use pyebpf_tests::{for_each_python_that, musl_python, pythons, record, venv_program, workloads};

/// The file that holds the interpreter's code.
fn code_file(python: &Python) -> &String {
    python.libpython.as_ref().filter(|_| python.shared).unwrap_or(&python.path)
}

/// Copies the interpreter under other names. Returns the copies, and a command that runs them.
fn disguise(scratch: &Scratch, python: &Python) -> (Vec<String>, Vec<String>) {
    let copy = |from, name| {
        let to = scratch.path(name).display().to_string();
        // Not in this process, where a test that forks meanwhile would keep the file busy.
        scratch.run(&["cp", from, &to]);
        to
    };
    let mut files = vec![copy(&python.path, "server")];
    let mut words = vec!["env".to_owned(), format!("PYTHONHOME={}", python.prefix)];
    if python.shared {
        // The copy keeps its SONAME, so the loader looks for no other.
        files.push(copy(code_file(python), "engine.bin"));
        words.push(format!("LD_PRELOAD={}", files[1]));
    }
    words.extend([files[0].clone(), Plain::script()]);
    (files, words)
}

/// Starts a disguised interpreter, lets `change` loose on each of its files, and only then attaches.
fn check_changed_files(python: &Python, change: impl Fn(&str)) {
    let scratch = Scratch::new();
    let (files, words) = disguise(&scratch, python);
    let target = Process::spawn(&mut scratch.command(&words));
    target.wait_for_report("pid", 0);
    files.iter().for_each(|file| change(file));

    let maps = fs::read_to_string(format!("/proc/{}/maps", target.pid())).unwrap();
    assert!(files.iter().all(|file| maps.contains(&format!("{file} (deleted)"))), "{maps}");
    assert!(!maps.contains(code_file(python)), "the original is in use:\n{maps}");
    Plain::check_attached(&scratch, target, 1);
}

#[test]
fn a_renamed_binary_and_libpython_are_read() {
    for_each_python(|python| {
        let scratch = Scratch::new();
        Plain::check_launched(&scratch, &disguise(&scratch, python).1);
    });
}

#[test]
fn a_deleted_binary_and_libpython_are_read() {
    for_each_python(|python| check_changed_files(python, |file| fs::remove_file(file).unwrap()));
}

#[test]
fn a_replaced_binary_and_libpython_are_read_as_they_were() {
    let other = |python: &Python| pythons().iter().find(|other| other.version != python.version);
    for_each_python_that(
        "has another version beside it",
        |python| other(python).is_some(),
        |python| {
            check_changed_files(python, |file| {
                fs::remove_file(file).unwrap();
                fs::copy(code_file(other(python).unwrap()), file).unwrap();
            });
        },
    );
}

#[test]
fn a_virtual_environment_is_read() {
    for_each_python_that(
        "has `venv`",
        |python| python.version >= (3, 3),
        |python| {
            let scratch = Scratch::new();
            scratch.run(&[&python.path, "-m", "venv", "--copies", "--without-pip", "env"]);
            let script = format!("env/lib/python{}/site-packages/plain.py", python.name());
            let script = scratch.path(&script);
            fs::copy(Plain::script(), &script).unwrap();
            Plain::check_launched(&scratch, &[scratch.path("env/bin/python"), script]);
        },
    );
}

/// The bootloader unpacks libpython into a temporary directory, and its child loads it from there.
#[test]
fn a_pyinstaller_one_file_bundle_is_read() {
    let scratch = Scratch::new();
    let mut build = scratch.command(&[venv_program("pyinstaller")]);
    build.args(["--onefile", "--log-level=WARN", "--name=bundle", "--paths"]).arg(workloads());
    Process::spawn(build.arg(Plain::script())).wait().exited(0);
    Plain::check_launched(&scratch, &[scratch.path("dist/bundle")]);
}

/// musl lays out a thread's own data differently.
#[test]
fn an_interpreter_on_musl_is_read_in_every_thread() {
    let Some(python) = musl_python() else { return };
    let scratch = Scratch::new();
    let headers = scratch.run(&["readelf", "--program-headers", &python.path]);
    assert!(headers.stdout.contains("ld-musl"), "{headers}");
    Plain::check_launched(&scratch, &python.workload("plain.py"));

    let Recording { profile, output } = record("", &python.workload("spinners.py"));
    for function in ["add", "multiply"] {
        profile.assert_witnessed(&output.reported::<String>(function), 300);
    }
}
