//! Tells damage from events that are merely odd, and finds where to resume.
//!
//! Events have no checksum and no marker, so the evidence is that one head leads to the next. The rules:
//!
//! - A time, however odd, never condemns an event whose end is another event's start or the end of the file.
//! - The event before a gap is given up if there is a sign that the damage began inside it.
//! - Reading resumes only where heads and times together are too unlikely to be chance.
//! - The work is linear in the size of the file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{ByteOrder, Input, Note, Window};

use crate::frames::{self, HEAD, Head, JUMBO_HEAD, MAX_NORMAL, ORDINARY_STEP};

/// Evidence is counted in bits: noise shows `n` bits of it once in 2ⁿ places. This much is needed to resume.
const PROOF_BITS: u32 = 40;
/// Possible flags with a legible code.
const HEAD_BITS: u32 = 8;
/// An event that ends exactly where the file does.
const END_BITS: u32 = 16;
/// The most that a short step of the clock counts for. Payloads are full of small numbers.
const STEP_BITS: u32 = 23;
/// Storage fails in whole sectors of this size.
const SECTOR: u64 = 512;
/// A gap shorter than this comes from bytes that were lost, added or flipped, and not from a failed sector.
const SHORT_GAP: u64 = 64;

pub struct Salvager {
    input: Arc<Input>,
    order: ByteOrder,
    /// For following heads. A jumbo event leads far away, which must not cost the search its buffer.
    heads: Window,
    search: Window,
    /// The end of the last jumbo event that was searched for other events.
    searched_until: u64,
}

/// Bytes that hold no event.
pub struct Gap {
    pub note: Note,
    /// Whether the event before them is part of the damage.
    pub takes_previous: bool,
    /// The offset of the next event, if there is one.
    pub resume: Option<u64>,
}

impl Salvager {
    pub fn new(input: &Arc<Input>, order: ByteOrder) -> Self {
        let window = || Window::new(input.clone(), 512);
        Self { input: input.clone(), order, heads: window(), search: window(), searched_until: 0 }
    }

    /// Whether `head`, which stands where an event should and is not ordinary, is an event all the same.
    pub fn is_event(&mut self, offset: u64, head: Head, last: Option<u64>) -> io::Result<bool> {
        let end = offset + head.size as u64;
        let next = self.head(end)?;
        let is_near = |time: u64| time.abs_diff(head.clock) <= ORDINARY_STEP;
        if !head.is_legible() {
            // Events read a byte or two off their edges look like this, and then the true edge is close by.
            let witness = next.filter(|next| next.is_legible() || last.is_none());
            let has_company = last.is_some_and(is_near) || witness.is_some_and(|next| is_near(next.clock));
            let is_alone = last.is_none() && end == self.input.size();
            let inside = offset + 1..offset + head.size.min(MAX_NORMAL) as u64;
            return Ok((has_company || is_alone)
                && (next.is_some() || end == self.input.size())
                && self.next_event(inside, last)?.is_none());
        }
        if end == self.input.size() || next.is_some_and(|next| next.is_legible() || is_near(next.clock)) {
            return Ok(true);
        }
        if self.heads.skip_blank(end)? == self.input.size() {
            // Zeros that began inside the clock would have taken at least half of its value.
            return Ok(last.is_none_or(|last| head.clock >= last / 2));
        }
        let is_first_time = last.is_none() && head.clock < 1 << 61;
        Ok(is_first_time || frames::starts_like_event(self.heads.at(end, JUMBO_HEAD)?))
    }

    /// Whether the bytes at `offset` are the first of an event that the file ends in.
    pub fn is_cut(&mut self, offset: u64) -> io::Result<bool> {
        let left = self.input.size() - offset;
        let bytes = self.heads.at(offset, JUMBO_HEAD)?;
        let is_too_long = frames::extent(self.order, bytes).is_some_and(|(_, size)| size as u64 > left);
        Ok(is_too_long && frames::starts_like_event(bytes))
    }

    /// The gap at `offset`, where no event stands. `previous` is the start of the event that ends there, and `last`
    /// its time.
    pub fn gap(&mut self, offset: u64, previous: Option<u64>, last: Option<u64>) -> io::Result<Gap> {
        let input = self.input.clone();
        let path = input.path();
        let size = input.size();
        let blank_end = self.search.skip_blank(offset)?;
        if blank_end == size && size - offset >= 4 {
            let note = Note::blank_tail(path, offset, size - offset);
            return Ok(Gap { note, takes_previous: false, resume: None });
        }
        let is_edge = frames::starts_like_event(self.heads.at(offset, JUMBO_HEAD)?);
        let mut resume = match previous {
            Some(previous) => self.event_inside(previous..offset, is_edge, last)?,
            None => None,
        };
        if resume.is_none() {
            resume = self.next_event(offset + 1..size, last)?;
        }
        if resume.is_none() && self.is_cut(offset)? {
            let note = Note::cut(path, offset, size - offset, "an event");
            return Ok(Gap { note, takes_previous: false, resume });
        }
        let end = resume.unwrap_or(size);
        let mut start = offset;
        if let Some(previous) = previous {
            let is_torn = if end < offset {
                true
            } else if self.fits_whole_events(offset..end, offset - previous)? {
                false
            } else if blank_end - offset >= HEAD as u64 {
                self.may_end_in_blank(previous..offset)?
            } else if is_edge || self.has_clock_between(offset, last, end)? {
                false
            } else {
                end - offset < SHORT_GAP || (offset - 1) / SECTOR * SECTOR >= previous + HEAD as u64
            };
            if is_torn {
                start = previous;
            }
        }
        let note = Note::garbled(path, start, end - start, "this is no event");
        Ok(Gap { note, takes_previous: start < offset, resume })
    }

    /// The first offset in `range` at which events prove to start. `last` is the time of the last one before.
    pub fn next_event(&mut self, range: Range<u64>, last: Option<u64>) -> io::Result<Option<u64>> {
        self.search.stride = (range.end - range.start + 4).min(64 << 10) as usize;
        let mut from = range.start;
        while from < range.end {
            let bytes = self.search.at(from, 4)?;
            let bytes = &bytes[..bytes.len().min((range.end - from + 3) as usize)];
            if bytes.len() < 4 {
                break;
            }
            let Some(at) = bytes.windows(4).position(frames::starts_like_event) else {
                from += bytes.len() as u64 - 3;
                continue;
            };
            from += at as u64;
            if self.proves_sound(from, last)? {
                return Ok(Some(from));
            }
            from += 1;
        }
        Ok(None)
    }

    /// The head at `offset`, if the file holds all of its event.
    fn head(&mut self, offset: u64) -> io::Result<Option<Head>> {
        self.heads.stride = 512;
        let head = Head::parse(self.order, self.heads.at(offset, JUMBO_HEAD)?);
        Ok(head.filter(|head| offset + head.size as u64 <= self.input.size()))
    }

    fn proves_sound(&mut self, mut offset: u64, last: Option<u64>) -> io::Result<bool> {
        let Some(mut head) = self.head(offset)? else { return Ok(false) };
        let first_clock = head.clock;
        let first_step = last.map_or(0, |last| step_bits(last, first_clock));
        let mut bits = HEAD_BITS + first_step;
        let mut is_first = true;
        while is_first || bits < PROOF_BITS {
            offset += head.size as u64;
            let Some(next) = self.head(offset)?.filter(|next| next.is_legible()) else {
                let ends = offset == self.input.size() || self.is_cut(offset)?;
                return Ok(ends && bits + END_BITS >= PROOF_BITS);
            };
            let step = step_bits(head.clock, next.clock);
            // Noise can end in a head that leads to true events. Its time is like neither neighbour's.
            if is_first && step.max(first_step) < 4 {
                return Ok(false);
            }
            bits += HEAD_BITS + step;
            head = next;
            is_first = false;
        }
        Ok(true)
    }

    /// The first event that starts inside `event`, as one does if bytes were lost from it or its size is wrong.
    fn event_inside(&mut self, event: Range<u64>, is_edge: bool, last: Option<u64>) -> io::Result<Option<u64>> {
        if event.end - event.start > MAX_NORMAL as u64 {
            // Jumbo events inside jumbo events must not make the same bytes be read again and again.
            if is_edge || event.start < self.searched_until {
                return Ok(None);
            }
            self.searched_until = event.end;
        }
        self.next_event(event.start + 1..event.end, last)
    }

    /// Whether `gap` is short, and just as long as some events of the sizes around it. Then it was most likely
    /// overwritten in place. `previous_size` is that of the event before it.
    fn fits_whole_events(&mut self, gap: Range<u64>, previous_size: u64) -> io::Result<bool> {
        if gap.end - gap.start >= SHORT_GAP {
            return Ok(false);
        }
        let mut sizes = vec![previous_size];
        let mut offset = gap.end;
        while sizes.len() < 16
            && let Some(head) = self.head(offset)?
        {
            sizes.push(head.size as u64);
            offset += head.size as u64;
        }
        // For each length up to the gap's, whether events of these sizes add up to it.
        let mut is_sum = vec![true];
        for length in 1..=gap.end - gap.start {
            is_sum.push(sizes.iter().any(|&size| size <= length && is_sum[(length - size) as usize]));
        }
        Ok(is_sum.pop() == Some(true))
    }

    /// Whether the blank memory that follows `event` may have begun inside it.
    fn may_end_in_blank(&mut self, event: Range<u64>) -> io::Result<bool> {
        let edge = self.heads.at(event.end - 1, 2)?;
        // A little-endian clock ends in zeros anyway, and one that lost more than those has stepped back.
        let ends_with_clock = event.end - event.start == HEAD as u64 && self.order == ByteOrder::Little;
        Ok(edge[0] == edge[1] && !ends_with_clock && !event.end.is_multiple_of(SECTOR))
    }

    /// Whether the broken head at `offset` still has a clock that fits between `last` and the event at `next`.
    fn has_clock_between(&mut self, offset: u64, last: Option<u64>, next: u64) -> io::Result<bool> {
        let Some(last) = last.filter(|_| next - offset >= HEAD as u64) else { return Ok(false) };
        let latest = self.head(next)?.map_or(last.saturating_add(ORDINARY_STEP), |next| next.clock);
        let clock = self.order.read::<8>(self.heads.at(offset, HEAD)?, 4);
        Ok((last..=latest).contains(&clock))
    }
}

/// The evidence in two times being as close as they are.
fn step_bits(a: u64, b: u64) -> u32 {
    a.abs_diff(b).leading_zeros().saturating_sub(1).min(STEP_BITS)
}
