//! The collector's folder. Every name in it is a number of our own, and nothing in it is ever replaced.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracemill_core::held;

use crate::Collected;

/// What a file costs of the quota beside its bytes.
const FILE_BYTES: u64 = 4096;

pub struct Store {
    folder: PathBuf,
    /// What is left of the quota.
    room: AtomicU64,
    next: AtomicU64,
    pub counts: Mutex<Collected>,
}

impl Store {
    pub fn new(folder: &Path, quota: u64) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        Ok(Self { folder: folder.into(), room: quota.into(), next: 1.into(), counts: Mutex::default() })
    }

    pub fn count(&self, change: impl FnOnce(&mut Collected)) {
        let mut counts = held(self.counts.lock());
        change(&mut counts);
    }

    /// A new folder for a CTF trace, or a new file for a Heph trace.
    pub fn add_trace(&self, is_heph: bool) -> io::Result<PathBuf> {
        self.take(FILE_BYTES)?;
        loop {
            let path = self.folder.join(format!(
                "{:04}{}",
                self.next.fetch_add(1, Relaxed),
                if is_heph { ".heph" } else { "" }
            ));
            match if is_heph { File::create_new(&path).map(drop) } else { std::fs::create_dir(&path) } {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map(|()| self.count(|counts| counts.traces += 1)).map(|()| path),
            }
        }
    }

    pub fn stream_path(trace: &Path, stream: u32) -> PathBuf {
        trace.join(format!("stream_{stream:06}"))
    }

    /// Lets `fill` append a unit to a file. If it fails, the file is left as it was.
    pub fn append(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.take(if path.exists() { 0 } else { FILE_BYTES })?;
        let (mut file, mut written) = (OpenOptions::new().create(true).append(true).open(path)?, 0);
        let before = file.metadata()?.len();
        let filled = fill(&mut |bytes| {
            self.take(bytes.len() as u64)?;
            written += bytes.len() as u64;
            file.write_all(bytes)
        });
        match &filled {
            Ok(()) => self.count(|counts| counts.bytes += written),
            Err(_) => file.set_len(before).map(|()| _ = self.room.fetch_add(written, Relaxed))?,
        }
        filled
    }

    /// Replaces a trace's metadata in one step.
    pub fn metadata(
        &self,
        trace: &Path,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (draft, path) = (trace.join(".metadata"), trace.join("metadata"));
        self.append(&draft, fill).inspect_err(|_| _ = std::fs::remove_file(&draft))?;
        let old = path.metadata().map_or(0, |old| old.len() + FILE_BYTES);
        std::fs::rename(draft, path).map(|()| _ = self.room.fetch_add(old, Relaxed))
    }

    /// Counts a unit that could not be kept.
    pub fn refuse(&self, error: &io::Error) {
        self.count(|counts| {
            counts.refused += 1;
            counts.cause.get_or_insert_with(|| error.to_string());
        });
    }

    fn take(&self, bytes: u64) -> io::Result<()> {
        let taken = self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes));
        taken.map(drop).map_err(|_| io::Error::new(io::ErrorKind::QuotaExceeded, "the quota is used up"))
    }
}
