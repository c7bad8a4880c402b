//! Decodes basic-mode logs: records of 32 bytes, which each thread writes some thousands at a time.

use std::sync::Arc;

use tracemill_core::{Batch, Note, Record, Scale, Segment};

use crate::header::{Header, action};
use crate::thread::{Stretch, Thread};

pub const RECORD: usize = 32;
/// The most bytes of records that one entry's arguments may take.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub struct Reader {
    thread: Arc<Thread>,
    /// The stretches to go, last first.
    stretches: Vec<Stretch>,
    scale: Scale,
    window: usize,
    /// An entry that waits for its arguments, which may be in the next stretch: its record, then theirs.
    pending: Vec<u8>,
    /// The last event's CPU, and where in the batch the values are that it shares.
    shared: Option<(u8, u32)>,
    last: u64,
}

/// Whether a record is of the type that holds an argument.
#[inline(always)]
pub fn is_argument(header: Header, record: &[u8]) -> bool {
    header.order.read::<2>(record, 0) == 1
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let Some(stretch) = self.stretches.pop() else { return false };
        let input = self.thread.input.clone();
        let left = stretch.end - stretch.start;
        let mut bytes = std::mem::take(&mut batch.bytes);
        self.shared = None;
        match input.fill(stretch.start, left.min(self.window as u64) as usize, &mut bytes) {
            Ok(count) => {
                self.decode(&bytes[..count], stretch.start, batch);
                batch.consumed = count as u64;
                if batch.consumed < left {
                    self.stretches.push(Stretch { start: stretch.start + batch.consumed, ..stretch });
                }
            }
            Err(error) => {
                batch.note(Note::unreadable(input.path(), stretch.start, left, &error));
                self.stretches.clear();
                // Its arguments may be in what could not be read.
                self.pending.clear();
            }
        }
        batch.bytes = bytes;
        if self.stretches.is_empty() {
            self.flush(stretch.end, batch);
        }
        !self.stretches.is_empty()
    }
}

impl Reader {
    pub fn new(thread: Arc<Thread>, mut stretches: Vec<Stretch>, scale: Scale, window: usize) -> Self {
        stretches.reverse();
        let window = window.max(1).next_multiple_of(RECORD);
        Self { thread, stretches, scale, window, pending: Vec::new(), shared: None, last: 0 }
    }

    /// Takes the records that start at the offset `start`.
    fn decode(&mut self, bytes: &[u8], start: u64, batch: &mut Batch) {
        let header = self.thread.header;
        let records = bytes.as_chunks::<RECORD>().0;
        for (index, record) in records.iter().enumerate() {
            let offset = start + (index * RECORD) as u64;
            if is_argument(header, record) {
                // An argument repeats its function's id.
                if self.pending.get(4..8) == Some(&record[4..8]) && self.pending.len() <= MAX_ARGUMENT_BYTES {
                    self.pending.extend_from_slice(record);
                } else {
                    let path = self.thread.input.path();
                    batch.note(Note::garbled(path, offset, RECORD as u64, "an argument follows no entry"));
                }
                continue;
            }
            self.flush(offset, batch);
            // Arguments may follow a plain entry too.
            if !is_exit(record) && records.get(index + 1).is_none_or(|next| is_argument(header, next)) {
                self.pending.extend_from_slice(record);
            } else {
                self.event(record, offset, batch);
            }
        }
    }

    /// Adds the event of a function record that is followed by its arguments' records.
    fn event(&mut self, records: &[u8], offset: u64, batch: &mut Batch) {
        let order = self.thread.header.order;
        let cpu = records[2];
        let id = order.read::<4>(records, 4);
        let cycles = order.read::<8>(records, 8);
        let shared = match self.shared {
            Some((known, shared)) if known == cpu => shared,
            _ => self.thread.share(cpu.into(), batch),
        };
        self.shared = Some((cpu, shared));
        let slot = batch.slots.len() as u32;
        let arguments = records[RECORD..].chunks_exact(RECORD);
        let detail = if u32::from(records[3]) == action::TAIL_EXIT { 1 } else { arguments.len() as u64 };
        batch.slots.extend([id, detail]);
        batch.slots.extend(arguments.map(|record| order.read::<8>(record, 16)));
        if cycles < self.last {
            batch.note(Note::step_back(self.thread.input.path(), offset));
        }
        self.last = cycles;
        let class = self.thread.classes.function(id as u32, is_exit(records), batch);
        batch.records.push(Record { nanos: self.scale.nanos(cycles), cycles, class, slot, shared });
    }

    fn flush(&mut self, offset: u64, batch: &mut Batch) {
        if !self.pending.is_empty() {
            let records = std::mem::take(&mut self.pending);
            self.event(&records, offset, batch);
        }
    }
}

fn is_exit(record: &[u8]) -> bool {
    matches!(record[3].into(), action::EXIT | action::TAIL_EXIT)
}
