//! The CPU time that one sample costs: pyebpf beside py-spy in its cheapest mode.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::profiler::{Profiler, Recording};
use super::summary::Summary;
use super::workload::Workload;
use super::{Bench, Verdict};

const FRAMES: usize = 30;
const RATE: u32 = 999;
/// py-spy's whole-run cost must be at least this many times pyebpf's.
const TARGET_RATIO: f64 = 10.0;
/// A profiler that reads fewer stacks in full than this is cheap for the wrong reason.
const LEAST_FULL_SHARE: f64 = 0.9;

/// One recording's figures. Times are microseconds for each sample.
struct Figures {
    samples: f64,
    steady_ebpf: f64,
    steady_cpu: f64,
    whole: f64,
}

impl Figures {
    fn of(recording: &Recording) -> Self {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let samples = recording.stacks.samples() as f64;
        Self {
            samples,
            steady_ebpf: micros(recording.steady.ebpf) / recording.steady_samples,
            steady_cpu: micros(recording.steady.cpu) / recording.steady_samples,
            whole: micros(recording.whole.ebpf + recording.whole.cpu) / samples,
        }
    }

    fn steady(&self) -> f64 {
        self.steady_ebpf + self.steady_cpu
    }
}

pub fn run(bench: &Bench) -> Result<Vec<Verdict>> {
    let workload = Workload::deep_stack(FRAMES);
    let profilers = [Profiler::pyebpf(bench, &[]), Profiler::py_spy(bench, &["--nonblocking"])];
    let names = [profilers[0].version()?, format!("{} --nonblocking", profilers[1].version()?)];

    let mut figures = profilers.each_ref().map(|_| Vec::new());
    for round in 0..bench.rounds as usize {
        for turn in 0..profilers.len() {
            // Each round has another go first, so that a drift in the machine's speed favours none.
            let which = (round + turn) % profilers.len();
            eprintln!("cost: round {} of {}, {}", round + 1, bench.rounds, names[which]);
            let recording = profilers[which].record(bench, &workload, RATE)?;
            require_full_stacks(&recording, &workload, &names[which])?;
            figures[which].push(Figures::of(&recording));
        }
    }

    println!("\n## Cost of one sample\n");
    println!(
        "{}, {RATE} Hz. Median (least to most) of {} runs of {} s. Steady is while sampling; \
         the whole run adds start-up and writing.\n",
        workload.name, bench.rounds, bench.seconds
    );
    println!("| Profiler | Samples | Steady, µs | in eBPF | in its process | Whole run, µs |");
    println!("|---|---|---|---|---|---|");
    for (name, runs) in names.iter().zip(&figures) {
        let column = |figure: fn(&Figures) -> f64| Summary::of(runs.iter().map(figure));
        println!(
            "| {name} | {:.0} | {} | {} | {} | {} |",
            column(|run| run.samples),
            column(Figures::steady),
            column(|run| run.steady_ebpf),
            column(|run| run.steady_cpu),
            column(|run| run.whole),
        );
    }
    let [ours, theirs] = &figures;
    let ratio = |figure: fn(&Figures) -> f64| {
        Summary::of(ours.iter().zip(theirs).map(|(ours, theirs)| figure(theirs) / figure(ours)))
    };
    let whole = ratio(|run| run.whole);
    println!("| py-spy / pyebpf, by round | | {} | | | {whole} |", ratio(Figures::steady));

    Ok(vec![Verdict {
        target: format!("A sample costs {TARGET_RATIO} times less than py-spy's, over a whole run"),
        measured: format!("{:.1} times", whole.median),
        met: whole.median >= TARGET_RATIO,
    }])
}

fn require_full_stacks(recording: &Recording, workload: &Workload, profiler: &str) -> Result<()> {
    let full = recording.stacks.share(|frames| {
        frames.iter().filter(|frame| frame.contains(workload.script)).count() == FRAMES
    });
    ensure!(
        full >= LEAST_FULL_SHARE,
        "only {:.1}% of the samples of {profiler} have the {FRAMES} frames of {}, so its cost \
         cannot be compared; run it on that script and look at its stacks",
        full * 100.0,
        workload.script
    );
    Ok(())
}
