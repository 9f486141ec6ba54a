//! Makes a directory once, and again only when its recipe changes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// Calls `make` to create `directory`, unless it was made from this `recipe` before.
pub fn once(directory: &Path, recipe: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
    // An installation holds its own path, so a moved one is as stale as an outdated one.
    let recipe = format!("{}\n{recipe}\n", directory.display());
    let stamp = directory.join("made-from.txt");
    if fs::read_to_string(&stamp).is_ok_and(|made| made == recipe) {
        return Ok(());
    }
    if directory.exists() {
        fs::remove_dir_all(directory)
            .with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    if let Err(error) = make() {
        // The tests would take half an interpreter for a whole one.
        let _ = fs::remove_dir_all(directory);
        return Err(error);
    }
    fs::write(&stamp, recipe).with_context(|| format!("cannot write {}", stamp.display()))
}
