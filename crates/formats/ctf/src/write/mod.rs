//! Writes events of any format as CTF, in any dialect: a folder for each trace, and a file for each stream.
//!
//! `lift` gives the source's types a layout, and `blueprint` gathers them into a trace class. `classes` keeps
//! one for each trace. `stream` deals events out to files, `file` cuts them into packets, and `encode` stores their
//! values. `by_stream` does that for each stream apart, and `ahead` lets several threads share one stream.

mod ahead;
mod blueprint;
mod by_stream;
mod classes;
mod encode;
mod file;
mod lift;
mod settings;
mod stream;

use std::path::Path;
use std::sync::{Mutex, RwLock};

use foldhash::HashSet;
use tracemill_core::{
    Appender, Batch, Event, Material, Note, Omissions, Record, Result, Sink, StreamId, StreamSink, held,
};

use self::classes::{Classes, Planned, Timing, Trace};
pub use self::settings::{FinishedPacket, Outlet, Settings};
use self::stream::Stream;
use crate::metadata::model::Dialect;

/// The packets that are being filled take about this much memory together.
const PACKET_BUDGET: usize = 16 << 20;

pub struct Writer {
    settings: Settings,
    classes: RwLock<Classes>,
    /// By [`StreamId`].
    streams: Vec<Mutex<Stream>>,
    timings: Vec<Timing>,
    /// Whether all classes are known from the start, so that their ids do not depend on the order of events.
    is_declared: bool,
    omissions: Omissions,
}

impl Writer {
    pub fn new(folder: &Path, settings: Settings, material: &Material<'_>) -> Self {
        let count: usize = material.sources.iter().map(|(source, _)| source.streams.len()).sum();
        let packet_bytes = settings.packet_bytes.unwrap_or((PACKET_BUDGET / count.max(1)).clamp(4 << 10, 256 << 10));
        let mut classes = Classes::default();
        let mut streams = Vec::new();
        let mut timings = Vec::new();
        let mut folders = HashSet::default();
        let is_one_of_many = material.sources.len() > 1;
        for (index, &(source, shift)) in material.sources.iter().enumerate() {
            let name = unique(&mut folders, &source.info.path.file_name().unwrap_or_default().to_string_lossy());
            let name = format!("{index:0width$}-{name}", width = material.sources.len().ilog10() as usize + 1);
            let folder = if is_one_of_many { folder.join(name) } else { folder.into() };
            let trace = Trace::new(folder, &settings, source, shift, is_one_of_many);
            let mut names = HashSet::default();
            for (id, info) in (0..).zip(source.streams.iter().map(|stream| stream.info())) {
                let is_path = info.trace.format.starts_with("ctf");
                let name = if is_path { info.name.rsplit('/').next().unwrap_or_default() } else { &info.name };
                let path = trace.folder.join(unique(&mut names, name));
                streams.push(Mutex::new(Stream::new(path, index, id, trace.groups[&info.group], packet_bytes)));
                timings.push(trace.groups[&info.group].timing);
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
        Self { settings, classes: classes.into(), streams, timings, is_declared, omissions }
    }

    /// Writes consecutive events of a batch to their stream.
    fn write(&self, stream: &mut Stream, batch: &Batch, records: &[Record]) -> Result<()> {
        let mut classes = held(self.classes.read());
        for record in records {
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
        Ok(())
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        let id = event.record().class;
        let stream = held(self.streams[event.batch().stream_id.index()].get_mut());
        let classes = held(self.classes.get_mut());
        let plan = classes.known(id).unwrap_or_else(|| classes.plan(stream.trace, id, event.class()));
        stream.event(event, plan, classes, &self.settings)
    }

    /// Whoever is at the other end of an outlet may be watching, and wants the packets in time order.
    fn by_stream(&self) -> Option<&dyn StreamSink> {
        (self.is_declared && self.settings.outlet.is_none()).then_some(self)
    }

    fn loss(&mut self, stream: StreamId, note: &Note) -> Result<()> {
        held(self.streams[stream.index()].get_mut()).note(note);
        Ok(())
    }

    fn loss_end(&mut self, stream: StreamId) {
        held(self.streams[stream.index()].get_mut()).end_loss();
    }

    fn finish(self: Box<Self>) -> Result<Omissions> {
        let classes = held(self.classes.into_inner());
        let mut omissions = self.omissions;
        for stream in self.streams {
            held(stream.into_inner()).finish(&classes, &self.settings, &mut omissions)?;
        }
        let is_named = classes.plans.len() <= 20;
        for Planned { plan, name, count, .. } in classes.plans {
            let name = if is_named { format!("in `{name}`, ") } else { String::new() };
            let count = count.into_inner();
            for what in &plan.omitted {
                omissions.add(&format!("{name}{what}"), count);
            }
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
