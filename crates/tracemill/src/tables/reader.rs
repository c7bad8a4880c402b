//! Fills tables on several threads. Each makes batches of its own from a long run of events.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use foldhash::HashMap;
use tracemill_core::{Error, Event, Note, PerClass, Result};

use super::events::{EventTable, Shape};
use super::spans::SpanTable;
use crate::scan::{Ahead, Job, Needs, Run};
use crate::spans::builder::Builder;
use crate::{Outcome, Trace};

/// Each holds a run, so this bounds the memory.
const MAX_THREADS: usize = 4;
/// The events that stay in the cache while their columns are filled.
const EVENTS_AT_ONCE: usize = 1024;
/// Batches that wait to be joined are given out once they take this much.
const WAITING_BYTES: usize = 32 << 20;

/// Reads some tables in one pass.
pub struct Reader {
    job: Arc<Job>,
    schemas: Vec<SchemaRef>,
    /// Until the first batch is asked for.
    work: Option<(Routes, Spans)>,
    pieces: Option<Ahead<Piece>>,
    /// Smaller batches than this are joined.
    pub(super) least_rows: usize,
    pub(super) threads: usize,
    /// For each table: its batches that wait, their rows and their bytes.
    waiting: Vec<(Vec<RecordBatch>, usize, usize)>,
    ready: VecDeque<(usize, RecordBatch)>,
    outcome: Outcome,
}

/// Which tables an event goes to.
pub struct Routes {
    pub shapes: Vec<Shape>,
    /// By event name, the index of its table.
    pub indexes: HashMap<String, usize>,
    /// The index of the table of all events.
    pub all: Option<usize>,
}

/// The index of the table of spans, and what fills it.
type Spans = Option<(usize, Builder<SpanTable>)>;

/// What came of one run.
#[derive(Default)]
struct Piece {
    batches: Vec<(usize, RecordBatch)>,
    events: usize,
    notes: Vec<(usize, usize, Note)>,
}

/// One thread's tables.
#[derive(Default)]
struct Filler {
    /// Each with its index, in the order in which they were met.
    tables: Vec<(usize, EventTable)>,
    /// By event class, the places in `tables` of its own table and that of all events.
    places: PerClass<[Option<usize>; 2]>,
    known: HashMap<usize, usize>,
}

impl Reader {
    pub(super) fn new(trace: &Trace, routes: Routes, spans: Spans) -> Self {
        let mut schemas: Vec<_> = routes.shapes.iter().map(|shape| shape.schema.clone()).collect();
        spans.iter().for_each(|(index, spans)| schemas[*index] = spans.state.watcher.rows.schema());
        Self {
            job: Job::new(trace, Needs { run_scale: 8, ..Needs::ORDERED }),
            waiting: vec![Default::default(); schemas.len()],
            schemas,
            work: Some((routes, spans)),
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
        if let Some((routes, spans)) = self.work.take() {
            let (job, threads) = (self.job.clone(), self.threads);
            self.outcome = job.begin()?;
            self.pieces = Some(Ahead::start(threads / 2, move |give| produce(&job, threads, &routes, spans, give))?);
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

    fn take(&mut self, piece: Piece) -> Result<()> {
        piece.notes.iter().try_for_each(|(.., note)| self.outcome.record(note, &self.job.options))?;
        self.outcome.events += piece.events as u64;
        for (index, batch) in piece.batches {
            let (batches, rows, bytes) = &mut self.waiting[index];
            (*rows, *bytes) = (*rows + batch.num_rows(), *bytes + batch.get_array_memory_size());
            batches.push(batch);
        }
        let is_due =
            self.pieces.is_none() || self.waiting.iter().map(|(.., bytes)| bytes).sum::<usize>() > WAITING_BYTES;
        for (index, waiting) in self.waiting.iter_mut().enumerate() {
            if waiting.1 >= if is_due { 1 } else { self.least_rows } {
                let joined = arrow_select::concat::concat_batches(&self.schemas[index], &std::mem::take(waiting).0);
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

fn produce(
    job: &Arc<Job>,
    threads: usize,
    routes: &Routes,
    mut spans: Spans,
    give: &(dyn Fn(Piece) -> Result<()> + Sync),
) -> Result<()> {
    // Spans need the events in order, so they are built as the runs are handed in.
    let mut hand_in = |mut piece: Piece, run: Option<Run>| {
        if let Some((index, builder)) = &mut spans {
            match run {
                Some(run) => run.events().for_each(|event| builder.event(event)),
                None => _ = builder.finish(),
            }
            let rows = &mut builder.state.watcher.rows;
            piece.batches.extend((rows.count > 0).then(|| rows.finish()).transpose()?.map(|batch| (*index, batch)));
        }
        give(piece)
    };
    job.map_runs(
        threads,
        Filler::default,
        |filler, run| (filler.fill(routes, &run), run),
        |(batches, mut run)| {
            hand_in(Piece { batches: batches?, events: run.len(), notes: std::mem::take(&mut run.notes) }, Some(run))
        },
    )?;
    hand_in(Piece::default(), None)
}

impl Filler {
    fn fill(&mut self, routes: &Routes, run: &Run) -> Result<Vec<(usize, RecordBatch)>> {
        // For each of the tables, its events with their plans; and which have any.
        let (mut rows, mut used) = (Vec::<Vec<(Event<'_>, usize)>>::new(), Vec::new());
        let mut events = run.events().peekable();
        while events.peek().is_some() {
            for event in events.by_ref().take(EVENTS_AT_ONCE) {
                for place in self.places(routes, event) {
                    let Some(place) = place else { continue };
                    if rows.len() <= place {
                        rows.resize(self.tables.len(), Vec::new());
                    }
                    if rows[place].is_empty() {
                        used.push(place);
                    }
                    rows[place].push((event, self.tables[place].1.plan(event)));
                }
            }
            for place in used.drain(..) {
                self.tables[place].1.extend(&rows[place]);
                rows[place].clear();
            }
        }
        let filled = self.tables.iter_mut().filter(|(_, table)| table.rows.count > 0);
        filled.map(|(index, table)| Ok((*index, table.rows.finish()?))).collect()
    }

    #[inline(always)]
    fn places(&mut self, routes: &Routes, event: Event<'_>) -> [Option<usize>; 2] {
        let mut place = |index: usize| {
            *self.known.entry(index).or_insert_with(|| {
                self.tables.push((index, EventTable::new(routes.shapes[index].clone())));
                self.tables.len() - 1
            })
        };
        *self.places.get(event, |class| {
            [routes.indexes.get(&class.name).copied(), routes.all].map(|index| index.map(&mut place))
        })
    }
}
