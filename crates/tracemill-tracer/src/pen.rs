//! Adds events to a packet that is valid at every moment: an event counts only once the packet's content size, which
//! is stored last, takes it in.
//!
//! Safety argument. A pen alone writes to its packet. It writes events only past the content size, and publishes them
//! with a release store of that size; readers touch only bytes below a size that they loaded with acquire.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Release;

use crate::memory::{Memory, View};
use crate::packet::{CONTENT_BITS, END, HEAD, THREAD_NAME, ThreadName};

pub struct Pen {
    packet: View,
    /// The packet's bytes, and how many of them are used. Both are zero if there is no packet.
    size: usize,
    used: usize,
}

impl Pen {
    /// It has no room.
    pub const NONE: Self = Self { packet: View::NONE, size: 0, used: 0 };

    /// For a packet with no events.
    ///
    /// # Safety
    ///
    /// The memory must outlive the pen, have no other pen, and no reader may be looking at bytes past its head.
    pub unsafe fn new(memory: &Memory) -> Self {
        assert!(memory.size() >= HEAD);
        Self { packet: memory.view(), size: memory.size(), used: HEAD }
    }

    /// `size` is not zero.
    #[inline(always)]
    pub fn has_room(&self, size: usize) -> bool {
        size.wrapping_sub(1) < self.size - self.used
    }

    /// Adds an event, if there is room for it.
    #[inline(always)]
    pub fn write(&mut self, time: u64, size: usize, fill: impl FnOnce(&mut [u8])) {
        if self.has_room(size) {
            let packet = self.packet;
            let start = self.used;
            self.used += size;
            // SAFETY: with room there is a packet. The bytes are within it, and past its content size.
            unsafe {
                packet.write(start, size, fill);
                packet.word(END).store(time.to_le(), Release);
                packet.word(CONTENT_BITS).store((8 * (start + size) as u64).to_le(), Release);
            }
        }
    }

    /// Leaves the packet no more room.
    pub fn seal(&mut self) {
        self.size = self.used;
    }

    /// Sets a word of the head, if there is a packet.
    pub fn set(&self, at: usize, value: u64) {
        assert!(at < HEAD && at.is_multiple_of(8));
        if self.size > 0 {
            // SAFETY: the memory outlives the pen.
            unsafe { self.packet.word(at) }.store(value.to_le(), Release);
        }
    }

    pub fn set_thread_name(&self, name: &ThreadName) {
        for (word, at) in name.as_chunks().0.iter().zip([THREAD_NAME, THREAD_NAME + 8]) {
            self.set(at, u64::from_le_bytes(*word));
        }
    }
}
