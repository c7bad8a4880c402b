//! The classes of the output: of each trace, of its groups of streams with their clocks, and of its events.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use tracemill_core::{ClassId, Clock, Event, EventClass, Kind, Layout, Nanos, Rounding, Source};

use super::blueprint::{self, Blueprint, EventPlan};
use super::settings::Settings;
use crate::metadata::model::Dialect;

/// What the streams share.
#[derive(Default)]
pub struct Classes {
    pub traces: Vec<Trace>,
    pub plans: Vec<Planned>,
    by_id: Vec<Option<usize>>,
}

/// A class of the output.
pub struct Planned {
    pub plan: EventPlan,
    pub name: String,
    /// Its group in the source.
    pub group: u64,
    /// How many events it has had, if the plan omits anything.
    pub count: AtomicU64,
}

/// What tells the classes of the output apart.
#[derive(PartialEq, Eq, Hash)]
struct ClassKey {
    group: u64,
    name: String,
    span: Option<String>,
    kind: Kind,
    layout: Arc<Layout>,
    log_level: Option<i64>,
}

pub struct Trace {
    pub folder: PathBuf,
    pub blueprint: Blueprint,
    /// By the source's group.
    pub groups: HashMap<u64, Group>,
    classes: HashMap<ClassKey, usize>,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub id: u64,
    pub timing: Timing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    None,
    /// The source's clock is kept.
    Cycles,
    /// Nanoseconds from this time.
    Nanos(Nanos),
}

impl Timing {
    pub fn is_some(self) -> bool {
        self != Self::None
    }

    /// The time that is written for an event; `None` if it has none that can be.
    #[inline(always)]
    pub fn of(self, event: Event<'_>) -> Option<u64> {
        match self {
            Self::None => Some(0),
            Self::Cycles => Some(event.record().cycles),
            Self::Nanos(origin) => (event.ts()? - origin).try_into().ok(),
        }
    }
}

impl Trace {
    pub fn new(folder: PathBuf, settings: &Settings, source: &Source, shift: Nanos, is_one_of_many: bool) -> Self {
        let digest =
            settings.checksum.and_then(|sum| [Some(16), Some(blueprint::DIGEST_BYTES), None][sum as usize - 1]);
        let mut blueprint = Blueprint::new(settings.dialect, source.info.uuid, &source.info.env, digest);
        let mut groups = HashMap::default();
        for info in source.streams.iter().map(|stream| stream.info()) {
            groups.entry(info.group).or_insert_with(|| {
                let clocks = source.streams.iter().map(|s| s.info()).filter(|other| other.group == info.group);
                let (clock, timing) =
                    timing(settings.dialect, &clocks.filter_map(|s| s.clock.as_ref()).collect::<Vec<_>>(), shift);
                // babeltrace2 merges only traces whose clocks say that they can be compared.
                let clock = clock.map(|clock| Clock { unix_epoch: clock.unix_epoch || is_one_of_many, ..clock });
                Group { id: blueprint.add_stream(clock), timing }
            });
        }
        Self { folder, blueprint, groups, classes: HashMap::default() }
    }
}

impl Classes {
    /// The index of a class's plan, if the id has led to it before.
    #[inline(always)]
    pub fn known(&self, id: ClassId) -> Option<usize> {
        self.by_id.get(id.0 as usize).copied().flatten()
    }

    /// The index of a class's plan, which is made if there is none.
    pub fn plan(&mut self, trace: usize, id: ClassId, class: &EventClass) -> usize {
        let trace = &mut self.traces[trace];
        let stream = trace
            .groups
            .entry(class.group)
            .or_insert_with(|| Group { id: trace.blueprint.add_stream(None), timing: Timing::None })
            .id;
        let key = ClassKey {
            group: class.group,
            name: class.name.clone(),
            span: class.span.clone(),
            kind: class.kind,
            layout: class.layout.clone(),
            log_level: class.log_level,
        };
        let index = *trace.classes.entry(key).or_insert_with(|| {
            let plan = trace.blueprint.add_event(stream, class);
            self.plans.push(Planned { plan, name: class.name.clone(), group: class.group, count: 0.into() });
            self.plans.len() - 1
        });
        if !id.is_transient() {
            self.by_id.resize(self.by_id.len().max(id.0 as usize + 1), None);
            self.by_id[id.0 as usize] = Some(index);
        }
        index
    }
}

/// The clock to write for streams that have these. Theirs is kept if the dialect gives the same times for it.
fn timing(dialect: Dialect, clocks: &[&Clock], shift: Nanos) -> (Option<Clock>, Timing) {
    const SECOND: Nanos = 1_000_000_000;
    let Some(&first) = clocks.first().filter(|_| dialect != Dialect::Early) else {
        let is_early = dialect == Dialect::Early;
        return (
            is_early.then(|| Clock::nanoseconds("default")),
            if is_early { Timing::Nanos(0) } else { Timing::None },
        );
    };
    let rounding = if dialect == Dialect::Prop { Rounding::Exact } else { Rounding::Float };
    if clocks.iter().all(|clock| *clock == first)
        && (first.scale().is_identity() || (shift == 0 && first.rounding == rounding))
    {
        return (
            Some(first.clone().with_offset(first.offset_seconds.into(), Nanos::from(first.offset_cycles) + shift)),
            Timing::Cycles,
        );
    }
    let seconds = clocks.iter().map(|clock| (clock.scale().base + shift).div_euclid(SECOND)).min().unwrap_or(0);
    let clock = Clock { unix_epoch: first.unix_epoch, ..Clock::nanoseconds(&first.name) };
    (Some(clock.with_offset(seconds, 0)), Timing::Nanos(seconds * SECOND))
}
