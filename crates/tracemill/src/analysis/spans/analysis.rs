//! The spans as an [`Analysis`]: the quick path for plain halves, and what the end of a trace does to open spans.

use std::sync::Arc;

use tracemill_core::{Event, Nanos, Result};

use super::family::{Family, Related};
use super::frame::{Frame, Traits};
use super::rules::{PlainHalf, PlainWhole, Plan, Rules};
use super::stacks::Now;
use super::stretches::Follow;
use super::tasks::{AsyncWork, Workers};
use super::work::{Pairing, Work};
use crate::analysis::checkpoint::{decode, encode};
use crate::analysis::meaning::Action;
use crate::analysis::results::{Begun, Ending, Results};
use crate::analysis::scene::Scene;
use crate::analysis::step::{Analysis, Boundary, Step};
use crate::analysis::system::Change;
use crate::analysis::tracks::TrackId;

pub struct Spans {
    rules: Arc<Rules>,
    state: Pairing,
    family: Family,
    workers: Workers,
}

impl Spans {
    pub fn new(rules: Arc<Rules>) -> Self {
        let mut state = Pairing::default();
        state.stacks.horizon = Nanos::MIN;
        Self { rules, state, family: Family::default(), workers: Workers::default() }
    }

    /// Ends a job early, for a caller who knows from an earlier reading how the open spans end. No further span may
    /// begin in the time range. Returns whether `end_of` knew all that are selected; if not, the results are wrong.
    pub fn finish_early(
        &mut self,
        scene: &mut Scene,
        results: &mut dyn Results,
        time: Nanos,
        mut end_of: impl FnMut(&Scene, TrackId, &Begun) -> Option<(Nanos, Ending)>,
    ) -> bool {
        let stacks = &mut self.state.stacks;
        // The innermost and the youngest first, also among those that end together.
        let mut ends = Vec::new();
        for track in stacks.tracks_by_age().into_iter().rev() {
            for frame in stacks.frames(track).iter().rev().filter(|frame| frame.known_end().is_none()) {
                match end_of(scene, track, &frame.begun) {
                    Some((end, ending)) => ends.push((end, ending, track, frame.begun.id)),
                    None if frame.begun.is_picked => return false,
                    None => ends.push((time, Ending::Ended, track, frame.begun.id)),
                }
            }
        }
        ends.sort_by_key(|&(end, ..)| end);
        let mut related = Related::new(&mut self.family, results);
        for (end, ending, track, id) in ends {
            let mut now = Now { scene, results: &mut related, time: end };
            stacks.expire(track, end + 1, &mut now);
            if let Some(depth) = stacks.frames(track).iter().rposition(|frame| frame.begun.id == id) {
                stacks.close(track, depth, ending, None, &mut now);
            }
        }
        self.boundary(scene, Boundary::End, time, results);
        true
    }

    /// `None` if there is more to it than a push or a pop. Gives whether the span is selected.
    #[inline(always)]
    fn plain_system_call(
        &mut self,
        step: &mut Step<'_>,
        track: TrackId,
        half: PlainHalf,
        event: Event<'_>,
        results: &mut impl Results,
    ) -> Option<bool> {
        let stack = self.state.stacks.get_mut(track)?;
        if !half.opens {
            let is_it = |begun: &Begun| begun.name == half.name && begun.source == step.source;
            let is_selected = stack.pop_plain(track, is_it, step.scene, event, results)?;
            stack.system_calls -= 1;
            return Some(is_selected);
        }
        if stack.system_calls > 0 || !stack.takes_plain() {
            return None;
        }
        let begun = step.begin(half.name, half.is_wanted);
        let frame = Frame { is_system_call: true, ..Frame::new(begun, event.batch().stream_id, None) };
        stack.system_calls = 1;
        stack.push(track, frame, step.scene, Some(event), results);
        Some(begun.is_picked)
    }

    #[inline(never)]
    fn act(&mut self, step: &mut Step<'_>, plan: &Plan, event: Event<'_>, results: &mut dyn Results) -> bool {
        if let [Action::Async(action)] = &plan.actions[..] {
            let Self { rules, state, family, workers } = self;
            let results = Related::new(family, results);
            return AsyncWork { rules, stacks: &mut state.stacks, workers, step, results, event }.act(action);
        }
        let mut related = None;
        let results = relate(&mut self.family, results, &mut related);
        let track = step.scene.tables.tracks.of_thread(step.thread);
        if let Some(PlainWhole { name, duration, is_wanted }) = &plan.whole
            && track != TrackId::NONE
            && !step.scene.has_window()
        {
            let duration = duration.slot(event);
            let begun = step.begin(*name, *is_wanted);
            let frame = Frame::new(begun, event.batch().stream_id, Some(Traits::lasting(duration)));
            let mut now = Now { scene: step.scene, results, time: step.time };
            self.state.stacks.expire(track, step.time + Nanos::from(duration), &mut now);
            return self.state.stacks.open(track, frame, Some(event), &mut now) && begun.is_picked;
        }
        let mut is_shown = false;
        if let Some((operation, stretches)) = plan.operation.as_ref().zip(self.state.stretches.as_mut()) {
            let stacks = &mut self.state.stacks;
            is_shown = stretches.act(operation, &mut Follow { rules: &self.rules, stacks, step, results, event });
        }
        let mut work =
            Work { rules: &self.rules, state: &mut self.state, step, results, event, is_users: plan.is_users };
        for action in &plan.actions {
            is_shown |= work.act(action);
        }
        is_shown
    }
}

impl Analysis for Spans {
    type Plan = Plan;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Plan> {
        let class = event.class();
        let plan = self.rules.plan(class, event.batch().source_id, &scene.system.setup, &mut scene.tables.names)?;
        let stretches = self.rules.emulates(class).then(|| self.state.stretches.get_or_insert_default());
        Some(Plan { operation: stretches.map(|stretches| stretches.plan(class)), ..plan })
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
        if let Some(half) = plan.system_call
            && let Some(is_selected) = self.plain_system_call(step, track, half, event, results)
        {
            return is_selected;
        }
        // A copy, so that the step of the usual case can stay in registers.
        let Step { source, thread, time, pick, .. } = *step;
        self.act(&mut Step { scene: step.scene, source, thread, time, pick }, plan, event, results)
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, event: Event<'_>, results: &mut dyn Results) -> bool {
        let mut related = None;
        let results = relate(&mut self.family, results, &mut related);
        let mut work = Work { rules: &self.rules, state: &mut self.state, step, results, event, is_users: false };
        match change {
            Change::Switched { cpu, to, .. } => return work.switch(cpu, to),
            Change::Contradicted { cpu, thread, leaving } => work.contradict(cpu, thread, leaving),
            Change::Identified { stand_in, thread, since } => work.adopt(stand_in, thread, since),
            Change::Executed(thread) => work.end_thread(thread, |frame| !frame.is_system_call),
            Change::Ended(thread) => work.end_thread(thread, |_| true),
        }
        false
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, time: Nanos, results: &mut dyn Results) {
        let Pairing { stacks, gaps, stretches, .. } = &mut self.state;
        match (boundary, stretches) {
            (Boundary::GapBegins(stream), Some(stretches)) => stretches.gap_begins(stream),
            (Boundary::SourceEnds(source), Some(stretches)) => stretches.source_ends(source, time, &self.rules, scene),
            _ => {}
        }
        let mut now = Now { scene, results: &mut Related::new(&mut self.family, results), time };
        match boundary {
            Boundary::GapBegins(stream) => gaps.begin(stream, stacks, &self.rules, now.scene),
            Boundary::GapEnds(stream) => gaps.end(stream, stacks, &self.rules, &mut now),
            Boundary::SourceEnds(source) => {
                // A span of the user's may end in another source.
                let is_over = |frame: &Frame| frame.begun.source == source && !frame.traits().is_users;
                for track in stacks.busy_tracks() {
                    stacks.close_all(track, is_over, Ending::Open, &mut now);
                    stacks.release(track);
                }
            }
            Boundary::End => {
                for track in stacks.busy_tracks() {
                    stacks.close_all(track, |_| true, Ending::Open, &mut now);
                }
            }
        }
    }

    fn is_pending(&self) -> bool {
        self.state.stacks.all_frames().any(|frame| frame.begun.is_picked)
            || self.state.stretches.as_ref().is_some_and(|stretches| stretches.is_pending())
    }

    fn horizon(&self) -> Nanos {
        self.state.stacks.horizon
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(&(&self.state, &self.family, &self.workers))
    }

    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()> {
        (self.state, self.family, self.workers) = decode(saved)?;
        let results = &mut Related::restoring(&mut self.family, results, scene);
        self.state.stacks.reopen(|scene, begun| self.rules.wants(scene.names().kind(begun.name)), scene, results);
        Ok(())
    }
}

/// The output, through [`Related`] only if any span has an identity. `room` holds that.
#[inline(always)]
fn relate<'r, 'a>(
    family: &'a mut Family,
    results: &'a mut dyn Results,
    room: &'r mut Option<Related<'a>>,
) -> &'r mut dyn Results {
    if family.is_empty() { results } else { room.insert(Related::new(family, results)) }
}
