//! The spans as an [`Analysis`]: the quick path for plain halves, and what gaps and ends do to open spans.

use std::sync::Arc;

use tracemill_core::{Event, Nanos, Result, StreamId};

use super::rules::{PlainHalf, PlainWhole, Plan, Rules};
use super::stacks::{Doubt, Frame, Now, Peculiar};
use super::work::{State, Work};
use crate::analysis::checkpoint::{decode, encode};
use crate::analysis::results::{Begun, Ending, Results};
use crate::analysis::scene::Scene;
use crate::analysis::step::{Analysis, Boundary, Step};
use crate::analysis::system::Change;
use crate::analysis::tracks::{Track, TrackId};

pub struct Spans {
    rules: Arc<Rules>,
    state: State,
}

impl Spans {
    pub fn new(rules: Arc<Rules>) -> Self {
        let mut state = State::default();
        state.stacks.horizon = Nanos::MIN;
        Self { rules, state }
    }

    #[inline(never)]
    fn act(&mut self, step: &mut Step<'_>, plan: &Plan, event: Event<'_>, results: &mut dyn Results) -> bool {
        let track = step.scene.tables.tracks.of_thread(step.thread);
        if let Some(PlainWhole { name, duration, is_wanted }) = &plan.whole
            && track != TrackId::NONE
            && !step.scene.has_window()
        {
            let duration = duration.slot(event);
            let begun = step.begin(*name, *is_wanted);
            let frame = Frame::new(begun, event.batch().stream_id, Some(Peculiar::lasting(duration)));
            let mut now = Now { scene: step.scene, results, time: step.time };
            self.state.stacks.expire(track, step.time + Nanos::from(duration), &mut now);
            return self.state.stacks.open(track, frame, Some(event), &mut now) && begun.is_picked;
        }
        let mut work =
            Work { rules: &self.rules, state: &mut self.state, step, results, event, is_users: plan.is_users };
        let mut is_shown = false;
        for action in &plan.actions {
            is_shown |= work.act(action);
        }
        is_shown
    }

    /// Whether a gap in a stream may hide the end of a span, and the beginning of another like it.
    fn is_exposed(&self, frame: &Frame, track: TrackId, gap: StreamId, scene: &Scene) -> bool {
        let opened = &scene.system.setup.opened;
        let is_of_one_thread = scene.system.is_of_one_thread(gap);
        // A thread's events go to the stream of whichever CPU it is on.
        let is_same_channel = frame.begun.source == opened.stream(gap).source
            && opened.stream(frame.stream).info().group == opened.stream(gap).info().group;
        let may_end_there = is_same_channel || (frame.traits().is_users && self.rules.may_hold_pairs(gap));
        match scene.track(track) {
            _ if frame.known_end().is_some() => false,
            _ if frame.stream == gap => true,
            Track::Cpu { .. } => false,
            Track::Across { .. } => may_end_there,
            Track::Thread(_) | Track::Aside { .. } => may_end_there && !is_of_one_thread,
        }
    }
}

impl Analysis for Spans {
    type Plan = Plan;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Plan> {
        self.rules.plan(event.class(), event.batch().source_id, &scene.system.setup, &mut scene.tables.names)
    }

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, plan: &Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        let track = step.scene.tables.tracks.of_thread(step.thread);
        if let Some(PlainHalf { name, opens, is_wanted }) = plan.plain
            && let Some(stack) = self.state.stacks.get_mut(track)
        {
            if !opens {
                let is_it = |begun: &Begun| begun.name == name && begun.source == step.source;
                if let Some(is_selected) = stack.pop_plain(track, is_it, step.scene, event, results) {
                    return is_selected;
                }
            } else if stack.takes_plain() {
                let begun = step.begin(name, is_wanted);
                stack.push(track, Frame::new(begun, event.batch().stream_id, None), step.scene, Some(event), results);
                return begun.is_picked;
            }
        }
        // A copy, so that the step of the usual case can stay in registers.
        let Step { source, thread, time, pick, .. } = *step;
        self.act(&mut Step { scene: step.scene, source, thread, time, pick }, plan, event, results)
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, event: Event<'_>, results: &mut dyn Results) -> bool {
        let mut work = Work { rules: &self.rules, state: &mut self.state, step, results, event, is_users: false };
        match change {
            Change::Switched { cpu, to } => return work.switch(cpu, to),
            Change::Contradicted { cpu, thread } => work.contradict(cpu, thread),
            Change::Identified { stand_in, thread, since } => work.adopt(stand_in, thread, since),
            Change::Executed(thread) => work.end_thread(thread, |frame| !frame.traits().is_system_call),
            Change::Ended(thread) => work.end_thread(thread, |_| true),
        }
        false
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, time: Nanos, results: &mut dyn Results) {
        let mut now = Now { scene, results, time };
        for track in self.state.stacks.busy_tracks() {
            for depth in (0..self.state.stacks.frames(track).len()).rev() {
                let Some(frame) = self.state.stacks.frames(track).get(depth) else { continue };
                // Until the stream goes on, a span across its gap may turn out to be open where the trace ends.
                let ending = match boundary {
                    Boundary::GapBegins(gap) => {
                        if self.is_exposed(frame, track, gap, now.scene) {
                            self.state.doubt(track, depth, Doubt::Gap);
                        }
                        None
                    }
                    Boundary::GapEnds(gap) => {
                        self.is_exposed(frame, track, gap, now.scene).then_some(Ending::AcrossGap)
                    }
                    Boundary::SourceEnds(source) => {
                        let may_end_elsewhere = frame.traits().is_users;
                        (frame.begun.source == source && !may_end_elsewhere).then_some(Ending::Open)
                    }
                    Boundary::End => Some(Ending::Open),
                };
                if let Some(ending) = ending {
                    self.state.stacks.close(track, depth, ending, None, &mut now);
                }
            }
            if matches!(boundary, Boundary::SourceEnds(_)) {
                self.state.stacks.release(track);
            }
        }
    }

    fn is_pending(&self) -> bool {
        self.state.stacks.all_frames().any(|frame| frame.begun.is_picked)
    }

    fn horizon(&self) -> Nanos {
        self.state.stacks.horizon
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(&self.state)
    }

    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()> {
        self.state = decode(saved)?;
        self.state.stacks.reopen(|scene, begun| self.rules.wants(scene.names().kind(begun.name)), scene, results);
        Ok(())
    }
}
