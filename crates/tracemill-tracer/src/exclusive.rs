//! A thread's own value, which a signal handler of that thread may find in use.
//!
//! Safety argument. It is not `Sync`, so only its thread reaches it, and a handler runs to its end before the code that
//! it has interrupted goes on. So whoever finds the flag clear is alone with the value until it clears the flag again.
//! The fences keep the compiler from moving any use of the value outside that time.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::thread::LocalKey;

/// It has no destructor, so as a thread-local value it needs no check at each use, and no allocation at the first.
pub struct Exclusive<T> {
    is_in_use: AtomicBool,
    value: UnsafeCell<ManuallyDrop<T>>,
}

impl<T> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Self { is_in_use: AtomicBool::new(false), value: UnsafeCell::new(ManuallyDrop::new(value)) }
    }

    /// `None` if it is in use.
    #[inline(always)]
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.is_in_use.load(Ordering::Relaxed) {
            return None;
        }
        self.is_in_use.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        // SAFETY: see the module.
        let result = work(unsafe { &mut *self.value.get() });
        compiler_fence(Ordering::SeqCst);
        self.is_in_use.store(false, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        Some(result)
    }
}

/// [`LocalKey::with`], which the compiler leaves out of line when its work is as large as an event's.
#[inline(always)]
pub fn with_local<T, R>(key: &'static LocalKey<T>, work: impl FnOnce(&T) -> R) -> R {
    const { assert!(!std::mem::needs_drop::<T>()) };
    // SAFETY: a value with no destructor lasts as long as its thread, and the reference ends with this call.
    work(unsafe { &*key.with(std::ptr::from_ref) })
}
