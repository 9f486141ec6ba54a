//! Starts containers with each of the engines.

use std::fs;

use super::image::{ARCHIVE, NAME, ROOT};
use super::{Host, Program};
use crate::Process;

/// What `docker run` and `podman run` have in common.
const RUN: &str = "--interactive --network none --pull never";

pub trait Engine<'a>: Sized {
    /// Returns once the engine is ready and has the test image.
    fn start(host: &'a Host) -> Self;

    /// Runs `program`, a path in the image, in a new container that has our stdin and stdout.
    fn spawn(&self, name: &str, program: &str) -> Process;

    /// Runs `/app/SCRIPT` in a new container, and waits until it is ready.
    fn run(&self, name: &str, script: &str) -> Program {
        Program::ready(self.spawn(name, &format!("/app/{script}")))
    }
}

pub struct Runc<'a>(&'a Host);

impl<'a> Engine<'a> for Runc<'a> {
    fn start(host: &'a Host) -> Self {
        Self(host)
    }

    fn spawn(&self, name: &str, program: &str) -> Process {
        let Self(host) = self;
        // Neither the bundle nor the cgroup has the name, which only runc's state can then give.
        let bundle = tempfile::tempdir_in(host.scratch.path("")).unwrap().keep();
        let unique = &bundle.file_name().unwrap().to_str().unwrap()[1..];
        let cgroup = host.cgroup.path(unique);
        let config = format!(
            r#"{{
                "ociVersion": "1.0.2",
                "root": {{"path": "rootfs"}},
                "process": {{"args": ["{program}"], "env": ["PATH=/bin"], "cwd": "/"}},
                "mounts": [
                    {{"destination": "/proc", "type": "proc", "source": "proc"}},
                    {{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}}
                ],
                "linux": {{
                    "cgroupsPath": "{cgroup}",
                    "namespaces": [{{"type": "pid"}}, {{"type": "mount"}}]
                }}
            }}"#
        );
        fs::write(bundle.join("config.json"), config).unwrap();
        let (bundle, layers) = (bundle.display(), format!("/run/image/{unique}"));
        host.run(&format!(
            "mkdir -p '{bundle}/rootfs' {layers}/upper {layers}/work
            mount -t overlay none '{bundle}/rootfs' \
                -o lowerdir={ROOT},upperdir={layers}/upper,workdir={layers}/work"
        ));
        host.spawn(&format!("runc run --bundle '{bundle}' {name}"))
    }
}

pub struct Containerd<'a> {
    host: &'a Host,
    _daemon: Process,
}

fn start_containerd(host: &Host) -> Process {
    // One of these plugins needs a network, and the other writes to /opt.
    let config = r#"
        version = 2
        disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]"#;
    fs::write(host.scratch.path("containerd.toml"), config).unwrap();
    start_daemon(host, "containerd --config containerd.toml", "containerd successfully booted")
}

/// Waits until the daemon has logged `ready`. If it dies first, the failure shows its log.
fn start_daemon(host: &Host, command: &str, ready: &str) -> Process {
    // The log goes through a FIFO, so that the process is the daemon itself and takes signals.
    let daemon = host.spawn(&format!(
        r#"sh -ec '
            mkfifo /run/$1.log
            sed -u "/{ready}/a ready yes" </run/$1.log &
            exec "$@" 2>/run/$1.log' sh {command}"#
    ));
    daemon.wait_for_report("ready", 0);
    daemon
}

impl<'a> Engine<'a> for Containerd<'a> {
    fn start(host: &'a Host) -> Self {
        let daemon = start_containerd(host);
        host.run(&format!("ctr image import {ARCHIVE}"));
        Self { host, _daemon: daemon }
    }

    fn spawn(&self, name: &str, program: &str) -> Process {
        self.host.spawn(&format!("ctr run --cgroup $CGROUP/{name} {NAME} {name} {program}"))
    }
}

pub struct Docker<'a> {
    host: &'a Host,
    pub daemon: Process,
    _containerd: Process,
}

impl<'a> Engine<'a> for Docker<'a> {
    fn start(host: &'a Host) -> Self {
        let containerd = start_containerd(host);
        // The key would otherwise be written to /etc.
        let config = r#"{"deprecated-key-path": "/run/docker-key.json"}"#;
        fs::write(host.scratch.path("docker.json"), config).unwrap();
        let daemon = start_daemon(
            host,
            "dockerd --config-file docker.json --containerd /run/containerd/containerd.sock \
                --cgroup-parent $CGROUP --storage-driver overlay2 \
                --bridge none --iptables=false --ip-forward=false --ip-masq=false",
            "API listen on",
        );
        host.run(&format!("docker load --input {ARCHIVE}"));
        Self { host, daemon, _containerd: containerd }
    }

    fn spawn(&self, name: &str, program: &str) -> Process {
        self.spawn_with("", name, program)
    }
}

impl Docker<'_> {
    /// As [`Engine::spawn`], with more `flags` for `docker run`.
    pub fn spawn_with(&self, flags: &str, name: &str, command: &str) -> Process {
        self.host.spawn(&format!("docker run {RUN} {flags} --name {name} {NAME} {command}"))
    }

    /// Runs `/app/SCRIPT` in a running container, and waits until it is ready.
    pub fn exec(&self, name: &str, script: &str) -> Program {
        Program::ready(self.host.spawn(&format!("docker exec -i {name} /app/{script}")))
    }

    /// Restarts a container, and connects to its new process.
    pub fn restart(&self, name: &str) -> Program {
        self.host.run(&format!("docker restart --time 0 {name}"));
        // Its report that it is ready may be gone by now, but orders wait in its stdin.
        Program::behind(self.host.spawn(&format!("docker attach {name}")))
    }

    pub fn id(&self, name: &str) -> String {
        self.host.run(&format!("docker inspect --format 'id {{{{.Id}}}}' {name}")).reported("id")
    }
}

pub struct Podman<'a>(&'a Host);

const PODMAN: &str = r#"podman --conmon "$ENGINES/usr/bin/conmon" \
    --runtime "$ENGINES/usr/sbin/runc" --network-config-dir /run/networks \
    --cgroup-manager cgroupfs --storage-driver overlay --events-backend file"#;

impl<'a> Engine<'a> for Podman<'a> {
    fn start(host: &'a Host) -> Self {
        let policy = r#"--signature-policy "$ENGINES/etc/containers/policy.json""#;
        host.run(&format!("{PODMAN} load {policy} --input {ARCHIVE}"));
        Self(host)
    }

    fn spawn(&self, name: &str, program: &str) -> Process {
        // Podman's default limits are above what root may set without CAP_SYS_RESOURCE.
        let flags = "--cgroup-parent $CGROUP --ulimit nofile=1024 --ulimit nproc=1024";
        self.0.spawn(&format!("{PODMAN} run {RUN} {flags} --name {name} {NAME} {program}"))
    }
}
