//! Other people's readers of our output: inferno for folded text, Python's XML parser for SVG.

use std::cell::RefCell;
use std::io;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::{Process, Scratch, any_python};

thread_local! {
    // Per thread, as tests run side by side and a process has only one logger.
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

struct Collector;

impl Log for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn
    }

    fn log(&self, record: &Record<'_>) {
        WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

/// Everything that inferno complains of while it draws `folded`.
pub fn inferno_warnings(folded: &str) -> Vec<String> {
    // Only the first call sets it.
    let _ = log::set_logger(&Collector);
    log::set_max_level(LevelFilter::Warn);
    let mut options = inferno::flamegraph::Options::default();
    let drawn = inferno::flamegraph::from_reader(&mut options, folded.as_bytes(), io::sink());
    let mut warnings = WARNINGS.take();
    warnings.extend(drawn.err().map(|error| error.to_string()));
    warnings
}

/// The tooltip of each box in a flame graph. Panics unless the file is well-formed XML.
pub fn svg_titles(scratch: &Scratch, name: &str) -> Vec<String> {
    const SCRIPT: &str = "\
import sys, xml.etree.ElementTree as xml
for title in xml.parse(sys.argv[1]).iter('{http://www.w3.org/2000/svg}title'):
    print(title.text)";
    let mut command = scratch.command(&[&any_python().path, "-c", SCRIPT, name]);
    Process::spawn(&mut command).wait().exited(0).stdout.lines().map(str::to_owned).collect()
}
