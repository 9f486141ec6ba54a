//! What pyebpf needs when it is not root.

use std::os::unix::fs::chown;
use std::process::Command;

use pyebpf_tests::{Kind, PidNamespace, Process, Puppet, Scratch, pyebpf_binary};

const NEEDED: [&str; 4] = ["bpf", "perfmon", "sys_ptrace", "dac_read_search"];

/// `pyebpf FLAGS` as `nobody`, with just `capabilities`.
fn unprivileged(scratch: &Scratch, capabilities: &[&str], flags: &str) -> Command {
    chown(scratch.path("."), Some(65534), None).unwrap();
    let list: Vec<_> = capabilities.iter().map(|name| format!("+{name}")).collect();
    let mut command =
        scratch.command(&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args(["--inh-caps", "--ambient-caps"].map(|set| format!("{set}={}", list.join(","))));
    command.arg(pyebpf_binary()).args(flags.split_whitespace());
    command
}

#[test]
fn four_capabilities_profile_another_user_down_to_the_kernel() {
    let scratch = Scratch::new();
    let namespace = PidNamespace::new(&scratch);
    let mut puppet = Puppet::behind(namespace.spawn(&mut scratch.command(&Puppet::words())));
    let mut command = unprivileged(&scratch, &NEEDED, "--all --frames all -r 4999 -o out.folded");
    let pyebpf = namespace.spawn(&mut command).sampling();
    puppet.burn("alpha", 0.8);
    pyebpf.interrupt().exited(0);
    let profile = scratch.profile("out.folded").under("alpha", 2000);
    profile.assert_share(0.98, |it| !it.is_marked() && it.has(|it| it.name == "Py_RunMain"));
    profile.select(1, |stack| stack.has(|it| it.kind == Kind::Kernel && !it.text.starts_with('[')));
}

#[test]
fn each_missing_capability_is_named() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    for missing in NEEDED {
        let held: Vec<_> = NEEDED.into_iter().filter(|name| *name != missing).collect();
        let mut command = unprivileged(&scratch, &held, &format!("--pid {} -d 1 -o -", puppet.pid));
        let output = Process::spawn(&mut command).wait().exited(1);
        let cause = format!("this process lacks CAP_{}", missing.to_uppercase());
        assert_eq!(output.stderr_lines("  cause: "), [cause], "{output}");
    }
}

#[test]
fn two_are_enough_for_one_s_own_command_which_inherits_none() {
    let scratch = Scratch::new();
    let script = "for line in open('/proc/self/status'): print(line.replace(':\\t', ' '))\nsum(range(20000000))";
    let mut command =
        unprivileged(&scratch, &NEEDED[..2], "-r 4999 -o out.folded -- /usr/bin/python3 -c");
    let output = Process::spawn(command.arg(script)).wait().exited(0);
    for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
        assert_eq!(output.reported::<String>(set), "0000000000000000");
    }
    scratch.profile("out.folded").under("<module>", 200);
}
