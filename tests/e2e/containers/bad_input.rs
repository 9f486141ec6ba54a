//! Names that select no container, or too many.

use pyebpf_tests::containers::{Engine, Host, Runc};

#[test]
fn an_unknown_container_is_an_error_that_lists_those_running() {
    let Some(host) = Host::with_engines() else { return };
    let runc = Runc::start(&host);
    let _running = [runc.run("shop", "web.py"), runc.run("jobs", "batch.py")];

    let output = host.pyebpf("--container absent -o out.folded").wait().exited(1);

    for word in ["absent", "shop", "jobs"] {
        output.assert_explains(word);
    }
    assert!(!host.scratch.path("out.folded").exists());
}

#[test]
fn an_ambiguous_prefix_is_an_error_that_lists_the_matches() {
    let Some(host) = Host::with_engines() else { return };
    let runc = Runc::start(&host);
    let ids = ["abc1", "abc2", "def3"].map(|start| start.repeat(16));
    let _running = ids.each_ref().map(|id| runc.run(id, "web.py"));

    let output = host.pyebpf("--container abc -o out.folded").wait().exited(1);

    output.assert_explains(&ids[0][..12]);
    output.assert_explains(&ids[1][..12]);
    assert!(!output.stderr.contains(&ids[2][..12]), "{output}");
}
