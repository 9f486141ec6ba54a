//! Reads the summary that pyebpf prints on stderr.

use crate::Output;

pub struct Summary {
    /// The hottest lines, in the order shown.
    pub rows: Vec<Row>,
    pub samples: u64,
    pub losses: String,
    pub written: Vec<String>,
}

/// ` 62.1%  web.py:15 -> libz  in Api.get`
#[derive(Debug)]
pub struct Row {
    pub percent: f64,
    /// `web.py:15`
    pub place: String,
    /// `libz`
    pub beneath: Option<String>,
    /// `Api.get`
    pub function: String,
}

impl Summary {
    /// Panics unless the run ended with a whole summary.
    pub fn of(output: &Output) -> Self {
        Self::parse(output).unwrap_or_else(|| panic!("no whole summary in {output}"))
    }

    /// The sum of the losses whose description has `words` in it.
    pub fn lost(&self, words: &str) -> u64 {
        let losses = self.losses.split("; ").filter(|loss| loss.contains(words));
        losses.map(|loss| loss.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn parse(output: &Output) -> Option<Self> {
        let (_, table) = output.stderr.split_once("Hottest lines")?;
        let samples = output.stderr_lines("Samples: ").pop()?;
        Some(Self {
            rows: table.lines().skip(1).map_while(Row::parse).collect(),
            samples: samples.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?,
            losses: output.stderr_lines("Losses: ").pop()?.to_owned(),
            written: output.stderr_lines("Wrote ").into_iter().map(str::to_owned).collect(),
        })
    }
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let (percent, rest) = line.split_once('%')?;
        let (rest, function) = rest.split_once("  in ").unwrap_or((rest, ""));
        let (place, beneath) = match rest.split_once(" -> ") {
            Some((place, beneath)) => (place, Some(beneath.trim().to_owned())),
            None => (rest, None),
        };
        Some(Self {
            percent: percent.trim().parse().ok()?,
            place: place.trim().to_owned(),
            beneath,
            function: function.trim().to_owned(),
        })
    }
}
