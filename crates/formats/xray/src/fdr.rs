//! Decodes the records of FDR buffers.
//!
//! A fault shows some way after the damage, since a fifth of all noise reads as function records. So the records just
//! before a fault are given up too, and no event leaves in a batch until those just after it have decoded. That also
//! keeps the events that are delivered the same wherever windows end.
//!
//! Times are deltas, so after a fault reading resumes only at a record that gives the whole time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracemill_core::text::counted;
use tracemill_core::{Batch, ByteOrder, MAX_EVENT_BYTES, Note, Record, Scale, Segment, Window};

use crate::header::{FUNCTION, METADATA, SECTOR, action, kind};
use crate::record::{self, Function, Item, Stop, Time};
use crate::thread::{Ending, Stretch, Thread};

/// How many bytes before a fault are given up.
const DOUBTFUL: usize = 8 * FUNCTION;
/// How many bytes after a window's last event must decode.
const LOOKAHEAD: usize = DOUBTFUL + METADATA;
/// Records are small and their events are not, so a smaller window keeps a batch in the cache.
const MAX_WINDOW: usize = 32 << 10;
/// How many items must decode for a buffer to resume, and how many cycles may have passed since the fault.
const RESUMING_ITEMS: usize = 8;
const RESUMING_CYCLES: u64 = 1 << 40;

pub struct Reader {
    thread: Arc<Thread>,
    /// The buffers to go, last first; the last one's start moves as it is read.
    stretches: Vec<Stretch>,
    scale: Scale,
    window: usize,
    /// The next window's size, if a record needs more than the usual.
    needed: usize,
    state: State,
}

/// What the buffer's records so far have said.
#[derive(Clone, Copy, Default)]
struct State {
    /// `None` until the buffer has given a CPU and a time.
    cpu: Option<u64>,
    tsc: u64,
    typed_events: u64,
    /// Where in the batch the values are that the next events share.
    shared: u32,
}

/// A point to which decoding can be taken back.
#[derive(Clone, Copy)]
struct Checkpoint {
    state: State,
    records: usize,
    slots: usize,
    notes_before: usize,
    notes_after: usize,
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let Some(stretch) = self.stretches.pop() else { return false };
        let left = stretch.end - stretch.start;
        let mut bytes = std::mem::take(&mut batch.bytes);
        let resume = self.read_window(stretch, &mut bytes, batch);
        batch.bytes = bytes;
        match resume {
            Ok(Some(start)) => {
                batch.consumed = start - stretch.start;
                self.stretches.push(Stretch { start, ..stretch });
            }
            Ok(None) => {
                batch.consumed = left;
                self.state = State::default();
            }
            Err(error) => {
                batch.note(Note::unreadable(self.thread.input.path(), stretch.start, left, &error));
                return false;
            }
        }
        !self.stretches.is_empty()
    }
}

impl Reader {
    pub fn new(thread: Arc<Thread>, mut stretches: Vec<Stretch>, scale: Scale, window: usize) -> Self {
        stretches.reverse();
        Self { thread, stretches, scale, window: window.min(MAX_WINDOW), needed: 0, state: State::default() }
    }

    /// Decodes the start of what is left of a buffer. Gives the offset at which to go on, unless the buffer is done.
    fn read_window(&mut self, stretch: Stretch, bytes: &mut Vec<u8>, batch: &mut Batch) -> io::Result<Option<u64>> {
        let left = stretch.end - stretch.start;
        let wanted = self.window.max(std::mem::take(&mut self.needed)) + LOOKAHEAD;
        let count = self.thread.input.fill(stretch.start, left.min(wanted as u64) as usize, bytes)?;
        let bytes = &bytes[..count];
        let is_last = count as u64 == left;
        self.state.shared = self.thread.share(self.state.cpu.unwrap_or(0), batch);
        let start = self.checkpoint(batch);

        let limit = if is_last { count } else { count - LOOKAHEAD };
        let (mut at, mut stop) = self.decode(bytes, 0..limit, stretch, batch);
        if !is_last {
            let safe = at;
            let checkpoint = self.checkpoint(batch);
            (at, stop) = self.decode(bytes, at..count, stretch, batch);
            let end = match stop {
                None => Some(at),
                Some(Stop::Short(size)) if size <= MAX_EVENT_BYTES + METADATA => Some(at + size),
                Some(_) => None,
            };
            if let Some(end) = end.filter(|&end| end as u64 <= left) {
                self.restore(checkpoint, batch);
                self.needed = if safe == 0 { end.max(2 * limit) } else { 0 };
                return Ok(Some(stretch.start + safe as u64));
            }
        }

        let offset = stretch.start + at as u64;
        let reason = match stop {
            Some(Stop::Garbled(reason)) => reason,
            Some(Stop::EndOfBuffer) if self.thread.header.version > 1 && stretch.end - offset > METADATA as u64 => {
                "an end-of-buffer record stands before the end".into()
            }
            Some(Stop::Short(_)) if stretch.ending != Ending::Cut && self.state.typed_events == 0 => {
                "a record runs past the end of its buffer".into()
            }
            _ => {
                self.finish(stretch, offset, matches!(stop, Some(Stop::Short(_))), batch);
                return Ok(None);
            }
        };
        let is_blank = bytes[at..].iter().take(FUNCTION).all(|&byte| byte == 0);
        let doubtful = match is_blank {
            true if offset.is_multiple_of(SECTOR) => 0,
            // The zeros may have begun inside the last record.
            true => 1,
            false => DOUBTFUL,
        };
        self.restore(start, batch);
        let (kept, _) = self.decode(bytes, 0..at.saturating_sub(doubtful), stretch, batch);
        let gap = stretch.start + kept as u64;
        let resume = self.resume(stretch, offset)?;
        batch.note(Note::garbled(self.thread.input.path(), gap, resume.unwrap_or(stretch.end) - gap, reason));
        Ok(resume)
    }

    /// Says what there is to say at the end of a buffer, whose whole records end at `offset`.
    fn finish(&self, stretch: Stretch, offset: u64, ends_in_record: bool, batch: &mut Batch) {
        let path = self.thread.input.path();
        let rest = stretch.end - offset;
        let advice = || {
            format!(
                "clang's runtime counts 16 bytes too few for each typed event, so the last {} of this buffer, and the \
             events in them, may not be in the file. Custom events are safe.",
                counted(METADATA as u64 * self.state.typed_events, "byte"),
            )
        };
        if stretch.ending == Ending::Cut {
            batch.note(Note::cut(path, offset, rest, "a buffer"));
        } else if ends_in_record {
            batch.note(
                Note::damage(path, offset, rest, "a buffer with typed events ends inside a record").advise(advice()),
            );
        } else if self.state.typed_events > 0 {
            batch.note(Note::warning(path, "a buffer with typed events may lack its end").at(offset).advise(advice()));
        }
        if stretch.following.is_some_and(|first| first < self.state.tsc) {
            batch.note(Note::step_back(path, stretch.end));
        }
    }

    /// The first record after the fault at `offset` that gives the CPU and the time, and proves sound.
    fn resume(&self, stretch: Stretch, offset: u64) -> io::Result<Option<u64>> {
        if stretch.ending == Ending::Doubtful {
            // The buffer's size is wrong, so later bytes may be another thread's.
            return Ok(None);
        }
        let header = self.thread.header;
        let first_byte = header.first_byte(kind::NEW_CPU);
        let mut window = Window::new(self.thread.input.clone(), self.window);
        let mut from = offset + 1;
        while from + METADATA as u64 <= stretch.end {
            let bytes = window.at(from, RESUMING_ITEMS * METADATA)?;
            let bytes = &bytes[..bytes.len().min((stretch.end - from).try_into().unwrap_or(usize::MAX))];
            from += match memchr::memchr(first_byte, bytes) {
                Some(0) if self.proves_sound(&bytes[..bytes.len().min(RESUMING_ITEMS * METADATA)]) => {
                    return Ok(Some(from));
                }
                Some(at) => at.max(1) as u64,
                None => bytes.len() as u64,
            };
        }
        Ok(None)
    }

    fn proves_sound(&self, mut bytes: &[u8]) -> bool {
        for index in 0..RESUMING_ITEMS {
            match record::parse(self.thread.header, bytes) {
                Ok((Item::NewCpu { tsc, .. }, _)) if tsc.wrapping_sub(self.state.tsc) > RESUMING_CYCLES => {
                    return false;
                }
                Ok((Item::Function(function, _), _)) if self.thread.classes.is_unlikely(function.id) => return false,
                Ok((_, size)) => bytes = &bytes[size..],
                Err(Stop::Garbled(_)) => return false,
                Err(Stop::Short(_) | Stop::EndOfBuffer) => return index > 1,
            }
        }
        true
    }

    fn checkpoint(&self, batch: &Batch) -> Checkpoint {
        Checkpoint {
            state: self.state,
            records: batch.records.len(),
            slots: batch.slots.len(),
            notes_before: batch.before.len(),
            notes_after: batch.after.len(),
        }
    }

    fn restore(&mut self, checkpoint: Checkpoint, batch: &mut Batch) {
        self.state = checkpoint.state;
        batch.records.truncate(checkpoint.records);
        batch.slots.truncate(checkpoint.slots);
        batch.before.truncate(checkpoint.notes_before);
        batch.after.truncate(checkpoint.notes_after);
    }

    /// Takes the items that lie wholly in a range of the stretch's first `bytes`. Gives their end, and what stands
    /// there if that is no item.
    #[inline(never)]
    fn decode(
        &mut self,
        bytes: &[u8],
        range: Range<usize>,
        stretch: Stretch,
        batch: &mut Batch,
    ) -> (usize, Option<Stop>) {
        let header = self.thread.header;
        let mut at = range.start;
        while at < range.end {
            let taken = match header.order {
                _ if self.state.cpu.is_none() => 0,
                ByteOrder::Big => self.usual_records(ByteOrder::Big, &bytes[at..range.end], batch),
                _ => self.usual_records(ByteOrder::Little, &bytes[at..range.end], batch),
            };
            at += taken;
            if taken > 0 && bytes.get(at).is_some_and(|&first| header.kind(first) == Some(kind::ARGUMENT)) {
                // The last record was not as plain as it looked.
                at -= FUNCTION;
                batch.records.pop();
                batch.slots.truncate(batch.slots.len() - 2);
                self.state.tsc = self.state.tsc.wrapping_sub(header.order.read::<4>(bytes, at + 4));
            } else if at == range.end {
                break;
            }
            let (item, size) = match record::parse(header, &bytes[at..]) {
                Ok((_, size)) if at + size > range.end => break,
                Ok(parsed) => parsed,
                Err(stop) => return (at, Some(stop)),
            };
            if let Item::Function(Function { action: action::ENTRY_WITH_ARGS, .. }, []) = item
                && stretch.ending == Ending::Cut
                && stretch.start + (at + size) as u64 == stretch.end
            {
                // The cut has taken its argument.
                return (at, Some(Stop::Short(size + METADATA)));
            }
            if self.state.cpu.is_none() && matches!(item, Item::Function(..) | Item::Data { .. }) {
                return (at, Some(Stop::Garbled("an event comes before its buffer has given a time".into())));
            }
            self.take(item, at..at + size, stretch.start, batch);
            at += size;
        }
        (at, None)
    }

    /// Takes plain entries and exits of functions met before, and gives their bytes.
    #[inline(always)]
    fn usual_records(&mut self, order: ByteOrder, bytes: &[u8], batch: &mut Batch) -> usize {
        let classes = &*self.thread.classes;
        let scale = self.scale;
        let State { mut tsc, shared, .. } = self.state;
        let first = batch.records.len();
        let records = bytes.as_chunks::<FUNCTION>().0;
        // A vector of the loop's own stays in registers.
        let mut events = std::mem::take(&mut batch.records);
        events.reserve(records.len());
        for (record, slot) in records.iter().zip((batch.slots.len() as u32..).step_by(2)) {
            let Function { action, id, delta } = Function::parse(order, record);
            let Some(class) = classes.known(id, action != action::ENTRY) else { break };
            if action >= action::ENTRY_WITH_ARGS || events.len() == events.capacity() {
                break;
            }
            tsc = tsc.wrapping_add(delta);
            events.push(Record { nanos: scale.nanos(tsc), cycles: tsc, class, slot, shared });
        }
        let count = events.len() - first;
        batch.records = events;
        // The second slot is an entry's count of arguments, or whether an exit is a tail call.
        batch.slots.extend(records[..count].iter().flat_map(|record| {
            let Function { action, id, .. } = Function::parse(order, record);
            [id, action >> 1].map(u64::from)
        }));
        self.state.tsc = tsc;
        count * FUNCTION
    }

    /// Takes an item of any kind, which has this place among the batch's bytes. Those start at the offset `origin`.
    fn take(&mut self, item: Item<'_>, place: Range<usize>, origin: u64, batch: &mut Batch) {
        let slot = batch.slots.len() as u32;
        let (cycles, class) = match item {
            Item::Function(function, arguments) => {
                let arguments = arguments.chunks_exact(METADATA);
                let detail = if function.action == action::TAIL_EXIT { 1 } else { arguments.len() as u64 };
                batch.slots.extend([function.id.into(), detail]);
                batch.slots.extend(arguments.map(|record| self.thread.header.order.read::<8>(record, 1)));
                self.state.tsc = self.state.tsc.wrapping_add(function.delta);
                (self.state.tsc, self.thread.classes.function(function.id, function.is_exit(), batch))
            }
            Item::Data { time, data_type } => {
                batch.slots.extend(data_type);
                batch.slots.push(Batch::reference(place.start + METADATA, place.len() - METADATA));
                self.state.typed_events += u64::from(data_type.is_some());
                let cycles = match time {
                    Time::Absolute(tsc) => {
                        self.check_step(tsc, origin + place.start as u64, batch);
                        tsc
                    }
                    Time::Delta(delta) => {
                        self.state.tsc = self.state.tsc.wrapping_add(delta);
                        self.state.tsc
                    }
                };
                (cycles, self.thread.classes.data(data_type.is_some(), batch))
            }
            Item::NewCpu { cpu, tsc } => {
                self.check_step(tsc, origin + place.start as u64, batch);
                self.state.tsc = tsc;
                self.state.cpu = Some(cpu);
                self.state.shared = self.thread.share(cpu, batch);
                return;
            }
            Item::TscWrap(tsc) => {
                self.check_step(tsc, origin + place.start as u64, batch);
                self.state.tsc = tsc;
                return;
            }
            Item::Other => return,
        };
        batch.records.push(Record { nanos: self.scale.nanos(cycles), cycles, class, slot, shared: self.state.shared });
    }

    fn check_step(&self, tsc: u64, offset: u64, batch: &mut Batch) {
        if tsc < self.state.tsc {
            batch.note(Note::step_back(self.thread.input.path(), offset));
        }
    }
}
