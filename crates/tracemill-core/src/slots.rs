//! A cursor over a batch's values.

use crate::batch::EXTRA;
use crate::{Batch, Type};

/// A place in a batch's slots.
#[derive(Clone, Copy)]
pub struct Slots<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) at: usize,
}

impl<'a> Slots<'a> {
    #[inline(always)]
    pub fn take(&mut self) -> u64 {
        self.at += 1;
        self.batch.slots[self.at - 1]
    }

    #[inline(always)]
    pub fn take_many(&mut self, count: usize) -> &'a [u64] {
        self.at += count;
        &self.batch.slots[self.at - count..self.at]
    }

    /// Takes a reference to bytes.
    #[inline(always)]
    pub fn bytes(&mut self) -> &'a [u8] {
        let (tail, len) = self.bytes_and_beyond();
        &tail[..len]
    }

    /// Takes a reference to bytes: all that follows their start, so that whole words can be read, and their length.
    #[inline(always)]
    pub fn bytes_and_beyond(&mut self) -> (&'a [u8], usize) {
        let slot = self.take();
        let store = if slot & EXTRA == 0 { &self.batch.bytes } else { &self.batch.extra.0 };
        (&store[((slot & !EXTRA) >> 32) as usize..], slot as u32 as usize)
    }

    #[inline(always)]
    pub fn text(&mut self, padded: bool) -> &'a [u8] {
        let bytes = self.bytes();
        if padded { &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())] } else { bytes }
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    #[inline]
    pub fn skip(&mut self, ty: &Type) {
        self.at = ty.skip(&self.batch.slots, self.at);
    }
}
