//! One reading of a trace. [`Job::fold`] takes batches in any order; [`Job::map_runs`] and [`Events`] merge by time.

mod ahead;
mod events;
mod feed;
mod fold;
mod merge;
mod pipeline;
mod run;
#[cfg(test)]
mod tests;
mod threads;
mod tournament;

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashSet;
use tracemill_core::text::{counted, grouped};
use tracemill_core::{Batch, Error, Marks, Note, Peak, Result, Scan, Segment, Segments, TimeRange, held};

pub use self::ahead::Ahead;
pub use self::events::Events;
pub use self::run::Run;

use crate::engine::select::Sieve;
use crate::{Options, Outcome, Trace};

/// The input that one batch covers.
const WINDOW: usize = 64 << 10;
/// The same in a merge, for all streams together and for one. Batches that are small beside a run are mostly used by the
/// thread that decoded them.
const MERGE_BYTES: usize = 4 << 20;
const MERGE_WINDOW: Range<usize> = 2 << 10..16 << 10;
/// A thread keeps no more batches than this for reuse, and no larger ones.
const POOLED_BATCHES: usize = 512;
const POOLED_BYTES: usize = 4 << 20;

/// What a job asks of the readers.
#[derive(Clone, Copy)]
pub struct Needs {
    pub values: bool,
    /// Whether each stream's events must come in order.
    pub ordered: bool,
    /// How many times as long as usual its runs are.
    pub run_scale: usize,
}

impl Needs {
    pub const NOTHING: Self = Self { values: false, ordered: false, run_scale: 1 };
    pub const VALUES: Self = Self { values: true, ..Self::NOTHING };
    pub const ORDERED: Self = Self { ordered: true, ..Self::VALUES };
}

pub struct Job {
    pub trace: Trace,
    /// The trace's options, or those of a quiet job.
    pub options: Options,
    needs: Needs,
    /// For each source.
    scans: Vec<Arc<Scan>>,
    /// For each source that declares its classes, the groups of streams that may hold selected events.
    wanted_groups: Vec<Option<HashSet<u64>>>,
    /// How many selected events the readers have given.
    events_read: AtomicU64,
    bytes_read: AtomicU64,
    bytes: u64,
    /// Set when the job has ended, for threads that are still reading ahead.
    stopped: AtomicBool,
}

/// What one thread needs to read for a job.
pub struct Worker {
    sieve: Sieve,
    /// The batches that it has filled before, whose memory is most likely in its own cache.
    pool: Arc<Mutex<Vec<Batch>>>,
}

/// A batch that goes back to its worker's pool.
pub struct Loan {
    batch: Option<Batch>,
    pool: Arc<Mutex<Vec<Batch>>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    held(mutex.lock())
}

impl Job {
    pub fn new(trace: &Trace, needs: Needs) -> Arc<Self> {
        Self::with(trace, needs, trace.options().clone(), None)
    }

    /// A preliminary reading, whose notes the job proper will report.
    pub fn quiet(trace: &Trace, needs: Needs) -> Arc<Self> {
        Self::with(trace, needs, Options { listener: None, strict: false, ..trace.options().clone() }, None)
    }

    pub fn with(trace: &Trace, needs: Needs, options: Options, marks: Option<Arc<Marks>>) -> Arc<Self> {
        let (opened, criteria) = (&trace.opened, &trace.criteria);
        let needs = Needs { ordered: needs.ordered || criteria.limit.is_some(), ..needs };
        let window = if needs.ordered {
            (MERGE_BYTES / opened.lanes.len().max(1)).clamp(MERGE_WINDOW.start, MERGE_WINDOW.end)
        } else {
            WINDOW
        };
        let scans = opened.shifts().into_iter().enumerate().map(|(source, shift)| {
            let wanted = criteria.clone();
            Arc::new(Scan {
                range: criteria.range(source).shifted(-shift),
                wants: Arc::new(move |class| wanted.wants(class)),
                values: needs.values || criteria.reads_values(),
                sorted: needs.ordered,
                strict: options.strict,
                window: options.batch_bytes.unwrap_or(window),
                marks: marks.clone(),
            })
        });
        let wanted_groups = opened.sources.iter().map(|source| {
            let declared = source.classes.as_ref().filter(|_| criteria.is_by_class())?;
            let classes = declared.iter().map(|&id| opened.catalog.get(id));
            Some(classes.filter(|class| criteria.wants(class)).map(|class| class.group).collect())
        });
        Arc::new(Self {
            trace: trace.clone(),
            scans: scans.collect(),
            options,
            needs,
            wanted_groups: wanted_groups.collect(),
            events_read: AtomicU64::new(0),
            bytes_read: AtomicU64::new(0),
            bytes: opened.lanes.iter().map(|lane| lane.stream.info().size).sum(),
            stopped: AtomicBool::new(false),
        })
    }

    /// An outcome that has what opening the trace found.
    pub fn begin(&self) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        self.trace
            .opened
            .notes
            .iter()
            .chain(&self.trace.criteria.notes)
            .try_for_each(|note| outcome.record(note, &self.options))?;
        Ok(outcome)
    }

    fn lanes(&self) -> usize {
        self.trace.opened.lanes.len()
    }

    pub fn segments(&self, lane: usize) -> Segments {
        let (opened, criteria) = (&self.trace.opened, &self.trace.criteria);
        let part = criteria.parts.as_ref().map_or(0..usize::MAX, |parts| parts.get(&lane).cloned().unwrap_or_default());
        let lane = &opened.lanes[lane];
        let (scan, info) = (&self.scans[lane.source], lane.stream.info());
        let may_match = self.wanted_groups[lane.source].as_ref().is_none_or(|groups| groups.contains(&info.group));
        let in_range = scan.range == TimeRange::ALL || (info.clock.is_some() && scan.range.begin <= scan.range.end);
        if !may_match || !in_range || part.is_empty() {
            return Box::new(std::iter::empty());
        }
        Box::new(lane.stream.clone().segments(scan.clone()).take(part.end).skip(part.start))
    }

    /// The segment's next batch that has any selected events or notes, or else its last. At its end the segment is
    /// dropped, and from then on this gives `None`.
    fn read(&self, lane: usize, segment: &mut Option<Box<dyn Segment>>, worker: &mut Worker) -> Result<Option<Loan>> {
        let Some(reader) = segment else { return Ok(None) };
        let opened = &self.trace.opened;
        let lane = &opened.lanes[lane];
        let pooled = lock(&worker.pool).pop();
        let mut batch = pooled.unwrap_or_else(|| Batch::new(opened.catalog.clone(), lane.stream.info().clone()));
        batch.stream.clone_from(lane.stream.info());
        // The latest time in the batches that had nothing selected.
        let mut passed = 0;
        loop {
            self.check_running()?;
            batch.clear();
            let goes_on = reader.read(&mut batch);
            batch.base += lane.shift;
            self.trace.criteria.apply(&mut batch, lane.source, &mut worker.sieve);
            if let Some(progress) = &self.options.progress {
                progress(self.bytes_read.fetch_add(batch.consumed, Ordering::Relaxed) + batch.consumed, self.bytes);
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
        for note in batch.before.iter_mut().chain(&mut batch.after) {
            note.path = opened.unpacked.shown(&note.path);
            note.time = note.time.map(|time| time + lane.shift);
        }
        self.events_read.fetch_add(batch.records.len() as u64, Ordering::Relaxed);
        Ok(Some(Loan { batch: Some(batch), pool: worker.pool.clone() }))
    }

    fn check_running(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { self.options.check_cancelled() }
    }

    /// Ends a job that believes that it has given everything: as many events must have left it as came in.
    fn check_count(&self, given: u64) -> Result<()> {
        let read = self.events_read.load(Ordering::Relaxed);
        let due = read.min(self.trace.criteria.limit.unwrap_or(u64::MAX));
        if given == due {
            return Ok(());
        }
        let cause = format!("{} were read, but {} came out", counted(due, "event"), grouped(given));
        Err(Error::new(cause).advise("This is a fault in tracemill, and the output is not whole. Please report it."))
    }

    fn is_fatal(&self, note: &Note) -> bool {
        self.options.strict && note.is_breach()
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// As many threads as the options ask for, unless the trace is too small to gain from them.
    fn threads(&self) -> usize {
        if self.bytes < WINDOW as u64 && self.options.threads == 0 { 1 } else { self.options.thread_count() }
    }
}

impl Worker {
    fn new() -> Self {
        Self { sieve: Sieve::new(), pool: Arc::default() }
    }
}

impl Deref for Loan {
    type Target = Batch;

    #[inline(always)]
    fn deref(&self) -> &Batch {
        self.batch.as_ref().expect("present until dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        let has_room = pool.len() < POOLED_BATCHES;
        pool.extend(self.batch.take().filter(|batch| has_room && batch.weight() < POOLED_BYTES));
    }
}
