//! Which tables a trace has, and the job that fills some of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use tracemill_core::{Error, EventClass, Kind, Layout, PerClass, Result};

use super::analysed::{Analysed, AnalysedTable};
use super::filler::Routes;
use super::limits::{self, EmptyValues, MAX_CLASSES, MAX_COLUMNS, MAX_TABLES, VALUE_BYTES, too_many};
use super::part::Part;
use super::shape::Shape;
use crate::analysis::gate::gated_with_threads;
use crate::analysis::run::Study;
use crate::analysis::system::Setup;
use crate::engine::scan::{Job, Needs, RUN_EVENTS};
use crate::engine::select::Criteria;
use crate::engine::select::names::unknown_name;
use crate::{Options, SpanOptions, Trace};

pub const EVENTS: &str = "events";
pub const SPANS: &str = "spans";
/// A run has no more events than make rows of this size.
const RUN_BYTES: usize = 64 << 20;
/// The bytes of a batch and the events of a run, where the limit on empty values must be met before much is decoded.
const WARY_PIECE: usize = 256;

/// The tables that a trace has.
#[derive(Clone)]
pub struct Tables {
    pub(super) trace: Trace,
    /// By table name, the classes of its events.
    classes: BTreeMap<String, Vec<EventClass>>,
    /// Whether the classes that only reading tells are too many, and so left out.
    is_cut: bool,
    /// Whether tables of events have the column `thread`.
    has_threads: bool,
}

/// A table that is to be read.
#[derive(Clone)]
pub(super) struct Table {
    pub name: String,
    pub shape: Arc<Shape>,
}

/// What fills some tables. An analysis is of the whole trace and events are of the selection, so each sort of table has
/// a job of its own.
pub(super) struct Filling {
    pub job: Arc<Job>,
    pub routes: Routes,
    /// Whether there is any table of events.
    pub has_events: bool,
    /// If there is one, its job reports what it finds in the trace, and the other is quiet.
    pub analysed: Option<AnalysedTable>,
}

/// Classes that differ in what matters to a table.
type Distinct = HashMap<(String, Kind, Arc<Layout>), EventClass>;

impl Tables {
    pub fn new(trace: &Trace) -> Result<Self> {
        let opened = &trace.opened;
        let declared = opened.sources.iter().flat_map(|source| opened.declared(source));
        let mut classes = by_table(declared.filter(|class| trace.criteria.wants(class)).cloned());
        let undeclared = opened.streams.iter().filter(|stream| opened.source(stream.source).classes.is_none());
        let found =
            survey(&trace.only_streams(undeclared.map(|stream| stream.id)), |class| trace.criteria.wants(class))?;
        let is_cut = found.is_none();
        for (name, mut found) in by_table(found.unwrap_or_default().into_values()) {
            // Threads meet classes in any order, and the order of columns must not depend on it.
            found.sort_by_cached_key(|class| (class.kind, format!("{:?}", class.layout)));
            classes.entry(name).or_default().append(&mut found);
        }
        Ok(Self { trace: trace.clone(), classes, is_cut, has_threads: false })
    }

    /// The same, with the thread that each event ran in as a last column. Every event is then read.
    pub fn with_threads(&self) -> Result<Self> {
        Ok(Self { trace: gated_with_threads(&self.trace)?, has_threads: true, ..self.clone() })
    }

    /// The tables that are of no one event name: `events`, `spans` and the others that the trace has the events for.
    pub fn further_names(&self) -> Result<Vec<String>> {
        let setup = Setup::new(&self.trace)?;
        let analysed = Analysed::ALL.into_iter().filter(|table| table.applies(&setup));
        Ok([EVENTS.into()].into_iter().chain(analysed.map(|table| self.name_of(table))).collect())
    }

    /// An event of the same name goes first.
    pub(super) fn name_of(&self, table: Analysed) -> String {
        let name = table.name();
        let is_taken = table != Analysed::Spans && self.classes.keys().any(|event| event.eq_ignore_ascii_case(name));
        if is_taken { format!("analysis:{name}") } else { name.into() }
    }

    pub(super) fn analysed(&self, name: &str) -> Option<Analysed> {
        let own_name = name.trim_start_matches("analysis:");
        Analysed::ALL.into_iter().find(|table| table.name() == own_name).filter(|_| !self.classes.contains_key(name))
    }

    /// The tables of event names.
    pub fn names(&self) -> Result<Vec<String>> {
        if self.is_cut { Err(too_many_classes()) } else { Ok(self.classes.keys().cloned().collect()) }
    }

    /// The named tables, if they are within the limits together.
    pub(super) fn tables(&self, names: &[String]) -> Result<Vec<Table>> {
        if names.iter().filter(|name| self.classes.contains_key(*name)).count() > MAX_TABLES {
            return Err(too_many(MAX_TABLES, "event names to make tables of"));
        }
        let has_wide_times = self.has_wide_times();
        let mut tables = Vec::new();
        let mut columns = 0;
        for name in names {
            let shape = match self.classes.get(name) {
                Some(classes) => Shape::of_name(classes, has_wide_times)?,
                None if name == EVENTS || self.analysed(name).is_some() => Shape::of_all(has_wide_times),
                None => return Err(unknown_name("is named", name, [self.names()?, self.further_names()?].concat())),
            };
            let shape = if self.has_threads { shape.with_thread() } else { shape };
            columns += shape.width;
            if columns > MAX_COLUMNS {
                return Err(too_many(MAX_COLUMNS, "columns for its tables together"));
            }
            tables.push(Table { name: name.clone(), shape: Arc::new(shape) });
        }
        Ok(tables)
    }

    /// `run_scale` is as in [`Needs`].
    pub(super) fn filling(
        &self,
        tables: &[Table],
        spans: &SpanOptions,
        part: Option<Part>,
        mut options: Options,
        run_scale: usize,
    ) -> Result<Filling> {
        let needs_values = tables.iter().any(|table| table.shape.needs_values());
        let position = |name| tables.iter().position(|table| table.name == name);
        let event_name = |table: &Table| Some(self.classes.get(&table.name)?[0].name.clone());
        let routes = Routes {
            shapes: tables.iter().map(|table| table.shape.clone()).collect(),
            indexes: tables.iter().zip(0..).filter_map(|(table, index)| Some((event_name(table)?, index))).collect(),
            all: position(EVENTS),
            empty_values: needs_values.then(EmptyValues::default),
        };
        let mut analysed = None;
        for (index, table) in tables.iter().enumerate() {
            let Some(table) = self.analysed(&table.name) else { continue };
            let study = Study::new(&self.trace.with_options(options.clone()), spans)?;
            table.check(&study)?;
            let schema = table.schema(self.has_wide_times());
            if analysed.replace(AnalysedTable { index, table, study, schema }).is_some() {
                return Err(Error::usage("the tables that analyses fill are read one at a time"));
            }
        }
        let has_events = tables.len() > usize::from(analysed.is_some());
        if analysed.is_some() {
            options = options.quiet();
        }
        let mut criteria = Criteria::clone(&self.trace.criteria);
        criteria.parts = part.map(|part| [(part.stream, part.range)].into_iter().collect());
        let has_every_name = routes.indexes.len() == self.classes.len() && !self.is_cut;
        let are_all_wanted = routes.all.is_some() || has_every_name;
        // With a limit, events of other names count too.
        if !are_all_wanted && criteria.limit.is_none() {
            criteria.only = Some(routes.indexes.keys().cloned().collect::<HashSet<_>>());
        }

        let mut needs = Needs { values: needs_values, steady_runs: true, ..Needs::ORDERED };
        let mut fitting_events = (RUN_BYTES / self.row_bytes(tables).max(1)).max(1);
        let is_read = |class: &&EventClass| are_all_wanted || routes.indexes.contains_key(&class.name);
        if self.classes.values().flatten().filter(is_read).any(limits::has_hollow_array) {
            options.batch_bytes = Some(WARY_PIECE);
            fitting_events = fitting_events.min(WARY_PIECE);
        }
        needs.run_scale = run_scale.min(fitting_events / RUN_EVENTS).max(1);
        if fitting_events < RUN_EVENTS {
            options.run_events = Some(fitting_events);
        }
        let job = Job::new(&self.trace.with_criteria(criteria).with_options(options), needs);
        Ok(Filling { job, routes, has_events, analysed })
    }

    /// At most what a row of any of these tables takes, beyond its event's own bytes.
    fn row_bytes(&self, tables: &[Table]) -> usize {
        let of_classes = |classes: &Vec<EventClass>| classes.iter().map(limits::row_bytes).max().unwrap_or(0);
        let of_table = |table: &Table| match self.classes.get(&table.name) {
            Some(classes) => of_classes(classes).max(VALUE_BYTES * table.shape.width),
            None => self.classes.values().map(of_classes).max().unwrap_or(0),
        };
        tables.iter().map(of_table).max().unwrap_or(0)
    }

    fn has_wide_times(&self) -> bool {
        self.trace.opened.streams.iter().any(|stream| {
            let clock = stream.info().clock.as_ref();
            clock.is_some_and(|clock| i64::try_from(clock.scale().base + stream.shift).is_err())
        })
    }

    /// Pieces of about `bytes` each, which can be read apart.
    pub fn parts(&self, bytes: u64) -> Vec<Part> {
        Part::split(&self.trace, bytes)
    }
}

/// The classes of the events that a trace really has, among those that are wanted; `None` if they are too many.
#[allow(clippy::mutable_key_type, reason = "a layout's hash leaves out the index that its labels build lazily")]
pub(super) fn survey(trace: &Trace, wants: impl Fn(&EventClass) -> bool + Sync) -> Result<Option<Distinct>> {
    let is_cut = AtomicBool::new(false);
    let folded = Job::new(&trace.quiet(), Needs::NOTHING).fold(
        <(PerClass<()>, Distinct)>::default,
        |(seen, classes), batch, records| {
            for record in records {
                seen.get(batch.event(record), |class| {
                    if wants(class) {
                        let key = (class.name.clone(), class.kind, class.layout.clone());
                        classes.entry(key).or_insert_with(|| class.clone());
                    }
                });
            }
            if classes.len() > MAX_CLASSES {
                is_cut.store(true, Ordering::Relaxed);
                return Err(too_many_classes());
            }
            Ok(())
        },
    );
    if is_cut.into_inner() {
        return Ok(None);
    }
    let mut all = Distinct::default();
    for (_, classes) in folded?.0 {
        all.extend(classes);
    }
    Ok((all.len() <= MAX_CLASSES).then_some(all))
}

pub(super) fn too_many_classes() -> Error {
    too_many(MAX_CLASSES, "event names or layouts")
}

/// Groups classes by the name of their table.
pub(super) fn by_table(classes: impl Iterator<Item = EventClass>) -> BTreeMap<String, Vec<EventClass>> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for class in classes {
        let is_taken = class.name == EVENTS || class.name == SPANS;
        let name = if is_taken { format!("event:{}", class.name) } else { class.name.clone() };
        tables.entry(name).or_default().push(class);
    }
    tables
}
