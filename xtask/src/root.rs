//! Runs single commands as root, through sudo where we are not.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use aya::programs::ProgramType;

use crate::command::{CommandExt, failure};
use crate::workspace;

/// The hidden job that calls [`probe`].
pub const PROBE_JOB: &str = "probe-ebpf";

/// What sudo would drop, but is needed to find the user's interpreters and to steer the tests.
const KEPT: &[&str] = &[
    "CARGO_MANIFEST_DIR",
    "CI",
    "HOME",
    "NO_COLOR",
    "PATH",
    "PYTHONDONTWRITEBYTECODE",
    "RUST_BACKTRACE",
    "RUST_LOG",
];
const KEPT_PREFIXES: &[&str] = &["PYEBPF_", "PYENV_", "RUST_TEST_"];

/// By these, pyebpf knows to hand launched commands and output files to the calling user.
const CALLER: [&str; 3] = ["SUDO_UID", "SUDO_GID", "SUDO_USER"];

/// `program` as root, as if the user had typed `sudo` before it, but with the user's `PATH`.
pub fn command(program: impl AsRef<OsStr>) -> Result<Command> {
    elevate(program.as_ref(), &[])
}

/// `program` as root with no sign of sudo, so that it acts alike whoever started the job.
pub fn command_without_caller(program: impl AsRef<OsStr>) -> Result<Command> {
    elevate(program.as_ref(), &CALLER)
}

fn elevate(program: &OsStr, unset: &[&str]) -> Result<Command> {
    if nix::unistd::geteuid().is_root() {
        let mut command = Command::new(program);
        for name in unset {
            command.env_remove(name);
        }
        return Ok(command);
    }
    if Command::new("sudo").arg("--version").probe().is_none() {
        return Err(failure(
            format!("cannot run {} as root", program.display()),
            "this user is not root, and there is no working sudo on PATH",
            "run this as root, or install sudo",
        ));
    }
    // Through `env`, since sudo's `secure_path` wins over `--preserve-env=PATH`.
    let mut sudo = Command::new("sudo");
    sudo.arg("env").args(unset.iter().flat_map(|name| ["-u", name]));
    for (name, value) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept)) {
        sudo.arg(OsString::from_iter([name, "=".into(), value]));
    }
    sudo.arg(program);
    Ok(sudo)
}

fn is_kept(name: &str) -> bool {
    KEPT.contains(&name) || KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Fails unless root can load eBPF here. Meant to come before a long build.
pub fn require_ebpf() -> Result<()> {
    if !nix::unistd::geteuid().is_root() {
        eprintln!("Loading eBPF needs root, so that part runs under sudo");
    }
    let output = command(workspace::xtask()?)?.arg(PROBE_JOB).output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(failure(
        "cannot load an eBPF program as root",
        said.trim().trim_start_matches("error: "),
        "run as root or as a user whom sudo admits, with CAP_BPF and CAP_PERFMON; in a container, \
         add --privileged",
    ))
}

/// Loads an empty program of the kind that pyebpf samples with.
pub fn probe() -> Result<()> {
    let supported = aya::sys::is_program_supported(ProgramType::PerfEvent)
        .map_err(|error| anyhow!(error).context("the kernel refused an empty program"))?;
    ensure!(supported, "this kernel was built without eBPF programs for perf events");
    Ok(())
}
