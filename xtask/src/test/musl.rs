//! Builds a CPython on musl, as neither Debian, pyenv nor conda-forge ships one.

use std::path::Path;
use std::process::Command;

use super::made::once;
use crate::command::CommandExt;
use crate::workspace;

/// Only warns of a failure, as the tests say what they then lack, and decide whether that is fatal.
pub fn prepare(environment: &Path) {
    let prefix = environment.join("musl");
    let built = once(&prefix, include_str!("musl.sh"), || {
        eprintln!("Building Python on musl into {}, in about two minutes", prefix.display());
        let script = workspace::root().join("xtask/src/test/musl.sh");
        Command::new("bash").arg(script).arg(&prefix).run()
    });
    if let Err(error) = built {
        eprintln!("warning: cannot build Python on musl: {error:#}");
    }
}
