//! Names the kernel's functions, with blazesym, from `/proc/kallsyms`.

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};

use super::demangle;

pub struct KernelSymbols {
    symbolizer: Symbolizer,
    source: Source<'static>,
    /// Cleared once the list turns out to be hidden, so that it is not read again and again.
    is_readable: bool,
}

impl Default for KernelSymbols {
    fn default() -> Self {
        let kernel = Kernel {
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            debug_syms: false,
            ..Kernel::default()
        };
        Self { symbolizer: Symbolizer::new(), source: Source::Kernel(kernel), is_readable: true }
    }
}

impl KernelSymbols {
    pub fn name(&mut self, address: u64) -> Option<String> {
        if !self.is_readable {
            return None;
        }
        let found = self.symbolizer.symbolize_single(&self.source, Input::AbsAddr(address));
        self.is_readable = found.is_ok();
        Some(demangle::readable(&found.ok()?.into_sym()?.name))
    }
}
