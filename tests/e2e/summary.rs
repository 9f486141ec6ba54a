//! What pyebpf says on stderr: progress, then a summary.

use pyebpf_tests::{Process, Puppet, Recording, Scratch, Stack, Summary, Terminal};
use pyebpf_tests::{any_python, record};

#[test]
fn the_hottest_lines_name_the_library_or_kernel_beneath_them() {
    let Recording { profile, output } = record("", &any_python().workload("layers.py"));
    let rows = Summary::of(&output).rows;
    assert!(rows.is_sorted_by(|a, b| a.percent >= b.percent), "{output}");

    for (row, (key, beneath)) in
        [&rows[0], &rows[1]].into_iter().zip([("zlib", "libz"), ("kernel", "kernel")])
    {
        let stack: String = output.reported(key);
        let innermost = stack.rsplit(';').next().unwrap();
        assert_eq!(format!("{} ({})", row.function, row.place), innermost, "{output}");
        assert_eq!(row.beneath.as_deref(), Some(beneath), "{output}");
    }

    let in_libz = profile.select(500, Stack::is_in_libz).samples();
    let percent = 100.0 * in_libz as f64 / profile.samples() as f64;
    assert!((rows[0].percent - percent).abs() < 3.0, "libz has {percent:.1}%: {output}");

    let bytecode = rows.iter().find(|row| row.function == "burn");
    assert!(bytecode.is_some_and(|row| row.beneath.is_none()), "{output}");
}

#[test]
fn ten_lines_are_shown_at_most() {
    let output = record("", &any_python().workload("many_lines.py")).output;
    assert_eq!(Summary::of(&output).rows.len(), 10, "{output}");
}

#[test]
fn samples_losses_and_files_are_stated() {
    let scratch = Scratch::new();
    let flags = "-o out.folded -o out.svg";
    let output = scratch.launch(flags, &any_python().workload("brief.py")).exited(0);
    let (summary, profile) = (Summary::of(&output), scratch.profile("out.folded"));
    assert_eq!(summary.samples, profile.samples(), "{output}");
    assert_eq!(summary.written, ["out.folded", "out.svg"], "{output}");

    let counted = summary.losses.contains(|c: char| c.is_ascii_digit());
    assert!(counted || summary.losses == "none", "{output}");
    let marked = profile.filter(Stack::is_marked);
    assert!(counted || marked.samples() == 0, "no losses, but {marked}");
}

#[test]
fn no_samples_is_said_with_a_cause_that_fits() {
    let scratch = Scratch::new();
    let idle = Puppet::start(&scratch);
    let causes = [format!("-p {} -d 1", idle.pid), "-- true".to_owned()].map(|target| {
        let mut command = scratch.pyebpf(&format!("-o out.folded -o out.svg {target}"));
        let output = Process::spawn(&mut command).wait().exited(0);
        assert!(!output.stderr.contains("Hottest lines"), "{output}");
        let cause = output.stderr_lines("No samples").pop();
        cause.unwrap_or_else(|| panic!("{output}")).to_owned()
    });
    assert_ne!(causes[0], causes[1], "an idle Python and no Python need different advice");
    assert!(causes[1].contains("Python"), "{}", causes[1]);
}

#[test]
fn a_terminal_shows_the_count_of_samples_growing_in_place() {
    let (scratch, terminal) = (Scratch::new(), Terminal::open());
    let puppet = Puppet::start(&scratch);
    puppet.spin();
    let mut command = scratch.pyebpf(&format!("-p {} -r 999 -o out.folded", puppet.pid));
    let pyebpf = Process::spawn(command.stderr(terminal.stdio()));

    let redrawn = terminal.screen.wait_for(|text| {
        // Redrawing returns to the start of the line, and never starts a new one.
        let line = text.split_once("Sampling ")?.1.split_once('\n')?.1.rsplit('\n').next()?;
        let mut counts: Vec<_> = line.split('\r').filter_map(count_of_samples).collect();
        counts.dedup();
        (counts.len() >= 3 && counts.is_sorted()).then_some(())
    });
    assert!(redrawn.is_some(), "no progress in {:?}", terminal.screen.text());

    pyebpf.interrupt().exited(0);
    let summary = terminal.screen.wait_for(|text| text.find("Wrote "));
    assert!(summary.is_some(), "no summary in {:?}", terminal.screen.text());
}

/// The number in `... 1,234 samples ...`.
fn count_of_samples(progress: &str) -> Option<u64> {
    let before = progress.split_once(" samples")?.0.replace(',', "");
    before.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[test]
fn a_pipe_gets_no_progress_line() {
    let output = record("", &any_python().workload("layers.py")).output;
    assert_eq!(output.stderr_lines("Sampling ").len(), 1, "{output}");
    assert!(!output.stderr.contains(['\r', '\x1b']), "{:?}", output.stderr);
}
