//! The machine as the engines and pyebpf see it: private processes, mounts and network.

use std::path::PathBuf;
use std::process::Command;

use super::{Cgroup, Profiles};
use crate::paths::test_environment;
use crate::{Output, PidNamespace, Process, Puppet, Scratch, not_tested, pyebpf_binary};

/// The engines keep their state in the default places, which are empty here and vanish on drop.
const SET_UP: &str = "
    for directory in /run /var/lib /dev/shm; do mount -t tmpfs none $directory; done
    touch /run/network
    unshare --net=/run/network true";

/// On drop every process here dies, daemons and containers included, and their cgroups go.
pub struct Host {
    // Dropped in this order: a cgroup can be removed only after its processes have died.
    namespace: PidNamespace,
    pub cgroup: Cgroup,
    pub scratch: Scratch,
}

impl Host {
    /// A host that is only for namespaces and cgroups made by hand.
    #[expect(clippy::new_without_default, reason = "creating namespaces is no default value")]
    pub fn new() -> Self {
        // Fails with an explanation if the tests are not root.
        pyebpf_binary();
        let scratch = Scratch::new();
        let namespace = PidNamespace::new(&scratch);
        namespace.spawn(&mut scratch.command(&["sh", "-ec", SET_UP])).wait().exited(0);
        let directory = scratch.path("");
        let cgroup = Cgroup::new(directory.file_name().unwrap().to_str().unwrap());
        Self { namespace, cgroup, scratch }
    }

    /// A host with the engines and the test image. `None`, loudly, if the machine lacks them.
    #[track_caller]
    pub fn with_engines() -> Option<Self> {
        if !unpacked("root").is_dir() {
            not_tested("the container engines, which `cargo xtask test` unpacks on Debian");
            return None;
        }
        let host = Self::new();
        super::image::build(&host);
        Some(host)
    }

    /// Starts a shell command, which has to be one that `exec` can run.
    pub fn spawn(&self, line: &str) -> Process {
        self.namespace.spawn(&mut self.shell(&format!("exec {line}")))
    }

    /// Runs a shell script that has to succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.namespace.spawn(&mut self.shell(script)).wait().exited(0)
    }

    /// Starts `workloads/puppet.py` through a shell script that ends by running `"$@"`.
    pub fn puppet(&self, script: &str) -> Puppet {
        Puppet::behind(self.namespace.spawn(self.shell(script).args(Puppet::words())))
    }

    /// Starts a puppet in a child of the test's cgroup.
    pub fn puppet_in(&self, child: &str) -> Puppet {
        let join = |path: &PathBuf| format!("echo $$ >'{}/cgroup.procs'\n", path.display());
        let joins: String = self.cgroup.create(child).iter().map(join).collect();
        self.puppet(&format!(r#"{joins} exec "$@""#))
    }

    /// Starts `pyebpf FLAGS`.
    pub fn pyebpf(&self, flags: &str) -> Process {
        self.namespace.spawn(self.shell(r#"exec "$@""#).arg(pyebpf_binary()).args(flags.split(' ')))
    }

    /// Records `target` while `work` runs.
    #[track_caller]
    pub fn record(&self, target: &str, work: impl FnOnce(&Process)) -> Profiles {
        println!("recording {target}");
        let pyebpf = self.pyebpf(&format!("{target} -r 1999 -o out.folded")).sampling();
        work(&pyebpf);
        println!("{}", pyebpf.interrupt().exited(0));
        Profiles::parse(&self.scratch.read("out.folded"))
    }

    /// The pid here of the one process with this name.
    #[track_caller]
    pub fn pid_of(&self, name: &str) -> u32 {
        // Other processes may exit meanwhile, which grep takes for an error.
        let search = format!("grep -slxF {name} /proc/[0-9]*/comm | cut -d/ -f3 | sed 's/^/pid /'");
        self.run(&search).reported("pid")
    }

    /// `$CGROUP` is the test's cgroup. `$ENGINES` and `$BASE` are what `cargo xtask test` unpacked.
    fn shell(&self, script: &str) -> Command {
        let enter = ["nsenter", "--net=/run/network", "sh", "-ec", script, "sh"];
        let mut command = self.scratch.command(&enter);
        let engines = unpacked("engines");
        let [programs, libraries] = [
            "@/usr/sbin:@/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin".to_owned(),
            format!("@/usr/lib/{0}-linux-gnu:@/lib/{0}-linux-gnu", std::env::consts::ARCH),
        ]
        .map(|list| list.replace('@', engines.to_str().unwrap()));
        command.env("PATH", programs).env("LD_LIBRARY_PATH", libraries);
        command.env("ENGINES", engines).env("BASE", unpacked("root"));
        command.env("CGROUP", self.cgroup.path("").trim_end_matches('/'));
        command
    }
}

fn unpacked(name: &str) -> PathBuf {
    test_environment().join("containers").join(name)
}
