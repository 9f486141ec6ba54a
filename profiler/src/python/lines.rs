//! Finds the source line of an instruction, in each of CPython's three kinds of line table.

use super::layouts::Version;

pub struct LineTable<'a> {
    pub version: Version,
    pub first_line: i32,
    pub bytes: &'a [u8],
    /// Whether `bytes` is the whole table, rather than its start.
    pub is_whole: bool,
}

impl LineTable<'_> {
    /// The line of the instruction at byte `offset`, as `f_lineno` gives it.
    pub fn line_at(&self, offset: i32) -> Option<u32> {
        let line = match u64::try_from(offset) {
            Err(_) => self.first_line.into(),
            Ok(offset) if self.version.is_since(3, 11) => self.in_locations(offset)?,
            Ok(offset) if self.version.is_since(3, 10) => self.in_ranges(offset)?,
            Ok(offset) => self.in_steps(offset)?,
        };
        u32::try_from(line).ok().filter(|&line| line != 0)
    }

    fn pairs(&self) -> impl Iterator<Item = (u64, u8)> {
        self.bytes.as_chunks().0.iter().map(|&[bytes, lines]| (bytes.into(), lines))
    }

    /// `co_lnotab`: after so many bytes, the line changes by so much.
    fn in_steps(&self, offset: u64) -> Option<i64> {
        let (mut address, mut line) = (0, i64::from(self.first_line));
        for (bytes, lines) in self.pairs() {
            address += bytes;
            if address > offset {
                return Some(line);
            }
            line += if self.version.is_since(3, 6) { i64::from(lines as i8) } else { lines.into() };
        }
        self.is_whole.then_some(line)
    }

    /// 3.10: the line changes by so much, and holds for so many bytes.
    fn in_ranges(&self, offset: u64) -> Option<i64> {
        const NO_LINE: i8 = -128;
        let (mut end, mut line) = (0, i64::from(self.first_line));
        for (bytes, lines) in self.pairs() {
            let change = Some(lines as i8).filter(|&change| change != NO_LINE);
            line += i64::from(change.unwrap_or(0));
            end += bytes;
            if end > offset {
                return change.map(|_| line);
            }
        }
        None
    }

    /// From 3.11: entries of varying length, of which only the first byte has its top bit set.
    fn in_locations(&self, offset: u64) -> Option<i64> {
        const NO_LINE: u8 = 15;
        let (mut end, mut line) = (0, i64::from(self.first_line));
        for entry in self.bytes.chunk_by(|_, next| next & 0x80 == 0) {
            let kind = entry[0] >> 3 & 15;
            line += match kind {
                10..=12 => i64::from(kind - 10),
                13 | 14 => signed_varint(&entry[1..])?,
                _ => 0,
            };
            end += 2 * (u64::from(entry[0] & 7) + 1);
            if end > offset {
                return (kind != NO_LINE).then_some(line);
            }
        }
        None
    }
}

/// Six bits a byte, lowest first; bit 6 says that more follow. The result's bit 0 is its sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let length = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)? + 1;
    let value =
        bytes[..length].iter().rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) })
}
