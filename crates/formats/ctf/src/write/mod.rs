//! Writes events of any format as CTF, in any dialect: a folder for each trace, and a file for each stream.
//!
//! `lift` gives the source's types a layout, and `blueprint` gathers them into a trace class. `stream` deals events
//! out to files, `file` cuts them into packets, and `encode` stores their values.

mod blueprint;
mod encode;
mod file;
mod lift;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, RwLock};

use foldhash::{HashMap, HashSet};
use tracemill_core::{
    Appender, Batch, ClassId, Clock, Event, EventClass, Kind, Layout, Material, Nanos, Note, Omissions, Result,
    Rounding, Sink, Source, StreamInfo, StreamSink, held,
};

pub use self::blueprint::{Blueprint, EventPlan, Head};
use self::stream::Stream;
use crate::codec::{Checksum, Compression};
use crate::metadata::model::Dialect;

/// The packets that are being filled take about this much memory together.
const PACKET_BUDGET: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct Settings {
    pub dialect: Dialect,
    pub compression: Option<Compression>,
    pub checksum: Option<Checksum>,
    pub key: Option<[u8; 32]>,
    /// About how many bytes of events a packet has; the default depends on the number of streams.
    pub packet_bytes: Option<usize>,
    /// Takes the trace in place of files.
    pub outlet: Option<Arc<dyn Outlet>>,
}

/// Somewhere for packets to go. Traces are numbered from zero, and a trace's metadata comes before packets need it.
pub trait Outlet: Send + Sync {
    fn metadata(&self, trace: usize, bytes: Vec<u8>) -> Result<()>;

    fn packet(&self, trace: usize, stream: u64, packet: FinishedPacket<'_>) -> Result<()>;
}

/// A whole packet, with what it takes to show loss in its head.
pub struct FinishedPacket<'a> {
    pub bytes: &'a [u8],
    pub events: u64,
    /// Where it has its count of discarded events.
    pub discarded_at: usize,
    /// The size of its header and context.
    pub head_bits: u64,
    /// Whether its context has the times at which it begins and ends.
    pub is_timed: bool,
}

pub struct Writer {
    settings: Settings,
    classes: RwLock<Classes>,
    streams: Vec<Mutex<Stream>>,
    /// Indices of `streams`, by the address of the stream's description.
    places: HashMap<usize, usize>,
    /// Whether all classes are known from the start, so that their ids do not depend on the order of events.
    is_declared: bool,
    omissions: Omissions,
}

/// What the streams share.
#[derive(Default)]
struct Classes {
    traces: Vec<Trace>,
    plans: Vec<Planned>,
    by_id: Vec<Option<usize>>,
}

/// A class of the output.
struct Planned {
    plan: EventPlan,
    name: String,
    /// Its group in the source.
    group: u64,
    /// How many events it has had, if the plan omits anything.
    count: AtomicU64,
}

/// Group, name, kind, layout and log level.
type ClassKey = (u64, String, Kind, Arc<Layout>, Option<i64>);

struct Trace {
    folder: PathBuf,
    blueprint: Blueprint,
    /// By the source's group.
    groups: HashMap<u64, Group>,
    classes: HashMap<ClassKey, usize>,
}

#[derive(Clone, Copy)]
struct Group {
    id: u64,
    timing: Timing,
}

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    None,
    /// The source's clock is kept.
    Cycles,
    /// Nanoseconds from this time.
    Nanos(Nanos),
}

impl Writer {
    pub fn new(folder: &Path, settings: Settings, material: &Material<'_>) -> Self {
        let count: usize = material.sources.iter().map(|(source, _)| source.streams.len()).sum();
        let packet_bytes = settings.packet_bytes.unwrap_or((PACKET_BUDGET / count.max(1)).clamp(4 << 10, 256 << 10));
        let (mut classes, mut streams, mut places) = (Classes::default(), Vec::new(), HashMap::default());
        let (mut folders, is_one_of_many) = (HashSet::default(), material.sources.len() > 1);
        for (index, &(source, shift)) in material.sources.iter().enumerate() {
            let name = unique(&mut folders, &source.info.path.file_name().unwrap_or_default().to_string_lossy());
            let name = format!("{index:0width$}-{name}", width = material.sources.len().ilog10() as usize + 1);
            let folder = if is_one_of_many { folder.join(name) } else { folder.into() };
            let (trace, mut names) = (Trace::new(folder, &settings, source, shift, is_one_of_many), HashSet::default());
            for (id, info) in (0..).zip(source.streams.iter().map(|stream| stream.info())) {
                let is_path = info.trace.format.starts_with("ctf");
                let name = if is_path { info.name.rsplit('/').next().unwrap_or_default() } else { &info.name };
                let path = trace.folder.join(unique(&mut names, name));
                places.insert(Arc::as_ptr(info).addr(), streams.len());
                streams.push(Mutex::new(Stream::new(path, index, id, trace.groups[&info.group], packet_bytes)));
            }
            classes.traces.push(trace);
            for &id in source.classes.iter().flatten() {
                let class = material.catalog.get(id);
                if classes.traces[index].groups.contains_key(&class.group) {
                    classes.plan(index, id, class);
                }
            }
        }
        let mut omissions = Omissions::default();
        if settings.dialect == Dialect::Early {
            omissions.add_environments(material, "");
        }
        let is_declared = material.sources.iter().all(|(source, _)| source.classes.is_some());
        Self { settings, classes: classes.into(), streams, places, is_declared, omissions }
    }

    fn place(&self, stream: &Arc<StreamInfo>) -> Option<usize> {
        self.places.get(&Arc::as_ptr(stream).addr()).copied()
    }
}

impl Trace {
    fn new(folder: PathBuf, settings: &Settings, source: &Source, shift: Nanos, is_one_of_many: bool) -> Self {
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
    fn known(&self, id: ClassId) -> Option<usize> {
        self.by_id.get(id.0 as usize).copied().flatten()
    }

    /// The index of a class's plan, which is made if there is none.
    fn plan(&mut self, trace: usize, id: ClassId, class: &EventClass) -> usize {
        let trace = &mut self.traces[trace];
        let stream = trace
            .groups
            .entry(class.group)
            .or_insert_with(|| Group { id: trace.blueprint.add_stream(None), timing: Timing::None })
            .id;
        let key = (class.group, class.name.clone(), class.kind, class.layout.clone(), class.log_level);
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

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        let (Some(place), id) = (self.place(&event.batch().stream), event.record().class) else { return Ok(()) };
        let (stream, classes) = (held(self.streams[place].get_mut()), held(self.classes.get_mut()));
        let plan = classes.known(id).unwrap_or_else(|| classes.plan(stream.trace, id, event.class()));
        stream.event(event, plan, classes, &self.settings)
    }

    /// Whoever is at the other end of an outlet may be watching, and wants the packets in time order.
    fn by_stream(&self) -> Option<&dyn StreamSink> {
        (self.is_declared && self.settings.outlet.is_none()).then_some(self)
    }

    fn loss(&mut self, stream: &Arc<StreamInfo>, note: &Note) -> Result<()> {
        if let Some(place) = self.place(stream) {
            held(self.streams[place].get_mut()).note(note);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Omissions> {
        let (classes, mut omissions) = (held(self.classes.into_inner()), self.omissions);
        for stream in self.streams {
            held(stream.into_inner()).finish(&classes, &self.settings, &mut omissions)?;
        }
        let is_named = classes.plans.len() <= 20;
        for Planned { plan, name, count, .. } in classes.plans {
            let (name, count) = (if is_named { format!("in `{name}`, ") } else { String::new() }, count.into_inner());
            plan.omitted.iter().for_each(|what| omissions.add(&format!("{name}{what}"), count));
        }
        for (index, trace) in classes.traces.iter().enumerate() {
            match &self.settings.outlet {
                Some(outlet) => outlet.metadata(index, trace.blueprint.metadata()),
                None => Appender(trace.folder.join("metadata")).append(&trace.blueprint.metadata()),
            }?;
        }
        Ok(omissions)
    }
}

impl StreamSink for Writer {
    fn batch(&self, batch: &Batch) -> Result<()> {
        let Some(place) = self.place(&batch.stream) else { return Ok(()) };
        let (mut stream, mut classes) = (held(self.streams[place].lock()), held(self.classes.read()));
        batch.before.iter().for_each(|note| stream.note(note));
        for record in &batch.records {
            let event = batch.event(record);
            let plan = if let Some(plan) = classes.known(record.class) {
                plan
            } else {
                drop(classes);
                let plan = held(self.classes.write()).plan(stream.trace, record.class, event.class());
                classes = held(self.classes.read());
                plan
            };
            stream.event(event, plan, &classes, &self.settings)?;
        }
        batch.after.iter().for_each(|note| stream.note(note));
        Ok(())
    }
}

/// A file name made from a name in the trace, which may be anything.
fn unique(taken: &mut HashSet<String>, name: &str) -> String {
    let plain: String =
        name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    let is_stray =
        plain.is_empty() || ["metadata", "readme"].iter().any(|start| plain.to_lowercase().starts_with(start));
    let plain = if is_stray { format!("stream_{plain}") } else { plain };
    let numbered = (taken.len()..).map(|number| format!("{plain}_{number}"));
    std::iter::once(plain.clone()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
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
