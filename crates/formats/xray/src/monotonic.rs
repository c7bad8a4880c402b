//! When `CLOCK_MONOTONIC` was zero by a log's own clock, so that a kernel's recording can be aligned with it.

use tracemill_core::{Clock, Nanos};

use crate::thread::Threads;

/// If the log's two halves disagree by more, its header has the wrong frequency.
const TOLERANCE: Nanos = 1_000_000;

/// Each FDR buffer begins with both times. The system's is read later, so the least delay tells best.
pub fn zero(threads: &Threads, clock: &Clock) -> Option<Nanos> {
    let scale = clock.scale();
    let mut starts: Vec<_> =
        threads.values().flatten().filter(|stretch| stretch.monotonic > 0 && stretch.first > 0).collect();
    starts.sort_by_key(|stretch| stretch.first);
    let zeros = starts
        .chunks(starts.len().div_ceil(2).max(1))
        .filter_map(|half| half.iter().map(|stretch| scale.time(stretch.first) - Nanos::from(stretch.monotonic)).max());
    let latest = zeros.clone().max()?;
    zeros.clone().all(|zero| latest - zero <= TOLERANCE).then_some(latest)
}
