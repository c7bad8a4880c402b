//! The events of a signal handler that has interrupted one of its thread's own. They wait here until that is written.
//!
//! Handlers may interrupt each other, but all have returned whenever the thread itself looks. So every place that has
//! been reserved is then filled.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

/// The most bytes of one event, and of all that wait.
pub const MAX_EVENT: usize = 512;
const ROOM: usize = 4096;
/// Each is stored after its size.
const SIZE_BYTES: usize = 2;

pub struct Deferred {
    /// The bytes that are reserved. It is not zero while anything waits, even if that is only a count.
    used: AtomicU32,
    dropped: AtomicU64,
    bytes: [AtomicU8; ROOM],
}

impl Deferred {
    pub const fn new() -> Self {
        Self { used: AtomicU32::new(0), dropped: AtomicU64::new(0), bytes: [const { AtomicU8::new(0) }; ROOM] }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.used.load(Ordering::Relaxed) == 0
    }

    /// An event for which there is no room is counted.
    pub fn push(&self, event: Option<&[u8]>) {
        if event.is_none_or(|event| !self.store(event)) {
            self.dropped.fetch_add(1, SeqCst);
            if self.is_empty() {
                self.store(&[]);
            }
        }
    }

    /// Gives `write` the events, in order, and returns how many more were dropped.
    pub fn take(&self, mut write: impl FnMut(&[u8])) -> u64 {
        let mut event = [0; MAX_EVENT];
        let mut start = 0;
        // Further events may come meanwhile.
        while self.used.compare_exchange(start as u32, 0, SeqCst, SeqCst).is_err() {
            let size = usize::from(u16::from_le_bytes([start, start + 1].map(|at| self.bytes[at].load(SeqCst))));
            start += SIZE_BYTES;
            for (byte, stored) in event.iter_mut().zip(&self.bytes[start..start + size]) {
                *byte = stored.load(Ordering::Relaxed);
            }
            start += size;
            if size > 0 {
                write(&event[..size]);
            }
        }
        self.dropped.swap(0, SeqCst)
    }

    fn store(&self, event: &[u8]) -> bool {
        let reserve = |used: u32| Some(used + (SIZE_BYTES + event.len()) as u32).filter(|&end| end as usize <= ROOM);
        let Ok(start) = self.used.fetch_update(SeqCst, SeqCst, reserve) else { return false };
        let size = (event.len() as u16).to_le_bytes();
        for (stored, &byte) in self.bytes[start as usize..].iter().zip(size.iter().chain(event)) {
            stored.store(byte, Ordering::Relaxed);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_comes_back_in_order_or_is_counted() {
        let deferred = Deferred::new();
        deferred.push(None);
        assert!(!deferred.is_empty());
        (0..50).for_each(|number| deferred.push(Some(&[number; 98])));
        let mut numbers = Vec::new();
        let dropped = deferred.take(|event| {
            numbers.push(event[97]);
            // One more arrives while they are taken, and finds the rest of the room.
            if event[0] == 3 {
                deferred.push(Some(&[]));
            }
        });
        assert_eq!((numbers, dropped), ((0..40).collect(), 11));
        assert!(deferred.is_empty());
    }
}
