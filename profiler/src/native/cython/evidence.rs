//! Names the functions of a stripped module from its method tables, and from the traceback texts
//! that each function's code refers to. Where those disagree or are missing, there is no name.

use std::collections::BTreeSet;
use std::ops::Range;

use object::NativeEndian as Native;
use object::elf::Rela64;
use rustc_hash::FxHashMap;

use super::Meaning;
use super::mangling::source_name;
use super::strings::{Strings, is_dotted_name};
use crate::event::arch;
use crate::process::OpenElf;
use crate::stack::Layer;

const MAX_CODE_BYTES: u64 = 64 << 20;
/// How soon after a text's address is loaded the call comes that it is for.
const CALL_DISTANCE: usize = 48;
/// Methods of Cython's own generator and memory view types, which every module may have.
const OWN_METHODS: [&str; 10] = [
    "send",
    "throw",
    "close",
    "asend",
    "athrow",
    "aclose",
    "copy",
    "copy_fortran",
    "is_c_contig",
    "is_f_contig",
];

#[derive(Default)]
pub struct Evidence {
    /// The plain name of each function in a method table, by address.
    methods: FxHashMap<u64, String>,
    /// The function that adds to a traceback.
    add_traceback: Option<u64>,
    known: FxHashMap<u64, Option<(String, Layer)>>,
}

impl Evidence {
    pub fn gather(file: &OpenElf, strings: &Strings) -> Self {
        let methods = methods(file, strings).unwrap_or_default();
        Self { methods, add_traceback: add_traceback(file, strings), known: FxHashMap::default() }
    }

    pub fn meaning(
        &mut self,
        file: &OpenElf,
        strings: &Strings,
        function: &Range<u64>,
    ) -> Option<Meaning> {
        if !self.known.contains_key(&function.start) {
            self.known.insert(function.start, self.name(file, strings, function));
        }
        self.known[&function.start]
            .as_ref()
            .map(|(name, layer)| Meaning::Source(source_name(name), *layer))
    }

    fn name(
        &self,
        file: &OpenElf,
        strings: &Strings,
        function: &Range<u64>,
    ) -> Option<(String, Layer)> {
        let code = file.read_at(
            function.start,
            function.end.checked_sub(function.start)?.min(MAX_CODE_BYTES),
        )?;
        let (mut qualified, mut bare) = (BTreeSet::new(), BTreeSet::new());
        for (end, address) in arch::loaded_addresses(&code, function.start) {
            qualified.extend(strings.function_at(address));
            // A generator passes only its plain name.
            let is_passed = self.add_traceback.is_some()
                && next_call(&code, end, function.start) == self.add_traceback;
            bare.extend(
                strings
                    .at(address)
                    .filter(|it| is_passed && !it.contains('.') && is_dotted_name(it)),
            );
        }
        let only = |names: &BTreeSet<&str>| {
            names.first().filter(|_| names.len() == 1).map(|name| (*name).to_owned())
        };
        if let Some(method) = self.methods.get(&function.start) {
            // The others are of functions that were inlined into it.
            qualified.retain(|name| name.rsplit('.').next() == Some(method));
            let is_own = OWN_METHODS.contains(&method.as_str()) || method.starts_with("__");
            return Some((
                only(&qualified).or_else(|| (!is_own).then(|| method.clone()))?,
                Layer::Wrapper,
            ));
        }
        // Nothing has a generator or the module's body inlined into it.
        let module = qualified.contains("<module>").then(|| "<module>".to_owned());
        let name = module.or_else(|| only(if bare.is_empty() { &qualified } else { &bare }))?;
        Some((name, Layer::Unknown(function.start)))
    }
}

fn next_call(code: &[u8], from: usize, address: u64) -> Option<u64> {
    let near = &code[from..code.len().min(from + CALL_DISTANCE)];
    // Other bytes can look like a call, but hardly one that stays within the file.
    arch::call_targets(near, address.wrapping_add(from as u64))
        .find(|target| target.abs_diff(address) < MAX_CODE_BYTES)
}

/// The function that is most often called with a traceback text.
fn add_traceback(file: &OpenElf, strings: &Strings) -> Option<u64> {
    let text = file.elf.section(".text")?.addresses();
    let code = file.read_at(text.start, (text.end - text.start).min(MAX_CODE_BYTES))?;
    let mut votes = FxHashMap::<u64, u32>::default();
    for (end, _) in
        arch::loaded_addresses(&code, text.start).filter(|it| strings.function_at(it.1).is_some())
    {
        *votes.entry(next_call(&code, end, text.start).unwrap_or(0)).or_default() += 1;
    }
    votes
        .into_iter()
        .filter(|vote| vote.0 != 0)
        .max_by_key(|&(target, votes)| (votes, target))
        .map(|it| it.0)
}

/// A `PyMethodDef` is a pointer to a name, one to code, and flags. The loader fills in pointers.
fn methods(file: &OpenElf, strings: &Strings) -> Option<FxHashMap<u64, String>> {
    let bytes = file.read_section(".rela.dyn")?;
    let relocations = object::pod::slice_from_all_bytes::<Rela64<Native>>(&bytes).ok()?;
    let relative =
        relocations.iter().filter(|it| it.r_type(Native, false) == arch::RELATIVE_RELOCATION);
    let pointers: FxHashMap<u64, u64> =
        relative.map(|it| (it.r_offset.get(Native), it.r_addend.get(Native) as u64)).collect();
    let text = file.elf.section(".text")?.addresses();
    let method = |(&at, &name): (&u64, &u64)| {
        let function =
            *pointers.get(&at.checked_add(8)?).filter(|function| text.contains(function))?;
        let name = strings.at(name).filter(|name| !name.contains('.') && is_dotted_name(name))?;
        let flags = u64::from_ne_bytes(*file.read_at(at.checked_add(16)?, 8)?.first_chunk()?);
        let is_method = (1..0x400).contains(&flags) && !pointers.contains_key(&(at + 16));
        is_method.then(|| (function, name.to_owned()))
    };
    Some(pointers.iter().filter_map(method).collect())
}
