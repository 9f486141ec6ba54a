//! Real containers, on a [`Host`] whose engines and processes nothing else on the machine shares.

mod cgroup;
mod engine;
mod host;
mod image;
mod profiles;
mod program;

pub use cgroup::Cgroup;
pub use engine::{Containerd, Docker, Engine, Podman, Runc};
pub use host::Host;
pub use profiles::Profiles;
pub use program::Program;
