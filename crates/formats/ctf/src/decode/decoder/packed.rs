//! The loop for events in which everything starts on a byte, and only strings and simple sequences vary in size. Most
//! of LTTng's events on x86 are like that.
//!
//! An event's end is known only once its lengths are read, so what counts is how soon that is. Here the position is a
//! byte's index in a register, and a length goes straight from its field to the position.

use tracemill_core::cpu::{Avx2, accelerated};
use tracemill_core::{Batch, Record};

use super::quick::Loops;
use crate::compile::group::Group;
use crate::compile::load::{Load, RunExtra};
use crate::compile::plan::{Count, Run, Step};
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Machine, append_numbers, text_length};
use crate::metadata::model::Encoding;

/// An event with more parts or a longer sequence is left to the machine, which keeps count of its elements.
const MAX_PARTS: usize = 32;
const MAX_LENGTH: usize = 1 << 16;
/// After this many events of fixed size in a row, the loops for those are faster.
const FIXED_STREAK: u32 = 32;

/// Fields of fixed size, and the one that follows them.
pub struct PackedPart {
    groups: Box<[Group]>,
    bytes: usize,
    tail: Tail,
    is_stored: bool,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Tail {
    None,
    /// It ends with a NUL.
    Text,
    /// `length` is a field of the part.
    Bytes {
        length: Load,
    },
    Numbers {
        length: Load,
        each: usize,
        element: Load,
    },
}

impl PackedPart {
    /// The parts that do what the steps do, if there are such. There is at least one, so the header's end is checked.
    pub fn all(steps: &[Step]) -> Option<Box<[Self]>> {
        let no_fields = Run::default();
        let mut steps = steps.iter().peekable();
        let mut parts = Vec::new();
        if steps.peek().is_none() {
            parts.extend(Self::new(&no_fields, None));
        }
        while let Some(step) = steps.next() {
            parts.push(match step {
                Step::Run(run) => Self::new(run, steps.next_if(|next| !matches!(next, Step::Run(_)))),
                _ => Self::new(&no_fields, Some(step)),
            }?);
        }
        (parts.len() <= MAX_PARTS).then(|| parts.into())
    }

    fn new(run: &Run, next: Option<&Step>) -> Option<Self> {
        let saved = |wanted: usize| {
            let load = run.extras.iter().rev().find_map(|extra| match *extra {
                RunExtra::Save(register, load) if register == wanted => Some(load),
                _ => None,
            });
            load.filter(Load::is_plain)
        };
        let (tail, is_stored) = match next {
            None => (Tail::None, false),
            Some(&Step::Text { store }) => (Tail::Text, store),
            Some(&Step::Bytes { count: Some(Count::Register(register)), encoding: Encoding::Utf8, store }) => {
                (Tail::Bytes { length: saved(register)? }, store)
            }
            Some(&Step::Numbers { count: Count::Register(register), bytes, load, store }) => {
                (Tail::Numbers { length: saved(register)?, each: bytes, element: load }, store)
            }
            Some(_) => return None,
        };
        // No register is set here, so none may be wanted but by the tail.
        let saves = run.extras.iter().filter(|extra| matches!(extra, RunExtra::Save(..))).count();
        let lengths = usize::from(matches!(tail, Tail::Bytes { .. } | Tail::Numbers { .. }));
        (run.mask < 8 && run.bits.is_multiple_of(8) && saves == lengths).then(|| Self {
            groups: Group::all(&run.loads, &run.extras).into_iter().filter(|group| group.count() > 0).collect(),
            bytes: (run.bits / 8) as usize,
            tail,
            is_stored,
        })
    }

    #[inline(always)]
    fn store(&self, slot: u64, slots: &mut Vec<u64>) -> Option<()> {
        if self.is_stored {
            (slots.len() != slots.capacity()).then_some(())?;
            slots.push(slot);
        }
        Some(())
    }

    /// Decodes the part at the byte `at`, and gives its end. `None` if the bytes or the room for slots run out.
    #[inline(always)]
    fn decode(&self, cpu: Option<Avx2>, bytes: &[u8], at: usize, end: usize, slots: &mut Vec<u64>) -> Option<usize> {
        let fields = bytes.get(at..)?.first_chunk()?;
        for group in &self.groups {
            group.append_within(cpu, fields, Batch::reference(at, 0), slots).then_some(())?;
        }
        let start = at + self.bytes;
        let room = end.checked_sub(start)?;
        match &self.tail {
            Tail::None => Some(start),
            Tail::Text => {
                let length = text_length(bytes.get(start..end)?)?;
                self.store(Batch::reference(start, length), slots)?;
                Some(start + length + 1)
            }
            Tail::Bytes { length } => {
                let length = Some(length.read_plain(fields)).filter(|&length| length <= room as u64)? as usize;
                self.store(Batch::reference(start, length), slots)?;
                Some(start + length)
            }
            Tail::Numbers { length, each, element } => {
                let length = Some(length.read_plain(fields)).filter(|&length| length <= MAX_LENGTH as u64)? as usize;
                let size = Some(length * each).filter(|&size| size <= room)?;
                self.store(length as u64, slots)?;
                if self.is_stored {
                    append_numbers(&bytes[start..], length, *each, element, slots)?;
                }
                Some(start + size)
            }
        }
    }
}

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
