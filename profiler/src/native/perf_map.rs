//! The names that a JIT compiler gives to its code in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::process::Root;
use crate::text;

const MAX_BYTES: u64 = 32 << 20;
const MAX_MAPS: usize = 64;
const MAX_NAME_BYTES: usize = 512;

/// By root, and by the pid that the process has in its own namespace.
#[derive(Default)]
pub struct PerfMaps(FxHashMap<(u64, u32), PerfMap>);

#[derive(Default)]
struct PerfMap {
    inode: u64,
    /// The file only grows, so what is before this need not be read again.
    read: u64,
    /// The end and the name, by start.
    entries: BTreeMap<u64, (u64, Arc<str>)>,
}

impl PerfMaps {
    pub fn name(&mut self, root: &Root, pid: u32, address: u64) -> Option<Arc<str>> {
        let found = root.find(format!("/tmp/perf-{pid}.map").as_bytes()).ok()?;
        if self.0.len() >= MAX_MAPS
            || self.0.values().map(|map| map.read).sum::<u64>() > 2 * MAX_BYTES
        {
            self.0.retain(|key, _| *key == (root.id, pid));
        }
        let map = self.0.entry((root.id, pid)).or_default();
        let (inode, size) = (found.status.st_ino, (found.status.st_size as u64).min(MAX_BYTES));
        if inode != map.inode || size < map.read {
            *map = PerfMap { inode, ..PerfMap::default() };
        }
        if size > map.read {
            let mut added = vec![0; (size - map.read) as usize];
            found.open().ok()?.read_exact_at(&mut added, map.read).ok()?;
            // The last line may be half written.
            let whole = memchr::memrchr(b'\n', &added).map_or(0, |end| end + 1);
            map.read = if size == MAX_BYTES { size } else { map.read + whole as u64 };
            map.entries.extend(added[..whole].split(|&byte| byte == b'\n').filter_map(parse));
        }
        let (_, (end, name)) = map.entries.range(..=address).next_back()?;
        (address < *end).then(|| name.clone())
    }
}

/// `START SIZE NAME`, the numbers in hexadecimal.
fn parse(line: &[u8]) -> Option<(u64, (u64, Arc<str>))> {
    let mut fields = line.splitn(3, |&byte| byte == b' ');
    let mut number = || {
        u64::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number()?);
    let name = fields.next().map(<[u8]>::trim_ascii).filter(|name| !name.is_empty())?;
    Some((
        start,
        (
            start.checked_add(size)?,
            text::from_bytes(&name[..name.len().min(MAX_NAME_BYTES)]).into(),
        ),
    ))
}
