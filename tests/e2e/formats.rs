//! Folded text and flame graphs, as other programs read them.

use pyebpf_tests::{Scratch, any_python, inferno_warnings, svg_titles};

#[test]
fn inferno_reads_folded_output_without_a_warning() {
    // Silence counts only if complaints are heard.
    assert!(!inferno_warnings("a;b 1\nno count\n").is_empty());

    for flags in ["", "--frames python", "--frames all --threads -s"] {
        let scratch = Scratch::new();
        let flags = format!("-r 4999 -o out.folded {flags}");
        scratch.launch(&flags, &any_python().workload("deep.py")).exited(0);
        scratch.profile("out.folded").under("work", 1000);
        assert_eq!(inferno_warnings(&scratch.read("out.folded")), [""; 0], "with {flags}");
    }
}

#[test]
fn folded_lines_are_sorted() {
    let scratch = Scratch::new();
    scratch.launch("-r 4999 -o out.folded", &any_python().workload("layers.py")).exited(0);
    let text = scratch.read("out.folded");
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() > 10, "{text}");
    // Where one stack is the start of another, the order of whole lines would depend on the counts.
    let stacks: Vec<_> = lines.iter().map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(stacks.windows(2).find(|pair| pair[0] > pair[1]), None);
}

#[test]
fn each_extension_picks_its_format_for_the_same_samples() {
    let scratch = Scratch::new();
    let flags = "-o out.folded -o out.txt -o out.svg";
    let output = scratch.launch(flags, &any_python().workload("order.py")).exited(0);
    assert_eq!(scratch.read("out.txt"), scratch.read("out.folded"));

    // A tooltip reads `FRAME (1,234 samples, 56.78%)`.
    let titles = svg_titles(&scratch, "out.svg");
    let drawn = |frame: &str| -> u64 {
        let prefix = format!("{frame} (");
        let counts = titles.iter().filter_map(|title| title.strip_prefix(&prefix)?.split_once(' '));
        counts.map(|(count, _)| count.replace(',', "").parse::<u64>().unwrap()).sum()
    };
    let profile = scratch.profile("out.folded");
    assert_eq!(drawn("all"), profile.samples(), "{titles:#?}");
    for frame in output.reported::<String>("stack").split(';') {
        let folded = profile.select(100, |stack| stack.has(|f| f.text == frame)).samples();
        // A box may be too narrow to draw.
        assert!(drawn(frame).abs_diff(folded) <= folded / 50, "{frame}: {folded}, {titles:#?}");
    }
}
