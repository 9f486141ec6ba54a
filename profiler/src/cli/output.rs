//! Where a profile goes. Each place is tried before recording starts, so that none is wasted.
//!
//! A file is written under a temporary name and renamed. Anything else is written in place.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Location, resolve};
use crate::problem::{Problem, reason};

pub struct Output {
    /// As the user gave it.
    pub path: PathBuf,
    place: Place,
    owner: Option<Caller>,
}

enum Place {
    /// stdout or stderr, which may be a socket that cannot be opened again.
    Inherited(File),
    Direct(Location),
    Replaced(Location),
}

pub type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

impl Output {
    pub fn prepare(path: &Path) -> Result<Self, Problem> {
        let owner = Caller::behind_sudo();
        let prepare = || {
            let output = Self { path: path.to_owned(), place: place(path, owner)?, owner };
            match &output.place {
                Place::Inherited(_) => {}
                Place::Direct(at) => rustix::fs::accessat(
                    &at.directory,
                    &at.name,
                    Access::WRITE_OK,
                    AtFlags::EACCESS,
                )?,
                Place::Replaced(at) => drop(Temporary::create(at)?),
            }
            Ok(output)
        };
        prepare().map_err(|error| not_written(path, &error))
    }

    pub fn is_stdout(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn is_file(&self) -> bool {
        matches!(self.place, Place::Replaced(_))
    }

    /// Returns whether all of it was wanted: a reader that closes its pipe early is no failure.
    pub fn write(&self, content: Content<'_>) -> Result<bool, Problem> {
        let written = match &self.place {
            Place::Inherited(file) => write_all(file, content),
            Place::Direct(at) => {
                let follow = if at.is_open_file { OFlags::APPEND } else { OFlags::NOFOLLOW };
                let flags = OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NOCTTY | follow;
                let file = rustix::fs::openat(&at.directory, &at.name, flags, Mode::empty());
                file.map_err(io::Error::from).and_then(|file| write_all(&file.into(), content))
            }
            Place::Replaced(at) => self.replace(at, content),
        };
        match written {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            Err(error) => Err(not_written(&self.path, &error)),
        }
    }

    fn replace(&self, at: &Location, content: Content<'_>) -> io::Result<()> {
        let temporary = Temporary::create(at)?;
        if let Ok(old) = rustix::fs::statat(&at.directory, &at.name, AtFlags::SYMLINK_NOFOLLOW) {
            // A file that was private stays so.
            let new = rustix::fs::fstat(&temporary.file)?;
            let _ =
                rustix::fs::fchmod(&temporary.file, Mode::from(new.st_mode & old.st_mode & 0o777));
        }
        write_all(&temporary.file, content)?;
        if let Some(Caller { uid, gid }) = self.owner {
            // A file system without owners is no reason to lose the profile.
            let _ = rustix::fs::fchown(
                &temporary.file,
                Some(Uid::from_raw(uid)),
                Some(Gid::from_raw(gid)),
            );
        }
        temporary.file.sync_data()?;
        Ok(rustix::fs::renameat(&at.directory, &temporary.name, &at.directory, &at.name)?)
    }
}

fn place(path: &Path, caller: Option<Caller>) -> io::Result<Place> {
    match path.to_str() {
        Some("-" | "/dev/stdout") => {
            return Ok(Place::Inherited(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        Some("/dev/stderr") => {
            return Ok(Place::Inherited(io::stderr().as_fd().try_clone_to_owned()?.into()));
        }
        _ => {}
    }
    let trusted = [0, rustix::process::geteuid().as_raw(), caller.map_or(0, |caller| caller.uid)];
    let location = resolve(path, &trusted)?;
    match location.existing {
        Some(FileType::Directory) => Err(Errno::ISDIR.into()),
        Some(FileType::Socket | FileType::BlockDevice) => {
            Err(io::Error::other("it is a socket or a disk"))
        }
        None | Some(FileType::RegularFile) if !location.is_open_file => {
            Ok(Place::Replaced(location))
        }
        _ => Ok(Place::Direct(location)),
    }
}

fn write_all(file: &File, content: Content<'_>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    content(&mut out)?;
    out.flush()
}

fn not_written(path: &Path, error: &io::Error) -> Problem {
    let fix = "give a path in a directory that exists, has room, and that you may write to";
    Problem::new(format!("cannot write {}", path.display()), reason(error), fix)
}

/// A new file beside the real one. It is removed unless it was renamed.
struct Temporary<'a> {
    beside: &'a Location,
    name: OsString,
    file: File,
}

impl<'a> Temporary<'a> {
    fn create(beside: &'a Location) -> io::Result<Self> {
        let name =
            OsString::from(format!(".pyebpf-{}-{:x}.tmp", std::process::id(), crate::event::now()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&beside.directory, &name, flags, Mode::from(0o666))?;
        Ok(Self { beside, name, file: file.into() })
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.beside.directory, &self.name, AtFlags::empty());
    }
}
