//! Jobs that need no merge: each thread takes segments, or whole streams, and folds their batches into its own state.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tracemill_core::{Batch, Error, ErrorKind, Note, Record, Result, Segments, held};

use super::threads::on_threads;
use super::{Events, Job, Worker, lock};
use crate::Outcome;

/// Hands out the work, numbered.
struct Dealer {
    next_lane: usize,
    segments: Segments,
    dealt: u64,
}

/// Takes in notes in the order in which the work was dealt, whatever thread finishes first.
struct Ledger {
    outcome: Outcome,
    waiting: BTreeMap<u64, Vec<Note>>,
    next: u64,
    error: Option<Error>,
}

impl Job {
    /// Gives every selected event to `each`, with the state of the thread that decoded it.
    ///
    /// If the job needs order, one thread gets all of a stream, in order. With a limit, there is only one state.
    pub fn fold<S: Send>(
        self: Arc<Self>,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &Batch, &[Record]) -> Result<()> + Sync,
    ) -> Result<(Vec<S>, Outcome)> {
        if self.trace.criteria.limit.is_some() {
            let (mut state, mut events) = (start(), Events::new(self));
            while let Some(event) = events.next()? {
                each(&mut state, event.batch(), std::slice::from_ref(event.record()))?;
            }
            return Ok((vec![state], events.outcome().clone()));
        }
        let dealer = Mutex::new(Dealer { next_lane: 0, segments: Box::new(std::iter::empty()), dealt: 0 });
        let ledger = Mutex::new(Ledger { outcome: self.begin()?, waiting: BTreeMap::new(), next: 0, error: None });
        let states = on_threads(self.threads(), || {
            let (mut state, mut worker) = (start(), Worker::new());
            let deal = || super::pipeline::lock_briefly(&dealer).deal(&self);
            while let Some((number, lane, segments)) = deal() {
                let mut notes = Vec::new();
                let read = self
                    .drain(lane, segments, &mut worker, &mut notes, |batch| each(&mut state, batch, &batch.records));
                if !lock(&ledger).settle(&self, number, notes, read) {
                    break;
                }
            }
            state
        });
        let ledger = held(ledger.into_inner());
        if let Some(error) = ledger.error {
            return Err(error);
        }
        self.check_count(ledger.outcome.events)?;
        Ok((states, ledger.outcome))
    }

    /// Reads segments to their end, and counts their events.
    fn drain(
        &self,
        lane: usize,
        segments: Segments,
        worker: &mut Worker,
        notes: &mut Vec<Note>,
        mut each: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<u64> {
        let mut events = 0;
        for mut segment in segments.map(Some) {
            while let Some(batch) = self.read(lane, &mut segment, worker)? {
                notes.extend(batch.before.iter().chain(&batch.after).cloned());
                if batch.before.iter().chain(&batch.after).any(|note| self.is_fatal(note)) {
                    return Ok(events);
                }
                events += batch.records.len() as u64;
                if !batch.is_empty() {
                    each(&batch)?;
                }
            }
        }
        Ok(events)
    }
}

impl Dealer {
    fn deal(&mut self, job: &Job) -> Option<(u64, usize, Segments)> {
        let work: Segments = loop {
            if let Some(segment) = self.segments.next() {
                break Box::new(std::iter::once(segment));
            }
            let segments = (self.next_lane < job.lanes()).then(|| job.segments(self.next_lane))?;
            self.next_lane += 1;
            if job.needs.ordered {
                break segments;
            }
            self.segments = segments;
        };
        self.dealt += 1;
        Some((self.dealt - 1, self.next_lane - 1, work))
    }
}

impl Ledger {
    /// Returns whether the job goes on.
    fn settle(&mut self, job: &Job, number: u64, notes: Vec<Note>, read: Result<u64>) -> bool {
        self.waiting.insert(number, notes);
        let settled = read.and_then(|events| {
            self.outcome.events += events;
            while let Some(notes) = self.waiting.remove(&self.next).filter(|_| self.error.is_none()) {
                self.next += 1;
                notes.iter().try_for_each(|note| self.outcome.record(note, &job.options))?;
            }
            Ok(())
        });
        if let Err(error) = settled {
            job.stop();
            self.error = self.error.take().filter(|first| first.kind() != ErrorKind::Cancelled).or(Some(error));
        }
        self.error.is_none()
    }
}
