//! What one event does to async spans.
//!
//! A task has a track of its own for as long as it lives. While a thread works on it, the spans that the thread begins
//! go on that track too, and the thread has a *poll* on a track beside its stack. An end finds its span by an id or by
//! when it began, so it never closes another task's.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Locator, Nanos};

use super::family::{Identity, Member, Related};
use super::frame::{Frame, Traits};
use super::rules::Rules;
use super::stacks::{Now, Stacks};
use crate::analysis::findings::Problem;
use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::AsyncAction;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Ending, Point};
use crate::analysis::step::Step;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};
use crate::engine::select::Pick;

/// A thread with more open spans forgets the older half, whose ends are most likely lost.
const MAX_GUARDS: usize = 1 << 16;

/// By thread, what it is within.
#[derive(Default, Serialize, Deserialize)]
pub struct Workers {
    all: HashMap<ThreadId, Worker>,
    /// By the name of a task.
    #[serde(skip)]
    poll_names: HashMap<NameId, NameId>,
}

/// Both lists are outermost first. They may have more than is open, since a gap closes spans and does not tell them.
#[derive(Default, Serialize, Deserialize)]
struct Worker {
    polls: Vec<Poll>,
    guards: Vec<Placed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Poll {
    task: Identity,
    span: Placed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Placed {
    id: u64,
    name: NameId,
    start: Nanos,
    track: TrackId,
}

/// One event at work.
pub struct AsyncWork<'a, 's, 'e> {
    pub rules: &'a Rules,
    pub stacks: &'a mut Stacks,
    pub workers: &'a mut Workers,
    pub step: &'a mut Step<'s>,
    pub results: Related<'a>,
    pub event: Event<'e>,
}

impl AsyncWork<'_, '_, '_> {
    /// Returns whether the event needs no showing as a moment.
    pub fn act(&mut self, action: &AsyncAction) -> bool {
        match action {
            AsyncAction::Create { name, id, parent } => self.create(*name, self.identity(id), self.identity(parent)),
            AsyncAction::Close { name, id } => {
                let span =
                    self.results.family.get(self.identity(id)).map(|member| Placed::of(&member.begun, member.track));
                self.close(span, *name)
            }
            AsyncAction::Begin { name } => self.begin(*name),
            AsyncAction::End { name, open_for } => {
                self.end(*name, open_for.as_ref().map(|field| self.step.time - Nanos::from(field.slot(self.event))))
            }
            AsyncAction::Enter { id } => {
                self.enter(self.identity(id));
                true
            }
            AsyncAction::Exit { id } => {
                self.exit(self.identity(id));
                true
            }
            AsyncAction::Follow { id, from } => {
                let [own, from] = [id, from].map(|field| self.results.family.get(self.identity(field)));
                own.zip(from).map(|(own, from)| self.link(&from, own.track, "follows from")).is_some()
            }
        }
    }

    fn create(&mut self, name: NameId, identity: Identity, parent: Identity) -> bool {
        if let Some(namesake) = self.results.family.get(identity) {
            self.end_frame(Placed::of(&namesake.begun, namesake.track), Ending::Unended, None);
        }
        let is_task = self.kind(name) == SpanKind::Task;
        let track = if is_task {
            let process = self.step.scene.threads().get(self.step.thread).process;
            self.results.family.take_row(process, name, self.step.scene, |row| self.stacks.frames(row).is_empty())
        } else {
            self.current_track()
        };
        let begun = self.step.begin(name, self.rules.wants(self.kind(name)));
        let Some(track) = track else { return self.count(Problem::OverLimit, name) };
        let parent = self.results.family.get(parent).filter(|_| is_task);
        self.results.family.add(identity, begun, track);
        if is_task {
            self.results.family.make_task(begun.id, parent.map(|parent| parent.begun.id));
        }
        // The tag keeps any end that goes by its name alone from closing it.
        if !self.open(begun, track, Traits::of_half(Some(identity.id), false)) {
            self.results.family.remove(begun.id, self.step.scene);
            return false;
        }
        if let Some(parent) = parent.filter(|_| begun.is_picked) {
            self.link(&parent, track, "starts");
        }
        begun.is_picked
    }

    fn begin(&mut self, name: NameId) -> bool {
        let begun = self.step.begin(name, self.rules.wants(self.kind(name)));
        let Some(track) = self.current_track() else { return self.count(Problem::OverLimit, name) };
        let guards = &mut self.worker().guards;
        if guards.len() == MAX_GUARDS {
            guards.drain(..MAX_GUARDS / 2);
        }
        guards.push(Placed::of(&begun, track));
        self.open(begun, track, None) && begun.is_picked
    }

    fn end(&mut self, name: NameId, start: Option<Nanos>) -> bool {
        let is_it = |span: &Placed| span.name == name && start.is_none_or(|start| span.start == start);
        let guards = &mut self.worker().guards;
        let span = guards.iter().rposition(is_it).map(|index| guards.remove(index));
        // In a source with no tasks, beginnings take the quick path to the thread's stack.
        let span = span.or_else(|| {
            let track = self.step.scene.tables.tracks.of_thread(self.step.thread);
            let frames = self.stacks.frames(track);
            let earlier = &frames[..frames.partition_point(|frame| Some(frame.begun.start) <= start)];
            earlier.last().map(|frame| Placed::of(&frame.begun, track)).filter(is_it)
        });
        self.close(span, name)
    }

    fn enter(&mut self, identity: Identity) {
        let Some(task) = self.task(identity) else { return };
        let names = &mut self.step.scene.tables.names;
        let poll_name = || names.id(SpanKind::Poll, &format!("poll {}", names.text(task.begun.name)));
        let name = *self.workers.poll_names.entry(task.begun.name).or_insert_with(poll_name);
        let aside = Track::Aside { thread: self.step.thread, title: names.label("polls"), number: None };
        let Some(track) = self.step.scene.tables.tracks.id(aside) else { return };
        let begun = self.step.begin(name, self.rules.wants(SpanKind::Poll));
        if self.stacks.frames(track).is_empty() {
            self.worker().polls.clear();
        }
        if self.open(begun, track, None) {
            self.worker().polls.push(Poll { task: identity, span: Placed::of(&begun, track) });
        }
    }

    fn exit(&mut self, identity: Identity) {
        let polls = &mut self.worker().polls;
        if let Some(poll) = polls.iter().rposition(|poll| poll.task == identity).map(|index| polls.remove(index)) {
            self.end_frame(poll.span, Ending::Ended, Some(self.event));
        }
    }

    /// That of the task which the thread works on, or else the thread's stack.
    fn current_track(&mut self) -> Option<TrackId> {
        let poll = self.worker().polls.last().copied().filter(|poll| self.depth_of(poll.span).is_some());
        let task = poll.and_then(|poll| self.task(poll.task));
        task.map(|task| task.track).or_else(|| self.step.scene.tables.tracks.id(Track::Thread(self.step.thread)))
    }

    fn task(&self, identity: Identity) -> Option<Member> {
        self.results.family.get(identity).filter(|member| self.results.family.is_task(member))
    }

    fn link(&mut self, from: &Member, to: TrackId, name: &str) {
        let name = self.step.scene.tables.names.label(name);
        self.step.flow(Point { track: from.track, time: self.step.time }, to, name, &mut self.results);
    }

    /// Returns whether there was room.
    fn open(&mut self, begun: Begun, track: TrackId, traits: Option<Traits>) -> bool {
        let frame = Frame::new(begun, self.event.batch().stream_id, traits);
        let mut now = Now { scene: self.step.scene, results: &mut self.results, time: self.step.time };
        self.stacks.open(track, frame, Some(self.event), &mut now)
    }

    fn close(&mut self, span: Option<Placed>, name: NameId) -> bool {
        let is_selected = span.and_then(|span| self.end_frame(span, Ending::Ended, Some(self.event)));
        is_selected.unwrap_or_else(|| self.count(Problem::Unbegun, name))
    }

    /// Whether it was selected, if it was still open.
    fn end_frame(&mut self, span: Placed, ending: Ending, event: Option<Event<'_>>) -> Option<bool> {
        let depth = self.depth_of(span)?;
        let mut now = Now { scene: self.step.scene, results: &mut self.results, time: self.step.time };
        Some(self.stacks.close(span.track, depth, ending, event, &mut now))
    }

    /// A stack is in the order in which its spans began.
    fn depth_of(&self, span: Placed) -> Option<usize> {
        self.stacks.frames(span.track).binary_search_by_key(&span.id, |frame| frame.begun.id).ok()
    }

    fn worker(&mut self) -> &mut Worker {
        self.workers.all.entry(self.step.thread).or_default()
    }

    fn identity(&self, field: &Locator) -> Identity {
        Identity { source: self.step.source, pid: self.event.pid(), id: field.slot(self.event) }
    }

    fn kind(&self, name: NameId) -> SpanKind {
        self.step.scene.names().kind(name)
    }

    /// Counts a problem with this event, if it is selected. The event is then in no span.
    fn count(&mut self, problem: Problem, name: NameId) -> bool {
        if self.step.pick == Pick::Yes && self.rules.wants(self.kind(name)) {
            self.step.scene.tables.findings.count(problem, name);
        }
        false
    }
}

impl Placed {
    fn of(begun: &Begun, track: TrackId) -> Self {
        Self { id: begun.id, name: begun.name, start: begun.start, track }
    }
}
