//! A pseudo-terminal, for what pyebpf does only when a person is watching.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::Stream;

pub struct Terminal {
    /// Everything written to the terminal, control sequences included.
    pub screen: Stream,
    device: OwnedFd,
}

impl Terminal {
    pub fn open() -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let controller = openpt(flags).unwrap();
        unlockpt(&controller).unwrap();
        let device = ioctl_tiocgptpeer(&controller, flags).unwrap();
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&device, size).unwrap();
        Self { screen: Stream::drain(File::from(controller)), device }
    }

    /// The terminal, to be a command's stdout or stderr.
    pub fn stdio(&self) -> Stdio {
        self.device.try_clone().unwrap().into()
    }
}
