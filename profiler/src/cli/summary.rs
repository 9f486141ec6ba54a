//! The summary on stderr, which is often answer enough.

use std::fmt::Write;

use crate::event::Loss;
use crate::recorder::{HotLine, Report};
use crate::target::Target;
use crate::text::inert;

pub const HOT_LINES: usize = 10;
/// A library is named beneath a line if it took at least this share of the line's time.
const NOTABLE_SHARE: f64 = 0.25;
const GOOD_COVERAGE: f64 = 0.95;

pub fn render(report: &Report, target: &Target) -> String {
    let mut out = String::new();
    if !report.hot_lines.is_empty() {
        out.push_str("\nHottest lines\n");
        for hot in report.hot_lines.iter().take(HOT_LINES) {
            let _ = writeln!(out, "{}", inert(&row(hot, report.samples)));
        }
    }
    out.push('\n');
    out.extend(warnings(report).map(|warning| warning + "\n"));
    if report.samples == 0 {
        let _ = writeln!(out, "No samples: {}", likely_cause(report, target));
    }
    let Report { samples, rate, duration, .. } = report;
    let (processes, seconds) = (processes(report.processes), duration.as_secs_f64());
    let _ = writeln!(out, "Samples: {samples} at {rate} Hz, from {processes} in {seconds:.1} s");
    if let Some(coverage) = report.coverage().filter(|_| report.samples > 0) {
        let (percent, seconds) =
            ((1000.0 * coverage).floor() / 10.0, report.cpu_time.as_secs_f64());
        let _ = writeln!(
            out,
            "Coverage: {percent:.1}% of the {seconds:.2} s of CPU time that the kernel counted"
        );
        if coverage < GOOD_COVERAGE {
            let _ = writeln!(
                out,
                "warning: less than 95% of the CPU time was sampled: {}",
                advice(report)
            );
        }
    }
    let losses = report.losses.iter().filter(|(_, count)| *count > 0);
    let losses: Vec<_> = losses
        .map(|(loss, count): (Loss, u64)| format!("{count} {}", loss.description()))
        .collect();
    out + "Losses: " + &if losses.is_empty() { "none".to_owned() } else { losses.join("; ") }
}

/// One for each interpreter that could not be read.
pub fn warnings(report: &Report) -> impl Iterator<Item = String> {
    report.unreadable.iter().map(|((title, reason), pid)| {
        format!("warning: {title} (pid {pid}) has native frames only: {reason}")
    })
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

fn advice(report: &Report) -> &'static str {
    let expected = report.cpu_time.as_secs_f64() * f64::from(report.rate);
    let missing = expected - report.samples as f64;
    let explains = |loss| report.losses.get(loss) as f64 >= missing / 3.0;
    if explains(Loss::Throttled) {
        "samples take too long for this rate; lower -r"
    } else if explains(Loss::RingFull) || explains(Loss::Backlog) {
        "pyebpf could not keep up; lower -r, narrow the target, or give it more CPU (nice -n -10)"
    } else if missing < 3.0 * expected.sqrt() {
        "so few samples are off by chance; raise -r, or record for longer"
    } else {
        "the timer may have missed work that keeps step with it, or that blocks interrupts; try another -r"
    }
}

fn likely_cause(report: &Report, target: &Target) -> String {
    match target {
        _ if report.processes > 0 => format!(
            "the target used only {:.0} ms of CPU time. It was idle or waiting, or too brief for this rate (-r).",
            report.cpu_time.as_secs_f64() * 1000.0
        ),
        Target::All => "no Python process ran in this PID namespace. From a container, share the host's (--pid=host).".to_owned(),
        Target::Container(_) | Target::Cgroup(_) => "no Python process ran there.".to_owned(),
        _ => "neither the target nor any of its descendants ran Python.".to_owned(),
    }
}
