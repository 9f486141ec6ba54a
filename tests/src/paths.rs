//! Where the binary under test, the workloads and the virtual environment are.

use std::env;
use std::path::{Path, PathBuf};

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// The binary under test. Panics unless it exists and the tests have the rights to use it.
pub fn pyebpf_binary() -> PathBuf {
    assert!(
        rustix::process::geteuid().is_root(),
        "these tests load eBPF programs and need root: run `cargo xtask test`"
    );
    let path = configured("PYEBPF_BIN", "target/debug/pyebpf");
    assert!(
        path.is_file(),
        "{} is missing: run `cargo build -p pyebpf`, or set PYEBPF_BIN",
        path.display()
    );
    path
}

/// A program that `requirements.txt` installs.
pub fn venv_program(name: &str) -> PathBuf {
    installed(&format!("venv/bin/{name}"))
}

/// A file or directory that `cargo xtask test` installs, by its path in the test environment.
pub fn installed(path: &str) -> PathBuf {
    let path = test_environment().join(path);
    assert!(path.exists(), "{} is missing: `cargo xtask test` installs it", path.display());
    path
}

/// What `cargo xtask test` installs into.
pub fn test_environment() -> PathBuf {
    configured("PYEBPF_TEST_ENV", "target/test-env")
}

/// The directory of the Python programs that are profiled.
pub fn workloads() -> PathBuf {
    Path::new(PACKAGE).join("workloads")
}

/// Relative paths start at the workspace's root, as commands run in a directory of their own.
fn configured(variable: &str, default: &str) -> PathBuf {
    let root = Path::new(PACKAGE).parent().expect("the package is inside the workspace");
    root.join(env::var_os(variable).unwrap_or_else(|| default.into()))
}
