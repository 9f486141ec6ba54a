//! The project's chores, run as `cargo xtask JOB`. Each job does its own set-up.

mod command;
mod ebpf;
mod packages;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Builds, runs, tests and measures pyebpf.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Job {
    /// Rebuild the committed eBPF object
    Ebpf(ebpf::Options),
}

fn run(job: Job) -> Result<ExitCode> {
    match job {
        Job::Ebpf(options) => ebpf::run(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Job::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
