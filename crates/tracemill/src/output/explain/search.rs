//! Finds the slowest spans, and keeps what it takes to explain them.

use std::collections::BTreeMap;
use std::ops::Range;

use tracemill_core::{Event, Nanos, Note, OwnedEvent, Result, SourceId, StreamId};

use super::history::{History, Link};
use super::typical::{Brood, Typical};
use crate::analysis::dense::grown;
use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::producers::{busy_time, is_tracers_span};
use crate::analysis::results::{Begun, Closed, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, ThreadState};
use crate::analysis::spans::Cover;
use crate::analysis::subjects::Callback;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};
use crate::output::slab::{NOTHING, Slab};

/// A stack shows no more than the innermost so many.
const MAX_STACK: usize = 1000;
/// While so many spans are open, further ones are without their first event.
const MAX_EVENTS: usize = 100_000;

pub struct Search {
    pub history: History,
    pub typical: Typical,
    /// The slowest of the spans that programs have marked, and of the system's.
    pub of_programs: Slowest,
    pub of_system: Slowest,
    /// By [`ThreadId`].
    pub threads: Vec<Lifetime>,
    /// How many of a program's spans ended while the kernel had their thread off the CPUs.
    pub ended_off_cpu: u64,
    pub has_met_gap: bool,
    /// The id of the only span that is to be explained.
    pub sought: Option<u64>,
    /// Spans with a lower id began before the reading did, so their children are not all known.
    pub first_whole: u64,
    open: Slab<OpenSpan>,
    /// By [`NameId`], what has been worked out of its spans.
    origins: Vec<Option<Origin>>,
    /// The spans across threads that the event at hand ends.
    closing: Vec<Suspect>,
}

/// The slowest so far, by their duration and then the earlier.
pub struct Slowest {
    room: usize,
    suspects: BTreeMap<(u64, std::cmp::Reverse<u64>), Suspect>,
}

/// A span that may be among the slowest.
pub struct Suspect {
    pub begun: Begun,
    pub duration: u64,
    pub self_time: u64,
    pub track: TrackId,
    /// The thread whose states explain it, and that one's entry of the history that reaches its end.
    pub thread: Option<ThreadId>,
    pub last: Link,
    pub stack: Vec<NameId>,
    pub brood: Brood,
    pub callback: Callback,
    pub event: Option<OwnedEvent>,
    /// Of a span with an identity, the event that closes it.
    pub closing: Option<OwnedEvent>,
}

/// What is known of a thread within the time range.
#[derive(Clone, Default)]
pub struct Lifetime {
    pub times: Option<Range<Nanos>>,
    /// The time for which it had or wanted a CPU.
    pub active: u64,
    pub is_picked: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Program,
    System,
}

struct OpenSpan {
    id: u64,
    name: NameId,
    parent: u32,
    brood: Brood,
    /// What its children cover, if it is a task.
    cover: Option<Cover>,
    /// The part of the brood that is tasks. Those are no part of a thread's time.
    in_tasks: u64,
    callback: Callback,
    /// It may be an earlier span's, whose memory is used again.
    event: Option<OwnedEvent>,
    has_event: bool,
}

impl Search {
    /// It keeps so many of each sort of span.
    pub fn new(of_programs: usize, of_system: usize) -> Self {
        Self {
            history: History::new(),
            typical: Typical::default(),
            of_programs: Slowest { room: of_programs, suspects: BTreeMap::new() },
            of_system: Slowest { room: of_system, suspects: BTreeMap::new() },
            threads: Vec::new(),
            ended_off_cpu: 0,
            has_met_gap: false,
            sought: None,
            first_whole: 0,
            open: Slab::default(),
            origins: Vec::new(),
            closing: Vec::new(),
        }
    }

    #[inline]
    fn origin(&mut self, begun: &Begun, scene: &Scene) -> Origin {
        *grown(&mut self.origins, begun.name.index()).get_or_insert_with(|| Origin::of(begun.name, begun.source, scene))
    }

    #[inline]
    fn slowest(&mut self, origin: Origin) -> &mut Slowest {
        if origin == Origin::Program { &mut self.of_programs } else { &mut self.of_system }
    }

    /// Keeps what is needed of a span while it is open, and gives its token.
    #[inline(never)]
    fn follow(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, event: Option<Event<'_>>) -> u32 {
        let origin = self.origin(begun, scene);
        let may_be_explained = self.slowest(origin).room > 0;
        let event = event.filter(|_| may_be_explained && begun.is_picked && self.open.len() < MAX_EVENTS);
        if let Some(cover) = seat.parent.and_then(|parent| self.open.get_mut(parent.token)?.cover.as_mut()) {
            cover.open(begun.start);
        }
        let is_async = matches!(scene.track(seat.track), Track::Across { name, .. } if name == begun.name)
            && scene.names().kind(begun.name) == SpanKind::Task;
        let (token, span) = self.open.take(|| OpenSpan {
            id: begun.id,
            name: begun.name,
            parent: NOTHING,
            brood: Brood::default(),
            cover: None,
            in_tasks: 0,
            callback: Callback::default(),
            event: None,
            has_event: false,
        });
        span.id = begun.id;
        span.name = begun.name;
        span.parent = seat.parent.map_or(NOTHING, |parent| parent.token);
        span.brood.clear();
        span.cover = is_async.then(Cover::default);
        span.in_tasks = 0;
        span.callback = scene.tables.subjects.callbacks.get(&begun.thread).copied().unwrap_or_default();
        span.has_event = event.is_some();
        match (&mut span.event, event) {
            (Some(copy), Some(event)) => copy.replace(event),
            (copy, Some(event)) => *copy = Some(OwnedEvent::new(event)),
            (_, None) => {}
        }
        token
    }

    #[inline(never)]
    fn judge(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let Begun { id, name, token, .. } = *span.begun;
        let is_task = self.open.get(token).is_some_and(|own| own.cover.is_some());
        if let Some(parent) = span.seat.parent.and_then(|parent| self.open.get_mut(parent.token)) {
            if let Some(cover) = &mut parent.cover {
                cover.close(span.end(), length);
            } else if is_task && span.ending.is_measured() {
                parent.in_tasks = parent.in_tasks.saturating_add(span.duration);
            }
        }
        if let Some(own) = self.open.get(token).filter(|_| span.ending.is_measured()) {
            if id >= self.first_whole {
                self.typical.add(name, span.duration, own.self_time(span), &own.brood);
            }
            let origin = self.origin(span.begun, scene);
            if let Track::Thread(thread) = scene.track(span.seat.track)
                && origin == Origin::Program
                && event.is_some()
                // The kernel's own functions return on either side of a switch.
                && !scene.system.setup.is_kernel(span.begun.source)
            {
                self.ended_off_cpu += u64::from(self.history.is_off_cpu(thread));
            }
            let is_sought = self.sought.is_none_or(|sought| sought == id);
            if span.is_selected && is_sought && self.slowest(origin).would_take(span.duration) {
                self.suspect(scene, span, origin, event);
            }
        }
        self.open.give_back(token);
    }

    #[cold]
    fn suspect(&mut self, scene: &Scene, span: &Closed<'_>, origin: Origin, event: Option<Event<'_>>) {
        let Some(own) = self.open.get(span.begun.token) else { return };
        // A task's parent may have ended, and left its place to another span.
        let outer = |inner: &&OpenSpan| {
            self.open.get(inner.parent).filter(|outer| inner.cover.is_none() || outer.id < inner.id)
        };
        let outward = std::iter::successors(Some(own), outer);
        let mut stack: Vec<_> = outward.take(MAX_STACK).map(|outer| outer.name).collect();
        stack.reverse();
        let mut suspect = Suspect {
            begun: *span.begun,
            duration: span.duration,
            self_time: own.self_time(span),
            track: span.seat.track,
            thread: None,
            last: None,
            stack,
            brood: own.brood.clone(),
            callback: own.callback,
            event: own.event.as_ref().filter(|_| own.has_event).map(|event| OwnedEvent::new(event.get())),
            closing: event.filter(|event| busy_time(event.class()).is_some()).map(OwnedEvent::new),
        };
        let kind = scene.names().kind(span.begun.name);
        match scene.track(span.seat.track) {
            Track::Thread(thread) => {
                suspect.thread = Some(thread);
                suspect.last = self.history.reach(thread, span.end());
            }
            Track::Across { .. } if event.is_some() && kind == SpanKind::Region => return self.closing.push(suspect),
            _ => {}
        }
        self.slowest(origin).add(suspect);
    }

    #[cold]
    fn anchor_closing(&mut self, scene: &Scene, thread: ThreadId, time: Nanos) {
        while let Some(mut suspect) = self.closing.pop() {
            suspect.thread = Some(thread);
            suspect.last = self.history.reach(thread, time);
            let origin = self.origin(&suspect.begun, scene);
            self.slowest(origin).add(suspect);
        }
    }
}

impl OpenSpan {
    fn self_time(&self, span: &Closed<'_>) -> u64 {
        let covered = match &self.cover {
            Some(cover) => cover.until(span.end(), length),
            None => self.brood.total().saturating_sub(self.in_tasks),
        };
        span.duration.saturating_sub(covered)
    }
}

impl Origin {
    fn of(name: NameId, source: SourceId, scene: &Scene) -> Self {
        match scene.names().kind(name) {
            SpanKind::Region if scene.system.setup.is_kernel(source) || is_tracers_span(scene.names().text(name)) => {
                Self::System
            }
            kind if kind.is_of_programs() => Self::Program,
            _ => Self::System,
        }
    }
}

impl Slowest {
    pub fn is_empty(&self) -> bool {
        self.suspects.is_empty()
    }

    /// The slowest first.
    pub fn take(&mut self) -> Vec<Suspect> {
        std::mem::take(&mut self.suspects).into_values().rev().collect()
    }

    #[inline]
    fn would_take(&self, duration: u64) -> bool {
        self.suspects.len() < self.room
            || self.suspects.first_key_value().is_some_and(|(&(least, _), _)| least < duration)
    }

    fn add(&mut self, suspect: Suspect) {
        self.suspects.insert((suspect.duration, std::cmp::Reverse(suspect.begun.id)), suspect);
        if self.suspects.len() > self.room {
            self.suspects.pop_first();
        }
    }
}

impl Results for Search {
    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        // Most of a kernel's spans are only children, if that.
        if self.of_system.room == 0 && scene.names().kind(begun.name) == SpanKind::Syscall {
            return NOTHING;
        }
        self.follow(scene, &{ *begun }, seat, event)
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        if span.ending.is_measured()
            && let Some(parent) = span.seat.parent.and_then(|parent| self.open.get_mut(parent.token))
        {
            parent.brood.add(span.begun.name, span.duration);
        }
        if span.begun.token != NOTHING {
            self.judge(scene, &Closed { ..*span }, event);
        }
    }

    fn settle(&mut self, _: &Scene, begun: &Begun, seat: Seat<'_>, _: Nanos) -> u32 {
        if let Some(span) = self.open.get_mut(begun.token) {
            span.parent = seat.parent.map_or(NOTHING, |parent| parent.token);
        }
        begun.token
    }

    #[inline(always)]
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        self.history.record(what);
        let Schedule::Ended(stint) = what else { return };
        let lifetime = grown(&mut self.threads, stint.thread.index());
        lifetime.is_picked |= stint.is_picked;
        let window = scene.window(stint.source);
        let inside = stint.start.max(window.begin)..stint.end.min(window.end);
        if !inside.is_empty() && stint.state != ThreadState::Unstarted {
            if matches!(stint.state, ThreadState::Running | ThreadState::Runnable) {
                lifetime.active = lifetime.active.saturating_add((inside.end - inside.start) as u64);
            }
            lifetime.times.get_or_insert(inside.clone()).end = inside.end;
        }
    }

    #[inline(always)]
    fn after_event(&mut self, scene: &mut Scene, thread: ThreadId, event: Event<'_>) {
        if !self.closing.is_empty() {
            self.anchor_closing(scene, thread, event.time());
        }
    }

    fn gap(&mut self, _: &Scene, _: StreamId, _: &Note, _: Nanos) {
        self.has_met_gap = true;
    }

    fn flush(&mut self) -> Result<()> {
        self.history.flush()
    }
}

fn length(start: Nanos, end: Nanos) -> u64 {
    (end - start).max(0) as u64
}
