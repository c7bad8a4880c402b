//! Pairs events into spans, and tells a [`Watcher`]. A half that has no other is counted, never guessed at.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, Nanos, PerClass};

use super::conventions::Conventions;
pub use super::rules::NameId;
use super::rules::{Action, Names, Place, Rule};
use super::tracks::{Frame, TrackId, Tracks};

/// What the ids in spans stand for.
#[derive(Default)]
pub struct Scene {
    pub names: Names,
    pub tracks: Tracks,
}

pub struct Span {
    pub track: TrackId,
    pub frame: Frame,
    pub duration: u64,
    /// The duration less what its children cover.
    pub own: u64,
    /// How many spans enclose it. Any on the track's stack from there on began within it and are still open.
    pub depth: usize,
}

pub trait Watcher {
    /// A span opens, within those on its track's stack. Gives the frame's token.
    fn open(&mut self, scene: &Scene, track: TrackId, frame: &Frame, event: Event<'_>) -> u32;

    /// A span closes, with the event that ends it unless it came whole.
    fn close(&mut self, scene: &Scene, span: &Span, event: Option<Event<'_>>);

    /// By `time` it is clear that a span will never end.
    fn abandon(&mut self, _scene: &Scene, _track: TrackId, _frame: &Frame, _time: Nanos) {}

    /// Whether it wants the events that are no part of a span.
    const MOMENTS: bool = false;

    fn moment(&mut self, _scene: &Scene, _track: TrackId, _name: NameId, _event: Event<'_>) {}
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub spans: u64,
    /// The spans that were made of two events.
    pub paired: u64,
    pub unended: u64,
    pub unbegun: u64,
}

pub struct Builder<W> {
    conventions: Arc<Conventions>,
    rules: PerClass<Rule>,
    pub state: State<W>,
}

pub struct State<W> {
    pub scene: Scene,
    pub watcher: W,
    tally: Tally,
    /// By name, how many spans are open on any track, which spares searching a deep stack in vain.
    open: Vec<u32>,
    /// The tracks of open spans that are paired by key, and by name the tracks that are free again.
    keyed: HashMap<(NameId, String), TrackId>,
    spare: HashMap<NameId, Vec<TrackId>>,
    last: Nanos,
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        let (spans, paired) = (self.spans + other.spans, self.paired + other.paired);
        Self { spans, paired, unended: self.unended + other.unended, unbegun: self.unbegun + other.unbegun }
    }
}

impl<W: Watcher> Builder<W> {
    pub fn new(conventions: Arc<Conventions>, watcher: W) -> Self {
        let (scene, tally, open, keyed, spare) = Default::default();
        Self {
            conventions,
            rules: PerClass::default(),
            state: State { scene, watcher, tally, open, keyed, spare, last: 0 },
        }
    }

    #[inline(always)]
    pub fn event(&mut self, event: Event<'_>) {
        let state = &mut self.state;
        let rule = self.rules.get(event, |class| Rule::new(class, &self.conventions, &mut state.scene.names));
        state.last = event.time();
        if let Some((name, opens)) = rule.call {
            let track = state.scene.tracks.thread(rule, event);
            let stack = &mut state.scene.tracks.all[track as usize].stack;
            if opens {
                return state.open(track, name, None, event);
            } else if let Some(frame) = stack.pop_if(|frame| frame.name == name && frame.whole.is_none()) {
                let depth = stack.len();
                return state.close(track, frame, depth, Some(event));
            }
        }
        state.unusual(rule, event);
    }

    /// Ends the spans that are still open.
    pub fn finish(&mut self) -> Tally {
        (0..self.state.scene.tracks.all.len() as TrackId).for_each(|track| self.state.unwind(track, 0));
        self.state.tally
    }
}

impl<W: Watcher> State<W> {
    #[inline(never)]
    fn unusual(&mut self, rule: &Rule, event: Event<'_>) {
        if rule.actions.is_empty() && rule.switch.is_none() && !W::MOMENTS {
            return;
        }
        let thread = self.scene.tracks.thread(rule, event);
        let (process, mut is_used) = (self.scene.tracks.all[thread as usize].process, false);
        for action in &rule.actions {
            let mut name = |naming| self.scene.names.of(naming, event, process);
            match action {
                Action::Define(table, key, naming) => {
                    let name = name(naming);
                    self.scene.names.define(table, process, key.slot(event), name);
                    continue;
                }
                Action::Whole(duration) => self.whole(thread, rule.name, duration.slot(event), event),
                Action::Open(place, naming) => {
                    let name = name(naming);
                    let track = self.track(place, thread, name, true, event);
                    track.into_iter().for_each(|track| self.open(track, name, None, event));
                }
                Action::Close(place, naming, nests) => {
                    let name = naming.as_ref().map(name);
                    let track = self.track(place, thread, name.unwrap_or(0), false, event);
                    if !track.is_some_and(|track| self.end(track, name, *nests, event)) {
                        self.tally.unbegun += 1;
                        continue;
                    }
                }
                Action::Switch(place, naming) => {
                    let name = naming.as_ref().map(name);
                    let Some(track) = self.track(place, thread, 0, true, event) else { continue };
                    self.end(track, None, true, event);
                    name.into_iter().for_each(|name| self.open(track, name, None, event));
                }
            }
            is_used = true;
        }
        self.scene.tracks.switch(rule, event);
        if !is_used {
            self.watcher.moment(&self.scene, thread, rule.name, event);
        }
    }

    fn track(
        &mut self,
        place: &Place,
        thread: TrackId,
        name: NameId,
        opens: bool,
        event: Event<'_>,
    ) -> Option<TrackId> {
        let tracks = &mut self.scene.tracks;
        let key = match place {
            Place::Thread => return Some(thread),
            Place::Aside(title, number) => {
                return Some(tracks.aside(thread, title, number.as_ref().map(|number| number.slot(event))));
            }
            Place::Cpu(title) => return Some(tracks.cpu(event, title)),
            Place::Keyed(key) => (name, key.value(event).to_string()),
        };
        let (known, spare) = (self.keyed.remove(&key), self.spare.entry(name).or_default());
        if !opens {
            spare.extend(known);
            return known;
        }
        let track =
            known.or_else(|| spare.pop()).unwrap_or_else(|| tracks.free(event, self.scene.names.text(name).into()));
        self.unwind(track, 0);
        Some(*self.keyed.entry(key).or_insert(track))
    }

    #[inline(always)]
    fn open(&mut self, track: TrackId, name: NameId, whole: Option<(u64, u64)>, event: Event<'_>) {
        let mut frame = Frame { start: self.last, covered: 0, whole, name, token: 0 };
        frame.token = self.watcher.open(&self.scene, track, &frame, event);
        self.scene.tracks.all[track as usize].stack.push(frame);
        if self.open.len() <= name as usize {
            self.open.resize(name as usize + 1, 0);
        }
        self.open[name as usize] += 1;
    }

    /// Closes a frame that has left its stack, where `depth` frames enclosed it.
    #[inline(always)]
    fn close(&mut self, track: TrackId, frame: Frame, depth: usize, event: Option<Event<'_>>) {
        let duration = frame.whole.map_or_else(|| (self.last - frame.start).max(0) as u64, |(duration, _)| duration);
        if let Some(parent) = self.scene.tracks.all[track as usize]
            .stack
            .get_mut(depth.wrapping_sub(1))
            .filter(|parent| parent.whole.is_none())
        {
            parent.covered = parent.covered.saturating_add(duration);
        }
        self.open[frame.name as usize] -= 1;
        self.tally.spans += 1;
        self.tally.paired += u64::from(event.is_some());
        self.watcher.close(
            &self.scene,
            &Span { track, frame, duration, own: duration.saturating_sub(frame.covered), depth },
            event,
        );
    }

    /// Closes the innermost span of a name, and says whether there was one.
    fn end(&mut self, track: TrackId, name: Option<NameId>, nests: bool, event: Event<'_>) -> bool {
        let stack = &self.scene.tracks.all[track as usize].stack;
        let may_be_open = name.is_none_or(|name| self.open.get(name as usize).is_some_and(|&count| count > 0));
        let is_it = |frame: &Frame| name.is_none_or(|name| frame.name == name) && frame.whole.is_none();
        let Some(depth) = may_be_open.then(|| stack.iter().rposition(is_it)).flatten() else { return false };
        if nests {
            self.unwind(track, depth + 1);
        }
        let frame = self.scene.tracks.all[track as usize].stack.remove(depth);
        self.close(track, frame, depth, Some(event));
        true
    }

    /// Empties a stack down to `depth`. Whole spans close; halves never will.
    fn unwind(&mut self, track: TrackId, depth: usize) {
        loop {
            let stack = &mut self.scene.tracks.all[track as usize].stack;
            let Some(frame) = (stack.len() > depth).then(|| stack.pop()).flatten() else { return };
            if frame.whole.is_some() {
                let depth = stack.len();
                self.close(track, frame, depth, None);
                continue;
            }
            stack
                .last_mut()
                .into_iter()
                .for_each(|parent| parent.covered = parent.covered.saturating_add(frame.covered));
            self.open[frame.name as usize] -= 1;
            self.tally.unended += 1;
            self.watcher.abandon(&self.scene, track, &frame, self.last.max(frame.start));
        }
    }

    /// Whole spans come by their start, the longer first. One is the child of the innermost that contains it.
    fn whole(&mut self, track: TrackId, name: NameId, duration: u64, event: Event<'_>) {
        let (stack, end) = (&self.scene.tracks.all[track as usize].stack, self.last + Nanos::from(duration));
        let contains = |frame: &Frame| {
            frame.whole.is_none_or(|(own, _)| frame.start <= self.last && end <= frame.start + Nanos::from(own))
        };
        self.unwind(track, stack.iter().rposition(contains).map_or(0, |depth| depth + 1));
        if let Some(Frame { start, covered, whole: Some((_, reach)), .. }) =
            self.scene.tracks.all[track as usize].stack.last_mut()
        {
            // Children that overlap each other cover their parent only once.
            let (from, to) = (((self.last - *start) as u64).max(*reach), (end - *start) as u64);
            (*covered, *reach) = (*covered + to.saturating_sub(from), to.max(*reach));
        }
        self.open(track, name, Some((duration, 0)), event);
    }
}
