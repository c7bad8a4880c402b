//! Ordered jobs on several threads. Each thread in turn takes a run from the merger, works on it alone, and hands in
//! the result; a thread that finds the merger busy decodes ahead instead.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tracemill_core::{Error, Result, held};

use super::merge::{Merger, Run};
use super::threads::on_threads;
use super::{Job, Worker, lock};

/// Waking a sleeping thread costs more than most waits here last.
const SPIN: Duration = Duration::from_micros(200);

/// Results that wait for their turn.
struct Queue<T> {
    waiting: BTreeMap<u64, Result<T>>,
    next: u64,
    /// Whether some thread is handing in results.
    busy: bool,
    error: Option<Error>,
    abandoned: bool,
}

/// Releases the other threads if this one panics.
struct Watch<'a, T>(&'a Mutex<Queue<T>>, &'a Condvar);

/// Locks a mutex that is seldom held for long.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    lock_or(mutex, || false)
}

/// Locks a mutex; while that is held, calls `help` for as long as it finds work.
fn lock_or<T>(mutex: &Mutex<T>, mut help: impl FnMut() -> bool) -> MutexGuard<'_, T> {
    let mut idle_since = None;
    loop {
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
        if help() {
            idle_since = None;
        } else if idle_since.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return lock(mutex);
        } else {
            (0..16).for_each(|_| std::hint::spin_loop());
        }
    }
}

impl Job {
    /// Calls `map` on each run, on any thread and with that thread's state, then `commit` on the results in order.
    pub fn map_runs<S, T: Send>(
        self: &Arc<Self>,
        threads: usize,
        start: impl Fn() -> S + Sync,
        map: impl Fn(&mut S, Run) -> T + Sync,
        commit: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let merger = Merger::new(self);
        let (ahead, merger, commit) = (merger.ahead.clone(), Mutex::new((merger, 0u64)), Mutex::new(commit));
        let queue = Mutex::new(Queue { waiting: BTreeMap::new(), next: 0, busy: false, error: None, abandoned: false });
        let (room, threads) = (Condvar::new(), threads.min(self.threads()));
        on_threads(threads, || {
            let (mut state, mut worker, _watch) = (start(), Worker::new(), Watch(&queue, &room));
            loop {
                let mut turn = lock_or(&merger, || ahead.help(self, &mut worker));
                let Some(run) = turn.0.next(&mut worker).transpose() else { return self.stop() };
                let number = turn.1;
                turn.1 += 1;
                drop(turn);
                let result = run.map(|run| map(&mut state, run));

                let mut shared = lock(&queue);
                shared.waiting.insert(number, result);
                while !shared.busy && shared.error.is_none() {
                    let next = shared.next;
                    let Some(result) = shared.waiting.remove(&next) else { break };
                    shared.busy = true;
                    drop(shared);
                    let committed = result.and_then(|result| lock(&commit)(result));
                    shared = lock(&queue);
                    (shared.busy, shared.next, shared.error) = (false, next + 1, committed.err());
                    if threads > 1 {
                        room.notify_all();
                    }
                }
                let is_full =
                    |queue: &mut Queue<T>| queue.waiting.len() > threads && queue.error.is_none() && !queue.abandoned;
                let shared = held(room.wait_while(shared, is_full));
                if shared.error.is_some() || shared.abandoned {
                    return self.stop();
                }
            }
        });
        lock(&queue).error.take().map_or(Ok(()), Err)
    }
}

impl<T> Drop for Watch<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(self.0).abandoned = true;
            self.1.notify_all();
        }
    }
}
