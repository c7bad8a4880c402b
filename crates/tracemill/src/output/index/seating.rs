//! Which lane each span is drawn in.
//!
//! A span takes the first free lane of its track, and keeps it. Where spans nest, that is its depth. One that outlives
//! its parent thus covers no other, and a chain of such does not creep downward.

use tracemill_core::{Event, Nanos};

use super::item::Lane;
use crate::analysis::dense::grown;
use crate::analysis::results::{Begun, Closed, Point, Results, Seat};
use crate::analysis::scene::Scene;

/// An output whose tokens are lanes.
///
/// It has, by track, a bit for each of its first lanes that has an open span. Further lanes go by depth.
#[derive(Default)]
pub struct Seating(Vec<u64>);

impl Results for Seating {
    /// A span with no event was open at the checkpoint, and has its lane already.
    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        if event.is_some() { self.take(seat) } else { self.settle(scene, begun, seat, begun.start) }
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Closed<'_>, _: Option<Event<'_>>) {
        *grown(&mut self.0, span.seat.track.index()) &= !bit(span.begun.token);
    }

    fn lift(&mut self, _: &Scene, begun: &Begun, from: Point) {
        *grown(&mut self.0, from.track.index()) &= !bit(begun.token);
    }

    /// It gets its lane again, if that is free.
    fn settle(&mut self, _: &Scene, begun: &Begun, seat: Seat<'_>, _: Nanos) -> u32 {
        let taken = grown(&mut self.0, seat.track.index());
        if *taken & bit(begun.token) != 0 {
            return self.take(seat);
        }
        *taken |= bit(begun.token);
        begun.token
    }
}

impl Seating {
    /// The lane of a span that has a token from here.
    #[inline(always)]
    pub fn lane(begun: &Begun) -> Lane {
        Lane(begun.token as i16)
    }

    #[inline(always)]
    fn take(&mut self, seat: Seat<'_>) -> u32 {
        let taken = grown(&mut self.0, seat.track.index());
        if *taken == u64::MAX {
            return seat.depth.min(Lane::DEEPEST.0 as usize) as u32;
        }
        let lane = taken.trailing_ones();
        *taken |= bit(lane);
        lane
    }
}

#[inline(always)]
fn bit(lane: u32) -> u64 {
    1_u64.checked_shl(lane).unwrap_or(0)
}
