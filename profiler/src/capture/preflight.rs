//! Says what stands in the way of a recording, before anything is loaded.

use std::fs;

use super::{Options, btf, privileges};
use crate::problem::{Problem, reason};

/// The kernel does not run a software timer more often than this.
const FASTEST_TIMER: u32 = 100_000;

pub fn check(options: &Options) -> Result<(), Problem> {
    check_rate(options.rate)?;
    privileges::check(options.sees_others)?;
    if let Err(error) = fs::File::open(btf::PATH) {
        return Err(Problem::new(
            "cannot read the kernel's type information (BTF)",
            format!("{}: {}", btf::PATH, reason(&error)),
            "use a kernel built with CONFIG_DEBUG_INFO_BTF; in a container, mount /sys/kernel/btf",
        ));
    }
    if options.allow_unsafe_kernel { Ok(()) } else { check_kernel() }
}

fn check_rate(rate: u32) -> Result<(), Problem> {
    let setting = fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate");
    let setting = setting.ok().and_then(|text| text.trim().parse().ok());
    let limit = setting.unwrap_or(FASTEST_TIMER).min(FASTEST_TIMER);
    if rate <= limit {
        return Ok(());
    }
    Err(Problem::usage(
        format!("cannot sample at {rate} Hz"),
        format!("the kernel's limit is {limit} Hz (kernel.perf_event_max_sample_rate)"),
        format!("pass a rate of at most {limit}; 99 or 999 is enough for most profiles"),
    ))
}

fn check_kernel() -> Result<(), Problem> {
    let name = rustix::system::uname();
    let signature = fs::read_to_string("/proc/version_signature").unwrap_or_default();
    let (release, build) = (name.release().to_string_lossy(), name.version().to_string_lossy());
    match upstream_version(&release, &build, &signature) {
        Some(version @ (major, minor, patch)) if can_deadlock(version) => Err(Problem::new(
            format!("refusing to run on Linux {major}.{minor}.{patch}"),
            "on this kernel, reading a process's memory from a timer can deadlock the whole host",
            "upgrade to 6.1.36, 6.3.10, 6.4 or later; if your kernel has that fix, or boots with \
             hardened_usercopy=off, pass --allow-unsafe-kernel",
        )),
        _ => Ok(()),
    }
}

type Version = (u32, u32, u32);

/// With hardened usercopy, these take a lock in `copy_from_user_nofault` that the interrupted
/// code may hold.
fn can_deadlock(version: Version) -> bool {
    ((5, 19, 0)..(6, 1, 36)).contains(&version) || ((6, 2, 0)..(6, 3, 10)).contains(&version)
}

/// Debian and Ubuntu keep the patch level in the release at 0, and give the real one elsewhere.
fn upstream_version(release: &str, build: &str, signature: &str) -> Option<Version> {
    let release = parse_version(release)?;
    let ubuntu = signature.split_whitespace().next_back();
    let debian = build.split_once("Debian ").map(|(_, rest)| rest);
    let mut candidates = [ubuntu, debian].into_iter().flatten().filter_map(parse_version);
    Some(candidates.find(|real| (real.0, real.1) == (release.0, release.1)).unwrap_or(release))
}

fn parse_version(text: &str) -> Option<Version> {
    let end = text.find(|next: char| !next.is_ascii_digit() && next != '.').unwrap_or(text.len());
    let mut numbers = text[..end].split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_that_can_deadlock_are_told_from_their_neighbours() {
        let cases = [
            ("5.18.19", "", "", false),
            ("5.19.0", "", "", true),
            ("6.0.12-300.fc37.x86_64", "", "", true),
            ("6.1.35", "", "", true),
            ("6.1.36", "", "", false),
            ("6.2-rc1", "", "", true),
            ("6.3.9-arch1-1", "", "", true),
            ("6.3.10", "", "", false),
            ("6.4.0", "", "", false),
            ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "", true),
            ("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2 (2023-07-27)", "", false),
            ("6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.73\n", false),
            ("6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16\n", true),
            ("5.15.0-91-generic", "#101-Ubuntu", "Ubuntu 5.15.0-91.101-generic 5.15.131\n", false),
        ];
        for (release, build, signature, expected) in cases {
            let version = upstream_version(release, build, signature).unwrap();
            assert_eq!(can_deadlock(version), expected, "{release} {build}");
        }
    }
}
