//! Open traces, merged into one timeline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracemill_core::{Catalog, Error, Nanos, Note, Opening, Result, Source, Stream};

use crate::engine::archive::Unpacked;
use crate::engine::discover::Discovery;
use crate::engine::options::read_key;
use crate::engine::scan::{Job, Needs};
use crate::engine::select::Criteria;
use crate::formats::FORMATS;
use crate::{Events, Options, Outcome, Selection};

/// Traces of any formats as one timeline, perhaps narrowed by a [`Selection`]. Cloning is cheap.
#[derive(Clone)]
pub struct Trace {
    pub(crate) opened: Arc<Opened>,
    pub(crate) criteria: Arc<Criteria>,
}

pub(crate) struct Opened {
    pub options: Options,
    pub paths: Vec<PathBuf>,
    pub catalog: Arc<Catalog>,
    pub sources: Vec<Source>,
    /// All streams, in the order that settles ties.
    pub lanes: Vec<Lane>,
    /// What opening found.
    pub notes: Vec<Note>,
    pub unpacked: Unpacked,
}

pub(crate) struct Lane {
    pub stream: Arc<dyn Stream>,
    /// The index of its source.
    pub source: usize,
    pub shift: Nanos,
}

impl Trace {
    /// Opens a trace, a folder to search for traces, or an archive, with the default [`Options`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open([path])
    }

    /// The same traces with only the selected events; any earlier selection is replaced.
    pub fn select(&self, selection: &Selection) -> Result<Self> {
        Ok(Self { opened: self.opened.clone(), criteria: Arc::new(Criteria::new(selection, &self.whole(), true)?) })
    }

    /// Reads the events in time order.
    pub fn events(&self) -> Events {
        Events::new(Job::new(self, Needs::ORDERED))
    }

    /// Decodes every field of every event, on all threads and in no order.
    pub fn check(&self) -> Result<Outcome> {
        Ok(Job::new(self, Needs::VALUES).fold(|| (), |(), _, _| Ok(()))?.1)
    }

    /// The text of each CTF trace's metadata, out of its packets.
    pub fn metadata_text(&self) -> Result<String> {
        self.opened
            .sources
            .iter()
            .filter_map(|source| source.info.metadata.as_deref())
            .map(tracemill_ctf::metadata_text)
            .collect()
    }

    pub(crate) fn whole(&self) -> Self {
        Self { opened: self.opened.clone(), criteria: Arc::default() }
    }

    /// The same selection of these streams alone.
    pub(crate) fn only_lanes(&self, lanes: &[usize]) -> Self {
        let parts = Some(lanes.iter().map(|&lane| (lane, 0..usize::MAX)).collect());
        Self { opened: self.opened.clone(), criteria: Arc::new(self.criteria.with_parts(parts)) }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.opened.options
    }

    pub(crate) fn open_with(options: &Options, paths: &[PathBuf], growing: bool) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::usage("no trace was given"));
        }
        let Discovery { mut found, notes, unpacked, .. } = Discovery::run(options, paths)?;
        let mut opening = Opening {
            growing,
            instr_map: options.instr_map.clone(),
            key: options.key_file.as_deref().map(read_key).transpose()?,
            metadata: options.metadata.clone(),
            notes,
            ..Opening::default()
        };
        let mut shifts = Vec::new();
        found.sort_by_key(|(format, shift, _)| (*format, *shift));
        for group in found.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            FORMATS[group[0].0].open(&group.iter().map(|(.., found)| found.clone()).collect::<Vec<_>>(), &mut opening);
            shifts.resize(opening.sources.len(), group[0].1);
        }
        let Opening { catalog, sources, mut notes, failures, .. } = opening;
        for (path, error) in failures {
            let error = unpacked.reword(error);
            if sources.is_empty() || options.strict {
                return Err(error);
            }
            notes.push(
                Note::damage(&path, 0, 0, error.to_string().replace("\n ", ""))
                    .advise("This trace is left out; the others are read."),
            );
        }
        if !options.correlate && options.shifts.is_empty() {
            notes.extend(incomparable_times(&sources));
        }
        notes.iter_mut().for_each(|note| note.path = unpacked.shown(&note.path));
        if let Some(breach) = notes.iter().find(|note| options.strict && note.is_breach()) {
            return Err(breach.to_error());
        }

        let mut lanes = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            lanes.extend(source.streams.iter().map(|stream| Lane {
                stream: stream.clone(),
                source: index,
                shift: shifts[index],
            }));
        }
        // babeltrace2's order: traces with a UUID first, by UUID and then by name. Sources order their own streams.
        lanes.sort_by_key(|lane| {
            let trace = &sources[lane.source].info;
            (trace.uuid.is_none(), trace.uuid, &trace.name)
        });
        let opened =
            Opened { options: options.clone(), paths: paths.to_vec(), catalog, sources, lanes, notes, unpacked };
        Ok(Self { opened: Arc::new(opened), criteria: Arc::default() })
    }
}

impl Opened {
    /// For each source, what is added to its times.
    pub fn shifts(&self) -> Vec<Nanos> {
        let mut shifts = vec![0; self.sources.len()];
        for lane in &self.lanes {
            shifts[lane.source] = lane.shift;
        }
        shifts
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Trace").field(&self.opened.paths).finish()
    }
}

fn incomparable_times(sources: &[Source]) -> Option<Note> {
    let mut clocks =
        sources.iter().filter_map(|source| Some((&source.info.path, source.streams.first()?.info().clock.as_ref())));
    let (first_path, first) = clocks.next()?;
    clocks.find_map(|(path, clock)| {
        let (cause, advice) = match (first, clock) {
            (None, None) => return None,
            (Some(a), Some(b)) if a.shares_origin(b) => return None,
            (Some(_), Some(_)) => (
                "their clocks have no known common origin",
                "They are merged as they are. Align them with --shift PATH=TIME, or say they agree with --clock-force-correlate.",
            ),
            _ => ("only one of them has a clock", "Events with no time come first."),
        };
        let reason = format!("its times cannot be compared with those of {}: {cause}", first_path.display());
        Some(Note::warning(path, reason).advise(advice))
    })
}
