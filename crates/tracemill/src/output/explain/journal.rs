//! A list of fixed-size entries that only grows, of which the later part is in a temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use bytemuck::Pod;
use tracemill_core::{Error, Result};

/// So many of the first entries stay in memory, so that most traces need no file.
const RESIDENT: usize = if cfg!(test) { 3 * PAGE } else { 1 << 20 };
/// The entries that are read together, and how many such pages are kept.
const PAGE: usize = if cfg!(test) { 4 } else { 512 };
const CACHED_PAGES: usize = if cfg!(test) { 2 } else { 1024 };
/// The entries that are written together.
const BATCH: usize = 16 * PAGE;

pub struct Journal<T> {
    first: Vec<T>,
    /// It has no name, and so goes with the process.
    file: Option<File>,
    /// How many entries the file has: whole pages.
    filed: usize,
    last: Vec<T>,
    cache: Vec<Option<(usize, Vec<T>)>>,
}

impl<T: Pod> Journal<T> {
    pub fn new() -> Self {
        Self { first: Vec::new(), file: None, filed: 0, last: Vec::new(), cache: vec![None; CACHED_PAGES] }
    }

    pub fn len(&self) -> usize {
        self.first.len() + self.filed + self.last.len()
    }

    #[inline]
    pub fn push(&mut self, entry: T) {
        if self.first.len() < RESIDENT { self.first.push(entry) } else { self.last.push(entry) }
    }

    /// Moves what has gathered to the file. All writing comes before all reading.
    pub fn spill(&mut self) -> Result<()> {
        if self.last.len() < BATCH {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile().map_err(failure)?),
        };
        let count = self.last.len() / PAGE * PAGE;
        file.write_all(bytemuck::cast_slice(&self.last[..count])).map_err(failure)?;
        self.last.drain(..count);
        self.filed += count;
        Ok(())
    }

    pub fn get(&mut self, index: usize) -> Result<T> {
        let Some(later) = index.checked_sub(RESIDENT) else { return Ok(self.first[index]) };
        let Some(file) = self.file.as_mut().filter(|_| later < self.filed) else {
            return Ok(self.last[later - self.filed]);
        };
        let page = later / PAGE;
        let cached = &mut self.cache[page % CACHED_PAGES];
        if let Some((_, entries)) = cached.as_ref().filter(|(number, _)| *number == page) {
            return Ok(entries[later % PAGE]);
        }
        let mut entries = vec![T::zeroed(); PAGE];
        file.seek(SeekFrom::Start((page * PAGE * size_of::<T>()) as u64)).map_err(failure)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut entries)).map_err(failure)?;
        Ok(cached.insert((page, entries)).1[later % PAGE])
    }
}

fn failure(error: std::io::Error) -> Error {
    Error::file(&std::env::temp_dir(), error).advise("Set TMPDIR to a folder with room for the threads' history.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_from_memory_and_from_the_file() {
        let mut journal = Journal::new();
        for number in 0..1000_u64 {
            journal.push(number * number);
            if number % 7 == 0 {
                journal.spill().unwrap();
            }
        }
        assert!(journal.filed > 0 && !journal.last.is_empty());
        for index in (0..1000).map(|step| step * 37 % 1000) {
            assert_eq!(journal.get(index).unwrap(), (index * index) as u64);
        }
    }
}
