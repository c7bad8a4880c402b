//! The loops for events of a fixed size.

use std::sync::atomic::Ordering;

use tracemill_core::cpu::accelerated;
use tracemill_core::{Batch, Record};

use super::body::Body;
use super::quick::Loops;
use crate::compile::load::{RUN_BYTES, RunBytes};
use crate::decode::gather::extend_within;
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Machine};

impl Loops<'_> {
    /// Goes on for as long as events have a fixed size and the buffers need not grow.
    #[inline(never)]
    pub fn fixed_events<const BIG: bool>(&self, machine: &mut Machine<'_>, guard: &mut Guard, all: &mut Vec<Record>) {
        accelerated(
            #[inline(always)]
            |cpu| {
                // Buffers of the loop's own stay in registers.
                let mut records = std::mem::take(all);
                let mut slots = std::mem::take(machine.slots);
                let header = *self.header;
                let limits = guard.limits(header.time_mask);
                let bodies = self.bodies;
                let strides = &self.strides[..bodies.len()];
                let bytes = machine.bytes;
                let mut clock = machine.clock;
                let start = (machine.position + header.mask) & !header.mask;
                let first = machine.index(start);
                let end = machine.index(machine.limit);
                let mut at = first;
                let mut last = None;
                let mut before_last = guard.before_last;
                'events: while let Some(event) =
                    bytes.get(at..).and_then(<[u8]>::first_chunk::<{ RUN_BYTES + size_of::<RunBytes>() }>)
                    && let Some(head) = event.first_chunk()
                    && let id = header.id.read_plain_as::<BIG>(head) as usize
                    && let Some(body) = bodies.get(id).and_then(|body| body.get())
                    && let next = at + strides[id].load(Ordering::Relaxed) as usize
                    && next <= end
                    && let Some(fields) = event[body.offset % RUN_BYTES..].first_chunk()
                    && let Some(cycles) = limits.next(clock, header.time.read_plain_as::<BIG>(head))
                    && records.len() != records.capacity()
                {
                    let slot = slots.len();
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
                    at = next;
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

    /// Goes on, after an event of fixed size, for as long as events have its id: first their times, then their values.
    #[inline(never)]
    pub fn same_events<const BIG: bool>(
        &self,
        id: u64,
        body: &Body,
        machine: &mut Machine<'_>,
        guard: &mut Guard,
        records: &mut Vec<Record>,
    ) {
        let start = (machine.position + self.header.mask) & !self.header.mask;
        let first = machine.index(start);
        let before = records.len();
        self.same_times::<BIG>(id, body, first, machine, guard, records);
        let count = records.len() - before;
        if count == 0 {
            return;
        }
        for record in &records[before + count.saturating_sub(2)..] {
            guard.advance(record.cycles);
        }
        records.truncate(if body.wanted { before + count } else { before });
        machine.clock = guard.last;
        machine.position = self.end(body, start + 8 * ((count - 1) * body.stride) as u64);
        if !body.first.loads.is_empty() {
            same_values(body, machine.bytes, first + body.offset, count, machine.slots);
        }
    }

    /// Adds the records of the events from the byte `first` on, and moves nothing else.
    #[inline(never)]
    fn same_times<const BIG: bool>(
        &self,
        id: u64,
        body: &Body,
        first: usize,
        machine: &Machine<'_>,
        guard: &Guard,
        records: &mut Vec<Record>,
    ) {
        accelerated(
            #[inline(always)]
            |_| {
                let header = *self.header;
                let limits = guard.limits(header.time_mask);
                let stride = body.stride;
                let width = body.first.loads.len();
                let room = BATCH_SLOTS.saturating_sub(machine.slots.len()) / width.max(1);
                let most = (machine.index(machine.limit).saturating_sub(first) / stride).min(room);
                let Record { class, shared, .. } = self.record(body, 0, 0);
                let mut rest = machine.bytes.get(first..).unwrap_or_default();
                let mut clock = machine.clock;
                let mut slot = machine.slots.len();
                extend_within(
                    records,
                    most,
                    #[inline(always)]
                    || {
                        let head = rest.first_chunk().filter(|head| header.id.read_plain_as::<BIG>(head) == id)?;
                        clock = limits.next(clock, header.time.read_plain_as::<BIG>(head))?;
                        let record = Record { nanos: clock, cycles: clock, class, slot: slot as u32, shared };
                        rest = rest.get(stride..)?;
                        slot += width;
                        Some(record)
                    },
                );
            },
        );
    }

    /// Where an event of fixed size ends.
    #[inline(always)]
    fn end(&self, body: &Body, start: u64) -> u64 {
        ((start + self.header.bits + body.first.mask) & !body.first.mask) + body.first.bits
    }
}

/// Appends the slots of `count` events, whose first run starts at the byte `first`.
#[inline(never)]
fn same_values(body: &Body, bytes: &[u8], first: usize, count: usize, all: &mut Vec<u64>) {
    let stride = body.stride;
    accelerated(
        #[inline(always)]
        move |cpu| {
            if body.further_groups.is_empty() {
                return body.group.append_each(cpu, bytes, first, stride, count, all);
            }
            let mut slots = std::mem::take(all);
            for at in (0..count).map(|nth| first + nth * stride) {
                let fields = bytes[at..].first_chunk().expect("a window has spare bytes after it");
                body.group.append(cpu, fields, Batch::reference(at, 0), &mut slots);
                for group in &body.further_groups {
                    group.append(cpu, fields, Batch::reference(at, 0), &mut slots);
                }
            }
            *all = slots;
        },
    );
}
