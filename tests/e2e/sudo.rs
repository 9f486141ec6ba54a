//! Under `sudo`, the command and the output files belong to the user who called it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use pyebpf_tests::{Output, Process, Scratch, pyebpf_binary};

const NOBODY: u32 = 65534;

/// What `sudo` sets when `nobody` calls it.
pub const SUDO: [(&str, &str); 3] =
    [("SUDO_UID", "65534"), ("SUDO_GID", "65534"), ("SUDO_USER", "nobody")];

/// Launches a shell that says who it is: `nobody` may have no right to run any of the Pythons.
/// Returns what it said, and the owner and group of the profile.
fn launch(flags: &str, environment: &[(&str, &str)]) -> (Output, (u32, u32)) {
    const SCRIPT: &str = r#"
        echo uids $(id -ru) $(id -u)
        echo gids $(id -rg) $(id -g)
        echo groups $(id -G)
        echo capabilities $(grep CapPrm /proc/self/status | cut -f2)"#;
    let scratch = Scratch::new();
    chown(scratch.path("."), Some(NOBODY), Some(NOBODY)).unwrap();
    // `sudo` gives root its groups, which the command must not keep.
    let mut command = scratch.command(&["setpriv", "--groups=0"]);
    command.arg(pyebpf_binary()).args(flags.split_whitespace());
    command.args(["-o", "out.folded", "--", "sh", "-c", SCRIPT]).envs(environment.iter().copied());
    let output = Process::spawn(&mut command).wait().exited(0);
    let file = fs::metadata(scratch.path("out.folded")).unwrap();
    (output, (file.uid(), file.gid()))
}

#[test]
fn the_command_runs_as_the_caller_with_nothing_left_of_root() {
    let (output, owner) = launch("", &SUDO);
    assert_eq!(output.reported::<String>("uids"), "65534 65534");
    assert_eq!(output.reported::<String>("gids"), "65534 65534");
    assert!(output.reported::<String>("groups").split(' ').all(|gid| gid != "0"), "{output}");
    assert_eq!(output.reported::<String>("capabilities"), "0000000000000000");
    assert_eq!(owner, (NOBODY, NOBODY));
}

#[test]
fn as_root_keeps_root_for_the_command_and_still_gives_the_file_away() {
    let (output, owner) = launch("--as-root", &SUDO);
    assert_eq!(output.reported::<String>("uids"), "0 0");
    assert_eq!(owner, (NOBODY, NOBODY));
}

#[test]
fn without_sudo_root_stays_root() {
    let (output, (owner, _)) = launch("", &[]);
    assert_eq!(output.reported::<String>("uids"), "0 0");
    assert_eq!(owner, 0);
}

#[test]
fn a_command_that_runs_as_the_caller_is_profiled() {
    let scratch = Scratch::new();
    chown(scratch.path("."), Some(NOBODY), Some(NOBODY)).unwrap();
    // The system's Python, as pyenv's and the workloads may be in a private home directory.
    let script =
        "import os, time\nwhile time.process_time() < 0.3: pass\nprint('uid', os.getuid())";
    let mut command = scratch.pyebpf_on("-o out.folded", &["/usr/bin/python3", "-Ic", script]);
    let output = Process::spawn(command.envs(SUDO)).wait().exited(0);
    assert_eq!(output.reported::<u32>("uid"), NOBODY);
    scratch.profile("out.folded").select(50, |stack| stack.python() == "<module> (<string>:2)");
}
