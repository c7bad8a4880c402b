//! Ordered jobs on several threads. Each thread in turn takes a run from the merger, works on it alone, and hands in
//! the result; a thread that finds the merger busy decodes ahead instead.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};

use tracemill_core::{Error, Result, held};

use super::job::{Job, Worker};
use super::lock::{lock, lock_or};
use super::merge::Merger;
use super::run::Run;
use super::threads::on_threads;

/// The merger, and how many runs it has given.
struct Turn {
    merger: Merger,
    runs: u64,
}

/// What came of one run.
struct Mapped<T> {
    result: T,
    events: usize,
}

/// Results that wait for their turn.
struct Queue<T> {
    state: Mutex<QueueState<T>>,
    /// Signalled when a result leaves, or a thread panics.
    changed: Condvar,
    threads: usize,
}

struct QueueState<T> {
    /// By the number of their run.
    waiting: BTreeMap<u64, Result<Mapped<T>>>,
    next: u64,
    /// How many events the committed results had.
    events: u64,
    /// Whether some thread is committing results.
    is_busy: bool,
    /// The first error in the order of the runs. Nothing is committed after it.
    error: Option<Error>,
    /// Whether a thread has panicked.
    is_abandoned: bool,
}

/// Releases the other threads if this one panics.
struct Watch<'a, T>(&'a Queue<T>);

impl Job {
    /// Calls `map` on each run, on any thread and with that thread's state, then `commit` on the results in order.
    pub fn map_runs<S, T: Send>(
        self: &Arc<Self>,
        threads: usize,
        start: impl Fn() -> S + Sync,
        map: impl Fn(&mut S, Run) -> T + Sync,
        commit: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let threads = threads.min(self.threads());
        let merger = Merger::new(self);
        let ahead = merger.ahead.clone();
        let turn = Mutex::new(Turn { merger, runs: 0 });
        let commit = Mutex::new(commit);
        let queue = Queue::new(threads);
        on_threads(threads, || {
            let mut state = start();
            let mut worker = Worker::default();
            let _watch = Watch(&queue);
            loop {
                let mut turn = lock_or(&turn, || ahead.help(self, &mut worker));
                let Some(run) = turn.merger.next(&mut worker).transpose() else { break };
                let number = turn.runs;
                turn.runs += 1;
                drop(turn);
                let mapped = run.map(|run| Mapped { events: run.len(), result: map(&mut state, run) });
                if !queue.hand_in(number, mapped, |result| lock(&commit)(result)) {
                    break;
                }
            }
            self.stop();
        });
        let queue = held(queue.state.into_inner());
        match queue.error {
            Some(error) => Err(error),
            None => self.check_count(queue.events),
        }
    }
}

impl<T> Queue<T> {
    fn new(threads: usize) -> Self {
        let state = QueueState {
            waiting: BTreeMap::new(),
            next: 0,
            events: 0,
            is_busy: false,
            error: None,
            is_abandoned: false,
        };
        Self { state: Mutex::new(state), changed: Condvar::new(), threads }
    }

    /// Adds a result, commits all whose turn has come, and waits while too many are left. Returns whether to go on.
    fn hand_in(&self, number: u64, mapped: Result<Mapped<T>>, commit: impl Fn(T) -> Result<()>) -> bool {
        let mut state = lock(&self.state);
        state.waiting.insert(number, mapped);
        while !state.is_busy && state.error.is_none() {
            let next = state.next;
            let Some(mapped) = state.waiting.remove(&next) else { break };
            state.is_busy = true;
            drop(state);
            let committed = mapped.and_then(|mapped| commit(mapped.result).map(|()| mapped.events));
            state = lock(&self.state);
            state.is_busy = false;
            state.next += 1;
            match committed {
                Ok(events) => state.events += events as u64,
                Err(error) => state.error = Some(error),
            }
            if self.threads > 1 {
                self.changed.notify_all();
            }
        }
        let state = held(self.changed.wait_while(state, |state| state.waiting.len() > self.threads && state.goes_on()));
        state.goes_on()
    }
}

impl<T> QueueState<T> {
    fn goes_on(&self) -> bool {
        self.error.is_none() && !self.is_abandoned
    }
}

impl<T> Drop for Watch<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.0.state).is_abandoned = true;
            self.0.changed.notify_all();
        }
    }
}
