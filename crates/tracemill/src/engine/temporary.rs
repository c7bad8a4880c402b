//! Temporary folders that do not outlive the process.
//!
//! A folder is removed when it is dropped. A process that ends without unwinding, on a signal or with threads still
//! at work, calls [`remove_all`] first. Only the process that made a folder removes it: a forked child shares it.
#![allow(missing_docs)]

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tracemill_core::{Error, Result, held};

static FOLDERS: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

pub struct Folder(Entry);

#[derive(Clone, PartialEq)]
struct Entry {
    path: PathBuf,
    process: u32,
}

impl Folder {
    /// A new folder in the system's place for them.
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        Self::make(&parent, "tracemill-").map_err(|error| {
            Error::file(&parent, error).advise("Set TMPDIR to a folder with room for temporary files.")
        })
    }

    /// A new hidden folder in `parent`, from which a draft can be moved there in one step.
    pub fn hidden_in(parent: &Path) -> io::Result<Self> {
        Self::make(parent, ".tracemill-")
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    fn make(parent: &Path, prefix: &str) -> io::Result<Self> {
        let mut folders = held(FOLDERS.lock());
        let path = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?.keep();
        let entry = Entry { path, process: std::process::id() };
        folders.push(entry.clone());
        Ok(Self(entry))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.0.is_ours() {
            self.0.remove();
            held(FOLDERS.lock()).retain(|entry| *entry != self.0);
        }
    }
}

/// Whether this process has any folder.
pub fn exist() -> bool {
    held(FOLDERS.lock()).iter().any(Entry::is_ours)
}

/// Runs `change` to its end before [`remove_all`] can start.
pub(crate) fn undisturbed<T>(change: impl FnOnce() -> T) -> T {
    let _folders = held(FOLDERS.lock());
    change()
}

/// Removes every folder, for a process that is about to end. Then calls `end`, before which none can be made again.
pub fn remove_all(end: impl FnOnce()) {
    let folders = held(FOLDERS.lock());
    for entry in folders.iter().filter(|entry| entry.is_ours()) {
        entry.remove();
    }
    end();
}

impl Entry {
    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }

    /// Another thread may still be putting files there, which fails an attempt.
    fn remove(&self) {
        for _ in 0..100 {
            match std::fs::remove_dir_all(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_process_that_made_a_folder_removes_it() {
        let folder = Folder::new().unwrap();
        let path = folder.path().to_owned();
        std::fs::write(path.join("file"), "content").unwrap();
        // What a forked child holds.
        drop(Folder(Entry { path: path.clone(), process: std::process::id() + 1 }));
        assert!(path.exists() && exist());
        drop(folder);
        assert!(!path.exists());
    }
}
