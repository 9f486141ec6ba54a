//! Who is profiled, and which container a process is in.

mod cgroup;
mod containers;
mod engines;
mod runtimes;
mod scope;
#[cfg(test)]
mod tests;

pub use scope::{Membership, Scope};

/// Descendants, present and future, are always included. Only those that run Python are reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Every process in pyebpf's PID namespace and below. So are the next two, but narrowed.
    All,
    /// Every container, or the one with this name, id or start of an id.
    Container(Option<String>),
    Cgroup(String),
    Pids(Vec<u32>),
    /// What this process starts from now on.
    Children,
}

impl Target {
    /// Whether any process can come to be part of it, whoever its parent is.
    pub fn is_machine_wide(&self) -> bool {
        matches!(self, Self::All | Self::Container(_) | Self::Cgroup(_))
    }
}
