//! Drives `workloads/contained.py`.

use crate::Process;

/// A Python process in a container, which works only when told to.
pub struct Program {
    /// The engine's command that passes on stdin and stdout.
    client: Process,
    burns: usize,
}

impl Program {
    pub(super) fn behind(client: Process) -> Self {
        Self { client, burns: 0 }
    }

    pub(super) fn ready(client: Process) -> Self {
        client.wait_for_report("ready", 0);
        Self::behind(client)
    }

    /// Burns 0.2 s of CPU time in the image's own library, called from `function`.
    pub fn burn(&mut self, function: &str) {
        self.client.send(function);
        self.client.wait_for_report("done", self.burns);
        self.burns += 1;
    }
}
