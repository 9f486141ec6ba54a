//! Calls that pass through C, or that the interpreter makes in ways of its own, read as written.

use pyebpf_tests::{Frame, Kind, Python, Recording, Stack};
use pyebpf_tests::{for_each_python, for_each_python_that, record, witnessed_functions};

/// Whether `callee` runs in an eval loop of its own, which C code under `caller` has called.
fn is_called_back(python: &Python, stack: &Stack, caller: &str, callee: &str) -> bool {
    stack.between(caller, callee).is_some_and(|native| {
        matches!(native, [_, .., last] if python.may_be_eval_loop(last))
            && native.iter().all(|frame| frame.kind == Kind::Native)
    })
}

/// Whether `part` is `whole` with some left out.
fn is_subsequence(part: &[&str], whole: &[&str]) -> bool {
    let mut whole = whole.iter();
    part.iter().all(|name| whole.any(|other| other == name))
}

#[test]
fn nested_map_callbacks_reach_the_module() {
    const CHAIN: [&str; 4] = ["<module>", "first", "second", "third"];
    for_each_python(|python| {
        let Recording { profile, output } =
            record("--frames all", &python.workload("nested_maps.py"));
        let expected: String = output.reported("stack");
        assert_eq!(witnessed_functions(&expected), CHAIN);
        profile.assert_witnessed(&expected, 300);
        profile.under("third", 300).assert_share(0.99, |stack| {
            CHAIN.windows(2).all(|call| is_called_back(python, stack, call[0], call[1]))
        });
    });
}

#[test]
fn chains_that_alternate_through_c_are_never_mixed() {
    const MAPPED: [&str; 4] = ["<module>", "alternate", "mapped_1", "mapped_2"];
    const SORTED: [&str; 4] = ["<module>", "alternate", "sorted_1", "sorted_2"];
    for_each_python(|python| {
        let profile = record("--frames all", &python.workload("callback_chains.py")).profile;
        for chain in [MAPPED, SORTED] {
            profile.select(200, |stack| stack.functions() == chain);
            let inside = profile.filter(|stack| chain[2..].iter().any(|name| stack.calls(name)));
            // A marked stack may lack frames, but may not invent a call either.
            inside.assert_all(|stack| match stack.is_marked() {
                true => is_subsequence(&stack.functions(), &chain),
                false => chain.starts_with(&stack.functions()),
            });
            // Nor may a Python frame be put under the C frames of the other chain, or its caller's.
            inside.filter(|stack| !stack.is_marked()).assert_all(|stack| {
                stack.functions()[1..].windows(2).all(|call| {
                    let is_sort = |frame: &Frame| frame.name.contains("sort");
                    let sorts = || stack.between(call[0], call[1]).unwrap().iter().any(is_sort);
                    is_called_back(python, stack, call[0], call[1])
                        && (python.stripped || sorts() == (chain == SORTED))
                })
            });
        }
        // Marking every hard sample would be a way to pass the checks above.
        profile.assert_share(0.9, |stack| !stack.is_marked());
    });
}

#[test]
fn a_class_call_shows_its_init_once_and_no_shim() {
    for_each_python(|python| {
        let init = if python.version >= (3, 11) { "Point.__init__" } else { "__init__" };
        let chain = ["<module>", "build", init];
        let building = record("", &python.workload("constructors.py")).profile.under("build", 500);
        building.select(200, |stack| stack.functions() == chain);
        building.assert_all(|stack| is_subsequence(&stack.functions(), &chain));
        building.assert_share(0.95, |stack| !stack.is_marked());
    });
}

/// Versions differ in which of the delegating generators they link, so the interpreter is asked.
#[test]
fn a_throw_through_yield_from_keeps_its_callers() {
    const CHAIN: [&str; 6] = ["<module>", "drive", "outer", "middle", "inner", "handle"];
    for_each_python_that(
        "has `yield from`",
        |python| python.version >= (3, 3),
        |python| {
            let Recording { profile, output } =
                record("--frames all", &python.workload("throwing.py"));
            let witnessed: String = output.reported("stack");
            let witnessed = witnessed_functions(&witnessed);
            let handling = profile.under("handle", 500).filter(|stack| !stack.calls("witness"));
            handling.assert_all(|stack| is_subsequence(&stack.functions(), &CHAIN));
            // 3.9 cuts its own chain at the generator. That must not pass for a whole stack.
            handling.assert_all(|stack| stack.calls("<module>") || stack.is_marked());
            handling.assert_share(0.95, |stack| stack.functions().ends_with(&witnessed));
            handling.assert_share(0.95, |stack| {
                let is_throw = |frame: &Frame| python.stripped || frame.name.contains("throw");
                let Some(inner) = stack.position("inner") else { return false };
                let after_drive = stack.position("drive").map_or(0, |drive| drive + 1);
                let mut native =
                    stack.frames[after_drive..inner].iter().filter(|it| it.kind == Kind::Native);
                // No eval loop runs the delegating generators, so they may be on either side of it.
                native.next_back().is_some_and(|last| python.may_be_eval_loop(last))
                    && native.any(is_throw)
            });
        },
    );
}
