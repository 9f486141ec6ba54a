//! The rows of offsets, one for each kind of build. `cargo xtask layouts` writes them.

use std::fmt;

use pyebpf_common::layout::Layout;

macro_rules! rows {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../layouts/", $name, ".txt")))),*]
    };
}

const ROWS: &[(&str, &str)] = rows![
    "2.7" "3.6" "3.7" "3.8" "3.9" "3.10" "3.11" "3.12" "3.13" "3.13t" "3.14" "3.14t" "3.15" "3.15t"
];

/// Fields that an interpreter does not publish, and the published ones with which they move.
const FOLLOWERS: [(&str, &str); 4] = [
    ("code_flags", "code_first_line"),
    ("code_version", "code_first_line"),
    ("code_first_traceable", "code_bytecode"),
    ("text_compact_data", "text_ascii_data"),
];

/// The walker reads no more than this of any struct.
const LARGEST_READ: u16 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u8,
    pub minor: u8,
    pub patch: u8,
    pub free_threaded: bool,
}

impl Version {
    pub fn is_since(self, major: u8, minor: u8) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    fn suffix(self) -> &'static str {
        if self.free_threaded { "t" } else { "" }
    }

    fn row(self) -> Option<&'static str> {
        let name = format!("{}.{}{}", self.major, self.minor, self.suffix());
        ROWS.iter().find(|row| row.0 == name).map(|row| row.1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}{}", self.major, self.minor, self.patch, self.suffix())
    }
}

/// The layout of `version`. From 3.13, what `_Py_DebugOffsets` says in `published` wins.
pub fn layout(version: Version, published: &[u8]) -> Result<Layout, &'static str> {
    const OUT_OF_RANGE: &str = "it publishes offsets that are out of range";
    let row = version.row().ok_or("pyebpf knows 2.7 and 3.6 to 3.15")?;
    let mut usual = Layout::default();
    let mut actual = Layout::default();
    for line in row.lines() {
        let mut columns = line.split(' ');
        let name = columns.next().unwrap_or_default();
        let mut number = || columns.next().map(|text| text.parse().expect("rows hold numbers"));
        *field(&mut usual, name) = number().expect("each line has a value");
        *field(&mut actual, name) = match number() {
            None => *field(&mut usual, name),
            Some(position) => {
                let value = published.get(position.into()..).and_then(<[u8]>::first_chunk);
                let value = value.ok_or("its table of offsets is missing")?;
                u64::from_ne_bytes(*value).try_into().map_err(|_| OUT_OF_RANGE)?
            }
        };
    }
    for (follower, leader) in FOLLOWERS {
        let moved = field(&mut actual, leader).wrapping_sub(*field(&mut usual, leader));
        *field(&mut actual, follower) = field(&mut usual, follower).wrapping_add(moved);
    }
    with_sizes(actual).ok_or(OUT_OF_RANGE)
}

fn field<'a>(layout: &'a mut Layout, name: &str) -> &'a mut u16 {
    layout.field_mut(name).expect("rows name fields of Layout")
}

/// Works out how much of each struct to read, unless that is more than the walker can.
fn with_sizes(mut it: Layout) -> Option<Layout> {
    let size = |offsets: &[u16]| {
        let last = offsets.iter().max()?;
        (*last < LARGEST_READ).then(|| (last & !7) + 8)
    };
    it.frame_size = size(&[
        it.frame_previous,
        it.frame_code,
        it.frame_instruction,
        it.frame_owner,
        it.frame_bytecode_index,
    ])?;
    it.code_size = size(&[
        it.object_type,
        it.code_flags,
        it.code_first_line,
        it.code_file,
        it.code_name,
        it.code_line_table,
        it.code_version,
        it.code_first_traceable,
        it.code_bytecode_copies,
    ])?;
    size(&[it.thread_id, it.thread_frame, it.bytes_data, it.text_compact_data])?;
    Some(it)
}

#[cfg(test)]
mod tests {
    use super::*;

    const V3_13: Version = Version { major: 3, minor: 13, patch: 0, free_threaded: false };

    /// A table of offsets that says what the row does, but for `changes`.
    fn table(changes: &[(&str, u64)]) -> Vec<u8> {
        let mut table = vec![0; 1024];
        for line in V3_13.row().unwrap().lines() {
            if let [name, value, position] = line.split(' ').collect::<Vec<_>>()[..] {
                let changed = changes.iter().find(|change| change.0 == name);
                let value = changed.map_or(value.parse().unwrap(), |change| change.1);
                table[position.parse().unwrap()..][..8].copy_from_slice(&value.to_ne_bytes());
            }
        }
        table
    }

    #[test]
    fn published_offsets_win_and_take_their_neighbours_along() {
        let usual = layout(V3_13, &table(&[])).unwrap();
        assert_eq!(
            (usual.thread_id, usual.code_bytecode, usual.code_first_traceable),
            (152, 200, 184)
        );
        let moved = layout(V3_13, &table(&[("thread_id", 160), ("code_bytecode", 208)])).unwrap();
        assert_eq!(
            (moved.thread_id, moved.code_bytecode, moved.code_first_traceable),
            (160, 208, 192)
        );
    }

    #[test]
    fn offsets_that_the_walker_cannot_follow_are_refused() {
        assert!(layout(V3_13, &table(&[("frame_owner", 256)])).is_err());
        assert!(layout(V3_13, &table(&[("interpreter_threads", 1 << 40)])).is_err());
        assert!(layout(V3_13, &[]).is_err());
        assert!(layout(Version { minor: 16, ..V3_13 }, &table(&[])).is_err());
    }
}
