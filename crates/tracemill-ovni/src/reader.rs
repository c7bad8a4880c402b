//! Decodes a thread's events. Unsorted regions are sorted as they are read; the file is never changed.

use std::io;
use std::sync::Arc;

use tracemill_core::{
    Batch, ByteOrder, Input, Mark, Note, Record, Scan, Segment, Segments, Sorter, Stream, StreamInfo, Window,
};

use crate::classes::{Classes, Recent};
use crate::frames::{self, HEAD, MAX_STEP};
use crate::layout::ThreadFile;

/// The event that opens an unsorted region, with its first byte.
const UNSORTED: &[u8] = b"\0OU[";
/// Events are small and their records are not, so a smaller window keeps a batch in the cache.
const MAX_WINDOW: usize = 32 << 10;

pub struct Thread {
    pub info: Arc<StreamInfo>,
    pub input: Arc<Input>,
    /// The offset of the first event.
    pub start: u64,
    pub order: ByteOrder,
    pub classes: Arc<Classes>,
    pub found: ThreadFile,
}

/// Reads events in the order of the file.
struct Plain {
    thread: Arc<Thread>,
    scan: Arc<Scan>,
    offset: u64,
    last: Option<u64>,
    /// The next window's size, if an event needs more than the usual.
    needed: usize,
    /// Whether the event at `offset` has been judged sound, though its time is odd.
    cleared: bool,
    /// Whether the file has unsorted regions, in which the clock may step back.
    has_regions: bool,
    recent: Recent,
}

struct Reader {
    plain: Plain,
    /// `None` until the file has been searched for unsorted regions.
    sorting: Option<Option<Sorting>>,
}

struct Sorting {
    sorter: Sorter,
    /// For each window to go, last first: the earliest time in any after it.
    bounds: Vec<Option<u64>>,
    window: Batch,
}

/// The times that may follow `last`: from `back` before it, over `span`.
struct Steps {
    last: u64,
    back: u64,
    span: u64,
}

impl Steps {
    const ANY: Self = Self { last: 0, back: 0, span: u64::MAX };
}

impl Stream for Thread {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        Box::new(std::iter::once(Box::new(Reader { plain: Plain::new(self, scan), sorting: None }) as Box<dyn Segment>))
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let (input, offset) = (self.plain.thread.input.clone(), self.plain.offset);
        self.fill(batch).unwrap_or_else(|error| {
            batch.note(Note::unreadable(input.path(), offset, input.size().saturating_sub(offset), &error));
            false
        })
    }
}

impl Reader {
    fn fill(&mut self, batch: &mut Batch) -> io::Result<bool> {
        let plain = &mut self.plain;
        if self.sorting.is_none() {
            plain.has_regions = plain.scan.sorted && plain.finds_regions()?;
            self.sorting = Some(plain.has_regions.then(|| Sorting::new(plain, batch)).transpose()?);
        }
        let Some(Some(Sorting { sorter, bounds, window })) = &mut self.sorting else { return plain.read(batch, true) };
        batch.bytes.clear();
        let mut goes_on = true;
        while goes_on && batch.bytes.len() < plain.scan.window / 2 && batch.before.len() < 1000 {
            if sorter.pop(&mut batch.bytes)? {
                continue;
            }
            let Some(bound) = bounds.pop() else {
                goes_on = false;
                break;
            };
            window.clear();
            plain.read(window, true)?;
            let mut rest = &window.bytes[..];
            for record in &window.records {
                let event = rest.split_off(..frames::extent(plain.thread.order, rest).map_or(0, |(_, end)| end));
                sorter.push((record.cycles, 0), event.unwrap_or_default());
            }
            batch.before.extend(window.before.drain(..).chain(window.after.drain(..)));
            batch.consumed += window.consumed;
            if let Err(error) = sorter.release(bound) {
                batch.note(Sorter::failure(plain.thread.input.path(), plain.offset, &error));
                goes_on = false;
            }
        }
        let count = batch.bytes.len();
        batch.bytes.resize(count + Input::SLACK, 0);
        plain.thread.decode(batch, count, &mut plain.recent, plain.scan.values, Steps::ANY);
        Ok(goes_on)
    }
}

impl Sorting {
    /// Makes a first pass for the earliest time in each window.
    fn new(plain: &Plain, like: &Batch) -> io::Result<Self> {
        let (mut first, mut earliest) = (Plain::new(plain.thread.clone(), plain.scan.clone()), Vec::new());
        let mut window = Batch::new(like.catalog.clone(), like.stream.clone());
        first.has_regions = true;
        loop {
            window.clear();
            let goes_on = first.read(&mut window, false)?;
            earliest.push(window.records.iter().map(|record| record.cycles).min().unwrap_or(u64::MAX));
            if !goes_on {
                return Ok(Self {
                    sorter: Sorter::new(64 * plain.scan.window),
                    bounds: Sorter::bounds(earliest),
                    window,
                });
            }
        }
    }
}

impl Plain {
    fn new(thread: Arc<Thread>, scan: Arc<Scan>) -> Self {
        let offset = scan.mark(thread.input.path(), 0).position.max(thread.start);
        Self {
            thread,
            scan,
            offset,
            last: None,
            needed: 0,
            cleared: false,
            has_regions: false,
            recent: Recent::default(),
        }
    }

    fn finds_regions(&self) -> io::Result<bool> {
        Ok(Window::new(self.thread.input.clone(), 0).find(self.thread.start, UNSORTED)?.is_some())
    }

    /// Decodes one window, whose events start its bytes. With `marks`, a growing file will resume after them.
    fn read(&mut self, batch: &mut Batch, marks: bool) -> io::Result<bool> {
        let (thread, start) = (self.thread.clone(), self.offset);
        let (input, order, path) = (&thread.input, thread.order, thread.input.path());
        let count = input.fill(
            start,
            self.scan.window.min(MAX_WINDOW).max(std::mem::take(&mut self.needed)),
            &mut batch.bytes,
        )?;
        let first = batch.bytes[..count].get(4..HEAD).map(|clock| order.read::<8>(clock, 0));
        let last = if std::mem::take(&mut self.cleared) { first } else { self.last }.unwrap_or(1 << 63);
        let (back, span) = if self.has_regions { (MAX_STEP, 2 * MAX_STEP) } else { (0, MAX_STEP) };
        let at = thread.decode(batch, count, &mut self.recent, self.scan.values, Steps { last, back, span });
        self.last = batch.records.last().map(|record| record.cycles).or(self.last);
        self.offset += at as u64;
        let (rest, left) = (&batch.bytes[at..count], input.size().saturating_sub(self.offset));
        let size =
            frames::extent(order, rest).filter(|_| rest.len() < 4 || rest[1..4] != [0; 3]).map(|(_, end)| end as u64);
        let clock = rest.get(4..HEAD).map_or(0, |clock| order.read::<8>(clock, 0));
        let is_near = self.last.is_some_and(|last| last.abs_diff(clock) <= MAX_STEP);
        match size {
            _ if rest.is_empty() => {}
            _ if rest.len() < HEAD + 4 && (rest.len() as u64) < left => {}
            Some(size) if size > left && self.scan.is_growing() => return Ok(self.stop(marks)),
            Some(size) if size <= left && size > rest.len() as u64 => self.needed = size as usize,
            Some(size)
                if size <= left
                    && (is_near
                        || frames::is_sound(input, order, self.offset)?
                        || (self.offset == thread.start && frames::is_code(&rest[1..4]) && clock < 1 << 61)) =>
            {
                self.cleared = true;
                if self.last.is_some_and(|last| clock < last) {
                    // A job that needs no order has not looked for regions yet.
                    self.has_regions = self.has_regions || (!self.scan.sorted && self.finds_regions()?);
                    batch.after.extend((!self.has_regions).then(|| Note::step_back(path, self.offset)));
                }
            }
            _ => {
                let (note, next) =
                    frames::skip(input, order, self.offset, self.last, size.is_some_and(|size| size > left))?;
                batch.note(note);
                (self.offset, self.cleared) = (next, true);
            }
        }
        batch.consumed = self.offset - start;
        Ok(self.offset < input.size() || self.stop(marks))
    }

    fn stop(&self, marks: bool) -> bool {
        if marks {
            self.scan.set_mark(self.thread.input.path(), 0, Mark::at(self.offset));
        }
        false
    }
}

impl Thread {
    /// Decodes whole events from the first `count` of a batch's bytes while their times fit, and gives their length.
    #[inline(never)]
    fn decode(&self, batch: &mut Batch, count: usize, recent: &mut Recent, values: bool, steps: Steps) -> usize {
        batch.base = self.info.clock.as_ref().map_or(0, |clock| clock.scale().base);
        let host = batch.extra.store(self.found.loom.as_bytes());
        batch.slots.extend([host, self.found.pid, self.found.tid]);
        match (self.order, values) {
            (ByteOrder::Little, true) => self.events(ByteOrder::Little, batch, count, recent, true, steps),
            (ByteOrder::Little, false) => self.events(ByteOrder::Little, batch, count, recent, false, steps),
            (order, _) => self.events(order, batch, count, recent, values, steps),
        }
    }

    #[inline(always)]
    fn events(
        &self,
        order: ByteOrder,
        batch: &mut Batch,
        count: usize,
        recent: &mut Recent,
        values: bool,
        Steps { mut last, back, span }: Steps,
    ) -> usize {
        batch.records.reserve(count / HEAD);
        let (bytes, mut records, mut at) = (std::mem::take(&mut batch.bytes), std::mem::take(&mut batch.records), 0);
        while let Some(head) = bytes.get(at..).and_then(<[u8]>::first_chunk::<{ HEAD + 4 }>)
            && let Some((payload, end)) = frames::extent(order, head)
            && at + end <= count
        {
            let (key, cycles) = (ByteOrder::Little.read::<4>(head, 0) as u32, order.read::<8>(head, 4));
            if key >> 8 == 0 || cycles.wrapping_sub(last).wrapping_add(back) > span {
                break;
            }
            let (class, fields) = recent.get(key, end - payload, &self.classes, batch);
            let slot = if values { batch.slots.len() as u32 } else { 0 };
            if values {
                batch.slots.push(Batch::reference(at + payload, end - payload));
                if !fields.is_empty() {
                    crate::classes::read_fields(fields, order, &bytes[..at + end], at + payload, &mut batch.slots);
                }
            }
            assert!(records.len() < records.capacity(), "there is room for the most events that fit");
            records.push(Record { nanos: cycles, cycles, class, slot, shared: 0 });
            (at, last) = (at + end, cycles);
        }
        (batch.bytes, batch.records) = (bytes, records);
        at
    }
}
