//! Locks that a signal handler can take too.
//!
//! A thread takes no signal while it holds one, so its own handler never waits for it. What a recording thread locks is
//! never held across an allocation, so no handler waits for the allocator that it has interrupted either.

use std::ops::{Deref, DerefMut};
pub use std::sync::Mutex;
use std::sync::MutexGuard;
pub use std::sync::atomic::{AtomicBool, AtomicU64};

use tracemill_base::held;

use crate::os::SignalsBlocked;

pub struct Locked<'a, T> {
    /// It is dropped first.
    guard: MutexGuard<'a, T>,
    _signals: SignalsBlocked,
}

/// A panic elsewhere must not stop the recording that may explain it, so a poisoned lock is as good as any.
pub fn lock<T>(mutex: &Mutex<T>) -> Locked<'_, T> {
    let signals = SignalsBlocked::new();
    Locked { guard: held(mutex.lock()), _signals: signals }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
