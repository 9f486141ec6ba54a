//! The Firefox Profiler's processed format, with a track for each thread.

use std::collections::HashMap;
use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, FrameFlags, FrameInfo, ReferenceTimestamp,
    SamplingInterval, Timestamp,
};

use super::tracks;
use crate::profile::{Frame, Kind, Profile, Unit};
use crate::text::inert;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let about = &profile.about;
    let start = ReferenceTimestamp::from_millis_since_unix_epoch(about.start as f64 / 1e6);
    let mut file = fx::Profile::new("pyebpf", start, SamplingInterval::from_nanos(about.period));
    file.set_symbolicated(true);
    let frames = frames(profile, &mut file);
    let mut processes = HashMap::new();
    let began = Timestamp::from_nanos_since_reference(0);
    for (labels, samples) in tracks::by_thread(profile) {
        let (pid, name) = labels.process.clone().unwrap_or((0, "all".into()));
        let title =
            labels.container.as_ref().map_or(name.to_string(), |it| format!("{it}: {name}"));
        let process = processes.entry((pid, title));
        let process = *process
            .or_insert_with_key(|(pid, title)| file.add_process(&inert(title), *pid, began));
        let (tid, name) = labels.thread.clone().unwrap_or((pid, name));
        let thread = file.add_thread(process, tid, began, tid == pid);
        file.set_thread_name(thread, &inert(&name));
        let mut stacks = HashMap::new();
        for (time, sample) in samples {
            let stack = *stacks.entry(sample.ids.1).or_insert_with(|| {
                file.intern_stack_frames(
                    thread,
                    sample.stack.iter().map(|it| frames[it.index()].clone()),
                )
            });
            let cpu = if about.unit == Unit::Nanoseconds {
                CpuDelta::from_nanos(sample.value)
            } else {
                CpuDelta::ZERO
            };
            let weight = profile.to_samples(sample.value).try_into().unwrap_or(i32::MAX);
            file.add_sample(
                thread,
                Timestamp::from_nanos_since_reference(time),
                stack,
                cpu,
                weight,
            );
        }
    }
    Ok(serde_json::to_writer(out, &file)?)
}

fn frames(profile: &Profile, file: &mut fx::Profile) -> Vec<FrameInfo> {
    let [own, library, cython, native, kernel] = [
        ("Python", CategoryColor::Yellow),
        ("Python library", CategoryColor::Green),
        ("Cython", CategoryColor::Purple),
        ("Native", CategoryColor::Blue),
        ("Kernel", CategoryColor::Orange),
    ]
    .map(|(name, colour)| file.add_category(name, colour));
    let info = |frame: &Frame| {
        // The viewer's filter for scripts then shows just the source-level frames.
        let (category, flags) = match frame.kind {
            Kind::Python if frame.is_installed => (library, FrameFlags::IS_JS),
            Kind::Python => (own, FrameFlags::IS_JS),
            Kind::Cython => (cython, FrameFlags::IS_JS),
            Kind::Native => (native, FrameFlags::empty()),
            Kind::Kernel => (kernel, FrameFlags::empty()),
            Kind::Marker => (fx::CategoryHandle::OTHER, FrameFlags::empty()),
        };
        let label = file.intern_string(&inert(&frame.to_string()));
        FrameInfo { frame: fx::Frame::Label(label), category_pair: category.into(), flags }
    };
    profile.frames().map(info).collect()
}
