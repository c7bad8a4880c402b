//! Items of one lane, of which neighbours are merged so that a picture needs few.
//!
//! A piece stands for consecutive items, in the order in which the analyses gave them, and reaches from their earliest
//! start to their latest end. That order is mostly by time, but nothing here depends on it: a clock may step back.

use super::item::{Item, Time, What};
use crate::analysis::results::Ending;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Piece {
    pub start: Time,
    pub end: Time,
    pub count: u64,
    /// The time that its items take, but for those that are no work.
    pub busy: u64,
    /// That of its heaviest item, or of a counter's last.
    pub what: What,
    /// How much `what` speaks for the whole.
    pub weight: u64,
    /// Of a single item.
    pub ending: Ending,
    /// Unless this is zero, its times are rounded outward, to multiples of 2 to this power.
    pub rounding: u8,
    /// The chapter that gave its last item.
    pub chapter: u32,
    /// Of a counter's values.
    pub least: f64,
    pub greatest: f64,
}

impl Piece {
    #[inline(always)]
    pub fn of(item: &Item, chapter: u32) -> Self {
        Self::single(item.start, item.end, item.what, item.ending, chapter)
    }

    #[inline(always)]
    pub fn single(start: Time, end: Time, what: What, ending: Ending, chapter: u32) -> Self {
        let busy = if what.is_busy() { end.abs_diff(start) } else { 0 };
        let value = if let What::Value(bits) = what { f64::from_bits(bits) } else { 0.0 };
        Self {
            start,
            end,
            count: 1,
            busy,
            what,
            weight: busy,
            ending,
            rounding: 0,
            chapter,
            least: value,
            greatest: value,
        }
    }

    pub fn length(&self) -> u64 {
        self.end.abs_diff(self.start)
    }

    /// Whether it is one item, with its very times.
    pub fn is_exact(&self) -> bool {
        self.count == 1 && self.rounding == 0
    }

    /// The length over which it hides detail. Rounding shows sooner than merging does.
    pub fn coarseness(&self) -> u64 {
        let by_merging = if self.count > 1 { self.length() } else { 0 };
        let by_rounding = if self.rounding > 0 { 4 << self.rounding } else { 0 };
        by_merging.max(by_rounding)
    }

    /// Rounds its times by `rounding` or by its own, whichever is more. Times at the limit are not rounded.
    pub fn round(&mut self, rounding: u8) {
        self.rounding = self.rounding.max(rounding);
        let below = (1 << self.rounding) - 1;
        match self.end.checked_add(below) {
            Some(above) => {
                self.start &= !below;
                self.end = above & !below;
            }
            None => self.rounding = 0,
        }
    }

    /// From 0 to 255, and 0 only if nothing in it is busy.
    pub fn busy_share(&self) -> u8 {
        match self.length() {
            _ if self.busy == 0 => {
                if self.what.is_busy() {
                    u8::MAX
                } else {
                    0
                }
            }
            length => (255.0 * self.busy as f64 / length.max(1) as f64).round().clamp(1.0, 255.0) as u8,
        }
    }

    pub fn overlaps(&self, begin: Time, end: Time) -> bool {
        self.start <= end && self.end >= begin
    }

    /// Takes in the next piece, if together they are shorter than `grain`. Returns whether it did.
    #[inline(always)]
    pub fn absorb(&mut self, next: &Self, grain: u64) -> bool {
        let start = self.start.min(next.start);
        let end = self.end.max(next.end);
        if end.abs_diff(start) >= grain && grain < u64::MAX {
            return false;
        }
        self.start = start;
        self.end = end;
        self.count += next.count;
        self.busy = self.busy.saturating_add(next.busy);
        self.ending = Ending::Ended;
        self.rounding = self.rounding.max(next.rounding);
        self.chapter = next.chapter;
        if let What::Value(_) = next.what {
            self.least = self.least.min(next.least);
            self.greatest = self.greatest.max(next.greatest);
            self.what = next.what;
        } else if next.weight > self.weight {
            self.weight = next.weight;
            self.what = next.what;
        }
        true
    }
}

/// Merges neighbours that together are shorter than `grain`.
pub fn merge(pieces: &mut Vec<Piece>, grain: u64) {
    pieces.dedup_by(|next, last| last.absorb(next, grain));
}

/// Merges neighbours, as coarsely as it takes to leave at most so many, or one.
pub fn reduce(pieces: &mut Vec<Piece>, most: usize) {
    if pieces.len() <= most.max(1) {
        return;
    }
    // With less than this, too few pairs could merge.
    let mut pairs: Vec<_> = pieces.windows(2).map(|pair| pair[0].start.abs_diff(pair[1].end)).collect();
    let place = pieces.len() - most.max(1) - 1;
    let mut grain = pairs.select_nth_unstable(place).1.saturating_add(1);
    while pieces.len() > most.max(1) {
        merge(pieces, grain);
        grain = grain.saturating_add(grain / 2 + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::names::NameId;

    fn piece(start: Time, end: Time, what: What) -> Piece {
        Piece::single(start, end, what, Ending::Ended, 0)
    }

    #[test]
    fn a_merged_piece_is_named_after_its_longest_work() {
        let [short, long] = [1, 2].map(|name| What::Span(NameId(name)));
        let idle = What::Idle(NameId(3));
        let mut pieces = vec![piece(0, 5, short), piece(5, 80, idle), piece(80, 100, long), piece(100, 500, short)];
        merge(&mut pieces, 101);
        let seen: Vec<_> =
            pieces.iter().map(|piece| (piece.end, piece.count, piece.what, piece.busy_share())).collect();
        assert_eq!(seen, [(100, 3, long, 64), (500, 1, short, 255)]);
    }

    #[test]
    fn reducing_spares_a_silence_of_years() {
        let starts = (0..1000).map(|step| 10 * step + if step < 500 { 0 } else { 1 << 60 });
        let mut pieces: Vec<_> = starts.map(|start| piece(start, start + 5, What::Span(NameId(0)))).collect();
        reduce(&mut pieces, 100);
        assert!((30..=100).contains(&pieces.len()) && pieces.iter().all(|piece| piece.length() < 400));
        assert_eq!(pieces.iter().map(|piece| piece.count).sum::<u64>(), 1000);
    }
}
