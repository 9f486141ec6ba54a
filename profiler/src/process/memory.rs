//! Reads a running process's memory, without stopping it.

use pyebpf_common::memory::{Memory, Words};

pub struct ProcessMemory {
    /// Any live thread of the process.
    pub tid: u32,
}

impl Memory for ProcessMemory {
    fn read<const N: usize>(&self, address: u64, into: &mut Words<N>, length: u64) -> bool {
        let length = length.min(Words::<N>::BYTES) as usize;
        let local = libc::iovec { iov_base: into.0.as_mut_ptr().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: the kernel writes only to `into`, and checks the other process's range itself.
        let read = unsafe { libc::process_vm_readv(self.tid as i32, &local, 1, &remote, 1, 0) };
        read == length as isize
    }
}
