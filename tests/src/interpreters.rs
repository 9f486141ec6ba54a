//! Finds the interpreters to test on: pyenv's, the system's and those in `PYEBPF_TEST_PYTHONS`.
//!
//! Each is asked what it is; file names are never trusted. A missing build is said loudly, and
//! fails in CI. Finding none always fails.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt, fs};

use crate::{Output, Process, Scratch, workloads};

type Version = (u32, u32);

/// A description, and whether an interpreter fits it.
type Build = (&'static str, fn(&Python) -> bool);

const SUPPORTED: RangeInclusive<Version> = (3, 11)..=(3, 13);

/// The builds that a full run covers.
const REQUIRED: &[Build] = &[
    ("3.11 with a shared libpython", |python| python.version == (3, 11) && python.shared),
    ("3.12 with a shared libpython", |python| python.version == (3, 12) && python.shared),
    ("3.13 with a shared libpython", |python| python.version == (3, 13) && python.shared),
    ("a static and stripped build, such as Debian's", |python| !python.shared && python.stripped),
];

/// An installed interpreter, by its own account.
pub struct Python {
    pub path: String,
    pub version: Version,
    /// The interpreter is in a libpython, not in the executable.
    pub shared: bool,
    /// Only the exported C functions have names.
    pub stripped: bool,
    pub free_threaded: bool,
}

impl Python {
    /// The command line for a script in `workloads/` and its arguments, such as `order.py raising`.
    pub fn workload(&self, script_and_arguments: &str) -> Vec<String> {
        let mut words = script_and_arguments.split_whitespace();
        let script = workloads().join(words.next().expect("a script's name"));
        let head = [self.path.clone(), script.display().to_string()];
        head.into_iter().chain(words.map(str::to_owned)).collect()
    }

    fn probe(path: &Path) -> Result<Self, Output> {
        let scratch = Scratch::new();
        let mut command = scratch.command(&[path]);
        let output = Process::spawn(command.args(["-c", include_str!("probe.py")])).wait();
        if !output.status.success() {
            return Err(output);
        }
        let flag = |key| output.reported::<String>(key) == "True";
        Ok(Self {
            path: output.reported("binary"),
            version: (output.reported("major"), output.reported("minor")),
            shared: flag("shared"),
            stripped: flag("stripped"),
            free_threaded: flag("free_threaded"),
        })
    }

    fn is_supported(&self) -> bool {
        SUPPORTED.contains(&self.version) && !self.free_threaded
    }
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.version;
        let threading = if self.free_threaded { "t" } else { "" };
        let linking = if self.shared { "shared" } else { "static" };
        let symbols = if self.stripped { ", stripped" } else { "" };
        write!(f, "{major}.{minor}{threading} ({linking}{symbols}) {}", self.path)
    }
}

/// Runs `check` on every interpreter, even after a failure, as the pattern of failures is a clue.
pub fn for_each_python(check: impl Fn(&Python)) {
    let mut failed = Vec::new();
    for python in pythons() {
        println!("== {python}");
        if panic::catch_unwind(AssertUnwindSafe(|| check(python))).is_err() {
            failed.push(python.to_string());
        }
    }
    assert!(failed.is_empty(), "failed on {failed:#?}");
}

/// The newest interpreter, for a test of something that does not depend on the version.
pub fn any_python() -> &'static Python {
    pythons().last().expect("the list is never empty")
}

fn pythons() -> &'static [Python] {
    static FOUND: OnceLock<Vec<Python>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let pythons = discover();
        assert!(!pythons.is_empty(), "no Python in {SUPPORTED:?}: set PYEBPF_TEST_PYTHONS");
        for python in &pythons {
            announce(&format!("testing on Python {python}"));
        }
        for (build, _) in REQUIRED.iter().filter(|(_, matches)| !pythons.iter().any(matches)) {
            assert!(env::var_os("CI").is_none(), "CI needs an interpreter: {build}");
            announce(&format!("WARNING: NOT TESTED, for want of an interpreter: {build}"));
        }
        pythons
    })
}

fn discover() -> Vec<Python> {
    let mut pythons = Vec::new();
    let listed = env::var_os("PYEBPF_TEST_PYTHONS").unwrap_or_default();
    for path in env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()) {
        pythons.push(Python::probe(&path).unwrap_or_else(|output| panic!("{output}")));
    }
    for path in installed() {
        match Python::probe(&path) {
            Ok(python) => pythons.push(python),
            Err(output) => announce(&format!("WARNING: NOT TESTED, as it does not run: {output}")),
        }
    }
    pythons.retain(Python::is_supported);
    pythons.sort_by_key(|python| (python.version, python.path.clone()));
    pythons.dedup_by(|a, b| a.path == b.path);
    pythons
}

fn installed() -> Vec<PathBuf> {
    let pyenv = env::var_os("PYENV_ROOT").map(PathBuf::from);
    let pyenv = pyenv.or_else(|| Some(env::home_dir()?.join(".pyenv")));
    let versions = pyenv.and_then(|root| fs::read_dir(root.join("versions")).ok());
    let mut paths: Vec<_> =
        versions.into_iter().flatten().flatten().map(|dir| dir.path().join("bin/python")).collect();
    paths.extend(["/usr/bin/python3", "/usr/local/bin/python3"].map(PathBuf::from));
    paths.retain(|path| path.is_file());
    paths
}

/// The test runner hides what `eprintln!` prints in a test that passes, but not this.
fn announce(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
