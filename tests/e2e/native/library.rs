//! Builds, alters and profiles the libraries in `workloads/native/`.

use std::fs;
use std::ops::Range;
use std::process::Command;

use pyebpf_tests::{Process, Profile, Scratch, any_python, workloads};

pub const FLAGS: &str = "-r 4999 -o out.folded --summary summary.json";

/// The functions of `chain.c` that DWARF knows, that symbols know, and that are exported.
pub const WITH_DWARF: &[&str] = &["entry", "middle", "tucked", "leaf"];
pub const WITH_SYMBOLS: &[&str] = &["entry", "middle", "leaf"];
pub const STRIPPED: &[&str] = &["entry", "", ""];

pub const BUILD_ID: &str = "c4a10123456789abcdef0123456789abcdef0123";

pub fn shell(scratch: &Scratch, script: &str) {
    scratch.run(&["sh", "-ec", script]);
}

/// Returns the library's path.
pub fn compile(scratch: &Scratch, source: &str, library: &str, flags: &str) -> String {
    let source = workloads().join("native").join(source);
    shell(scratch, &format!("gcc -shared -fPIC -O2 {flags} -o {library} '{}'", source.display()));
    scratch.path(library).display().to_string()
}

/// Makes a stripped `libchain.so`, whose path it returns, and its debug file `chain.debug`.
pub fn split_chain(scratch: &Scratch) -> String {
    let flags = format!("-g -Wl,--build-id=0x{BUILD_ID}");
    let library = compile(scratch, "chain.c", "libchain.so", &flags);
    shell(scratch, "objcopy --only-keep-debug libchain.so chain.debug; strip libchain.so");
    library
}

/// Runs pyebpf, which was given [`FLAGS`], to its end, and returns the samples under `work`.
#[track_caller]
pub fn finish(scratch: &Scratch, pyebpf: &mut Command) -> Profile {
    println!("{}", Process::spawn(pyebpf).wait().exited(0));
    scratch.profile("out.folded").under("work", 1000)
}

/// The command line that calls the `entry` of each of `libraries`.
pub fn calling(libraries: &str) -> Vec<String> {
    any_python().workload(&format!("native/call.py {libraries}"))
}

#[track_caller]
pub fn profile_calls(scratch: &Scratch, flags: &str, libraries: &str) -> Profile {
    finish(scratch, &mut scratch.pyebpf_on(&format!("{FLAGS} {flags}"), &calling(libraries)))
}

/// Asserts that nearly all of the time is in these frames of `libchain.so`.
#[track_caller]
pub fn assert_chain(profile: &Profile, names: &[&str]) {
    profile.assert_share(0.9, |stack| stack.names_in("libchain.so") == names);
}

/// A count from the summary of the last run.
pub fn loss(scratch: &Scratch, key: &str) -> u64 {
    let summary: serde_json::Value = serde_json::from_str(&scratch.read("summary.json")).unwrap();
    summary["losses"][key].as_u64().unwrap_or_else(|| panic!("no {key} in {summary}"))
}

/// Where a section's bytes are in a file, according to readelf.
pub fn section(scratch: &Scratch, file: &str, name: &str) -> Range<usize> {
    let table = scratch.run(&["readelf", "--wide", "--section-headers", file]).stdout;
    let row: Vec<_> = table.split_whitespace().skip_while(|&word| word != name).take(5).collect();
    let [offset, size] = [row[3], row[4]].map(|hex| usize::from_str_radix(hex, 16).unwrap());
    offset..offset + size
}

/// Overwrites a section with bytes that mean nothing.
pub fn corrupt(scratch: &Scratch, file: &str, name: &str) {
    let mut bytes = fs::read(scratch.path(file)).unwrap();
    section(scratch, file, name).for_each(|at| bytes[at] = (at * 167 + 13) as u8);
    fs::write(scratch.path(file), bytes).unwrap();
}
