//! The harness of the end-to-end tests, which are in `e2e/`.
//!
//! Tests run the real binary, as root, on the programs in `workloads/`. The harness shares no code
//! with the profiler. It panics on any failure, every wait has a deadline, and whatever it starts
//! is killed on drop.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `PYEBPF_BIN` | the binary under test | `target/debug/pyebpf` |
//! | `PYEBPF_TEST_ENV` | holds `venv/`, made from `requirements.txt` | `target/test-env` |
//! | `PYEBPF_TEST_PYTHONS` | more interpreters, separated by colons | |
//! | `CI` | if set, a missing interpreter is a failure | |

mod flamegraph;
mod folded;
mod frame;
mod interpreters;
mod namespace;
mod output;
mod paths;
mod process;
mod puppet;
mod scratch;
mod stream;
mod summary;
mod terminal;

pub use flamegraph::{inferno_warnings, svg_titles};
pub use folded::{Profile, Stack};
pub use frame::{Frame, Kind};
pub use interpreters::{Python, any_python, for_each_python};
pub use namespace::PidNamespace;
pub use output::Output;
pub use paths::{pyebpf_binary, venv_program, workloads};
pub use process::Process;
pub use puppet::Puppet;
pub use rustix::process::Signal;
pub use scratch::{Recording, Scratch, record};
pub use stream::Stream;
pub use summary::{Row, Summary};
pub use terminal::Terminal;

/// The limit on any one wait. Only a hang should reach it, however busy the machine.
pub const DEADLINE: std::time::Duration = std::time::Duration::from_secs(60);
