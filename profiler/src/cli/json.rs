//! The summary for programs. Fields are only ever added.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::summary::HOT_LINES;
use crate::recorder::Report;

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let losses = report.losses.iter().map(|(loss, count)| (loss.key().to_owned(), count.into()));
    let unreadable = report.unreadable.iter().map(
        |((title, reason), pid)| json!({"interpreter": **title, "reason": reason, "pid": pid}),
    );
    let hottest = report.hot_lines.iter().take(HOT_LINES).map(|hot| {
        let beneath =
            hot.beneath.iter().map(|(library, samples)| (library.to_string(), (*samples).into()));
        json!({
            "function": *hot.function,
            "file": *hot.file,
            "line": (hot.line != 0).then_some(hot.line),
            "samples": hot.samples,
            "beneath": beneath.collect::<Map<_, _>>(),
        })
    });
    let summary = json!({
        "rate_hz": report.rate,
        "duration_seconds": report.duration.as_secs_f64(),
        "samples": report.samples,
        "python_processes": report.processes,
        "cpu_seconds": report.cpu_time.as_secs_f64(),
        "sampled_seconds": report.sampled_time().as_secs_f64(),
        "coverage": report.coverage(),
        "losses": losses.collect::<Map<_, _>>(),
        "unreadable_interpreters": unreadable.collect::<Value>(),
        "hottest_lines": hottest.collect::<Value>(),
    });
    writeln!(out, "{summary:#}")
}
