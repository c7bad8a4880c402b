//! Has each format open what discovery found of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracemill_core::{Error, Note, Opening, Result, Source};

use super::align::align;
use super::discover::Discovery;
use super::options::Options;
use super::trace::{Opened, Trace};

impl Options {
    /// Opens traces, folders to search for traces, and archives. `-` is standard input.
    pub fn open(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        open(self, &paths, Opening::default())
    }

    /// The same for traces that are still being written.
    pub(crate) fn open_growing(&self, paths: &[PathBuf]) -> Result<Trace> {
        open(self, paths, Opening { growing: true, ..Opening::default() })
    }
}

fn open(options: &Options, paths: &[PathBuf], mut opening: Opening) -> Result<Trace> {
    if paths.is_empty() {
        return Err(Error::usage("no trace was given"));
    }
    options.registry.check_reading(&options.settings)?;
    let Discovery { mut claims, notes, unpacked, .. } = Discovery::run(options, paths)?;
    opening.settings = options.settings.clone();
    opening.threads = options.thread_count();
    opening.notes = notes;

    let mut shifts = Vec::new();
    claims.sort_by_key(|claim| (claim.format, claim.shift));
    for alike in claims.chunk_by(|a, b| a.format == b.format && a.shift == b.shift) {
        let found: Vec<_> = alike.iter().map(|claim| claim.found.clone()).collect();
        options.registry.formats()[alike[0].format].open(&found, &mut opening);
        shifts.resize(opening.sources.len(), alike[0].shift);
    }

    let Opening { catalog, sources, mut notes, failures, .. } = opening;
    for (path, error) in failures {
        let error = unpacked.reword(error);
        if sources.is_empty() || options.strict {
            return Err(error);
        }
        let note = Note::damage(&path, 0, 0, error.to_string().replace("\n ", ""));
        notes.push(note.advise("This trace is left out; the others are read."));
    }
    let alignments = align(&sources);
    for (shift, alignment) in shifts.iter_mut().zip(&alignments) {
        *shift += alignment.unwrap_or(0);
    }
    if !options.correlate && options.shifts.is_empty() {
        let unaligned = sources.iter().zip(&alignments).filter(|(_, alignment)| alignment.is_none());
        notes.extend(incomparable_times(unaligned.map(|(source, _)| source)));
    }
    for note in &mut notes {
        note.path = unpacked.shown(&note.path);
    }
    if let Some(breach) = notes.iter().find(|note| options.strict && note.is_breach()) {
        return Err(breach.to_error());
    }
    let opened = Opened { paths: paths.to_vec(), notes, unpacked, ..Opened::new(catalog, sources, shifts) };
    Ok(Trace { opened: Arc::new(opened), criteria: Arc::default(), options: Arc::new(options.clone()) })
}

fn incomparable_times<'a>(sources: impl Iterator<Item = &'a Source>) -> Option<Note> {
    let mut clocks = sources.filter_map(|source| Some((&source.info, source.streams.first()?.info().clock.as_ref())));
    let (first_trace, first) = clocks.next()?;
    clocks.find_map(|(trace, clock)| {
        let (cause, advice) = match (first, clock) {
            (None, None) => return None,
            (Some(a), Some(b)) if a.shares_origin(b) => return None,
            (Some(a), Some(b)) if trace.path == first_trace.path && a == b && trace.landmarks.gives_way => return None,
            (Some(_), Some(_)) if trace.landmarks.gives_way || first_trace.landmarks.gives_way => (
                "their clocks have no known common origin",
                "They are merged as they are. Record with `perf record -k mono` or `trace-cmd record -C mono`, or use --shift PATH=TIME.",
            ),
            (Some(_), Some(_)) => (
                "their clocks have no known common origin",
                "They are merged as they are. Align them with --shift PATH=TIME, or say they agree with --clock-force-correlate.",
            ),
            _ => ("only one of them has a clock", "Events with no time come first."),
        };
        let reason = format!("its times cannot be compared with those of {}: {cause}", first_trace.path.display());
        Some(Note::warning(&trace.path, reason).advise(advice))
    })
}
