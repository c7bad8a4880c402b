//! Pieces as bytes: about five each.
//!
//! A piece is a byte of flags and then variable-length integers, which count from the piece before it.

use super::item::{Time, What};
use super::piece::Piece;
use crate::analysis::names::NameId;
use crate::analysis::results::Ending;
use crate::analysis::schedule::ThreadState;
use crate::analysis::system::ThreadId;

/// The low bits of the flags tell the sort of [`What`], or that it is as in the last piece or the one before that.
const SORT: u8 = 0x07;
const SPAN: u8 = 0;
const SLICE: u8 = 1;
const IDLE: u8 = 2;
const INSTANT: u8 = 3;
const VALUE: u8 = 4;
const STATE: u8 = 5;
const AS_LAST: u8 = 6;
const AS_LAST_BUT_ONE: u8 = 7;
const IS_ROUNDED: u8 = 0x08;
const IS_MERGED: u8 = 0x10;
const HAS_NEW_CHAPTER: u8 = 0x20;
const HAS_GAP: u8 = 0x40;
/// It has an ending other than the usual, or another rounding than the last piece that had one.
const IS_UNUSUAL: u8 = 0x80;

/// The low bits of a piece's count have the root of its busy share, which keeps a small share small.
const SHARE_BITS: u32 = 4;
const SHARE_STEPS: f64 = ((1 << SHARE_BITS) - 1) as f64;
const STATES: [ThreadState; 5] =
    [ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked, ThreadState::Unknown, ThreadState::Unstarted];
const ENDINGS: [Ending; 7] = [
    Ending::Ended,
    Ending::Unwound,
    Ending::Open,
    Ending::Unended,
    Ending::AcrossGap,
    Ending::Contradicted,
    Ending::OverLimit,
];

/// What the next piece counts from.
#[derive(Clone, Copy, Default)]
pub struct Base {
    end: Time,
    is_rounded: bool,
    chapter: u32,
    /// That of the last piece that had one.
    rounding: u8,
    /// The last, and the last other one before it.
    whats: [Option<What>; 2],
}

/// Chapters must not fall from one piece to the next, and a piece's times must be rounded as it says.
pub fn pack(piece: &Piece, base: &mut Base, bytes: &mut Vec<u8>) {
    let Piece { rounding, chapter, ending, what, count, .. } = *piece;
    let gap = (piece.start >> rounding).wrapping_sub(base.usual_start(rounding));
    let is_unusual = ending != Ending::Ended || (rounding != 0 && rounding != base.rounding);
    let sort = match what {
        _ if base.whats[0] == Some(what) => AS_LAST,
        _ if base.whats[1] == Some(what) => AS_LAST_BUT_ONE,
        What::Span(_) => SPAN,
        What::Slice(..) => SLICE,
        What::Idle(_) => IDLE,
        What::Instant(_) => INSTANT,
        What::Value(_) => VALUE,
        What::State(_) => STATE,
    };
    let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
    bytes.push(
        sort | flag(IS_ROUNDED, rounding != 0)
            | flag(IS_MERGED, count > 1)
            | flag(HAS_NEW_CHAPTER, chapter != base.chapter)
            | flag(HAS_GAP, gap != 0)
            | flag(IS_UNUSUAL, is_unusual),
    );

    let mut put = |number: u64| prost::encoding::encode_varint(number, bytes);
    if is_unusual {
        put(ENDINGS.iter().position(|&known| known == ending).unwrap_or(0) as u64);
        put(rounding.into());
    }
    if chapter != base.chapter {
        put((chapter - base.chapter).into());
    }
    if gap != 0 {
        put((gap << 1 ^ gap >> 63) as u64);
    }
    put(piece.length() >> rounding);
    match what {
        _ if sort >= AS_LAST => {}
        What::Span(name) | What::Idle(name) | What::Instant(name) => put(name.0.into()),
        What::Slice(name, thread) => {
            put(name.0.into());
            put(thread.index() as u64);
        }
        // The low bytes of most values are zero.
        What::Value(bits) => put(bits.swap_bytes()),
        What::State(state) => put(STATES.iter().position(|&known| known == state).unwrap_or(0) as u64),
    }
    if count > 1 {
        if let What::Value(_) = what {
            put(count);
            put(piece.least.to_bits().swap_bytes());
            put(piece.greatest.to_bits().swap_bytes());
        } else {
            let steps = (SHARE_STEPS * (f64::from(piece.busy_share()) / 255.0).sqrt()).round();
            put((count - 2) << SHARE_BITS | steps as u64);
        }
    }
    base.follow(piece);
}

/// Gives each piece of some that were packed from the default base on. `None` if the bytes are no such thing.
pub fn unpack(mut bytes: &[u8], mut each: impl FnMut(Piece)) -> Option<()> {
    let mut base = Base::default();
    while !bytes.is_empty() {
        let piece = unpack_one(&mut bytes, &base)?;
        base.follow(&piece);
        each(piece);
    }
    Some(())
}

#[inline(always)]
fn unpack_one(bytes: &mut &[u8], base: &Base) -> Option<Piece> {
    let flags = *bytes.split_off_first()?;
    let has = |flag: u8| flags & flag != 0;
    let mut take = || prost::encoding::decode_varint(bytes).ok();
    let mut ending = Ending::Ended;
    let mut rounding = if has(IS_ROUNDED) { base.rounding } else { 0 };
    if has(IS_UNUSUAL) {
        ending = *ENDINGS.get(take()? as usize)?;
        rounding = take().filter(|&rounding| rounding < 62)? as u8;
    }
    let chapter = base.chapter.checked_add(if has(HAS_NEW_CHAPTER) { take()? as u32 } else { 0 })?;
    let gap = if has(HAS_GAP) { take()? } else { 0 };
    let start = base.usual_start(rounding).wrapping_add((gap >> 1) as i64 ^ -((gap & 1) as i64)) << rounding;
    let length = take()? << rounding;
    let what = match flags & SORT {
        SPAN => What::Span(NameId(take()? as u32)),
        SLICE => What::Slice(NameId(take()? as u32), ThreadId::from_index(take()? as u32)),
        IDLE => What::Idle(NameId(take()? as u32)),
        INSTANT => What::Instant(NameId(take()? as u32)),
        VALUE => What::Value(take()?.swap_bytes()),
        STATE => What::State(*STATES.get(take()? as usize)?),
        AS_LAST => base.whats[0]?,
        _ => base.whats[1]?,
    };
    let end = start.checked_add_unsigned(length)?;
    let mut piece = Piece { rounding, ..Piece::single(start, end, what, ending, chapter) };
    if has(IS_MERGED) {
        if let What::Value(_) = what {
            piece.count = take()?;
            piece.least = f64::from_bits(take()?.swap_bytes());
            piece.greatest = f64::from_bits(take()?.swap_bytes());
        } else {
            let both = take()?;
            piece.count = (both >> SHARE_BITS) + 2;
            let steps = both & ((1 << SHARE_BITS) - 1);
            piece.busy = (length as f64 * (steps as f64 / SHARE_STEPS).powi(2)).ceil() as u64;
            piece.weight = piece.busy;
        }
    }
    Some(piece)
}

impl Base {
    /// Where a piece starts that follows with no gap, in steps of its rounding. Two that are rounded share a step.
    #[inline(always)]
    fn usual_start(&self, rounding: u8) -> Time {
        (self.end >> rounding).wrapping_sub(Time::from(rounding != 0 && self.is_rounded))
    }

    #[inline(always)]
    fn follow(&mut self, piece: &Piece) {
        self.end = piece.end;
        self.is_rounded = piece.rounding != 0;
        self.chapter = piece.chapter;
        if piece.rounding != 0 {
            self.rounding = piece.rounding;
        }
        if self.whats[0] != Some(piece.what) {
            self.whats = [Some(piece.what), self.whats[0]];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_back_whatever_their_times() {
        let mut rng = fastrand::Rng::with_seed(1);
        let name = NameId(300);
        let sorts = [
            What::Span(name),
            What::Slice(name, ThreadId::from_index(70_000)),
            What::Idle(name),
            What::Instant(name),
            What::Value((-2.5_f64).to_bits()),
            What::State(ThreadState::Blocked),
        ];
        let any_piece = |chapter: u32| {
            let [a, b] = [rng.i64(..) >> rng.u32(..64), rng.i64(..) >> rng.u32(..64)];
            let ending = if rng.bool() { Ending::Ended } else { ENDINGS[rng.usize(..ENDINGS.len())] };
            let what = sorts[rng.usize(..sorts.len())];
            let mut piece = Piece::single(a.min(b), a.max(b), what, ending, chapter / 3);
            piece.round([0, 0, 7, 7, 40][rng.usize(..5)]);
            Piece { rounding: piece.rounding, ..Piece::single(piece.start, piece.end, what, ending, piece.chapter) }
        };
        let pieces: Vec<_> = (0..500).map(any_piece).collect();
        let mut bytes = Vec::new();
        let mut base = Base::default();
        for piece in &pieces {
            pack(piece, &mut base, &mut bytes);
        }
        let mut unpacked = Vec::new();
        unpack(&bytes, |piece| unpacked.push(piece)).unwrap();
        assert_eq!(unpacked, pieces);
        assert!(unpack(&bytes[..bytes.len() - 1], drop).is_none());
    }
}
