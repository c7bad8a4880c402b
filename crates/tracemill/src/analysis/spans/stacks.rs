//! The open spans of each track, and the time that their children cover.
//!
//! A span's parent is the innermost one that is open both when it begins and when it ends. So one that outlives the
//! span it began in is no child of that: it moves down the stack, and takes nothing from that one's self time. A span
//! that is never measured takes nothing either, and what its children covered counts for its parent.

use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Nanos};

use super::frame::{Doubt, Frame, Traits};
use crate::analysis::findings::Problem;
use crate::analysis::results::{Begun, Closed, Ending, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::tracks::TrackId;

/// When a stack cannot grow, its outer half is given up.
const MAX_DEPTH: usize = 1 << 21;
const MAX_ROOM: usize = 1 << 23;
/// So many spans may always outlive one that they began in. Each is moved, so a stack has a budget for further ones.
pub const MAX_SURVIVORS: usize = 256;
const MAX_FURTHER_SURVIVORS: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Stacks {
    /// By [`TrackId`].
    all: Vec<Stack>,
    /// The tracks that may have open spans.
    busy: Vec<TrackId>,
    /// Those of them that may have frames that are not filed for gaps.
    fresh: Vec<TrackId>,
    /// The sum of all stacks' `room`.
    room: usize,
    /// No span that has closed ends later, unless an event does.
    pub horizon: Nanos,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stack {
    /// Outermost first.
    pub frames: Vec<Frame>,
    /// How many frames it has been granted.
    room: usize,
    /// Below this many frames, a plain one can be pushed with no more ado. It is `room` if the stack is in `fresh` and
    /// has never had a whole span, and otherwise zero.
    plain_room: usize,
    is_busy: bool,
    is_fresh: bool,
    further_survivors: usize,
    has_had_whole: bool,
    /// How many of the frames are system calls; at most one for each source.
    pub system_calls: u32,
}

/// The moment at which stacks change, and who is told.
pub struct Now<'a> {
    pub scene: &'a mut Scene,
    pub results: &'a mut dyn Results,
    pub time: Nanos,
}

impl Stack {
    #[inline(always)]
    pub fn takes_plain(&self) -> bool {
        self.frames.len() < self.plain_room
    }

    /// Whether pushing the frame would change nothing else.
    #[inline(always)]
    fn is_ready_for(&self, frame: &Frame) -> bool {
        let is_first_whole = frame.traits().whole.is_some() && !self.has_had_whole;
        let is_usual = !frame.is_system_call && !is_first_whole;
        self.is_fresh && self.frames.len() < self.room && is_usual
    }

    /// For a frame that it has room for.
    #[inline(always)]
    pub fn push(
        &mut self,
        track: TrackId,
        mut frame: Frame,
        scene: &Scene,
        event: Option<Event<'_>>,
        results: &mut (impl Results + ?Sized),
    ) {
        let duration = frame.traits.and_then(|traits| traits.whole);
        frame.begun.token = results.open(scene, &frame.begun, seat(track, &self.frames), duration, event);
        self.frames.push(frame);
    }

    /// Closes the innermost span, if it is a plain one that `is_it`, and no time range is selected. Gives whether it
    /// was selected.
    #[inline(always)]
    pub fn pop_plain(
        &mut self,
        track: TrackId,
        is_it: impl FnOnce(&Begun) -> bool,
        scene: &mut Scene,
        event: Event<'_>,
        results: &mut impl Results,
    ) -> Option<bool> {
        let (frame, outer) = self.frames.split_last_mut()?;
        if !is_it(&frame.begun) || frame.traits.is_some() || self.has_had_whole || scene.has_window() {
            return None;
        }
        let duration = (event.time() - frame.begun.start).max(0) as u64;
        if let Some(parent) = outer.last_mut() {
            parent.covered = parent.covered.saturating_add(duration);
        }
        let is_selected = frame.begun.is_picked;
        scene.tables.findings.spans += u64::from(is_selected);
        let span = Closed {
            begun: &frame.begun,
            seat: seat(track, outer),
            ending: Ending::Ended,
            duration,
            inside: duration,
            own: duration.saturating_sub(frame.covered),
            is_selected,
        };
        results.close(scene, &span, Some(event));
        self.frames.pop();
        Some(is_selected)
    }
}

impl Stacks {
    #[inline(always)]
    pub fn get_mut(&mut self, track: TrackId) -> Option<&mut Stack> {
        self.all.get_mut(track.index())
    }

    pub fn frames(&self, track: TrackId) -> &[Frame] {
        self.all.get(track.index()).map_or(&[], |stack| &stack.frames)
    }

    pub fn all_frames(&self) -> impl Iterator<Item = &Frame> {
        self.busy.iter().flat_map(|&track| self.frames(track))
    }

    /// The tracks that have open spans, in the order of their ids.
    pub fn busy_tracks(&mut self) -> Vec<TrackId> {
        self.busy.retain(|track| {
            let stack = &mut self.all[track.index()];
            if stack.frames.is_empty() {
                stack.is_busy = false;
                stack.is_fresh = false;
                stack.plain_room = 0;
            }
            stack.is_busy
        });
        self.fresh.retain(|track| self.all[track.index()].is_fresh);
        self.busy.sort_unstable();
        self.busy.clone()
    }

    /// The same, in the order in which their outermost spans began. So a task comes after its parent.
    pub fn tracks_by_age(&mut self) -> Vec<TrackId> {
        let mut tracks = self.busy_tracks();
        tracks.sort_by_key(|&track| self.frames(track)[0].begun.id);
        tracks
    }

    /// Gives `file` each frame, with its track and depth, that it has not been given at that seat.
    pub fn file_new_frames(&mut self, mut file: impl FnMut(TrackId, usize, &Frame)) {
        for track in self.fresh.drain(..) {
            let stack = &mut self.all[track.index()];
            stack.is_fresh = false;
            stack.plain_room = 0;
            let inward = stack.frames.iter_mut().enumerate();
            for (depth, frame) in inward.rev().take_while(|(_, frame)| !frame.traits().is_filed) {
                frame.traits_mut().is_filed = true;
                file(track, depth, frame);
            }
        }
    }

    /// If the span at this depth ends, it is not measured.
    pub fn doubt(&mut self, track: TrackId, depth: usize, doubt: Doubt) {
        self.all[track.index()].frames[depth].traits_mut().doubt.get_or_insert(doubt);
    }

    /// Opens a span within those that are open. Returns whether there was room.
    #[inline(always)]
    pub fn open(&mut self, track: TrackId, frame: Frame, event: Option<Event<'_>>, now: &mut Now<'_>) -> bool {
        let is_ready = self.all.get(track.index()).is_some_and(|stack| stack.is_ready_for(&frame));
        if !is_ready && !self.prepare(track, &frame, now) {
            if frame.begun.is_picked {
                now.scene.tables.findings.count(Problem::OverLimit, frame.begun.name);
            }
            return false;
        }
        self.all[track.index()].push(track, frame, now.scene, event, now.results);
        true
    }

    /// Closes the whole spans on top that cannot hold something from now until `end`.
    #[inline]
    pub fn expire(&mut self, track: TrackId, end: Nanos, now: &mut Now<'_>) {
        let time = now.time;
        let has_expired =
            |top: &mut Frame| top.known_end().is_some_and(|own_end| own_end < end || time < top.begun.start);
        while let Some(top) = self.get_mut(track).and_then(|stack| stack.frames.pop_if(has_expired)) {
            self.report(track, &top, Ending::Ended, None, now);
        }
    }

    /// Ends the span at this depth; those within it stay open. Returns whether it was selected.
    pub fn close(
        &mut self,
        track: TrackId,
        depth: usize,
        ending: Ending,
        event: Option<Event<'_>>,
        now: &mut Now<'_>,
    ) -> bool {
        if self.frames(track).len() > depth + 1 + MAX_SURVIVORS {
            self.limit_survivors(track, depth, now);
        }
        let mut survivors = self.lift(track, depth + 1, now);
        let stack = &mut self.all[track.index()];
        let Some(mut frame) = stack.frames.pop() else { return false };
        stack.system_calls -= u32::from(frame.is_system_call);
        let ending = match (frame.traits().doubt, ending) {
            _ if frame.known_end().is_some() => Ending::Ended,
            (Some(Doubt::Gap), Ending::Ended | Ending::Unwound | Ending::Contradicted) => Ending::AcrossGap,
            (Some(Doubt::WrongThread), Ending::Ended | Ending::Unwound) => Ending::Contradicted,
            _ => ending,
        };
        if ending.is_measured() {
            outlive(&mut frame, &mut survivors, now);
        }
        let is_selected = self.report(track, &frame, ending, event, now);
        for survivor in survivors {
            self.settle(track, survivor, now);
        }
        is_selected
    }

    pub fn close_top(&mut self, track: TrackId, ending: Ending, now: &mut Now<'_>) {
        if let Some(depth) = self.frames(track).len().checked_sub(1) {
            self.close(track, depth, ending, None, now);
        }
    }

    /// Ends the spans of a track that `is_it`, from the innermost on.
    pub fn close_all(&mut self, track: TrackId, is_it: impl Fn(&Frame) -> bool, ending: Ending, now: &mut Now<'_>) {
        for depth in (0..self.frames(track).len()).rev() {
            if self.frames(track).get(depth).is_some_and(&is_it) {
                self.close(track, depth, ending, None, now);
            }
        }
    }

    /// Takes the spans from this depth on off a stack, and gives them outermost first.
    pub fn lift(&mut self, track: TrackId, depth: usize, now: &mut Now<'_>) -> Vec<Frame> {
        let Some(stack) = self.get_mut(track).filter(|stack| stack.frames.len() > depth) else { return Vec::new() };
        let lifted = stack.frames.split_off(depth);
        for frame in lifted.iter().rev() {
            stack.system_calls -= u32::from(frame.is_system_call);
            now.results.lift(now.scene, &frame.begun, Point { track, time: now.time });
        }
        lifted
    }

    /// Puts a lifted span on a stack, whatever the limits.
    pub fn settle(&mut self, track: TrackId, mut frame: Frame, now: &mut Now<'_>) {
        let stack = self.enlist(track, &frame);
        if let Some(traits) = &mut frame.traits {
            traits.is_filed = false;
        }
        frame.begun.token = now.results.settle(now.scene, &frame.begun, seat(track, &stack.frames), now.time);
        stack.frames.push(frame);
    }

    /// Frees the memory of a track that is empty, and likely to stay so.
    pub fn release(&mut self, track: TrackId) {
        if let Some(stack) = self.all.get_mut(track.index()).filter(|stack| stack.frames.is_empty()) {
            self.room -= std::mem::take(&mut stack.room);
            stack.plain_room = 0;
            stack.frames = Vec::new();
        }
    }

    /// After a restore, tells the output of the open spans, and selects them by the job's time range and kinds.
    pub fn reopen(&mut self, is_wanted: impl Fn(&Scene, &Begun) -> bool, scene: &Scene, results: &mut dyn Results) {
        for track in self.tracks_by_age() {
            let stack = &mut self.all[track.index()];
            for mut frame in std::mem::take(&mut stack.frames) {
                let window = scene.window(frame.begun.source);
                frame.begun.is_picked = is_wanted(scene, &frame.begun)
                    && frame.begun.start <= window.end
                    && frame.known_end().is_none_or(|end| end >= window.begin);
                // The range begins after all that has been covered.
                if scene.has_window() {
                    frame.covered = 0;
                    if let Some(traits) = &mut frame.traits {
                        traits.credited = 0;
                        traits.passed = 0;
                    }
                }
                stack.push(track, frame, scene, None, results);
            }
        }
    }

    /// Gives up the innermost spans, if more than the budget allows would outlive the one at this depth.
    #[cold]
    fn limit_survivors(&mut self, track: TrackId, depth: usize, now: &mut Now<'_>) {
        let stack = &mut self.all[track.index()];
        let always_kept = depth + 1 + MAX_SURVIVORS;
        let further = (stack.frames.len() - always_kept).min(MAX_FURTHER_SURVIVORS - stack.further_survivors);
        stack.further_survivors += further;
        while self.frames(track).len() > always_kept + further {
            self.close_top(track, Ending::OverLimit, now);
        }
    }

    /// Makes room for a frame, if there can be any.
    #[inline(never)]
    fn prepare(&mut self, track: TrackId, frame: &Frame, now: &mut Now<'_>) -> bool {
        let depth = self.frames(track).len();
        let room = self.all.get(track.index()).map_or(0, |stack| stack.room);
        let more = room.max(1);
        let can_grow = room + more <= MAX_DEPTH && self.room + more <= MAX_ROOM;
        if depth >= room && !can_grow {
            if depth == 0 {
                return false;
            }
            let inner = self.lift(track, depth.div_ceil(2), now);
            self.close_all(track, |_| true, Ending::OverLimit, now);
            for frame in inner {
                self.settle(track, frame, now);
            }
        }
        let grows = depth >= room && can_grow;
        self.room += if grows { more } else { 0 };
        let stack = self.enlist(track, frame);
        if grows {
            stack.room += more;
            stack.frames.reserve_exact(more);
        }
        stack.plain_room = if stack.has_had_whole { 0 } else { stack.room };
        true
    }

    /// The stack that is about to get this frame.
    fn enlist(&mut self, track: TrackId, frame: &Frame) -> &mut Stack {
        if self.all.len() <= track.index() {
            self.all.resize_with(track.index() + 1, Stack::default);
        }
        let stack = &mut self.all[track.index()];
        if !stack.is_busy {
            stack.is_busy = true;
            self.busy.push(track);
        }
        if !stack.is_fresh {
            stack.is_fresh = true;
            self.fresh.push(track);
        }
        stack.system_calls += u32::from(frame.is_system_call);
        stack.has_had_whole |= frame.traits().whole.is_some();
        stack
    }

    /// Counts a frame that has left the top of its stack for its parent, and tells the output.
    fn report(
        &mut self,
        track: TrackId,
        frame: &Frame,
        ending: Ending,
        event: Option<Event<'_>>,
        now: &mut Now<'_>,
    ) -> bool {
        let Begun { start, source, name, is_picked, .. } = frame.begun;
        let end = frame.known_end().unwrap_or(now.time).max(start);
        let inside = now.scene.inside(source, start, end);
        let traits = frame.traits();
        if traits.whole.is_some() {
            self.horizon = self.horizon.max(end);
        }
        let outer = &mut self.all[track.index()].frames;
        if let Some(parent) = outer.last_mut() {
            let share = match &mut parent.traits {
                _ if !ending.is_measured() => frame.covered.saturating_sub(traits.passed),
                Some(Traits { whole: Some(_), reach, .. }) => {
                    let from = start.max(parent.begun.start + Nanos::from(*reach));
                    *reach = (*reach).max((end - parent.begun.start).max(0) as u64);
                    now.scene.inside(source, from, end)
                }
                _ => inside.saturating_sub(traits.credited),
            };
            parent.covered = parent.covered.saturating_add(share);
        }

        // One that is still open where its trace ends is open for ever.
        let is_selected = is_picked && (ending == Ending::Open || end >= now.scene.window(source).begin);
        if is_selected {
            let findings = &mut now.scene.tables.findings;
            findings.spans += u64::from(ending.is_measured());
            if let Some(problem) = problem(ending) {
                findings.count(problem, name);
            }
        }
        let duration = (end - start) as u64;
        let own = inside.saturating_sub(frame.covered);
        let span = Closed { begun: &frame.begun, seat: seat(track, outer), ending, duration, inside, own, is_selected };
        now.results.close(now.scene, &span, event);
        is_selected
    }
}

/// The seat on top of these frames.
#[inline(always)]
fn seat(track: TrackId, outer: &[Frame]) -> Seat<'_> {
    Seat { track, parent: outer.last().map(|parent| &parent.begun), depth: outer.len() }
}

/// A measured span ends, and these go on. What has ended within them has also ended within it.
fn outlive(frame: &mut Frame, survivors: &mut [Frame], now: &Now<'_>) {
    for survivor in survivors.iter_mut() {
        let covered = survivor.covered;
        let passed = std::mem::replace(&mut survivor.traits_mut().passed, covered);
        frame.covered = frame.covered.saturating_add(covered.saturating_sub(passed));
    }
    if let Some(outermost) = survivors.first_mut() {
        outermost.traits_mut().credited = now.scene.inside(outermost.begun.source, outermost.begun.start, now.time);
    }
}

fn problem(ending: Ending) -> Option<Problem> {
    match ending {
        Ending::Ended => None,
        Ending::Unwound => Some(Problem::Unwound),
        Ending::Open | Ending::Unended => Some(Problem::Unended),
        Ending::AcrossGap => Some(Problem::AcrossGap),
        Ending::Contradicted => Some(Problem::Contradicted),
        Ending::OverLimit => Some(Problem::OverLimit),
    }
}
