//! A thread that has entered a sub-interpreter has frames in two interpreters, and one stack.

use pyebpf_tests::{Recording, for_each_python_that, record};

/// Before 3.12 a thread's own slot goes on naming its state in the main interpreter.
#[test]
fn frames_in_a_subinterpreter_follow_those_that_entered_it() {
    for_each_python_that(
        "can make sub-interpreters from Python",
        |python| python.version >= (3, 0),
        |python| {
            let Recording { profile, output } = record("", &python.workload("subinterpreters.py"));
            let stack = |key: &str| output.reported::<String>(key);
            for place in ["main", "thread"] {
                let [outside, inside] = ["outside", "inside"].map(|side| format!("{side}_{place}"));
                let expected = format!("{};{}", stack(&outside), stack(&inside));
                profile.under(&inside, 300).assert_witnessed(&expected, 300);
            }
            profile.under("beside", 300).assert_witnessed(&stack("beside"), 300);
        },
    );
}
