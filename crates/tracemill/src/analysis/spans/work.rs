//! What one event does to the open spans, by its actions or by changing the system.

use std::fmt::Write;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Locator, Nanos, SourceId, Value};

use super::frame::{Doubt, Frame, Traits};
use super::gaps::Gaps;
use super::rules::Rules;
use super::stacks::{MAX_SURVIVORS, Now, Stacks};
use super::stretches::Stretches;
use crate::analysis::dense::grown;
use crate::analysis::findings::Problem;
use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, Half, Naming, Place};
use crate::analysis::names::NameId;
use crate::analysis::naming::Namer;
use crate::analysis::results::{Ending, Results};
use crate::analysis::scene::Scene;
use crate::analysis::step::Step;
use crate::analysis::symbols::CallNamer;
use crate::analysis::system::{CpuId, ProcessId, ThreadId};
use crate::analysis::tracks::{SLICES, Track, TrackId};
use crate::engine::field::Access;
use crate::engine::select::Pick;

/// Searching deep stacks in vain may cost so many steps for each span, which keeps the whole linear.
const SEARCH_STEPS_PER_SPAN: u64 = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct Pairing {
    pub stacks: Stacks,
    pub gaps: Gaps,
    /// `None` until there is an event of ovni.
    pub stretches: Option<Box<Stretches>>,
    namer: Namer,
    #[serde(skip)]
    call_namer: CallNamer,
    /// By thread and by CPU, what switches would otherwise look up each time.
    #[serde(skip)]
    slice_names: Vec<Option<SliceName>>,
    #[serde(skip)]
    cpu_tracks: Vec<Option<(SourceId, TrackId)>>,
    /// The tracks of the open spans that are paired by key.
    keyed: HashMap<Key, TrackId>,
    rows: HashMap<(ProcessId, NameId), Rows>,
    vain_steps: u64,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Key {
    Values(NameId, String),
    /// It has no name, since a disk may get its own while a request is open.
    Derived(SourceId, [u64; 2]),
}

/// The tracks for the keyed spans of one name.
#[derive(Default, Serialize, Deserialize)]
struct Rows {
    count: u32,
    spare: Vec<TrackId>,
}

/// With what it depends on.
#[derive(Clone, Copy)]
struct SliceName {
    name: NameId,
    revision: u32,
    is_idle: bool,
}

/// Which span an end closes.
#[derive(Clone, Copy)]
enum Sought {
    Name(NameId),
    Innermost(SpanKind),
}

/// One event at work.
pub struct Work<'a, 's, 'e> {
    pub rules: &'a Rules,
    pub state: &'a mut Pairing,
    pub step: &'a mut Step<'s>,
    pub results: &'a mut dyn Results,
    pub event: Event<'e>,
    /// Whether the actions are by a rule of the user's.
    pub is_users: bool,
}

impl Work<'_, '_, '_> {
    /// Returns whether the event shows in a selected span.
    pub fn act(&mut self, action: &Action) -> bool {
        match action {
            Action::Open(half) => self.open_half(half),
            Action::Close(half) => self.close_half(half),
            Action::Touch(half) => self.open_half(half) | self.close_half(half),
            Action::Replace { place, name } => {
                let name = name.as_ref().map(|name| self.name(name));
                self.track(place).is_some_and(|track| self.replace(track, name))
            }
            Action::Define { table, key, name } => {
                let name = self.name(name);
                self.state.namer.define(*table, key, name, self.event);
                false
            }
            Action::Whole { name, duration, half, half_name } => {
                let duration = duration.slot(self.event);
                let as_half = || Half { place: Place::Thread, name: half_name.clone(), tag: None };
                match half.as_ref().filter(|_| duration == 0).map(|half| half.value(self.event)) {
                    Some(Value::Text(b"begin")) => self.open_half(&as_half()),
                    Some(Value::Text(b"end")) => self.close_half(&as_half()),
                    _ => self.whole(*name, duration),
                }
            }
            // Those have a worker of their own.
            Action::Async(_) => false,
        }
    }

    fn open_half(&mut self, half: &Half) -> bool {
        let name = self.name(&half.name);
        let track = match &half.place {
            Place::Keyed(_) | Place::Derived { .. } => {
                let Some(key) = self.key(&half.place, name) else { return false };
                self.take_keyed_track(name, key)
            }
            place => self.track(place),
        };
        let is_system_call = self.step.scene.names().kind(name) == SpanKind::Syscall;
        let traits = Traits::of_half(self.tag(&half.tag), self.is_users);
        if let Some(track) = track {
            let end = self.step.time + 1;
            self.with_stacks(|stacks, now| stacks.expire(track, end, now));
            if is_system_call {
                self.contradict_system_call(track);
            }
        }
        let is_shown = self.open(track, name, traits);
        if let Some(track) = track.filter(|_| self.step.scene.system.has_lost_its_thread(self.event.batch().stream_id))
        {
            self.doubt_lost_thread(track);
        }
        is_shown
    }

    /// The span that has just begun may have its end from another thread.
    fn doubt_lost_thread(&mut self, track: TrackId) {
        let Pairing { stacks, gaps, .. } = self.state;
        let depth = stacks.frames(track).len().checked_sub(1);
        if let Some(depth) = depth.filter(|_| self.step.scene.track(track).thread().is_some()) {
            stacks.doubt(track, depth, Doubt::Gap);
            // Its stack is then no longer fresh, so the next span does not take the quick path past this.
            gaps.file(stacks, self.step.scene);
        }
    }

    /// Whole spans come by their start, the longer first. One is the child of the innermost that contains it.
    fn whole(&mut self, name: NameId, duration: u64) -> bool {
        let track = self.track(&Place::Thread);
        let end = self.step.time + Nanos::from(duration);
        if let Some(track) = track {
            self.with_stacks(|stacks, now| stacks.expire(track, end, now));
        }
        self.open(track, name, Some(Traits::lasting(duration)))
    }

    fn open(&mut self, track: Option<TrackId>, name: NameId, traits: Option<Traits>) -> bool {
        let kind = self.step.scene.names().kind(name);
        let mut frame = Frame::new(self.step.begin(name, self.rules.wants(kind)), self.event.batch().stream_id, traits);
        frame.is_system_call = kind == SpanKind::Syscall;
        frame.begun.is_picked &=
            frame.known_end().is_none_or(|end| end >= self.step.scene.window(self.step.source).begin);
        let Some(track) = track else {
            self.count(Problem::OverLimit, name);
            return false;
        };
        let event = self.event;
        self.with_stacks(|stacks, now| stacks.open(track, frame, Some(event), now)) && frame.begun.is_picked
    }

    fn close_half(&mut self, half: &Half) -> bool {
        let name = self.name(&half.name);
        let kind = self.step.scene.names().kind(name);
        let is_by_kind = matches!(half.name, Naming::Innermost(_)) || matches!(half.place, Place::Derived { .. });
        let sought = if is_by_kind { Sought::Innermost(kind) } else { Sought::Name(name) };
        let track = match &half.place {
            Place::Keyed(_) | Place::Derived { .. } => {
                let Some(key) = self.key(&half.place, name) else { return false };
                self.give_back_keyed_track(&key)
            }
            place => self.track(place),
        };
        let found = track.and_then(|track| {
            let end = self.step.time + 1;
            self.with_stacks(|stacks, now| stacks.expire(track, end, now));
            Some((track, self.find(track, sought, self.tag(&half.tag))?))
        });
        let Some((track, depth)) = found else {
            if let Some(track) = track.filter(|_| kind == SpanKind::Syscall) {
                self.contradict_system_call(track);
            }
            self.count(Problem::Unbegun, name);
            return false;
        };
        if kind == SpanKind::Call {
            self.unwind_calls(track, depth);
        }
        let event = self.event;
        self.with_stacks(|stacks, now| stacks.close(track, depth, Ending::Ended, Some(event), now))
    }

    /// The depth of the innermost span that this event can end.
    fn find(&mut self, track: TrackId, sought: Sought, tag: Option<u64>) -> Option<usize> {
        let names = self.step.scene.names();
        let is_it = |frame: &Frame| {
            let is_named = match sought {
                Sought::Name(name) => frame.begun.name == name,
                Sought::Innermost(kind) => names.kind(frame.begun.name) == kind,
            };
            let is_alike = || {
                let traits = frame.traits();
                traits.whole.is_none()
                    && traits.tag == tag
                    && (traits.is_users || frame.begun.source == self.step.source)
            };
            is_named && is_alike()
        };
        let frames = self.state.stacks.frames(track);
        let has_credit = self.state.vain_steps <= SEARCH_STEPS_PER_SPAN * self.step.scene.tables.spans_begun;
        let first = if has_credit { 0 } else { frames.len().saturating_sub(MAX_SURVIVORS) };
        let found = frames[first..].iter().rposition(is_it).map(|depth| first + depth);
        if found.is_none() && has_credit {
            self.state.vain_steps += frames.len().saturating_sub(MAX_SURVIVORS) as u64;
        }
        found
    }

    /// A call returns, so the calls within it have ended too: by an exception or a long jump.
    fn unwind_calls(&mut self, track: TrackId, caller: usize) {
        for depth in (caller + 1..self.state.stacks.frames(track).len()).rev() {
            let Some(Frame { begun, .. }) = self.state.stacks.frames(track).get(depth) else { continue };
            if begun.source == self.step.source && self.step.scene.names().kind(begun.name) == SpanKind::Call {
                self.with_stacks(|stacks, now| stacks.close(track, depth, Ending::Unwound, None, now));
            }
        }
    }

    /// System calls never nest, so one that is still open has ended unrecorded.
    fn contradict_system_call(&mut self, track: TrackId) {
        if self.state.stacks.get_mut(track).is_none_or(|stack| stack.system_calls == 0) {
            return;
        }
        if let Some(depth) = self.find(track, Sought::Innermost(SpanKind::Syscall), None) {
            self.with_stacks(|stacks, now| stacks.close(track, depth, Ending::Contradicted, None, now));
        }
    }

    fn replace(&mut self, track: TrackId, name: Option<NameId>) -> bool {
        let event = self.event;
        let source = self.step.source;
        let top = self.state.stacks.frames(track).iter().rposition(|frame| frame.begun.source == source);
        let was_shown = top.is_some_and(|top| {
            self.with_stacks(|stacks, now| stacks.close(track, top, Ending::Ended, Some(event), now))
        });
        let is_shown = name.is_some_and(|name| self.open(Some(track), name, None));
        was_shown || is_shown
    }

    pub fn switch(&mut self, cpu: CpuId, to: Option<ThreadId>) -> bool {
        if !self.rules.has_cpu_slices() {
            return false;
        }
        let name = to.map(|thread| self.slice_name(thread));
        self.cpu_track(cpu).is_some_and(|track| self.replace(track, name))
    }

    /// The CPU's slice has no true end. Events that record no thread may have been given to the wrong one of the two.
    pub fn contradict(&mut self, cpu: CpuId, thread: ThreadId, leaving: ThreadId) {
        if let Some(track) = self.cpu_track(cpu) {
            self.with_stacks(|stacks, now| stacks.close_top(track, Ending::Contradicted, now));
        }
        let Scene { system, tables, .. } = &*self.step.scene;
        let stacks = &mut self.state.stacks;
        for track in [thread, leaving].map(|thread| tables.tracks.of_thread(thread)) {
            let count = stacks.frames(track).len();
            for depth in count.saturating_sub(MAX_SURVIVORS)..count {
                if system.infers_threads_from(stacks.frames(track)[depth].stream) == Some(self.step.source) {
                    stacks.doubt(track, depth, Doubt::WrongThread);
                }
            }
        }
    }

    /// What a CPU's stand-in has open since it last changed hands is this thread's. The rest is no one's.
    pub fn adopt(&mut self, stand_in: ThreadId, thread: ThreadId, since: Nanos) {
        let from = self.step.scene.tables.tracks.of_thread(stand_in);
        if self.state.stacks.frames(from).is_empty() {
            return;
        }
        let Some(to) = self.step.scene.tables.tracks.id(Track::Thread(thread)) else { return };
        self.with_stacks(|stacks, now| {
            stacks.close_all(from, |frame| frame.begun.start < since, Ending::Unended, now);
            let frames = stacks.lift(from, 0, now);
            if frames.iter().any(|frame| frame.is_system_call) {
                stacks.close_all(to, |frame| frame.is_system_call, Ending::Contradicted, now);
            }
            for frame in frames {
                stacks.settle(to, frame, now);
            }
        });
    }

    pub fn end_thread(&mut self, thread: ThreadId, is_ended: impl Fn(&Frame) -> bool) {
        let track = self.step.scene.tables.tracks.of_thread(thread);
        self.with_stacks(|stacks, now| stacks.close_all(track, is_ended, Ending::Unended, now));
        self.state.stacks.release(track);
    }

    /// `None` past the limits, and for a keyed place.
    fn track(&mut self, place: &Place) -> Option<TrackId> {
        let thread = self.step.thread;
        let track = match place {
            Place::Thread => Track::Thread(thread),
            Place::Aside { title, number } => Track::Aside { thread, title: *title, number: self.tag(number) },
            Place::Cpu { title } => {
                let system = &mut self.step.scene.system;
                let cpu = system.cpu_of(self.event.batch().stream_id);
                Track::Cpu { host: system.host_process(self.step.source), cpu, title: *title }
            }
            Place::Keyed(_) | Place::Derived { .. } => return None,
        };
        self.step.scene.tables.tracks.id(track)
    }

    fn cpu_track(&mut self, cpu: CpuId) -> Option<TrackId> {
        let source = self.step.source;
        let known = grown(&mut self.state.cpu_tracks, cpu.index());
        if known.is_none_or(|(own, _)| own != source) {
            let Scene { system, tables, .. } = &mut *self.step.scene;
            let title = tables.names.label(SLICES);
            let track = tables.tracks.id(Track::Cpu { host: system.host_process(source), cpu: Some(cpu), title })?;
            *known = Some((source, track));
        }
        known.map(|(_, track)| track)
    }

    fn slice_name(&mut self, id: ThreadId) -> NameId {
        let thread = self.step.scene.threads().get(id);
        let (revision, is_idle) = (thread.revision, thread.is_idle());
        let known = grown(&mut self.state.slice_names, id.index());
        known.take_if(|known| (known.revision, known.is_idle) != (revision, is_idle));
        known.get_or_insert_with(|| SliceName { name: self.step.scene.slice_name(id), revision, is_idle }).name
    }

    /// An empty track for a span with this event's keys. An open span that had them has no end.
    fn take_keyed_track(&mut self, name: NameId, key: Key) -> Option<TrackId> {
        if let Some(&track) = self.state.keyed.get(&key) {
            self.with_stacks(|stacks, now| stacks.close_top(track, Ending::Unended, now));
            return Some(track);
        }
        let host = self.step.scene.system.host_process(self.step.source);
        let rows = self.state.rows.entry((host, name)).or_default();
        let track = rows.spare.pop().or_else(|| {
            let track = self.step.scene.tables.tracks.id(Track::Across { host, name, row: rows.count })?;
            rows.count += 1;
            Some(track)
        })?;
        self.state.keyed.insert(key, track);
        Some(track)
    }

    /// The track of the span that has this event's keys, which is free for another from the next event on.
    fn give_back_keyed_track(&mut self, key: &Key) -> Option<TrackId> {
        let track = self.state.keyed.remove(key)?;
        if let Track::Across { host, name, .. } = self.step.scene.track(track) {
            self.state.rows.entry((host, name)).or_default().spare.push(track);
        }
        Some(track)
    }

    fn key(&self, place: &Place, name: NameId) -> Option<Key> {
        match place {
            Place::Keyed(keys) => Some(Key::Values(name, self.key_text(keys))),
            Place::Derived { fields, key } => {
                let numbers = key(fields.each_ref().map(|field| field.slot(self.event)))?;
                Some(Key::Derived(self.step.source, numbers))
            }
            _ => None,
        }
    }

    /// The keys' values. Numbers are equal whatever their types and labels.
    fn key_text(&self, keys: &[Access]) -> String {
        let thread = self.step.scene.threads().facts(self.step.thread);
        let mut text = String::new();
        for key in keys {
            let value = key.value(self.event, &thread).unwrap_or(Value::Null);
            // Writing to a string cannot fail.
            let _ = match value.as_i128() {
                Some(number) => write!(text, "{number}\0"),
                None => write!(text, "{value}\0"),
            };
        }
        text
    }

    fn name(&mut self, naming: &Naming) -> NameId {
        let names = &mut self.step.scene.tables.names;
        if let Naming::Function { field, .. } = naming
            && let Some(name) = self.state.call_namer.name(field, self.event, &self.rules.symbolizer, names)
        {
            return name;
        }
        self.state.namer.name(naming, self.event, names)
    }

    fn tag(&self, field: &Option<Locator>) -> Option<u64> {
        field.as_ref().map(|field| field.slot(self.event))
    }

    /// Counts a problem with this event, if it is selected.
    fn count(&mut self, problem: Problem, name: NameId) {
        if self.step.pick == Pick::Yes && self.rules.wants(self.step.scene.names().kind(name)) {
            self.step.scene.tables.findings.count(problem, name);
        }
    }

    fn with_stacks<T>(&mut self, work: impl FnOnce(&mut Stacks, &mut Now<'_>) -> T) -> T {
        work(&mut self.state.stacks, &mut Now { scene: self.step.scene, results: self.results, time: self.step.time })
    }
}
