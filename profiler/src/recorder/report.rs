//! What a recording found besides its profile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::event::Losses;

pub struct Report {
    pub rate: u32,
    pub duration: Duration,
    pub samples: u64,
    /// How many processes ran Python.
    pub processes: u64,
    /// What the kernel charged to those while they were being recorded.
    pub cpu_time: Duration,
    pub losses: Losses,
    /// By title and reason: the interpreters whose frames could not be read, and a pid of each.
    pub unreadable: BTreeMap<(Arc<str>, &'static str), u32>,
    /// Hottest first.
    pub hot_lines: Vec<HotLine>,
}

/// A Python line, and the samples in which it was the innermost.
pub struct HotLine {
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub line: u32,
    pub samples: u64,
    /// How many of those were in each library, or in `kernel`. Most first.
    pub beneath: Vec<(Arc<str>, u64)>,
}

impl Report {
    pub fn sampled_time(&self) -> Duration {
        Duration::from_secs_f64(self.samples as f64 / f64::from(self.rate))
    }

    /// The share of the CPU time that was sampled. Chance can put a few samples too many.
    pub fn coverage(&self) -> Option<f64> {
        (!self.cpu_time.is_zero())
            .then(|| self.sampled_time().div_duration_f64(self.cpu_time).min(1.0))
    }
}
