//! A test's own cgroup, in every hierarchy of the machine.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::DEADLINE;
use crate::missing::announce;

/// Removed on drop, with all that the engines made below it.
pub struct Cgroup {
    name: String,
}

struct Hierarchy {
    mount: PathBuf,
    /// Whether systemd keeps track of its units here.
    tracks_units: bool,
}

impl Cgroup {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned() }
    }

    /// The path of `child`, as `/proc/PID/cgroup` spells it.
    pub fn path(&self, child: &str) -> String {
        format!("/{}/{child}", self.name)
    }

    /// Creates `child` where systemd would, and returns its directories.
    pub fn create(&self, child: &str) -> Vec<PathBuf> {
        let hierarchies = hierarchies().into_iter().filter(|hierarchy| hierarchy.tracks_units);
        let directories: Vec<_> =
            hierarchies.map(|hierarchy| hierarchy.mount.join(&self.name).join(child)).collect();
        assert!(!directories.is_empty(), "neither cgroup v2 nor systemd's hierarchy is mounted");
        directories.iter().for_each(|directory| fs::create_dir_all(directory).unwrap());
        directories
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let start = Instant::now();
        for Hierarchy { mount, .. } in hierarchies() {
            let directory = mount.join(&self.name);
            // It is busy until its killed processes have exited.
            while let Err(error) = remove(&directory) {
                if start.elapsed() > DEADLINE {
                    announce(&format!("WARNING: cannot remove {}: {error}", directory.display()));
                    break;
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

/// A cgroup's files cannot be unlinked, but go with their directory.
fn remove(directory: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(directory)
}

fn hierarchies() -> Vec<Hierarchy> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let parse = |line: &str| match Vec::from_iter(line.split(' '))[..] {
        [_, mount, kind @ ("cgroup" | "cgroup2"), options, ..] => Some(Hierarchy {
            mount: mount.into(),
            tracks_units: kind == "cgroup2" || options.contains("name=systemd"),
        }),
        _ => None,
    };
    mounts.lines().filter_map(parse).collect()
}
