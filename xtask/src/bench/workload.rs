//! The programs in `xtask/workloads/`. Each prints `ready`, then runs until it is ended.

use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::child::Child;
use crate::workspace;

pub struct Workload {
    pub name: String,
    pub script: &'static str,
    args: Vec<String>,
}

impl Workload {
    /// Spins with exactly `frames` Python frames on its stack.
    pub fn deep_stack(frames: usize) -> Self {
        Self {
            name: format!("{frames} Python frames"),
            script: "deep_stack.py",
            args: vec![frames.to_string()],
        }
    }

    /// Spends its time in C libraries, in callbacks from C, and in system calls.
    pub fn native_mix() -> Self {
        Self { name: "C libraries".into(), script: "native_mix.py", args: Vec::new() }
    }

    /// Sleeps, after it has mapped a file named `marker` as code.
    pub fn idle(marker: Option<&str>) -> Self {
        let args = Vec::from_iter(marker.map(str::to_owned));
        Self { name: "Idle".into(), script: "idle.py", args }
    }

    pub fn start(&self, bench: &Bench) -> Result<Child> {
        let mut python = Command::new(&bench.python);
        python.arg(workspace::root().join("xtask/workloads").join(self.script)).args(&self.args);
        Child::start(python, "ready")
    }
}
