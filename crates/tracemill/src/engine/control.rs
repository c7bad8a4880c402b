//! Watching and stopping one job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A handle by which another thread watches or cancels a job, and leaves the other jobs on the same trace alone.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
/// use tracemill::{ErrorKind, JobControl, Trace};
///
/// let trace = Trace::open("examples/shop")?;
/// let control = JobControl::new();
/// trace.controlled_by(&control).check()?;
/// assert!(control.bytes_read() > 0 && control.bytes_read() <= control.bytes());
///
/// control.cancel();
/// assert_eq!(trace.controlled_by(&control).check().unwrap_err().kind(), ErrorKind::Cancelled);
/// assert!(trace.check().is_ok());
/// # Ok::<(), tracemill::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct JobControl(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: AtomicBool,
    bytes_read: AtomicU64,
    bytes: AtomicU64,
}

impl JobControl {
    /// A handle that no job has yet. See [`Trace::controlled_by`](crate::Trace::controlled_by).
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the job stop soon, with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }

    /// How much the job has read. It starts over if the job reads the trace again, as a report does.
    pub fn bytes_read(&self) -> u64 {
        self.0.bytes_read.load(Ordering::Relaxed)
    }

    /// How much there is to read; zero until the job has read something. A selection may spare some of it.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn report(&self, bytes_read: u64, bytes: u64) {
        self.0.bytes.store(bytes, Ordering::Relaxed);
        self.0.bytes_read.store(bytes_read.min(bytes), Ordering::Relaxed);
    }
}
