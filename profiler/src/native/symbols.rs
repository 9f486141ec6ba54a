//! Names the functions of user space, with blazesym.

use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use blazesym::helper::ElfResolver;
use blazesym::symbolize::{FindSymOpts, Symbolize};

use super::{demangle, sealed};
use crate::process::{OpenElf, PerFile};

/// Each holds a copy of a file's symbols. They are needed only for addresses not met before.
const MAX_RESOLVERS: usize = 128;

#[derive(Default)]
pub struct Symbols {
    resolvers: PerFile<Option<ElfResolver>>,
    loaded: usize,
}

impl Symbols {
    /// The name of the function that holds `address`, and starts at `function` if that is known.
    pub fn name(&mut self, file: &OpenElf, address: u64, function: Option<u64>) -> Option<String> {
        if self.loaded >= MAX_RESOLVERS {
            *self = Self::default();
        }
        let resolver = self.resolvers.get_or_learn(&file.elf, || {
            self.loaded += 1;
            let copy = sealed::symbols_only(file)?;
            ElfResolver::open(format!("/proc/self/fd/{}", copy.as_raw_fd())).ok()
        });
        let find = || {
            let symbol = resolver.as_ref()?.find_sym(address, &FindSymOpts::Basic).ok()?.ok()?;
            // A symbol without a size is offered for everything up to the next one.
            let covers = symbol.size.is_some() || function == Some(symbol.addr);
            (covers && !symbol.name.is_empty()).then(|| demangle::readable(symbol.name))
        };
        // The table is the target's: one that trips the library costs only its own names.
        catch_unwind(AssertUnwindSafe(find)).unwrap_or_else(|_| {
            *resolver = None;
            None
        })
    }
}
