//! Decodes the records of FDR buffers.

use std::sync::Arc;

use tracemill_core::{Batch, ByteOrder, MAX_EVENT_BYTES, Note, Record, Scale, Segment};

use crate::header::{FUNCTION, METADATA, action, kind};
use crate::thread::{Stretch, Thread};

pub struct Reader {
    thread: Arc<Thread>,
    /// The buffers to go, last first; the last one's start moves as it is read.
    stretches: Vec<Stretch>,
    scale: Scale,
    window: usize,
    /// The next window's size, if a record needs more than the usual.
    needed: usize,
    /// `None` until the buffer has said.
    cpu: Option<u64>,
    tsc: u64,
}

/// Why a window was not read to its end.
enum Stop {
    /// The next event takes this many bytes, or more.
    Short(usize),
    EndOfBuffer,
    Garbled(String),
}

/// A function record's action, or more than 7 if it is a metadata record; its function; and its time delta.
#[inline(always)]
fn function_record(order: ByteOrder, record: &[u8; FUNCTION]) -> (u32, u32, u64) {
    let (word, delta) = (order.read::<4>(record, 0) as u32, order.read::<4>(record, 4));
    if order == ByteOrder::Big {
        (word >> 28, word & 0x0FFF_FFFF, delta)
    } else {
        ((word >> 1 & 7) | (word & 1) << 3, word >> 4, delta)
    }
}

impl Reader {
    pub fn new(thread: Arc<Thread>, mut stretches: Vec<Stretch>, scale: Scale, window: usize) -> Self {
        stretches.reverse();
        // Records are small and their events are not, so a smaller window keeps a batch in the cache.
        Self { thread, stretches, scale, window: window.min(32 << 10), needed: 0, cpu: None, tsc: 0 }
    }

    /// Takes plain entries and exits of functions met before, and gives their bytes.
    #[inline(always)]
    fn usual_records(&mut self, order: ByteOrder, bytes: &[u8], shared: u32, batch: &mut Batch) -> usize {
        let (classes, scale, first, slot, mut tsc) =
            (&*self.thread.classes, self.scale, batch.records.len(), batch.slots.len(), self.tsc);
        let records = bytes.as_chunks::<FUNCTION>().0;
        // A vector of the loop's own stays in registers.
        let mut events = std::mem::take(&mut batch.records);
        events.reserve(records.len());
        for (record, slot) in records.iter().zip((slot as u32..).step_by(2)) {
            let (action, id, delta) = function_record(order, record);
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
            let (action, id, _) = function_record(order, record);
            [id, action >> 1].map(u64::from)
        }));
        self.tsc = tsc;
        count * FUNCTION
    }

    /// Takes one record of any kind, with its arguments or data, and gives their bytes.
    fn record(
        &mut self,
        bytes: &[u8],
        at: usize,
        is_last: bool,
        offset: u64,
        shared: &mut u32,
        batch: &mut Batch,
    ) -> Result<usize, Stop> {
        let (thread, rest) = (&*self.thread, &bytes[at..]);
        let (header, order, slot) = (thread.header, thread.header.order, batch.slots.len() as u32);
        let event = |tsc: u64, class, batch: &mut Batch| {
            batch.records.push(Record { nanos: self.scale.nanos(tsc), cycles: tsc, class, slot, shared: *shared })
        };
        let Some(kind) = header.kind(rest[0]) else {
            let (action, id, delta) = function_record(order, rest.first_chunk().ok_or(Stop::Short(FUNCTION))?);
            if action > action::ENTRY_WITH_ARGS || (id == 0 && delta == 0) || self.cpu.is_none() {
                return Err(Stop::Garbled("this is no function record".into()));
            }
            let is_argument =
                |record: &&[u8]| action == action::ENTRY_WITH_ARGS && header.kind(record[0]) == Some(kind::ARGUMENT);
            let arguments: Vec<_> = rest[FUNCTION..].chunks(METADATA).take_while(is_argument).collect();
            let size = FUNCTION + METADATA * arguments.len();
            // Where a cut may have taken arguments, the entry is not whole.
            let may_have_more = action == action::ENTRY_WITH_ARGS
                && size == rest.len()
                && (!is_last || (arguments.is_empty() && self.stretches.last().is_some_and(|s| s.is_cut)));
            if size > rest.len() || may_have_more {
                return Err(Stop::Short(2 * size + METADATA));
            }
            let is_exit = action == action::EXIT || action == action::TAIL_EXIT;
            batch.slots.extend([
                id.into(),
                if is_exit { (action == action::TAIL_EXIT).into() } else { arguments.len() as u64 },
            ]);
            batch.slots.extend(arguments.iter().map(|record| order.read::<8>(record, 1)));
            self.tsc = self.tsc.wrapping_add(delta);
            event(self.tsc, thread.classes.function(id, is_exit, batch), batch);
            return Ok(size);
        };
        let record = rest.get(..METADATA).ok_or(Stop::Short(METADATA))?;
        let mut jump = |tsc: u64, batch: &mut Batch| {
            if std::mem::replace(&mut self.tsc, tsc) > tsc && self.cpu.is_some() {
                batch.note(Note::step_back(thread.input.path(), offset));
            }
        };
        match kind {
            kind::END_OF_BUFFER => return Err(Stop::EndOfBuffer),
            kind::NEW_CPU => {
                jump(order.read::<8>(record, 3), batch);
                *shared = thread.share(*self.cpu.insert(order.read::<2>(record, 1)), batch);
            }
            kind::TSC_WRAP => jump(order.read::<8>(record, 1), batch),
            kind::WALL_TIME | kind::PID => {}
            kind::CUSTOM | kind::TYPED if self.cpu.is_some() && (kind == kind::CUSTOM || header.version >= 5) => {
                let size = order.read::<4>(record, 1) as usize;
                if size > MAX_EVENT_BYTES {
                    return Err(Stop::Garbled(format!("an event of {size} bytes is over the limit of 256 MiB")));
                }
                rest.get(METADATA + size).or(rest.get(METADATA + size - 1)).ok_or(Stop::Short(METADATA + size))?;
                let mut tsc = order.read::<8>(record, 5);
                if header.version >= 5 {
                    self.tsc = self.tsc.wrapping_add(order.read::<4>(record, 5));
                    tsc = self.tsc;
                }
                batch.slots.extend((kind == kind::TYPED).then(|| order.read::<2>(record, 9)));
                batch.slots.push(Batch::reference(at + METADATA, size));
                event(tsc, thread.classes.data(kind == kind::TYPED, batch), batch);
                return Ok(METADATA + size);
            }
            _ => return Err(Stop::Garbled(format!("a metadata record of kind {kind} cannot stand here"))),
        }
        Ok(METADATA)
    }

    /// A quarter of all noise reads as function records, so those just before a fault count only if they are likely.
    fn drop_noise(&self, batch: &mut Batch) -> u64 {
        let (count, id) = (batch.records.len(), |record: &Record| {
            batch.event(record).field("function_id").and_then(|id| id.as_u64())
        });
        let is_noise = |index: usize| {
            let own = id(&batch.records[index]);
            own.is_some_and(|own| self.thread.classes.is_unlikely(own))
                && !batch.records[..index].iter().any(|other| id(other) == own)
        };
        let noise = (0..count).rev().take(32).take_while(|&index| is_noise(index)).count();
        batch.records.truncate(count - noise);
        (noise * FUNCTION) as u64
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let (thread, Some(&stretch)) = (self.thread.clone(), self.stretches.last()) else { return false };
        let (path, left, mut bytes) =
            (thread.input.path(), stretch.end - stretch.start, std::mem::take(&mut batch.bytes));
        let wanted = left.min(self.window.max(std::mem::take(&mut self.needed)) as u64);
        let count = match thread.input.fill(stretch.start, wanted as usize, &mut bytes) {
            Ok(count) => count,
            Err(error) => {
                batch.note(Note::unreadable(path, stretch.start, left, &error));
                return false;
            }
        };
        let (mut at, mut shared, is_last) = (0, thread.share(self.cpu.unwrap_or(0), batch), count as u64 == left);
        let stop = loop {
            at += match thread.header.order {
                _ if self.cpu.is_none() => 0,
                ByteOrder::Big => self.usual_records(ByteOrder::Big, &bytes[at..count], shared, batch),
                _ => self.usual_records(ByteOrder::Little, &bytes[at..count], shared, batch),
            };
            match (at < count)
                .then(|| self.record(&bytes[..count], at, is_last, stretch.start + at as u64, &mut shared, batch))
            {
                Some(Ok(size)) => at += size,
                other => break other.and_then(Result::err),
            }
        };
        batch.bytes = bytes;
        let (offset, rest) = (stretch.start + at as u64, left - at as u64);
        let note = match stop {
            None if !is_last => None,
            Some(Stop::Short(size))
                if !is_last && (size as u64 <= rest || size < 1 << 16) && size <= 2 * MAX_EVENT_BYTES =>
            {
                self.needed = size;
                None
            }
            None | Some(Stop::Short(_) | Stop::EndOfBuffer) if stretch.is_cut => {
                Some(Some(Note::cut(path, offset, rest, "a buffer")))
            }
            None | Some(Stop::EndOfBuffer) => Some(None),
            Some(Stop::Short(_)) => {
                Some(Some(Note::garbled(path, offset, rest, "a record runs past the end of its buffer")))
            }
            Some(Stop::Garbled(reason)) => {
                let noise = self.drop_noise(batch);
                Some(Some(Note::garbled(path, offset - noise, rest + noise, reason)))
            }
        };
        batch.consumed = if note.is_some() { left } else { at as u64 };
        self.stretches.pop();
        match note {
            Some(note) => {
                self.cpu = None;
                note.into_iter().for_each(|note| batch.note(note));
            }
            None => self.stretches.push(Stretch { start: offset, ..stretch }),
        }
        !self.stretches.is_empty()
    }
}
