//! Finds the file behind a mapping, and remembers each file once, however many processes map it.
//!
//! A file is open only while something holds it, as it keeps its file system from being unmounted.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use rustix::fs::{MemfdFlags, Stat};

use super::elf::{Elf, OpenElf};
use super::procfs;
use super::root::{FoundFile, Root};
use crate::event::Region;
use crate::text;

const MAX_REMEMBERED: usize = 4096;
const MAX_OPEN: usize = 8192;
const DELETED: &[u8] = b" (deleted)";

/// Changes whenever the content does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    device: u64,
    inode: u64,
    size: i64,
    changed: (i64, u64),
}

impl Identity {
    fn of(status: &Stat) -> Self {
        let changed = (status.st_ctime, status.st_ctime_nsec);
        // Each container shows its image's files on a device of its own. A change time that is
        // exact to the nanosecond tells files apart without that.
        let device = if changed.1 == 0 { status.st_dev } else { 0 };
        Self { device, inode: status.st_ino, size: status.st_size, changed }
    }
}

struct Entry {
    /// `None` if it is no ELF file for this processor.
    elf: Option<Arc<Elf>>,
    /// By mount.
    open: Vec<(u64, Weak<OpenElf>)>,
    /// How the kernel last reported it: device and path.
    reported_as: (u64, Arc<[u8]>),
    /// The number of the look-up that last found it.
    used: u64,
}

pub struct Files {
    entries: FxHashMap<Identity, Entry>,
    lookups: u64,
    /// No fewer than are open.
    open_count: usize,
    max_open: usize,
    own_root: Option<Arc<Root>>,
    vdso: Option<Arc<OpenElf>>,
    /// How often a file was not opened, as too many were.
    pub refused: u64,
}

impl Files {
    pub fn new(own_root: Option<Arc<Root>>) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let max_open = (limit.unwrap_or(u64::MAX) / 2).min(MAX_OPEN as u64) as usize;
        Self {
            entries: FxHashMap::default(),
            lookups: 0,
            refused: 0,
            open_count: 0,
            max_open,
            own_root,
            vdso: own_vdso(),
        }
    }

    /// The ELF file that `pid` maps at `region`. The process may have exited.
    pub fn open(&mut self, pid: u32, root: Option<&Root>, region: &Region) -> Option<Arc<OpenElf>> {
        if region.inode == 0 {
            return self.vdso.clone().filter(|_| *region.path == *b"[vdso]");
        }
        let Some(found) = self.find(pid, root, region) else { return self.still_open(region) };
        let identity = Identity::of(&found.status);
        let mount = found.mount();
        self.lookups += 1;
        if let Some(entry) = self.entries.get_mut(&identity) {
            entry.used = self.lookups;
            entry.reported_as = (region.device, region.path.clone());
            entry.open.retain(|(_, open)| open.strong_count() > 0);
            let open =
                entry.open.iter().find(|open| open.0 == mount).and_then(|open| open.1.upgrade());
            if entry.elf.is_none() || open.is_some() {
                return open;
            }
        }
        if self.open_count >= self.max_open || self.entries.len() >= MAX_OPEN + MAX_REMEMBERED {
            self.make_room();
        }
        if self.open_count >= self.max_open {
            self.refused += 1;
            return None;
        }
        let file = found.open().ok()?;
        let entry = self.entries.entry(identity).or_insert_with(|| {
            let path = region.path.strip_suffix(DELETED).unwrap_or(&region.path);
            let elf = Elf::parse(&file, text::base_name(path)).map(Arc::new);
            let reported_as = (region.device, region.path.clone());
            Entry { elf, open: Vec::new(), reported_as, used: self.lookups }
        });
        let open = Arc::new(OpenElf { elf: entry.elf.clone()?, file });
        entry.open.push((mount, Arc::downgrade(&open)));
        self.open_count += 1;
        Some(open)
    }

    /// Whatever way a file is found, its inode must be the one that the kernel reported. Devices
    /// can differ on overlayfs and btrfs, so they are compared only outside the process's own view.
    fn find(&self, pid: u32, root: Option<&Root>, region: &Region) -> Option<FoundFile> {
        let same = |found: std::io::Result<FoundFile>| {
            found.ok().filter(|found| found.status.st_ino == region.inode)
        };
        let same_device = |found: &FoundFile| found.status.st_dev == region.device;
        same(FoundFile::mapped(pid, &region.addresses))
            .or_else(|| same(root?.find(&region.path)))
            .or_else(|| same(self.own_root.as_ref()?.find(&region.path)).filter(same_device))
            .or_else(|| same(FoundFile::executable(pid)))
    }

    /// An inode's number is not used again while it is open.
    fn still_open(&self, region: &Region) -> Option<Arc<OpenElf>> {
        self.entries.iter().find_map(|(identity, entry)| {
            let open = (identity.inode == region.inode)
                .then(|| entry.open.iter().find_map(|it| it.1.upgrade()))??;
            let unchanged = Identity::of(&rustix::fs::fstat(&open.file).ok()?) == *identity;
            let (device, path) = &entry.reported_as;
            (unchanged && *device == region.device && *path == region.path).then_some(open)
        })
    }

    /// Counts the open files anew, and forgets the closed ones that were needed longest ago.
    fn make_room(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.open.retain(|it| it.1.strong_count() > 0));
        self.open_count = self.entries.values().map(|entry| entry.open.len()).sum();
        let closed = self.entries.values().filter(|entry| entry.open.is_empty());
        let mut uses: Vec<_> = closed.map(|entry| entry.used).collect();
        if let Some(surplus) = uses.len().checked_sub(MAX_REMEMBERED / 2) {
            let oldest_kept = *uses.select_nth_unstable(surplus).1;
            self.entries.retain(|_, entry| !entry.open.is_empty() || entry.used >= oldest_kept);
        }
    }
}

/// Every 64-bit process has the same vDSO, so pyebpf's own stands for all.
fn own_vdso() -> Option<Arc<OpenElf>> {
    let regions = procfs::executable_regions(std::process::id()).ok()?;
    let addresses = regions.into_iter().find(|region| *region.path == *b"[vdso]")?.addresses;
    let length = (addresses.end - addresses.start) as usize;
    // SAFETY: the kernel maps the vDSO readable for the life of the process, and never changes it.
    let image = unsafe { std::slice::from_raw_parts(addresses.start as *const u8, length) };
    let mut file = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(image).ok()?;
    let elf = Arc::new(Elf::parse(&file, b"vdso")?);
    Some(Arc::new(OpenElf { elf, file }))
}
