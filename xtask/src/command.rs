//! Runs other programs, with errors that name the command.

use std::fmt::Display;
use std::os::unix::process::CommandExt as _;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

pub trait CommandExt {
    /// The program and its arguments, for messages.
    fn line(&self) -> String;
    /// Runs to the end. Only a failure to start is an error.
    fn finish(&mut self) -> Result<ExitStatus>;
    /// Runs to the end, and fails unless the command succeeds.
    fn run(&mut self) -> Result<()>;
    /// Like `run`, and returns the standard output without its final line break.
    fn read(&mut self) -> Result<String>;
    /// The standard output of a command that may well be missing or fail. Prints nothing.
    fn probe(&mut self) -> Option<String>;
    /// Becomes the command, so that its signals and exit status are ours. Returns only on failure.
    fn replace_process(&mut self) -> Result<()>;
}

impl CommandExt for Command {
    fn line(&self) -> String {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    fn finish(&mut self) -> Result<ExitStatus> {
        self.status().with_context(|| format!("cannot start `{}`", self.line()))
    }

    fn run(&mut self) -> Result<()> {
        let status = self.finish()?;
        ensure!(status.success(), "`{}` failed ({status})", self.line());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", self.line()))?;
        ensure!(output.status.success(), "`{}` failed ({})", self.line(), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }

    fn probe(&mut self) -> Option<String> {
        let output = self.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }

    fn replace_process(&mut self) -> Result<()> {
        Err(self.exec()).with_context(|| format!("cannot start `{}`", self.line()))
    }
}

/// An error in the form that pyebpf's own have: what failed, why, and what to do.
pub fn failure(what: impl Display, cause: impl Display, fix: impl Display) -> anyhow::Error {
    anyhow::anyhow!("{what}\n  cause: {cause:#}\n  fix:   {fix}")
}
