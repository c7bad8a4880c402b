//! Sorting records that a tracer wrote out of order, in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

/// A time, then whatever settles ties. Records with equal keys keep their order.
pub type SortKey = (u64, u64);

/// A spilled record's key and length.
const HEAD: usize = 20;

/// Takes records in any order and gives them back by key, as soon as the caller can promise that no earlier one is
/// still to come. What does not fit its budget waits in a temporary file.
pub struct Sorter {
    budget: usize,
    arena: Vec<u8>,
    spare: Vec<u8>,
    entries: Vec<Entry>,
    /// `entries[taken..sorted]` are in order and not yet given back.
    taken: usize,
    sorted: usize,
    /// Records before this time may be given back; `None` for all.
    bound: Option<u64>,
    file: Option<File>,
    runs: Vec<Run>,
    heads: BinaryHeap<Reverse<(SortKey, usize)>>,
}

#[derive(Clone, Copy)]
struct Entry {
    key: SortKey,
    start: u32,
    len: u32,
}

/// A sorted stretch of the temporary file.
struct Run {
    next: u64,
    end: u64,
    buffer: Vec<u8>,
    at: usize,
}

impl Sorter {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            arena: Vec::new(),
            spare: Vec::new(),
            entries: Vec::new(),
            taken: 0,
            sorted: 0,
            bound: Some(0),
            file: None,
            runs: Vec::new(),
            heads: BinaryHeap::new(),
        }
    }

    #[inline]
    pub fn push(&mut self, key: SortKey, record: &[u8]) {
        self.entries.push(Entry { key, start: self.arena.len() as u32, len: record.len() as u32 });
        self.arena.extend_from_slice(record);
    }

    /// Promises that no record before time `bound` is still to come; `None`, that no record at all is.
    pub fn release(&mut self, bound: Option<u64>) -> io::Result<()> {
        let full = self.arena.len() + self.entries.len() * size_of::<Entry>() > self.budget;
        // Sorting only once the backlog has doubled keeps the total work linear when little can leave.
        if bound.is_some() && !full && self.entries.len() - self.sorted < self.sorted - self.taken {
            return Ok(());
        }
        if self.taken > 0 {
            self.entries.drain(..self.taken);
            self.spare.clear();
            for entry in &mut self.entries {
                let start = std::mem::replace(&mut entry.start, self.spare.len() as u32) as usize;
                self.spare.extend_from_slice(&self.arena[start..][..entry.len as usize]);
            }
            std::mem::swap(&mut self.arena, &mut self.spare);
        }
        self.entries.sort_by_key(|entry| entry.key);
        if bound.is_some() && self.arena.len() + self.entries.len() * size_of::<Entry>() > self.budget / 4 * 3 {
            self.spill()?;
        }
        (self.taken, self.sorted, self.bound) = (0, self.entries.len(), bound);
        Ok(())
    }

    /// Appends the next released record to `out`, if there is one.
    #[inline]
    pub fn pop(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        let released = |key: SortKey| self.bound.is_none_or(|bound| key.0 < bound);
        let held = self.entries[self.taken..self.sorted].first().filter(|entry| released(entry.key));
        if let Some(&Reverse((key, run))) = self.heads.peek()
            && released(key)
            && held.is_none_or(|entry| key <= entry.key)
        {
            self.heads.pop();
            self.take_spilled(run, out)?;
            return Ok(true);
        }
        let Some(entry) = held else { return Ok(false) };
        out.extend_from_slice(&self.arena[entry.start as usize..][..entry.len as usize]);
        self.taken += 1;
        Ok(true)
    }

    /// From the earliest time in each piece of input, the bound to release after each piece, last first.
    pub fn bounds(earliest: Vec<u64>) -> Vec<Option<u64>> {
        let after =
            |later: &mut Option<u64>, least: u64| Some(later.replace(later.map_or(least, |later| later.min(least))));
        earliest.into_iter().rev().scan(None, after).collect()
    }

    /// The note for a sort that failed, with the input read up to `offset`.
    pub fn failure(path: &std::path::Path, offset: u64, error: &io::Error) -> crate::Note {
        let note = crate::Note::damage(path, offset, 0, format_args!("the rest cannot be sorted: {error}"));
        note.advise("Set TMPDIR to a folder with room for the events.")
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        let start = self.runs.last().map_or(0, |run| run.end);
        let end = start + (self.arena.len() + self.entries.len() * HEAD) as u64;
        let mut out = BufWriter::with_capacity(256 << 10, file);
        for entry in self.entries.drain(..) {
            out.write_all(&entry.key.0.to_le_bytes())?;
            out.write_all(&entry.key.1.to_le_bytes())?;
            out.write_all(&entry.len.to_le_bytes())?;
            out.write_all(&self.arena[entry.start as usize..][..entry.len as usize])?;
        }
        out.flush()?;
        drop(out);
        self.arena.clear();
        self.runs.push(Run { next: start, end, buffer: Vec::new(), at: 0 });
        self.queue(self.runs.len() - 1)
    }

    fn take_spilled(&mut self, index: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let len = crate::ByteOrder::Little.read::<4>(self.load(index, HEAD)?, 16) as usize;
        out.extend_from_slice(&self.load(index, HEAD + len)?[HEAD..HEAD + len]);
        self.runs[index].at += HEAD + len;
        self.queue(index)
    }

    /// Lets a run's next record compete, if it has one.
    fn queue(&mut self, index: usize) -> io::Result<()> {
        let head = self.load(index, HEAD)?;
        if head.is_empty() {
            self.runs[index].buffer = Vec::new();
        } else {
            let word = |at| crate::ByteOrder::Little.read::<8>(head, at);
            let key = (word(0), word(8));
            self.heads.push(Reverse((key, index)));
        }
        Ok(())
    }

    /// A run's next bytes: at least `least`, unless it has ended.
    fn load(&mut self, index: usize, least: usize) -> io::Result<&[u8]> {
        let run = &mut self.runs[index];
        if let Some(file) = self.file.as_ref().filter(|_| run.buffer.len() - run.at < least) {
            run.buffer.drain(..std::mem::take(&mut run.at));
            let (kept, more) = (run.buffer.len(), (run.end - run.next).min(least.max(32 << 10) as u64));
            run.buffer.resize(kept + more as usize, 0);
            file.read_exact_at(&mut run.buffer[kept..], run.next)?;
            run.next += more;
        }
        Ok(&run.buffer[run.at..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_stably_with_and_without_spilling() {
        for (budget, straggler) in [(1 << 20, false), (1 << 20, true), (2000, false), (2000, true)] {
            let mut times: Vec<u64> = (0..5000).map(|n| n / 2 + n * 7919 % 90).collect();
            times.extend(straggler.then_some(0));
            let (mut sorter, mut out) = (Sorter::new(budget), Vec::new());
            for (index, &time) in times.iter().enumerate() {
                sorter.push((time, 0), &(index as u16).to_le_bytes());
                if index % 50 == 0 || index + 1 == times.len() {
                    sorter.release(times[index + 1..].iter().copied().min()).unwrap();
                    while sorter.pop(&mut out).unwrap() {}
                }
            }
            let mut want: Vec<u16> = (0..times.len() as u16).collect();
            want.sort_by_key(|&index| times[index as usize]);
            assert_eq!(out, want.iter().flat_map(|index| index.to_le_bytes()).collect::<Vec<_>>());
            assert_eq!(sorter.file.is_some(), budget == 2000);
        }
    }
}
