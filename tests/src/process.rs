//! A child process that is killed, with its whole process group, on drop.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use rustix::process::{kill_process, kill_process_group, waitid};

use crate::stream::{Stream, after_prefix};
use crate::{DEADLINE, Output};

/// A running command. It is reaped only after the kill, so its pid is never another's.
pub struct Process {
    command: String,
    child: Child,
    reaped: bool,
    stdout: Stream,
    stderr: Stream,
}

impl Process {
    /// Starts `command` in a new process group, and collects those of its outputs that are piped.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, Command::spawn)
    }

    pub(crate) fn spawn_with(
        command: &mut Command,
        spawn: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> Self {
        let mut child = spawn(command.process_group(0))
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let nothing = || Stream::drain(io::empty());
        Self {
            command: format!(
                "{:?} {:?}",
                command.get_program(),
                Vec::from_iter(command.get_args())
            ),
            stdout: child.stdout.take().map_or_else(nothing, Stream::drain),
            stderr: child.stderr.take().map_or_else(nothing, Stream::drain),
            child,
            reaped: false,
        }
    }

    /// Starts pyebpf, and waits until it is sampling.
    pub fn attach(command: &mut Command) -> Self {
        Self::spawn(command).sampling()
    }

    /// Waits until pyebpf says that it is sampling.
    pub fn sampling(self) -> Self {
        self.wait_for_stderr("Sampling ");
        self
    }

    /// The pid, as the tests' own namespace sees it.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Writes a line to stdin.
    pub fn send(&self, line: &str) {
        let mut stdin = self.child.stdin.as_ref().expect("stdin is an open pipe");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            self.fail(&format!("cannot send {line:?}: {error}"));
        }
    }

    /// Signals this process alone.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals the whole process group, as a terminal does at Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for a workload's report of `key` with this index, from 0, and returns its value.
    pub fn wait_for_report(&self, key: &str, index: usize) -> String {
        let prefix = format!("{key} ");
        self.stdout
            .wait_for(|text| after_prefix(text, &prefix).get(index).map(|&value| value.to_owned()))
            .unwrap_or_else(|| self.fail(&format!("report {index} of {key:?} never came")))
    }

    /// Waits for a line on stderr that starts with `prefix`, and returns the rest of it.
    pub fn wait_for_stderr(&self, prefix: &str) -> String {
        self.stderr
            .wait_for(|text| after_prefix(text, prefix).first().map(|&rest| rest.to_owned()))
            .unwrap_or_else(|| self.fail(&format!("no line on stderr starts with {prefix:?}")))
    }

    /// Whether the process has yet to exit.
    pub fn is_running(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap().is_none()
    }

    /// Sends SIGINT, and waits for the end.
    pub fn interrupt(self) -> Output {
        self.signal(Signal::INT);
        self.wait()
    }

    /// Waits until the process has exited, and it and its children have closed their outputs.
    /// Stdin stays open meanwhile, so its end is never what makes a workload exit.
    pub fn wait(mut self) -> Output {
        let start = Instant::now();
        while self.is_running() {
            if start.elapsed() > DEADLINE {
                self.fail("it did not exit");
            }
            thread::sleep(Duration::from_millis(5));
        }
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|stream| {
            stream.wait_for_end().unwrap_or_else(|| self.fail("it left a child running"))
        });
        self.kill_group();
        let status = self.child.wait().unwrap();
        self.reaped = true;
        Output { command: std::mem::take(&mut self.command), status, stdout, stderr }
    }

    fn kill_group(&self) {
        // This fails only where nothing is left to kill.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }

    fn fail(&self, problem: &str) -> ! {
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        panic!("{}: {problem}\n-- stdout\n{stdout}-- stderr\n{stderr}", self.command)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.reaped {
            self.kill_group();
            let _ = self.child.wait();
        }
    }
}
