//! Checks the names that a user gave against those that a trace has.

use std::sync::atomic::{AtomicBool, Ordering};

use tracemill_core::{Error, ErrorKind, EventClass, Note, PerClass, Result, Scope};

use super::criteria::Pattern;
use crate::engine::field::{Access, FieldPath, KEYS, THREAD_KEYS};
use crate::engine::scan::{Job, Needs};
use crate::engine::trace::Trace;

/// A name that some event should have.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Event(&'a Pattern),
    Field(&'a FieldPath),
    /// A field of certain events.
    FieldOf(&'a Pattern, &'a FieldPath),
}

/// A name that no event has is an error. A pattern that matches none is a warning.
pub fn check(trace: &Trace, wanted: &[Wanted<'_>]) -> Result<Vec<Note>> {
    let catalog = &trace.opened.catalog;
    let fields_of = |events: Option<&Pattern>| {
        let classes = catalog.iter().filter(|class| events.is_none_or(|events| events.matches(&class.name)));
        classes.flat_map(field_names).chain(THREAD_KEYS.map(String::from)).collect()
    };
    let mut notes = Vec::new();
    for name in missing(trace, wanted)? {
        match name {
            Wanted::Event(pattern) if pattern.has_wildcards() => {
                notes.push(Note::warning("".as_ref(), format_args!("no event's name matches `{}`", pattern.text)));
            }
            Wanted::Event(pattern) => {
                return Err(unknown_name("is named", &pattern.text, catalog.iter().map(|c| c.name.clone()).collect()));
            }
            Wanted::Field(path) => return Err(unknown_name("has a field or key", &path.to_string(), fields_of(None))),
            Wanted::FieldOf(events, path) if catalog.iter().any(|class| events.matches(&class.name)) => {
                let what = format!("`{}` has a field or key", events.text);
                return Err(unknown_name(&what, &path.to_string(), fields_of(Some(events))));
            }
            Wanted::FieldOf(..) => {}
        }
    }
    Ok(notes)
}

/// The error for a name that no event has, with the nearest one that some event has.
pub fn unknown_name(what: &str, name: &str, known: Vec<String>) -> Error {
    let error = Error::usage(format_args!("no event {what} `{name}`"));
    match nearest_name(name, known) {
        Some(nearest) => {
            error.advise(format_args!("Did you mean `{nearest}`? `tracemill info` lists the events and their fields."))
        }
        None => error,
    }
}

pub fn nearest_name(name: &str, known: Vec<String>) -> Option<String> {
    let distance = |other: &String| {
        let part = other.rsplit(':').next().unwrap_or(other);
        (strsim::damerau_levenshtein(name, other).min(strsim::damerau_levenshtein(name, part) + 1), other.clone())
    };
    known.into_iter().filter(|other| other.len() < 256).min_by_key(distance)
}

fn missing<'a>(trace: &Trace, wanted: &[Wanted<'a>]) -> Result<Vec<Wanted<'a>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let searches: Vec<_> = wanted.iter().map(|&name| (name, AtomicBool::new(false))).collect();
    let open_searches = || searches.iter().filter(|(_, is_found)| !is_found.load(Ordering::Relaxed));
    let look_at = |class: &EventClass| {
        for (name, is_found) in open_searches() {
            is_found.fetch_or(name.is_in(class), Ordering::Relaxed);
        }
    };
    trace.opened.catalog.iter().for_each(look_at);
    if open_searches().next().is_some() && trace.opened.sources.iter().any(|source| source.classes.is_none()) {
        // These formats declare nothing, so read until every name has shown up. An error of usage stops the job then.
        let job = Job::new(&trace.whole().quiet(), Needs::NOTHING);
        let searched = job.fold(PerClass::default, |seen, batch, records| {
            for record in records {
                seen.get(batch.event(record), look_at);
            }
            if open_searches().next().is_none() { Err(Error::usage("")) } else { Ok(()) }
        });
        if let Some(error) = searched.err().filter(|error| error.kind() != ErrorKind::Usage) {
            return Err(error);
        }
    }
    Ok(open_searches().map(|(name, _)| *name).collect())
}

impl Wanted<'_> {
    fn is_in(self, class: &EventClass) -> bool {
        match self {
            Self::Event(pattern) => pattern.matches(&class.name),
            Self::Field(path) => Access::new(path, class).is_some(),
            Self::FieldOf(events, path) => events.matches(&class.name) && Access::new(path, class).is_some(),
        }
    }
}

fn field_names(class: &EventClass) -> impl Iterator<Item = String> {
    let members = Scope::ALL.into_iter().flat_map(|scope| class.layout.members(scope));
    let keys = KEYS.into_iter().filter(|key| Access::key(key, class).is_some());
    members.map(|member| member.name.clone()).chain(keys.map(String::from))
}
