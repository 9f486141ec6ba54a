//! What crosses the ring buffer. Each record starts with its [`kind`].

use bytemuck::{Pod, Zeroable};

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK: u32 = 2;
    pub const CODE: u32 = 3;
    pub const FORK: u32 = 4;
    pub const EXEC: u32 = 5;
    pub const EXIT: u32 = 6;
    /// The kernel has let go of an exited process, so that its CPU time is final.
    pub const FREE: u32 = 7;
}

/// How much of a C stack is copied. Beyond it native frames are cut; Python frames are not.
pub const MAX_STACK_BYTES: u64 = 256 * 1024;
/// The bytes below the stack pointer that a leaf function may use.
pub const RED_ZONE: u64 = 128;
pub const MAX_KERNEL_FRAMES: usize = 127;
pub const MAX_ARGUMENT_BYTES: usize = 1024;
/// How much of a code object's name, file name and line table the kernel copies.
pub const CODE_PART_LIMITS: [usize; 3] = [1024, 4096, 16 * 1024];

/// The user registers, as the kernel's `pt_regs` holds them.
pub type RawRegisters = [u64; 21];

pub mod sample_flags {
    /// The ring buffer was nearly full, so no C stack was sent.
    pub const STACK_SHED: u32 = 1;
    /// The thread has no user space: it is in exit, or it is a worker of the kernel's.
    pub const NO_USER_SPACE: u32 = 2;
}

/// Followed by `python_frames` of `RawFrame`, and then `kernel_frames` addresses, innermost first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub kind: u32,
    pub cpu: u32,
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub flags: u32,
    pub walk_flags: u32,
    /// The layout that the walk used, or 0 if there was no walk.
    pub layout: u32,
    pub python_frames: u16,
    pub kernel_frames: u16,
    /// The type that the walk took code objects to have.
    pub code_type: u64,
    pub thread_name: [u8; 16],
    pub registers: RawRegisters,
}

/// A piece of the C stack of the next [`Sample`] from the same CPU. Its bytes follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StackPiece {
    pub kind: u32,
    pub cpu: u32,
    /// That of the sample.
    pub time: u64,
    pub address: u64,
    pub length: u64,
}

/// A code object met for the first time. Its name, file name and line table follow, unpadded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Code {
    pub kind: u32,
    pub pid: u32,
    pub time: u64,
    pub address: u64,
    pub fingerprint: u64,
    pub first_line: i32,
    pub flags: u32,
    pub parts: [CodePart; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodePart {
    pub length: u32,
    /// Bytes in a character, or 0 for a byte string.
    pub width: u16,
    /// Whether that is all of it.
    pub whole: u8,
    /// Whether its length shows that the object is damaged.
    pub absurd: u8,
}

/// A turn in the life of a followed process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Lifecycle {
    pub kind: u32,
    pub pid: u32,
    pub time: u64,
    /// The CPU time that the kernel has charged to the process so far.
    pub cpu_time: u64,
    /// Fork: the parent's pid. Exec: the executable's identity. Free: the time of the exit.
    pub detail: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exec {
    pub header: Lifecycle,
    /// Its parent's pid if that is in the same cgroups, and else 0.
    pub peer: u64,
    /// May be more than were copied.
    pub argument_bytes: u64,
    /// The process is named from these, and then they are dropped.
    pub arguments: [u8; MAX_ARGUMENT_BYTES],
}
