//! What the threads of one reading share, and how one of them reads a batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::HashSet;
use tracemill_core::text::{counted, grouped};
use tracemill_core::{
    Batch, Error, Note, Peak, Position, Reached, Result, Scan, Segment, Segments, SourceId, StreamId, TimeRange,
};

use super::bookmark::Bookmark;
use super::loan::{Loan, Pool};
use crate::engine::options::Options;
use crate::engine::outcome::Outcome;
use crate::engine::select::{Criteria, Sieve};
use crate::engine::trace::Trace;

/// The input that one batch covers.
const WINDOW: usize = 64 << 10;
/// The same in a merge, for all streams together and for one. Batches that are small beside a run are mostly used by the
/// thread that decoded them. Longer runs have larger ones.
const MERGE_BYTES: usize = 4 << 20;
const MERGE_WINDOW: Range<usize> = 2 << 10..16 << 10;

/// What a job asks of the readers and the merge.
pub struct Needs {
    pub values: bool,
    /// Whether each stream's events must come in order.
    pub ordered: bool,
    /// How many times as long as usual its runs are.
    pub run_scale: usize,
    /// Whether runs must end at the same events on any threads. Otherwise that depends on what buffers held before.
    pub steady_runs: bool,
    /// For a growing trace: where earlier jobs stopped.
    pub reached: Option<Arc<Reached>>,
    /// Where to start, if not at the beginning.
    pub from: Option<Bookmark>,
    /// A run ends with a bookmark whenever just so many events have passed since the last.
    pub bookmark_every: Option<u64>,
}

impl Needs {
    pub const NOTHING: Self = Self::of(false, false);
    pub const VALUES: Self = Self::of(true, false);
    pub const ORDERED: Self = Self::of(true, true);

    const fn of(values: bool, ordered: bool) -> Self {
        Self { values, ordered, run_scale: 1, steady_runs: false, reached: None, from: None, bookmark_every: None }
    }
}

pub struct Job {
    pub trace: Trace,
    pub(super) needs: Needs,
    /// What the readers and the merge apply: the trace's criteria, unless a gate does that.
    pub(super) criteria: Arc<Criteria>,
    /// The bytes of input that a batch should cover.
    window: usize,
    /// For each source.
    scans: Vec<Arc<Scan>>,
    /// For each source that declares its classes, the groups of streams that may hold selected events.
    wanted_groups: Vec<Option<HashSet<u64>>>,
    /// How many events the readers have given that must come out.
    events_due: AtomicU64,
    bytes_read: AtomicU64,
    bytes: u64,
    /// Set when the job has ended, for threads that are still reading ahead.
    stopped: AtomicBool,
}

/// What one thread needs to read for a job.
#[derive(Default)]
pub struct Worker {
    sieve: Sieve,
    pool: Pool,
}

impl Job {
    pub fn new(trace: &Trace, mut needs: Needs) -> Arc<Self> {
        let opened = &trace.opened;
        let options = trace.options();
        needs.ordered |= trace.criteria.needs_merge();
        needs.values |= trace.criteria.filter.is_some() || trace.criteria.gate.is_some();
        let criteria = if trace.criteria.gate.is_some() { Arc::default() } else { trace.criteria.clone() };
        let window = if needs.ordered {
            let most = (needs.run_scale * MERGE_WINDOW.end).min(WINDOW);
            (MERGE_BYTES / opened.streams.len().max(1)).clamp(MERGE_WINDOW.start, most)
        } else {
            WINDOW
        };
        let window = options.batch_bytes.unwrap_or(window);
        let scans = opened.shifts.iter().zip(0..).map(|(shift, source)| {
            let wanted = criteria.clone();
            Arc::new(Scan {
                part: Position::WHOLE,
                range: criteria.range(SourceId(source)).shifted(-shift),
                wants: Arc::new(move |class| wanted.wants(class)),
                values: needs.values,
                sorted: needs.ordered,
                strict: options.strict,
                window,
                reached: needs.reached.clone(),
            })
        });
        let wanted_groups = opened.sources.iter().map(|source| {
            let wanted = opened.declared(source).filter(|class| criteria.wants(class));
            (source.classes.is_some() && criteria.is_by_class()).then(|| wanted.map(|class| class.group).collect())
        });
        Arc::new(Self {
            trace: trace.clone(),
            window,
            scans: scans.collect(),
            wanted_groups: wanted_groups.collect(),
            needs,
            criteria,
            events_due: AtomicU64::new(0),
            bytes_read: AtomicU64::new(0),
            bytes: opened.streams.iter().map(|stream| stream.info().size).sum(),
            stopped: AtomicBool::new(false),
        })
    }

    pub fn options(&self) -> &Options {
        self.trace.options()
    }

    /// An outcome that has what opening the trace and resolving the selection found.
    pub fn begin(&self) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for note in self.trace.opened.notes.iter().chain(&self.trace.criteria.notes) {
            outcome.record(note, self.options())?;
        }
        Ok(outcome)
    }

    /// What the job reads of a stream.
    pub fn segments(&self, id: StreamId) -> Segments {
        let stream = self.trace.opened.stream(id);
        let scan = &self.scans[stream.source.index()];
        let part = match (&self.needs.from, &self.criteria.parts) {
            (Some(bookmark), _) => bookmark.0[id.index()].from..Position::END,
            (None, Some(parts)) => parts.get(&id).cloned().unwrap_or(Position::END..Position::END),
            (None, None) => Position::WHOLE,
        };
        let groups = self.wanted_groups[stream.source.index()].as_ref();
        let is_read = self.trace.criteria.with_side_band || !stream.reader.is_side_band();
        let may_match = is_read && groups.is_none_or(|groups| groups.contains(&stream.info().group));
        let has_times = stream.info().clock.is_some() && scan.range.begin <= scan.range.end;
        if !may_match || !(scan.range == TimeRange::ALL || has_times) || part.start == part.end {
            return Box::new(std::iter::empty());
        }
        let scan = if part == Position::WHOLE { scan.clone() } else { Arc::new(Scan { part, ..Scan::clone(scan) }) };
        stream.reader.clone().segments(scan)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// The streams, in the order that settles ties.
    pub(super) fn streams(&self) -> &[StreamId] {
        &self.trace.opened.merge_order
    }

    /// The segment's next batch that has any selected events or notes, or else its last. At its end the segment is
    /// dropped, and from then on this gives `None`.
    pub(super) fn read(
        &self,
        id: StreamId,
        segment: &mut Option<Box<dyn Segment>>,
        worker: &mut Worker,
    ) -> Result<Option<Loan>> {
        let Some(reader) = segment else { return Ok(None) };
        let opened = &self.trace.opened;
        let stream = opened.stream(id);
        let mut loan = worker.pool.lend(|| Batch::new(opened.catalog.clone(), stream.info().clone()));
        let batch = &mut *loan;
        batch.stream.clone_from(stream.info());
        batch.stream_id = id;
        batch.source_id = stream.source;
        if self.needs.steady_runs {
            batch.bytes.truncate(self.window);
        }
        // The latest time in the batches that had nothing selected.
        let mut passed = 0;
        loop {
            self.check_running()?;
            batch.clear();
            let goes_on = reader.read(batch);
            batch.base += stream.shift;
            self.criteria.apply(batch, &mut worker.sieve);
            if self.options().wants_progress() {
                let before = self.bytes_read.fetch_add(batch.consumed, Ordering::Relaxed);
                self.options().report_progress(before + batch.consumed, self.bytes);
            }
            if !goes_on {
                *segment = None;
                break;
            }
            if !batch.is_empty() {
                break;
            }
            passed = passed.max(batch.peak_at(0));
        }
        if passed > 0 {
            batch.peaks.insert(0, Peak { place: 0, nanos: passed });
        }
        if self.needs.steady_runs && batch.weight() > 2 * self.weigh(batch) {
            batch.shrink();
        }
        for note in batch.before.iter_mut().chain(&mut batch.after) {
            note.path = opened.unpacked.shown(&note.path);
            note.time = note.time.map(|time| time + stream.shift);
        }
        self.events_due.fetch_add(batch.records.len() as u64, Ordering::Relaxed);
        Ok(Some(loan))
    }

    /// About how much memory a batch holds. For steady runs that is a measure of what it needs, which
    /// [`read`](Self::read) holds it to: its bytes then start no longer than a window, and grow only for its own events.
    pub(super) fn weigh(&self, batch: &Batch) -> usize {
        if self.needs.steady_runs { batch.bytes.len().max(self.window) + batch.decoded_bytes() } else { batch.weight() }
    }

    /// Events that were read are left out on purpose.
    pub(super) fn excuse(&self, events: usize) {
        self.events_due.fetch_sub(events as u64, Ordering::Relaxed);
    }

    /// Ends a job that believes that it has given everything: as many events must have left it as came in.
    pub(super) fn check_count(&self, given: u64) -> Result<()> {
        let due = self.events_due.load(Ordering::Relaxed);
        if given == due || self.trace.criteria.limit.is_some_and(|limit| (limit..=due).contains(&given)) {
            return Ok(());
        }
        let cause = format!("{} were read, but {} came out", counted(due, "event"), grouped(given));
        Err(Error::new(cause).advise("This is a fault in tracemill, and the output is not whole. Please report it."))
    }

    pub(super) fn is_fatal(&self, note: &Note) -> bool {
        self.options().strict && note.is_breach()
    }

    /// As many threads as the options ask for, unless the trace is too small to gain from them.
    pub(super) fn threads(&self) -> usize {
        if self.bytes < WINDOW as u64 && self.options().threads == 0 { 1 } else { self.options().thread_count() }
    }

    fn check_running(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { self.options().check_cancelled() }
    }
}
