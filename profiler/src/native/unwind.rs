//! Walks a copy of a C stack by call frame information, with no need of frame pointers.
//!
//! It never guesses: a stack is whole only if it ends at a function that is known to be a root.

use std::ops::Range;
use std::sync::Arc;

use gimli::UnwindContext;
use pyebpf_common::records::{MAX_STACK_BYTES, sample_flags};
use rustc_hash::FxHashMap;

use super::rule::{Registers, Rule};
use super::tables::Tables;
use crate::event::{Sample, arch};
use crate::process::{AddressSpace, FileId, Mapping, OpenElf, PerFile};
use crate::stack::{NativeEnd, NativeFrame, NativeStack, SiteId};

const MAX_FRAMES: usize = 4096;
/// How far from a file's entry point its first call may be. Such code often has no unwind data.
const ENTRY_CODE_BYTES: u64 = 64;

/// An instruction that a stack was seen to pass through.
pub enum Place {
    /// Addresses are the file's own.
    InFile { file: Arc<OpenElf>, address: u64, function: Option<u64>, is_eval: bool },
    /// In generated code, or in a file that could not be read, under the mapping's name.
    Elsewhere { name: Option<Arc<[u8]>> },
}

struct Instruction {
    site: SiteId,
    rule: Option<Rule>,
    is_eval: bool,
    is_root: bool,
}

#[derive(Default)]
pub struct Unwinder {
    tables: PerFile<Tables>,
    cold_parts: PerFile<Option<u64>>,
    instructions: FxHashMap<(FileId, u64), Instruction>,
    elsewhere: FxHashMap<Option<Arc<[u8]>>, SiteId>,
    context: UnwindContext<usize>,
}

/// The two functions that make up an eval loop.
#[derive(Clone, Copy)]
pub struct EvalLoop {
    file: FileId,
    parts: [Option<u64>; 2],
}

impl Unwinder {
    pub fn eval_loop(&mut self, file: &OpenElf, hot: &Range<u64>) -> EvalLoop {
        let cold = *self.cold_parts.get_or_learn(&file.elf, || {
            self.tables.get_or_learn(&file.elf, || Tables::load(file)).cold_part(file, hot)
        });
        EvalLoop { file: file.elf.id, parts: [Some(hot.start), cold] }
    }

    /// Fills `stack`. `new_site` is called once for each place that was not met before.
    pub fn unwind(
        &mut self,
        sample: &Sample<'_>,
        space: &AddressSpace,
        eval: Option<EvalLoop>,
        stack: &mut NativeStack,
        new_site: &mut impl FnMut(Place) -> SiteId,
    ) {
        stack.frames.clear();
        let (mut address, values) = arch::registers(&sample.header.registers);
        let mut registers = Registers::all(values);
        let mut sp = values[usize::from(arch::STACK_POINTER)];
        let mut last_mapping: Option<&Mapping> = None;
        stack.end = loop {
            let mapping = last_mapping.filter(|it| it.region.addresses.contains(&address));
            last_mapping = mapping.or_else(|| space.find(address));
            let Some(mapping) = last_mapping else { break NativeEnd::UnknownCode };
            let Some(file) = &mapping.file else {
                let site = self.site_elsewhere(mapping, new_site);
                stack.frames.push(NativeFrame { site, bytes: sp..sp, is_eval: false });
                break NativeEnd::Failed;
            };
            let at = self.instruction(file, address.wrapping_sub(mapping.bias), eval, new_site);
            let cfa = at.rule.as_ref().and_then(|rule| rule.cfa(&registers, &sample.stack));
            let is_signal_frame = at.rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
            // A signal's handler may run on another stack, which makes its frame no range at all.
            let end = cfa.filter(|_| !is_signal_frame).unwrap_or(sp);
            stack.frames.push(NativeFrame { site: at.site, bytes: sp..end, is_eval: at.is_eval });
            if at.is_root {
                break NativeEnd::Root;
            }
            let (Some(rule), Some(cfa)) = (&at.rule, cfa) else { break NativeEnd::Failed };
            registers = rule.caller(cfa, &registers, &sample.stack);
            let next = (registers.get(arch::RETURN_ADDRESS), registers.get(arch::STACK_POINTER));
            let (Some(return_address), Some(caller_sp)) = next else { break ran_out(sample, cfa) };
            if stack.frames.len() >= MAX_FRAMES {
                break NativeEnd::Truncated;
            }
            if caller_sp < sp && !is_signal_frame {
                break NativeEnd::Failed;
            }
            sp = caller_sp;
            // A return address is that of the next instruction, which may be another function's.
            address = return_address.wrapping_sub(u64::from(!is_signal_frame));
        };
    }

    fn instruction(
        &mut self,
        file: &Arc<OpenElf>,
        address: u64,
        eval: Option<EvalLoop>,
        new_site: &mut impl FnMut(Place) -> SiteId,
    ) -> &Instruction {
        self.instructions.entry((file.elf.id, address)).or_insert_with(|| {
            let tables = self.tables.get_or_learn(&file.elf, || Tables::load(file));
            let described = tables.describe(address, &mut self.context);
            let function = described.as_ref().map(|described| described.function.start);
            let rule = described.and_then(|described| described.rule);
            let entry = file.elf.entry();
            let is_root = match &rule {
                Some(rule) => rule.is_root,
                None => entry != 0 && address.wrapping_sub(entry) < ENTRY_CODE_BYTES,
            };
            let is_eval = function.is_some()
                && eval.is_some_and(|it| it.file == file.elf.id && it.parts.contains(&function));
            let site = new_site(Place::InFile { file: file.clone(), address, function, is_eval });
            Instruction { site, rule, is_eval, is_root }
        })
    }

    fn site_elsewhere(
        &mut self,
        mapping: &Mapping,
        new_site: &mut impl FnMut(Place) -> SiteId,
    ) -> SiteId {
        let name = (mapping.region.inode != 0).then(|| mapping.region.path.clone());
        *self.elsewhere.entry(name.clone()).or_insert_with(|| new_site(Place::Elsewhere { name }))
    }

    /// For when the sites that were handed out no longer hold.
    pub fn forget_sites(&mut self) {
        self.instructions.clear();
        self.elsewhere.clear();
    }
}

/// Why the frame that ends at `cfa` has no return address.
fn ran_out(sample: &Sample<'_>, cfa: u64) -> NativeEnd {
    let sp = arch::registers(&sample.header.registers).1[usize::from(arch::STACK_POINTER)];
    if sample.header.flags & sample_flags::STACK_SHED != 0 {
        NativeEnd::Shed
    } else if cfa.wrapping_sub(sp) >= MAX_STACK_BYTES - 256
        && cfa > sample.stack.end()
        && !sample.stack.bytes.is_empty()
    {
        NativeEnd::Truncated
    } else {
        NativeEnd::Failed
    }
}
