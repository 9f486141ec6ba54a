//! The naming thread: has each site named once, and builds the profile.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::Options;
use super::naming::{Named, Naming};
use super::report::HotLine;
use super::sites::{Batch, BatchedSample};
use crate::capture::KernelNames;
use crate::event::{self, Loss, Losses};
use crate::profile::{About, Frame, FrameId, Kind, Marker, Profile};
use crate::stack::{self, Role, Shown, SiteId};

type LineKey = (Arc<str>, Arc<str>, u32);

pub struct Outcome {
    pub profile: Profile,
    pub hot_lines: Vec<HotLine>,
    pub losses: Losses,
}

pub struct Namer {
    shown: Shown,
    /// With a timeline, the time from which it counts.
    origin: Option<u64>,
    live: Option<SyncSender<Profile>>,
    naming: Naming,
    /// Where each site's frames are in `named`.
    sites: Vec<Range<usize>>,
    named: Vec<Named>,
    profile: Profile,
    /// Samples by their innermost line and what was beneath it, both in `named`.
    hot_frames: FxHashMap<(usize, Option<usize>), u64>,
    hot_lines: FxHashMap<LineKey, HotLine>,
    /// Room for the sample at hand: its frames in `named`, their roles, and those that are shown.
    stack: Vec<usize>,
    roles: Vec<Role>,
    kept: Vec<FrameId>,
}

impl Namer {
    /// `is_late` says when the recording has ended, and its user has waited long enough.
    pub fn new(options: Options, kernel: KernelNames, is_late: Box<dyn Fn() -> bool>) -> Self {
        let (hot_frames, hot_lines, stack, roles, kept) = Default::default();
        let sites = (0..Marker::ALL.len()).map(|index| index..index + 1).collect();
        let named = Marker::ALL.iter().map(|&marker| marker.into()).collect();
        let start = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        let about =
            About { period: options.period(), roots: options.roots, start, ..About::default() };
        let (shown, profile) = (options.shown, Profile::new(about));
        let (origin, live) = (options.timeline.then(event::now), options.live.clone());
        let naming = Naming::new(options, kernel, is_late);
        Self {
            shown,
            origin,
            live,
            naming,
            sites,
            named,
            profile,
            hot_frames,
            hot_lines,
            stack,
            roles,
            kept,
        }
    }

    /// Works until the sampling thread hangs up.
    pub fn run(mut self, batches: Receiver<Batch>) -> Outcome {
        for batch in batches {
            self.add_batch(batch);
            if let Some(live) = self.live.clone() {
                // A reader that has fallen behind misses a piece.
                let _ = live.try_send(self.take_profile());
            }
        }
        self.settle_hot_frames();
        let profile = self.take_profile();
        let short = self.naming.short_paths.settle();
        let mut hot_lines: Vec<_> = self.hot_lines.into_values().collect();
        for hot in &mut hot_lines {
            hot.file = short.get(&hot.file).unwrap_or(&hot.file).clone();
            hot.beneath.sort_by_key(|(library, samples)| (Reverse(*samples), library.clone()));
        }
        hot_lines.sort_by_key(|hot| (Reverse(hot.samples), hot.file.clone(), hot.line));
        let mut losses = Losses::default();
        losses.add(Loss::DebugDataSkipped, self.naming.symbols.skipped);
        Outcome { profile, hot_lines, losses }
    }

    /// The samples so far, with their paths shortened.
    fn take_profile(&mut self) -> Profile {
        let short = self.naming.short_paths.settle();
        let mut profile = Profile::new(self.profile.about.clone());
        profile.add_profile(&self.profile, Some(0), |frame| match short.get(&frame.place) {
            Some(place) if frame.kind == Kind::Python => {
                Frame { place: place.clone(), ..frame.clone() }
            }
            _ => frame.clone(),
        });
        self.profile = Profile::new(profile.about.clone());
        self.named.iter_mut().for_each(|named| named.id = None);
        profile
    }

    fn add_batch(&mut self, batch: Batch) {
        if batch.renumbers {
            self.settle_hot_frames();
            self.sites.truncate(Marker::ALL.len());
            self.named.truncate(Marker::ALL.len());
        }
        for site in batch.new_sites {
            let start = self.named.len();
            self.naming.name(site, &mut self.named);
            self.sites.push(start..self.named.len());
        }
        let mut start = 0;
        for sample in batch.samples {
            self.expand(&batch.frames[start..sample.end]);
            self.add_sample(&sample);
            start = sample.end;
        }
    }

    /// Fills `stack` with the frames of `sites`, one for each call of a Cython function.
    fn expand(&mut self, sites: &[SiteId]) {
        let (named, stack) = (&self.named, &mut self.stack);
        stack.clear();
        // What was inlined into the eval loop was called by the Python frames that follow it.
        let mut inlined = 0..0;
        for site in sites {
            let frames = self.sites[site.0 as usize].clone();
            if named[frames.start].frame.kind != Kind::Python {
                inlined.for_each(|index| push(named, stack, index));
                inlined = frames.start + 1..frames.end;
            }
            push(named, stack, frames.start);
        }
        inlined.for_each(|index| push(named, stack, index));
    }

    fn add_sample(&mut self, sample: &BatchedSample) {
        let Self { named, profile, stack, roles, kept, .. } = self;
        roles.clear();
        roles.extend(stack.iter().map(|&index| named[index].role));
        if let Some((line, beneath)) = stack::innermost_line(roles) {
            *self
                .hot_frames
                .entry((stack[line], beneath.map(|index| stack[index])))
                .or_default() += 1;
        }
        let mut id = |index: usize| {
            let Named { frame, id, .. } = &mut named[index];
            *id.get_or_insert_with(|| profile.intern_frame(frame.clone()))
        };
        kept.clear();
        stack::select(roles, self.shown, |index| kept.push(id(stack[index])));
        if kept.is_empty() {
            kept.push(id(Marker::Native as usize));
        }
        let labels = profile.intern_labels(&sample.labels);
        profile.add(
            labels,
            kept,
            sample.nanoseconds,
            self.origin.map(|it| sample.time.saturating_sub(it)),
        );
    }

    /// Moves the counts from frames, whose numbers may change, to lines.
    fn settle_hot_frames(&mut self) {
        for ((index, beneath), samples) in self.hot_frames.drain() {
            let Named { frame: Frame { name, place, .. }, line, .. } = &self.named[index];
            let hot =
                self.hot_lines.entry((name.clone(), place.clone(), *line)).or_insert_with(|| {
                    HotLine {
                        function: name.clone(),
                        file: place.clone(),
                        line: *line,
                        samples: 0,
                        beneath: Vec::new(),
                    }
                });
            hot.samples += samples;
            let Some(beneath) = beneath else { continue };
            let library = self.named[beneath].frame.component();
            match hot.beneath.iter_mut().find(|known| *known.0 == *library) {
                Some(known) => known.1 += samples,
                None => hot.beneath.push((library.into(), samples)),
            }
        }
    }
}

/// Adds a frame, in place of its caller if both are of one call.
fn push(named: &[Named], stack: &mut Vec<usize>, index: usize) {
    let inner = &named[index];
    if inner.is_piece || inner.layer.is_some() {
        stack.pop_if(|outer| {
            let outer = &named[*outer];
            let (outer_name, name) = (&*outer.frame.name, &*inner.frame.name);
            let layers = outer.layer.zip(inner.layer);
            (inner.is_piece && !outer.is_piece && outer_name == name)
                || layers.is_some_and(|it| stack::is_same_call((outer_name, it.0), (name, it.1)))
        });
    }
    stack.push(index);
}
