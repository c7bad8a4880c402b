//! The traits through which a format is read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Batch, Catalog, ClassId, Clock, Error, EventClass, Input, Mark, Marks, Note, TimeRange, TraceInfo};

/// A trace format that can be read.
pub trait Format: Sync {
    /// What a trace of this format looks like, for the message that says none was found.
    fn looks_like(&self) -> &'static str;

    /// Whether this folder, which holds `names`, is a trace.
    fn claims_folder(&self, _path: &Path, _names: &[PathBuf]) -> bool {
        false
    }

    /// Whether a folder of this name, within one that it claimed, is part of that trace.
    fn owns_folder(&self, _name: &Path) -> bool {
        false
    }

    /// Whether a file that starts with `head` is a trace.
    fn claims_file(&self, _head: &[u8]) -> bool {
        false
    }

    /// If a file that starts with `head` is part of a trace that needs more than it: what is missing beside it.
    fn misses(&self, _head: &[u8]) -> Option<&'static str> {
        None
    }

    /// Opens what it claimed, all at once, since several folders may be parts of one trace.
    fn open(&self, found: &[Found], opening: &mut Opening);
}

/// A path that a format claimed.
#[derive(Debug, Clone)]
pub struct Found {
    pub path: PathBuf,
    /// The path from the folder that was searched.
    pub relative: PathBuf,
}

/// What formats need to open traces, and what they give back.
#[derive(Default)]
pub struct Opening {
    pub catalog: Arc<Catalog>,
    /// Whether the traces are still being written.
    pub growing: bool,
    pub instr_map: Option<PathBuf>,
    pub key: Option<[u8; 32]>,
    /// The metadata of bare CTF stream files.
    pub metadata: Option<PathBuf>,
    pub sources: Vec<Source>,
    pub notes: Vec<Note>,
    /// Traces that could not be opened, which must not hide the others.
    pub failures: Vec<(PathBuf, Error)>,
}

impl Opening {
    /// Keeps the outcome of opening the trace at `path`.
    pub fn add(&mut self, path: &Path, opened: Result<Source, Error>) {
        match opened {
            Ok(source) => self.sources.push(source),
            Err(error) => self.failures.push((path.to_owned(), error)),
        }
    }
}

/// An open trace.
pub struct Source {
    pub info: Arc<TraceInfo>,
    /// In the order that settles ties between events at the same time.
    pub streams: Vec<Arc<dyn Stream>>,
    /// The classes that its metadata declares, or `None` if only reading it tells.
    pub classes: Option<Vec<ClassId>>,
}

#[derive(Debug)]
pub struct StreamInfo {
    pub name: String,
    pub path: PathBuf,
    pub trace: Arc<TraceInfo>,
    pub clock: Option<Clock>,
    /// Streams of one trace and group have the same shared and common scopes.
    pub group: u64,
    /// In bytes.
    pub size: u64,
}

/// A sequence of events, normally in time order.
pub trait Stream: Send + Sync {
    fn info(&self) -> &Arc<StreamInfo>;

    /// Cuts the stream into pieces, in order. Cutting is serial, so it should do little.
    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments;

    /// Its files, each with the sizes of pieces that end where packets do, if the trace has [`TraceInfo::metadata`].
    fn files(&self) -> Vec<(PathBuf, Vec<u64>)> {
        Vec::new()
    }

    /// The times that the stream covers, if headers tell without decoding events.
    fn extent(&self) -> Option<TimeRange> {
        None
    }
}

pub type Segments = Box<dyn Iterator<Item = Box<dyn Segment>> + Send>;

/// A piece of a stream that any thread can decode on its own.
pub trait Segment: Send {
    /// Decodes the next events into an empty batch. Returns whether more may follow.
    fn read(&mut self, batch: &mut Batch) -> bool;
}

/// A segment with nothing to give but notes.
impl Segment for Vec<Note> {
    fn read(&mut self, batch: &mut Batch) -> bool {
        batch.before.append(self);
        false
    }
}

/// What a job needs. A reader may leave out the rest, and is never obliged to.
pub struct Scan {
    pub range: TimeRange,
    pub wants: Arc<dyn Fn(&EventClass) -> bool + Send + Sync>,
    /// Whether the events' values will be read.
    pub values: bool,
    /// Whether events that the tracer wrote out of order must be sorted.
    pub sorted: bool,
    pub strict: bool,
    /// About how many bytes of input a batch should cover.
    pub window: usize,
    /// For a growing trace: where earlier scans stopped. An unfinished tail is then no damage, and is left for later.
    pub marks: Option<Arc<Marks>>,
}

impl Scan {
    /// A scan of everything, in order.
    pub fn whole() -> Self {
        let wants = Arc::new(|_: &EventClass| true);
        Self { range: TimeRange::ALL, wants, values: true, sorted: true, strict: false, window: 64 << 10, marks: None }
    }

    pub fn is_growing(&self) -> bool {
        self.marks.is_some()
    }

    /// Where the last scan of this part of a file stopped.
    pub fn mark(&self, input: &Input, part: u64) -> Mark {
        self.marks.as_ref().map(|marks| marks.get(input, part)).unwrap_or_default()
    }

    pub fn set_mark(&self, input: &Input, part: u64, mark: Mark) {
        if let Some(marks) = &self.marks {
            marks.set(input, part, mark);
        }
    }
}
