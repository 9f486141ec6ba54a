//! The naming thread: gives each site its name once, and builds the profile.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use rustc_hash::FxHashMap;

use super::report::HotLine;
use super::sites::{Batch, PythonLine, Site};
use super::{Lines, Options};
use crate::native::{KernelSymbols, Place, Symbols};
use crate::profile::{Frame, FrameId, Kind, Labels, Marker, Profile};
use crate::python::ShortPaths;
use crate::stack::{self, Role, SiteId};
use crate::text;

struct Named {
    frame: Frame,
    /// Set once the frame is first shown.
    id: Option<FrameId>,
    role: Role,
    /// A Python frame's executing line, whichever line is shown.
    line: u32,
}

type LineKey = (Arc<str>, Arc<str>, u32);

pub struct Namer {
    options: Options,
    symbols: Symbols,
    kernel: KernelSymbols,
    short_paths: ShortPaths,
    sites: Vec<Named>,
    profile: Profile,
    /// Samples by the site of their innermost line, and that of what was beneath it.
    hot_sites: FxHashMap<(SiteId, Option<SiteId>), u64>,
    hot_lines: FxHashMap<LineKey, HotLine>,
    roles: Vec<Role>,
    shown: Vec<FrameId>,
}

impl Namer {
    pub fn new(options: Options) -> Self {
        let (symbols, kernel, short_paths, hot_sites, hot_lines, roles, shown) = Default::default();
        let sites = Marker::ALL
            .iter()
            .map(|&marker| named(marker.into(), stack::marker_role(marker)))
            .collect();
        let profile = Profile::new(options.period());
        Self {
            options,
            symbols,
            kernel,
            short_paths,
            sites,
            profile,
            hot_sites,
            hot_lines,
            roles,
            shown,
        }
    }

    /// Works until the sampling thread hangs up.
    pub fn run(mut self, batches: Receiver<Batch>) -> (Profile, Vec<HotLine>) {
        for batch in batches {
            self.add_batch(batch);
        }
        self.settle_hot_sites();
        let short = self.short_paths.settle();
        let shorten = |file: &Arc<str>| short.get(file).unwrap_or(file).clone();
        let profile = self.profile.with_frames(|frame| match frame.kind {
            Kind::Python => Frame { place: shorten(&frame.place), ..frame.clone() },
            _ => frame.clone(),
        });
        let mut lines: Vec<_> = self.hot_lines.into_values().collect();
        lines.iter_mut().for_each(|hot| hot.file = shorten(&hot.file));
        lines.sort_by_key(|hot| (Reverse(hot.samples), hot.file.clone(), hot.line));
        for hot in &mut lines {
            hot.beneath.sort_by_key(|(library, samples)| (Reverse(*samples), library.clone()));
        }
        (profile, lines)
    }

    fn add_batch(&mut self, batch: Batch) {
        if batch.renumbers {
            self.settle_hot_sites();
            self.sites.truncate(Marker::ALL.len());
        }
        for site in batch.new_sites {
            let named = self.name(site);
            self.sites.push(named);
        }
        let mut start = 0;
        for sample in batch.samples {
            self.add_sample(&batch.frames[start..sample.end], &sample.labels, sample.nanoseconds);
            start = sample.end;
        }
    }

    fn add_sample(&mut self, stack: &[SiteId], labels: &Labels, nanoseconds: u64) {
        let Self { sites, profile, roles, shown, .. } = self;
        roles.clear();
        roles.extend(stack.iter().map(|site| sites[site.0 as usize].role));
        if let Some((line, beneath)) = stack::innermost_line(roles) {
            *self.hot_sites.entry((stack[line], beneath.map(|index| stack[index]))).or_default() +=
                1;
        }
        let mut id = |site: SiteId| {
            let Named { frame, id, .. } = &mut sites[site.0 as usize];
            *id.get_or_insert_with(|| profile.intern_frame(frame.clone()))
        };
        shown.clear();
        stack::select(roles, self.options.shown, |index| shown.push(id(stack[index])));
        if shown.is_empty() {
            shown.push(id(Marker::Native.into()));
        }
        let labels = profile.intern_labels(labels);
        profile.add(labels, shown, nanoseconds);
    }

    fn name(&mut self, site: Site) -> Named {
        match site {
            Site::Python(PythonLine { function, file, line, first_line }, (root, path)) => {
                if !self.options.full_paths {
                    self.short_paths.learn(&file, root.as_deref(), &path);
                }
                let shown_line = match self.options.lines {
                    Lines::Executing => line,
                    Lines::First => first_line,
                    Lines::None => 0,
                };
                let frame = Frame { line: shown_line, ..Frame::new(Kind::Python, function, file) };
                Named { line, ..named(frame, Role::Python) }
            }
            Site::Kernel(address) => {
                let name = self.kernel.name(address).unwrap_or_else(|| "[kernel]".to_owned());
                named(Frame::new(Kind::Kernel, name, ""), Role::Kernel)
            }
            Site::Native {
                place: Place::InFile { file, address, function, is_eval },
                is_interpreter,
            } => {
                let library = &file.elf.name;
                let symbol = self.symbols.name(&file, address, function);
                let role = match is_eval {
                    true => Role::Plumbing,
                    false => stack::native_role(symbol.as_deref(), library, is_interpreter),
                };
                let frame = match symbol {
                    Some(symbol) => Frame::new(Kind::Native, symbol, library.clone()),
                    None => Frame::unnamed(library, function.unwrap_or(address)),
                };
                named(frame, role)
            }
            Site::Native { place: Place::Elsewhere { name: Some(path) }, .. } => {
                let path = path.strip_suffix(b" (deleted)").unwrap_or(&path);
                named(
                    Frame::new(Kind::Native, "[unknown]", text::from_bytes(text::base_name(path))),
                    Role::Library,
                )
            }
            Site::Native { place: Place::Elsewhere { name: None }, .. } => {
                named(Marker::GeneratedCode.into(), Role::Library)
            }
        }
    }

    /// Moves the counts from sites, whose numbers may change, to lines.
    fn settle_hot_sites(&mut self) {
        for ((site, beneath), samples) in self.hot_sites.drain() {
            let Named { frame: Frame { name, place, .. }, line, .. } = &self.sites[site.0 as usize];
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
            let library = self.sites[beneath.0 as usize].frame.component();
            match hot.beneath.iter_mut().find(|known| *known.0 == *library) {
                Some(known) => known.1 += samples,
                None => hot.beneath.push((library.into(), samples)),
            }
        }
    }
}

fn named(frame: Frame, role: Role) -> Named {
    Named { frame, id: None, role, line: 0 }
}
