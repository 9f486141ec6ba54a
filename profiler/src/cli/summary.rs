//! The summary on stderr, which is often answer enough.

use std::fmt::Write;

use crate::event::Loss;
use crate::recorder::{HotLine, Report, Target};
use crate::text::inert;

const HOT_LINES: usize = 10;
/// A library is named beneath a line if it took at least this share of the line's time.
const NOTABLE_SHARE: f64 = 0.25;

pub fn render(report: &Report, target: &Target) -> String {
    let mut out = String::new();
    if !report.hot_lines.is_empty() {
        out.push_str("\nHottest lines\n");
        for hot in report.hot_lines.iter().take(HOT_LINES) {
            let _ = writeln!(out, "{}", inert(&row(hot, report.samples)));
        }
    }
    out.push('\n');
    for ((title, reason), pid) in &report.unreadable {
        let _ = writeln!(out, "warning: {title} (pid {pid}) has native frames only: {reason}");
    }
    if report.samples == 0 {
        let _ = writeln!(out, "No samples: {}", likely_cause(report, target));
    }
    let Report { samples, rate, duration, .. } = report;
    let (processes, seconds) = (processes(report.processes), duration.as_secs_f64());
    let _ = writeln!(out, "Samples: {samples} at {rate} Hz, from {processes} in {seconds:.1} s");
    let losses = report.losses.iter().filter(|(_, count)| *count > 0);
    let losses: Vec<_> = losses
        .map(|(loss, count): (Loss, u64)| format!("{count} {}", loss.description()))
        .collect();
    out + "Losses: " + &if losses.is_empty() { "none".to_owned() } else { losses.join("; ") }
}

pub fn processes(count: u64) -> String {
    format!("{count} Python process{}", if count == 1 { "" } else { "es" })
}

fn row(hot: &HotLine, total: u64) -> String {
    let mut row = format!("{:5.1}%  {}", 100.0 * hot.samples as f64 / total as f64, hot.file);
    if hot.line != 0 {
        let _ = write!(row, ":{}", hot.line);
    }
    let notable = hot.beneath.iter().filter(|it| it.1 as f64 >= NOTABLE_SHARE * hot.samples as f64);
    for (index, (library, _)) in notable.enumerate() {
        let _ = write!(row, "{} {library}", if index == 0 { " ->" } else { "," });
    }
    row + "  in " + &hot.function
}

fn likely_cause(report: &Report, target: &Target) -> String {
    match target {
        _ if report.processes > 0 => format!(
            "the target used only {:.0} ms of CPU time. It was idle or waiting, or too brief for this rate (-r).",
            report.cpu_time.as_secs_f64() * 1000.0
        ),
        Target::All => "no Python process ran in this PID namespace. From a container, share the host's (--pid=host).".to_owned(),
        _ => "neither the target nor any of its descendants ran Python.".to_owned(),
    }
}
