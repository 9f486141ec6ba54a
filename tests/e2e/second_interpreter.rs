//! A process can map more interpreters than it runs.

use pyebpf_tests::{Process, Scratch, not_tested, pythons};

#[test]
fn a_libpython_that_was_only_loaded_does_not_hide_the_one_that_runs() {
    let mut shared = pythons().iter().filter(|python| python.shared && python.version >= (3, 8));
    let (Some(loaded), Some(running)) = (shared.next(), shared.next_back()) else {
        return not_tested("a second libpython, for want of two shared builds");
    };
    let script = "import ctypes, rig, sys\nctypes.CDLL(sys.argv[1])\nrig.report('ready', 1)\ninput()\nrig.burn(0.2)";
    let scratch = Scratch::new();
    let target = Process::spawn(&mut scratch.command(&[
        &running.path,
        "-c",
        script,
        loaded.libpython.as_ref().unwrap(),
    ]));
    target.wait_for_report("ready", 0);
    let pyebpf = Process::attach(
        &mut scratch.pyebpf(&format!("--pid {} -r 4999 -o out.folded", target.pid())),
    );
    target.send("");
    pyebpf.wait().exited(0);
    scratch.profile("out.folded").under("burn", 600);
}
