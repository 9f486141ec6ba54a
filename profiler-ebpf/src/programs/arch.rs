//! What differs between processors.

use pyebpf_common::records::RawRegisters;

#[inline(always)]
pub fn stack_pointer(registers: &RawRegisters) -> u64 {
    registers[19]
}
