//! Ids, and what happens to a container during a recording.

use pyebpf_tests::Signal;
use pyebpf_tests::containers::{Docker, Engine, Host};

use super::assert_ran;

#[test]
fn an_id_or_its_prefix_selects_even_while_the_daemon_is_stopped() {
    let Some(host) = Host::with_engines() else { return };
    let docker = Docker::start(&host);
    let (mut web, mut jobs) = (docker.run("web", "web.py"), docker.run("jobs", "batch.py"));
    let (id, pid) = (docker.id("web"), host.pid_of("web.py"));

    for selector in [&id, &id[..8], "web"] {
        docker.daemon.signal(Signal::STOP);
        let profiles = host.record(&format!("--container {selector}"), |_| {
            // The programs get their orders through the daemon.
            docker.daemon.signal(Signal::CONT);
            web.burn("serve");
            jobs.burn("crunch");
            docker.daemon.signal(Signal::STOP);
        });
        assert_ran(profiles.only(["web"])[0], pid, "web.py", "serve");
    }
}

#[test]
fn an_exec_and_a_restart_are_followed() {
    let Some(host) = Host::with_engines() else { return };
    let docker = Docker::start(&host);
    let (mut web, _jobs) = (docker.run("web", "web.py"), docker.run("jobs", "batch.py"));
    let (first, mut visitor) = (host.pid_of("web.py"), 0);
    let mut restarted = None;

    let profiles = host.record("--container web", |_| {
        web.burn("serve");
        let mut visit = docker.exec("web", "visitor.py");
        visitor = host.pid_of("visitor.py");
        visit.burn("visit");
        docker.exec("jobs", "batch.py").burn("crunch");
        restarted.insert(docker.restart("web")).burn("resume");
    });

    let second = host.pid_of("web.py");
    let [profile] = profiles.only(["web"]);
    assert_eq!(Vec::from_iter(profile.pids()), [first, visitor, second], "{profile}");
    assert_ran(profile, first, "web.py", "serve");
    assert_ran(profile, visitor, "visitor.py", "visit");
    assert_ran(profile, second, "web.py", "resume");
}

#[test]
fn a_container_without_python_is_warned_of_and_waited_for() {
    let Some(host) = Host::with_engines() else { return };
    let docker = Docker::start(&host);
    let shell = docker.spawn("shell", "/bin/sh");
    shell.send("echo ready yes");
    shell.wait_for_report("ready", 0);
    let mut visitor = None;

    let profiles = host.record("--container shell", |pyebpf| {
        let warning = pyebpf.wait_for_stderr("warning: ");
        assert!(warning.contains("no Python"), "{warning}");
        visitor.insert(docker.exec("shell", "visitor.py")).burn("visit");
    });

    assert_ran(profiles.only(["shell"])[0], host.pid_of("visitor.py"), "visitor.py", "visit");
}
