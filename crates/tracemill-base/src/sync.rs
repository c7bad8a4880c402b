//! Taking locks.

use std::sync::{LockResult, PoisonError};

/// What a lock guards. No invariant here can be broken by a panic elsewhere, so a poisoned lock is as good as any.
#[inline]
pub fn held<T>(locked: LockResult<T>) -> T {
    locked.unwrap_or_else(PoisonError::into_inner)
}
