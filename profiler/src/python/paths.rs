//! Shortens a source file's path to the part that `import` would name.

use rustc_hash::FxHashMap;

use crate::process::Root;

const MAX_DIRECTORIES: usize = 16 * 1024;
const MAX_PACKAGE_DEPTH: usize = 32;

/// Remembers which directories are packages.
#[derive(Default)]
pub struct ImportRoots {
    packages: FxHashMap<(u64, Box<[u8]>), bool>,
}

impl ImportRoots {
    /// How many of the last components of `path` lie below its import root, if that is known.
    pub fn depth(&mut self, root: Option<&Root>, path: &[u8]) -> Option<usize> {
        if !path.starts_with(b"/") {
            return None;
        }
        if let Some(depth) = depth_in_library(path) {
            return Some(depth);
        }
        // Elsewhere the root is the first directory that is no package.
        let root = root?;
        let directories = memchr::memrchr_iter(b'/', path).map(|slash| &path[..slash]);
        let packages =
            directories.take(MAX_PACKAGE_DEPTH).take_while(|it| self.is_package(root, it));
        Some(packages.count() + 1)
    }

    fn is_package(&mut self, root: &Root, directory: &[u8]) -> bool {
        if self.packages.len() >= MAX_DIRECTORIES {
            self.packages.clear();
        }
        *self.packages.entry((root.id, directory.into())).or_insert_with(|| {
            !directory.is_empty() && root.find(&[directory, b"/__init__.py"].concat()).is_ok()
        })
    }
}

/// Installed packages need no look at the disk, which could not tell a namespace package anyway.
fn depth_in_library(path: &[u8]) -> Option<usize> {
    let components: Vec<&[u8]> = path.rsplit(|&byte| byte == b'/').collect();
    components
        .windows(2)
        .skip(1)
        .position(|pair| match pair {
            [b"site-packages" | b"dist-packages", _] => true,
            [directory, b"lib" | b"lib64"] => directory
                .strip_prefix(b"python")
                .is_some_and(|version| matches!(version, [b'2' | b'3', b'.', ..])),
            _ => false,
        })
        .map(|directories| directories + 1)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::process::Roots;

    #[test]
    fn installed_files_are_cut_at_their_library() {
        let cases = [
            ("/venv/lib/python3.12/site-packages/google/api/core.py", Some(3)),
            ("/usr/lib/python3/dist-packages/six.py", Some(1)),
            ("/usr/lib64/python3.13t/json/decoder.py", Some(2)),
            ("<frozen importlib._bootstrap>", None),
            ("relative/app.py", None),
        ];
        for (path, depth) in cases {
            assert_eq!(ImportRoots::default().depth(None, path.as_bytes()), depth, "{path}");
        }
    }

    #[test]
    fn other_files_are_cut_above_their_outermost_package() {
        let project = tempfile::tempdir().unwrap();
        fs::create_dir_all(project.path().join("shop/api")).unwrap();
        for file in ["shop/__init__.py", "shop/api/__init__.py"] {
            fs::write(project.path().join(file), "").unwrap();
        }
        let root = Roots::default().of(std::process::id());
        for (file, depth) in [("shop/api/views.py", 3), ("manage.py", 1)] {
            let path = project.path().join(file);
            let found = ImportRoots::default().depth(root.as_deref(), path.as_os_str().as_bytes());
            assert_eq!(found, Some(depth), "{file}");
        }
    }
}
