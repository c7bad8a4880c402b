//! How to open and read traces.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use tracemill_core::{Error, Nanos, Note, Result};

use crate::Trace;
use crate::engine::discover::absolute;
use crate::output::destination::parent;

type Listener = Arc<dyn Fn(&Note) + Send + Sync>;
type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Settings for [opening](Options::open) traces.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) threads: usize,
    pub(crate) strict: bool,
    pub(crate) instr_map: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) metadata: Option<PathBuf>,
    pub(crate) offset: Nanos,
    pub(crate) shifts: Vec<(PathBuf, Nanos)>,
    pub(crate) correlate: bool,
    pub(crate) listener: Option<Listener>,
    pub(crate) progress: Option<Progress>,
    pub(crate) cancel: Arc<AtomicBool>,
    /// The bytes of input in a batch and the events in a run, where they are not left to the job.
    pub(crate) batch_bytes: Option<usize>,
    pub(crate) run_events: Option<usize>,
}

impl Options {
    /// Lenient reading on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this many threads; zero means one for each core, up to eight. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Holds traces to their specification: the first quirk or damage is an error.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Takes XRay's function names from this executable, shared object or YAML map.
    pub fn instr_map(self, path: impl Into<PathBuf>) -> Self {
        Self { instr_map: Some(path.into()), ..self }
    }

    /// Decrypts CTF 1.6 packets with the key in this file: 32 raw bytes or 64 hex digits.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }

    /// Reads the inputs as CTF stream files, or folders of them, under this metadata file.
    pub fn metadata(self, path: impl Into<PathBuf>) -> Self {
        Self { metadata: Some(path.into()), ..self }
    }

    /// Adds this to the time of every event.
    pub fn clock_offset(self, offset: Nanos) -> Self {
        Self { offset, ..self }
    }

    /// Adds `by` to the times of the traces at or below `path`.
    pub fn shift(mut self, path: impl Into<PathBuf>, by: Nanos) -> Self {
        self.shifts.push((path.into(), by));
        self
    }

    /// Takes all clocks to have the same origin, and so gives no warning that they may not.
    pub fn correlate(self, correlate: bool) -> Self {
        Self { correlate, ..self }
    }

    /// Calls `listener` with each note as a job finds it, in an order that does not depend on the threads.
    pub fn on_note(self, listener: impl Fn(&Note) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Calls `progress`, from any thread and often, with the bytes that a job has read and the bytes that there are.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Stops any job soon after `flag` is set, with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel_flag(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancel: flag, ..self }
    }

    /// For tests, which must see that results do not depend on where batches and runs end.
    #[doc(hidden)]
    pub fn piece_sizes(self, batch_bytes: usize, run_events: usize) -> Self {
        Self { batch_bytes: Some(batch_bytes.max(64)), run_events: Some(run_events.max(1)), ..self }
    }

    /// Opens traces, folders to search for traces, and archives. `-` is standard input.
    pub fn open(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace> {
        Trace::open_with(self, &paths.into_iter().map(|path| path.as_ref().to_owned()).collect::<Vec<_>>(), false)
    }

    /// What is added to the times of a trace at this path.
    pub(crate) fn shift_of(&self, path: &Path) -> Nanos {
        let path = absolute(parent(path)).join(path.file_name().unwrap_or_default());
        let applying = self.shifts.iter().filter(|(prefix, _)| path.starts_with(absolute(prefix)));
        self.offset + applying.map(|(_, by)| by).sum::<Nanos>()
    }

    pub(crate) fn thread_count(&self) -> usize {
        // Counting the cores reads several files.
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        match self.threads {
            0 => CORES.min(8),
            threads => threads.min(256),
        }
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { Ok(()) }
    }
}

/// Reads an AES-256 key.
pub(crate) fn read_key(path: &Path) -> Result<[u8; 32]> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::Read::read_to_end(&mut std::io::Read::take(file, 1024), &mut bytes));
    read.map_err(|error| Error::file(path, error))?;
    let hex = || {
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let digits = text.trim().trim_start_matches("0x").chars().filter(|c| !c.is_whitespace());
        let digits = digits.map(|c| c.to_digit(16)).collect::<Option<Vec<_>>>().filter(|digits| digits.len() == 64)?;
        Some(std::array::from_fn(|index| (digits[2 * index] << 4 | digits[2 * index + 1]) as u8))
    };
    let key = bytes[..].try_into().ok().or_else(hex);
    key.ok_or_else(|| Error::file(path, "this is no key").advise("A key file holds 32 raw bytes, or 64 hex digits."))
}
