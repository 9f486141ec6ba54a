//! Finds interpreters, and makes sense of what the walker read from them.

mod code;
mod detect;
mod layouts;
mod lines;
mod paths;
mod runtime;
mod strings;
#[cfg(test)]
mod tests;

pub use code::Code;
pub use paths::{ShortPaths, is_installed};
pub use runtime::{Runtime, Runtimes, Walkable};
