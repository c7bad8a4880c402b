//! Fills tables on several threads. Each makes batches of its own from a long run of events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use foldhash::HashMap;
use tracemill_core::{Error, Event, Locator, Note, PerClass, Result};

use super::analysed::Analysed;
use super::events::EventTable;
use super::limits::EmptyValues;
use super::shape::Shape;
use crate::Outcome;
use crate::analysis::run::Study;
use crate::engine::scan::{Ahead, Job, Run};

/// Each holds a run, so this bounds the memory.
const MAX_THREADS: usize = 4;
/// The events that stay in the cache while their columns are filled.
const EVENTS_AT_ONCE: usize = 1024;
/// Batches that wait to be joined are given out once they take this much. Many columns need more, lest
/// their batches be tiny.
const WAITING_BYTES: usize = 32 << 20;
const WAITING_BYTES_PER_COLUMN: usize = 4 << 10;
const MAX_WAITING_BYTES: usize = 128 << 20;
/// A thread keeps its tables from one run to the next, with their memory, unless they have more columns than this.
const KEPT_COLUMNS: usize = 32 << 10;

/// Reads some tables in one pass.
pub struct Reader {
    job: Arc<Job>,
    schemas: Vec<SchemaRef>,
    /// Until the first batch is asked for.
    work: Option<Filling>,
    pieces: Option<Ahead<Yield>>,
    /// Smaller batches than this are joined.
    pub(super) least_rows: usize,
    pub(super) threads: usize,
    /// For each table.
    waiting: Vec<Unjoined>,
    most_waiting_bytes: usize,
    ready: VecDeque<(usize, RecordBatch)>,
    outcome: Outcome,
}

/// A table's batches that are still to be joined.
#[derive(Clone, Default)]
struct Unjoined {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// Which tables an event goes to.
pub struct Routes {
    pub shapes: Vec<Arc<Shape>>,
    /// By event name, the index of its table.
    pub indexes: HashMap<String, usize>,
    /// The index of the table of all events.
    pub all: Option<usize>,
    pub empty_values: EmptyValues,
}

/// What fills the tables.
pub struct Filling {
    pub job: Arc<Job>,
    pub routes: Routes,
    /// Whether there is any table of events.
    pub has_events: bool,
    /// An analysis reads the whole trace, so its findings are the job's.
    pub analysed: Option<AnalysedTable>,
}

pub struct AnalysedTable {
    pub index: usize,
    pub table: Analysed,
    pub study: Study,
    pub schema: SchemaRef,
}

/// What came of one run.
#[derive(Default)]
struct Yield {
    batches: Vec<(usize, RecordBatch)>,
    events: usize,
    notes: Vec<Note>,
    /// Of a job that has reported its notes itself.
    outcome: Option<Outcome>,
}

/// One thread's tables.
#[derive(Default)]
struct Filler {
    /// Each with its index, in the order in which they were met.
    tables: Vec<(usize, EventTable)>,
    routes: PerClass<Route>,
    /// By a table's index, its place in `tables`.
    places: HashMap<usize, usize>,
}

/// Where the events of one class go.
struct Route {
    /// The places of its own table and that of all events.
    places: [Option<usize>; 2],
    /// The scopes whose empty values must be counted.
    suspects: Vec<Locator>,
}

impl Reader {
    pub(super) fn new(work: Filling) -> Self {
        let routes = &work.routes;
        let mut schemas: Vec<_> = routes.shapes.iter().map(|shape| shape.schema.clone()).collect();
        if let Some(analysed) = &work.analysed {
            schemas[analysed.index] = analysed.schema.clone();
        }
        let columns: usize = routes.shapes.iter().map(|shape| shape.width).sum();
        Self {
            job: work.job.clone(),
            waiting: vec![Unjoined::default(); schemas.len()],
            most_waiting_bytes: (columns * WAITING_BYTES_PER_COLUMN).clamp(WAITING_BYTES, MAX_WAITING_BYTES),
            schemas,
            work: Some(work),
            pieces: None,
            least_rows: 1024,
            threads: MAX_THREADS,
            ready: VecDeque::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn schema(&self, table: usize) -> SchemaRef {
        self.schemas[table].clone()
    }

    /// The next batch of any table, with the table's index.
    pub fn next_batch(&mut self) -> Result<Option<(usize, RecordBatch)>> {
        if let Some(work) = self.work.take() {
            let threads = self.threads;
            if work.analysed.is_none() {
                self.outcome = self.job.begin()?;
            }
            self.pieces = Some(Ahead::start(threads / 2, move |give| produce(&work, threads, give))?);
        }
        while let Some(pieces) = self.pieces.as_mut().filter(|_| self.ready.is_empty()) {
            let piece = pieces.next()?;
            self.pieces.take_if(|_| piece.is_none());
            self.take(piece.unwrap_or_default())?;
        }
        Ok(self.ready.pop_front())
    }

    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    fn take(&mut self, piece: Yield) -> Result<()> {
        if let Some(outcome) = piece.outcome {
            self.outcome = outcome;
        }
        piece.notes.iter().try_for_each(|note| self.outcome.record(note, self.job.options()))?;
        self.outcome.events += piece.events as u64;
        if piece.batches.is_empty() && self.pieces.is_some() {
            return Ok(());
        }
        for (index, batch) in piece.batches {
            let waiting = &mut self.waiting[index];
            waiting.rows += batch.num_rows();
            waiting.bytes += batch.get_array_memory_size();
            waiting.batches.push(batch);
        }
        let bytes: usize = self.waiting.iter().map(|waiting| waiting.bytes).sum();
        let is_due = self.pieces.is_none() || bytes > self.most_waiting_bytes;
        for (index, waiting) in self.waiting.iter_mut().enumerate() {
            if waiting.rows >= if is_due { 1 } else { self.least_rows } {
                let joined =
                    arrow_select::concat::concat_batches(&self.schemas[index], &std::mem::take(waiting).batches);
                self.ready.push_back((index, joined.map_err(Error::new)?));
            }
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.job.stop();
    }
}

/// An analysis is of the whole trace and events are of the selection, so each sort of table has a job of its own.
fn produce(work: &Filling, threads: usize, give: &(dyn Fn(Yield) -> Result<()> + Sync)) -> Result<()> {
    let Some(AnalysedTable { index, table, study, schema }) = &work.analysed else {
        return produce_events(work, threads, give);
    };
    let analyse = || {
        table.produce(study, schema.clone(), &|batch| {
            give(Yield { batches: batch.map(|batch| (*index, batch)).into_iter().collect(), ..Yield::default() })
        })
    };
    if !work.has_events {
        return give(Yield { outcome: Some(analyse()?), ..Yield::default() });
    }
    let events_given = AtomicU64::new(0);
    let give_events = |piece: Yield| {
        events_given.fetch_add(piece.events as u64, Ordering::Relaxed);
        give(Yield { notes: Vec::new(), ..piece })
    };
    let mut outcome = std::thread::scope(|scope| {
        let analysis = std::thread::Builder::new().spawn_scoped(scope, analyse)?;
        let events = produce_events(work, threads, &give_events);
        let outcome = analysis.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        events.and(outcome)
    })?;
    outcome.events = events_given.into_inner();
    give(Yield { outcome: Some(outcome), ..Yield::default() })
}

fn produce_events(work: &Filling, threads: usize, give: &(dyn Fn(Yield) -> Result<()> + Sync)) -> Result<()> {
    work.job.map_runs(
        threads,
        Filler::default,
        |filler, mut run| (filler.fill(&work.routes, &run), run.len(), run.take_notes()),
        |(batches, events, notes)| give(Yield { batches: batches?, events, notes, outcome: None }),
    )
}

impl Filler {
    fn fill(&mut self, routes: &Routes, run: &Run) -> Result<Vec<(usize, RecordBatch)>> {
        // For each of the tables, its events with their plans; and which have any.
        let mut rows = Vec::<Vec<(Event<'_>, usize)>>::new();
        let mut used = Vec::new();
        let mut events = run.events().enumerate().peekable();
        while events.peek().is_some() {
            for (number, event) in events.by_ref().take(EVENTS_AT_ONCE) {
                for place in self.places(routes, event)? {
                    let Some(place) = place else { continue };
                    if rows.len() <= place {
                        rows.resize(self.tables.len(), Vec::new());
                    }
                    if rows[place].is_empty() {
                        used.push(place);
                    }
                    let table = &mut self.tables[place].1;
                    rows[place].push((event, table.plan(event)));
                    if let Some(thread) = run.threads.get(number) {
                        table.add_thread(&thread.facts());
                    }
                }
            }
            for place in used.drain(..) {
                self.tables[place].1.extend(&rows[place]);
                rows[place].clear();
            }
        }
        let filled = self.tables.iter_mut().filter(|(_, table)| table.rows.count > 0);
        let batches = filled.map(|(index, table)| Ok((*index, table.rows.finish()?))).collect();
        if self.tables.iter().map(|(index, _)| routes.shapes[*index].width).sum::<usize>() > KEPT_COLUMNS {
            *self = Self::default();
        }
        batches
    }

    /// The places of the tables that an event goes to, unless it has too many empty values for them.
    #[inline(always)]
    fn places(&mut self, routes: &Routes, event: Event<'_>) -> Result<[Option<usize>; 2]> {
        let mut place = |index: usize| {
            *self.places.entry(index).or_insert_with(|| {
                self.tables.push((index, EventTable::new(routes.shapes[index].clone())));
                self.tables.len() - 1
            })
        };
        let route = self.routes.get(event, |class| {
            let places = [routes.indexes.get(&class.name).copied(), routes.all].map(|index| index.map(&mut place));
            let is_wanted = places != [None, None];
            Route { places, suspects: if is_wanted { EmptyValues::suspects(&class.layout) } else { Vec::new() } }
        });
        if !route.suspects.is_empty() {
            routes.empty_values.add(event, &route.suspects)?;
        }
        Ok(route.places)
    }
}
