//! One span, with all that is known of it.

use tracemill_core::{Event, Nanos, OwnedEvent};

use crate::analysis::kind::SpanKind;
use crate::analysis::results::{Closed, Ending};
use crate::analysis::scene::Scene;

/// A span. Times are in nanoseconds.
#[derive(Debug)]
#[non_exhaustive]
pub struct Span {
    /// Spans are numbered as they begin, whatever is selected.
    pub id: u64,
    /// The innermost span that encloses it, which may itself be unselected or have no end.
    pub parent: Option<u64>,
    /// How many spans enclose it.
    pub depth: usize,
    /// Its name.
    pub name: String,
    /// Of a function, where it begins, as `FILE:LINE`.
    pub source: Option<String>,
    /// What it stands for.
    pub kind: SpanKind,
    /// When it begins.
    pub ts: Nanos,
    /// Its whole duration. For one with no end, how long it was seen to be open.
    pub dur: u64,
    /// The part of that which is in the selected time range.
    pub dur_in_range: u64,
    /// The part of that which no child covers.
    pub self_time: u64,
    /// How it ended.
    pub ending: Ending,
    /// Its thread or CPU, for people, with the process and the host.
    pub track: String,
    /// The process of the thread that began it. For a CPU's slice, this and the next two are of the thread that runs.
    pub pid: Option<u64>,
    /// That thread's id.
    pub tid: Option<u64>,
    /// That thread's name when the span ends.
    pub thread_name: Option<String>,
    begin: Option<OwnedEvent>,
    end: Option<OwnedEvent>,
}

impl Span {
    /// The event that begins it, or that is all of it. At most a million open spans keep theirs.
    pub fn begin(&self) -> Option<Event<'_>> {
        self.begin.as_ref().map(OwnedEvent::get)
    }

    /// The event that ends it, if it has one of its own.
    pub fn end(&self) -> Option<Event<'_>> {
        self.end.as_ref().map(OwnedEvent::get)
    }

    pub(super) fn new(scene: &Scene, span: &Closed<'_>, begin: Option<Event<'_>>, end: Option<Event<'_>>) -> Self {
        let thread = scene.threads().facts(scene.track(span.seat.track).thread().unwrap_or(span.begun.thread));
        Self {
            id: span.begun.id,
            parent: span.seat.parent.map(|parent| parent.id),
            depth: span.seat.depth,
            name: scene.names().text(span.begun.name).into(),
            source: scene.names().source(span.begun.name).map(String::from),
            kind: scene.names().kind(span.begun.name),
            ts: span.begun.start,
            dur: span.duration,
            dur_in_range: span.inside,
            self_time: span.own,
            ending: span.ending,
            track: scene.track_label(span.seat.track),
            pid: thread.pid,
            tid: thread.tid,
            thread_name: thread.name.map(String::from),
            begin: begin.map(OwnedEvent::new),
            end: end.map(OwnedEvent::new),
        }
    }
}
