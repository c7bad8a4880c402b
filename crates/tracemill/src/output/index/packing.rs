//! Pieces as bytes: about eight each.
//!
//! A piece is a byte of flags and then variable-length integers, which count from the piece before it.

use serde::{Deserialize, Serialize};

use super::item::{Time, What};
use super::piece::Piece;
use crate::analysis::names::NameId;
use crate::analysis::results::Ending;
use crate::analysis::schedule::ThreadState;
use crate::analysis::system::ThreadId;

/// The low bits of the flags tell the sort of [`What`]. From [`FIRST_STATE`] on they are one of [`STATES`].
const SORT: u8 = 0x0F;
const SPAN: u8 = 0;
const SLICE: u8 = 1;
const IDLE: u8 = 2;
const INSTANT: u8 = 3;
const VALUE: u8 = 4;
const FIRST_STATE: u8 = 5;
const IS_MERGED: u8 = 0x10;
const HAS_NEW_CHAPTER: u8 = 0x20;
const HAS_GAP: u8 = 0x40;
const HAS_ODD_ENDING: u8 = 0x80;

const STATES: [ThreadState; 5] =
    [ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked, ThreadState::Unknown, ThreadState::Unstarted];
const ODD_ENDINGS: [Ending; 6] =
    [Ending::Unwound, Ending::Open, Ending::Unended, Ending::AcrossGap, Ending::Contradicted, Ending::OverLimit];

/// What the next piece counts from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Base {
    end: Time,
    chapter: u32,
}

/// Chapters must not fall from one piece to the next. Of a merged piece's busy time only the share is kept.
pub fn pack(piece: &Piece, base: &mut Base, bytes: &mut Vec<u8>) {
    let odd_ending = ODD_ENDINGS.iter().position(|&ending| ending == piece.ending);
    let gap = piece.start.wrapping_sub(base.end);
    let mut flags = match piece.what {
        What::Span(_) => SPAN,
        What::Slice(..) => SLICE,
        What::Idle(_) => IDLE,
        What::Instant(_) => INSTANT,
        What::Value(_) => VALUE,
        What::State(state) => FIRST_STATE + STATES.iter().position(|&known| known == state).unwrap_or(0) as u8,
    };
    flags |= if piece.count > 1 { IS_MERGED } else { 0 };
    flags |= if piece.chapter != base.chapter { HAS_NEW_CHAPTER } else { 0 };
    flags |= if gap != 0 { HAS_GAP } else { 0 };
    flags |= if odd_ending.is_some() { HAS_ODD_ENDING } else { 0 };
    bytes.push(flags);

    let mut put = |number: u64| prost::encoding::encode_varint(number, bytes);
    if piece.chapter != base.chapter {
        put((piece.chapter - base.chapter).into());
    }
    if gap != 0 {
        put((gap << 1 ^ gap >> 63) as u64);
    }
    put(piece.length());
    if let Some(ending) = odd_ending {
        put(ending as u64);
    }
    match piece.what {
        What::Span(name) | What::Idle(name) | What::Instant(name) => put(name.0.into()),
        What::Slice(name, thread) => {
            put(name.0.into());
            put(thread.index() as u64);
        }
        // The low bytes of most values are zero.
        What::Value(bits) => put(bits.swap_bytes()),
        What::State(_) => {}
    }
    if piece.count > 1 {
        put(piece.count);
        if let What::Value(_) = piece.what {
            put(piece.least.to_bits().swap_bytes());
            put(piece.greatest.to_bits().swap_bytes());
        } else {
            bytes.push(piece.busy_share());
        }
    }
    *base = Base { end: piece.end, chapter: piece.chapter };
}

/// Gives each piece of some that were packed from the default base on. `None` if the bytes are no such thing.
pub fn unpack(mut bytes: &[u8], mut each: impl FnMut(Piece)) -> Option<()> {
    let mut base = Base::default();
    while !bytes.is_empty() {
        let piece = unpack_one(&mut bytes, base)?;
        base = Base { end: piece.end, chapter: piece.chapter };
        each(piece);
    }
    Some(())
}

#[inline(always)]
fn unpack_one(bytes: &mut &[u8], base: Base) -> Option<Piece> {
    let flags = *bytes.split_off_first()?;
    let mut take = || prost::encoding::decode_varint(bytes).ok();
    let mut take_if = |flag: u8| if flags & flag != 0 { take() } else { Some(0) };
    let chapter = base.chapter.checked_add(take_if(HAS_NEW_CHAPTER)? as u32)?;
    let gap = take_if(HAS_GAP)?;
    let start = base.end.wrapping_add((gap >> 1) as i64 ^ -((gap & 1) as i64));
    let length = take()?;
    let ending = if flags & HAS_ODD_ENDING != 0 { *ODD_ENDINGS.get(take()? as usize)? } else { Ending::Ended };
    let what = match flags & SORT {
        SPAN => What::Span(NameId(take()? as u32)),
        SLICE => What::Slice(NameId(take()? as u32), ThreadId::from_index(take()? as u32)),
        IDLE => What::Idle(NameId(take()? as u32)),
        INSTANT => What::Instant(NameId(take()? as u32)),
        VALUE => What::Value(take()?.swap_bytes()),
        state => What::State(*STATES.get(usize::from(state - FIRST_STATE))?),
    };
    let end = start.checked_add_unsigned(length)?;
    let busy = if what.is_busy() { length } else { 0 };
    let value = if let What::Value(bits) = what { f64::from_bits(bits) } else { 0.0 };
    let mut piece =
        Piece { start, end, count: 1, busy, what, weight: busy, ending, chapter, least: value, greatest: value };
    if flags & IS_MERGED != 0 {
        piece.count = take()?;
        if let What::Value(_) = what {
            piece.least = f64::from_bits(take()?.swap_bytes());
            piece.greatest = f64::from_bits(take()?.swap_bytes());
        } else {
            piece.busy = (length as f64 * f64::from(*bytes.split_off_first()?) / 255.0).ceil() as u64;
            piece.weight = piece.busy;
        }
    }
    Some(piece)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::index::item::{Item, Lane, RowId};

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
            let ending = if rng.bool() { Ending::Ended } else { ODD_ENDINGS[rng.usize(..ODD_ENDINGS.len())] };
            let what = sorts[rng.usize(..sorts.len())];
            let item =
                Item { start: a.min(b), end: a.max(b), row: RowId(0), lane: Lane(0), ending, is_late: false, what };
            Piece::of(&item, chapter / 3)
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
