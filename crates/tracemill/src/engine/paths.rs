//! Paths as users give them.

use std::path::{Path, PathBuf};

/// The path from the root, without links as far as it exists.
pub fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

/// The folder that `path` is in, which for a bare name is the current one.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

/// Whether a path that the user gave stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}
