//! Taking the locks of a job.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tracemill_core::held;

/// Waking a sleeping thread costs more than most waits here last.
const SPIN: Duration = Duration::from_micros(200);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    held(mutex.lock())
}

/// Locks a mutex that is seldom held for long.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    lock_or(mutex, || false)
}

/// Locks a mutex; while that is held, calls `help` for as long as it finds work.
pub fn lock_or<T>(mutex: &Mutex<T>, mut help: impl FnMut() -> bool) -> MutexGuard<'_, T> {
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
