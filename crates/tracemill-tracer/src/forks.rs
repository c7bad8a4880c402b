//! What recording threads know of the process's forks.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::clock::monotonic;

/// A fork waits no longer for work that it must not interrupt, in nanoseconds.
const PATIENCE: u64 = 1_000_000_000;

/// How many threads are forking, and how many are within [`unless_forking`].
static FORKING: AtomicUsize = AtomicUsize::new(0);
static WORKING: AtomicUsize = AtomicUsize::new(0);
/// When this process was forked from one that recorded, or zero.
static FORKED_AT: AtomicU64 = AtomicU64::new(0);

/// For work that takes a lock of the C library's, which a child would find taken for ever. It never waits.
pub fn unless_forking<T>(work: impl FnOnce() -> T) -> Option<T> {
    WORKING.fetch_add(1, SeqCst);
    let result = (FORKING.load(SeqCst) == 0).then(work);
    WORKING.fetch_sub(1, SeqCst);
    result
}

/// Whether what happened at this time was the parent's doing.
#[inline]
pub fn is_parents(time: u64) -> bool {
    time < FORKED_AT.load(Relaxed)
}

pub fn begin() {
    FORKING.fetch_add(1, SeqCst);
    let deadline = monotonic() + PATIENCE;
    while WORKING.load(SeqCst) > 0 && monotonic() < deadline {
        std::thread::yield_now();
    }
}

pub fn end_in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

/// The other threads are gone.
pub fn end_in_child() {
    FORKING.store(0, SeqCst);
    WORKING.store(0, SeqCst);
    FORKED_AT.store(monotonic(), Relaxed);
}
