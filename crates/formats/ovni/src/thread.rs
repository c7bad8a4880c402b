//! One thread's file, and the loop that decodes its events.

use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{Batch, ByteOrder, Input, Record, StreamInfo};

use crate::classes::{Classes, Recent};
use crate::frames::{self, HEAD, JUMBO_HEAD, ORDINARY_STEP};
use crate::layout::ThreadFile;

pub struct Thread {
    pub info: Arc<StreamInfo>,
    pub input: Arc<Input>,
    /// The offset of the first event.
    pub start: u64,
    pub order: ByteOrder,
    pub classes: Arc<Classes>,
    pub found: ThreadFile,
}

/// Which events [`Thread::decode`] takes without asking.
#[derive(Clone, Copy)]
pub struct Trust {
    /// All that start before this place in the batch's bytes.
    pub before: usize,
    /// And those with a legible code whose clock steps forward as usual, or back by at most this much.
    pub step_back: u64,
}

impl Trust {
    pub const ALL: Self = Self { before: usize::MAX, step_back: 0 };
}

impl Thread {
    /// Gives an empty batch what all the thread's events share.
    pub fn prepare(&self, batch: &mut Batch) {
        batch.base = self.info.clock.as_ref().map_or(0, |clock| clock.scale().base);
        let host = batch.extra.store(self.found.loom.as_bytes());
        batch.slots.extend([host, self.found.pid, self.found.tid]);
    }

    /// Decodes whole events from a range of a batch's bytes while it can trust them, and gives the end of the last.
    #[inline(never)]
    pub fn decode(
        &self,
        batch: &mut Batch,
        range: Range<usize>,
        recent: &mut Recent,
        values: bool,
        trust: Trust,
    ) -> usize {
        match (self.order, values) {
            (ByteOrder::Little, true) => self.events(ByteOrder::Little, batch, range, recent, true, trust),
            (ByteOrder::Little, false) => self.events(ByteOrder::Little, batch, range, recent, false, trust),
            (order, _) => self.events(order, batch, range, recent, values, trust),
        }
    }

    #[inline(always)]
    fn events(
        &self,
        order: ByteOrder,
        batch: &mut Batch,
        range: Range<usize>,
        recent: &mut Recent,
        values: bool,
        trust: Trust,
    ) -> usize {
        batch.records.reserve(range.len() / HEAD);
        // Vectors of the loop's own stay in registers.
        let bytes = std::mem::take(&mut batch.bytes);
        let mut records = std::mem::take(&mut batch.records);
        let mut at = range.start;
        let mut last = 0;
        while let Some(head) = bytes.get(at..).and_then(<[u8]>::first_chunk::<JUMBO_HEAD>)
            && let Some((payload, end)) = frames::extent(order, head)
            && at + end <= range.end
        {
            let key = ByteOrder::Little.read::<4>(head, 0) as u32;
            let cycles = order.read::<8>(head, 4);
            let is_odd = cycles.wrapping_sub(last).wrapping_add(trust.step_back) > ORDINARY_STEP;
            if is_odd && at >= trust.before {
                break;
            }
            let (class, fields) = match recent.get(key) {
                Some(known) => known,
                None if at >= trust.before && !frames::is_legible(&head[1..4]) => break,
                None => recent.learn(key, end - payload, &self.classes, batch),
            };
            let slot = if values { batch.slots.len() as u32 } else { 0 };
            if values {
                batch.slots.push(Batch::reference(at + payload, end - payload));
                if !fields.is_empty() {
                    crate::classes::read_fields(fields, order, &bytes[..at + end], at + payload, &mut batch.slots);
                }
            }
            assert!(records.len() < records.capacity(), "there is room for the most events that fit");
            records.push(Record { nanos: cycles, cycles, class, slot, shared: 0 });
            at += end;
            last = cycles;
        }
        batch.bytes = bytes;
        batch.records = records;
        at
    }
}
