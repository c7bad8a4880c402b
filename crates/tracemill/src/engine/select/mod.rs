//! Which events a job sees.

mod expression;
mod predicate;
mod time;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracemill_core::{Batch, Error, ErrorKind, EventClass, Note, PerClass, Result, TimeRange};
use wildmatch::WildMatch;

use self::expression::{Expression, Name};
use self::predicate::Predicate;
pub use self::time::parse_duration;
use crate::Trace;
use crate::engine::scan::{Job, Needs};

/// A choice of events, for [`Trace::select`]. An event must meet every part of it.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    begin: Option<String>,
    end: Option<String>,
    utc: bool,
    events: Vec<String>,
    filters: Vec<String>,
    pub(crate) limit: Option<u64>,
    intersection: bool,
}

impl Selection {
    /// All events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Events at or after this time: `SECONDS[.NANOS]` from the clock's origin, `hh:mm[:ss[.NANOS]]` on the trace's
    /// first day, `YYYY-MM-DD hh:mm[:ss[.NANOS]]`, or `+DURATION` from the first event.
    pub fn begin(self, time: impl Into<String>) -> Self {
        Self { begin: Some(time.into()), ..self }
    }

    /// Events at or before this time, written as for [`begin`](Self::begin).
    pub fn end(self, time: impl Into<String>) -> Self {
        Self { end: Some(time.into()), ..self }
    }

    /// Reads times of day as UTC, not in the local time zone.
    pub fn utc(self, utc: bool) -> Self {
        Self { utc, ..self }
    }

    /// Events whose name matches this pattern, or any other that is given. `*` and `?` are wildcards.
    pub fn event(mut self, pattern: impl Into<String>) -> Self {
        self.events.push(pattern.into());
        self
    }

    /// Events for which this holds, such as `status >= 500 && procname == "worker*"`.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.filters.push(expression.into());
        self
    }

    /// The first `count` events that meet the rest.
    pub fn limit(self, count: u64) -> Self {
        Self { limit: Some(count), ..self }
    }

    /// Of each trace, only the time during which all its streams were recording.
    pub fn stream_intersection(self, intersection: bool) -> Self {
        Self { intersection, ..self }
    }
}

impl Selection {
    pub(crate) fn check_syntax(&self) -> Result<()> {
        self.filters.iter().try_for_each(|text| expression::parse(text).map(drop))
    }
}

/// A [`Selection`], parsed and checked against a trace.
#[derive(Clone, Default)]
pub struct Criteria {
    /// For each source; empty for all times.
    ranges: Vec<TimeRange>,
    patterns: Vec<(String, WildMatch)>,
    filter: Option<Arc<Expression>>,
    pub limit: Option<u64>,
    pub notes: Vec<Note>,
    /// If not all is to be read: the lanes that are, each with the range of its segments.
    pub parts: Option<Parts>,
    /// If not all are wanted, the exact names that are.
    pub only: Option<foldhash::HashSet<String>>,
}

pub type Parts = foldhash::HashMap<usize, std::ops::Range<usize>>;

/// One thread's compiled form of the [`Criteria`].
#[derive(Default)]
pub struct Sieve(PerClass<Predicate>);

/// A name that the selection uses.
enum Wanted<'a> {
    Event(&'a str),
    Field(&'a Name),
}

impl Criteria {
    /// With `check_names`, a name that no event has is an error.
    pub fn new(selection: &Selection, trace: &Trace, check_names: bool) -> Result<Self> {
        let filters = selection.filters.iter().map(|text| expression::parse(text)).collect::<Result<Vec<_>>>()?;
        let mut criteria = Self {
            ranges: time::ranges(selection, trace)?,
            patterns: selection.events.iter().map(|text| (text.clone(), WildMatch::new(text))).collect(),
            filter: (!filters.is_empty()).then(|| Arc::new(Expression::All(filters))),
            limit: selection.limit,
            notes: Vec::new(),
            parts: None,
            only: None,
        };
        let timeless = trace.opened.lanes.iter().map(|lane| lane.stream.info()).find(|stream| stream.clock.is_none());
        if let Some(stream) = timeless.filter(|_| !criteria.ranges.is_empty()) {
            criteria
                .notes
                .push(Note::warning(&stream.path, "the stream has no clock, so no time range selects its events"));
        }
        if check_names {
            criteria.check_names(trace)?;
        }
        Ok(criteria)
    }

    /// The times to read of a source.
    pub fn range(&self, source: usize) -> TimeRange {
        self.ranges.get(source).or(self.ranges.last()).copied().unwrap_or(TimeRange::ALL)
    }

    pub fn reads_values(&self) -> bool {
        self.filter.is_some()
    }

    /// Whether any event of a class can be selected.
    pub fn wants(&self, class: &EventClass) -> bool {
        !matches!(self.predicate(class), Predicate::Constant(false))
    }

    pub fn with_parts(&self, parts: Option<Parts>) -> Self {
        Self { parts, ..self.clone() }
    }

    pub fn is_named(&self, name: &str) -> bool {
        let matches = |(text, pattern): &(String, WildMatch)| text == name || pattern.matches(name);
        (self.patterns.is_empty() || self.patterns.iter().any(matches))
            && self.only.as_ref().is_none_or(|only| only.contains(name))
    }

    pub fn is_whole(&self) -> bool {
        !self.is_by_class() && self.ranges.is_empty() && self.limit.is_none() && self.parts.is_none()
    }

    pub fn is_by_class(&self) -> bool {
        !self.patterns.is_empty() || self.filter.is_some() || self.only.is_some()
    }

    /// Drops a batch's events that are not selected.
    pub fn apply(&self, batch: &mut Batch, source: usize, sieve: &mut Sieve) {
        let range = self.range(source);
        if range != TimeRange::ALL {
            batch.retain(|event| event.ts().is_some_and(|time| range.contains(time)));
        }
        if self.is_by_class() {
            batch.retain(|event| sieve.0.get(event, |class| self.predicate(class)).holds(event));
        }
    }

    fn predicate(&self, class: &EventClass) -> Predicate {
        match &self.filter {
            _ if !self.is_named(&class.name) => Predicate::Constant(false),
            Some(filter) => Predicate::new(filter, class),
            None => Predicate::Constant(true),
        }
    }

    fn check_names(&mut self, trace: &Trace) -> Result<()> {
        let mut fields = Vec::new();
        self.filter.iter().for_each(|filter| filter.names(&mut fields));
        let events = self.patterns.iter().map(|(text, _)| Wanted::Event(text));
        let wanted: Vec<_> =
            events.chain(fields.into_iter().map(Wanted::Field)).map(|name| (name, AtomicBool::new(false))).collect();
        let look_at = |class: &EventClass| {
            for (name, found) in wanted.iter().filter(|(_, found)| !found.load(Ordering::Relaxed)) {
                let has = match name {
                    Wanted::Event(text) => {
                        *text == class.name || (text.contains(['*', '?']) && WildMatch::new(text).matches(&class.name))
                    }
                    Wanted::Field(name) => predicate::has(class, name),
                };
                found.fetch_or(has, Ordering::Relaxed);
            }
        };
        let missing = || wanted.iter().filter(|(_, found)| !found.load(Ordering::Relaxed)).map(|(name, _)| name);
        let catalog = &trace.opened.catalog;
        catalog.iter().for_each(look_at);
        if missing().next().is_some() && trace.opened.sources.iter().any(|source| source.classes.is_none()) {
            // These formats declare nothing, so read until every name has shown up.
            let searched = Job::quiet(trace, Needs::NOTHING).fold(PerClass::default, |seen, batch, records| {
                records.iter().for_each(|record| *seen.get(batch.event(record), look_at));
                if missing().next().is_none() { Err(Error::usage("")) } else { Ok(()) }
            });
            searched.map(drop).or_else(|error| if error.kind() == ErrorKind::Usage { Ok(()) } else { Err(error) })?;
        }
        let mut notes = Vec::new();
        for name in missing() {
            let (what, text, known): (_, String, Vec<String>) = match name {
                Wanted::Event(text) if text.contains(['*', '?']) => {
                    notes.push(Note::warning("".as_ref(), format_args!("no event's name matches `{text}`")));
                    continue;
                }
                Wanted::Event(text) => {
                    ("is named", (*text).into(), catalog.iter().map(|class| class.name.clone()).collect())
                }
                Wanted::Field(name) => {
                    ("has a field or key", name.to_string(), catalog.iter().flat_map(predicate::names).collect())
                }
            };
            return Err(unknown_name(what, &text, known));
        }
        self.notes.extend(notes);
        Ok(())
    }
}

impl Sieve {
    pub fn new() -> Self {
        Self::default()
    }
}

/// The error for a name that no event has, with the nearest one that some event has.
pub fn unknown_name(what: &str, name: &str, known: Vec<String>) -> Error {
    let distance = |other: &String| {
        let part = other.rsplit(':').next().unwrap_or(other);
        (strsim::damerau_levenshtein(name, other).min(strsim::damerau_levenshtein(name, part) + 1), other.clone())
    };
    let error = Error::usage(format_args!("no event {what} `{name}`"));
    match known.into_iter().filter(|other| other.len() < 256).min_by_key(distance) {
        Some(nearest) => {
            error.advise(format_args!("Did you mean `{nearest}`? `tracemill info` lists the events and their fields."))
        }
        None => error,
    }
}
