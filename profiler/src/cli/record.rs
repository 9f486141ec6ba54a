//! `pyebpf record`: from the command line to files and a summary.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit};
use tokio::io::unix::AsyncFd;
use tokio::process::Child;

use super::args::Record;
use super::caller::Caller;
use super::launch::Inherited;
use super::signals::{self, Signals};
use super::write::{self, Outputs};
use super::{launch, say, summary};
use crate::formats::Format;
use crate::problem::{Problem, reason};
use crate::process::procfs;
use crate::profile::Roots;
use crate::recorder::{Lines, Options, Recording};
use crate::target::Target;

/// Until then a second signal is taken for an echo of the first, as from `sudo` or `timeout`.
const PATIENCE: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// Returns the exit status.
pub fn run(args: &Record) -> Result<u8> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(record(args))
}

async fn record(args: &Record) -> Result<u8> {
    let outputs = outputs(args)?;
    let (target, watched) = target(args)?;
    let options = options(args, &target, &outputs);
    let inherited =
        Inherited { open_files: raise_open_files(), ignored_signals: signals::ignored() };
    let mut signals = Signals::listen()?;
    let recording = Recording::start(target.clone(), options.clone())?;
    let words = &args.target.command;
    if !words.is_empty()
        && let Some(signal) = signals.pending().await
    {
        return Ok(128 + signal.as_raw() as u8);
    }
    announce(args, &target, &options, &recording);
    let user = Caller::behind_sudo().filter(|_| !args.as_root);
    let mut command =
        (!words.is_empty()).then(|| launch::start(words, user, inherited)).transpose()?;

    let has_command = command.is_some();
    tokio::select! {
        () = tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)) => {}
        () = ended(&watched, command.as_mut()) => {}
        () = show_progress(&recording, has_command) => {}
        signal = signals.next() => {
            if let Some(command) = &command {
                signals::forward(signal, command);
            }
        }
    }
    let written = conclude(recording, target, outputs, &mut signals, command.as_ref()).await;

    // Even after a failure of ours, the command is not left behind.
    let Some(mut command) = command else { return written.map(|()| 0) };
    loop {
        tokio::select! {
            status = command.wait() => return written.and_then(|()| Ok(launch::exit_code(status?))),
            signal = signals.next() => signals::forward(signal, &command),
        }
    }
}

/// Finishes and writes on another thread, as either can block: on a pipe, or a file system.
async fn conclude(
    recording: Recording,
    target: Target,
    outputs: Outputs,
    signals: &mut Signals,
    command: Option<&Child>,
) -> Result<()> {
    let finished = Arc::new(OnceLock::new());
    let (done, mut is_done) = tokio::sync::oneshot::channel();
    let shared = finished.clone();
    std::thread::spawn(move || {
        done.send(recording.finish().and_then(|(profile, report)| {
            say!("{}", summary::render(&report, &target));
            outputs.write(shared.get_or_init(|| profile), Some(&report))
        }))
    });
    let mut is_overdue = false;
    let patience = tokio::time::sleep(PATIENCE);
    tokio::pin!(patience);
    loop {
        tokio::select! {
            written = &mut is_done => return written?,
            () = &mut patience, if !is_overdue => {
                is_overdue = true;
                say!("Still writing, or waiting for a reader; Ctrl-C gives up");
            }
            signal = signals.next() => {
                if let Some(command) = command {
                    signals::forward(signal, command);
                }
                if is_overdue {
                    let problem = Problem::new("gave up writing the profile", "interrupted", "a FIFO needs a reader");
                    return Err(match finished.get() {
                        Some(profile) => write::rescue(profile, Format::Folded, problem),
                        None => problem,
                    }.into());
                }
            }
        }
    }
}

fn outputs(args: &Record) -> Result<Outputs, Problem> {
    let chosen = args.format.map(Format::from);
    let is_taken = !args.target.command.is_empty() || args.summary == Some("-".into());
    let default = || match io::stdout().is_terminal() || is_taken {
        true => write::default_name(chosen.unwrap_or(Format::Folded)),
        false => "-".into(),
    };
    let paths = if args.output.is_empty() { vec![default()] } else { args.output.clone() };
    Outputs::prepare(&paths, chosen, args.summary.as_deref())
}

/// Also gives a descriptor for each pid, which becomes readable when that process ends.
fn target(args: &Record) -> Result<(Target, Vec<AsyncFd<OwnedFd>>)> {
    if args.target.pids.is_empty() {
        let all = args.target.all.then_some(Target::All);
        let container = args.target.container.clone().map(Target::Container);
        let cgroup = args.target.cgroup.clone().map(Target::Cgroup);
        return Ok((all.or(container).or(cgroup).unwrap_or(Target::Children), Vec::new()));
    }
    let mut pids: Vec<_> =
        args.target.pids.iter().map(|&id| procfs::process_of(id).unwrap_or(id)).collect();
    pids.sort_unstable();
    pids.dedup();
    let watch = |&pid: &u32| {
        let id = Pid::from_raw(pid as i32).expect("clap admits no pid of 0");
        let handle = rustix::process::pidfd_open(id, PidfdFlags::empty()).map_err(|error| {
            let fix =
                "look it up with `pgrep -af python`, as pids differ in a container; or use --all";
            Problem::new(format!("cannot profile pid {pid}"), reason(&error.into()), fix)
        })?;
        // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
        Ok(unsafe { AsyncFd::register(handle) }.map_err(io::Error::from)?)
    };
    let watched = pids.iter().map(watch).collect::<Result<_>>()?;
    Ok((Target::Pids(pids), watched))
}

fn options(args: &Record, target: &Target, outputs: &Outputs) -> Options {
    let several = matches!(target, Target::Pids(pids) if pids.len() > 1);
    let roots = Roots {
        process: args.subprocesses || several || target.is_machine_wide(),
        thread: args.threads,
    };
    Options {
        rate: args.rate.unwrap_or(if *target == Target::Children { 999 } else { 99 }),
        allow_unsafe_kernel: args.allow_unsafe_kernel,
        roots,
        labels: if outputs.formats().any(Format::has_labels) { Roots::ALL } else { roots },
        timeline: args.timeline,
        shown: args.frames.into(),
        lines: match (args.nolineno, args.function) {
            (true, _) => Lines::None,
            (_, true) => Lines::First,
            _ => Lines::Executing,
        },
        full_paths: args.full_filenames,
        native_lines: args.native_lines,
        debuginfod: args.debuginfod,
    }
}

/// Each CPU and each mapped file takes descriptors. Returns the limit as it was.
fn raise_open_files() -> Rlimit {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    // With a low limit fewer files are held open, and that is all.
    let _ =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}

fn announce(args: &Record, target: &Target, options: &Options, recording: &Recording) {
    let what = match target {
        Target::All => "every Python process".to_owned(),
        Target::Container(None) => "any container".to_owned(),
        Target::Container(Some(name)) => format!("the container {name}"),
        Target::Cgroup(path) => format!("the cgroup {path}"),
        Target::Children => args.target.command[0].display().to_string(),
        Target::Pids(pids) => {
            format!("pid {}", pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
        }
    };
    if !matches!(target, Target::All | Target::Children) && recording.progress().processes == 0 {
        say!("warning: no Python runs in {what} yet; waiting for one");
    }
    let until = match args.duration.filter(|&duration| duration != Duration::MAX) {
        Some(duration) => format!("for {duration:?}"),
        None if target.is_machine_wide() => "until Ctrl-C".to_owned(),
        None => "until it ends".to_owned(),
    };
    say!("Sampling {what} at {} Hz {until}", options.rate);
}

async fn ended(watched: &[AsyncFd<OwnedFd>], command: Option<&mut Child>) {
    match command {
        Some(command) => drop(command.wait().await),
        None if watched.is_empty() => std::future::pending().await,
        None => {
            for process in watched {
                let _ = process.readable().await;
            }
        }
    }
}

/// Ends only if the recording does by itself.
async fn show_progress(recording: &Recording, has_command: bool) {
    // The line would be drawn over what a command prints to the same terminal.
    let is_shown = io::stderr().is_terminal() && !(has_command && io::stdout().is_terminal());
    let line = if is_shown { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    line.set_style(
        ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("it is a template"),
    );
    while !recording.has_failed() {
        let now = recording.progress();
        let lost = if now.lost > 0 { format!(", {} lost", now.lost) } else { String::new() };
        line.set_message(format!(
            "{} samples from {}{lost}",
            now.samples,
            summary::processes(now.processes)
        ));
        line.tick();
        tokio::time::sleep(if is_shown { PROGRESS_INTERVAL } else { 8 * PROGRESS_INTERVAL }).await;
    }
}
