//! Runs the scripts in `page/`, which drive the HTML page in headless Chromium.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Process, Scratch, not_tested};

/// Runs one script, which has to succeed, on the files in `scratch`.
#[track_caller]
pub fn check_page(scratch: &Scratch, script: &str) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (Some(node), Some(chromium)) = (on_path("node"), on_path("chromium")) else {
        return not_tested("node and chromium on PATH");
    };
    if !package.join("../node_modules/puppeteer-core").is_dir() {
        return not_tested("the packages in package.json, which `cargo xtask test` installs");
    }
    let mut command = scratch.command(&[node, package.join("page").join(script)]);
    Process::spawn(command.env("CHROMIUM", chromium)).wait().exited(0);
}

fn on_path(name: &str) -> Option<PathBuf> {
    let directories = env::var_os("PATH")?;
    env::split_paths(&directories).map(|directory| directory.join(name)).find(|path| path.is_file())
}
