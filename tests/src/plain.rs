//! Drives `workloads/plain.py`, the one workload for every way of installing or hosting Python.

use std::ffi::OsStr;

use crate::{Process, Scratch, workloads};

/// Checks that the script's stack is what the interpreter itself says, native frames included.
pub struct Plain;

impl Plain {
    pub fn script() -> String {
        workloads().join("plain.py").display().to_string()
    }

    /// Has pyebpf launch `words`, which must come to run the script.
    #[track_caller]
    pub fn check_launched(scratch: &Scratch, words: &[impl AsRef<OsStr>]) {
        let pyebpf = Process::spawn(&mut scratch.pyebpf_on(FLAGS, words));
        pyebpf.send("go");
        check(scratch, &pyebpf.wait().exited(0).reported::<String>("stack"));
    }

    /// Attaches to `target`, and sends it as many `lines` as it needs to run the script to its end.
    #[track_caller]
    pub fn check_attached(scratch: &Scratch, target: Process, lines: usize) {
        let pyebpf = Process::attach(&mut scratch.pyebpf(&format!("{FLAGS} -p {}", target.pid())));
        (0..lines).for_each(|_| target.send("go"));
        let witnessed: String = target.wait().exited(0).reported("stack");
        println!("{}", pyebpf.wait().exited(0));
        check(scratch, &witnessed);
    }
}

const FLAGS: &str = "--frames all -r 4999 -o out.folded";

#[track_caller]
fn check(scratch: &Scratch, witnessed: &str) {
    let profile = scratch.profile("out.folded");
    profile.assert_witnessed(witnessed, 300);
    // `map` and the eval loop that it calls.
    profile.under("work", 300).assert_share(0.95, |stack| {
        stack.between("main", "work").is_some_and(|native| native.len() >= 2)
    });
}
