//! What a trace holds: each stream's times and each source's classes. Events are read only where nothing else tells.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracemill_core::{Batch, EventClass, PerClass, Record, Result, Scope, SourceId, StreamId, TimeRange};

use super::scan::{Job, Needs};
use super::trace::{OpenStream, Trace};

/// The most classes that are listed for a source that declares none.
const MAX_CLASSES: usize = 100_000;

pub struct Survey {
    /// By [`StreamId`].
    pub extents: Vec<Option<TimeRange>>,
    /// By [`SourceId`].
    pub classes: Vec<Classes>,
}

/// Classes that differ in more than their group, in an order that does not depend on how they were met.
pub type Classes = BTreeMap<Signature, EventClass>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    pub name: String,
    pub kind: &'static str,
    /// Each member's name and type.
    pub context: Vec<(String, String)>,
    pub fields: Vec<(String, String)>,
}

/// What one thread's reading showed.
#[derive(Default)]
struct Sightings {
    seen: PerClass<()>,
    extents: HashMap<StreamId, TimeRange>,
    classes: HashMap<SourceId, Classes>,
}

impl Survey {
    /// Whatever the selection, this is of the whole trace.
    pub fn of(trace: &Trace) -> Result<Self> {
        let opened = &trace.opened;
        let told = |stream: &OpenStream| Some(stream.reader.extent()?.shifted(stream.shift));
        let mut extents: Vec<_> = opened.streams.iter().map(told).collect();
        let mut classes: Vec<Classes> = Vec::new();
        for source in &opened.sources {
            classes.push(opened.declared(source).map(|class| (Signature::of(class), class.clone())).collect());
        }

        let is_untold = |stream: &&OpenStream| {
            let lacks_extent = extents[stream.id.index()].is_none() && stream.info().clock.is_some();
            lacks_extent || opened.source(stream.source).classes.is_none()
        };
        let untold = trace.only_streams(opened.streams.iter().filter(is_untold).map(|stream| stream.id));
        let (all_sightings, _) = Job::new(&untold.quiet(), Needs::NOTHING).fold(Sightings::default, Sightings::add)?;
        for sightings in all_sightings {
            for (stream, found) in sightings.extents {
                let extent = &mut extents[stream.index()];
                *extent = Some(extent.map_or(found, |known| known.union(found)));
            }
            for (source, mut found) in sightings.classes {
                if opened.source(source).classes.is_none() {
                    classes[source.index()].append(&mut found);
                    keep_first(&mut classes[source.index()]);
                }
            }
        }
        Ok(Self { extents, classes })
    }
}

impl Signature {
    fn of(class: &EventClass) -> Self {
        let layout = &class.layout;
        let describe = |member: &tracemill_core::Member| (member.name.clone(), member.ty.to_string());
        Self {
            name: class.name.clone(),
            kind: class.kind.as_str(),
            context: layout.merged_context().map(describe).collect(),
            fields: layout.members(Scope::Payload).iter().map(describe).collect(),
        }
    }
}

impl Sightings {
    fn add(&mut self, batch: &Batch, records: &[Record]) -> Result<()> {
        for record in records {
            self.seen.get(batch.event(record), |class| {
                let classes = self.classes.entry(batch.source_id).or_default();
                classes.insert(Signature::of(class), class.clone());
                keep_first(classes);
            });
        }
        let times = records.iter().filter_map(|record| batch.event(record).ts().map(TimeRange::at));
        if let Some(range) = times.reduce(TimeRange::union) {
            self.extents.entry(batch.stream_id).and_modify(|known| *known = known.union(range)).or_insert(range);
        }
        Ok(())
    }
}

fn keep_first(classes: &mut Classes) {
    while classes.len() > MAX_CLASSES {
        classes.pop_last();
    }
}
