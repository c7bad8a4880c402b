//! Jobs that need each stream in order, but no merge. Threads decode segments side by side and take turns at handing
//! them in, so a batch is used by the thread that decoded it, and the order is the same in every run.

use std::sync::{Arc, Condvar, Mutex};

use tracemill_core::{Batch, Error, Result};

use super::pipeline::lock_briefly;
use super::{Job, Loan, Worker, lock};
use crate::Outcome;

/// How much of a segment a thread decodes before its turn.
const AHEAD_BYTES: usize = 4 << 20;
/// More threads than this would only wait for their turn.
const MOST_THREADS: usize = 8;

/// Where the segments are handed in.
struct Desk<F> {
    each: F,
    outcome: Outcome,
    /// The number of the segment whose turn it is.
    next: u64,
    error: Option<Error>,
}

/// Releases the other threads if this one panics.
struct Watch<'a, F>(&'a Mutex<Desk<F>>, &'a Condvar);

impl Job {
    /// Gives `each` all batches, one stream after another. It knows no limit, for that counts merged events.
    pub fn sweep(self: Arc<Self>, each: impl FnMut(&Batch) -> Result<()> + Send) -> Result<Outcome> {
        let segments = (0..self.lanes()).flat_map(|lane| self.segments(lane).map(move |segment| (lane, segment)));
        let (dealer, turn) = (Mutex::new(segments.zip(0..)), Condvar::new());
        let desk = Mutex::new(Desk { each, outcome: self.begin()?, next: 0, error: None });
        Self::on_threads(self.threads().min(MOST_THREADS), || {
            let (mut worker, _watch) = (Worker::new(), Watch(&desk, &turn));
            let deal = || lock_briefly(&dealer).next();
            while let Some(((lane, segment), number)) = deal() {
                let (mut segment, mut ahead, mut weight) = (Some(segment), Vec::new(), 0);
                let mut batches = std::iter::from_fn(|| self.read(lane, &mut segment, &mut worker).transpose());
                while weight < AHEAD_BYTES
                    && let Some(batch) = batches.next()
                {
                    weight += batch.as_ref().map_or(AHEAD_BYTES, |batch| batch.weight());
                    ahead.push(batch);
                }
                let waited = turn.wait_while(lock_briefly(&desk), |desk| desk.next != number && desk.error.is_none());
                let mut desk = waited.unwrap_or_else(|error| error.into_inner());
                if desk.error.is_some() {
                    return;
                }
                desk.error = ahead.into_iter().chain(batches).try_for_each(|batch| desk.take(&self, &batch?)).err();
                desk.next += 1;
                turn.notify_all();
            }
        });
        let desk = desk.into_inner().unwrap_or_else(|error| error.into_inner());
        desk.error.map_or(Ok(desk.outcome), Err)
    }
}

impl<F: FnMut(&Batch) -> Result<()>> Desk<F> {
    fn take(&mut self, job: &Job, batch: &Loan) -> Result<()> {
        batch.before.iter().chain(&batch.after).try_for_each(|note| self.outcome.record(note, &job.options))?;
        self.outcome.events += batch.records.len() as u64;
        (self.each)(batch)
    }
}

impl<F> Drop for Watch<'_, F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(self.0).error = Some(Error::cancelled());
            self.1.notify_all();
        }
    }
}
