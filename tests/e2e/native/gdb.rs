//! Native frames agree with gdb's backtrace.

use pyebpf_tests::{Frame, Kind, Process, Python, Scratch, Signal};
use pyebpf_tests::{for_each_python_that, pythons, system_program, workloads};

use super::library::compile;

/// Whether `frame` is gdb's `NAME PATH`.
fn agrees(frame: &Frame, theirs: &str) -> bool {
    let (name, path) = theirs.rsplit_once(' ').unwrap();
    let same_file = path.rsplit('/').next().unwrap().starts_with(&frame.file);
    // The C library has several names for one function, and gdb keeps suffixes such as `.cold`.
    let name = name.split(['.', '?']).next().unwrap();
    same_file && (frame.name == name || frame.is_in_library("libc.so"))
}

#[test]
fn a_fixed_chain_of_calls_is_the_same_in_gdb() {
    let Some(gdb) = system_program("gdb") else { return };
    let gdb = gdb.display().to_string();
    let script = workloads().join("native/gdb_frames.py").display().to_string();
    // A build with DWARF, and a stripped one.
    let fits = |python: &Python| {
        let mut alike = pythons().iter().filter(|other| other.stripped == python.stripped);
        alike.rfind(|other| other.shared || other.stripped).is_some_and(|it| it.path == python.path)
    };
    for_each_python_that("is shared or stripped", fits, |python| {
        let scratch = Scratch::new();
        let library = compile(&scratch, "chain.c", "libchain.so", "-g");
        let words = python.workload(&format!("native/forever.py {library}"));
        let target = Process::spawn(&mut scratch.command(&words));
        target.wait_for_report("ready", 0);
        let pid = target.pid().to_string();
        let flags = format!("--frames all -r 999 -d 1 -o out.folded -p {pid}");
        Process::spawn(&mut scratch.pyebpf(&flags)).wait().exited(0);

        // Only now, as a stopped process gives no samples.
        target.signal(Signal::STOP);
        let mut words = vec![gdb.as_str(), "-nx", "-batch", "-p", &pid, "-x", &script];
        words.extend(["-iex", "set auto-load off", "-iex", "set debuginfod enabled off"]);
        words.extend(["-iex", "set backtrace past-main on"]);
        let mut theirs: Vec<String> = scratch.run(&words).reports("frame");
        theirs.reverse();
        println!("gdb has {theirs:#?}");
        assert!(theirs.len() > 15 && theirs[theirs.len() - 1].starts_with("leaf "));

        scratch.profile("out.folded").under("work", 100).assert_share(0.99, |stack| {
            let ours: Vec<_> = stack.frames.iter().filter(|f| f.kind == Kind::Native).collect();
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| agrees(a, b))
        });
    });
}
