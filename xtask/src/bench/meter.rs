//! Reads what a running profiler has cost so far: its CPU time, and its eBPF programs' run time.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::programs::{ProgramFd, loaded_programs};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::command::failure;

/// Has the kernel time eBPF programs for as long as the result is held. That adds two clock
/// readings to each run, which count against pyebpf.
pub fn enable_ebpf_statistics() -> Result<OwnedFd> {
    aya::sys::enable_stats(aya::sys::Stats::RunTime).map_err(|error| {
        failure(
            "cannot turn on the kernel's eBPF statistics",
            anyhow::Error::new(error),
            "run with CAP_SYS_ADMIN, on Linux 5.8 or later",
        )
    })
}

/// The CPU time of all threads of `pid`, past and present.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let time = clock_getcpuclockid(Pid::from_raw(pid.try_into()?)).and_then(|clock| clock.now());
    Ok(time.with_context(|| format!("cannot read the CPU clock of process {pid}"))?.into())
}

/// A process's eBPF programs. Our own descriptors keep their totals readable after it has exited,
/// and do not keep them attached.
pub struct Programs(Vec<ProgramFd>);

impl Programs {
    pub fn of(pid: u32) -> Result<Self> {
        let directory = format!("/proc/{pid}/fdinfo");
        let entries =
            fs::read_dir(&directory).with_context(|| format!("cannot list {directory}"))?;
        // A set, since each link to a program names it again. A descriptor may close meanwhile.
        let ids: BTreeSet<u32> = entries
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
            .filter_map(|info| field(&info, "prog_id")?.parse().ok())
            .collect();
        if ids.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let programs: Vec<ProgramFd> = loaded_programs()
            .filter_map(Result::ok) // Other people's programs come and go.
            .filter(|program| ids.contains(&program.id()))
            .map(|program| program.fd())
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot open the eBPF programs of process {pid}"))?;
        ensure!(programs.len() == ids.len(), "cannot find all of the eBPF programs {ids:?}");
        Ok(Self(programs))
    }

    pub fn run_time(&self) -> Result<Duration> {
        let of_one = |program: &ProgramFd| {
            let path = format!("/proc/self/fdinfo/{}", program.as_fd().as_raw_fd());
            let info = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
            let nanos = field(&info, "run_time_ns").and_then(|nanos| nanos.parse().ok());
            nanos.map(Duration::from_nanos).with_context(|| format!("{path} has no run_time_ns"))
        };
        self.0.iter().map(of_one).sum()
    }
}

/// The first value of `name` in the `name: value` lines of a file in `/proc`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
