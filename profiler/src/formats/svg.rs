//! A flame graph, drawn by inferno.

use std::io::{self, Write};

use inferno::flamegraph::{self, Options};

use super::folded;
use crate::profile::Profile;

const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40"><text x="10" y="25">pyebpf took no samples</text></svg>"#;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let lines: Vec<_> = folded::lines(profile).map(with_one_count).collect();
    if lines.is_empty() {
        return writeln!(out, "{EMPTY}");
    }
    let mut options = Options::default();
    options.title = "pyebpf".to_owned();
    // The same function gets the same colour in every graph.
    options.deterministic = true;
    // Drawn in memory first, as inferno would hide what kind of error a write met.
    let mut image = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut image)
        .map_err(io::Error::other)?;
    out.write_all(&image)
}

/// inferno would take a name that ends in a number for the second count of a comparison.
fn with_one_count(mut line: String) -> String {
    let mut spaces = line.rmatch_indices(' ').map(|space| space.0);
    if let (Some(last), Some(before)) = (spaces.next(), spaces.next())
        && line[before + 1..last].parse::<f64>().is_ok()
    {
        line.replace_range(before..=before, "\u{a0}");
    }
    line
}
