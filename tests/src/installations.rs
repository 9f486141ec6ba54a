//! Where interpreters get installed: by `cargo xtask test`, pyenv, the system, conda and uv.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::paths::test_environment;

/// Every program that may be an interpreter. One may be there several times, under any name.
pub(crate) fn candidates() -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let setting = |name, default| env::var_os(name).map_or(default, PathBuf::from);
    let pyenv = setting("PYENV_ROOT", home.join(".pyenv")).join("versions");
    let data = setting("XDG_DATA_HOME", home.join(".local/share"));
    let uv = setting("UV_PYTHON_INSTALL_DIR", data.join("uv/python"));
    // conda, mamba and micromamba all keep this list.
    let conda = fs::read_to_string(home.join(".conda/environments.txt")).unwrap_or_default();

    let managed = [test_environment().join("pythons"), pyenv, uv];
    let prefixes = managed.iter().flat_map(|directory| entries(directory));
    let prefixes = prefixes.chain(conda.lines().map(PathBuf::from).filter(|it| it.is_absolute()));
    let system = ["/usr/bin", "/usr/local/bin"].into_iter().flat_map(|bin| entries(bin.as_ref()));
    let mut paths: Vec<_> = prefixes.map(|prefix| prefix.join("bin/python")).collect();
    paths.extend(system.filter(|path| is_named_as_interpreter(path)));
    paths.retain(|path| path.is_file());
    paths
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// `python3` or `python3.13t`, but not `python3-config`.
fn is_named_as_interpreter(path: &Path) -> bool {
    let version = path.file_name().and_then(|name| name.to_str()?.strip_prefix("python"));
    version.is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || c == '.' || c == 't'))
}
