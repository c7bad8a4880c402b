//! Reads a thread's events. Unsorted regions are sorted as they are read; the file is never changed.
//!
//! An event leaves in a batch only after what follows it has been looked at, since damage there may reach back into
//! it. So the events that are delivered do not depend on where windows end.

use std::io;
use std::sync::Arc;

use tracemill_core::{Batch, Input, Note, Position, Scan, Segment, Sorter, Window};

use crate::classes::Recent;
use crate::frames::{self, Head, JUMBO_HEAD};
use crate::salvage::Salvager;
use crate::thread::{Thread, Trust};

/// The event that opens an unsorted region, with its first byte.
const UNSORTED: &[u8] = b"\0OU[";
/// Events are small and their records are not, so a smaller window keeps a batch in the cache.
const MAX_WINDOW: usize = 32 << 10;
/// Once a clock has stepped back, further steps of up to this many nanoseconds stay in the hot loop.
const JITTER: u64 = 1 << 24;

pub struct Reader {
    plain: Plain,
    /// Set on the first read, if the job needs order and the file has unsorted regions.
    sorting: Option<Sorting>,
    has_begun: bool,
}

/// Reads events in the order of the file.
struct Plain {
    thread: Arc<Thread>,
    scan: Arc<Scan>,
    salvager: Salvager,
    recent: Recent,
    offset: u64,
    /// The time of the event before `offset`.
    last: Option<u64>,
    /// The size of the event at `offset`, if that has been found sound already.
    accepted: Option<usize>,
    /// Whether a step back of the clock needs no word: one has been reported, or the file has unsorted regions.
    expects_steps_back: bool,
}

struct Sorting {
    sorter: Sorter,
    /// For each window to go, last first: the earliest time in any after it.
    bounds: Vec<Option<u64>>,
    window: Batch,
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let offset = self.plain.offset;
        self.fill(batch).unwrap_or_else(|error| {
            let input = &self.plain.thread.input;
            batch.note(Note::unreadable(input.path(), offset, input.size().saturating_sub(offset), &error));
            false
        })
    }
}

impl Reader {
    pub fn new(thread: Arc<Thread>, scan: Arc<Scan>) -> Self {
        Self { plain: Plain::new(thread, scan), sorting: None, has_begun: false }
    }

    fn fill(&mut self, batch: &mut Batch) -> io::Result<bool> {
        let plain = &mut self.plain;
        if !self.has_begun && plain.scan.sorted && plain.has_regions()? {
            plain.expects_steps_back = true;
            self.sorting = Some(Sorting::new(plain, batch)?);
        }
        self.has_begun = true;
        let goes_on = match &mut self.sorting {
            Some(sorting) => sorting.read(plain, batch)?,
            None => plain.read(batch)?,
        };
        if !goes_on {
            plain.scan.reach(&plain.thread.input, 0, Position::at(plain.offset));
        }
        Ok(goes_on)
    }
}

impl Sorting {
    /// Makes a first pass for the earliest time in each window.
    fn new(plain: &Plain, like: &Batch) -> io::Result<Self> {
        let mut first = Plain::new(plain.thread.clone(), plain.scan.clone());
        first.expects_steps_back = true;
        let mut window = Batch::new(like.catalog.clone(), like.stream.clone());
        let mut earliest = Vec::new();
        let mut goes_on = true;
        while goes_on {
            window.clear();
            goes_on = first.read(&mut window)?;
            earliest.push(window.records.iter().map(|record| record.cycles).min().unwrap_or(u64::MAX));
        }
        Ok(Self { sorter: Sorter::new(64 * plain.scan.window), bounds: Sorter::bounds(earliest), window })
    }

    /// Decodes the next events by time. Returns whether more may follow.
    fn read(&mut self, plain: &mut Plain, batch: &mut Batch) -> io::Result<bool> {
        batch.bytes.clear();
        let mut goes_on = true;
        while goes_on && batch.bytes.len() <= plain.scan.window / 2 && batch.before.len() < 1000 {
            if !self.sorter.pop(&mut batch.bytes)? {
                goes_on = self.feed(plain, batch)?;
            }
        }
        let count = batch.bytes.len();
        batch.bytes.resize(count + Input::SLACK, 0);
        plain.thread.prepare(batch);
        plain.thread.decode(batch, 0..count, &mut plain.recent, plain.scan.values, Trust::ALL);
        Ok(goes_on)
    }

    /// Gives the sorter the next window, if there is one, and `batch` its notes.
    fn feed(&mut self, plain: &mut Plain, batch: &mut Batch) -> io::Result<bool> {
        let Some(bound) = self.bounds.pop() else { return Ok(false) };
        let window = &mut self.window;
        window.clear();
        plain.read(window)?;
        let mut rest = &window.bytes[..];
        for record in &window.records {
            let event = rest.split_off(..frames::extent(plain.thread.order, rest).map_or(0, |(_, end)| end));
            self.sorter.push((record.cycles, 0), event.unwrap_or_default());
        }
        batch.before.append(&mut window.before);
        batch.before.append(&mut window.after);
        batch.consumed += window.consumed;
        if let Err(error) = self.sorter.release(bound) {
            batch.note(Sorter::failure(plain.thread.input.path(), plain.offset, &error));
            return Ok(false);
        }
        Ok(true)
    }
}

impl Plain {
    fn new(thread: Arc<Thread>, scan: Arc<Scan>) -> Self {
        Self {
            offset: scan.resume_from(&thread.input, 0).offset.max(thread.start),
            salvager: Salvager::new(&thread.input, thread.order),
            thread,
            scan,
            recent: Recent::default(),
            last: None,
            accepted: None,
            expects_steps_back: false,
        }
    }

    fn has_regions(&self) -> io::Result<bool> {
        Ok(Window::new(self.thread.input.clone(), 0).find(self.thread.start, UNSORTED)?.is_some())
    }

    /// Decodes one window, whose events start its bytes and have nothing between them. Returns whether more may follow.
    fn read(&mut self, batch: &mut Batch) -> io::Result<bool> {
        let start = self.offset;
        let goes_on = self.read_window(batch)?;
        batch.consumed = self.offset - start;
        Ok(goes_on && self.offset < self.thread.input.size())
    }

    fn read_window(&mut self, batch: &mut Batch) -> io::Result<bool> {
        let thread = self.thread.clone();
        let start = self.offset;
        let wanted = self.scan.window.min(MAX_WINDOW).max(self.accepted.unwrap_or(0));
        // The further bytes show the head that follows the window's last event.
        let count = thread.input.fill(start, wanted + JUMBO_HEAD, &mut batch.bytes)?;
        let limit = count.min(wanted);
        thread.prepare(batch);
        let mut at = 0;
        while at < count {
            let Some(head) = self.accept(&batch.bytes[at..count])? else { return self.skip(batch, start) };
            self.accepted = Some(head.size);
            if !self.expects_steps_back && self.last.is_some_and(|last| head.clock < last) {
                self.expects_steps_back = true;
                // A job that needs order has looked for regions already, and found none.
                if self.scan.sorted || !self.has_regions()? {
                    batch.after.push(Note::step_back(thread.input.path(), self.offset));
                    break;
                }
            }
            if at + head.size > limit {
                break;
            }
            // Zeros that begin inside a clock take at least half of its value, which must not pass for jitter.
            let step_back = if self.expects_steps_back { JITTER.min(head.clock / 4) } else { 0 };
            let trust = Trust { before: at + 1, step_back };
            // The hot loop would take a step from the top of the clock's range to its bottom for a step forward.
            let end = if head.clock > i64::MAX as u64 { at + head.size } else { limit };
            at = thread.decode(batch, at..end, &mut self.recent, self.scan.values, trust);
            self.offset = start + at as u64;
            self.last = batch.records.last().map(|record| record.cycles);
            self.accepted = None;
        }
        Ok(true)
    }

    /// The head of the event at `offset`, whose first bytes these are, if an event stands there.
    fn accept(&mut self, bytes: &[u8]) -> io::Result<Option<Head>> {
        let left = self.thread.input.size() - self.offset;
        let Some(head) = Head::parse(self.thread.order, bytes).filter(|head| head.size as u64 <= left) else {
            return Ok(None);
        };
        let is_event = self.accepted.is_some()
            || head.is_ordinary(self.last)
            || self.salvager.is_event(self.offset, head, self.last)?;
        Ok(is_event.then_some(head))
    }

    /// Moves past what is no event, and says so. `start` is the offset of the batch's bytes. Returns whether reading
    /// can go on.
    #[cold]
    fn skip(&mut self, batch: &mut Batch, start: u64) -> io::Result<bool> {
        if self.scan.is_growing() && self.salvager.is_cut(self.offset)? {
            return Ok(false);
        }
        let previous = self.last_event_start(batch).map(|at| start + at as u64);
        let gap = self.salvager.gap(self.offset, previous, self.last)?;
        if self.scan.is_growing() && gap.resume.is_none() {
            // What is written next may show where to resume.
            return Ok(false);
        }
        if gap.takes_previous {
            batch.records.pop();
            self.last = batch.records.last().map(|record| record.cycles);
        }
        batch.note(gap.note);
        self.offset = gap.resume.unwrap_or(self.thread.input.size());
        // Its size is not known yet. The next window learns it.
        self.accepted = Some(0);
        Ok(true)
    }

    /// Where in its bytes the batch's last event starts.
    fn last_event_start(&self, batch: &Batch) -> Option<usize> {
        let mut at = 0;
        for _ in 0..batch.records.len().checked_sub(1)? {
            at += frames::extent(self.thread.order, &batch.bytes[at..])?.1;
        }
        Some(at)
    }
}
