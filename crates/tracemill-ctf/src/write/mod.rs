//! Writes events of any format as CTF, in any dialect: a folder for each trace, and a file for each stream.

mod blueprint;
mod encode;
mod file;
mod lift;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracemill_core::{
    Appender, Batch, ClassId, Clock, Event, EventClass, Kind, Layout, Material, Nanos, Note, Omissions, Result,
    Rounding, Sink, Source, StreamInfo,
};

pub use self::blueprint::{Blueprint, EventPlan, Head};
use self::file::StreamFile;
use crate::codec::{Checksum, Compression};
use crate::model::Dialect;

/// The packets that are being filled take about this much memory together.
const PACKET_BUDGET: usize = 16 << 20;
/// How many files a stream whose clock steps back is split into, at most.
const MAX_SPLITS: usize = 64;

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

    /// `discarded_at` is where the packet has its count of discarded events.
    fn packet(&self, trace: usize, stream: u64, bytes: &[u8], events: u64, discarded_at: usize) -> Result<()>;
}

pub struct Writer {
    settings: Settings,
    packet_bytes: usize,
    traces: Vec<Trace>,
    streams: Vec<Stream>,
    /// Indices of `streams`, by the address of the stream's description.
    places: HashMap<usize, usize>,
    plans: Vec<Planned>,
    by_id: Vec<Option<usize>>,
    omissions: Omissions,
}

/// A class of the output.
struct Planned {
    plan: EventPlan,
    name: String,
    /// Its group in the source.
    group: u64,
    /// How many events it has had.
    count: u64,
}

/// Group, name, kind, layout and log level.
type ClassKey = (u64, String, Kind, Arc<Layout>, Option<i64>);

struct Trace {
    folder: PathBuf,
    blueprint: Blueprint,
    /// By the source's group.
    groups: HashMap<u64, Group>,
    classes: HashMap<ClassKey, usize>,
    names: HashSet<String>,
    next_stream: u64,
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

struct Stream {
    trace: usize,
    group: Group,
    name: String,
    /// More than one if the clock steps back.
    files: Vec<StreamFile>,
}

impl Writer {
    pub fn new(folder: &Path, settings: Settings, material: &Material<'_>) -> Self {
        let count: usize = material.sources.iter().map(|(source, _)| source.streams.len()).sum();
        let packet_bytes = settings.packet_bytes.unwrap_or((PACKET_BUDGET / count.max(1)).clamp(4 << 10, 256 << 10));
        let (traces, streams, places, plans, by_id, omissions) = Default::default();
        let mut writer = Self { settings, packet_bytes, traces, streams, places, plans, by_id, omissions };
        if writer.settings.dialect == Dialect::Early {
            writer.omissions.add_environments(material, "");
        }
        let (mut folders, is_one_of_many) = (HashSet::default(), material.sources.len() > 1);
        for (index, &(source, shift)) in material.sources.iter().enumerate() {
            let name = unique(&mut folders, &source.info.path.file_name().unwrap_or_default().to_string_lossy());
            let name = format!("{index:0width$}-{name}", width = material.sources.len().ilog10() as usize + 1);
            writer.add_trace(
                if is_one_of_many { folder.join(name) } else { folder.into() },
                source,
                shift,
                is_one_of_many,
            );
            for &id in source
                .classes
                .iter()
                .flatten()
                .filter(|&&id| writer.traces[index].groups.contains_key(&material.catalog.get(id).group))
                .collect::<Vec<_>>()
            {
                writer.plan(index, id, material.catalog.get(id));
            }
        }
        writer
    }

    fn add_trace(&mut self, folder: PathBuf, source: &Source, shift: Nanos, is_one_of_many: bool) {
        let digest =
            self.settings.checksum.and_then(|sum| [Some(16), Some(blueprint::DIGEST_BYTES), None][sum as usize - 1]);
        let blueprint = Blueprint::new(self.settings.dialect, source.info.uuid, &source.info.env, digest);
        let (groups, classes, names) = Default::default();
        let mut trace = Trace { folder, blueprint, groups, classes, names, next_stream: 0 };
        trace.names.insert("metadata".into());
        for info in source.streams.iter().map(|stream| stream.info()) {
            let group = *trace.groups.entry(info.group).or_insert_with(|| {
                let clocks = source.streams.iter().map(|s| s.info()).filter(|other| other.group == info.group);
                let (clock, timing) =
                    timing(self.settings.dialect, &clocks.filter_map(|s| s.clock.as_ref()).collect::<Vec<_>>(), shift);
                // babeltrace2 merges only traces whose clocks say that they can be compared.
                let clock = clock.map(|clock| Clock { unix_epoch: clock.unix_epoch || is_one_of_many, ..clock });
                Group { id: trace.blueprint.add_stream(clock), timing }
            });
            let name = if info.trace.format.starts_with("ctf") {
                info.name.rsplit('/').next().unwrap_or_default()
            } else {
                &info.name
            };
            let mut stream = Stream { trace: self.traces.len(), group, name: name.into(), files: Vec::new() };
            stream.files.push(trace.new_file(&stream));
            self.places.insert(Arc::as_ptr(info).addr(), self.streams.len());
            self.streams.push(stream);
        }
        self.traces.push(trace);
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
            self.plans.push(Planned { plan, name: class.name.clone(), group: class.group, count: 0 });
            self.plans.len() - 1
        });
        if !id.is_transient() {
            self.by_id.resize(self.by_id.len().max(id.0 as usize + 1), None);
            self.by_id[id.0 as usize] = Some(index);
        }
        index
    }

    fn place(&self, stream: &Arc<StreamInfo>) -> Option<usize> {
        self.places.get(&Arc::as_ptr(stream).addr()).copied()
    }

    /// Adds an event to the stream at `place`.
    #[inline(always)]
    fn add(&mut self, place: usize, event: Event<'_>) -> Result<()> {
        let id = event.record().class;
        let known = self.by_id.get(id.0 as usize).copied().flatten();
        let plan = known.unwrap_or_else(|| self.plan(self.streams[place].trace, id, event.class()));
        let stream = &mut self.streams[place];
        let (Planned { plan, group, count, .. }, trace) = (&mut self.plans[plan], &mut self.traces[stream.trace]);
        *count += 1;
        let time = match stream.group.timing {
            Timing::None => 0,
            Timing::Cycles => event.record().cycles,
            Timing::Nanos(origin) => self.omissions.unsigned_time(event.ts().map(|time| time - origin)),
        };
        let is_own = known.is_some() && *group == event.batch().stream.group;
        let group = if is_own { stream.group } else { trace.groups[&*group] };
        let mut index = stream.files.iter().position(|file| file.last <= time && file.head.stream_class == group.id);
        if index.is_none() {
            // babeltrace2 refuses a stream whose clock steps back, but merges several that do not.
            let may_split =
                matches!(self.settings.dialect, Dialect::Ctf1 | Dialect::Ctf2) && stream.files.len() < MAX_SPLITS;
            index = stream.files.iter().position(|file| !may_split && file.head.stream_class == group.id);
        }
        let index = index.unwrap_or_else(|| {
            self.omissions.add("a stream's own order where its clock steps back, for it is split there", 1);
            stream.files.push(trace.new_file(&Stream {
                group,
                name: stream.name.clone(),
                files: Vec::new(),
                ..*stream
            }));
            stream.files.len() - 1
        });
        stream.files[index].event(event, plan, time, self.packet_bytes, &trace.blueprint, &self.settings)
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.place(&event.batch().stream).map_or(Ok(()), |place| self.add(place, event))
    }

    fn events(&mut self, batch: &Batch) -> Result<()> {
        let Some(place) = self.place(&batch.stream) else { return Ok(()) };
        batch.records.iter().try_for_each(|record| self.add(place, batch.event(record)))
    }

    /// Whoever is at the other end of an outlet may be watching, and wants the packets in time order.
    fn takes_streams(&self) -> bool {
        self.settings.outlet.is_none()
    }

    fn loss(&mut self, stream: &Arc<StreamInfo>, note: &Note) -> Result<()> {
        let Some(place) = self.place(stream) else { return Ok(()) };
        self.streams[place].files[0].lose(note.lost_events, note.lost_packets);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        for stream in &mut self.streams {
            for file in &mut stream.files {
                let cut = file.finish(&self.traces[stream.trace].blueprint, &self.settings, &mut self.omissions)?;
                self.omissions.add("the rest of strings that hold a NUL", cut);
            }
        }
        for Planned { plan, name, count, .. } in &self.plans {
            let name = if self.plans.len() > 20 { String::new() } else { format!("in `{name}`, ") };
            plan.omitted.iter().for_each(|what| self.omissions.add(&format!("{name}{what}"), *count));
        }
        for (index, trace) in self.traces.iter().enumerate() {
            match &self.settings.outlet {
                Some(outlet) => outlet.metadata(index, trace.blueprint.metadata()),
                None => Appender(trace.folder.join("metadata")).append(&trace.blueprint.metadata()),
            }?;
        }
        Ok(self.omissions)
    }
}

impl Trace {
    fn new_file(&mut self, stream: &Stream) -> StreamFile {
        let times = (stream.group.timing != Timing::None).then_some((0, 0));
        self.next_stream += 1;
        let head = Head { stream_class: stream.group.id, stream: self.next_stream - 1, times, ..Head::default() };
        StreamFile::new(self.folder.join(unique(&mut self.names, &stream.name)), stream.trace, head)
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
