//! The hot loops. They decode events for as long as nothing is out of the ordinary, and leave the rest to the caller.

use std::sync::OnceLock;

use tracemill_core::cpu::{Avx2, accelerated};
use tracemill_core::{Batch, Record};

use super::body::Body;
use crate::compile::load::{RUN_BYTES, RunBytes};
use crate::compile::schema::{FastHeader, Gap};
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Machine};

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

    /// Goes on, after an event, for as long as events have a fixed size and the buffers need not grow.
    #[inline(never)]
    fn fixed_events<const BIG: bool>(&self, machine: &mut Machine<'_>, guard: &mut Guard, all: &mut Vec<Record>) {
        accelerated(
            #[inline(always)]
            |cpu| {
                // Buffers of the loop's own stay in registers.
                let mut records = std::mem::take(all);
                let mut slots = std::mem::take(machine.slots);
                let header = *self.header;
                let bodies = self.bodies;
                let bytes = machine.bytes;
                let Guard { max_step, ceiling, blank_mask, .. } = *guard;
                let mut clock = machine.clock;
                let blank_mask = if blank_mask == 0 { u64::MAX } else { blank_mask };
                let start = (machine.position + header.mask) & !header.mask;
                let first = machine.index(start);
                let end = machine.index(machine.limit);
                let mut at = first;
                let mut last = None;
                let mut before_last = guard.before_last;
                'events: while let Some(event) =
                    bytes.get(at..).and_then(<[u8]>::first_chunk::<{ RUN_BYTES + size_of::<RunBytes>() }>)
                    && let Some(head) = event.first_chunk()
                    && let id = header.id.read_plain_as::<BIG>(head)
                    && let Some(body) = bodies.get(id as usize).and_then(OnceLock::get)
                    && let Some(fields) = event[body.offset % RUN_BYTES..].first_chunk()
                {
                    let step = header.time.read_plain_as::<BIG>(head).wrapping_sub(clock) & header.time_mask;
                    let cycles = clock.wrapping_add(step);
                    let slot = slots.len();
                    if at.checked_add(body.stride).is_none_or(|next| next > end)
                        || step > max_step
                        || cycles > ceiling
                        || cycles & blank_mask == 0
                        || records.len() == records.capacity()
                    {
                        break;
                    }
                    let place = Batch::reference(at + body.offset, 0);
                    if !body.group.append_within(cpu, fields, place, &mut slots) {
                        break;
                    }
                    for group in &body.further_groups {
                        if !group.append_within(cpu, fields, place, &mut slots) {
                            slots.truncate(slot);
                            break 'events;
                        }
                    }
                    if body.wanted {
                        records.push(self.record(body, cycles, slot));
                    }
                    at += body.stride;
                    before_last = clock;
                    clock = cycles;
                    last = Some(body);
                }
                if let Some(body) = last {
                    machine.position = self.end(body, start + 8 * (at - first - body.stride) as u64);
                }
                *all = records;
                *machine.slots = slots;
                machine.clock = clock;
                guard.before_last = before_last;
                guard.last = clock;
            },
        )
    }

    /// Goes on, after an event of fixed size, for as long as events have its id. Two small loops need no spills.
    #[inline(never)]
    fn same_events<const BIG: bool>(
        &self,
        id: u64,
        body: &Body,
        machine: &mut Machine<'_>,
        guard: &mut Guard,
        all: &mut Vec<Record>,
    ) {
        accelerated(
            #[inline(always)]
            |cpu| {
                let header = *self.header;
                let stride = body.stride;
                let Guard { max_step, ceiling, blank_mask, .. } = *guard;
                let blank_mask = if blank_mask == 0 { u64::MAX } else { blank_mask };
                let start = (machine.position + header.mask) & !header.mask;
                let first = machine.index(start);
                let width = body.first.loads.len();
                let room =
                    (all.capacity() - all.len()).min(BATCH_SLOTS.saturating_sub(machine.slots.len()) / width.max(1));
                let most = (machine.index(machine.limit).saturating_sub(first) / stride).min(room);
                let bytes = machine.bytes.get(first..).unwrap_or_default();
                let heads = bytes.windows(size_of::<RunBytes>()).step_by(stride).take(most);

                let mut records = std::mem::take(all);
                let mut clock = machine.clock;
                let mut slot = machine.slots.len();
                let before = records.len();
                let record = self.record(body, 0, 0);
                for head in heads.filter_map(<[u8]>::first_chunk) {
                    let step = header.time.read_plain_as::<BIG>(head).wrapping_sub(clock) & header.time_mask;
                    let cycles = clock.wrapping_add(step);
                    if header.id.read_plain_as::<BIG>(head) != id
                        || step > max_step
                        || cycles > ceiling
                        || cycles & blank_mask == 0
                        || records.len() == records.capacity()
                    {
                        break;
                    }
                    records.push(Record { nanos: cycles, cycles, slot: slot as u32, ..record });
                    clock = cycles;
                    slot += width;
                }
                let count = records.len() - before;
                for record in &records[before + count.saturating_sub(2)..] {
                    guard.advance(record.cycles);
                }
                records.truncate(if body.wanted { before + count } else { before });
                *all = records;
                machine.clock = clock;
                if count > 0 {
                    machine.position = self.end(body, start + 8 * ((count - 1) * stride) as u64);
                }

                let mut slots = std::mem::take(machine.slots);
                let mut at = first + body.offset;
                let bytes = machine.bytes;
                let group = body.group.clone();
                let further = &*body.further_groups;
                while slots.len() < slot {
                    let fields = bytes[at..].first_chunk().expect("a window has spare bytes after it");
                    let place = Batch::reference(at, 0);
                    group.append(cpu, fields, place, &mut slots);
                    for group in further {
                        group.append(cpu, fields, place, &mut slots);
                    }
                    at += stride;
                }
                *machine.slots = slots;
            },
        )
    }

    /// Where an event of fixed size ends.
    #[inline(always)]
    fn end(&self, body: &Body, start: u64) -> u64 {
        ((start + self.header.bits + body.first.mask) & !body.first.mask) + body.first.bits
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
