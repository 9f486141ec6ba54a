//! Keeps the stacks that are of interest.

use regex_lite::Regex;

use crate::profile::{Profile, Roots, Sample};

/// Keeps the stacks that have a frame or label that matches one of `focus`, if there are any, and
/// none that matches one of `ignore`.
pub fn narrow(profile: Profile, focus: &[Regex], ignore: &[Regex]) -> Profile {
    if focus.is_empty() && ignore.is_empty() {
        return profile;
    }
    let matches = |text: String| [focus, ignore].map(|it| it.iter().any(|it| it.is_match(&text)));
    let frames: Vec<_> = profile.frames().map(|frame| matches(frame.to_string())).collect();
    let mut labels = rustc_hash::FxHashMap::<_, Vec<_>>::default();
    let mut kept = Profile::new(profile.about.clone());
    // Only the frames that are kept go into the result: an ignored name is in no output.
    let mut ids = vec![None; frames.len()];
    let mut add = |sample: Sample<'_>, time| {
        let roots = labels.entry(sample.ids.0);
        let roots = roots.or_insert_with(|| sample.labels.roots(Roots::ALL).map(matches).collect());
        let all = || roots.iter().chain(sample.stack.iter().map(|id| &frames[id.index()]));
        if (focus.is_empty() || all().any(|it| it[0])) && !all().any(|it| it[1]) {
            let stack = sample.stack.iter().map(|&id| {
                *ids[id.index()].get_or_insert_with(|| kept.intern_frame(profile.frame(id).clone()))
            });
            let stack: Vec<_> = stack.collect();
            let labels = kept.intern_labels(sample.labels);
            kept.add(labels, &stack, sample.value, time);
        }
    };
    if profile.has_timeline() {
        profile.timeline().for_each(|(time, sample)| add(sample, Some(time)));
    } else {
        profile.samples().for_each(|sample| add(sample, None));
    }
    kept
}
