//! Loads and attaches the eBPF programs, and yields their events in time order.
//! Nothing outside this module knows of aya or of perf.

mod btf;
mod control;
mod decode;
mod kernel_names;
mod perf;
mod preflight;
mod privileges;
mod programs;
mod sideband;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use rustix::event::{PollFd, PollFlags, Timespec};

pub use control::Control;
pub use kernel_names::KernelNames;

use crate::event::{self, Event};

pub struct Options {
    pub rate: u32,
    /// Follow every process, rather than the descendants of those that get a verdict.
    pub follow_all: bool,
    /// Whether the target can have processes that only privileges let pyebpf look into.
    pub sees_others: bool,
    pub allow_unsafe_kernel: bool,
}

pub struct Capture {
    timers: Vec<perf::Timer>,
    sideband: Vec<sideband::Ring>,
    /// Side-band events that were read and are not yet due, oldest first.
    waiting: VecDeque<(u64, Event<'static>)>,
    ring: RingBuf<MapData>,
    decoder: decode::Decoder,
    programs: programs::Programs,
}

impl Capture {
    /// From here on processes are followed. Samples come only after [`Self::set_sampling`].
    pub fn open(options: &Options) -> Result<(Self, Control)> {
        preflight::check(options)?;
        let cpus = aya::util::online_cpus()
            .map_err(|(_, error)| error)
            .context("cannot list the CPUs: is /sys mounted?")?;
        let mut programs = programs::Programs::load(options.follow_all, cpus.len())?;
        let ring = programs.take_map("EVENTS")?;
        let control = Control::new(&mut programs)?;
        let sideband = cpus.iter().map(|&cpu| sideband::Ring::open(cpu)).collect::<Result<_>>()?;
        programs.follow_processes()?;
        let sampler = programs.sampler()?;
        let timers = cpus.iter().map(|&cpu| perf::Timer::open(cpu, options.rate, sampler));
        let timers = timers.collect::<Result<_>>()?;
        let (waiting, decoder) = Default::default();
        Ok((Self { timers, sideband, waiting, ring, decoder, programs }, control))
    }

    /// To be called once.
    pub fn kernel_names(&mut self) -> Result<KernelNames> {
        KernelNames::new(&mut self.programs)
    }

    pub fn set_sampling(&self, on: bool) -> Result<()> {
        self.timers.iter().try_for_each(|timer| timer.set_running(on))
    }

    /// Sleeps until events need attention, `interrupt` is readable, or `timeout` has passed.
    pub fn wait(&self, interrupt: BorrowedFd<'_>, timeout: Duration) {
        let sources = self.sideband.iter().map(AsFd::as_fd).chain([self.ring.as_fd(), interrupt]);
        let mut sources: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        // Waking early, as on a signal, does no harm.
        let _ = rustix::event::poll(&mut sources, Timespec::try_from(timeout).ok().as_ref());
    }

    /// Passes on what has happened up to now.
    ///
    /// A mapping is reported before any code in it runs. So once the side-band rings have been
    /// read after some moment, everything that a sample from before it depends on is at hand.
    pub fn drain(&mut self, mut handle: impl FnMut(Event<'_>)) {
        let Self { sideband, waiting, ring, decoder, .. } = self;
        let began = event::now();
        let mut complete_until = began;
        read_sideband(sideband, waiting);
        while let Some(record) = ring.next() {
            let Some((time, event)) = decoder.decode(&record) else { continue };
            if time > complete_until {
                complete_until = event::now();
                read_sideband(sideband, waiting);
            }
            release(waiting, time, &mut handle);
            handle(event);
            // With a ring that never runs dry, the caller must still get its turn.
            if time > began {
                complete_until = time;
                break;
            }
        }
        release(waiting, complete_until, &mut handle);
        self.programs.flush_log();
    }
}

fn read_sideband(rings: &mut [sideband::Ring], waiting: &mut VecDeque<(u64, Event<'static>)>) {
    let before = waiting.len();
    for ring in rings {
        ring.read(|time, event| waiting.push_back((time, event)));
    }
    if waiting.len() > before {
        waiting.make_contiguous().sort_by_key(|(time, _)| *time);
    }
}

fn release(
    waiting: &mut VecDeque<(u64, Event<'static>)>,
    until: u64,
    handle: &mut impl FnMut(Event<'_>),
) {
    while let Some((_, event)) = waiting.pop_front_if(|(time, _)| *time <= until) {
        handle(event);
    }
}
