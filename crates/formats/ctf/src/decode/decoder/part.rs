//! The pieces of an event that the [`packed`](super::packed) loop decodes.

use tracemill_core::Batch;
use tracemill_core::cpu::Avx2;

use crate::compile::group::Group;
use crate::compile::load::{Load, RunExtra};
use crate::compile::plan::{Count, Run, Step};
use crate::decode::machine::{append_numbers, text_length};
use crate::metadata::model::Encoding;

/// An event with more parts or a longer sequence is left to the machine, which keeps count of its elements.
const MAX_PARTS: usize = 32;
const MAX_LENGTH: usize = 1 << 16;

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
    pub fn decode(
        &self,
        cpu: Option<Avx2>,
        bytes: &[u8],
        at: usize,
        end: usize,
        slots: &mut Vec<u64>,
    ) -> Option<usize> {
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
