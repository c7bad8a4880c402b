//! The loop for events in which everything starts on a byte, and only strings and simple sequences vary in size. Most
//! of LTTng's events on x86 are like that.
//!
//! An event's end is known only once its lengths are read, so what counts is how soon that is. Here the position is a
//! byte's index in a register, and a length goes straight from its field to the position.

use tracemill_core::Record;
use tracemill_core::cpu::accelerated;

use super::quick::Loops;
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Machine};

/// After this many events of fixed size in a row, the loops for those are faster.
const FIXED_STREAK: u32 = 32;

impl Loops<'_> {
    /// Goes on, after an event that has parts, for as long as events have them and the buffers need not grow.
    #[inline(never)]
    pub fn packed_events<const BIG: bool>(&self, machine: &mut Machine<'_>, guard: &mut Guard, all: &mut Vec<Record>) {
        accelerated(
            #[inline(always)]
            |cpu| {
                // Buffers of the loop's own stay in registers.
                let mut records = std::mem::take(all);
                let mut slots = std::mem::take(machine.slots);
                let header = *self.header;
                let limits = guard.limits(header.time_mask);
                let bytes = machine.bytes;
                let first = machine.index(machine.position);
                let end = machine.index(machine.limit);
                let mut at = first;
                let mut clock = machine.clock;
                let mut before_last = guard.before_last;
                let mut streak = 0;
                'events: while let Some(head) = bytes.get(at..).and_then(<[u8]>::first_chunk)
                    && let Some(body) = self.body(header.id.read_plain_as::<BIG>(head))
                    && let Some(parts) = &body.parts
                    && let Some(cycles) = limits.next(clock, header.time.read_plain_as::<BIG>(head))
                    && records.len() != records.capacity()
                    && slots.len() < BATCH_SLOTS
                    && streak < FIXED_STREAK
                {
                    let slot = slots.len();
                    let mut next = at + (header.bits / 8) as usize;
                    for part in parts {
                        let Some(part_end) = part.decode(cpu, bytes, next, end, &mut slots) else {
                            slots.truncate(slot);
                            break 'events;
                        };
                        next = part_end;
                    }
                    if body.wanted {
                        records.push(self.record(body, cycles, slot));
                    }
                    at = next;
                    before_last = clock;
                    clock = cycles;
                    streak = if body.stride == usize::MAX { 0 } else { streak + 1 };
                }
                *all = records;
                *machine.slots = slots;
                machine.position += 8 * (at - first) as u64;
                machine.clock = clock;
                guard.before_last = before_last;
                guard.last = clock;
            },
        )
    }
}
