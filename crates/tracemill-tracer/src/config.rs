//! Where and how a session records.

use std::path::PathBuf;

/// Settings for a [`Session`](crate::Session).
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) destination: Destination,
    pub(crate) format: Format,
    pub(crate) when_full: WhenFull,
    pub(crate) buffer_bytes: usize,
    pub(crate) panic_folder: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub enum Destination {
    Folder(PathBuf),
    Collector(String),
    /// A flight recorder, perhaps backed by files.
    Rings(Option<PathBuf>),
    /// The folder of `tracemill record`, in which each process has its own.
    Recorded(PathBuf),
}

/// The format of a recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CTF 1.8, the default.
    Ctf1,
    /// CTF 2.
    Ctf2,
    /// Heph, as the file `trace.heph`. A span is written when it ends, and its stream is its thread.
    Heph,
}

/// What a thread does when its buffer is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// Drops the event, and counts it in the trace. This is the default.
    Drop,
    /// Waits for room.
    Block,
}

impl Config {
    /// Records to a folder, which must be new or empty.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::new(Destination::Folder(path.into()))
    }

    /// Sends to `tracemill collect` at a `tcp://` or `udp://` URL. While it cannot be reached, events are dropped.
    pub fn collector(url: impl Into<String>) -> Self {
        Self::new(Destination::Collector(url.into()))
    }

    /// Keeps each thread's newest events in memory, for [`Session::snapshot`](crate::Session::snapshot).
    pub fn flight_recorder() -> Self {
        Self::new(Destination::Rings(None))
    }

    /// Keeps each thread's newest events in files, in a new or empty folder that is a CTF trace at every moment, even
    /// after `kill -9`. Nothing else may change the files while the program runs.
    pub fn flight_recorder_in(folder: impl Into<PathBuf>) -> Self {
        Self::new(Destination::Rings(Some(folder.into())))
    }

    /// Sets the format.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Sets what happens when a buffer is full. A flight recorder overwrites its oldest events instead.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full, ..self }
    }

    /// Sets each thread's buffer, from 4 KiB to 1 GiB; the default is 4 MiB. An event may take an eighth of it, and a
    /// flight recorder holds at least the newest seven eighths.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes.clamp(4 << 10, 1 << 30), ..self }
    }

    /// Has a flight recorder write a snapshot to this folder when any thread first panics.
    pub fn snapshot_on_panic(self, folder: impl Into<PathBuf>) -> Self {
        Self { panic_folder: Some(folder.into()), ..self }
    }

    pub(crate) fn new(destination: Destination) -> Self {
        Self { destination, format: Format::Ctf1, when_full: WhenFull::Drop, buffer_bytes: 4 << 20, panic_folder: None }
    }
}
