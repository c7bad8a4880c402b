//! One thread's ring of slots, each of which is a packet.
//!
//! Safety argument. A [`Pen`] keeps readers and the writer of one packet apart. The bytes below a slot's content size
//! are written again only after the slot is reopened. That happens under the slot's lock, and a reader holds that lock
//! while it looks at them. `tests/ring_model.rs` tries the orders in which two threads can do all this.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::lock::{AtomicBool, AtomicU64, Mutex, lock};
use crate::memory::Memory;
use crate::packet::{BEGIN, CONTENT_BITS, DISCARDED, END, HEAD, Owner, SEQUENCE, THREAD_NAME, ThreadName};
use crate::pen::Pen;

pub const SLOTS: u64 = 8;

pub struct Ring {
    slots: [Slot; SLOTS as usize],
    /// The number of the slot that is being filled, and of the first that the drain still needs.
    current: AtomicU64,
    needed: AtomicU64,
    pub dropped: AtomicU64,
    /// Whether its thread is done with it.
    pub is_orphan: AtomicBool,
    /// With the name that the thread had at first.
    pub owner: Owner,
}

struct Slot {
    memory: Memory,
    /// Held while the slot is read or reopened.
    gate: Mutex<()>,
}

/// What a reader finds in a slot.
pub struct Contents<'a> {
    pub events: &'a [u8],
    /// How many events the ring had dropped before them.
    pub dropped: u64,
    pub thread_name: ThreadName,
}

impl Ring {
    /// Of empty packets, which are numbered from 0. Its first events go to the slot after the last.
    pub fn new(owner: Owner, packets: [Memory; SLOTS as usize]) -> Self {
        Self {
            slots: packets.map(|memory| Slot { memory, gate: Mutex::new(()) }),
            current: AtomicU64::new(SLOTS - 1),
            needed: AtomicU64::new(SLOTS),
            dropped: AtomicU64::new(0),
            is_orphan: AtomicBool::new(false),
            owner,
        }
    }

    /// The most bytes of events in a slot.
    pub fn slot_room(&self) -> usize {
        self.slots[0].memory.size() - HEAD
    }

    /// Whether the next slot has events that the drain has not taken.
    pub fn is_full(&self) -> bool {
        self.current.load(Relaxed) + 1 - self.needed.load(Acquire) >= SLOTS
    }

    /// Moves to the next slot. Its old events go first, so the packet is valid after each store.
    ///
    /// # Safety
    ///
    /// The ring must outlive the pen, and no earlier pen of the ring may be used again.
    pub unsafe fn advance(&self, time: u64, thread_name: &ThreadName) -> Pen {
        let number = self.current.load(Relaxed) + 1;
        let Slot { memory, gate } = &self.slots[(number % SLOTS) as usize];
        let _gate = lock(gate);
        // SAFETY: the caller's. The lock keeps readers away until the content size is that of the head.
        let pen = unsafe { Pen::new(memory) };
        pen.set(CONTENT_BITS, 8 * HEAD as u64);
        pen.set(END, time);
        pen.set(BEGIN, time);
        pen.set(DISCARDED, self.dropped.load(Relaxed));
        pen.set(SEQUENCE, number);
        pen.set_thread_name(thread_name);
        self.current.store(number, Release);
        pen
    }

    /// For the one drain: gives `take` the events that are new, slot by slot, and frees the slots that are finished.
    ///
    /// `taken` is how many bytes of the oldest needed slot it has had, from one call to the next.
    pub fn take_new(&self, taken: &mut usize, mut take: impl FnMut(Contents<'_>)) {
        let current = self.current.load(Acquire);
        for number in self.needed.load(Relaxed)..=current {
            let used = self.read(number, |all| {
                take(Contents { events: &all.events[*taken..], ..all });
                all.events.len()
            });
            *taken = if number == current { used.unwrap_or(0) } else { 0 };
            self.needed.store(current.min(number + 1), Release);
        }
    }

    /// Gives `copy` the slots from the newest on, as far back as none has been overwritten meanwhile.
    pub fn copy_newest(&self, mut copy: impl FnMut(Contents<'_>)) {
        let current = self.current.load(Acquire);
        for number in (current + 1 - SLOTS..=current).rev() {
            if self.read(number, &mut copy).is_none() {
                break;
            }
        }
    }

    /// `None` if the slot has been overwritten.
    fn read<T>(&self, number: u64, read: impl FnOnce(Contents<'_>) -> T) -> Option<T> {
        let Slot { memory, gate } = &self.slots[(number % SLOTS) as usize];
        let _gate = lock(gate);
        // SAFETY: the memory is alive, and these are words of the head.
        let get = |at| u64::from_le(unsafe { memory.view().word(at) }.load(Acquire));
        if get(SEQUENCE) != number {
            return None;
        }
        let used = (get(CONTENT_BITS) as usize / 8).clamp(HEAD, memory.size());
        let thread_name = (u128::from(get(THREAD_NAME)) | u128::from(get(THREAD_NAME + 8)) << 64).to_le_bytes();
        let dropped = get(DISCARDED);
        // SAFETY: these bytes are within the memory and are published, and the lock keeps them from being reused.
        Some(unsafe { memory.view().read(HEAD..used, |events| read(Contents { events, dropped, thread_name })) })
    }
}
