//! Unwinds C stacks, and names the code in them.

mod demangle;
mod kernel;
mod rule;
mod sealed;
mod symbols;
mod tables;
mod unwind;

pub use kernel::KernelSymbols;
pub use symbols::Symbols;
pub use unwind::{EvalLoop, Place, Unwinder};
