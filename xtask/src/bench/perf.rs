//! A recording by `perf`, which writes no folded stacks of its own.

use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use super::folded::Folded;
use super::workload::Workload;
use crate::command::CommandExt;

pub fn version() -> Result<String> {
    Command::new("perf").arg("--version").read()
}

/// Records a fresh process of `workload` at `rate` Hz, and unwinds by DWARF.
pub fn record(bench: &Bench, workload: &Workload, rate: u32) -> Result<Folded> {
    let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
    let data = directory.path().join("perf.data");
    let target = workload.start(bench)?;
    // pyebpf's timer, which a virtual machine has too. Build ids would be cached under `~/.debug`.
    let mut record = Command::new("perf");
    record.args(["record", "--quiet", "--event=cpu-clock", "--call-graph=dwarf", "--no-buildid"]);
    record.arg(format!("--freq={rate}")).arg(format!("--pid={}", target.pid()));
    record.arg("--output").arg(&data).args(["--", "sleep", &bench.seconds.to_string()]).run()?;
    drop(target);

    let mut script = Command::new("perf");
    script.args(["script", "--fields=tid,ip,sym,dso", "--no-inline", "--max-stack=4096"]);
    let text = script.arg("--input").arg(&data).read()?;
    Folded::new(fold(&text)).with_context(|| format!("cannot use `{}`", script.line()))
}

/// A sample is a line with its thread, then one for each frame: a tab, the address and the name.
fn fold(script: &str) -> Vec<(String, u64)> {
    let mut samples: Vec<Vec<&str>> = Vec::new();
    for line in script.lines().filter(|line| !line.trim().is_empty()) {
        match (line.strip_prefix('\t'), samples.last_mut()) {
            (Some(frame), Some(frames)) => {
                frames.insert(0, frame.trim().split_once(' ').map_or("", |(_, name)| name));
            }
            _ => samples.push(Vec::new()),
        }
    }
    samples.iter().map(|frames| (frames.join(";"), 1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_are_turned_root_first_and_an_empty_one_still_counts() {
        let script = "  7 \n\t  1f f (/a.so)\n\t  10 _start (/a)\n\n  7 \n\n";
        assert_eq!(fold(script), [("_start (/a);f (/a.so)".to_owned(), 1), (String::new(), 1)]);
    }
}
