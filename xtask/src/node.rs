//! Node and the packages in `package.json`, which check and test the HTML page.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{CommandExt, failure};
use crate::{packages, workspace};

/// Installs what is missing, and returns the directory of the packages' programs.
pub fn prepare() -> Result<PathBuf> {
    // Debian's npm conflicts with a Node from elsewhere, which brings its own.
    if Command::new("npm").arg("--version").probe().is_none() {
        packages::install(&["nodejs", "npm"], "checking the HTML page")?;
    }
    let (lock, modules) =
        (workspace::root().join("package-lock.json"), workspace::root().join("node_modules"));
    let wanted = fs::read(&lock).with_context(|| format!("cannot read {}", lock.display()))?;
    let stamp = modules.join(".made-from.json");
    if !fs::read(&stamp).is_ok_and(|made| made == wanted) {
        eprintln!("Installing package.json into {}", modules.display());
        let mut npm = Command::new("npm");
        npm.current_dir(workspace::root());
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).run().map_err(|error| {
            let fix = "check that node is 18.18 or later, and that npm reaches its registry";
            failure("cannot install package.json", error, fix)
        })?;
        fs::write(&stamp, wanted).with_context(|| format!("cannot write {}", stamp.display()))?;
    }
    Ok(modules.join(".bin"))
}
