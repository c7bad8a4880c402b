//! A trace that is being viewed: gets its index, and answers the page's requests meanwhile.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracemill_core::{Error, Note, Result, TimeRange};

use super::answer::exact;
use super::figures::Figures;
use super::overview::overview;
use super::query::Query;
use super::session::Session;
use super::{details, events, why, window};
use crate::analysis::counters::Counters;
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::engine::control::JobControl;
use crate::engine::outcome::Outcome;
use crate::engine::scan::lock;
use crate::engine::select::Criteria;
use crate::engine::trace::Trace;
use crate::output::index::Index;
use crate::output::index::build::{Failure, build};
use crate::output::index::cache::{Entry, stamp};
use crate::output::index::item::time;
use crate::output::index::seating::Seating;

/// The rows in one answer.
const MAX_ROWS: usize = 20_000;
/// What [`Viewer::export`] takes, and its title.
const EXPORTS: [(&str, &str); 3] =
    [("report", "Report (HTML)"), ("ctf1", "CTF trace (tar)"), ("perfetto", "Perfetto trace")];

/// Any number of threads can ask it.
pub struct Viewer {
    /// It selects nothing.
    pub(crate) study: Study,
    /// What the selection asks to see first.
    first_range: Option<TimeRange>,
    first_filter: String,
    entry: Option<Entry>,
    /// Of the files when they were opened.
    stamp: u64,
    /// `None` until there is an index.
    session: Mutex<Option<Arc<Session>>>,
    /// How many sessions there have been.
    sessions: AtomicU64,
    indexing: JobControl,
    failure: Mutex<Option<String>>,
    watch: Mutex<Watch>,
    is_watched: AtomicBool,
}

/// Of the trace's files.
#[derive(Default)]
struct Watch {
    has_changed: bool,
    next_look: Option<Instant>,
}

impl Viewer {
    /// All of the trace is shown. Its selection gives the first window, and the event list's first filter.
    pub fn new(trace: &Trace, options: &SpanOptions) -> Result<Self> {
        let study = Study::new(&trace.whole(), options)?;
        Counters::new(&study)?;
        Ok(Self {
            first_range: first_range(trace)?,
            first_filter: trace.criteria.selection.as_filter(),
            entry: Entry::of(trace, options),
            stamp: stamp(trace),
            study,
            session: Mutex::default(),
            sessions: AtomicU64::new(0),
            indexing: JobControl::new(),
            failure: Mutex::default(),
            watch: Mutex::default(),
            is_watched: AtomicBool::new(false),
        })
    }

    /// Whether it has no index, or one that has turned out to be unsound.
    pub fn needs_index(&self) -> bool {
        lock(&self.session).as_ref().is_none_or(|session| session.index.is_unsound())
    }

    /// Whether a page has asked for the status.
    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Ordering::Relaxed)
    }

    /// Takes the index from the cache, or else reads the trace. Either way, the trace's notes are told.
    pub fn index(&self) -> Result<Outcome> {
        let is_first = lock(&self.session).is_none();
        let indexed = match self.entry.as_ref().filter(|_| is_first).and_then(Entry::open) {
            Some(index) => self.retell(&self.begin_session(index).index),
            None if !is_first && stamp(self.study.trace()) != self.stamp => {
                Err(Error::new("the trace has changed since it was opened").advise("Run the command again."))
            }
            None => self.build(),
        };
        indexed.inspect_err(|error| *lock(&self.failure) = Some(error.to_string()))
    }

    /// The answer to `api/NAME`, or `None` if there is no such request. Cancelling `control` ends the work on it.
    pub fn answer(&self, name: &str, query: &Query, control: &JobControl) -> Result<Option<Value>> {
        if name == "status" {
            return Ok(Some(self.status()));
        }
        let study = self.study.with_trace(self.study.trace().quiet().controlled_by(control));
        let session = self.await_session(&study)?;
        let answer = match name {
            "overview" => self.overview(&session),
            "rows" => rows(&session, &study, query)?,
            "window" => window::answer(&session, &study, query)?,
            "span" => details::answer(&session, &study, query)?,
            "explain" => why::answer(&session, &study, query)?,
            "figures" => figures(&session, &study, query)?,
            "events" => events::answer(&session, &study, query)?,
            _ => return Ok(None),
        };
        Ok(Some(answer))
    }

    /// About how many events a range has: those of the chapters that it reaches into.
    pub(crate) fn events_around(&self, range: TimeRange) -> Result<u64> {
        let session = lock(&self.session).clone().ok_or_else(not_indexed)?;
        require_complete(&session)?;
        let chapters = session.index.chapters_of(range);
        let contents = session.index.read();
        Ok(contents.head.chapters.0[chapters].iter().map(|chapter| chapter.extent.events).sum())
    }

    /// A request may come before the index is opened.
    fn await_session(&self, study: &Study) -> Result<Arc<Session>> {
        loop {
            if let Some(session) = lock(&self.session).clone() {
                return Ok(session);
            }
            if let Some(failure) = &*lock(&self.failure) {
                return Err(Error::new(failure));
            }
            study.trace().options().check_cancelled()?;
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Looking at all files takes time, of which it spends at most a hundredth.
    fn has_changed(&self) -> bool {
        let mut watch = lock(&self.watch);
        let now = Instant::now();
        if !watch.has_changed && watch.next_look.is_none_or(|due| now >= due) {
            watch.has_changed = stamp(self.study.trace()) != self.stamp;
            watch.next_look = Some(now + 100 * now.elapsed());
        }
        watch.has_changed
    }

    fn begin_session(&self, index: Index) -> Arc<Session> {
        let session = Arc::new(Session::new(index));
        *lock(&self.session) = Some(session.clone());
        self.sessions.fetch_add(1, Ordering::Relaxed);
        session
    }

    /// In the cache if it can be written, and otherwise in a file that has no name.
    fn build(&self) -> Result<Outcome> {
        let mut study = self.study.clone();
        if let Some(entry) = &self.entry {
            let failure = match entry.draft() {
                Ok((draft, file)) => match self.build_in(file, &study) {
                    Ok((session, outcome)) => match session.index.seal(entry.stamp).and_then(|()| entry.keep(draft)) {
                        Ok(()) => return Ok(outcome),
                        Err(error) => return self.warn_of_cache(&error).map(|()| outcome),
                    },
                    Err(Failure::Reading(error)) => return Err(error),
                    Err(Failure::Writing(error)) => {
                        // Notes have been told up to here, and must not be told twice.
                        study = study.quiet();
                        error
                    }
                },
                Err(error) => error,
            };
            self.warn_of_cache(&failure)?;
        }
        let no_room =
            |error| Error::file(&std::env::temp_dir(), error).advise("Set TMPDIR to a folder with room for the index.");
        match self.build_in(tempfile::tempfile().map_err(no_room)?, &study) {
            Ok((_, outcome)) => Ok(outcome),
            Err(Failure::Reading(error)) => Err(error),
            Err(Failure::Writing(error)) => Err(no_room(error)),
        }
    }

    fn build_in(&self, file: File, study: &Study) -> Result<(Arc<Session>, Outcome), Failure> {
        let session = self.begin_session(Index::new(file));
        let study = study.with_trace(study.trace().controlled_by(&self.indexing));
        build(&session.index, &study, &self.indexing).map(|outcome| (session, outcome))
    }

    fn warn_of_cache(&self, error: &std::io::Error) -> Result<()> {
        let options = self.study.trace().options();
        let note = Note::warning(
            options.cache.as_deref().unwrap_or("".as_ref()),
            format_args!("the index is not kept: {error}"),
        );
        Outcome::default().record(&note.advise("TRACEMILL_CACHE can name another folder."), options)
    }

    fn retell(&self, index: &Index) -> Result<Outcome> {
        let trace = self.study.trace();
        let facts = &index.read().head.facts;
        let mut outcome = Outcome::default();
        for note in facts.notes(&trace.opened.paths) {
            outcome.record(&note, trace.options())?;
        }
        outcome.events = facts.events;
        outcome.lost_events = facts.lost_events;
        outcome.lost_packets = facts.lost_packets;
        outcome.gaps = facts.damaged_places;
        Ok(outcome)
    }

    fn status(&self) -> Value {
        self.is_watched.store(true, Ordering::Relaxed);
        let session = lock(&self.session).clone();
        let (chapters, is_indexed) = session.map_or((0, false), |session| {
            let head = &session.index.read().head;
            (head.chapters.count() as u64, head.is_complete && !session.index.is_unsound())
        });
        let read = self.indexing.bytes_read() as f64 / self.indexing.bytes().max(1) as f64;
        json!({
            "revision": self.sessions.load(Ordering::Relaxed) << 32 | chapters,
            "isIndexed": is_indexed,
            "progress": if is_indexed { 1.0 } else { read },
            "hasChanged": is_indexed && self.has_changed(),
            "failure": *lock(&self.failure),
        })
    }

    fn overview(&self, session: &Session) -> Value {
        let (begin, end) = session.extent();
        let mut answer = overview(&self.study, &session.index.read().head.facts, (begin, end));
        if let Some(range) = self.first_range {
            let first = if range.begin == TimeRange::ALL.begin { begin } else { time(range.begin) };
            let last = if range.end == TimeRange::ALL.end { end } else { time(range.end) };
            answer["firstRange"] = json!({"begin": exact(first), "end": exact(last.max(first))});
        }
        answer["firstFilter"] = self.first_filter.as_str().into();
        answer["exports"] = EXPORTS.iter().map(|(to, title)| json!({"to": to, "title": title})).collect();
        answer
    }
}

/// With a limit, it ends at the last selected event.
fn first_range(trace: &Trace) -> Result<Option<TimeRange>> {
    let mut range = trace.criteria.ranges.iter().copied().reduce(TimeRange::union);
    if trace.criteria.limit.is_some() {
        let mut events = trace.quiet().events();
        while let Some(event) = events.next()? {
            range.get_or_insert(TimeRange::ALL).end = event.time();
        }
    }
    Ok(range)
}

fn rows(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    let from = query.number::<usize>("from")?;
    let Some(legend) = session.legend(study)? else { return Ok(json!({"rows": [], "next": null})) };
    let mut answer = json!({"next": from.checked_add(MAX_ROWS).filter(|&next| next < legend.rows.len())});
    answer["rows"] = legend.rows.iter().skip(from).take(MAX_ROWS).map(|row| row.json(&legend.scene)).collect();
    Ok(answer)
}

fn figures(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    require_complete(session)?;
    let (begin, end) = session.extent();
    let range = query.range()?;
    // With no range, spans take a quicker path.
    let is_whole = range.contains(begin.into()) && range.contains(end.into());
    let criteria = Criteria { ranges: if is_whole { Vec::new() } else { vec![range] }, ..Criteria::default() };
    let study = study.with_trace(study.trace().with_criteria(criteria));
    let driver = session.index.analyse(&study, || Figures::new(Seating::default()))?;
    Ok(driver.results.sums.into_json(&driver.scene).0)
}

fn require_complete(session: &Session) -> Result<()> {
    if session.index.read().head.is_complete { Ok(()) } else { Err(not_indexed()) }
}

fn not_indexed() -> Error {
    Error::usage("the trace is still being indexed")
}
