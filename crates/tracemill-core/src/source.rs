//! The traits through which an open trace is read.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Arrival, Batch, ClassId, EventClass, Input, Note, Position, Reached, StreamInfo, TimeRange, TraceInfo};

/// An open trace.
pub struct Source {
    pub info: Arc<TraceInfo>,
    /// In the order that settles ties between events at the same time.
    pub streams: Vec<Arc<dyn Stream>>,
    /// The classes that its metadata declares, or `None` if only reading it tells.
    pub classes: Option<Vec<ClassId>>,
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

    /// How many of its packets overlap a range, if its format has packets.
    fn packets(&self, _range: TimeRange) -> Option<u64> {
        None
    }

    /// Whether its records are no events, and only tell of threads and mappings. Analyses alone read them.
    fn is_side_band(&self) -> bool {
        false
    }
}

pub type Segments = Box<dyn Iterator<Item = Box<dyn Segment>> + Send>;

/// A piece of a stream that any thread can decode on its own.
pub trait Segment: Send {
    /// Decodes the next events into an empty batch. Returns whether more may follow.
    fn read(&mut self, batch: &mut Batch) -> bool;

    /// Where it starts, if a [`Scan::part`] can begin and end there. A stream that gives none is always read whole.
    fn start(&self) -> Option<Position> {
        None
    }
}

/// A segment that says where it starts.
pub struct Started<S> {
    pub start: Option<Position>,
    pub segment: S,
}

impl<S: Segment> Segment for Started<S> {
    fn read(&mut self, batch: &mut Batch) -> bool {
        self.segment.read(batch)
    }

    fn start(&self) -> Option<Position> {
        self.start
    }
}

/// A segment with nothing to give but notes.
impl Segment for Vec<Note> {
    fn read(&mut self, batch: &mut Batch) -> bool {
        batch.before.append(self);
        false
    }
}

/// What a job needs. A reader may leave out the rest, and is never obliged to.
#[derive(Clone)]
pub struct Scan {
    /// The segments to read. Unlike the rest, this binds a stream whose segments give their [start](Segment::start).
    pub part: Range<Position>,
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
    pub reached: Option<Arc<Reached>>,
}

impl Scan {
    /// A scan of everything, in order.
    pub fn whole() -> Self {
        Self {
            part: Position::WHOLE,
            range: TimeRange::ALL,
            wants: Arc::new(|_| true),
            values: true,
            sorted: true,
            strict: false,
            window: 64 << 10,
            reached: None,
        }
    }

    pub fn is_growing(&self) -> bool {
        self.reached.is_some()
    }

    /// Whether what the end of a file cuts is left for a later scan.
    pub fn may_grow(&self) -> bool {
        self.is_growing() && self.arrival() != Some(Arrival::Ended)
    }

    pub fn arrival(&self) -> Option<Arrival> {
        self.reached.as_ref()?.arrival()
    }

    /// Where the last scan of a growing file stopped. `cursor` tells apart the readers of one file.
    pub fn resume_from(&self, input: &Input, cursor: u64) -> Position {
        self.reached.as_ref().map_or(Position::START, |reached| reached.get(input, cursor))
    }

    /// Records where the next scan of a growing file goes on.
    pub fn reach(&self, input: &Input, cursor: u64, position: Position) {
        if let Some(reached) = &self.reached {
            reached.set(input, cursor, position);
        }
    }
}
