//! `--cgroup`, on cgroups laid out as systemd's.

use pyebpf_tests::containers::Host;

use super::{SAMPLES, assert_only_puppet};

const SERVICE: &str = "system.slice/web.service";

#[test]
fn a_cgroup_is_selected_by_any_spelling_of_its_path() {
    let host = Host::new();
    let mut inside = host.puppet_in(SERVICE);
    // A comparison of strings would take this for a child.
    let mut beside = host.puppet_in(&format!("{SERVICE}2"));
    let path = host.cgroup.path(SERVICE);
    let directory = host.cgroup.create(SERVICE).pop().unwrap().display().to_string();

    for spelling in [&path, &directory, &format!("/sys/fs/cgroup{path}")] {
        let profiles = host.record(&format!("--cgroup {spelling}"), |_| {
            inside.burn("alpha", 0.2);
            beside.burn("beta", 0.2);
        });
        assert_only_puppet(profiles.exactly([None])[0], &inside, "alpha");
    }
}

#[test]
fn a_cgroup_includes_later_processes_in_its_children() {
    let host = Host::new();
    let mut present = host.puppet_in(SERVICE);
    let mut later = None;

    let profiles = host.record(&format!("--cgroup {}", host.cgroup.path(SERVICE)), |_| {
        present.burn("alpha", 0.2);
        later.insert(host.puppet_in(&format!("{SERVICE}/worker"))).burn("beta", 0.2);
        host.puppet_in("system.slice/other.service").burn("beta", 0.2);
    });

    let ([profile], later) = (profiles.exactly([None]), later.unwrap());
    assert_eq!(profile.pids(), [present.pid, later.pid].into(), "{profile}");
    profile.under("beta", SAMPLES).assert_all(|stack| stack.pid() == Some(later.pid));
}

#[test]
fn a_missing_cgroup_is_an_error() {
    let host = Host::new();
    let flags = format!("--cgroup {} -o out.folded", host.cgroup.path("absent.service"));
    host.pyebpf(&flags).wait().exited(1).assert_explains("absent.service");
}
