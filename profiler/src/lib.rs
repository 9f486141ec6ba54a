//! pyebpf profiles Python processes from the kernel, without touching them.
//!
//! The `pyebpf` command is the interface. `ARCHITECTURE.md` follows one sample through the modules.

mod analysis;
mod capture;
#[doc(hidden)]
pub mod cli;
mod event;
mod formats;
mod input;
mod native;
mod problem;
mod process;
mod profile;
mod python;
mod recorder;
mod stack;
mod target;
mod text;
mod ui;
