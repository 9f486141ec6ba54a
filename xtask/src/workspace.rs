//! Where things are in the checkout, and how its binaries are built.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::CommandExt;

/// Cargo's arguments for every package that builds for this machine.
pub const HOST_PACKAGES: [&str; 2] = ["--workspace", "--exclude=profiler-ebpf"];

/// The top of the checkout.
pub fn root() -> PathBuf {
    // Cargo's value at run time stays right when a built checkout is moved or copied.
    let mut path: PathBuf =
        env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into();
    path.pop();
    path
}

/// A path under `target/`, where everything that the jobs make is kept.
pub fn target(path: impl AsRef<Path>) -> PathBuf {
    root().join("target").join(path)
}

/// This program, for jobs that start it again.
pub fn xtask() -> Result<PathBuf> {
    // Not `current_exe`: that names a deleted file once a build has linked xtask anew.
    let started_as = env::args_os().next().context("xtask was started without a name")?;
    std::path::absolute(started_as).context("cannot find xtask's own path")
}

/// The cargo that started us, at the top of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time that a build from here follows one from the shell.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Builds the optimised `pyebpf`, and returns its path.
pub fn build_release() -> Result<PathBuf> {
    build_pyebpf(&["--release", "--package=pyebpf"])
}

/// Runs `cargo build` with `args`, and returns the path that it reports for `pyebpf`.
pub fn build_pyebpf(args: &[&str]) -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--bin=pyebpf", "--message-format=json-render-diagnostics"]).args(args);
    build
        .read()?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|built| built["target"]["name"] == "pyebpf" && built["profile"]["test"] == false)
        .find_map(|built| built["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("`{}` reported no pyebpf executable", build.line()))
}
