//! The program that runs on each tick of a CPU's timer.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{
    bpf_get_current_comm, bpf_get_current_task_btf, bpf_get_stack, bpf_task_pt_regs,
};
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use pyebpf_common::control::Counter;
use pyebpf_common::records::{MAX_KERNEL_FRAMES, Sample, kind, sample_flags};
use pyebpf_common::walker::{Frames, RawFrame, flags};

use super::maps::{HINTS, Scratch, count, ring_eighths, scratch, send};
use super::processes::{self, Process};
use super::read::{bounded, copy_kernel};
use super::task::{Task, in_initial_namespace};
use super::{arch, python, stack};

/// After a sample the CPU is left alone for three times as long as it took, so that no rate and
/// no stack can take more than a quarter of it.
const REST_FACTOR: u64 = 3;
/// A sample that seems to take longer was interrupted by the hypervisor.
const LONGEST_SAMPLE_NS: u64 = 2_000_000;

#[perf_event]
pub fn on_tick(context: PerfEventContext) -> u32 {
    let global_pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    if global_pid == 0 {
        return 0;
    }
    let pid = if in_initial_namespace() { global_pid } else { Task::current().pid() };
    let mut process = Process::default();
    if pid == 0 || !processes::look_up(pid, &mut process) {
        return 0;
    }
    // SAFETY: the helper takes no arguments.
    let time = unsafe { bpf_ktime_get_ns() };
    if time > process.sample_until {
        return 0;
    }
    let Some(scratch) = scratch() else { return 0 };
    if time < scratch.rest_until {
        count(Counter::Throttled);
        return 0;
    }
    describe_thread(&mut scratch.sample, pid, time);
    copy_user_state(scratch, &process);
    submit(&context, scratch);
    // SAFETY: the helper takes no arguments.
    let end = unsafe { bpf_ktime_get_ns() };
    scratch.rest_until = end + REST_FACTOR * (end - time).min(LONGEST_SAMPLE_NS);
    0
}

#[inline(always)]
fn describe_thread(sample: &mut Sample, pid: u32, time: u64) {
    sample.kind = kind::SAMPLE;
    sample.time = time;
    sample.pid = pid;
    sample.tid = match in_initial_namespace() {
        true => bpf_get_current_pid_tgid() as u32,
        false => Task::current().tid(),
    };
    sample.flags = 0;
    sample.walk_flags = 0;
    sample.layout = 0;
    sample.python_frames = 0;
    // SAFETY: the name's buffer is as long as stated, and the task is the current one.
    unsafe {
        sample.cpu = bpf_get_smp_processor_id();
        bpf_get_current_comm(sample.thread_name.as_mut_ptr().cast(), 16);
        // These are the user's registers also when the tick lands in the kernel.
        copy_kernel(&mut sample.registers, bpf_task_pt_regs(bpf_get_current_task_btf()) as u64);
    }
}

#[inline(always)]
fn copy_user_state(scratch: &mut Scratch, process: &Process) {
    let task = Task::current();
    let mm = task.mm();
    scratch.urgent = 0;
    // io_uring's workers never leave the kernel, yet keep their creator's thread pointer.
    if mm == 0 || arch::stack_pointer(&scratch.sample.registers) == 0 {
        scratch.sample.flags = sample_flags::NO_USER_SPACE;
        return;
    }
    let thread = task.thread_pointer();
    if python::walk(scratch, process, thread) {
        let walker = &scratch.walker;
        scratch.sample.layout = process.interpreter.layout;
        scratch.sample.walk_flags = walker.flags;
        scratch.sample.python_frames = walker.count as u16;
        scratch.sample.code_type = walker.interpreter.code_type;
        if process.trust_slots == 0 && walker.flags & flags::FOUND_IN_SLOT != 0 {
            processes::trust_slots(scratch.sample.pid);
            // The next process to run this executable need not wait for user space.
            let _ = HINTS.insert(task.executable(), process.interpreter.portable(), 0);
        }
    }
    if ring_eighths() >= 6
        || !stack::send(mm, arch::stack_pointer(&scratch.sample.registers), thread)
    {
        scratch.sample.flags = sample_flags::STACK_SHED;
    }
}

#[inline(always)]
fn submit(context: &PerfEventContext, scratch: &mut Scratch) {
    const KERNEL_BYTES: usize = MAX_KERNEL_FRAMES * 8;
    const MAX_BYTES: usize = size_of::<Sample>() + size_of::<Frames>() + KERNEL_BYTES;
    let python_bytes = u64::from(scratch.sample.python_frames) * size_of::<RawFrame>() as u64;
    let python_bytes = bounded::<{ size_of::<Frames>() }>(python_bytes);
    // SAFETY: the scratch space has room for a kernel stack after any number of Python frames.
    let kernel_bytes = unsafe {
        let end = (&raw mut scratch.frames).cast::<u8>().add(python_bytes as usize);
        bpf_get_stack(context.as_ptr(), end.cast(), KERNEL_BYTES as u32, 0).max(0) as u64
    };
    scratch.sample.kernel_frames = (kernel_bytes / 8) as u16;
    let length = size_of::<Sample>() as u64 + python_bytes + kernel_bytes;
    let wake = scratch.urgent != 0 || ring_eighths() >= 2;
    if !send::<MAX_BYTES>((&raw const scratch.sample).cast(), length, wake) {
        count(Counter::SampleDropped);
    }
}
