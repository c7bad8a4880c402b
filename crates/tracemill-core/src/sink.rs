//! The trait through which a format is written.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use crate::{Batch, Catalog, Error, Event, Nanos, Note, Record, Result, Source, SourceId, StreamId};

/// A writer of some format. It gets the events of all streams, merged in time order.
pub trait Sink: Send {
    fn event(&mut self, event: Event<'_>) -> Result<()>;

    /// The same sink, if it can as well take streams side by side, which spares the merge.
    fn by_stream(&self) -> Option<&dyn StreamSink> {
        None
    }

    /// Whether the format keeps the spans of these sources only if it is told of them. It then gets
    /// [`placed`](Self::placed) events alone.
    fn needs_placements(&self) -> bool {
        false
    }

    /// Whether its readers take every span for a call, whose end also ends the spans within it.
    fn has_calls_only(&self) -> bool {
        false
    }

    /// An event, with what the analysis knows of it.
    fn placed(&mut self, event: Event<'_>, _placement: &Placement<'_>) -> Result<()> {
        self.event(event)
    }

    /// The tracer lost data at this point of `stream`.
    fn loss(&mut self, stream: StreamId, note: &Note) -> Result<()>;

    /// The stretch of `stream` in which that loss happened ends here.
    fn loss_end(&mut self, _stream: StreamId) {}

    /// Completes the output, and says what it could not hold.
    fn finish(self: Box<Self>) -> Result<Omissions>;
}

/// Where an event belongs, for a format in which spans can only nest on numbered threads.
pub struct Placement<'a> {
    /// Differs for each thread, and for each further track that has spans.
    pub track: u32,
    /// The ids of the track's thread, as far as they are known.
    pub pid: Option<u64>,
    pub tid: Option<u64>,
    /// If the event begins or ends a span: [`Kind::Begin`](crate::Kind::Begin) or `End`, and the span's name.
    pub half: Option<(crate::Kind, &'a str)>,
}

/// A sink that several threads feed at once, each with other streams.
pub trait StreamSink: Sync {
    /// A stream's next events, and the notes around them.
    fn batch(&self, batch: &Batch) -> Result<()>;

    /// Does the work on some consecutive events that needs nothing before them, so that one stream can have several
    /// threads. Writing the results in order, with the [notes](Self::note) between them, equals giving whole batches.
    fn prepare(&self, batch: &Batch, records: &[Record]) -> Box<dyn Prepared + '_>;

    fn note(&self, stream: StreamId, note: &Note);
}

/// Events that are ready to be written.
pub trait Prepared: Send {
    /// The events are those that were prepared.
    fn write(self: Box<Self>, batch: &Batch, records: &[Record]) -> Result<()>;
}

/// What a sink is about to be given.
pub struct Material<'a> {
    pub catalog: &'a Catalog,
    /// Each trace, and what is added to its times.
    pub sources: Vec<(&'a Source, Nanos)>,
}

impl Material<'_> {
    /// Whether every source is of one of these formats.
    pub fn is_all(&self, formats: &[&str]) -> bool {
        self.sources.iter().all(|(source, _)| formats.contains(&source.info.format))
    }
}

/// Numbers for the threads of all traces, in a format whose ids are narrow or that needs one where a trace has none.
#[derive(Default)]
pub struct ThreadIds {
    given: foldhash::HashMap<ThreadKey, u64>,
    /// Each process and id.
    taken: foldhash::HashSet<(u64, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
enum ThreadKey {
    Track {
        track: u32,
        process: u64,
    },
    Recorded {
        source: SourceId,
        pid: Option<u64>,
        tid: Option<u64>,
        /// Where the ids alone do not tell threads apart.
        stream: Option<StreamId>,
    },
}

impl ThreadIds {
    /// The thread's own id if that is at most `most` and is free in `process`; otherwise one that is.
    pub fn get(
        &mut self,
        event: Event<'_>,
        placement: Option<&Placement<'_>>,
        process: u64,
        most: u64,
        omissions: &mut Omissions,
    ) -> u64 {
        let batch = event.batch();
        let tid = placement.map_or_else(|| event.tid(), |placement| placement.tid);
        let key = match placement {
            Some(placement) => ThreadKey::Track { track: placement.track, process },
            None => {
                let is_own_thread =
                    tid.is_none() || batch.stream.trace.stream_per_thread || event.class().layout.keys.host.is_some();
                let stream = is_own_thread.then_some(batch.stream_id);
                ThreadKey::Recorded { source: batch.source_id, pid: event.pid(), tid, stream }
            }
        };
        *self.given.entry(key).or_insert_with(|| {
            let own = tid.filter(|&tid| tid <= most);
            let mut candidates = own.into_iter().chain(self.taken.len() as u64 % most + 1..=most);
            let id = candidates.find(|&id| self.taken.insert((process, id))).unwrap_or(0);
            let is_renumbered = tid.is_some_and(|tid| tid != id);
            omissions.add("thread ids that are too large or not unique, which are renumbered", is_renumbered.into());
            id
        })
    }
}

/// An event's duration, context and fields as one line, for a format that has no typed fields.
pub fn summary(event: Event<'_>) -> String {
    let duration = event.dur().map(|dur| format!(" dur={dur}"));
    let fields = event.context().chain(event.fields()).map(|(name, value)| format!(" {name}={value}"));
    std::iter::once(event.name().to_owned()).chain(duration).chain(fields).collect()
}

/// What a target format could not hold, and how many times.
#[derive(Debug, Default)]
pub struct Omissions {
    counts: BTreeMap<String, u64>,
    /// Whatever else the user should know.
    pub remarks: Vec<Note>,
}

impl Omissions {
    /// Past this many kinds, the rest are counted together.
    const KINDS: usize = 200;

    #[inline]
    pub fn add(&mut self, what: &str, count: u64) {
        if count > 0 {
            let what = if self.counts.len() < Self::KINDS || self.counts.contains_key(what) {
                what
            } else {
                "further omissions"
            };
            match self.counts.get_mut(what) {
                Some(sum) => *sum = sum.saturating_add(count),
                None => {
                    self.counts.insert(what.into(), count);
                }
            }
        }
    }

    /// The time as an unsigned number, which a time before the origin cannot be.
    pub fn unsigned_time(&mut self, time: Option<Nanos>) -> u64 {
        time.and_then(|time| time.try_into().ok()).unwrap_or_else(|| {
            self.add(
                if time.is_some() { "times out of range, written as 0" } else { "the absence of a time, written as 0" },
                1,
            );
            0
        })
    }

    /// Counts the environments of traces that are not in this format.
    pub fn add_environments(&mut self, material: &Material<'_>, format: &str) {
        let foreign = material.sources.iter().filter(|(source, _)| source.info.format != format);
        self.add("entries of the trace's environment", foreign.map(|(source, _)| source.info.env.len() as u64).sum());
    }

    /// Counts a tracer's loss that the target has no place for.
    pub fn add_loss(&mut self, note: &Note) {
        self.add("the tracer's count of lost events", note.lost_events);
        self.add("the tracer's count of lost packets", note.lost_packets);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.counts.iter().map(|(what, count)| (what.as_str(), *count))
    }
}

/// A file that is opened for each write, so that thousands can be written under a low limit on descriptors.
pub struct Appender(pub PathBuf);

impl Appender {
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let open = || OpenOptions::new().create(true).append(true).open(&self.0);
        let file = open().or_else(|_| self.0.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| open()));
        file.and_then(|mut file| file.write_all(bytes)).map_err(|error| Error::file(&self.0, error))
    }
}
