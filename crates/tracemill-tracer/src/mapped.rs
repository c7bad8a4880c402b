//! A shared value in a mapping of its own. Unlike an `Arc`, it can be made and dropped in a signal handler.
//!
//! Safety argument. It is `Arc`'s: the value is only shared, and the last owner drops it, after all that the others did.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{MmapOptions, MmapRaw};

pub struct Mapped<T>(NonNull<Inner<T>>);

struct Inner<T> {
    value: T,
    owners: AtomicUsize,
    /// The mapping that holds all this.
    _home: MmapRaw,
}

// SAFETY: as for `Arc`.
unsafe impl<T: Send + Sync> Send for Mapped<T> {}
// SAFETY: the same.
unsafe impl<T: Send + Sync> Sync for Mapped<T> {}

impl<T> Mapped<T> {
    pub fn new(value: T) -> io::Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let home = MmapRaw::from(MmapOptions::new().len(size_of::<Inner<T>>()).map_anon()?);
        let place = NonNull::new(home.as_mut_ptr()).ok_or(io::ErrorKind::OutOfMemory)?.cast();
        // SAFETY: the mapping is large enough, and is aligned to a page.
        unsafe { place.write(Inner { value, owners: AtomicUsize::new(1), _home: home }) };
        Ok(Self(place))
    }

    fn inner(&self) -> &Inner<T> {
        // SAFETY: it lasts while it has an owner.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Mapped<T> {
    fn clone(&self) -> Self {
        self.inner().owners.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl<T> Deref for Mapped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        if self.inner().owners.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last owner. The contents leave the mapping before that goes.
            drop(unsafe { self.0.read() });
        }
    }
}
