//! Unpacks the container engines, and the root file system that the tests make their image from.

use std::path::Path;
use std::process::Command;

use super::made::once;
use crate::command::CommandExt;
use crate::workspace;

/// Only warns of a failure, as the tests say what they then lack, and decide whether that is fatal.
pub fn prepare(environment: &Path) {
    let prefix = environment.join("containers");
    let unpacked = once(&prefix, include_str!("containers.sh"), || {
        eprintln!("Unpacking runc, containerd, Docker and Podman into {}", prefix.display());
        let script = workspace::root().join("xtask/src/test/containers.sh");
        Command::new("bash").arg(script).arg(&prefix).run()
    });
    if let Err(error) = unpacked {
        eprintln!("warning: cannot unpack the container engines: {error:#}");
    }
}
