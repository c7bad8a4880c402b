//! The hot loops. They decode events for as long as nothing is out of the ordinary, and leave the rest to the caller.
//!
//! The loop here takes any event that has the usual header. After one, it may hand over to a leaner loop for events of
//! [`fixed`](super::fixed) size, or for [`packed`](super::packed) ones. Those start where the guard's last time is the
//! machine's clock, and stop before the first event that they cannot take.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use tracemill_core::cpu::{Avx2, accelerated};
use tracemill_core::{Batch, Record};

use super::body::Body;
use crate::compile::schema::{FastHeader, Gap};
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Machine};

/// After this many events of fixed size in a row, the loop for those is worth entering.
const STREAK: u32 = 4;

pub struct Loops<'a> {
    pub header: &'a FastHeader,
    /// By event id.
    pub bodies: &'a [OnceLock<Body>],
    /// The same bodies' strides, or a huge one. The next event is found sooner by these.
    pub strides: &'a [AtomicU32],
    pub shared: u32,
}

impl Loops<'_> {
    #[inline(always)]
    pub fn run(&self, cpu: Option<Avx2>, machine: &mut Machine<'_>, guard: &mut Guard, records: &mut Vec<Record>) {
        match self.header.gap {
            None => self.any_events(None, cpu, machine, guard, records),
            Some(gap) => self.gapped_events(gap, machine, guard, records),
        }
    }

    /// A copy of the loop, so that other headers pay nothing for the gap.
    #[inline(never)]
    fn gapped_events(&self, gap: Gap, machine: &mut Machine<'_>, guard: &mut Guard, records: &mut Vec<Record>) {
        accelerated(
            #[inline(always)]
            |cpu| self.any_events(Some(gap), cpu, machine, guard, records),
        )
    }

    #[inline(always)]
    fn any_events(
        &self,
        gap: Option<Gap>,
        cpu: Option<Avx2>,
        machine: &mut Machine<'_>,
        guard: &mut Guard,
        records: &mut Vec<Record>,
    ) {
        let header = self.header;
        let mut streak = 0;
        let mut changes = 0;
        let mut last_id = 0;
        loop {
            let mut start = (machine.position + header.mask) & !header.mask;
            let Some((_, mut head)) = machine.peek(start) else { return };
            let id = header.id.read_plain(head);
            if let Some(gap) = gap {
                start += gap.bits(start);
                let Some((_, moved)) = machine.peek(start) else { return };
                head = moved;
            }
            let Some(body) = self.body(id) else { return };
            let cycles =
                machine.clock.wrapping_add(header.time.read_plain(head).wrapping_sub(machine.clock) & header.time_mask);
            let run = (start + header.bits + body.first.mask) & !body.first.mask;
            let Some((index, fields)) = machine.peek(run) else { return };
            let end = run + body.first.bits;
            let slot = machine.slots.len();
            let place = Batch::reference(index, 0);
            if end > machine.limit || slot >= BATCH_SLOTS || guard.is_odd(cycles) {
                return;
            }
            body.group.append(cpu, fields, place, machine.slots);
            for group in &body.further_groups {
                group.append(cpu, fields, place, machine.slots);
            }
            let position_before = machine.position;
            let clock_before = machine.clock;
            machine.position = end;
            machine.clock = cycles;
            if !body.rest.is_empty() {
                body.first.save(fields, machine.registers);
                machine.elements = 0;
                if machine.steps(cpu, &body.rest).is_err() || machine.clock != cycles {
                    machine.position = position_before;
                    machine.clock = clock_before;
                    return machine.slots.truncate(slot);
                }
            }
            guard.advance(cycles);
            if body.wanted {
                records.push(self.record(body, cycles, slot));
            }
            if body.stride == usize::MAX && body.parts.is_some() {
                match header.is_big() {
                    Some(true) => self.packed_events::<true>(machine, guard, records),
                    Some(false) => self.packed_events::<false>(machine, guard, records),
                    None => {}
                }
            }
            streak = if body.stride == usize::MAX { 0 } else { streak + 1 };
            changes = changes << 1 | u32::from(std::mem::replace(&mut last_id, id) != id);
            if streak == STREAK {
                match (header.is_big(), changes % (1 << (STREAK - 1)) == 0) {
                    (Some(true), true) => self.same_events::<true>(id, body, machine, guard, records),
                    (Some(true), false) => self.fixed_events::<true>(machine, guard, records),
                    (Some(false), true) => self.same_events::<false>(id, body, machine, guard, records),
                    (Some(false), false) => self.fixed_events::<false>(machine, guard, records),
                    (None, _) => {}
                }
                streak = 0;
            }
        }
    }

    #[inline(always)]
    pub fn body(&self, id: u64) -> Option<&Body> {
        self.bodies.get(id as usize)?.get()
    }

    #[inline(always)]
    pub fn record(&self, body: &Body, cycles: u64, slot: usize) -> Record {
        Record { nanos: cycles, cycles, class: body.class, slot: slot as u32, shared: self.shared }
    }
}
