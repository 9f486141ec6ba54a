//! Installs other people's readers of the formats that pyebpf writes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, iter};

use anyhow::Result;

use super::conda;
use super::made::once;
use crate::command::CommandExt;

const CONDA: [&str; 2] = ["go-nocgo", "nodejs=24"];
const NPM: [&str; 2] = ["speedscope@1.25.0", "@firefox-devtools/profiler-cli@0.10.0"];

/// Only warns of a failure, as the tests say what they then lack, and decide whether that is fatal.
pub fn prepare(environment: &Path) {
    let prefix = environment.join("readers");
    let recipe = [CONDA, NPM].concat().join(" ");
    if let Err(error) = once(&prefix, &recipe, || install(environment, &prefix)) {
        eprintln!("warning: cannot install Go's pprof and the JSON readers: {error:#}");
    }
}

fn install(environment: &Path, prefix: &Path) -> Result<()> {
    conda::create(&environment.join("micromamba"), prefix, &CONDA)?;
    let usual = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(iter::once(prefix.join("bin")).chain(env::split_paths(&usual)))?;
    let tool = |name: &str| {
        let mut command = Command::new(prefix.join("bin").join(name));
        command.env("PATH", &path).current_dir(prefix).stdout(Stdio::null());
        command
    };
    tool("npm").args(["install", "--ignore-scripts", "--prefix"]).arg(prefix).args(NPM).run()?;
    // This is `go tool pprof`, which would otherwise be compiled in a test.
    let mut go = tool("go");
    go.env("CGO_ENABLED", "0").env("GOCACHE", prefix.join("go-cache"));
    go.args(["build", "-o", "bin/pprof", "cmd/pprof"]).run()
}
