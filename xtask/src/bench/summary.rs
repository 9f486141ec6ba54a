//! The median and range of a figure over the rounds.

use std::fmt;

pub struct Summary {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Summary {
    /// Panics without values; the command line demands at least one round.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            least: values[0],
            most: values[last],
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, least, most } = self;
        let digits = f.precision().unwrap_or(1);
        write!(f, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_of_sorted_values() {
        let cases: [(&[f64], &str); _] = [
            (&[2.0], "2.0 (2.0 to 2.0)"),
            (&[90.0, 1.0, 2.0], "2.0 (1.0 to 90.0)"),
            (&[4.0, 1.0, 90.0, 3.0], "3.5 (1.0 to 90.0)"),
        ];
        for (values, expected) in cases {
            assert_eq!(Summary::of(values.iter().copied()).to_string(), expected);
        }
    }
}
