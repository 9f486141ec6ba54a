//! Follows processes through the events, and tells the kernel which of them run Python.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pyebpf_common::control::{HINTED_PROBATION_NS, PROBATION_NS};
use pyebpf_common::walker::Interpreter;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Target;
use super::followed::{CpuAccount, Followed, Newborn, Phase, Python};
use super::sampler::Sampler;
use crate::capture::Control;
use crate::event::{self, Event, Exec, Loss, Losses, OwnedSample, Region, Sample};
use crate::process::{AddressSpace, Files, Mapping, Roots, name, procfs};
use crate::python::{Code, Runtimes};

const SECOND: u64 = 1_000_000_000;
/// For the samples of all processes that may yet turn out to run Python.
const MAX_WAITING_BYTES: usize = 16 << 20;
const MAX_UNREADABLE_KINDS: usize = 32;
/// How often to look for processes whose end went unreported, in calls of [`Tracker::tidy`].
const CENSUS_INTERVAL: u64 = 10;

pub struct Tracker {
    follow_all: bool,
    processes: FxHashMap<u32, Followed>,
    control: Control,
    files: Files,
    roots: Roots,
    runtimes: Runtimes,
    losses: Losses,
    waiting_bytes: usize,
    /// Of the processes that are no longer followed.
    settled_cpu_time: u64,
    tidyings: u64,
    /// Set when mappings were lost, as one of them may have been an interpreter.
    may_have_missed_python: bool,
    pub sampler: Sampler,
    pub python_processes: u64,
    pub unreadable: BTreeMap<(Arc<str>, &'static str), u32>,
}

impl Tracker {
    pub fn new(target: &Target, control: Control, sampler: Sampler) -> Self {
        let mut roots = Roots::default();
        Self {
            follow_all: *target == Target::All,
            processes: FxHashMap::default(),
            control,
            files: Files::new(roots.of(std::process::id())),
            roots,
            runtimes: Runtimes::default(),
            losses: Losses::default(),
            waiting_bytes: 0,
            settled_cpu_time: 0,
            tidyings: 0,
            may_have_missed_python: false,
            sampler,
            python_processes: 0,
            unreadable: BTreeMap::new(),
        }
    }

    /// Takes on the processes that run already. The kernel must be reporting new ones by now.
    pub fn adopt_running(&mut self, target: &Target) {
        let pids = match target {
            Target::All => procfs::pids(),
            Target::Pids(pids) => self.follow_trees(pids),
            Target::Children => {
                self.control.follow(std::process::id(), event::now());
                vec![std::process::id()]
            }
        };
        for pid in pids {
            self.adopt(pid);
        }
        // Sampling starts only now.
        self.read_cpu_clocks();
        for process in self.processes.values_mut() {
            process.cpu.start = process.cpu.start.map(|_| process.cpu.latest);
        }
    }

    fn follow_trees(&mut self, roots: &[u32]) -> Vec<u32> {
        let mut followed = FxHashSet::default();
        let mut fresh = roots.to_vec();
        // A child forked before its parent was followed shows in the next round.
        while !fresh.is_empty() {
            for &pid in &fresh {
                self.control.follow(pid, event::now());
            }
            followed.extend(fresh);
            fresh = procfs::pids();
            fresh.retain(|pid| {
                !followed.contains(pid)
                    && procfs::parent(*pid).is_some_and(|it| followed.contains(&it))
            });
        }
        followed.into_iter().collect()
    }

    /// Learns of a process from `/proc`.
    fn adopt(&mut self, pid: u32) {
        self.retire(pid);
        let time = event::now();
        let mut process = Followed { pid, root: self.roots.of(pid), ..Followed::default() };
        self.rescan(&mut process);
        self.recognise(&mut process, time);
        if process.python.is_none() && self.follow_all {
            return;
        }
        process.name = name::from_arguments(&procfs::arguments(pid)).into();
        self.processes.insert(pid, process);
    }

    pub fn handle(&mut self, event: Event<'_>) {
        match event {
            Event::Sample(sample) => self.sampled(&sample),
            Event::Code(copy) => {
                if let Some(process) = self.processes.get_mut(&copy.header.pid) {
                    let key = (copy.header.address, copy.header.fingerprint);
                    process.codes.insert(key, Code::from_copy(&copy));
                    if process.codes.make_room() {
                        self.control.forget_sent_codes();
                    }
                }
            }
            Event::Forked { pid, parent, time } => self.forked(pid, parent, time),
            Event::ExecBegan { pid, time } => {
                if self.follow_all || self.is_alive(pid) {
                    self.begin_exec(pid, time);
                }
            }
            Event::ExecEnded(exec) => self.end_exec(&exec),
            Event::Mapped { pid, time, region } => self.mapped(pid, time, region),
            Event::Exited { pid, time, cpu_time } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.phase = Phase::Exited { at: time };
                    process.cpu.note(cpu_time);
                }
            }
            Event::Freed { pid, exit_time, cpu_time } => {
                if let Some(process) = self.processes.get_mut(&pid)
                    && matches!(process.phase, Phase::Exited { at } if at >= exit_time && process.since < exit_time)
                {
                    process.cpu.note(cpu_time);
                    self.retire(pid);
                }
            }
            Event::MappingsLost { count } => {
                self.losses.add(Loss::ProcessEvents, count);
                self.processes.values_mut().for_each(|process| process.space_is_stale = true);
                self.may_have_missed_python = true;
            }
        }
    }

    fn is_alive(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| !process.has_exited())
    }

    /// Lets `change` use both the tracker and one of its processes.
    fn update(&mut self, pid: u32, change: impl FnOnce(&mut Self, &mut Followed)) {
        if let Some(mut process) = self.processes.remove(&pid) {
            change(self, &mut process);
            self.processes.insert(pid, process);
        }
    }

    fn retire(&mut self, pid: u32) -> Option<Followed> {
        let mut process = self.processes.remove(&pid)?;
        self.settled_cpu_time += process.cpu.charged();
        self.end_probation(&mut process);
        Some(process)
    }

    fn end_probation(&mut self, process: &mut Followed) -> Option<Newborn> {
        process.newborn.take().inspect(|newborn| self.waiting_bytes -= newborn.bytes)
    }

    fn forked(&mut self, pid: u32, parent: u32, time: u64) {
        if self.processes.get(&pid).is_some_and(|known| known.scanned > time && !known.has_exited())
        {
            return; // It was found running before this news came.
        }
        self.retire(pid);
        let child = match self.processes.get(&parent) {
            Some(parent) => parent.fork(pid, time),
            None => Followed { pid, since: time, space_is_stale: true, ..Followed::default() },
        };
        if let Some(python) = child.python {
            self.python_processes += 1;
            // The kernel passed on what it knew of the parent, which may have been less.
            self.control.sample(pid, time, interpreter(&python));
        }
        self.processes.insert(pid, child);
    }

    fn begin_exec(&mut self, pid: u32, time: u64) {
        let mut process =
            Followed { pid, since: time, phase: Phase::InExec, ..Followed::default() };
        if let Some(earlier) = self.retire(pid).filter(|earlier| !earlier.has_exited()) {
            process.root = earlier.root;
            // The earlier program is charged up to the end of the exec.
            process.cpu =
                CpuAccount { start: earlier.cpu.start.map(|_| earlier.cpu.latest), ..earlier.cpu };
        }
        process.root = self.roots.of(pid).or(process.root);
        self.processes.insert(pid, process);
    }

    fn end_exec(&mut self, exec: &Exec<'_>) {
        if self.processes.get(&exec.pid).is_none_or(|process| process.phase != Phase::InExec) {
            self.begin_exec(exec.pid, exec.time);
            self.update(exec.pid, |_, process| process.space_is_stale = true);
        }
        self.update(exec.pid, |tracker, process| {
            process.cpu.note(exec.cpu_time);
            tracker.settled_cpu_time += process.cpu.charged();
            process.cpu = CpuAccount { start: None, latest: exec.cpu_time };
            (process.since, process.phase) = (exec.time, Phase::Running);
            process.name = name::from_arguments(exec.arguments).into();
            process.newborn = Some(Newborn {
                executable: exec.executable,
                samples: Vec::new(),
                bytes: 0,
                dropped: 0,
            });
            tracker.recognise(process, exec.time);
        });
    }

    fn mapped(&mut self, pid: u32, time: u64, region: Region) {
        if !self.is_alive(pid) {
            // A program that was running before may load an interpreter at any time.
            if self.follow_all && region.inode != 0 {
                let file = self.files.open(pid, self.roots.of(pid).as_deref(), &region);
                if file.is_some_and(|file| self.runtimes.is_interpreter(&file)) {
                    self.adopt(pid);
                }
            }
            return;
        }
        self.update(pid, |tracker, process| {
            let file = tracker.files.open(pid, process.root.as_deref(), &region);
            let is_interpreter =
                file.as_ref().is_some_and(|it| tracker.runtimes.is_interpreter(it));
            process.space.insert(Mapping::new(region, file));
            if is_interpreter && process.python.is_none() && process.phase == Phase::Running {
                tracker.recognise(process, time);
            }
        });
    }

    /// Reads the mappings from `/proc`, unless the process is gone.
    fn rescan(&mut self, process: &mut Followed) {
        process.scanned = event::now();
        let regions = procfs::executable_regions(process.pid).unwrap_or_default();
        if !regions.is_empty() {
            process.space = AddressSpace::default();
        }
        process.space_is_stale = false;
        for region in regions {
            let file = self.files.open(process.pid, process.root.as_deref(), &region);
            process.space.insert(Mapping::new(region, file));
        }
    }

    /// Starts to report `process` if it had an interpreter at `time`.
    fn recognise(&mut self, process: &mut Followed, time: u64) {
        if process.space_is_stale {
            self.rescan(process);
        }
        let Some(runtime) = self.runtimes.find(&process.space) else { return };
        let walkable = runtime.walkable.and_then(|mut walkable| {
            let number = self.control.register(&walkable.layout);
            walkable.interpreter.layout =
                number.ok_or("too many kinds of interpreter are running")?;
            Ok(walkable)
        });
        if let Err(reason) = walkable
            && self.unreadable.len() < MAX_UNREADABLE_KINDS
        {
            self.unreadable.entry((runtime.title, reason)).or_insert(process.pid);
        }
        let mut python = Python { file: runtime.file.elf.id, walkable: walkable.ok(), eval: None };
        self.control.sample(process.pid, time, interpreter(&python));
        python.eval =
            runtime.eval.map(|eval| self.sampler.unwinder.eval_loop(&runtime.file, &eval));
        process.python = Some(python);
        self.python_processes += 1;

        // An interpreter that was loaded long after the exec is reported from its loading.
        let newborn = self.end_probation(process);
        let Some(newborn) = newborn.filter(|_| time - process.since <= PROBATION_NS) else {
            process.cpu.note(procfs::cpu_time(process.pid).unwrap_or(0));
            process.cpu.start = Some(process.cpu.latest);
            return;
        };
        process.cpu.start = Some(process.cpu.latest);
        self.control.hint(newborn.executable, interpreter(&python));
        self.losses.add(Loss::Backlog, newborn.dropped);
        for sample in &newborn.samples {
            self.sampler.record(&sample.get(), process);
        }
    }

    fn sampled(&mut self, sample: &Sample<'_>) {
        let (pid, time) = (sample.header.pid, sample.header.time);
        if !self.processes.contains_key(&pid) {
            self.adopt(pid);
        }
        let Some(process) = self.processes.get_mut(&pid) else {
            self.losses.add(Loss::UnknownProcess, sample.python.len().min(1) as u64);
            return;
        };
        if time < process.since {
            // It belongs to the program that ran before.
        } else if process.python.is_some() {
            let may_scan = !process.has_exited() && time > process.scanned + SECOND;
            if process.space_is_stale && may_scan {
                self.update(pid, |tracker, process| tracker.rescan(process));
            }
            if let Some(process) = self.processes.get_mut(&pid) {
                self.sampler.record(sample, process);
            }
        } else if let Some(newborn) = &mut process.newborn {
            if self.waiting_bytes >= MAX_WAITING_BYTES {
                newborn.dropped += 1;
                return;
            }
            let sample = OwnedSample::new(sample);
            newborn.bytes += sample.size();
            self.waiting_bytes += sample.size();
            newborn.samples.push(sample);
        }
    }

    /// Lets go of what is no longer needed, and makes up for events that were lost.
    pub fn tidy(&mut self) {
        self.tidyings += 1;
        let (now, is_census) = (event::now(), self.tidyings.is_multiple_of(CENSUS_INTERVAL));
        let is_due = |process: &&Followed| match process.phase {
            Phase::Exited { at } => now > at + 2 * SECOND,
            Phase::InExec => now > process.since + 2 * SECOND,
            Phase::Running => {
                is_census
                    || (process.newborn.is_some() && now > process.since + HINTED_PROBATION_NS)
            }
        };
        let due: Vec<_> =
            self.processes.values().filter(is_due).map(|it| (it.pid, it.phase)).collect();
        for (pid, phase) in due {
            if !procfs::exists(pid) {
                // Its last events may still be on their way.
                if phase == Phase::Running {
                    self.update(pid, |_, process| process.phase = Phase::Exited { at: now });
                } else {
                    self.control.withdraw(pid);
                    self.retire(pid);
                }
            } else if phase == Phase::InExec {
                self.adopt(pid);
            } else {
                self.update(pid, |tracker, process| tracker.review(process, now));
            }
        }
        if std::mem::take(&mut self.may_have_missed_python) {
            let pids = if self.follow_all {
                procfs::pids()
            } else {
                self.processes.keys().copied().collect()
            };
            for pid in pids {
                if self.processes.get(&pid).is_none_or(|process| process.python.is_none()) {
                    self.adopt(pid);
                }
            }
        }
        self.files.tidy();
        self.sampler.tidy();
    }

    fn review(&mut self, process: &mut Followed, now: u64) {
        if process.has_exited() {
            process.root = None;
        }
        if now > process.since + HINTED_PROBATION_NS {
            self.end_probation(process);
        }
        if process.has_exited() || (process.python.is_none() && process.newborn.is_none()) {
            // Its files would stay open for nothing. `/proc` has them if they are ever needed.
            process.space = AddressSpace::default();
            process.space_is_stale = true;
        }
    }

    pub fn read_cpu_clocks(&mut self) {
        for process in self.processes.values_mut().filter(|process| process.cpu.start.is_some()) {
            process.cpu.note(procfs::cpu_time(process.pid).unwrap_or(0));
        }
    }

    pub fn cpu_time(&self) -> Duration {
        let open: u64 = self.processes.values().map(|process| process.cpu.charged()).sum();
        Duration::from_nanos(self.settled_cpu_time + open)
    }

    pub fn losses(&self) -> Losses {
        let mut losses = self.control.losses();
        losses.add_all(&self.losses);
        losses.add_all(&self.sampler.losses);
        losses
    }
}

fn interpreter(python: &Python) -> Interpreter {
    python.walkable.map(|walkable| walkable.interpreter).unwrap_or_default()
}
