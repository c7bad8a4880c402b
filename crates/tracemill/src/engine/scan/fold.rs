//! Jobs that need no merge: each thread takes segments, or whole streams, and folds their batches into its own state.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tracemill_core::{Batch, Error, ErrorKind, Note, Record, Result, Segments, StreamId, held};

use super::events::Events;
use super::job::{Job, Needs, Worker};
use super::lock::{lock, lock_briefly};
use super::threads::on_threads;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// Hands out the work, numbered.
struct Dealer {
    next_stream: usize,
    segments: Segments,
    dealt: u64,
}

/// Takes in notes in the order in which the work was dealt, whatever thread finishes first.
struct InOrder {
    outcome: Outcome,
    waiting: BTreeMap<u64, Vec<Note>>,
    next: u64,
    error: Option<Error>,
}

/// One piece of the work.
struct Share {
    number: u64,
    stream: StreamId,
    segments: Segments,
}

impl Trace {
    /// Decodes every field of every event, on all threads and in no order.
    pub(crate) fn decode_all(&self) -> Result<Outcome> {
        Ok(Job::new(self, Needs::VALUES).fold(|| (), |(), _, _| Ok(()))?.1)
    }
}

impl Job {
    /// Gives every selected event to `each`, with the state of the thread that decoded it.
    ///
    /// If the job needs order, one thread gets all of a stream, in order. If the selection needs the merge,
    /// there is only one state.
    pub fn fold<S: Send>(
        self: Arc<Self>,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &Batch, &[Record]) -> Result<()> + Sync,
    ) -> Result<(Vec<S>, Outcome)> {
        if self.trace.criteria.needs_merge() {
            let mut state = start();
            let mut events = Events::new(self);
            while let Some(event) = events.next()? {
                each(&mut state, event.batch(), std::slice::from_ref(event.record()))?;
            }
            return Ok((vec![state], events.outcome().clone()));
        }
        let dealer = Mutex::new(Dealer { next_stream: 0, segments: Box::new(std::iter::empty()), dealt: 0 });
        let in_order = Mutex::new(InOrder { outcome: self.begin()?, waiting: BTreeMap::new(), next: 0, error: None });
        let states = on_threads(self.threads(), || {
            let mut state = start();
            let mut worker = Worker::default();
            let deal = || lock_briefly(&dealer).deal(&self);
            while let Some(Share { number, stream, segments }) = deal() {
                let mut notes = Vec::new();
                let read = self
                    .drain(stream, segments, &mut worker, &mut notes, |batch| each(&mut state, batch, &batch.records));
                if !lock(&in_order).settle(&self, number, notes, read) {
                    break;
                }
            }
            state
        });
        let in_order = held(in_order.into_inner());
        if let Some(error) = in_order.error {
            return Err(error);
        }
        self.check_count(in_order.outcome.events)?;
        Ok((states, in_order.outcome))
    }

    /// Reads segments to their end, and counts their events.
    fn drain(
        &self,
        stream: StreamId,
        segments: Segments,
        worker: &mut Worker,
        notes: &mut Vec<Note>,
        mut each: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<u64> {
        let mut events = 0;
        for mut segment in segments.map(Some) {
            while let Some(batch) = self.read(stream, &mut segment, worker)? {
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
    fn deal(&mut self, job: &Job) -> Option<Share> {
        let work: Segments = loop {
            if let Some(segment) = self.segments.next() {
                break Box::new(std::iter::once(segment));
            }
            let segments = job.segments(*job.streams().get(self.next_stream)?);
            self.next_stream += 1;
            if job.needs.ordered {
                break segments;
            }
            self.segments = segments;
        };
        self.dealt += 1;
        Some(Share { number: self.dealt - 1, stream: job.streams()[self.next_stream - 1], segments: work })
    }
}

impl InOrder {
    /// Returns whether the job goes on.
    fn settle(&mut self, job: &Job, number: u64, notes: Vec<Note>, read: Result<u64>) -> bool {
        self.waiting.insert(number, notes);
        let settled = read.and_then(|events| {
            self.outcome.events += events;
            while let Some(notes) = self.waiting.remove(&self.next).filter(|_| self.error.is_none()) {
                self.next += 1;
                notes.iter().try_for_each(|note| self.outcome.record(note, job.options()))?;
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
