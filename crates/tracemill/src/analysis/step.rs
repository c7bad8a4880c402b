//! The trait of analyses, and what one is given at each step.

use tracemill_core::{Event, Nanos, Result, SourceId, StreamId};

use super::checkpoint::{join, split};
use super::names::NameId;
use super::results::{Begun, Closed, Ending, Point, Results, Seat};
use super::scene::Scene;
use super::system::{Change, ThreadId};
use super::tracks::TrackId;
use crate::engine::select::Pick;

/// Takes events, and gives spans, states, counters and flows. It sees the whole trace, whatever is selected.
///
/// A pair of analyses is one too.
pub trait Analysis {
    /// What it works out once for the events of a class.
    type Plan;

    /// `None` if it does not need the class of this event.
    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Self::Plan>;

    /// Returns whether the event shows in a selected result, and so needs no showing as a moment.
    fn event(&mut self, step: &mut Step<'_>, plan: &Self::Plan, event: Event<'_>, results: &mut impl Results) -> bool;

    /// The event has changed the system model. This comes before the event itself, and returns the same.
    fn change(&mut self, _step: &mut Step<'_>, _change: Change, _event: Event<'_>, _results: &mut dyn Results) -> bool {
        false
    }

    fn boundary(&mut self, _scene: &mut Scene, _boundary: Boundary, _time: Nanos, _results: &mut dyn Results) {}

    /// Whether a selected result is still to come from the events so far.
    fn is_pending(&self) -> bool {
        false
    }

    /// No result that it has given reaches past this time, nor past the last event.
    fn horizon(&self) -> Nanos {
        Nanos::MIN
    }

    /// All that the events so far have taught it.
    fn save(&self) -> Result<Vec<u8>>;

    /// Goes on from what [`save`](Self::save) gave in a job with no selection. This job may have a later time range.
    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()>;
}

/// An edge of what was recorded.
#[derive(Debug, Clone, Copy)]
pub enum Boundary {
    /// Events of this stream may be missing from now on.
    GapBegins(StreamId),
    /// The stream has an event again.
    GapEnds(StreamId),
    SourceEnds(SourceId),
    /// There is no further event.
    End,
}

/// One event's circumstances.
pub struct Step<'a> {
    pub scene: &'a mut Scene,
    pub source: SourceId,
    pub thread: ThreadId,
    pub time: Nanos,
    /// What the selection makes of the event.
    pub pick: Pick,
}

impl Step<'_> {
    /// A span that this event begins.
    #[inline(always)]
    pub fn begin(&mut self, name: NameId, is_wanted: bool) -> Begun {
        let id = self.scene.tables.spans_begun;
        self.scene.tables.spans_begun += 1;
        let is_picked = is_wanted && self.pick != Pick::No;
        Begun { start: self.time, id, name, thread: self.thread, source: self.source, token: 0, is_picked }
    }

    /// Gives a state that has just ended, on a track that has nothing else. `begun` is from [`Step::begin`].
    pub fn end_state(&mut self, track: TrackId, mut begun: Begun, results: &mut dyn Results) {
        let duration = (self.time - begun.start).max(0) as u64;
        let inside = self.scene.inside(begun.source, begun.start, self.time);
        let window = self.scene.window(begun.source);
        begun.is_picked &= begun.start <= window.end && self.time >= window.begin;
        self.scene.tables.findings.spans += u64::from(begun.is_picked);
        let seat = Seat { track, parent: None, depth: 0 };
        begun.token = results.open(self.scene, &begun, seat, Some(duration), None);
        let is_selected = begun.is_picked;
        let span = Closed { begun: &begun, seat, ending: Ending::Ended, duration, inside, own: inside, is_selected };
        results.close(self.scene, &span, None);
    }

    /// Gives a counter's value at this event, if the event is selected.
    pub fn counter(&self, track: TrackId, name: NameId, value: f64, results: &mut dyn Results) {
        if self.pick == Pick::Yes {
            results.counter(self.scene, Point { track, time: self.time }, name, value);
        }
    }

    /// Gives a flow that arrives with this event, if the event is selected.
    pub fn flow(&self, from: Point, to: TrackId, name: NameId, results: &mut dyn Results) {
        if self.pick == Pick::Yes {
            results.flow(self.scene, from, Point { track: to, time: self.time }, name);
        }
    }
}

impl<A: Analysis, B: Analysis> Analysis for (A, B) {
    type Plan = (Option<A::Plan>, Option<B::Plan>);

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Self::Plan> {
        let plans = (self.0.plan(scene, event), self.1.plan(scene, event));
        (plans.0.is_some() || plans.1.is_some()).then_some(plans)
    }

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, plans: &Self::Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        let first = plans.0.as_ref().is_some_and(|plan| self.0.event(step, plan, event, results));
        let second = plans.1.as_ref().is_some_and(|plan| self.1.event(step, plan, event, results));
        first || second
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, event: Event<'_>, results: &mut dyn Results) -> bool {
        let first = self.0.change(step, change, event, results);
        let second = self.1.change(step, change, event, results);
        first || second
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, time: Nanos, results: &mut dyn Results) {
        self.0.boundary(scene, boundary, time, results);
        self.1.boundary(scene, boundary, time, results);
    }

    fn is_pending(&self) -> bool {
        self.0.is_pending() || self.1.is_pending()
    }

    fn horizon(&self) -> Nanos {
        self.0.horizon().max(self.1.horizon())
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(join(self.0.save()?, &self.1.save()?))
    }

    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()> {
        let (first, second) = split(saved)?;
        self.0.restore(first, scene, results)?;
        self.1.restore(second, scene, results)
    }
}

/// An analysis that a job may do without.
impl<A: Analysis> Analysis for Option<A> {
    type Plan = A::Plan;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Self::Plan> {
        self.as_mut()?.plan(scene, event)
    }

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, plan: &Self::Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        self.as_mut().is_some_and(|analysis| analysis.event(step, plan, event, results))
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, event: Event<'_>, results: &mut dyn Results) -> bool {
        self.as_mut().is_some_and(|analysis| analysis.change(step, change, event, results))
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, time: Nanos, results: &mut dyn Results) {
        if let Some(analysis) = self {
            analysis.boundary(scene, boundary, time, results);
        }
    }

    fn is_pending(&self) -> bool {
        self.as_ref().is_some_and(A::is_pending)
    }

    fn horizon(&self) -> Nanos {
        self.as_ref().map_or(Nanos::MIN, A::horizon)
    }

    fn save(&self) -> Result<Vec<u8>> {
        self.as_ref().map_or(Ok(Vec::new()), A::save)
    }

    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()> {
        self.as_mut().map_or(Ok(()), |analysis| analysis.restore(saved, scene, results))
    }
}
