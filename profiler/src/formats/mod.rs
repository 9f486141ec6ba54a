//! The files that a profile can be written as, one module each.

mod folded;
mod svg;

use std::io::{self, Write};
use std::path::Path;

use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
}

impl Format {
    /// A format's first extension is the one that pyebpf gives to files itself.
    pub const EXTENSIONS: &[(&str, Self)] =
        &[(".folded", Self::Folded), (".txt", Self::Folded), (".svg", Self::Svg)];

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        Self::EXTENSIONS
            .iter()
            .find(|(extension, _)| name.ends_with(extension))
            .map(|found| found.1)
    }

    pub fn extension(self) -> &'static str {
        Self::EXTENSIONS.iter().find(|(_, format)| *format == self).map_or("", |found| found.0)
    }

    /// Whether it has a place for labels other than at the root of a stack.
    pub fn has_labels(self) -> bool {
        !matches!(self, Self::Folded | Self::Svg)
    }

    pub fn write(self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => folded::write(profile, out),
            Self::Svg => svg::write(profile, out),
        }
    }
}
