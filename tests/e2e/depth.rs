//! Deep stacks are whole up to the limit, and beyond it keep their innermost frames.

use pyebpf_tests::{Scratch, Summary, for_each_python};

const LIMIT: usize = 2048;

#[test]
fn deep_stacks_are_whole_or_keep_their_innermost_frames() {
    for_each_python(|python| {
        let scratch = Scratch::new();
        // pyebpf rests after a long sample, so a higher rate would give no more of them.
        let flags = "--frames python -r 499 -o out.folded";
        let output = scratch.launch(flags, &python.workload("recursion.py")).exited(0);
        let profile = scratch.profile("out.folded");

        for depth in [1100, LIMIT, 3000] {
            let bottom = format!("at_{depth}");
            let witnessed: String = output.reported(&bottom);
            let mut expected: Vec<_> = witnessed.split(';').collect();
            assert_eq!(expected.len(), depth);
            if depth > LIMIT {
                expected.splice(..depth - LIMIT, ["[truncated]"]);
            }
            // The innermost frame has moved on from the line of the report.
            expected.pop();
            let at_bottom = profile.select(10, |stack| stack.functions().last() == Some(&&*bottom));
            at_bottom.assert_all(|stack| {
                let (_, callers) = stack.frames.split_last().unwrap();
                callers.iter().map(|frame| &frame.text).eq(&expected)
            });
        }

        let truncated = profile.filter(|stack| stack.frames[0].text == "[truncated]").samples();
        assert_eq!(Summary::of(&output).lost("Python stacks too deep"), truncated, "{output}");
    });
}
