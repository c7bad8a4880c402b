//! Events as Arrow record batches, for the Python package and for Parquet. `docs/tables.md` has the columns.
//!
//! This follows Arrow's own versions, so it is no part of the stable API.
#![allow(missing_docs)]

mod column;
mod events;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod reader;
mod spans;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracemill_core::{Error, EventClass, PerClass, Result};

use self::events::Shape;
pub use self::reader::Reader;
use self::reader::Routes;
use self::spans::SpanTable;
use crate::scan::{Job, Needs};
use crate::select::unknown_name;
use crate::spans::builder::Builder;
use crate::{SpanOptions, Trace};

pub const EVENTS: &str = "events";
pub const SPANS: &str = "spans";
/// The most event names that can be tables at once.
const MAX_TABLES: usize = 100_000;

/// The tables that a trace has.
pub struct Tables {
    trace: Trace,
    /// By table name, the classes of its events.
    classes: BTreeMap<String, Vec<EventClass>>,
    is_cut: bool,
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
        let (mut shapes, mut indexes, mut all) = (Vec::new(), HashMap::default(), None);
        let has_wide_times = self.trace.opened.lanes.iter().any(|lane| {
            lane.stream
                .info()
                .clock
                .as_ref()
                .is_some_and(|clock| i64::try_from(clock.scale().base + lane.shift).is_err())
        });
        for (index, name) in names.iter().enumerate() {
            shapes.push(match self.classes.get(name) {
                Some(classes) => {
                    indexes.insert(classes[0].name.clone(), index);
                    Shape::of_name(classes, has_wide_times)
                }
                None if name == EVENTS || name == SPANS => Shape::of_all(has_wide_times),
                None => return Err(unknown_name("is named", name, self.names()?)),
            });
            all = all.or((name == EVENTS).then_some(index));
        }
        let builder = |index| {
            self.trace.conventions(spans).map(|rules| (index, Builder::new(rules, SpanTable::new(has_wide_times))))
        };
        let spans = names.iter().position(|name| name == SPANS).map(builder).transpose()?;
        let mut criteria = self.trace.criteria.with_parts(part.map(|part| [part].into_iter().collect()));
        // With a limit, events of other names count too.
        let are_all_wanted = all.is_some() || spans.is_some() || (indexes.len() == self.classes.len() && !self.is_cut);
        if !are_all_wanted && criteria.limit.is_none() {
            criteria.only = Some(indexes.keys().cloned().collect::<HashSet<_>>());
        }
        let trace = Trace { criteria: Arc::new(criteria), ..self.trace.clone() };
        Ok(Reader::new(&trace, Routes { shapes, indexes, all }, spans))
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
