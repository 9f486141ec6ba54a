//! The line of a sample is the one that the interpreter's `f_lineno` gives.

use pyebpf_tests::{Recording, for_each_python, for_each_python_that, record};

#[test]
fn a_long_function_is_reported_at_its_hot_line() {
    for_each_python(|python| {
        let Recording { profile, output } = record("", &python.workload("long_function.py"));
        profile.assert_witnessed(&output.reported::<String>("stack"), 300);
    });
}

/// From 3.14, each such thread runs its own copy of the bytecode.
#[test]
fn free_threads_each_have_their_own_function_and_line() {
    for_each_python_that(
        "is free-threaded",
        |python| python.free_threaded,
        |python| {
            let Recording { profile, output } = record("", &python.workload("spinners.py"));
            assert_eq!(output.reported::<String>("gil"), "False");
            for function in ["add", "multiply"] {
                profile.assert_witnessed(&output.reported::<String>(function), 300);
            }
        },
    );
}
