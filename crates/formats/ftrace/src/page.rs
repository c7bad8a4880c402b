//! Walks the records of one page of the kernel's ring buffer.
//!
//! Each begins with 32 bits: 5 for its type, which for a short record is its length in words, and 27 for the time since
//! the one before. The page's header has the first time.

use std::ops::Range;

use tracemill_core::ByteOrder;
use tracemill_tracefs::Machine;

/// The types that are no lengths. The first has its length in the next word.
const LONG: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTENSION: u32 = 30;
const ABSOLUTE_TIME: u32 = 31;
const DELTA_BITS: u32 = 27;
/// An absolute time has only these.
const ABSOLUTE_BITS: u64 = (1 << 59) - 1;
/// Beside the count of a page's bytes: events were lost before it, and their count follows its records.
const HAS_MISSED: u64 = 1 << 31;
const HAS_MISSED_COUNT: u64 = 1 << 30;

/// Its places are those of the buffer that holds it.
#[derive(Clone, Copy)]
pub struct Page {
    /// Of the last record, or at first of the page.
    pub time: u64,
    /// Where the next record is.
    pub at: usize,
    end: usize,
    order: ByteOrder,
    pub missed: Missed,
    /// Whether its bytes end before its records do.
    pub is_cut: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Missed {
    Nothing,
    Counted(u64),
    Uncounted,
}

pub enum Next {
    Record(Range<usize>),
    End,
    /// What is at [`Page::at`] does not fit the page.
    Unsound,
}

/// How the pages of an instance are made.
#[derive(Clone, Copy)]
pub struct Shape {
    pub machine: Machine,
    /// Where the records begin.
    pub data: usize,
    pub size: usize,
}

impl Page {
    /// `place` may be shorter than a page. The error says what is wrong with its header.
    pub fn open(bytes: &[u8], place: Range<usize>, shape: Shape) -> Result<Self, &'static str> {
        let Machine { order, long } = shape.machine;
        if place.len() < shape.data {
            return Err("a page is cut inside its header");
        }
        let read_long = |at| if long == 4 { order.read::<4>(bytes, at) } else { order.read::<8>(bytes, at) };
        let time = order.read::<8>(bytes, place.start);
        let commit = read_long(place.start + 8);
        let length = (commit & (HAS_MISSED_COUNT - 1)) as usize;
        if time == 0 && commit == 0 {
            return Err("a page has no header");
        }
        if shape.data + length > shape.size {
            return Err("a page says that it has more bytes than it can hold");
        }
        let at = place.start + shape.data;
        let end = at + length;
        let has_count = commit & HAS_MISSED_COUNT != 0 && end + usize::from(long) <= place.end;
        let missed = match commit & HAS_MISSED {
            0 => Missed::Nothing,
            _ if has_count => Missed::Counted(read_long(end)),
            _ => Missed::Uncounted,
        };
        Ok(Self { time, at, end: end.min(place.end), order, missed, is_cut: end > place.end })
    }

    /// How many bytes of records are left.
    pub fn left(&self) -> usize {
        self.end - self.at
    }

    /// Whether the records that are left end just where the page says.
    pub fn is_sound(mut self, bytes: &[u8]) -> bool {
        loop {
            match self.next(bytes) {
                Next::Record(_) => {}
                Next::End => return true,
                Next::Unsound => return false,
            }
        }
    }

    /// `bytes` go on for eight past the page.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8]) -> Next {
        while self.at < self.end {
            let head = self.order.read::<4>(bytes, self.at) as u32;
            let (ty, delta) = match self.order {
                ByteOrder::Big => (head >> DELTA_BITS, head & ((1 << DELTA_BITS) - 1)),
                _ => (head & 31, head >> 5),
            };
            let word = || self.order.read::<4>(bytes, self.at + 4);
            let wide = || word() << DELTA_BITS | u64::from(delta);
            let after = |step: u64| self.time.wrapping_add(step);
            let (head_bytes, size, time) = match ty {
                1..PADDING => (4, 4 + 4 * ty as usize, after(delta.into())),
                LONG => (8, 4 + (word() as usize).next_multiple_of(4), after(delta.into())),
                PADDING if delta == 0 => break,
                PADDING => (8, 4 + word() as usize, after(delta.into())),
                TIME_EXTENSION => (8, 8, after(wide())),
                _ => {
                    debug_assert_eq!(ty, ABSOLUTE_TIME);
                    (8, 8, self.time & !ABSOLUTE_BITS | wide())
                }
            };
            if size < head_bytes || size > self.end - self.at {
                return Next::Unsound;
            }
            let record = self.at + head_bytes..self.at + size;
            self.at = record.end;
            self.time = time;
            if ty < PADDING {
                return Next::Record(record);
            }
        }
        self.at = self.end;
        Next::End
    }
}
