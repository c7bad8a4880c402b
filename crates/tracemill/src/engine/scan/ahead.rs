//! A job that runs on a thread of its own, a little ahead of whoever takes its results.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use tracemill_core::{Error, Result};

/// Dropping it waits for the thread, which holds the trace and so its temporary files. Stop the job first.
pub struct Ahead<T>(Option<(Receiver<T>, JoinHandle<Result<()>>)>);

impl<T: Send + 'static> Ahead<T> {
    /// Starts `produce`, which passes its results to the function that it is given. At most `room` of them wait.
    pub fn start(
        room: usize,
        produce: impl FnOnce(&(dyn Fn(T) -> Result<()> + Sync)) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (sender, results) = sync_channel(room);
        let work = move || produce(&|result| sender.send(result).map_err(|_| Error::cancelled()));
        Ok(Self(Some((results, std::thread::Builder::new().spawn(work)?))))
    }

    pub fn next(&mut self) -> Result<Option<T>> {
        if let Some(result) = self.0.as_ref().and_then(|(results, _)| results.recv().ok()) {
            return Ok(Some(result));
        }
        let Some((_, thread)) = self.0.take() else { return Ok(None) };
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| None)
    }
}

impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        if let Some((results, thread)) = self.0.take() {
            drop(results);
            let _ = thread.join();
        }
    }
}
