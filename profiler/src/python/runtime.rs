//! Finds the interpreter among a process's mappings, and where its parts were loaded.

use std::ops::Range;
use std::sync::Arc;

use pyebpf_common::layout::Layout;
use pyebpf_common::walker::Interpreter;

use super::detect::{self, Contents};
use super::layouts::Version;
use crate::event::arch;
use crate::process::{AddressSpace, Mapping, OpenElf, PerFile};

/// The interpreter of one process.
#[derive(Clone)]
pub struct Runtime {
    /// Such as `CPython 3.12.1`.
    pub title: Arc<str>,
    pub file: Arc<OpenElf>,
    /// The eval loop, in the file's own addresses.
    pub eval: Option<Range<u64>>,
    /// Why not, if its frames cannot be read.
    pub walkable: Result<Walkable, &'static str>,
}

#[derive(Clone, Copy)]
pub struct Walkable {
    pub version: Version,
    pub layout: Layout,
    /// The layout's number is for the caller to fill in.
    pub interpreter: Interpreter,
}

/// Looks into each file once.
#[derive(Default)]
pub struct Runtimes {
    contents: PerFile<Contents>,
}

impl Runtimes {
    pub fn is_interpreter(&mut self, file: &OpenElf) -> bool {
        self.contents.get_or_learn(&file.elf, || detect::inspect(file)).interpreter.is_some()
    }

    /// The first interpreter in `space`. A program with one linked in comes before any library.
    pub fn find(&mut self, space: &AddressSpace) -> Option<Runtime> {
        let mut mappings = space.iter();
        let holder =
            mappings.find(|it| it.file.as_ref().is_some_and(|file| self.is_interpreter(file)))?;
        let contents = |mapping: &Mapping| self.contents.get(mapping.file.as_ref()?.elf.id);
        // Copies of variables are in the executable, which lies below the libraries.
        let variable = |pick: fn(&Contents) -> Option<u64>| {
            space.iter().find_map(|it| Some(pick(contents(it)?)?.wrapping_add(it.bias)))
        };
        let build = contents(holder)?.interpreter.as_ref()?;
        let walkable = build.readable.as_ref().map_err(|reason| *reason).map(|readable| {
            let (version, layout) = (readable.version, readable.layout);
            let list_head = match readable.list_head {
                Some(address) => address.wrapping_add(holder.bias),
                None => variable(|file| file.runtime)
                    .map_or(0, |runtime| runtime.wrapping_add(layout.runtime_interpreters.into())),
            };
            let (slots_offset, slots_indirect) = match version {
                _ if version.is_since(3, 15) => (arch::STATIC_TLS, 0),
                Version { major: 2, .. } => (0, 0),
                _ if readable.uses_glibc => (arch::GLIBC_KEYS, 0),
                _ => (arch::MUSL_KEYS, 1),
            };
            let code_type = variable(|file| file.code_type).unwrap_or(0);
            let interpreter =
                Interpreter { list_head, code_type, slots_offset, slots_indirect, layout: 0 };
            Walkable { version, layout, interpreter }
        });
        let (title, eval) = (build.title.as_str().into(), build.eval.clone());
        Some(Runtime { title, file: holder.file.clone()?, eval, walkable })
    }
}
