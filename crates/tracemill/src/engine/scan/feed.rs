//! One stream's batches, in order, of which idle threads decode the next few ahead of the merge.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use tracemill_core::{Position, Result, Segment, Segments, StreamId};

use super::bookmark::EventPlace;
use super::job::{Job, Worker};
use super::loan::Loan;
use super::lock::{lock, lock_briefly};

/// Further segments are read ahead only if there are at most this many streams.
const FEW_LANES: usize = 16;

pub struct Feed {
    pub stream: StreamId,
    segments: Segments,
    /// The segments that are cut and not yet read to their end, in order.
    slots: VecDeque<Arc<Slot>>,
    /// How many slots to keep.
    depth: usize,
    /// Of the first event that it has not given.
    pub next_place: EventPlace,
    /// Until it has come to a bookmark's event: how many events are before that.
    to_pass: Option<u64>,
}

/// The slots whose next batch an idle thread could decode.
pub struct ReadAhead {
    wanted: Mutex<VecDeque<Weak<Slot>>>,
    /// Past this many the oldest are forgotten, for the merge reads those itself.
    most: usize,
}

struct Slot {
    stream: StreamId,
    state: Mutex<SlotState>,
}

struct SlotState {
    /// `None` once it has given its last batch.
    segment: Option<Box<dyn Segment>>,
    /// What reading ahead gave. It comes before all else of the segment.
    ready: Option<Result<Loan>>,
    /// The segment's start, until its first batch is given.
    start: Option<Position>,
}

impl Feed {
    pub fn new(job: &Job, stream: StreamId) -> Self {
        let lanes = job.streams().len();
        let place = job.needs.from.as_ref().map(|bookmark| bookmark.0[stream.index()]);
        Self {
            stream,
            segments: job.segments(stream),
            slots: VecDeque::new(),
            depth: if lanes <= FEW_LANES { job.threads().min(FEW_LANES / lanes + 1) } else { 1 },
            next_place: EventPlace { from: place.map_or(Position::START, |place| place.from), passed: 0 },
            to_pass: place.map(|place| place.passed),
        }
    }

    /// Keeps enough segments cut for the other threads to work on.
    pub fn cut_ahead(&mut self, ahead: &ReadAhead) {
        while self.slots.len() < self.depth {
            let Some(segment) = self.segments.next() else { break };
            let state = Mutex::new(SlotState { start: segment.start(), segment: Some(segment), ready: None });
            let slot = Arc::new(Slot { stream: self.stream, state });
            ahead.want(&slot);
            self.slots.push_back(slot);
        }
    }

    /// The next batch, which may have no events, or `None` at the end of the stream.
    pub fn next(&mut self, job: &Job, ahead: &ReadAhead, worker: &mut Worker) -> Result<Option<Loan>> {
        loop {
            self.cut_ahead(ahead);
            let Some(slot) = self.slots.front() else { return Ok(None) };
            let mut state = lock_briefly(&slot.state);
            let batch = match state.ready.take() {
                Some(ready) => Some(ready?),
                None => job.read(self.stream, &mut state.segment, worker)?,
            };
            let goes_on = state.segment.is_some();
            if let Some(from) = state.start.take() {
                self.next_place = EventPlace { from, passed: 0 };
            }
            drop(state);
            if goes_on {
                ahead.want(slot);
            } else {
                self.slots.pop_front();
            }
            let Some(mut batch) = batch else { continue };
            self.next_place.passed += batch.records.len() as u64;
            if self.to_pass.is_none() || self.pass_to_bookmark(job, &mut batch) {
                return Ok(Some(batch));
            }
        }
    }

    /// Drops what a batch has before the bookmark. Returns whether anything is left.
    fn pass_to_bookmark(&mut self, job: &Job, batch: &mut Loan) -> bool {
        let to_pass = self.to_pass.unwrap_or(0);
        let passed = batch.records.len().min(to_pass as usize);
        job.excuse(passed);
        batch.records.drain(..passed);
        batch.before.clear();
        batch.peaks.clear();
        if passed > 0 {
            batch.held_until = 0;
        }
        self.to_pass = batch.records.is_empty().then_some(to_pass - passed as u64);
        self.to_pass.is_none()
    }
}

impl ReadAhead {
    pub fn new(lanes: usize) -> Self {
        Self { wanted: Mutex::default(), most: lanes + 2 * FEW_LANES }
    }

    /// Decodes one batch ahead. Returns whether any was wanted.
    pub fn help(&self, job: &Job, worker: &mut Worker) -> bool {
        let Some(slot) = lock(&self.wanted).pop_front() else { return false };
        if let Some(slot) = slot.upgrade()
            && let Ok(mut state) = slot.state.try_lock()
            && state.ready.is_none()
        {
            state.ready = job.read(slot.stream, &mut state.segment, worker).transpose();
        }
        true
    }

    fn want(&self, slot: &Arc<Slot>) {
        let mut wanted = lock(&self.wanted);
        wanted.push_back(Arc::downgrade(slot));
        if wanted.len() > self.most {
            wanted.pop_front();
        }
    }
}
