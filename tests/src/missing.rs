//! What a test does when the machine lacks something: it says so loudly, and in CI it fails.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

/// Says that something goes untested for want of `what`. Panics in CI.
#[track_caller]
pub fn not_tested(what: &str) {
    assert!(env::var_os("CI").is_none(), "CI needs {what}");
    announce(&format!("WARNING: NOT TESTED, for want of {what}"));
}

/// A program from `packages.txt`, which other distributions than Debian may lack.
#[track_caller]
pub fn system_program(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from("/usr/bin").join(name);
    if !path.is_file() {
        not_tested(&path.display().to_string());
        return None;
    }
    Some(path)
}

/// The test runner hides what `eprintln!` prints in a test that passes, but not this.
pub(crate) fn announce(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
