//! One stream's batches, in order, of which idle threads decode the next few ahead of the merge.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use tracemill_core::{Result, Segment, Segments};

use super::pipeline::lock_briefly;
use super::{Job, Loan, Worker, lock};

/// Further segments are read ahead only if there are at most this many streams.
const FEW_LANES: usize = 16;

pub struct Feed {
    lane: usize,
    segments: Segments,
    /// The segments that are cut and not yet read to their end, in order.
    slots: VecDeque<Arc<Slot>>,
    /// How many slots to keep.
    depth: usize,
}

/// The slots whose next batch an idle thread could decode.
pub struct ReadAhead {
    wanted: Mutex<VecDeque<Weak<Slot>>>,
    /// Past this many the oldest are forgotten, for the merge reads those itself.
    most: usize,
}

struct Slot {
    lane: usize,
    state: Mutex<SlotState>,
}

struct SlotState {
    /// `None` once it has given its last batch.
    segment: Option<Box<dyn Segment>>,
    /// What reading ahead gave. It comes before all else of the segment.
    ready: Option<Result<Loan>>,
}

impl Feed {
    pub fn new(job: &Job, lane: usize) -> Self {
        let depth = if job.lanes() <= FEW_LANES { job.threads().min(FEW_LANES / job.lanes() + 1) } else { 1 };
        Self { lane, segments: job.segments(lane), slots: VecDeque::new(), depth }
    }

    /// Keeps enough segments cut for the other threads to work on.
    pub fn cut_ahead(&mut self, ahead: &ReadAhead) {
        while self.slots.len() < self.depth {
            let Some(segment) = self.segments.next() else { break };
            let state = Mutex::new(SlotState { segment: Some(segment), ready: None });
            let slot = Arc::new(Slot { lane: self.lane, state });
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
                None => job.read(self.lane, &mut state.segment, worker)?,
            };
            let goes_on = state.segment.is_some();
            drop(state);
            if goes_on {
                ahead.want(slot);
            } else {
                self.slots.pop_front();
            }
            if batch.is_some() {
                return Ok(batch);
            }
        }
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
            state.ready = job.read(slot.lane, &mut state.segment, worker).transpose();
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
