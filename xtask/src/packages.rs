//! Installs the Debian packages that a job needs, after saying which.

use std::process::Command;

use anyhow::Result;

use crate::command::{CommandExt, failure};

/// Installs those of `packages` that are missing.
pub fn install(packages: &[&str], purpose: &str) -> Result<()> {
    let names = packages.join(" ");
    eprintln!("Installing Debian packages for {purpose}: {names}");
    let apt = |args: &[&str]| Command::new("apt-get").args(args).run();
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "-y"], packages].concat()))
        .map_err(|error| failure(format!("cannot install {names}"), error, "install them by hand"))
}
