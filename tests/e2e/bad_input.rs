//! Bad input is refused before recording starts, with what failed, why and what to do.

use std::fs;
use std::process::Command;

use pyebpf_tests::{Output, PidNamespace, Process, Puppet, Scratch};
use pyebpf_tests::{any_python, pyebpf_binary, record};

/// A target that leaves a trace if it is ever started.
const COMMAND: &str = "-- echo started";

/// Runs a command that has to fail with `status`, having neither sampled nor left a file.
#[track_caller]
fn refused(scratch: &Scratch, mut command: Command, status: i32) -> Output {
    let before = scratch.files();
    let output = Process::spawn(&mut command).wait().exited(status);
    assert!(output.stdout.is_empty() && output.stderr_lines("Sampling ").is_empty(), "{output}");
    assert_eq!(scratch.files(), before, "{output}");
    output
}

/// Both kinds of target, with the status that a failure of pyebpf's has for each.
fn targets(puppet: &Puppet) -> [(String, i32); 2] {
    [(format!("-p {}", puppet.pid), 1), (COMMAND.to_owned(), 125)]
}

fn kernel_setting(name: &str) -> u64 {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim().parse().unwrap()
}

#[test]
fn no_such_pid() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    // Pids stop one short of this.
    let absent = kernel_setting("pid_max").to_string();
    for pids in [absent.clone(), format!("{},{absent}", puppet.pid)] {
        let command = scratch.pyebpf(&format!("-p {pids} -o out.folded"));
        refused(&scratch, command, 1).assert_explains(&absent);
    }
}

#[test]
fn no_privileges() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    for (target, status) in targets(&puppet) {
        let mut command =
            scratch.command(&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
        command.arg(pyebpf_binary()).args(["-o", "-"]).args(target.split(' '));
        refused(&scratch, command, status).assert_explains("sudo");
    }
}

#[test]
fn no_btf() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    let script = r#"mount -t tmpfs none /sys/kernel/btf; exec "$@""#;
    for (target, status) in targets(&puppet) {
        let command = scratch.pyebpf_with_own_mounts(script, &format!("-o out.folded {target}"));
        refused(&scratch, command, status).assert_explains("BTF");
    }
}

#[test]
fn an_unwritable_output_path() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    for directory in ["read-only", "directory.folded"] {
        fs::create_dir(scratch.path(directory)).unwrap();
    }
    // Permissions do not stop root, but a read-only mount does.
    let script = r#"mount -t tmpfs -o ro none read-only; exec "$@""#;
    for path in ["absent/out.folded", "read-only/out.folded", "directory.folded"] {
        for (target, status) in targets(&puppet) {
            let flags = format!("-o good.folded -o {path} {target}");
            let command = scratch.pyebpf_with_own_mounts(script, &flags);
            refused(&scratch, command, status).assert_explains(path);
        }
    }
}

#[test]
fn an_unknown_extension_without_a_format() {
    let scratch = Scratch::new();
    let command = scratch.pyebpf(&format!("-o out.xyz {COMMAND}"));
    refused(&scratch, command, 2).assert_explains("out.xyz");
}

#[test]
fn a_rate_above_the_kernels_limit() {
    let scratch = Scratch::new();
    let rate = kernel_setting("perf_event_max_sample_rate") + 1;
    let command = scratch.pyebpf(&format!("-r {rate} {COMMAND}"));
    refused(&scratch, command, 2).assert_explains("perf_event_max_sample_rate");
}

#[test]
fn bad_usage_names_what_to_change() {
    let scratch = Scratch::new();
    let puppet = Puppet::start(&scratch);
    let cases: [(String, &[&str]); 6] = [
        (format!("-r 0 {COMMAND}"), &["--rate", "'0'"]),
        (format!("-d soon {COMMAND}"), &["--duration", "'soon'"]),
        (format!("--frames some {COMMAND}"), &["mixed", "python", "all"]),
        (format!("-p {} {COMMAND}", puppet.pid), &["--pid", "COMMAND"]),
        ("-p self".to_owned(), &["--pid", "'self'"]),
        ("-o out.folded".to_owned(), &["--all", "--pid", "COMMAND"]),
    ];
    for (flags, words) in cases {
        let output = refused(&scratch, scratch.pyebpf(&flags), 2);
        assert!(output.stderr.starts_with("error: "), "{output}");
        assert!(words.iter().all(|word| output.stderr.contains(word)), "no {words:?} in {output}");
    }
}

#[test]
fn all_with_another_target() {
    let scratch = Scratch::new();
    // If the check were broken, this would record.
    let namespace = PidNamespace::new(&scratch);
    for other in ["-p 1", COMMAND] {
        let mut command = scratch.pyebpf(&format!("--all {other}"));
        let output = namespace.spawn(&mut command).wait().exited(2);
        assert!(
            output.stderr.starts_with("error: ") && output.stderr.contains("--all"),
            "{output}"
        );
        assert!(output.stdout.is_empty(), "{output}");
    }
}

#[test]
fn the_override_for_unsafe_kernels_is_accepted() {
    let words = any_python().workload("brief.py");
    record("--allow-unsafe-kernel", &words).profile.under("work", 300);
}
