//! Finds whose records are where in a basic-mode log, and after damage the edge of the next record.
//!
//! A record has no marker, and many zeros; read a few bytes off its edge, it often still looks like one, of a thread
//! that does not exist. So what proves an edge is the process and thread that stand after it.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::{Input, Note, Window};

use crate::basic::{RECORD, is_argument};
use crate::header::{HEADER, Header, SECTOR, action};
use crate::thread::{Stretch, Threads};

/// How many records in a row prove a thread of which nothing is known.
const RUN: usize = 3;
/// Enough bytes to judge each of the edges within one record.
const TRIAL: usize = (RUN + 1) * RECORD;
/// The bytes at a record's end that hold nothing.
const PADDING: u64 = 8;

struct Finder {
    header: Header,
    threads: Threads,
    processes: HashSet<u64>,
}

/// How well some bytes prove to start a record, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Proof {
    None,
    /// Several records of one thread.
    Run,
    KnownProcess,
    KnownThread,
}

pub fn find(input: &Arc<Input>, header: Header, notes: &mut Vec<Note>) -> io::Result<Threads> {
    let path = input.path();
    let size = input.size();
    let mut window = Window::new(input.clone(), 256 << 10);
    let mut finder = Finder { header, threads: Threads::new(), processes: HashSet::default() };
    let mut offset = HEADER as u64;
    // The thread whose records end at `offset`.
    let mut last = None;
    while offset < size {
        let bytes = window.at(offset, TRIAL)?;
        if let Some(thread) = finder.owner(bytes).filter(|&thread| finder.is_credible(thread, bytes)) {
            let count = bytes.chunks_exact(RECORD).take_while(|record| finder.owner(record) == Some(thread)).count();
            let end = offset + (count * RECORD) as u64;
            finder.add(thread, Stretch::new(offset, end, header.order.read::<8>(bytes, 8)));
            offset = end;
            last = Some(thread);
            continue;
        }
        let is_cut = bytes.len() < RECORD;
        if !is_cut && window.skip_blank(offset)? == size {
            notes.push(Note::blank_tail(path, offset, size - offset));
            break;
        }
        // If the last record lost some of its padding, the next one starts inside it.
        let from = if last.is_some() { offset - PADDING } else { offset + 1 };
        let next = finder.resume(&mut window, from, offset)?;
        let start = match last.take() {
            Some(thread) => finder.drop_torn_entry(&mut window, thread, is_cut || offset.is_multiple_of(SECTOR))?,
            None => offset,
        };
        let skipped = next.unwrap_or(size).saturating_sub(start);
        notes.push(match next {
            None if is_cut => Note::cut(path, start, skipped, "a record"),
            _ => Note::garbled(path, start, skipped, "this is no record"),
        });
        offset = next.unwrap_or(size);
    }
    finder.threads.retain(|_, stretches| {
        stretches.retain(|stretch| stretch.start < stretch.end);
        !stretches.is_empty()
    });
    Ok(finder.threads)
}

impl Finder {
    /// The process and thread of the record that starts `bytes`, if one can.
    #[inline]
    fn owner(&self, bytes: &[u8]) -> Option<(u64, u64)> {
        let record = bytes.first_chunk::<RECORD>()?;
        let word = |at| self.header.order.read::<4>(record, at);
        let at = match self.header.order.read::<2>(record, 0) {
            0 if u32::from(record[3]) <= action::ENTRY_WITH_ARGS => 16,
            _ if is_argument(self.header, record) => 8,
            _ => return None,
        };
        let pid = if self.header.has_pid() { word(at + 4) } else { 0 };
        ((1..1 << 31).contains(&word(4)) && word(at) != 0).then(|| (pid, word(at)))
    }

    fn add(&mut self, thread: (u64, u64), stretch: Stretch) {
        if self.header.has_pid() {
            self.processes.insert(thread.0);
        }
        let stretches = self.threads.entry(thread).or_default();
        match stretches.last_mut().filter(|last| last.end == stretch.start) {
            Some(last) => last.end = stretch.end,
            None => stretches.push(stretch),
        }
    }

    /// Whether a record of `thread`, which stands where one should and starts `bytes`, is no torn or shifted one.
    fn is_credible(&self, thread: (u64, u64), bytes: &[u8]) -> bool {
        if self.threads.is_empty() || self.threads.contains_key(&thread) || self.processes.contains(&thread.0) {
            return true;
        }
        let is_known = |at: usize| {
            let Some(other) = bytes.get(at..).and_then(|rest| self.owner(rest)) else { return false };
            // Read a word early, or as an argument a word late, a sound record gives its thread for a process.
            let is_mirage = at % RECORD == RECORD - 4 || is_argument(self.header, &bytes[at..]);
            self.threads.contains_key(&other) || (self.is_known_process(other.0) && !is_mirage)
        };
        let mut other_edges = (1..2 * RECORD).filter(|&at| at != RECORD);
        let has_rival = other_edges.any(|at| is_known(at) && self.is_continued(&bytes[at..]));
        self.is_continued(bytes) && !has_rival
    }

    /// Whether the record that starts `bytes` is followed by another, or is the last whole one.
    fn is_continued(&self, bytes: &[u8]) -> bool {
        bytes.len() < 2 * RECORD || self.owner(&bytes[RECORD..]).is_some()
    }

    /// Padding reads as process 0, so that proves nothing.
    fn is_known_process(&self, pid: u64) -> bool {
        pid != 0 && self.processes.contains(&pid)
    }

    /// An argument proves nothing: it is of no use without its entry.
    fn proof(&self, bytes: &[u8]) -> Proof {
        let Some(thread) = self.owner(bytes).filter(|_| !is_argument(self.header, bytes)) else { return Proof::None };
        let run = bytes.chunks_exact(RECORD).take(RUN).take_while(|record| self.owner(record) == Some(thread));
        if self.threads.contains_key(&thread) {
            Proof::KnownThread
        } else if self.is_known_process(thread.0) {
            Proof::KnownProcess
        } else if run.count() == RUN {
            Proof::Run
        } else {
            Proof::None
        }
    }

    /// The first edge of a whole record from `from` on. `fault` is where one should have stood, and does not.
    fn resume(&self, window: &mut Window, from: u64, fault: u64) -> io::Result<Option<u64>> {
        let mut offset = from;
        loop {
            let bytes = window.at(offset, TRIAL)?;
            if bytes.len() < RECORD {
                return Ok(None);
            }
            if offset == fault || self.proof(bytes) == Proof::None {
                offset += 1;
                continue;
            }
            // Of the edges that overlap, the one with the best proof. Among equals, one that keeps the old step is best,
            // and then the one with the likeliest ids.
            let merit = |&at: &usize| {
                let is_in_step = (offset + at as u64).abs_diff(fault).is_multiple_of(RECORD as u64);
                let ids = self.owner(&bytes[at..]).map(|(pid, tid)| (pid == 0, pid.max(tid)));
                (self.proof(&bytes[at..]), is_in_step, std::cmp::Reverse(ids))
            };
            offset += (0..RECORD).filter(|&at| offset + at as u64 != fault).max_by_key(merit).unwrap_or(0) as u64;
            // Zeros that end inside a record make it an entry on CPU 0.
            let edge = window.at(offset - 1, 5)?;
            let may_be_zeroed = edge[1..5] == [0; 4] && (edge[0] == 0 || offset < fault + RECORD as u64);
            if !may_be_zeroed || offset.is_multiple_of(SECTOR) {
                return Ok(Some(offset));
            }
            offset += RECORD as u64 - PADDING;
        }
    }

    /// Takes back the thread's last entry if the gap after it may hold some of its arguments, and gives the end of what
    /// is left. With `is_edge`, the damage is known not to reach into the last record.
    fn drop_torn_entry(&mut self, window: &mut Window, thread: (u64, u64), is_edge: bool) -> io::Result<u64> {
        let header = self.header;
        let Some(stretch) = self.threads.get_mut(&thread).and_then(|stretches| stretches.last_mut()) else {
            return Ok(0);
        };
        let mut start = stretch.end - RECORD as u64;
        let record = window.input.bytes(start, RECORD)?;
        if is_argument(header, &record) && !is_edge {
            while start > stretch.start && is_argument(header, &window.input.bytes(start, RECORD)?) {
                start -= RECORD as u64;
            }
            stretch.end = start;
        } else if !is_argument(header, &record) && u32::from(record[3]) == action::ENTRY_WITH_ARGS {
            stretch.end = start;
        }
        Ok(stretch.end)
    }
}
