//! Cython functions are frames like Python's. The truth is in the comments of the modules' source.

use std::collections::BTreeMap;
use std::fs;

use pyebpf_tests::{Frame, Kind, Profile, Stack, installed, record, workloads};

const VERSIONS: [&str; 2] = ["current", "0.29"];
/// One unit of `BURN` is 15 ms, at the rate of `record`.
const SAMPLES_PER_UNIT: f64 = 75.0;
/// An optimiser may inline these, and then only DWARF knows of them.
const INLINABLE: [&str; 11] = [
    "Box.c_meth",
    "c_fused",
    "c_only",
    "c_raises",
    "c_recurse",
    "hybrid_from_c",
    "inlined",
    "pure_ccall",
    "pure_cfunc",
    "with_gil",
    "without_gil",
];

/// A line that burns time.
struct Burn {
    /// The innermost frame's path and line.
    place: String,
    chain: Vec<String>,
    units: f64,
}

fn burns() -> Vec<Burn> {
    let mut burns = Vec::new();
    for (file, call) in [("pkg/my_mod.pyx", "BURN("), ("pkg/pure.py", "burn(0.015 * ")] {
        let source = fs::read_to_string(workloads().join("cython").join(file)).unwrap();
        burns.extend(source.lines().zip(1..).filter_map(|(text, line)| {
            let (code, chain) = text.split_once("  # ")?;
            Some(Burn {
                place: format!("{file}:{line}"),
                chain: chain.split(';').map(str::to_owned).collect(),
                units: code.split_once(call)?.1[..1].parse().unwrap(),
            })
        }));
    }
    assert_eq!(burns.len(), 32);
    burns
}

fn profile(build: &str, flags: &str) -> Profile {
    let python = installed("cython-current/bin/python");
    let driver = workloads().join("cython/driver.py");
    record(flags, &[python, driver, installed(&format!("cython/{build}"))]).profile
}

fn cython_frames(stack: &Stack) -> Vec<&Frame> {
    stack.frames.iter().filter(|f| f.kind == Kind::Python && f.file.starts_with("pkg/")).collect()
}

fn chain(stack: &Stack) -> Vec<&str> {
    cython_frames(stack).into_iter().map(|frame| frame.name.as_str()).collect()
}

/// Fails with every group of lines whose stacks do not have the time that those lines burn.
/// `key` says which lines cannot be told apart in a build, and `seen` gives a stack's key.
fn check_shares(
    builds: &[String],
    flags: &str,
    key: impl Fn(&Burn) -> String,
    seen: impl Fn(&Stack) -> String,
) {
    let mut expected = BTreeMap::<_, f64>::new();
    for burn in burns() {
        *expected.entry(key(&burn)).or_default() += burn.units * SAMPLES_PER_UNIT;
    }
    let mut wrong = String::new();
    for build in builds {
        let profile = profile(build, flags).under("main", 2000);
        let before = wrong.len();
        for (key, &samples) in &expected {
            let found = profile.filter(|stack| seen(stack) == *key).samples();
            // The module's body also pays for setting the module up.
            let most = if key.starts_with("<module>") { 3.0 } else { 1.4 };
            if !(0.6..most).contains(&(found as f64 / samples)) {
                wrong += &format!("{build}: {key} has {found} samples, not {samples}\n");
            }
        }
        if wrong.len() > before {
            let others = profile.filter(|stack| !expected.contains_key(&seen(stack)));
            wrong += &format!("{build}: elsewhere are {others}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn both_versions(build: &str) -> [String; 2] {
    VERSIONS.map(|version| format!("{version}-{build}"))
}

fn check_names_and_lines(builds: &[String], flags: &str) {
    let key = |burn: &Burn| format!("{} ({})", burn.chain.join(";"), burn.place);
    check_shares(builds, flags, key, |stack| {
        let frames = cython_frames(stack);
        let Some(innermost) = frames.last() else { return String::new() };
        format!("{}{}", chain(stack).join(";"), &innermost.text[innermost.name.len()..])
    });
}

#[test]
fn each_function_shows_once_with_its_caller_line_and_share() {
    check_names_and_lines(&both_versions("O0-g"), "");
}

#[test]
fn inlined_functions_show_where_there_is_dwarf() {
    check_names_and_lines(&both_versions("O2-g"), "");
}

#[test]
fn line_directives_give_lines_without_the_generated_c() {
    check_names_and_lines(&["current-directives".into()], "");
}

#[test]
fn profiling_and_line_tracing_add_no_frame() {
    check_names_and_lines(&["current-traced".into()], "");
}

#[test]
fn frames_python_includes_cython() {
    check_names_and_lines(&["current-O2-g".into()], "--frames python");
}

#[test]
fn symbols_alone_name_every_function() {
    check_shares(&both_versions("O0"), "", |burn| burn.chain.join(";"), |s| chain(s).join(";"));
}

#[test]
fn symbols_alone_name_every_function_that_was_not_inlined() {
    let kept = |mut chain: Vec<&str>| {
        chain.retain(|name| !INLINABLE.contains(name));
        chain.join(";")
    };
    let key = |burn: &Burn| kept(burn.chain.iter().map(String::as_str).collect());
    check_shares(&both_versions("O2"), "", key, |stack| kept(chain(stack)));
}

#[test]
fn a_stripped_module_has_the_names_that_it_still_holds_and_no_wrong_one() {
    let burns = burns();
    for build in [both_versions("O0-stripped"), both_versions("O2-stripped")].concat() {
        println!("== {build}");
        let profile = profile(&build, "");
        // From method tables, from traceback strings, and a generator's bare name.
        for name in ["plain", "hybrid", "Box.meth", "Box.__getitem__", "pure_def", "gen", "coro"] {
            profile.select(100, |stack| chain(stack).first() == Some(&name));
        }
        if build.contains("O0") {
            // A C function has a traceback string only if it can raise.
            profile.select(45, |stack| chain(stack) == ["raises", "c_raises"]);
            profile.select(45, |stack| chain(stack) == ["recurse"; 3]);
        }
        // Frames may be missing or unqualified, but none is doubled, misplaced or made up.
        profile.select(2000, |stack| !chain(stack).is_empty()).assert_share(0.99, |stack| {
            burns.iter().any(|burn| {
                let mut truth = burn.chain.iter();
                chain(stack).into_iter().all(|name| {
                    truth.any(|real| real == name || real.ends_with(&format!(".{name}")))
                })
            })
        });
    }
}

#[test]
fn mixed_hides_wrappers_and_helpers_and_all_keeps_the_c_names() {
    let is_raw = |frame: &Frame| frame.name.to_lowercase().starts_with("__pyx_");
    let mixed = profile("current-O0-g", "").select(2000, |stack| !chain(stack).is_empty());
    mixed.assert_all(|stack| !stack.has(is_raw));
    profile("current-O0-g", "--frames all").select(150, |stack| {
        let names = stack.names_in("my_mod.so");
        ["__pyx_pw_", "__pyx_pf_"]
            .iter()
            .all(|kind| names.iter().any(|name| name.starts_with(kind) && name.ends_with("plain")))
    });
}
