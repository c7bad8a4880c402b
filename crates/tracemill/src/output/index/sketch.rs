//! All items of a reading, in a bounded number of pieces: short neighbours merge, as coarsely as that takes.

use super::item::Item;
use super::lanes::PerLane;
use super::piece::{Piece, merge};

/// While items come, there may be so many pieces beside a few for each lane.
const MAX_PIECES: usize = 400_000;
const PIECES_PER_LANE: usize = 2;

#[derive(Default)]
pub struct Sketch {
    pub lanes: PerLane<Vec<Piece>>,
    /// Neighbours that together are shorter are one piece.
    pub grain: u64,
    pieces: usize,
    used_lanes: usize,
}

impl Sketch {
    pub fn add(&mut self, items: impl Iterator<Item = Item>) {
        for item in items {
            let piece = Piece::of(&item, 0);
            let lane = self.lanes.entry(item.row, item.lane);
            if !lane.last_mut().is_some_and(|last| last.absorb(&piece, self.grain)) {
                self.used_lanes += usize::from(lane.is_empty());
                self.pieces += 1;
                lane.push(piece);
            }
        }
        let most = MAX_PIECES + PIECES_PER_LANE * self.used_lanes;
        if self.pieces > most {
            self.coarsen(most - MAX_PIECES / 4);
        }
    }

    /// Until there are at most so many pieces, or one in each lane.
    pub fn coarsen(&mut self, most: usize) {
        loop {
            self.pieces = self.lanes.all_mut().map(|lane| lane.len()).sum();
            if self.pieces <= most || self.grain == u64::MAX {
                return;
            }
            self.grain = self.grain.saturating_add(self.grain / 2 + 1);
            for lane in self.lanes.all_mut() {
                merge(lane, self.grain);
                lane.shrink_to(2 * lane.len());
            }
        }
    }
}
