//! Open traces, merged into one timeline.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{
    Catalog, EventClass, Material, Nanos, Note, Position, Source, SourceId, Stream, StreamId, StreamInfo,
};

use super::archive::Unpacked;
use super::control::JobControl;
use super::options::Options;
use super::select::Criteria;

/// Traces of any formats as one timeline, perhaps narrowed by a [`Selection`](crate::Selection). Cloning is cheap.
#[derive(Clone)]
pub struct Trace {
    pub(crate) opened: Arc<Opened>,
    pub(crate) criteria: Arc<Criteria>,
    pub(crate) options: Arc<Options>,
}

pub(crate) struct Opened {
    pub paths: Vec<PathBuf>,
    pub catalog: Arc<Catalog>,
    /// By [`SourceId`].
    pub sources: Vec<Source>,
    /// By [`SourceId`]: what is added to the source's times.
    pub shifts: Vec<Nanos>,
    /// By [`StreamId`].
    pub streams: Vec<OpenStream>,
    /// The order that settles ties between events at the same time.
    pub merge_order: Vec<StreamId>,
    /// What opening found.
    pub notes: Vec<Note>,
    pub unpacked: Unpacked,
}

pub(crate) struct OpenStream {
    pub id: StreamId,
    pub source: SourceId,
    pub shift: Nanos,
    pub reader: Arc<dyn Stream>,
}

impl Trace {
    /// The same trace and selection, whose jobs report to `control` and stop when it is cancelled.
    pub fn controlled_by(&self, control: &JobControl) -> Self {
        self.with_options(Options { control: Some(control.clone()), ..self.options().clone() })
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn with_options(&self, options: Options) -> Self {
        Self { options: Arc::new(options), ..self.clone() }
    }

    pub(crate) fn with_criteria(&self, criteria: Criteria) -> Self {
        Self { criteria: Arc::new(criteria), ..self.clone() }
    }

    /// For a preliminary reading, whose notes the job proper will report.
    pub(crate) fn quiet(&self) -> Self {
        self.with_options(self.options.quiet())
    }

    /// With nothing left out.
    pub(crate) fn whole(&self) -> Self {
        self.with_criteria(Criteria::default())
    }

    /// All events of these streams alone.
    pub(crate) fn only_streams(&self, streams: impl Iterator<Item = StreamId>) -> Self {
        let parts = Some(streams.map(|stream| (stream, Position::WHOLE)).collect());
        self.with_criteria(Criteria { parts, ..Criteria::default() })
    }
}

impl Opened {
    pub fn new(catalog: Arc<Catalog>, sources: Vec<Source>, shifts: Vec<Nanos>) -> Self {
        let mut streams = Vec::new();
        for ((source, &shift), index) in sources.iter().zip(&shifts).zip(0..) {
            for reader in &source.streams {
                let id = StreamId(streams.len() as u32);
                streams.push(OpenStream { id, source: SourceId(index), shift, reader: reader.clone() });
            }
        }
        // babeltrace2's order: traces with a UUID first, by UUID and then by name. Sources order their own streams.
        let mut merge_order: Vec<_> = streams.iter().map(|stream| stream.id).collect();
        merge_order.sort_by_key(|id| {
            let trace = &sources[streams[id.index()].source.index()].info;
            (trace.uuid.is_none(), trace.uuid, &trace.name)
        });
        let unpacked = Unpacked::default();
        Self { paths: Vec::new(), catalog, sources, shifts, streams, merge_order, notes: Vec::new(), unpacked }
    }

    pub fn stream(&self, id: StreamId) -> &OpenStream {
        &self.streams[id.index()]
    }

    pub fn source(&self, id: SourceId) -> &Source {
        &self.sources[id.index()]
    }

    /// The classes that a source's metadata declares.
    pub fn declared<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a EventClass> {
        source.classes.iter().flatten().map(|&id| self.catalog.get(id))
    }

    pub fn has_side_band(&self) -> bool {
        self.streams.iter().any(|stream| stream.reader.is_side_band())
    }

    pub fn material(&self) -> Material<'_> {
        Material { catalog: &self.catalog, sources: self.sources.iter().zip(self.shifts.iter().copied()).collect() }
    }

    /// By [`StreamId`], a name that no other stream has.
    pub fn distinct_stream_names(&self) -> Vec<String> {
        let mut bearers: HashMap<&str, usize> = HashMap::default();
        for stream in &self.streams {
            *bearers.entry(&stream.info().name).or_default() += 1;
        }
        let mut given: HashMap<String, usize> = HashMap::default();
        let mut names = Vec::new();
        for stream in self.streams.iter().map(OpenStream::info) {
            let mut name = stream.name.clone();
            if bearers[name.as_str()] > 1 {
                name = format!("{name} ({})", self.unpacked.shown(&stream.trace.path).display());
            }
            // Even one trace can repeat a name, as an XRay log does where two processes have the same thread id.
            let count = given.entry(name.clone()).or_default();
            *count += 1;
            if *count > 1 {
                name = format!("{name} #{count}");
            }
            names.push(name);
        }
        names
    }
}

impl OpenStream {
    pub fn info(&self) -> &Arc<StreamInfo> {
        self.reader.info()
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Trace").field(&self.opened.paths).finish()
    }
}
