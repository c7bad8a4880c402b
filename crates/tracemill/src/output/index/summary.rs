//! A chapter's items as about as many pieces as there is room for.

use super::item::{Item, Lane, RowId};
use super::lanes::PerLane;
use super::piece::Piece;

/// Whatever the room, no merged piece takes more than this part of its chapter's time. That bounds how many chapters a
/// picture has to replay.
const LEAST_CELLS: u64 = 96;
const FIRST_CELLS: u64 = 256;
const MOST_TRIES: usize = 6;
/// Times are rounded by at most this part of the grain.
const STEPS_PER_GRAIN: u64 = 4;

#[derive(Default)]
pub struct Summarizer {
    /// The last chapter's, in the order of their first items.
    pub pieces: Vec<PlacedPiece>,
    /// By lane, one more than the place of the piece that can take the next item; or zero.
    open: PerLane<u32>,
    /// What is expected to suit the next chapter.
    grain: Option<u64>,
}

pub struct PlacedPiece {
    pub row: RowId,
    pub lane: Lane,
    pub piece: Piece,
    is_late: bool,
}

impl Summarizer {
    /// A late item is always a piece of its own, and is not rounded. Nor are a counter's.
    pub fn summarize(&mut self, items: &[Item], chapter: u32, duration: u64, room: usize) {
        let coarsest = (duration / LEAST_CELLS).max(1);
        let mut grain = self.grain.unwrap_or(duration / FIRST_CELLS).clamp(1, coarsest);
        let mut was_too_fine = false;
        let mut fullness = 1.0;
        let mut used_grain = grain;
        for _ in 0..MOST_TRIES {
            self.merge(items, chapter, grain);
            used_grain = grain;
            fullness = self.pieces.len() as f64 / room.max(1) as f64;
            if fullness > 2.0 && grain < coarsest {
                was_too_fine = true;
                grain = ((grain as f64 * fullness * fullness) as u64).min(coarsest);
            } else if fullness < 0.2 && grain > 1 && !was_too_fine && self.pieces.len() < items.len() {
                // Much of the chapter's time is silence.
                grain = (grain / 32).max(1);
            } else {
                break;
            }
        }
        let rounding = (used_grain / STEPS_PER_GRAIN).max(1).ilog2() as u8;
        for placed in self.pieces.iter_mut().filter(|placed| !placed.is_late && placed.lane != Lane::COUNTER) {
            placed.piece.round(rounding);
        }
        self.grain = Some((used_grain as f64 * fullness.clamp(0.7, 1.4)).ceil() as u64);
    }

    fn merge(&mut self, items: &[Item], chapter: u32, grain: u64) {
        self.pieces.clear();
        for item in items {
            let piece = Piece::of(item, chapter);
            let open = self.open.entry(item.row, item.lane);
            let last = self.pieces.get_mut((*open as usize).wrapping_sub(1)).filter(|_| !item.is_late);
            if !last.is_some_and(|last| last.piece.absorb(&piece, grain)) {
                self.pieces.push(PlacedPiece { row: item.row, lane: item.lane, piece, is_late: item.is_late });
                *open = if item.is_late { 0 } else { self.pieces.len() as u32 };
            }
        }
        for placed in &self.pieces {
            *self.open.entry(placed.row, placed.lane) = 0;
        }
    }
}
