//! Tables as Arrow's record batches. Each of several threads makes batches of its own from a long run of events.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tracemill_core::{Error, Note, Result};

use super::arrays::take_batch;
use super::catalog::{Filling, Table, Tables};
use super::filler::{Filler, Routes};
use super::part::Part;
use crate::engine::scan::{Ahead, Job, Run};
use crate::engine::select::names::nearest_name;
use crate::{JobControl, Outcome, SpanOptions};

/// Each holds a run, so this bounds the memory.
const MAX_THREADS: usize = 4;
const RUN_SCALE: usize = 8;
/// Smaller batches than this are joined.
const LEAST_ROWS: usize = 1024;
/// Batches that wait to be joined are given out once they take this much. Many columns need more, lest
/// their batches be tiny.
const WAITING_BYTES: usize = 32 << 20;
const WAITING_BYTES_PER_COLUMN: usize = 4 << 10;
const MAX_WAITING_BYTES: usize = 128 << 20;
/// A thread keeps its tables from one run to the next, with their memory, unless they have more columns than this.
const KEPT_COLUMNS: usize = 32 << 10;

/// What a reader gives of one table.
#[derive(Clone, Default)]
pub struct Projection {
    /// The columns' names, in order. A table of events fills no others. `None` is all.
    pub columns: Option<Vec<String>>,
    /// Whether the keys with few distinct texts, such as `name`, come as dictionaries.
    pub has_dictionaries: bool,
}

/// Reads some tables in one pass.
pub struct Reader {
    job: Arc<Job>,
    /// Until the first batch is asked for.
    work: Option<Filling>,
    pieces: Option<Ahead<Yield>>,
    outlets: Vec<Outlet>,
    most_waiting_bytes: usize,
    ready: VecDeque<(usize, RecordBatch)>,
    outcome: Outcome,
}

/// A table's batches on their way out.
struct Outlet {
    schema: SchemaRef,
    /// For each column that is given, its index among those that are filled.
    picks: Vec<usize>,
    waiting: Unjoined,
}

#[derive(Default)]
struct Unjoined {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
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

impl Tables {
    /// Reads tables of events, or one table that an analysis fills. With a `control`, that stops this reader alone.
    pub fn reader(
        &self,
        names: &[String],
        projection: &Projection,
        spans: &SpanOptions,
        part: Option<Part>,
        control: Option<&JobControl>,
    ) -> Result<Reader> {
        let mut options = self.trace.options().clone();
        options.control = control.cloned();
        let mut tables = self.tables(names)?;
        for table in tables.iter_mut().filter(|table| self.analysed(&table.name).is_none()) {
            projection.narrow(table)?;
        }
        let work = self.filling(&tables, spans, part, options, RUN_SCALE)?;
        if work.analysed.is_some() && work.has_events {
            return Err(Error::usage("the tables that analyses fill are read one at a time"));
        }
        Reader::new(work, projection)
    }
}

impl Projection {
    fn narrow(&self, table: &mut Table) -> Result<()> {
        if let Some(columns) = &self.columns {
            self.picks(&table.shape.schema)?;
            table.shape = Arc::new(table.shape.only(columns));
        }
        if self.has_dictionaries {
            table.shape = Arc::new(Arc::unwrap_or_clone(table.shape.clone()).with_dictionaries());
        }
        Ok(())
    }

    fn picks(&self, schema: &SchemaRef) -> Result<Vec<usize>> {
        let find = |name: &String| {
            schema.index_of(name).map_err(|_| {
                let nearest = nearest_name(name, schema.fields().iter().map(|field| field.name().clone()).collect());
                let error = Error::usage(format_args!("the table has no column `{name}`"));
                error.advise(nearest.map(|nearest| format!("Did you mean `{nearest}`?")).unwrap_or_default())
            })
        };
        match &self.columns {
            None => Ok((0..schema.fields().len()).collect()),
            Some(columns) if columns.is_empty() => Err(Error::usage("a table needs at least one column")),
            Some(columns) => columns.iter().map(find).collect(),
        }
    }
}

impl Reader {
    fn new(work: Filling, projection: &Projection) -> Result<Self> {
        let shapes = &work.routes.shapes;
        let outlets = shapes.iter().map(|shape| {
            let filled = work.analysed.as_ref().map_or(&shape.schema, |analysed| &analysed.schema);
            let picks = projection.picks(filled)?;
            let schema = Arc::new(filled.project(&picks).map_err(Error::new)?);
            Ok(Outlet { schema, picks, waiting: Unjoined::default() })
        });
        let columns: usize = shapes.iter().map(|shape| shape.width).sum();
        Ok(Self {
            job: work.job.clone(),
            outlets: outlets.collect::<Result<_>>()?,
            most_waiting_bytes: (columns * WAITING_BYTES_PER_COLUMN).clamp(WAITING_BYTES, MAX_WAITING_BYTES),
            work: Some(work),
            pieces: None,
            ready: VecDeque::new(),
            outcome: Outcome::default(),
        })
    }

    pub fn schema(&self, table: usize) -> SchemaRef {
        self.outlets[table].schema.clone()
    }

    /// The next batch of any table, with the table's index.
    pub fn next_batch(&mut self) -> Result<Option<(usize, RecordBatch)>> {
        if let Some(work) = self.work.take() {
            if work.analysed.is_none() {
                self.outcome = self.job.begin()?;
            }
            self.pieces = Some(Ahead::start(MAX_THREADS / 2, move |give| produce(&work, give))?);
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
            let Outlet { picks, waiting, .. } = &mut self.outlets[index];
            let batch = batch.project(picks).map_err(Error::new)?;
            waiting.rows += batch.num_rows();
            waiting.bytes += batch.get_array_memory_size();
            waiting.batches.push(batch);
        }
        let bytes: usize = self.outlets.iter().map(|outlet| outlet.waiting.bytes).sum();
        let is_due = self.pieces.is_none() || bytes > self.most_waiting_bytes;
        for (index, Outlet { schema, waiting, .. }) in self.outlets.iter_mut().enumerate() {
            if waiting.rows >= if is_due { 1 } else { LEAST_ROWS } {
                let joined = arrow_select::concat::concat_batches(schema, &std::mem::take(waiting).batches);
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

fn produce(work: &Filling, give: &(dyn Fn(Yield) -> Result<()> + Sync)) -> Result<()> {
    if let Some(analysed) = &work.analysed {
        let outcome = analysed.produce(&mut |rows| {
            let batch = rows.map(take_batch).transpose()?;
            give(Yield {
                batches: batch.map(|batch| (analysed.index, batch)).into_iter().collect(),
                ..Yield::default()
            })
        })?;
        return give(Yield { outcome: Some(outcome), ..Yield::default() });
    }
    work.job.map_runs(
        MAX_THREADS,
        Filler::default,
        |filler, mut run| {
            let batches = batches_of(&run, &work.routes, filler)?;
            Ok(Yield { batches, events: run.len(), notes: run.take_notes(), outcome: None })
        },
        |piece: Result<Yield>| give(piece?),
    )
}

fn batches_of(run: &Run, routes: &Routes, filler: &mut Filler) -> Result<Vec<(usize, RecordBatch)>> {
    filler.fill(routes, run, |_| Ok(()))?;
    let filled = filler.tables.iter_mut().filter(|indexed| indexed.table.rows.count > 0);
    let batches = filled.map(|indexed| Ok((indexed.index, take_batch(&mut indexed.table.rows)?))).collect();
    if filler.tables.iter().map(|indexed| routes.shapes[indexed.index].width).sum::<usize>() > KEPT_COLUMNS {
        *filler = Filler::default();
    }
    batches
}
