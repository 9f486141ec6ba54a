//! The same two containers on each engine, beside a Python on the host.

use pyebpf_tests::Process;
use pyebpf_tests::containers::{Containerd, Docker, Engine, Host, Podman, Runc};

use super::{assert_only_puppet, assert_ran};

fn check<'a>(host: &'a Host, engine: &impl Engine<'a>) {
    let (mut web, mut jobs) = (engine.run("web", "web.py"), engine.run("jobs", "batch.py"));
    let mut outside = host.puppet(r#"exec "$@""#);
    let [web_pid, jobs_pid] = ["web.py", "batch.py"].map(|name| host.pid_of(name));
    let mut work = |_: &Process| {
        web.burn("serve");
        jobs.burn("crunch");
        outside.burn("alpha", 0.2);
    };

    let profiles = host.record("--container web", &mut work);
    let [profile] = profiles.only(["web"]);
    assert_eq!(profile.pids(), [web_pid].into(), "{profile}");
    assert_ran(profile, web_pid, "web.py", "serve");

    let profiles = host.record("--container", &mut work);
    let [web, jobs] = profiles.only(["web", "jobs"]);
    assert_eq!([web.pids(), jobs.pids()], [[web_pid].into(), [jobs_pid].into()], "{profiles}");
    assert_ran(web, web_pid, "web.py", "serve");
    assert_ran(jobs, jobs_pid, "batch.py", "crunch");
}

#[test]
fn runc_containers_are_told_apart() {
    let Some(host) = Host::with_engines() else { return };
    check(&host, &Runc::start(&host));
}

#[test]
fn containerd_containers_are_told_apart() {
    let Some(host) = Host::with_engines() else { return };
    check(&host, &Containerd::start(&host));
}

#[test]
fn docker_containers_are_told_apart() {
    let Some(host) = Host::with_engines() else { return };
    check(&host, &Docker::start(&host));
}

#[test]
fn podman_containers_are_told_apart() {
    let Some(host) = Host::with_engines() else { return };
    check(&host, &Podman::start(&host));
}

#[test]
fn all_gives_a_container_root_only_to_what_is_in_one() {
    let Some(host) = Host::with_engines() else { return };
    let runc = Runc::start(&host);
    let mut present = runc.run("web", "web.py");
    let mut outside = host.puppet(r#"exec "$@""#);
    let mut later = None;

    let profiles = host.record("--all", |_| {
        present.burn("serve");
        later.insert(runc.run("jobs", "batch.py")).burn("crunch");
        outside.burn("alpha", 0.2);
    });

    let [web, jobs, rest] = profiles.exactly([Some("web"), Some("jobs"), None]);
    assert_ran(web, host.pid_of("web.py"), "web.py", "serve");
    assert_ran(jobs, host.pid_of("batch.py"), "batch.py", "crunch");
    assert_only_puppet(rest, &outside, "alpha");
}
