//! The spans of an ovni trace: one for each stretch of time in which a thread shows a value of a channel.
//!
//! A stretch also ends when its thread changes its state or its CPU, and so its time is the same as in Paraver. The
//! next stretch of that value then has the same beginning event, and is selected as the first was.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, EventClass, Nanos, OwnedEvent, SourceId, StreamId};

use super::frame::Frame;
use super::rules::Rules;
use super::stacks::{Now, Stacks};
use crate::analysis::dense::grown;
use crate::analysis::kind::SpanKind;
use crate::analysis::names::{NameId, Names};
use crate::analysis::ovni::channels::*;
use crate::analysis::ovni::models::MODELS;
use crate::analysis::ovni::{Change, Machine, Operation, State, Thread, Topology};
use crate::analysis::results::{Begun, Ending, Results};
use crate::analysis::scene::Scene;
use crate::analysis::step::Step;
use crate::analysis::subjects::{Placement, RunsOn};
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};
use crate::engine::select::Pick;

#[derive(Default, Serialize, Deserialize)]
pub struct Stretches {
    machine: Machine,
    /// By the machine's threads.
    threads: Vec<Follower>,
    /// By the system's threads, the machine's thread that each was last.
    places: Vec<Option<usize>>,
    #[serde(skip)]
    names: HashMap<(Channel, i64), NameId>,
    /// Copies of events that are free for reuse.
    #[serde(skip)]
    spare_events: Vec<OwnedEvent>,
}

#[derive(Serialize, Deserialize)]
struct Follower {
    thread: ThreadId,
    /// One for each channel that has had a value.
    mirrors: Vec<Mirror>,
    /// Whether events are missing before its next.
    is_in_gap: bool,
}

/// A channel's stack as it was after the last event.
#[derive(Serialize, Deserialize)]
struct Mirror {
    channel: Channel,
    track: TrackId,
    levels: Vec<Level>,
}

#[derive(Serialize, Deserialize)]
struct Level {
    value: i64,
    is_picked: bool,
    /// The name and the id of its open stretch.
    open: Option<(NameId, u64)>,
    /// A checkpoint does not keep it.
    #[serde(skip)]
    event: Option<OwnedEvent>,
}

/// How the values of a channel are shown.
struct Style {
    /// Of the thread's further track, or `None` for its call stack.
    title: Option<&'static str>,
    kind: SpanKind,
}

/// One event at work.
pub struct Follow<'a, 's, 'e> {
    pub rules: &'a Rules,
    pub stacks: &'a mut Stacks,
    pub step: &'a mut Step<'s>,
    pub results: &'a mut dyn Results,
    pub event: Event<'e>,
}

impl Stretches {
    pub fn plan(&mut self, class: &EventClass) -> Operation {
        self.machine.plan(class)
    }

    /// Returns whether the event shows in a selected span.
    pub fn act(&mut self, operation: &Operation, follow: &mut Follow<'_, '_, '_>) -> bool {
        let topology = &follow.rules.topology;
        let place = self.place_of(follow.step, topology, follow.event);
        if std::mem::take(&mut self.threads[place].is_in_gap) {
            self.machine.forget(place);
            self.follow_changes(follow);
        }
        self.machine.apply(&follow.rules.topology, place, operation, follow.event);
        let is_shown = self.follow_changes(follow);
        self.report_breaches(follow.rules, follow.step.scene, follow.step.source);
        is_shown
    }

    pub fn gap_begins(&mut self, stream: StreamId) {
        for (place, follower) in self.threads.iter_mut().enumerate() {
            if self.machine.threads[place].stream == stream {
                follower.is_in_gap = true;
                self.machine.doubt(place);
            }
        }
    }

    pub fn source_ends(&mut self, source: SourceId, time: Nanos, rules: &Rules, scene: &mut Scene) {
        self.machine.finish(source, time);
        self.report_breaches(rules, scene, source);
    }

    /// Whether a selected stretch may still begin.
    pub fn is_pending(&self) -> bool {
        let living = self.threads.iter().zip(&self.machine.threads).filter(|(_, own)| own.state != State::Dead);
        living.flat_map(|(own, _)| &own.mirrors).flat_map(|mirror| &mirror.levels).any(|level| level.is_picked)
    }

    fn place_of(&mut self, step: &Step<'_>, topology: &Topology, event: Event<'_>) -> usize {
        let known = grown(&mut self.places, step.thread.index());
        let is_own = |own: &Thread| own.source == step.source && Some(own.pid) == event.pid();
        if let Some(place) = known.filter(|&place| is_own(&self.machine.threads[place])) {
            return place;
        }
        let place = *known.insert(self.machine.thread_of(topology, event));
        if place == self.threads.len() {
            self.threads.push(Follower { thread: step.thread, mirrors: Vec::new(), is_in_gap: false });
        }
        place
    }

    fn report_breaches(&mut self, rules: &Rules, scene: &mut Scene, source: SourceId) {
        for breach in self.machine.breaches.drain(..) {
            if rules.is_strict || scene.window(source).contains(breach.time) {
                scene.tables.findings.breaches.add(breach);
            }
        }
    }

    fn follow_changes(&mut self, follow: &mut Follow<'_, '_, '_>) -> bool {
        let mut is_shown = false;
        for index in 0..self.machine.changes.len() {
            match self.machine.changes[index] {
                Change::Value { thread, channel: channel @ FIRST_COUNTER.. } => self.count(thread, channel, follow),
                Change::Value { thread, channel } => {
                    // A task's type names a level of its subsystem.
                    let channel =
                        [NOSV, NANOS6].into_iter().find(|&own| type_of(own) == Some(channel)).unwrap_or(channel);
                    if let Some(mirror) = self.mirror(thread, channel, follow) {
                        is_shown |= self.end_stale(thread, mirror, false, follow);
                        is_shown |= self.begin_due(thread, mirror, follow);
                    }
                }
                Change::Moved { thread, .. } => is_shown |= self.follow_move(thread, follow),
            }
        }
        is_shown
    }

    fn follow_move(&mut self, place: usize, follow: &mut Follow<'_, '_, '_>) -> bool {
        for channel in self.machine.threads[place].channels().collect::<Vec<_>>() {
            self.mirror(place, channel, follow);
        }
        let mirrors = 0..self.threads[place].mirrors.len();
        let mut is_shown = false;
        for mirror in mirrors.clone() {
            is_shown |= self.end_stale(place, mirror, true, follow);
        }
        let thread = &self.machine.threads[place];
        let cpu = match thread.cpu.filter(|_| thread.state == State::Running) {
            Some(cpu) => follow.rules.topology.cpus[cpu].number.map_or(RunsOn::Virtual, |own| RunsOn::Cpu(own as u64)),
            None => RunsOn::Nothing,
        };
        follow.step.scene.tables.subjects.place(self.threads[place].thread, Placement { cpu, rank: thread.rank });
        for mirror in mirrors {
            is_shown |= self.begin_due(place, mirror, follow);
        }
        is_shown
    }

    fn count(&mut self, place: usize, channel: Channel, follow: &mut Follow<'_, '_, '_>) {
        let tables = &mut follow.step.scene.tables;
        let title = tables.names.label(&follow.rules.topology.counters[usize::from(channel - FIRST_COUNTER)]);
        if let Some(track) = tables.tracks.id(Track::Aside { thread: self.threads[place].thread, title, number: None })
        {
            follow.step.counter(track, title, self.machine.threads[place].value(channel) as f64, follow.results);
        }
    }

    /// Its place among the thread's. `None` for a channel that makes no spans, and past the limit on tracks.
    fn mirror(&mut self, place: usize, channel: Channel, follow: &mut Follow<'_, '_, '_>) -> Option<usize> {
        let scene = &mut *follow.step.scene;
        let Follower { thread, mirrors, .. } = &mut self.threads[place];
        if let Some(known) = mirrors.iter().position(|mirror| mirror.channel == channel) {
            return Some(known);
        }
        let track = match Style::of(channel)?.title {
            None => Track::Thread(*thread),
            Some(title) => {
                let number = channel.checked_sub(FIRST_MARK).map(u64::from);
                let mark = number.and_then(|number| follow.rules.topology.marks.types.get(&(number as i64)));
                let title = &mark.map_or(title.into(), |mark| format!("{}, {title}", mark.title));
                Track::Aside { thread: *thread, title: scene.tables.names.label(title), number }
            }
        };
        mirrors.push(Mirror { channel, track: scene.tables.tracks.id(track)?, levels: Vec::new() });
        Some(mirrors.len() - 1)
    }

    /// Ends the stretches from the outermost that has changed on, or else all. The levels then are the machine's.
    fn end_stale(&mut self, place: usize, mirror: usize, ends_all: bool, follow: &mut Follow<'_, '_, '_>) -> bool {
        let Self { machine, threads, names, spare_events, .. } = self;
        let Mirror { channel, track, levels } = &mut threads[place].mirrors[mirror];
        let stack = machine.threads[place].stack(*channel);
        let kept = levels.iter().zip(stack).take_while(|(level, value)| level.value == **value).count();
        let mut namer = Namer { machine, topology: &follow.rules.topology, known: names };
        let is_current = |(depth, level): &(usize, &Level)| {
            let name = namer.name(place, *channel, *depth, &mut follow.step.scene.tables.names);
            !ends_all && level.open.map(|(name, _)| name) == name
        };
        let current = levels[..kept].iter().enumerate().take_while(is_current).count();

        let mut is_shown = false;
        for depth in (current..levels.len()).rev() {
            let Some((_, id)) = levels[depth].open.take() else { continue };
            // Only a breach takes several levels at once, and the ends of the inner ones are then missing.
            let ending = if depth > kept { Ending::Contradicted } else { Ending::Ended };
            if let Some(seat) = follow.stacks.frames(*track).iter().rposition(|frame| frame.begun.id == id) {
                let now = &mut Now { scene: follow.step.scene, results: follow.results, time: follow.step.time };
                is_shown |= follow.stacks.close(*track, seat, ending, Some(follow.event), now);
            }
        }
        spare_events.extend(levels.drain(kept..).filter_map(|level| level.event));
        for &value in &stack[kept..] {
            let mut event = spare_events.pop().unwrap_or_else(|| OwnedEvent::new(follow.event));
            event.replace(follow.event);
            levels.push(Level { value, is_picked: follow.step.pick != Pick::No, open: None, event: Some(event) });
        }
        is_shown
    }

    /// Begins a stretch for each level that is shown and has none.
    fn begin_due(&mut self, place: usize, mirror: usize, follow: &mut Follow<'_, '_, '_>) -> bool {
        let Self { machine, threads, names, .. } = self;
        let Follower { thread, mirrors, .. } = &mut threads[place];
        let Mirror { channel, track, levels } = &mut mirrors[mirror];
        let mut namer = Namer { machine, topology: &follow.rules.topology, known: names };
        let step = &mut *follow.step;
        let mut is_shown = false;
        for (depth, level) in levels.iter_mut().enumerate().filter(|(_, level)| level.open.is_none()) {
            let Some(name) = namer.name(place, *channel, depth, &mut step.scene.tables.names) else { continue };
            let is_wanted = follow.rules.wants(step.scene.names().kind(name));
            let is_picked = level.is_picked && is_wanted && step.time <= step.scene.window(step.source).end;
            let begun = Begun { thread: *thread, is_picked, ..step.begin(name, is_wanted) };
            level.open = Some((name, begun.id));
            let frame = Frame::new(begun, machine.threads[place].stream, None);
            let now = &mut Now { scene: step.scene, results: follow.results, time: step.time };
            let event = level.event.as_ref().map_or(follow.event, OwnedEvent::get);
            is_shown |= follow.stacks.open(*track, frame, Some(event), now) && is_picked;
        }
        is_shown
    }
}

struct Namer<'a> {
    machine: &'a Machine,
    topology: &'a Topology,
    known: &'a mut HashMap<(Channel, i64), NameId>,
}

impl Namer<'_> {
    /// That of a level's stretch, or `None` if the level is not shown now.
    fn name(&mut self, place: usize, channel: Channel, depth: usize, names: &mut Names) -> Option<NameId> {
        let thread = &self.machine.threads[place];
        let (&value, within) = thread.stack(channel)[depth..].split_first()?;
        let is_hidden = match channel {
            STATE => thread.state == State::Dead,
            // A task's time stops while another runs within it.
            OPENMP_LABEL if !within.is_empty() => true,
            _ => !thread.state.shows(shown(channel)),
        };
        if is_hidden {
            return None;
        }
        let Some(types) = type_of(channel).filter(|_| in_body(channel) == Some(value)) else {
            return Some(self.of_value(channel, value, Style::of(channel)?.kind, names));
        };
        Some(match thread.shown_value(types) {
            running if running != 0 && !within.contains(&value) => self.of_value(types, running, SpanKind::Task, names),
            _ => self.of_value(channel, value, SpanKind::State, names),
        })
    }

    fn of_value(&mut self, channel: Channel, value: i64, kind: SpanKind, names: &mut Names) -> NameId {
        if let Some(mark) = channel.checked_sub(FIRST_MARK) {
            return names.id(kind, &self.topology.marks.name(mark.into(), value));
        }
        let text = || self.machine.labels.get(channel, value).map_or("", |label| &label.span);
        *self.known.entry((channel, value)).or_insert_with(|| names.id(kind, text()))
    }
}

impl Style {
    fn of(channel: Channel) -> Option<Self> {
        let (title, kind) = match channel {
            NOSV | NANOS6 => return Some(Self { title: None, kind: SpanKind::Region }),
            STATE => ("state", SpanKind::State),
            KERNEL => ("kernel", SpanKind::State),
            NOSV_PROGRESS => ("nOS-V progress", SpanKind::State),
            NANOS6_PROGRESS => ("Nanos6 progress", SpanKind::State),
            FLUSH => ("flush", SpanKind::Region),
            NANOS6_ROLE => ("Nanos6 role", SpanKind::Region),
            NODES => ("NODES", SpanKind::Region),
            MPI => ("MPI", SpanKind::Region),
            TAMPI => ("TAMPI", SpanKind::Region),
            OPENMP => ("OpenMP", SpanKind::Region),
            OPENMP_LABEL => ("OpenMP tasks", SpanKind::Task),
            FIRST_MARK..FIRST_COUNTER => ("marks", SpanKind::Mark),
            _ => return None,
        };
        Some(Self { title: Some(title), kind })
    }
}

/// For a subsystem that has a level for each task, the channel with the type of the one that runs.
fn type_of(subsystem: Channel) -> Option<Channel> {
    match subsystem {
        NOSV => Some(NOSV_TYPE),
        NANOS6 => Some(NANOS6_TYPE),
        _ => None,
    }
}

fn in_body(subsystem: Channel) -> Option<i64> {
    MODELS.iter().find(|model| model.subsystem == Some(subsystem))?.tasks.as_ref()?.in_body
}
