//! Finds the offsets of kernel struct members in BTF, as Rust has no CO-RE relocations.

use anyhow::{Context, Result, bail};
use btf_rs::{Btf, Struct, Type};
use pyebpf_common::control::KernelOffsets;

use crate::event::arch;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn kernel_offsets() -> Result<KernelOffsets> {
    let btf = Btf::from_file(PATH).with_context(|| format!("cannot parse the BTF in {PATH}"))?;
    let offset = |name, path: &str| {
        let members = find_struct(&btf, name)?;
        offset_of(&btf, members, path)
            .with_context(|| format!("the kernel's BTF lacks {name}.{path}"))
    };
    Ok(KernelOffsets {
        task_group_leader: offset("task_struct", "group_leader")?,
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_mm: offset("task_struct", "mm")?,
        task_signal: offset("task_struct", "signal")?,
        task_run_time: offset("task_struct", "se.sum_exec_runtime")?,
        task_thread_pointer: offset("task_struct", arch::THREAD_POINTER_PATH)?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        upid_size: find_struct(&btf, "upid")?.size() as u32,
        upid_number: offset("upid", "nr")?,
        upid_namespace: offset("upid", "ns")?,
        signal_live: offset("signal_struct", "live")?,
        signal_run_time: offset("signal_struct", "sum_sched_runtime")?,
        mm_start_stack: offset("mm_struct", "start_stack")?,
        mm_arg_start: offset("mm_struct", "arg_start")?,
        mm_exe_file: offset("mm_struct", "exe_file")?,
        file_inode: offset("file", "f_inode")?,
        inode_number: offset("inode", "i_ino")?,
        inode_super_block: offset("inode", "i_sb")?,
        super_block_device: offset("super_block", "s_dev")?,
    })
}

fn find_struct(btf: &Btf, name: &str) -> Result<Struct> {
    for candidate in btf.resolve_types_by_name(name)? {
        if let Type::Struct(found) = candidate {
            return Ok(found);
        }
    }
    bail!("the kernel's BTF lacks struct {name}")
}

/// Follows a dotted path of members, also into anonymous structs and unions.
fn offset_of(btf: &Btf, container: Struct, path: &str) -> Option<u32> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    container.members.iter().find_map(|member| {
        let inner = |path| {
            btf.chained_type_iter(member).find_map(|inner| match inner {
                Type::Struct(inner) | Type::Union(inner) => Some(offset_of(btf, inner, path)),
                _ => None,
            })?
        };
        let within = match btf.resolve_name(member).unwrap_or_default().as_str() {
            "" => inner(path)?,
            name if name != first => return None,
            _ if rest.is_empty() => 0,
            _ => inner(rest)?,
        };
        Some(member.bit_offset() / 8 + within)
    })
}
