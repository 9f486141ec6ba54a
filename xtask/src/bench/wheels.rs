//! How many stacks come out whole through published wheels and awkward code, beside the peers.
//!
//! Each profiler is judged by the frames that it writes, not by its own counters.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::folded::Folded;
use super::profiler::Profiler;
use super::workload::Workload;
use super::{Bench, Verdict, perf, roots};
use crate::command::CommandExt;
use crate::{packages, venv, workspace};

const ENVIRONMENT: &str = "test-env/wheels";
const WHEELS: [&str; 7] =
    ["numpy", "pandas", "lxml", "uvloop", "cryptography", "pydantic-core", "orjson"];
/// The outermost Python functions of every workload here.
const CALLERS: [&str; 3] = ["<module>", "main", "work"];
const RATE: u32 = 999;
/// With `--native`, py-spy stops its target for each sample, and falls behind at higher rates.
const PY_SPY_RATE: u32 = 199;
const PYTHON_TARGET_PERCENT: f64 = 99.9;
const ROOT_TARGET_PERCENT: f64 = 99.5;

pub fn prepare() -> Result<()> {
    packages::install(&["gcc", "linux-perf"], "the benchmark of wheels")?;
    venv::prepare(&workspace::target(ENVIRONMENT), "tests/requirements-wheels.txt")
}

pub fn run(bench: &Bench) -> Result<Vec<Verdict>> {
    let pyebpf = Profiler::pyebpf(bench, &["--frames", "all"]);
    let py_spy = Profiler::py_spy(bench, &["--native"]);
    let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
    let (mut python_rows, mut root_rows, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
    for workload in workloads(directory.path())? {
        let name = &workload.name;
        eprintln!("wheels: {name}");
        let own = pyebpf.record(bench, &workload, RATE)?.stacks;
        let spied = py_spy.record(bench, &workload, PY_SPY_RATE)?;
        let spied = spied.stacks.with_lost(py_spy_errors(&spied.log)?);
        let perf = perf::record(bench, &workload, RATE)?;

        python_rows.push(format!(
            "| {name} | {} | {} |",
            cell(&own, keeps_python),
            cell(&spied, keeps_python)
        ));
        root_rows.push(format!(
            "| {name} | {} | {:.2}% | {} | {} |",
            cell(&own, roots::starts_at_entry),
            own.share(roots::reaches_root) * 100.0,
            cell(&spied, py_spy_reaches_root),
            cell(&perf, roots::starts_at_entry)
        ));
        for (target, what, share) in [
            (PYTHON_TARGET_PERCENT, "keep their Python stack", own.share(keeps_python)),
            (ROOT_TARGET_PERCENT, "reach the root", own.share(roots::starts_at_entry)),
        ] {
            verdicts.push(Verdict {
                target: format!("{target}% of samples {what}, {name}"),
                measured: format!("{:.2}%", share * 100.0),
                met: share * 100.0 >= target,
            });
        }
    }
    let (py_spy, perf) = (py_spy.version()?, perf::version()?);
    println!("\n## Wheels: samples that keep their Python stack\n");
    println!("| Workload | pyebpf | {py_spy} `--native` |\n|---|---|---|");
    println!("{}", python_rows.join("\n"));
    println!("\n## Wheels: native stacks that reach the root\n");
    println!("| Workload | pyebpf | pyebpf, with no gap | {py_spy} `--native` | {perf} |");
    println!("|---|---|---|---|---|\n{}", root_rows.join("\n"));
    Ok(verdicts)
}

/// The library with the signal handler is built in `directory`.
fn workloads(directory: &Path) -> Result<Vec<Workload>> {
    let library = directory.join("libhandler.so");
    let source = workspace::root().join("tests/workloads/native/handler.c");
    Command::new("gcc").args(["-shared", "-fPIC", "-O2", "-o"]).arg(&library).arg(source).run()?;
    let python = workspace::target(ENVIRONMENT).join("bin/python");
    let mut workloads = Vec::from(WHEELS.map(|wheel| Workload::wheel(wheel, &python)));
    workloads.extend([
        Workload::standard("`hashlib.sha512`", &["sha512"]),
        Workload::standard("A C signal handler", &["handler", &library.to_string_lossy()]),
        Workload::standard("`time.monotonic()`", &["monotonic"]),
    ]);
    Ok(workloads)
}

fn cell(stacks: &Folded, test: fn(&[&str]) -> bool) -> String {
    format!("{:.2}% of {}", stacks.share(test) * 100.0, stacks.samples())
}

/// py-spy leaves a sample that it could not read out of its file, and only counts it.
fn py_spy_errors(log: &str) -> Result<u64> {
    let count = log.rsplit_once("Errors: ").and_then(|(_, rest)| rest.split_whitespace().next());
    count
        .and_then(|count| count.parse().ok())
        .with_context(|| format!("py-spy gave no count of errors. Its output:{log}"))
}

fn python_function(frame: &str) -> Option<&str> {
    frame.split_once(" (").filter(|(_, place)| place.contains(".py:")).map(|(name, _)| name)
}

fn keeps_python(frames: &[&str]) -> bool {
    frames.iter().filter_map(|frame| python_function(frame)).take(CALLERS.len()).eq(CALLERS)
}

/// py-spy hides the entry point with the rest of the interpreter, but not libc's call of `main`.
fn py_spy_reaches_root(frames: &[&str]) -> bool {
    let module = frames.iter().position(|frame| python_function(frame) == Some(CALLERS[0]));
    module.is_some_and(|at| frames[..at].iter().any(|frame| frame.contains("(libc.so")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stack: &str) -> Vec<&str> {
        stack.split(';').collect()
    }

    #[test]
    fn a_python_stack_needs_all_of_its_outer_frames_in_order() {
        let cases = [
            ("_start (python);<module> (w.py:9);main (w.py:8);f (a.so);work (w.py:7)", true),
            ("main (w.py:8);work (w.py:7)", false),
            ("<module> (w.py:9);main (w.py:8)", false),
            ("<module> (w.py:9);main (python);work (w.py:7)", false),
            ("", false),
        ];
        for (stack, expected) in cases {
            assert_eq!(keeps_python(&frames(stack)), expected, "{stack}");
        }
    }

    #[test]
    fn py_spy_is_at_the_root_only_with_libc_outside_the_module() {
        assert!(py_spy_reaches_root(&frames("0x7f24a (libc.so.6);<module> (w.py:9)")));
        assert!(!py_spy_reaches_root(&frames("<module> (w.py:9);memcpy (libc.so.6)")));
        assert!(!py_spy_reaches_root(&frames("memcpy (libc.so.6)")));
    }

    #[test]
    fn py_spy_must_say_how_many_samples_it_lost() {
        assert_eq!(py_spy_errors("Samples: 99 Errors: 12\n  | py-spy> You can").unwrap(), 12);
        assert!(py_spy_errors("Samples: 99").is_err());
    }
}
