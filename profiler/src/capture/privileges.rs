//! The capabilities that a recording needs, for when pyebpf is not root.

use rustix::thread::CapabilitySet as Set;

use crate::problem::Problem;

/// A capability's name, and those of which any one will do.
type Need = (&'static str, Set);

/// CAP_SYS_ADMIN held these two before they were split off, and still stands in for them.
const TO_SAMPLE: [Need; 2] =
    [("BPF", Set::BPF.union(Set::SYS_ADMIN)), ("PERFMON", Set::PERFMON.union(Set::SYS_ADMIN))];
const TO_SEE_OTHERS: [Need; 2] = [
    ("SYS_PTRACE", Set::SYS_PTRACE),
    ("DAC_READ_SEARCH", Set::DAC_READ_SEARCH.union(Set::DAC_OVERRIDE)),
];

/// `of_others` is whether the target can have processes that are not this user's to look into.
pub fn check(of_others: bool) -> Result<(), Problem> {
    let Ok(held) = rustix::thread::capabilities(None) else { return Ok(()) };
    let lacks = |needs: &[Need]| -> Vec<_> {
        needs
            .iter()
            .filter(|(_, any)| !held.effective.intersects(*any))
            .map(|need| need.0)
            .collect()
    };
    let mut missing = lacks(&TO_SAMPLE);
    let what =
        if missing.is_empty() { "look into other users' processes" } else { "load eBPF programs" };
    missing.extend(lacks(if of_others { &TO_SEE_OTHERS } else { &[] }));
    if missing.is_empty() {
        return Ok(());
    }
    let list = |prefix, separator| {
        missing.iter().map(|name| format!("{prefix}{name}")).collect::<Vec<_>>().join(separator)
    };
    Err(Problem::new(
        format!("cannot {what}: permission denied"),
        format!("this process lacks {}", list("CAP_", " and ")),
        format!("run with sudo; in a container, add {}", list("--cap-add ", " ")),
    ))
}

/// For a call that the kernel denied although the capabilities are there.
pub fn refused(what: String, call: &str) -> Problem {
    Problem::new(
        what,
        format!("{call} is denied by seccomp, a security module, lockdown or a user namespace"),
        "run with sudo on the host; in a container, allow bpf and perf_event_open in its profiles",
    )
}
