//! Which lane each span is drawn in.
//!
//! A span takes the first free lane of its track, and keeps it. Where spans nest, that is its depth. One that outlives
//! its parent or overlaps a neighbour thus covers no other, and a chain of such does not creep downward.

use tracemill_core::{Event, Nanos, Result};

use super::item::Lane;
use crate::analysis::checkpoint::{decode, encode};
use crate::analysis::dense::grown;
use crate::analysis::results::{Begun, Closed, Point, Results, Seat};
use crate::analysis::scene::Scene;

/// An output whose tokens are lanes. It has the lanes of each track.
#[derive(Default)]
pub struct Seating(Vec<Lanes>);

#[derive(Default)]
struct Lanes {
    /// A bit for each of the first lanes that has a span. Further lanes go by depth.
    taken: u64,
    /// A whole span is closed when the next one does not fit into it, which may be before its end. These are the lanes
    /// that may still have such a one, each with its end.
    leaving: Vec<(u32, Nanos)>,
}

impl Seating {
    /// The lane of a span that has a token from here.
    #[inline(always)]
    pub fn lane(begun: &Begun) -> Lane {
        Lane(begun.token as i16)
    }
}

impl Results for Seating {
    /// A span with no event was open at the checkpoint, and has its lane already.
    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        if event.is_none() {
            return self.settle(scene, begun, seat, begun.start);
        }
        let lanes = grown(&mut self.0, seat.track.index());
        if !lanes.leaving.is_empty() {
            lanes.free_by(begun.start);
        }
        lanes.take(seat.depth)
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let lanes = grown(&mut self.0, span.seat.track.index());
        let lane = span.begun.token;
        if event.is_some() {
            lanes.taken &= !bit(lane);
        } else if bit(lane) != 0 {
            lanes.leaving.push((lane, span.end()));
        }
    }

    fn lift(&mut self, _: &Scene, begun: &Begun, from: Point) {
        grown(&mut self.0, from.track.index()).taken &= !bit(begun.token);
    }

    /// It gets its lane again, if that is free.
    fn settle(&mut self, _: &Scene, begun: &Begun, seat: Seat<'_>, _: Nanos) -> u32 {
        let lanes = grown(&mut self.0, seat.track.index());
        if lanes.taken & bit(begun.token) != 0 {
            return lanes.take(seat.depth);
        }
        lanes.taken |= bit(begun.token);
        begun.token
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(&self.0.iter().map(|lanes| &lanes.leaving).collect::<Vec<_>>())
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let lanes =
            |leaving: Vec<(u32, Nanos)>| Lanes { taken: leaving.iter().map(|&(lane, _)| bit(lane)).sum(), leaving };
        self.0 = decode::<Vec<_>>(saved)?.into_iter().map(lanes).collect();
        Ok(())
    }
}

impl Lanes {
    #[inline(always)]
    fn take(&mut self, depth: usize) -> u32 {
        if self.taken == u64::MAX {
            return depth.clamp(u64::BITS as usize, Lane::DEEPEST.0 as usize) as u32;
        }
        let lane = self.taken.trailing_ones();
        self.taken |= bit(lane);
        lane
    }

    fn free_by(&mut self, time: Nanos) {
        for (lane, _) in self.leaving.extract_if(.., |(_, end)| *end <= time) {
            self.taken &= !bit(lane);
        }
    }
}

#[inline(always)]
fn bit(lane: u32) -> u64 {
    1_u64.checked_shl(lane).unwrap_or(0)
}
