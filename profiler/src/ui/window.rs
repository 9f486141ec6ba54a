//! The last few seconds of samples, added up by function, by caller or by process.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{Profile, Roots};
use crate::text::inert;

const LENGTH: Duration = Duration::from_secs(10);

pub struct Window {
    /// The oldest piece has the samples since then.
    start: Instant,
    end: Instant,
    /// With the time at which each came.
    pieces: VecDeque<(Instant, Profile)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Functions,
    CallersOf(String),
    Processes,
}

#[derive(Debug, Default, PartialEq)]
pub struct Row {
    pub name: String,
    /// Set in a list of processes.
    pub pid: Option<u32>,
    /// In CPUs. For a caller, these are the parts of the callee's that it caused.
    pub own: f64,
    pub total: f64,
}

impl Window {
    pub fn new(now: Instant) -> Self {
        Self { start: now, end: now, pieces: VecDeque::new() }
    }

    pub fn advance(&mut self, now: Instant, pieces: impl Iterator<Item = Profile>) {
        self.pieces.extend(pieces.map(|piece| (now, piece)));
        self.end = now;
        while let Some((came, _)) = self.pieces.pop_front_if(|(came, _)| now - *came >= LENGTH) {
            self.start = came;
        }
        self.start = self.start.max(now.checked_sub(LENGTH + LENGTH / 10).unwrap_or(self.start));
    }

    pub fn seconds(&self) -> f64 {
        (self.end - self.start).as_secs_f64()
    }

    /// In no order. With `pid`, only that process counts.
    pub fn rows(&self, subject: &Subject, pid: Option<u32>) -> Vec<Row> {
        let mut rows = FxHashMap::<String, Row>::default();
        for (_, piece) in &self.pieces {
            let names: Vec<_> =
                piece.frames().map(|it| inert(&it.to_string()).into_owned()).collect();
            for sample in piece.samples() {
                let own_pid = sample.labels.process.as_ref().map(|process| process.0);
                if pid.is_some() && own_pid != pid && *subject != Subject::Processes {
                    continue;
                }
                let cpus = sample.value as f64 / 1e9 / self.seconds().max(0.001);
                let stack: Vec<_> =
                    sample.stack.iter().map(|frame| names[frame.index()].as_str()).collect();
                // What recurs in a stack counts once.
                let mut seen = FxHashSet::default();
                let mut add = |name: &str, is_own: bool| {
                    let row = rows.entry(name.to_owned()).or_default();
                    row.own += if is_own { cpus } else { 0.0 };
                    row.total += if seen.insert(name.to_owned()) { cpus } else { 0.0 };
                    row.pid = own_pid.filter(|_| *subject == Subject::Processes);
                };
                let frames = stack
                    .iter()
                    .enumerate()
                    .map(|(depth, name)| (depth, *name, depth + 1 == stack.len()));
                match subject {
                    Subject::Functions => frames.for_each(|(_, name, is_leaf)| add(name, is_leaf)),
                    Subject::CallersOf(callee) => {
                        for (depth, _, is_leaf) in frames.filter(|frame| frame.1 == callee) {
                            add(stack[..depth].last().unwrap_or(&"(no caller)"), is_leaf);
                        }
                    }
                    Subject::Processes => add(
                        &inert(&sample.labels.roots(Roots::ALL).collect::<Vec<_>>().join(", ")),
                        true,
                    ),
                }
            }
        }
        rows.into_iter().map(|(name, row)| Row { name, ..row }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{About, Frame, Kind, Labels};

    /// Each stack has a letter for each frame, and lasts one second.
    fn piece(stacks: &[(u32, &str)]) -> Profile {
        let mut piece = Profile::new(About { period: 1, ..About::default() });
        for (pid, stack) in stacks {
            let labels = piece.intern_labels(&Labels {
                process: Some((*pid, "app".into())),
                ..Labels::default()
            });
            let frame =
                |letter: char| piece.intern_frame(Frame::new(Kind::Native, letter.to_string(), ""));
            let stack: Vec<_> = stack.chars().map(frame).collect();
            piece.add(labels, &stack, 1_000_000_000, None);
        }
        piece
    }

    fn table(window: &Window, subject: Subject, pid: Option<u32>) -> String {
        let row = |row: Row| format!("{} {} {}", row.name, row.own, row.total);
        let mut rows: Vec<_> = window.rows(&subject, pid).into_iter().map(row).collect();
        rows.sort();
        rows.join("; ")
    }

    #[test]
    fn recursion_counts_once_and_old_samples_leave() {
        let start = Instant::now();
        let mut window = Window::new(start);
        window.advance(
            start + Duration::from_secs(2),
            [piece(&[(1, "abb"), (1, "ab"), (2, "cba")])].into_iter(),
        );
        assert_eq!(table(&window, Subject::Functions, None), "a 0.5 1.5; b 1 1.5; c 0 0.5");
        assert_eq!(table(&window, Subject::Functions, Some(1)), "a 0 1; b 1 1");
        assert_eq!(
            table(&window, Subject::CallersOf("b".into()), None),
            "a 0.5 1; b 0.5 0.5; c 0 0.5"
        );
        assert_eq!(
            table(&window, Subject::Processes, Some(1)),
            "process 1 app 1 1; process 2 app 0.5 0.5"
        );
        window.advance(start + Duration::from_secs(12), [piece(&[(1, "d")])].into_iter());
        assert_eq!(table(&window, Subject::Functions, None), "d 0.1 0.1");
    }
}
