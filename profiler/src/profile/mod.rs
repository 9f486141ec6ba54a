//! A profile: how much time was spent in each stack. Frames, stacks and labels are stored once.

mod frame;

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

pub use frame::{Frame, Kind, Marker};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelsId(u32);

/// Whose a sample is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    pub container: Option<Arc<str>>,
    pub process: Option<(u32, Arc<str>)>,
    pub thread: Option<(u32, Arc<str>)>,
}

impl Labels {
    /// The frames that stand for the labels at the root of a stack.
    pub fn roots(&self) -> impl Iterator<Item = String> {
        let process = self.process.iter().map(|(pid, name)| format!("process {pid} {name}"));
        let container = self.container.iter().map(|name| format!("container {name}"));
        container
            .chain(process)
            .chain(self.thread.iter().map(|(tid, name)| format!("thread {tid} {name}")))
    }
}

#[derive(Default)]
pub struct Profile {
    /// The nanoseconds that one sample stands for.
    pub period: u64,
    frames: IndexSet<Frame, FxBuildHasher>,
    /// Root first.
    stacks: IndexSet<Box<[FrameId]>, FxBuildHasher>,
    labels: IndexSet<Labels, FxBuildHasher>,
    /// Nanoseconds.
    values: IndexMap<(LabelsId, StackId), u64, FxBuildHasher>,
}

impl Profile {
    pub fn new(period: u64) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    pub fn intern_labels(&mut self, labels: &Labels) -> LabelsId {
        let known = self.labels.get_index_of(labels);
        LabelsId(known.unwrap_or_else(|| self.labels.insert_full(labels.clone()).0) as u32)
    }

    /// Allocates only for a stack that is new.
    pub fn add(&mut self, labels: LabelsId, stack: &[FrameId], value: u64) {
        let known = self.stacks.get_index_of(stack);
        let stack =
            StackId(known.unwrap_or_else(|| self.stacks.insert_full(stack.into()).0) as u32);
        *self.values.entry((labels, stack)).or_default() += value;
    }

    /// The same samples with each frame changed. Stacks that become equal are added up.
    pub fn with_frames(&self, change: impl Fn(&Frame) -> Frame) -> Self {
        let mut changed = Self { labels: self.labels.clone(), ..Self::new(self.period) };
        let ids: Vec<_> = self.frames().map(|frame| changed.intern_frame(change(frame))).collect();
        let mut frames = Vec::new();
        for (&(labels, stack), &value) in &self.values {
            frames.clear();
            frames.extend(self.stacks[stack.0 as usize].iter().map(|frame| ids[frame.index()]));
            changed.add(labels, &frames, value);
        }
        changed
    }

    /// Each frame, in the order of its [`FrameId::index`].
    pub fn frames(&self) -> impl ExactSizeIterator<Item = &Frame> {
        self.frames.iter()
    }

    /// The labels, the stack and the nanoseconds of each distinct sample.
    pub fn samples(&self) -> impl Iterator<Item = (&Labels, &[FrameId], u64)> {
        self.values.iter().map(|(&(labels, stack), &value)| {
            (&self.labels[labels.0 as usize], &*self.stacks[stack.0 as usize], value)
        })
    }

    /// A value as a whole number of samples.
    pub fn to_samples(&self, value: u64) -> u64 {
        (value + self.period / 2) / self.period
    }
}

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
