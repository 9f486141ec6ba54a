//! The kernel's `task_struct`, read through offsets that user space took from BTF.

use aya_ebpf::helpers::bpf_get_current_task;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use pyebpf_common::code::mix;

use super::maps::setting;
use super::read::kernel;

/// pyebpf's own PID namespace.
#[repr(C)]
struct Namespace {
    level: u64,
    address: u64,
}

#[map]
static NAMESPACE: Array<Namespace> = Array::with_max_entries(1, 0);

/// Never attached: pyebpf runs it once, to learn its own namespace. Returns its pid there.
// aya's attribute would discard the result.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
pub fn introduce(_context: *mut core::ffi::c_void) -> u32 {
    let pid: u64 = kernel(Task::current().0, setting!(kernel.task_thread_pid));
    let level: u32 = kernel(pid, setting!(kernel.pid_level));
    let address = kernel(upid(pid, level.into()), setting!(kernel.upid_namespace));
    match NAMESPACE.get_ptr_mut(0) {
        // SAFETY: the pointer is to the map's value, and no other program is attached yet.
        Some(own) => unsafe { *own = Namespace { level: level.into(), address } },
        None => return 0,
    }
    Task::current().pid()
}

#[inline(always)]
fn upid(pid: u64, level: u64) -> u64 {
    pid + u64::from(setting!(kernel.pid_numbers)) + level * u64::from(setting!(kernel.upid_size))
}

/// The id of a thread in pyebpf's namespace, or 0 if it is not in or below that.
#[inline(never)]
fn visible_id(task: u64) -> u32 {
    let Some(own) = NAMESPACE.get(0) else { return 0 };
    let pid: u64 = kernel(task, setting!(kernel.task_thread_pid));
    if pid == 0 || u64::from(kernel::<u32>(pid, setting!(kernel.pid_level))) < own.level {
        return 0;
    }
    let upid = upid(pid, own.level);
    if kernel::<u64>(upid, setting!(kernel.upid_namespace)) != own.address {
        return 0;
    }
    kernel(upid, setting!(kernel.upid_number))
}

/// Whether pyebpf sees the ids that the kernel's own helpers give.
#[inline(always)]
pub fn in_initial_namespace() -> bool {
    NAMESPACE.get(0).is_some_and(|own| own.level == 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(kernel(self.0, setting!(kernel.task_group_leader)))
    }

    /// 0 if pyebpf cannot see the thread.
    #[inline(always)]
    pub fn tid(self) -> u32 {
        visible_id(self.0)
    }

    /// 0 if pyebpf cannot see the process.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        self.leader().tid()
    }

    /// The pid of its parent if that is in the same cgroups, and else 0.
    #[inline(always)]
    pub fn parent_in_same_cgroups(self) -> u32 {
        let parent = Self(kernel(self.0, setting!(kernel.task_parent)));
        let cgroups = |task: Self| kernel::<u64>(task.0, setting!(kernel.task_cgroups));
        if cgroups(self) == cgroups(parent) { parent.pid() } else { 0 }
    }

    /// 0 for a kernel thread, and late in exit.
    #[inline(always)]
    pub fn mm(self) -> u64 {
        kernel(self.0, setting!(kernel.task_mm))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        kernel(self.0, setting!(kernel.task_thread_pointer))
    }

    /// Whether every thread of the process has begun to exit.
    #[inline(always)]
    pub fn group_is_dead(self) -> bool {
        kernel::<u32>(self.signal(), setting!(kernel.signal_live)) == 0
    }

    /// The CPU time of the process's threads that have been released.
    #[inline(always)]
    pub fn released_cpu_time(self) -> u64 {
        kernel(self.signal(), setting!(kernel.signal_run_time))
    }

    /// The process's CPU time if this is its only thread, as of the scheduler's last update.
    #[inline(always)]
    pub fn cpu_time(self) -> u64 {
        self.released_cpu_time() + kernel::<u64>(self.0, setting!(kernel.task_run_time))
    }

    /// A number that stands for the file that the process runs.
    #[inline(always)]
    pub fn executable(self) -> u64 {
        let file = kernel(self.mm(), setting!(kernel.mm_exe_file));
        let inode = kernel(file, setting!(kernel.file_inode));
        let super_block = kernel(inode, setting!(kernel.inode_super_block));
        let device: u32 = kernel(super_block, setting!(kernel.super_block_device));
        mix(mix(0, device.into()), kernel(inode, setting!(kernel.inode_number)))
    }

    #[inline(always)]
    fn signal(self) -> u64 {
        kernel(self.0, setting!(kernel.task_signal))
    }
}
