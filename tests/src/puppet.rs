//! Drives `workloads/puppet.py`, which works only when told to.

use crate::{Process, Scratch, any_python};

/// A Python process that has started up and is waiting for orders.
pub struct Puppet {
    /// Whatever passes its stdin and stdout on to the script: Python, a shell, or pyebpf.
    pub process: Process,
    /// The script's pid, as its own namespace sees it.
    pub pid: u32,
    burns: usize,
}

impl Puppet {
    /// The command line that runs the script.
    pub fn words() -> Vec<String> {
        any_python().workload("puppet.py")
    }

    pub fn start(scratch: &Scratch) -> Self {
        Self::behind(Process::spawn(&mut scratch.command(&Self::words())))
    }

    /// Starts the script as the command that `pyebpf FLAGS` launches.
    pub fn launch(scratch: &Scratch, flags: &str) -> Self {
        Self::behind(Process::spawn(&mut scratch.pyebpf_on(flags, &Self::words())))
    }

    /// Waits until the script that `process` runs is ready.
    pub fn behind(process: Process) -> Self {
        Self { pid: process.wait_for_report("pid", 0).parse().unwrap(), process, burns: 0 }
    }

    /// Burns CPU time in `alpha` or `beta`, and returns how much by the script's own clock.
    pub fn burn(&mut self, function: &str, seconds: f64) -> f64 {
        self.process.send(&format!("{function} {seconds}"));
        self.burns += 1;
        self.process.wait_for_report("done", self.burns - 1).parse().unwrap()
    }

    /// Burns CPU time in `spin` from now until the next order.
    pub fn spin(&self) {
        self.process.send("spin");
        self.process.wait_for_report("spinning", 0);
    }

    /// Tells the script to exit, and does not wait for it.
    pub fn exit(&self, status: i32) {
        self.process.send(&format!("exit {status}"));
    }
}
