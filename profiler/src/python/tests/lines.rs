use std::process::Command;

use super::{from_hex, here};
use crate::python::layouts::Version;
use crate::python::lines::LineTable;

fn version((major, minor): (u32, u32)) -> Version {
    Version { major: major as u8, minor: minor as u8, patch: 0, free_threaded: false }
}

#[test]
fn lines_agree_with_each_interpreter_over_whole_modules() {
    pyebpf_tests::for_each_python(|python| {
        let output = Command::new(&python.path).arg(here("line_oracle.py")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut checked = 0;
        for code in String::from_utf8(output.stdout).unwrap().lines() {
            let mut words = code.split(' ');
            let first_line = words.next().unwrap().parse().unwrap();
            let bytes = &from_hex(words.next().unwrap());
            let whole =
                LineTable { version: version(python.version), first_line, bytes, is_whole: true };
            let start = LineTable { bytes: &bytes[..bytes.len() / 2], is_whole: false, ..whole };
            for (offset, line) in words.map(|pair| pair.split_once(':').unwrap()) {
                let (offset, line): (_, u32) = (offset.parse().unwrap(), line.parse().unwrap());
                assert_eq!(
                    whole.line_at(offset).unwrap_or(0),
                    line,
                    "line {first_line}, at {offset}"
                );
                assert!(
                    start.line_at(offset).is_none_or(|found| found == line),
                    "half a table misled"
                );
                checked += 1;
            }
        }
        assert!(checked > 20_000, "only {checked} instructions");
    });
}

#[test]
fn any_bytes_give_a_line_within_their_reach_or_none() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut found = 0;
    for round in 0..30_000 {
        let version = version([(2, 7), (3, 9), (3, 10), (3, 13)][round % 4]);
        let bytes: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
        let first_line = random.choice([1, 5000, i32::MAX, i32::MIN]).unwrap();
        let table = LineTable { version, first_line, bytes: &bytes, is_whole: random.bool() };
        let offset = if random.bool() { random.i32(-4..400) } else { random.i32(..) };
        if let Some(line) = table.line_at(offset) {
            found += 1;
            let reach = if version.is_since(3, 11) { u64::MAX } else { 255 * bytes.len() as u64 };
            assert!(line > 0 && i64::from(line).abs_diff(first_line.into()) <= reach);
        }
    }
    assert!(found > 1000, "the inputs hardly exercise the decoders");
}
