//! What a process has mapped, and the files behind that. All of it is untrusted.

mod elf;
mod files;
mod memory;
pub mod name;
pub mod procfs;
mod root;
mod space;

pub use elf::{FileId, OpenElf, PerFile, Section, Symbol};
pub use files::Files;
pub use memory::ProcessMemory;
pub use root::{Root, Roots};
pub use space::{AddressSpace, Mapping};
