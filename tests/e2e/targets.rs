//! `--pid` and `-- COMMAND` record the target and its descendants, and nothing else.

use std::collections::BTreeSet;

use pyebpf_tests::{Process, Puppet, Recording, Scratch, any_python, for_each_python, record};

/// A shell script in which `"$@"` is the command `words`.
fn shell(script: &str, words: Vec<String>) -> Vec<String> {
    ["sh", "-c", script, "sh"].map(str::to_owned).into_iter().chain(words).collect()
}

fn attach(scratch: &Scratch, target: &str) -> Process {
    Process::attach(&mut scratch.pyebpf(&format!("{target} -r 4999 -o out.folded")))
}

#[test]
fn a_pid_is_recorded_without_its_neighbour() {
    for_each_python(|python| {
        let scratch = Scratch::new();
        let [mut target, mut neighbour] = [(); 2].map(|()| {
            Puppet::behind(Process::spawn(&mut scratch.command(&python.workload("puppet.py"))))
        });
        let pyebpf = attach(&scratch, &format!("--pid {}", target.pid));
        neighbour.burn("beta", 0.1);
        target.burn("alpha", 0.2);
        pyebpf.interrupt().exited(0);

        let profile = scratch.profile("out.folded");
        profile.assert_share(0.95, |stack| stack.functions() == ["<module>", "alpha", "burn"]);
        profile.under("alpha", 300);
        profile.assert_all(|stack| !stack.calls("beta") && stack.pid().is_none());
    });
}

#[test]
fn several_pids_are_told_apart_and_recorded_until_the_last_exits() {
    let scratch = Scratch::new();
    let [mut first, mut second] = [(); 2].map(|()| Puppet::start(&scratch));
    let pids = [first.pid, second.pid];
    let pyebpf = attach(&scratch, &format!("-p {},{}", first.pid, second.pid));
    first.burn("alpha", 0.2);
    first.exit(0);
    first.process.wait().exited(0);
    second.burn("beta", 0.2);
    second.exit(0);
    pyebpf.wait().exited(0);

    let profile = scratch.profile("out.folded");
    for (function, pid) in ["alpha", "beta"].into_iter().zip(pids) {
        let root = format!("process {pid} puppet.py");
        profile.under(function, 300).assert_all(|stack| stack.frames[0].text == root);
    }
}

#[test]
fn a_child_that_was_there_before_pyebpf_is_followed() {
    let scratch = Scratch::new();
    // The `exit` keeps the shell from replacing itself with Python.
    let mut command = scratch.command(&shell(r#""$@"; exit"#, Puppet::words()));
    let mut puppet = Puppet::behind(Process::spawn(&mut command));
    assert_ne!(puppet.process.pid(), puppet.pid);
    let pyebpf = attach(&scratch, &format!("-p {}", puppet.process.pid()));
    puppet.burn("alpha", 0.2);
    let output = pyebpf.interrupt().exited(0);
    scratch.profile("out.folded").under("alpha", 300);
    assert!(!output.stderr.contains("no Python"), "{output}");
}

#[test]
fn a_pid_without_python_gets_a_warning_and_is_waited_for() {
    let scratch = Scratch::new();
    let script = shell(r#"echo ready yes; read go; "$@"; exit"#, any_python().workload("brief.py"));
    let target = Process::spawn(&mut scratch.command(&script));
    target.wait_for_report("ready", 0);
    let pyebpf = attach(&scratch, &format!("-p {}", target.pid()));
    let warning = pyebpf.wait_for_stderr("warning: ");
    assert!(warning.contains("no Python"), "{warning}");
    target.send("go");
    pyebpf.wait().exited(0);
    scratch.profile("out.folded").under("work", 300);
}

#[test]
fn the_pythons_of_a_shell_script_are_recorded_and_the_shell_is_not() {
    // One child, one grandchild, then enough work that the shell could not be missed by chance.
    let script = r#""$@"; ("$@"; true); i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"#;
    let Recording { profile, output } =
        record("-s", &shell(script, any_python().workload("brief.py")));
    let pids: BTreeSet<u32> = output.reports("pid").into_iter().collect();
    assert_eq!(pids.len(), 2, "{output}");
    assert_eq!(profile.pids(), pids, "{profile}");
    for pid in pids {
        profile.select(300, |stack| stack.pid() == Some(pid) && stack.calls("work"));
    }
}

#[test]
fn children_are_followed_without_being_asked_for() {
    let profile = record("", &shell(r#""$@"; exit"#, any_python().workload("brief.py"))).profile;
    profile.under("work", 300).assert_all(|stack| stack.pid().is_none());
}

#[test]
fn a_process_is_reported_from_its_exec_of_python_on() {
    let script = r#"i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; exec "$@""#;
    let profile = record("-s", &shell(script, any_python().workload("brief.py"))).profile;
    profile.under("work", 300);
    let shell = std::fs::canonicalize("/bin/sh").unwrap();
    let shell = shell.file_name().unwrap().to_str().unwrap();
    profile.assert_all(|stack| !stack.has(|frame| frame.file == shell));
}

#[test]
fn a_forked_child_is_recorded_under_its_own_pid() {
    let Recording { profile, output } = record("-s", &any_python().workload("forking.py"));
    for function in ["in_parent", "in_child"] {
        let root = format!("process {} forking.py", output.reported::<u32>(function));
        profile.under(function, 300).assert_all(|stack| stack.frames[0].text == root);
    }
}

#[test]
fn a_launched_command_is_recorded_without_its_neighbour() {
    let scratch = Scratch::new();
    let mut neighbour = Puppet::start(&scratch);
    let mut launched = Puppet::launch(&scratch, "record -r 4999 -o out.folded");
    neighbour.burn("beta", 0.2);
    launched.burn("alpha", 0.2);
    launched.exit(0);
    launched.process.wait().exited(0);

    let profile = scratch.profile("out.folded");
    profile.under("alpha", 300);
    profile.assert_all(|stack| !stack.calls("beta"));
}
