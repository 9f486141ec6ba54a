//! PID namespaces: pids are those that pyebpf's own namespace has for a process.

use pyebpf_tests::containers::{Docker, Engine, Host, Profiles};
use pyebpf_tests::{Puppet, pyebpf_binary};

use super::{SAMPLES, assert_ran};

/// Starts a puppet two namespaces below the host's, which is itself a nested one.
fn start_nested(host: &Host) -> (Puppet, u32) {
    // /proc is still the host's, so it tells the pid there.
    let puppet = host.puppet(
        r#"exec unshare --pid --fork unshare --pid --fork sh -ec '
            read pid rest </proc/self/stat; echo outer $pid; exec "$@"' sh "$@""#,
    );
    assert_eq!(puppet.pid, 1);
    let pid = puppet.process.wait_for_report("outer", 0).parse().unwrap();
    (puppet, pid)
}

#[track_caller]
fn assert_burned(profiles: &Profiles, pid: u32, function: &str) {
    let stacks = profiles.exactly([None])[0].under(function, SAMPLES);
    stacks.assert_all(|stack| stack.frames[0].text == format!("process {pid} puppet.py"));
    stacks.assert_share(0.95, |stack| stack.functions() == ["<module>", function, "burn"]);
}

#[test]
fn a_target_two_namespaces_below_has_the_right_pid_and_stack() {
    let host = Host::new();
    let (mut present, pid) = start_nested(&host);

    let profiles = host.record(&format!("-s --pid {pid}"), |_| {
        present.burn("alpha", 0.2);
    });
    assert_burned(&profiles, pid, "alpha");

    // Both are pid 1 to themselves.
    let mut later = None;
    let profiles = host.record("--all", |_| {
        present.burn("alpha", 0.2);
        later.insert(start_nested(&host)).0.burn("beta", 0.2);
    });
    assert_burned(&profiles, pid, "alpha");
    assert_burned(&profiles, later.unwrap().1, "beta");
}

#[test]
fn pyebpf_in_a_container_records_the_namespace_that_it_shares() {
    let Some(host) = Host::with_engines() else { return };
    let docker = Docker::start(&host);
    let (mut web, mut jobs) = (docker.run("web", "web.py"), docker.run("jobs", "batch.py"));
    let flags = format!(
        "--pid container:web --cap-add SYS_ADMIN --cap-add SYS_PTRACE \
            --security-opt apparmor=unconfined --volume '{}:/pyebpf:ro' --volume \"$PWD:/out\"",
        pyebpf_binary().display()
    );

    let command = "/pyebpf --all -r 1999 -o /out/out.folded";
    let pyebpf = docker.spawn_with(&flags, "profiler", command).sampling();
    web.burn("serve");
    jobs.burn("crunch");
    // Docker passes the signal on.
    println!("{}", pyebpf.interrupt().exited(0));

    // The engine's files are out of its sight, so the id stands for the name.
    let profiles = Profiles::parse(&host.scratch.read("out.folded"));
    let [profile] = profiles.only([&docker.id("web")[..12]]);
    assert_eq!(profile.pids(), [1].into(), "{profile}");
    assert_ran(profile, 1, "web.py", "serve");
}
