//! Basic-mode logs: records of 32 bytes, which each thread writes some thousands at a time.

use std::io;
use std::sync::Arc;

use tracemill_core::{Batch, Input, Note, Record, Scale, Segment, Window};

use crate::header::{HEADER, Header, action};
use crate::thread::{Stretch, Thread, Threads};

const RECORD: usize = 32;
/// The types of record.
const FUNCTION: u64 = 0;
const ARGUMENT: u64 = 1;
/// How many records of one thread must follow damage for the log to be resumed.
const RUN: usize = 3;

/// The process and thread of a record, if it is one.
fn owner(header: Header, record: &[u8]) -> Option<(u64, u64)> {
    let word = |at| header.order.read::<4>(record, at);
    let at = match header.order.read::<2>(record, 0) {
        FUNCTION if u32::from(record[3]) <= action::ENTRY_WITH_ARGS => 16,
        ARGUMENT => 8,
        _ => return None,
    };
    (word(4) != 0 && word(4) < 1 << 31 && word(at) != 0)
        .then(|| (if header.has_pid() { word(at + 4) } else { 0 }, word(at)))
}

pub fn find(input: &Arc<Input>, header: Header, notes: &mut Vec<Note>) -> io::Result<Threads> {
    let (mut window, mut threads, size) = (Window::new(input.clone(), 256 << 10), Threads::new(), input.size());
    let mut offset = HEADER as u64;
    while offset < size {
        let bytes = window.at(offset, RECORD)?;
        if let Some(thread) = bytes.get(..RECORD).and_then(|record| owner(header, record)) {
            let count = bytes.chunks_exact(RECORD).take_while(|record| owner(header, record) == Some(thread)).count();
            let (stretches, end) = (threads.entry(thread).or_default(), offset + (count * RECORD) as u64);
            match stretches.last_mut().filter(|last| last.end == offset) {
                Some(last) => last.end = end,
                None => stretches.push(Stretch {
                    start: offset,
                    end,
                    first: header.order.read::<8>(bytes, 8),
                    is_cut: false,
                }),
            }
            offset = end;
            continue;
        }
        if bytes.len() < RECORD || window.skip_blank(offset)? == size {
            let left = size - offset;
            notes.push(if left < RECORD as u64 {
                Note::cut(input.path(), offset, left, "a record")
            } else {
                Note::blank_tail(input.path(), offset, left)
            });
            break;
        }
        // A record proves itself by being of a thread that is known, or by the records after it.
        let is_sound = |bytes: &[u8]| {
            let mut owners = bytes.chunks_exact(RECORD).take(RUN).map(|record| owner(header, record));
            owners.next().flatten().is_some_and(|first| {
                threads.contains_key(&first) || owners.filter(|next| *next == Some(first)).count() == RUN - 1
            })
        };
        let next = window
            .search(offset + 1, RECORD, |bytes| (0..bytes.len()).find(|&at| is_sound(&bytes[at..])))?
            .unwrap_or(size);
        notes.push(Note::garbled(input.path(), offset, next - offset, "this is no record"));
        offset = next;
    }
    Ok(threads)
}

pub struct Reader {
    thread: Arc<Thread>,
    /// The stretches to go, last first.
    stretches: Vec<Stretch>,
    scale: Scale,
    window: usize,
    /// An entry that waits for its arguments, which may be in the next stretch: its record, then theirs.
    pending: Vec<u8>,
    last: u64,
}

impl Reader {
    pub fn new(thread: Arc<Thread>, mut stretches: Vec<Stretch>, scale: Scale, window: usize) -> Self {
        stretches.reverse();
        Self { thread, stretches, scale, window: window / RECORD * RECORD, pending: Vec::new(), last: 0 }
    }

    /// Adds the event of a function record that is followed by its arguments' records.
    fn event(&mut self, records: &[u8], offset: u64, shared: &mut Option<(u8, u32)>, batch: &mut Batch) {
        let (order, cpu, action) = (self.thread.header.order, records[2], u32::from(records[3]));
        let (id, cycles, is_exit) = (
            order.read::<4>(records, 4),
            order.read::<8>(records, 8),
            matches!(action, action::EXIT | action::TAIL_EXIT),
        );
        let known = shared.filter(|known| known.0 == cpu);
        let shared = shared.insert(known.unwrap_or_else(|| (cpu, self.thread.share(cpu.into(), batch)))).1;
        let (slot, arguments) = (batch.slots.len() as u32, records[RECORD..].chunks_exact(RECORD));
        batch.slots.extend([id, if is_exit { (action == action::TAIL_EXIT).into() } else { arguments.len() as u64 }]);
        batch.slots.extend(arguments.map(|record| order.read::<8>(record, 16)));
        if cycles < std::mem::replace(&mut self.last, cycles) {
            batch.note(Note::step_back(self.thread.input.path(), offset));
        }
        let class = self.thread.classes.function(id as u32, is_exit, batch);
        batch.records.push(Record { nanos: self.scale.nanos(cycles), cycles, class, slot, shared });
    }

    fn flush(&mut self, offset: u64, shared: &mut Option<(u8, u32)>, batch: &mut Batch) {
        if !self.pending.is_empty() {
            let records = std::mem::take(&mut self.pending);
            self.event(&records, offset, shared, batch);
        }
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let Some(stretch) = self.stretches.pop() else { return false };
        let (input, left, mut bytes, mut shared) =
            (self.thread.input.clone(), stretch.end - stretch.start, std::mem::take(&mut batch.bytes), None);
        let count =
            input.fill(stretch.start, left.min(self.window as u64) as usize, &mut bytes).unwrap_or_else(|error| {
                batch.note(Note::unreadable(input.path(), stretch.start, left, &error));
                self.stretches.clear();
                0
            });
        for (record, offset) in bytes[..count].chunks_exact(RECORD).zip((stretch.start..).step_by(RECORD)) {
            let is_argument = self.thread.header.order.read::<2>(record, 0) == ARGUMENT;
            if !is_argument {
                self.flush(offset, &mut shared, batch);
            }
            match (is_argument, u32::from(record[3])) {
                (true, _) if self.pending.is_empty() || self.pending.len() > 1 << 20 => {
                    batch.note(Note::garbled(input.path(), offset, RECORD as u64, "an argument follows no entry"));
                }
                (true, _) | (_, action::ENTRY_WITH_ARGS) => self.pending.extend_from_slice(record),
                _ => self.event(record, offset, &mut shared, batch),
            }
        }
        (batch.bytes, batch.consumed) = (bytes, count as u64);
        self.stretches.extend(
            (count > 0 && (count as u64) < left).then_some(Stretch { start: stretch.start + count as u64, ..stretch }),
        );
        if self.stretches.is_empty() {
            self.flush(stretch.end, &mut shared, batch);
        }
        !self.stretches.is_empty()
    }
}
