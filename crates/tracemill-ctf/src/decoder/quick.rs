//! The hot loops. They decode events for as long as nothing is out of the ordinary, and leave the rest to the caller.

use std::sync::OnceLock;

use tracemill_core::cpu::{Avx2, accelerated};
use tracemill_core::{Batch, Record};

use super::{BATCH_SLOTS, Body, Guard};
use crate::machine::Machine;
use crate::plan::{RUN_BYTES, RunBytes};
use crate::schema::FastHeader;

/// After this many events of fixed size in a row, the loop for those is worth entering.
const STREAK: u32 = 4;

pub struct Loops<'a> {
    pub header: &'a FastHeader,
    /// By event id.
    pub bodies: &'a [OnceLock<Body>],
    pub shared: u32,
}

impl Loops<'_> {
    #[inline(always)]
    pub fn run(&self, cpu: Option<Avx2>, machine: &mut Machine<'_>, guard: &mut Guard, records: &mut Vec<Record>) {
        let (header, mut streak) = (self.header, 0);
        loop {
            let start = (machine.position + header.mask) & !header.mask;
            let Some((_, head)) = machine.peek(start) else { return };
            let Some(body) = self.body(header.id.read_plain(head)) else { return };
            let cycles =
                machine.clock.wrapping_add(header.time.read_plain(head).wrapping_sub(machine.clock) & header.time_mask);
            let run = (start + header.bits + body.first.mask) & !body.first.mask;
            let Some((index, fields)) = machine.peek(run) else { return };
            let (end, slot, place) = (run + body.first.bits, machine.slots.len(), Batch::reference(index, 0));
            if end > machine.limit || slot >= BATCH_SLOTS || guard.is_odd(guard.last, cycles) {
                return;
            }
            body.group.append(cpu, fields, place, machine.slots);
            body.further_groups.iter().for_each(|group| group.append(cpu, fields, place, machine.slots));
            let before = (machine.position, machine.clock);
            (machine.position, machine.clock) = (end, cycles);
            if !body.rest.is_empty() {
                body.first.save(fields, machine.registers);
                machine.elements = 0;
                if machine.steps(&body.rest).is_err() || machine.clock != cycles {
                    (machine.position, machine.clock) = before;
                    return machine.slots.truncate(slot);
                }
            }
            guard.last = cycles;
            if body.wanted {
                records.push(self.record(body, cycles, slot));
            }
            streak = if body.stride == usize::MAX { 0 } else { streak + 1 };
            if streak == STREAK {
                match header.is_big() {
                    Some(true) => self.fixed_events::<true>(machine, guard, records),
                    Some(false) => self.fixed_events::<false>(machine, guard, records),
                    None => {}
                }
                streak = 0;
            }
        }
    }

    /// Goes on, after an event, for as long as events have a fixed size and the buffers need not grow.
    #[inline(never)]
    fn fixed_events<const BIG: bool>(&self, machine: &mut Machine<'_>, guard: &mut Guard, all: &mut Vec<Record>) {
        accelerated(
            #[inline(always)]
            |cpu| {
                // Buffers of the loop's own stay in registers.
                let (mut records, mut slots) = (std::mem::take(all), std::mem::take(machine.slots));
                let (header, bodies, bytes) = (*self.header, self.bodies, machine.bytes);
                let (Guard { max_step, ceiling, blank_mask, .. }, mut clock) = (*guard, machine.clock);
                let blank_mask = if blank_mask == 0 { u64::MAX } else { blank_mask };
                let start = (machine.position + header.mask) & !header.mask;
                let (first, end) = (machine.index(start), machine.index(machine.limit));
                let (mut at, mut last) = (first, None);
                while let Some(event) =
                    bytes.get(at..).and_then(<[u8]>::first_chunk::<{ RUN_BYTES + size_of::<RunBytes>() }>)
                    && let Some(head) = event.first_chunk()
                    && let Some(body) =
                        bodies.get(header.id.read_plain_as::<BIG>(head) as usize).and_then(OnceLock::get)
                    && let Some(fields) = event[body.offset % RUN_BYTES..].first_chunk()
                {
                    let step = header.time.read_plain_as::<BIG>(head).wrapping_sub(clock) & header.time_mask;
                    let (cycles, slot) = (clock.wrapping_add(step), slots.len());
                    if at.checked_add(body.stride).is_none_or(|next| next > end)
                        || step > max_step
                        || cycles > ceiling
                        || cycles & blank_mask == 0
                        || records.len() == records.capacity()
                    {
                        break;
                    }
                    let place = Batch::reference(at + body.offset, 0);
                    if !body.group.append_within(cpu, fields, place, &mut slots)
                        || !body.further_groups.iter().all(|group| group.append_within(cpu, fields, place, &mut slots))
                    {
                        slots.truncate(slot);
                        break;
                    }
                    if body.wanted {
                        records.push(self.record(body, cycles, slot));
                    }
                    (at, clock, last) = (at + body.stride, cycles, Some(body));
                }
                if let Some(body) = last {
                    let event = start + 8 * (at - first - body.stride) as u64;
                    machine.position = ((event + header.bits + body.first.mask) & !body.first.mask) + body.first.bits;
                }
                (*all, *machine.slots, machine.clock, guard.last) = (records, slots, clock, clock);
            },
        )
    }

    #[inline(always)]
    fn body(&self, id: u64) -> Option<&Body> {
        self.bodies.get(id as usize)?.get()
    }

    #[inline(always)]
    fn record(&self, body: &Body, cycles: u64, slot: usize) -> Record {
        Record { nanos: cycles, cycles, class: body.class, slot: slot as u32, shared: self.shared }
    }
}
