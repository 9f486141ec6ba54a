//! What a finished process left behind.

use std::fmt;
use std::process::ExitStatus;
use std::str::FromStr;

use crate::stream::after_prefix;

/// A finished command. `Display` shows all of it, for the message of a failed assertion.
pub struct Output {
    pub(crate) command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts an exit, not a death by signal, with this status.
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// The value that a workload reported for `key`, exactly once.
    #[track_caller]
    pub fn reported<T: FromStr>(&self, key: &str) -> T {
        let mut values = self.reports(key);
        assert_eq!(values.len(), 1, "reports of {key:?} in {self}");
        values.remove(0)
    }

    /// Every value that workloads reported for `key`.
    pub fn reports<T: FromStr>(&self, key: &str) -> Vec<T> {
        let parse = |value: &str| value.parse().unwrap_or_else(|_| panic!("bad {key}: {self}"));
        after_prefix(&self.stdout, &format!("{key} ")).into_iter().map(parse).collect()
    }

    /// What follows `prefix` on each line of stderr that starts with it.
    pub fn stderr_lines(&self, prefix: &str) -> Vec<&str> {
        after_prefix(&self.stderr, prefix)
    }

    /// Asserts an error that says what failed, why and what to do, and has `word` in it.
    #[track_caller]
    pub fn assert_explains(&self, word: &str) {
        let lines = self.stderr.lines().skip_while(|line| !line.starts_with("error: "));
        let lines: Vec<_> = lines.take(3).collect();
        for (index, label) in ["error: ", "  cause: ", "  fix:   "].into_iter().enumerate() {
            let text = lines.get(index).and_then(|line| line.strip_prefix(label));
            assert!(text.is_some_and(|text| !text.trim().is_empty()), "no {label:?} in {self}");
        }
        assert!(lines.iter().any(|line| line.contains(word)), "no {word:?} in {self}");
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}: {status}\n-- stdout\n{stdout}-- stderr\n{stderr}")
    }
}
