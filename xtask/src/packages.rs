//! Installs the Debian packages that a job needs, after saying which.

use std::process::Command;

use anyhow::Result;

use crate::command::{CommandExt, failure};
use crate::root;

/// Installs those of `packages` that are missing.
///
/// Without apt there is no telling what the system has under other names, so this only says what
/// is needed, and leaves the step that needs it to fail.
pub fn install(packages: &[&str], purpose: &str) -> Result<()> {
    let missing: Vec<&str> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    if Command::new("apt-get").arg("--version").probe().is_none() {
        eprintln!(
            "note: this system has no apt. For {purpose}, it needs its equivalents of these \
             Debian packages: {names}"
        );
        return Ok(());
    }
    eprintln!("Installing Debian packages for {purpose}: {names}");
    apt_install(&missing).map_err(|error| {
        failure(
            format!("cannot install the packages for {purpose}"),
            error,
            format!("as root, run `apt-get install {names}`, and resolve what it reports"),
        )
    })
}

fn apt_install(packages: &[&str]) -> Result<()> {
    // One unreachable source fails the update, while the others may well have what we need.
    root::command("apt-get")?.args(["update", "-qq"]).finish()?;
    root::command("env")?
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq", "--yes"])
        .args(["--no-install-recommends", "--no-remove", "-oDPkg::Lock::Timeout=300"])
        .args(packages)
        .run()
}

fn is_installed(package: &str) -> bool {
    let mut query = Command::new("dpkg-query");
    query.args(["--show", "--showformat=${db:Status-Status}\n", package]);
    // There is a line for each architecture.
    query.probe().is_some_and(|states| states.lines().any(|state| state == "installed"))
}

/// The names in a list that has one a line, and comments after `#`.
pub fn parse_list(text: &str) -> Vec<&str> {
    text.lines()
        .map(|line| line.split_once('#').map_or(line, |(name, _)| name).trim())
        .filter(|name| !name.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_have_comments_and_blank_lines() {
        assert_eq!(parse_list("# why\ngcc\n\n  python3  # static\n#gdb\n"), ["gcc", "python3"]);
    }
}
