//! `--all`. Each test has a PID namespace of its own, so it records only what it started.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::Instant;

use pyebpf_tests::{DEADLINE, PidNamespace, Process, Puppet, Scratch, Stack};
use pyebpf_tests::{any_python, venv_program};

use crate::short_lives;

fn record_all(scratch: &Scratch, namespace: &PidNamespace) -> Process {
    namespace.spawn(&mut scratch.pyebpf("--all -r 4999 -o out.folded")).sampling()
}

#[test]
fn all_records_present_and_later_pythons_of_its_own_namespace_only() {
    let scratch = Scratch::new();
    let namespace = PidNamespace::new(&scratch);
    let mut outside = Puppet::start(&scratch);
    let mut present = Puppet::behind(namespace.spawn(&mut scratch.command(&Puppet::words())));
    let pyebpf = record_all(&scratch, &namespace);

    present.burn("alpha", 0.2);
    outside.burn("beta", 0.2);
    let mut later = scratch.command(&any_python().workload("brief.py"));
    let later_pid = namespace.spawn(&mut later).wait().exited(0).reported("pid");
    let not_python = ["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"];
    namespace.spawn(&mut scratch.command(&not_python)).wait().exited(0);
    pyebpf.interrupt().exited(0);

    let profile = scratch.profile("out.folded");
    assert_eq!(profile.pids(), BTreeSet::from([present.pid, later_pid]), "{profile}");
    profile.assert_all(|stack| stack.pid().is_some() && !stack.calls("beta"));
    for (function, pid, name) in
        [("alpha", present.pid, "puppet.py"), ("work", later_pid, "brief.py")]
    {
        let root = format!("process {pid} {name}");
        profile.under(function, 300).assert_all(|stack| stack.frames[0].text == root);
    }
}

const WORKERS: usize = 3;
const HANDLERS: [&str; 2] = ["compute", "archive"];

#[test]
fn all_shows_the_handlers_of_every_gunicorn_worker() {
    let scratch = Scratch::new();
    let namespace = PidNamespace::new(&scratch);
    let mut command = scratch.command(&[venv_program("gunicorn")]);
    command.args([
        "--config",
        "python:webapp_config",
        "--workers",
        &WORKERS.to_string(),
        "webapp:app",
    ]);
    let gunicorn = namespace.spawn(&mut command);
    let workers: BTreeSet<u32> =
        (0..WORKERS).map(|n| gunicorn.wait_for_report("worker", n).parse().unwrap()).collect();
    let port = gunicorn.wait_for_report("port", 0).parse().unwrap();

    let pyebpf = record_all(&scratch, &namespace);
    for handler in HANDLERS {
        assert_eq!(load_every_worker(port, handler), workers);
    }
    pyebpf.interrupt().exited(0);

    let profile = scratch.profile("out.folded");
    for (pid, handler) in workers.iter().flat_map(|pid| HANDLERS.map(|handler| (pid, handler))) {
        let root = format!("process {pid} gunicorn");
        let stacks = profile.select(50, |s| s.frames[0].text == root && s.calls(handler));
        // Paths start at their import root, not at the virtual environment.
        stacks.assert_share(0.95, |stack| {
            let at = |file| stack.frames.iter().position(|frame| frame.file == file);
            let order = ["gunicorn/workers/sync.py", "flask/app.py", "webapp.py"].map(at);
            order[0].is_some() && order.is_sorted()
        });
    }
    profile.under("archive", 1).assert_share(0.8, Stack::is_in_libz);
}

#[test]
fn workers_that_gunicorn_keeps_replacing_are_sampled_and_named() {
    let scratch = Scratch::new();
    let namespace = PidNamespace::new(&scratch);
    let pyebpf = namespace.spawn(&mut scratch.pyebpf(short_lives::FLAGS)).sampling();
    let mut command = scratch.command(&any_python().workload("charged.py"));
    command.arg(venv_program("gunicorn")).args([
        "--config",
        "python:webapp_config",
        "--pid",
        "pid",
    ]);
    let gunicorn =
        namespace.spawn(command.args(["--workers", "2", "--max-requests", "50", "webapp:app"]));
    let port = gunicorn.wait_for_report("port", 0).parse().unwrap();
    let workers: BTreeSet<_> = (0..300).map(|_| get(port, "brief")).collect();
    namespace.spawn(&mut scratch.command(&["sh", "-c", "kill $(cat pid)"])).wait().exited(0);
    let output = gunicorn.wait().exited(0);
    pyebpf.interrupt().exited(0);

    assert!(workers.len() >= 6, "{workers:?}");
    short_lives::assert_covers(&scratch, output.reported("charged"));
    let named = scratch.profile("out.folded").under("brief", 1);
    assert_eq!(named.pids(), workers);
    let seconds: f64 = output.reports::<f64>("brief").iter().sum();
    let share = named.samples() as f64 / short_lives::RATE / seconds;
    println!("named {share:.4} of {seconds} s");
    assert!(share >= 0.98, "only {share:.4} of the handler's time has its name");
}

/// Sends requests side by side until each worker has served a few, and returns the workers' pids.
fn load_every_worker(port: u16, handler: &str) -> BTreeSet<u32> {
    let start = Instant::now();
    let mut served = BTreeMap::new();
    for _ in 0..100 {
        thread::scope(|scope| {
            let clients = [(); 2 * WORKERS].map(|()| scope.spawn(|| get(port, handler)));
            for client in clients {
                *served.entry(client.join().unwrap()).or_insert(0) += 1;
            }
        });
        if served.len() >= WORKERS && served.values().all(|&requests| requests >= 3) {
            return served.into_keys().collect();
        }
        assert!(start.elapsed() < DEADLINE, "too few requests were served: {served:?}");
    }
    panic!("some worker got too few requests: {served:?}");
}

fn get(port: u16, handler: &str) -> u32 {
    let mut server =
        TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), DEADLINE).unwrap();
    server.set_read_timeout(Some(DEADLINE)).unwrap();
    server.write_all(format!("GET /{handler} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    server.read_to_string(&mut response).unwrap();
    let pid = response.split_once("\r\n\r\n").and_then(|(_, body)| body.parse().ok());
    pid.unwrap_or_else(|| panic!("unexpected response: {response}"))
}
