//! Where things are in the checkout.

use std::env;
use std::path::{Path, PathBuf};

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
