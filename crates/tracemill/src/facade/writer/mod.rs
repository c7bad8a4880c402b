//! Writing a program's own events, in any format.
//!
//! They wait in a sorter. At the end they go to a CTF trace in a temporary folder, and that is converted: so every
//! target takes them, with the same checks and warnings.

mod datum;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracemill_core::{
    Batch, Catalog, ClassId, Clock, Error, EventClass, Kind, Layout, Material, Member, Record, Result, Scan, Segments,
    Sink, Sorter, Source, Stream, StreamInfo, TraceInfo, Type,
};
use tracemill_ctf::Dialect;
use tracemill_ctf::write::{Settings, Writer};

pub use self::datum::Datum;
use self::datum::{Values, members};
use super::convert::ConvertOptions;
use super::formats::registry;
use super::schema::EventType;
use crate::engine::temporary;
use crate::{Outcome, Trace};

/// Events beyond this much wait in a temporary file.
const SORTED_BYTES: usize = 64 << 20;

/// Writes events that a program makes, in any format that [`Trace::convert`] writes. They may come in any order.
///
/// ```
/// use tracemill::{ConvertOptions, EventType, FieldType, Kind, NewEvent, Target, Trace, TraceWriter};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("queries");
/// let mut writer = TraceWriter::new(&path, ConvertOptions::new(Target::Ctf1))?;
/// let query = EventType::new("query", Kind::Span).field("sql", FieldType::Text).field("rows", FieldType::Unsigned(32));
/// let query = writer.declare(&query)?;
/// writer.write(query, NewEvent::at(5_000).lasting(700).thread(1, 2), &["select 1".into(), 1.into()])?;
/// writer.write(query, NewEvent::at(1_000).lasting(300).thread(1, 3), &["vacuum".into(), 0.into()])?;
/// writer.finish()?;
///
/// assert_eq!(Trace::open(&path)?.account(&Default::default())?.rows[0].sum, 1_000);
/// # Ok::<(), tracemill::Error>(())
/// ```
pub struct TraceWriter {
    path: PathBuf,
    options: ConvertOptions,
    types: Vec<Declared>,
    sorter: Sorter,
    bytes: Vec<u8>,
}

/// A type that was [declared](TraceWriter::declare) to a writer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EventTypeId(usize);

/// When and where an event happened.
#[derive(Debug, Clone, Copy)]
pub struct NewEvent {
    time: u64,
    duration: u64,
    pid: u32,
    tid: u64,
}

struct Declared {
    name: String,
    kind: Kind,
    /// Its own context, with the duration of a whole span first.
    context: Vec<Member>,
    fields: Vec<Member>,
}

/// An event as it waits to be sorted.
#[derive(Serialize, Deserialize)]
struct Waiting {
    class: u32,
    time: u64,
    values: Values,
}

/// What the CTF writer takes the events to come from.
struct Origin(Arc<StreamInfo>);

impl NewEvent {
    /// At so many nanoseconds from the clock's origin, in thread 1 of process 1.
    pub fn at(time: u64) -> Self {
        Self { time, duration: 0, pid: 1, tid: 1 }
    }

    /// For a [`Kind::Span`], its duration in nanoseconds.
    pub fn lasting(self, duration: u64) -> Self {
        Self { duration, ..self }
    }

    /// In this process and thread.
    pub fn thread(self, pid: u32, tid: u64) -> Self {
        Self { pid, tid, ..self }
    }
}

impl TraceWriter {
    /// Nothing appears at `path` before [`finish`](Self::finish).
    pub fn new(path: impl AsRef<Path>, options: ConvertOptions) -> Result<Self> {
        options.checked_settings(&registry())?;
        let path = path.as_ref().to_owned();
        Ok(Self { path, options, types: Vec::new(), sorter: Sorter::new(SORTED_BYTES), bytes: Vec::new() })
    }

    /// Adds a type of event. A [`Kind::Begin`] and a [`Kind::End`] of one name are the halves of a span. Variants and
    /// numbers of more than 64 bits cannot be written.
    pub fn declare(&mut self, event: &EventType) -> Result<EventTypeId> {
        let wrong = |cause| Error::usage(format_args!("`{}` cannot be declared: {cause}", event.name));
        let mut context = members(&event.context).map_err(wrong)?;
        if let Some(key) = context.iter().find(|member| ["pid", "tid", "dur"].contains(&&*member.name)) {
            return Err(wrong(format!("`{}` is given with each event, and is no member of the context", key.name)));
        }
        if event.kind == Kind::Span {
            context.insert(0, Member::new("dur", Type::unsigned(64)));
        }
        let fields = members(&event.fields).map_err(wrong)?;
        self.types.push(Declared { name: event.name.clone(), kind: event.kind, context, fields });
        Ok(EventTypeId(self.types.len() - 1))
    }

    /// Adds an event, with a value for each member of its type's context and then for each field.
    pub fn write(&mut self, id: EventTypeId, event: NewEvent, values: &[Datum<'_>]) -> Result<()> {
        let declared = self.types.get(id.0).ok_or_else(|| Error::usage("the type was declared to another writer"))?;
        let wrong = |cause| Error::usage(format_args!("an event `{}` cannot be written: {cause}", declared.name));
        let mut stored = Values { slots: vec![event.pid.into(), event.tid], bytes: Vec::new() };
        let is_whole = declared.kind == Kind::Span;
        if is_whole {
            stored.slots.push(event.duration);
        } else if event.duration > 0 {
            return Err(wrong("only a whole span has a duration".into()));
        }
        let members: Vec<_> = declared.context.iter().skip(is_whole.into()).chain(&declared.fields).collect();
        stored.add_members(&members, values).map_err(wrong)?;

        self.bytes.clear();
        let waiting = Waiting { class: id.0 as u32, time: event.time, values: stored };
        postcard::to_io(&waiting, &mut self.bytes).map_err(Error::new)?;
        // Of whole spans that start together, the longer encloses the other.
        self.sorter.push((event.time, if is_whole { u64::MAX - event.duration } else { u64::MAX }), &self.bytes);
        Ok(self.sorter.release(Some(0))?)
    }

    /// Writes the output, and says what its format could not hold.
    pub fn finish(mut self) -> Result<Outcome> {
        let folder = temporary::Folder::new()?;
        let sorted = folder.path().join("events");
        self.write_sorted(&sorted)?;
        Trace::open(sorted)?.convert(&self.path, &self.options)
    }

    fn write_sorted(&mut self, path: &Path) -> Result<()> {
        let has_kinds = self.types.iter().any(|declared| declared.kind != Kind::Instant);
        let trace = Arc::new(TraceInfo { has_kinds, ..TraceInfo::default() });
        let catalog = Arc::new(Catalog::default());
        let thread: Arc<[_]> = [Member::new("pid", Type::unsigned(32)), Member::new("tid", Type::unsigned(64))].into();
        let class = |Declared { name, kind, context, fields }: &Declared| {
            let context = (!context.is_empty()).then(|| context[..].into());
            let layout = Layout::new([None, Some(thread.clone()), context, Some(fields[..].into())]);
            catalog.add(EventClass::new(&trace, name, *kind, Arc::new(layout)))
        };
        let classes = Some(self.types.iter().map(class).collect());
        let clock = Some(Clock::nanoseconds("default"));
        let stream = Arc::new(StreamInfo {
            name: "stream".into(),
            path: path.into(),
            trace: trace.clone(),
            clock,
            group: 0,
            size: 0,
        });
        let source = Source { info: trace, streams: vec![Arc::new(Origin(stream.clone()))], classes };
        let settings = Settings { dialect: Dialect::Ctf2, ..Settings::default() };
        let mut writer =
            Box::new(Writer::new(path, settings, &Material { catalog: &catalog, sources: vec![(&source, 0)] }));

        let mut batch = Batch::new(catalog.clone(), stream);
        self.sorter.release(None)?;
        self.bytes.clear();
        while self.sorter.pop(&mut self.bytes)? {
            let Waiting { class, time, values } = postcard::from_bytes(&self.bytes).map_err(Error::new)?;
            self.bytes.clear();
            batch.clear();
            batch.slots = values.slots;
            batch.bytes = values.bytes;
            batch.records.push(Record { nanos: time, cycles: time, class: ClassId(class), slot: 0, shared: 0 });
            writer.event(batch.event(&batch.records[0]))?;
        }
        writer.finish().map(drop)
    }
}

impl Stream for Origin {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.0
    }

    fn segments(self: Arc<Self>, _: Arc<Scan>) -> Segments {
        Box::new(std::iter::empty())
    }
}
