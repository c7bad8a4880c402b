//! The mapped memory of one packet. `tests/ring_model.rs` puts a model in its place, which finds data races.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

pub struct Memory(MmapRaw);

/// A [`Memory`] without its lifetime, which the hot path can keep beside its owner.
#[derive(Clone, Copy)]
pub struct View(*mut u8);

impl Memory {
    /// It starts with `head`, and is blank after that.
    pub fn anonymous(head: &[u8], size: usize) -> io::Result<Self> {
        let mut map = MmapOptions::new().len(size).map_anon()?;
        map[..head.len()].copy_from_slice(head);
        Ok(Self(map.into()))
    }

    /// The last `size` bytes of a file, which begin at `offset`. That is a multiple of eight.
    ///
    /// A mapping past the end of its file kills the process when it is touched, so any other length is refused.
    pub fn of_file(file: &File, offset: u64, size: usize) -> io::Result<Self> {
        if file.metadata()?.len() != offset + size as u64 || !offset.is_multiple_of(8) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        MmapOptions::new().offset(offset).len(size).map_raw(file).map(Self)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn view(&self) -> View {
        View(self.0.as_mut_ptr())
    }
}

impl View {
    /// Of no memory.
    pub const NONE: Self = Self(std::ptr::null_mut());

    /// # Safety
    ///
    /// The memory must outlive `'a`, and `at` be a word of the packet's head. Those are only accessed atomically.
    #[inline(always)]
    pub unsafe fn word<'a>(self, at: usize) -> &'a AtomicU64 {
        // SAFETY: a packet and its words are at multiples of eight.
        unsafe { AtomicU64::from_ptr(self.0.add(at).cast()) }
    }

    /// # Safety
    ///
    /// The bytes must be within memory that is alive, and nothing may write them meanwhile.
    pub unsafe fn read<T>(self, bytes: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the caller's.
        read(unsafe { std::slice::from_raw_parts(self.0.add(bytes.start), bytes.len()) })
    }

    /// # Safety
    ///
    /// The bytes must be within memory that is alive, and nothing else may touch them meanwhile.
    #[inline(always)]
    pub unsafe fn write(self, start: usize, size: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the caller's.
        fill(unsafe { std::slice::from_raw_parts_mut(self.0.add(start), size) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_another_length_is_not_mapped() {
        let file = tempfile::tempfile().unwrap();
        for (length, is_mapped) in [(0, false), (4096, false), (8192, true), (8200, false)] {
            file.set_len(length).unwrap();
            assert_eq!(Memory::of_file(&file, 0, 8192).is_ok(), is_mapped, "{length}");
        }
    }
}
