//! The loop of the sampling thread.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::namer::{Namer, Outcome};
use super::report::Report;
use super::sampler::Sampler;
use super::tracker::Tracker;
use super::{Options, Shared};
use crate::capture::{self, Capture};
use crate::event::Loss;
use crate::native;
use crate::process::procfs;
use crate::profile::Profile;
use crate::target::{Scope, Target};

/// The ring buffer wakes the thread sooner when it fills.
const DRAIN_INTERVAL: Duration = Duration::from_millis(200);
/// A storm of forks or mappings, even by processes that are no target, is taken in batches.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// This long after the end, what is still unnamed is named without loading more debug data.
const DEBUG_DATA_PATIENCE: Duration = Duration::from_secs(3);
const QUEUED_BATCHES: usize = 16;

pub struct Session<'a> {
    shared: &'a Shared,
    rate: u32,
    capture: Capture,
    tracker: Tracker,
    namer: JoinHandle<Outcome>,
    ended: Arc<OnceLock<Instant>>,
    began: Instant,
}

impl<'a> Session<'a> {
    pub fn start(target: &Target, options: Options, shared: &'a Shared) -> Result<Self> {
        procfs::check_namespace()?;
        if options.debuginfod {
            native::check_debuginfod()?;
        }
        let (mut capture, control) = Capture::open(&capture::Options {
            rate: options.rate,
            follow_all: target.is_machine_wide(),
            sees_others: match target {
                Target::Pids(pids) => pids.iter().any(|&pid| procfs::is_closed(pid)),
                _ => target.is_machine_wide(),
            },
            allow_unsafe_kernel: options.allow_unsafe_kernel,
        })?;
        let (batches, to_name) = mpsc::sync_channel(QUEUED_BATCHES);
        let mut tracker =
            Tracker::new(target, Scope::new(target)?, control, Sampler::new(&options, batches));
        let rate = options.rate;
        let ended = Arc::new(OnceLock::<Instant>::new());
        let has_ended = ended.clone();
        let is_late = move || has_ended.get().is_some_and(|it| it.elapsed() > DEBUG_DATA_PATIENCE);
        let kernel = capture.kernel_names()?;
        let name = move || Namer::new(options, kernel, Box::new(is_late)).run(to_name);
        let namer = thread::Builder::new().name("pyebpf-namer".into()).spawn(name)?;
        tracker.adopt_running(target);
        capture.set_sampling(true)?;
        let session = Self { shared, rate, capture, tracker, namer, ended, began: Instant::now() };
        session.publish_progress();
        Ok(session)
    }

    pub fn run(mut self) -> Result<(Profile, Report)> {
        let (mut flushed, mut tidied) = (self.began, self.began);
        while !self.shared.stopping.load(Ordering::Acquire) && !self.namer.is_finished() {
            let slept_from = Instant::now();
            self.capture.wait(self.shared.wake.as_fd(), DRAIN_INTERVAL);
            thread::sleep(SHORTEST_SLEEP.saturating_sub(slept_from.elapsed()));
            self.capture.drain(|event| self.tracker.handle(event));
            let now = Instant::now();
            if now - flushed >= DRAIN_INTERVAL {
                flushed = now;
                self.tracker.sampler.flush();
                self.publish_progress();
            }
            if now - tidied >= TIDY_INTERVAL {
                tidied = now;
                self.tracker.tidy();
            }
        }
        self.finish()
    }

    fn publish_progress(&self) {
        let losses = self.tracker.losses();
        let lost = [Loss::RingFull, Loss::Throttled, Loss::Backlog].map(|loss| losses.get(loss));
        self.shared.lost.store(lost.iter().sum(), Ordering::Relaxed);
        self.shared.samples.store(self.tracker.sampler.samples, Ordering::Relaxed);
        self.shared.processes.store(self.tracker.python_processes, Ordering::Relaxed);
    }

    fn finish(mut self) -> Result<(Profile, Report)> {
        self.capture.set_sampling(false)?;
        let duration = *self.ended.get_or_init(Instant::now) - self.began;
        self.tracker.read_cpu_clocks();
        self.capture.drain(|event| self.tracker.handle(event));
        let (cpu_time, mut losses) = (self.tracker.cpu_time(), self.tracker.losses());
        let Tracker { sampler, python_processes: processes, unreadable, .. } = self.tracker;
        let samples = sampler.finish();
        let Outcome { mut profile, hot_lines, losses: in_naming } =
            self.namer.join().map_err(|_| anyhow!("the naming thread panicked"))?;
        losses.add_all(&in_naming);
        let rate = self.rate;
        let report =
            Report { rate, duration, samples, processes, cpu_time, losses, unreadable, hot_lines };
        let occurred = report.losses.iter().filter(|(_, count)| *count > 0);
        profile.about.losses =
            occurred.map(|(loss, count)| (loss.description().to_owned(), count)).collect();
        (profile.about.duration, profile.about.coverage) =
            (duration.as_nanos() as u64, report.coverage());
        Ok((profile, report))
    }
}
