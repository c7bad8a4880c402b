//! Events as Arrow record batches, for the Python package and for Parquet. `docs/tables.md` has the columns.
//!
//! This follows Arrow's own versions, so it is no part of the stable API.
#![allow(missing_docs)]

mod column;
mod events;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod spans;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use foldhash::{HashMap, HashSet};
use tracemill_core::{Error, EventClass, PerClass, Result};

use self::events::EventTable;
use self::spans::SpanTable;
use crate::scan::{Job, Needs};
use crate::select::unknown_name;
use crate::spans::builder::Builder;
use crate::{Events, Outcome, SpanOptions, Trace};

pub const EVENTS: &str = "events";
pub const SPANS: &str = "spans";
/// A batch ends at this many rows or bytes.
const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 32 << 20;
/// The most event names that can be tables at once.
const MAX_TABLES: usize = 100_000;

/// The tables that a trace has.
pub struct Tables {
    trace: Trace,
    /// By table name, the classes of its events.
    classes: BTreeMap<String, Vec<EventClass>>,
    is_cut: bool,
}

/// Reads some tables in one pass.
pub struct Reader {
    events: Events,
    names: Vec<String>,
    tables: Vec<EventTable>,
    /// By event name, the index of its table.
    indexes: HashMap<String, usize>,
    routes: PerClass<Option<usize>>,
    /// The index of the table of all events.
    all: Option<usize>,
    /// For each table, where it last stood among those that got rows.
    places: Vec<usize>,
    spans: Option<Box<Builder<SpanTable>>>,
    ready: VecDeque<(usize, RecordBatch)>,
    since_check: usize,
    is_over: bool,
}

impl Tables {
    pub fn new(trace: &Trace) -> Result<Self> {
        let opened = &trace.opened;
        let declared = opened.sources.iter().flat_map(|source| source.classes.iter().flatten());
        let mut found: Vec<_> =
            declared.map(|&id| opened.catalog.get(id)).filter(|class| trace.criteria.wants(class)).cloned().collect();
        let undeclared: Vec<_> = (0..opened.lanes.len())
            .filter(|&lane| opened.sources[opened.lanes[lane].source].classes.is_none())
            .collect();
        let (seen, _) = Job::quiet(&trace.whole().only_lanes(&undeclared), Needs::NOTHING).fold(
            <(PerClass<()>, HashMap<_, _>)>::default,
            |(seen, classes), batch, records| {
                let mut add = |class: &EventClass| {
                    if classes.len() <= MAX_TABLES && trace.criteria.wants(class) {
                        classes
                            .entry((class.name.clone(), class.kind, class.layout.clone()))
                            .or_insert_with(|| class.clone());
                    }
                };
                records.iter().for_each(|record| *seen.get(batch.event(record), &mut add));
                Ok(())
            },
        )?;
        let (declared, is_cut) = (found.len(), seen.iter().any(|(_, classes)| classes.len() > MAX_TABLES));
        found.extend(seen.into_iter().flat_map(|(_, classes)| classes.into_values()).filter(|_| !is_cut));
        // Threads meet classes in any order, and the order of columns must not depend on it.
        found[declared..].sort_by_cached_key(|class| (class.kind, format!("{:?}", class.layout)));
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for class in found {
            let name = if class.name == EVENTS || class.name == SPANS {
                format!("event:{}", class.name)
            } else {
                class.name.clone()
            };
            classes.entry(name).or_default().push(class);
        }
        Ok(Self { trace: trace.clone(), classes, is_cut })
    }

    /// The tables of event names; `events` and `spans` are further ones.
    pub fn names(&self) -> Result<Vec<String>> {
        let error = || {
            Error::new("the trace has over 100,000 event names")
                .advise("Select some with --event, or read the `events` table.")
        };
        if self.is_cut { Err(error()) } else { Ok(self.classes.keys().cloned().collect()) }
    }

    pub fn reader(&self, names: &[String], spans: &SpanOptions, part: Option<(usize, Range<usize>)>) -> Result<Reader> {
        let (mut tables, mut indexes, mut all) = (Vec::new(), HashMap::default(), None);
        let has_wide_times = self.trace.opened.lanes.iter().any(|lane| {
            lane.stream
                .info()
                .clock
                .as_ref()
                .is_some_and(|clock| i64::try_from(clock.scale().base + lane.shift).is_err())
        });
        for (index, name) in names.iter().enumerate() {
            tables.push(match self.classes.get(name) {
                Some(classes) => {
                    indexes.insert(classes[0].name.clone(), index);
                    EventTable::of_name(classes, has_wide_times)
                }
                None if name == EVENTS || name == SPANS => EventTable::of_all(has_wide_times),
                None => return Err(unknown_name("is named", name, self.names()?)),
            });
            all = all.or((name == EVENTS).then_some(index));
        }
        let builder = |_| Ok(Box::new(Builder::new(self.trace.conventions(spans)?, SpanTable::new(has_wide_times))));
        let spans = names.iter().find(|name| *name == SPANS).map(builder).transpose().map_err(|error: Error| error)?;
        let mut criteria = self.trace.criteria.with_parts(part.map(|part| [part].into_iter().collect()));
        // With a limit, events of other names count too.
        if all.is_none() && spans.is_none() && criteria.limit.is_none() {
            criteria.only = Some(indexes.keys().cloned().collect::<HashSet<_>>());
        }
        let events =
            Events::new(Job::new(&Trace { criteria: Arc::new(criteria), ..self.trace.clone() }, Needs::ORDERED));
        let (routes, ready) = Default::default();
        Ok(Reader {
            events,
            names: names.into(),
            tables,
            indexes,
            routes,
            all,
            places: vec![0; names.len()],
            spans,
            ready,
            since_check: 0,
            is_over: false,
        })
    }

    /// Pieces of about `bytes` each, as a stream and a range of its segments, which [`Tables::reader`] can read apart.
    pub fn parts(&self, bytes: u64) -> Vec<(usize, Range<usize>)> {
        let job = Job::quiet(&self.trace, Needs::ORDERED);
        let split = |(index, lane): (usize, &crate::trace::Lane)| {
            let count = job.segments(index).count();
            let parts = (lane.stream.info().size.div_ceil(bytes.max(1)) as usize).min(count);
            (0..parts).map(move |part| (index, part * count / parts..(part + 1) * count / parts))
        };
        self.trace.opened.lanes.iter().enumerate().flat_map(split).collect()
    }
}

impl Reader {
    pub fn schema(&self, table: usize) -> SchemaRef {
        match &self.spans {
            Some(spans) if self.names[table] == SPANS => spans.state.watcher.rows.schema(),
            _ => self.tables[table].rows.schema(),
        }
    }

    /// The next batch of any table, with the table's index.
    pub fn next_batch(&mut self) -> Result<Option<(usize, RecordBatch)>> {
        while self.ready.is_empty() && !self.is_over {
            self.is_over = !self.read_several()?;
            self.spans.iter_mut().filter(|_| self.is_over).for_each(|spans| _ = spans.finish());
            if self.is_over || self.since_check >= 8 * self.tables.len() {
                self.since_check = 0;
                let is_heavy = self.tables.iter().map(|table| table.rows.bytes()).sum::<usize>() > BATCH_BYTES;
                let is_due = self.is_over || is_heavy;
                self.flush(|rows| is_due || rows >= BATCH_ROWS)?;
            }
        }
        Ok(self.ready.pop_front())
    }

    pub fn outcome(&self) -> &Outcome {
        self.events.outcome()
    }

    /// Adds the next events to their tables, and says whether there were any.
    fn read_several(&mut self) -> Result<bool> {
        let events = self.events.next_several()?;
        let (count, mut rows) = (events.len(), Vec::<(usize, Vec<_>)>::new());
        for event in events {
            let named = *self.routes.get(event, |class| self.indexes.get(&class.name).copied());
            for index in named.into_iter().chain(self.all) {
                // Only the tables that get rows are visited, since there may be thousands.
                let place = &mut self.places[index];
                if rows.get(*place).is_none_or(|&(table, _)| table != index) {
                    *place = rows.len();
                    rows.push((index, Vec::with_capacity(count >> rows.len().min(8))));
                }
                rows[*place].1.push((event, self.tables[index].plan(event)));
            }
            self.spans.iter_mut().for_each(|spans| spans.event(event));
        }
        rows.iter().for_each(|(index, rows)| self.tables[*index].extend(rows));
        self.since_check += count;
        Ok(count > 0)
    }

    fn flush(&mut self, is_due: impl Fn(usize) -> bool) -> Result<()> {
        for (index, (table, name)) in self.tables.iter_mut().zip(&self.names).enumerate() {
            let rows = self
                .spans
                .as_mut()
                .filter(|_| name == SPANS)
                .map_or(&mut table.rows, |spans| &mut spans.state.watcher.rows);
            if rows.count > 0 && is_due(rows.count) {
                self.ready.push_back((index, rows.finish()?));
            }
        }
        Ok(())
    }
}
