//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard};

use tracemill_core::held;

/// A panic elsewhere must not stop the recording that may explain it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    held(mutex.lock())
}
