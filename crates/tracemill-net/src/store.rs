//! The collector's folder. Every name in it is a number of our own, and nothing in it is ever replaced.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracemill_core::held;

use crate::collected::Collected;

/// What a file costs of the quota beside its bytes.
const FILE_BYTES: u64 = 4096;

pub struct Store {
    folder: PathBuf,
    /// What is left of the quota.
    room: AtomicU64,
    next: AtomicU64,
    pub counts: Mutex<Collected>,
}

#[derive(Clone, Copy)]
pub enum TraceFormat {
    Ctf,
    Heph,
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
    pub fn add_trace(&self, format: TraceFormat) -> io::Result<PathBuf> {
        self.take(FILE_BYTES)?;
        loop {
            let number = self.next.fetch_add(1, Relaxed);
            let path = self.folder.join(match format {
                TraceFormat::Ctf => format!("{number:04}"),
                TraceFormat::Heph => format!("{number:04}.heph"),
            });
            let made = match format {
                TraceFormat::Ctf => std::fs::create_dir(&path),
                TraceFormat::Heph => File::create_new(&path).map(drop),
            };
            match made {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    self.count(|counts| counts.traces += 1);
                    return Ok(path);
                }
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
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        let mut written = 0;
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
        let draft = trace.join(".metadata");
        let path = trace.join("metadata");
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

    /// Counts what was sent and never came.
    pub fn lose(&self, events: u64, packets: u64) {
        self.count(|counts| {
            counts.lost_events = counts.lost_events.saturating_add(events);
            counts.lost_packets = counts.lost_packets.saturating_add(packets);
        });
    }

    fn take(&self, bytes: u64) -> io::Result<()> {
        let taken = self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes));
        taken.map(drop).map_err(|_| io::Error::new(io::ErrorKind::QuotaExceeded, "the quota is used up"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_past_the_quota_leaves_the_file_and_the_room_as_they_were() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path(), 2 * FILE_BYTES + 10).unwrap();
        let path = Store::stream_path(&store.add_trace(TraceFormat::Ctf).unwrap(), 7);
        store.append(&path, |write| write(b"first")).unwrap();
        let error = store.append(&path, |write| write(b"too").and_then(|()| write(b" much"))).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded);
        store.append(&path, |write| write(b" last")).unwrap();
        assert_eq!(std::fs::read(folder.path().join("0001/stream_000007")).unwrap(), b"first last");
        assert_eq!(store.counts.into_inner().unwrap().bytes, 10);
    }

    #[test]
    fn what_the_folder_holds_already_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("0001")).unwrap();
        std::fs::write(folder.path().join("0003.heph"), "earlier").unwrap();
        let store = Store::new(folder.path(), 1 << 20).unwrap();
        assert!(store.add_trace(TraceFormat::Ctf).unwrap().ends_with("0002"));
        assert!(store.add_trace(TraceFormat::Heph).unwrap().ends_with("0004.heph"));
        assert_eq!(std::fs::read(folder.path().join("0003.heph")).unwrap(), b"earlier");
    }

    #[test]
    fn metadata_is_replaced_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path(), 1 << 20).unwrap();
        let trace = store.add_trace(TraceFormat::Ctf).unwrap();
        store.metadata(&trace, |write| write(b"first")).unwrap();
        store.metadata(&trace, |write| write(b"second")).unwrap();
        store.metadata(&trace, |write| write(b"thi").and(Err(io::ErrorKind::UnexpectedEof.into()))).unwrap_err();
        assert_eq!(std::fs::read(trace.join("metadata")).unwrap(), b"second");
        assert_eq!(trace.read_dir().unwrap().count(), 1);
    }
}
