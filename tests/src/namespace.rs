//! A private PID namespace, so that `--all` sees only what the test started.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::thread;

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::{Process, Scratch};

/// A PID namespace with its own `/proc`. Every process in it dies on drop.
pub struct PidNamespace {
    unshare: Process,
}

impl PidNamespace {
    pub fn new(scratch: &Scratch) -> Self {
        // `cat` ends with its stdin, so the namespace cannot outlive even a test that is killed.
        let init = "echo ready yes; exec cat";
        let words = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", init];
        let unshare = Process::spawn(&mut scratch.command(&words));
        unshare.wait_for_report("ready", 0);
        Self { unshare }
    }

    /// Starts `command` inside. Unlike with `nsenter`, it is a direct child that can be signalled.
    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn_with(command, |command| {
            // Entering cannot be undone, so a thread is spent on it.
            thread::scope(|scope| scope.spawn(|| self.enter_and_spawn(command)).join().unwrap())
        })
    }

    fn enter_and_spawn(&self, command: &mut Command) -> io::Result<Child> {
        let open = |name| File::open(format!("/proc/{}/ns/{name}", self.unshare.pid()));
        let namespaces = [open("pid_for_children")?, open("mnt")?];
        // SAFETY: only the root, working directory and umask are unshared, never descriptors.
        unsafe { unshare_unsafe(UnshareFlags::FS) }?;
        for namespace in namespaces {
            move_into_link_name_space(namespace.as_fd(), None)?;
        }
        command.spawn()
    }
}
