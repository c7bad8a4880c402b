//! The report's timeline, in a bounded number of pieces: short neighbours merge, as coarsely as the budget needs.

use std::collections::BTreeMap;

use tracemill_core::Nanos;

use crate::analysis::names::NameId;
use crate::analysis::tracks::TrackId;

const MAX_PIECES: usize = 100_000;
pub const MAX_TRACKS: usize = 200;
pub const MAX_DEPTH: usize = 24;

#[derive(Default)]
pub struct Timeline {
    /// For each track, its moments and then its spans at each depth.
    pub tracks: BTreeMap<TrackId, Vec<Vec<Piece>>>,
    /// Pieces merge if together they last at most this long.
    pub grain: u64,
    /// The spans and moments that were left out, being on further tracks or too deep.
    pub hidden: u64,
    pieces: usize,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub start: Nanos,
    pub end: Nanos,
    /// The name of the longest span in it, and that span's duration.
    pub name: NameId,
    longest: u64,
    pub count: u64,
}

impl Timeline {
    /// Row 0 has the moments, and row `n + 1` the spans at depth `n`.
    pub fn add(&mut self, track: TrackId, row: usize, start: Nanos, duration: u64, name: NameId) {
        if row > MAX_DEPTH || (self.tracks.len() >= MAX_TRACKS && !self.tracks.contains_key(&track)) {
            self.hidden += 1;
            return;
        }
        let rows = self.tracks.entry(track).or_default();
        rows.resize_with(rows.len().max(row + 1), Vec::new);
        let piece = Piece { start, end: start + Nanos::from(duration), name, longest: duration, count: 1 };
        if !rows[row].last_mut().is_some_and(|last| last.absorb(&piece, self.grain)) {
            rows[row].push(piece);
            self.pieces += 1;
        }
        while self.pieces > MAX_PIECES && self.grain < u64::MAX {
            self.grain = self.grain.saturating_add(self.grain / 2).max(64);
            self.pieces = 0;
            for row in self.tracks.values_mut().flatten() {
                row.dedup_by(|piece, last| last.absorb(piece, self.grain));
                self.pieces += row.len();
            }
        }
    }
}

impl Piece {
    fn absorb(&mut self, other: &Self, grain: u64) -> bool {
        let start = self.start.min(other.start);
        let end = self.end.max(other.end);
        let fits = grain > 0 && (end - start <= grain.into() || grain == u64::MAX);
        if fits {
            let longer = if other.longest > self.longest { other } else { &*self };
            *self = Self { start, end, count: self.count + other.count, ..*longer };
        }
        fits
    }
}
