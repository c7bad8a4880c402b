//! Does most of a survey's work on all cores: finds the runs of plain samples in each block of a file.
//!
//! A scout has to guess where its block's first record begins. That does no harm, since the survey takes a run only if its
//! own walk arrives at just that offset, and reads whatever lies between the runs itself.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracemill_core::{ByteOrder, Input, Window};

use crate::attribute::part;
use crate::description::Description;
use crate::lanes::{Band, Key, PIECE_BYTES, SMALL_PIECE_BYTES, Times};
use crate::record::{self, Header, MAX_RECORD};

/// Enough for any record, and few enough to stay in the cache.
pub const STRIDE: usize = 256 << 10;
const BLOCK: u64 = 1 << 20;

/// Sound samples of one key that follow each other.
pub struct Run {
    pub key: Key,
    pub offset: u64,
    pub size: usize,
    pub times: Times,
}

struct Scout<'a> {
    description: &'a Description,
    window: Window,
    runs: Vec<Run>,
}

/// In the order of the file.
pub fn scout(input: &Arc<Input>, description: &Description, records: Range<u64>, threads: usize) -> Vec<Run> {
    let blocks = records.end.saturating_sub(records.start) / BLOCK;
    // A pipe has no attributes yet, and the survey has to change samples that read counters.
    let attributes = &description.attributes;
    if blocks == 0 || attributes.is_empty() || attributes.iter().any(|attribute| attribute.has(part::READ)) {
        return Vec::new();
    }
    let next = AtomicU64::new(0);
    let work = || {
        let mut scout = Scout { description, window: Window::new(input.clone(), STRIDE), runs: Vec::new() };
        while let Some(block) = Some(next.fetch_add(1, Relaxed)).filter(|&block| block < blocks) {
            let start = records.start + block * BLOCK;
            // The survey meets the same error, and reports it.
            let _ = scout.read_block(start..start + BLOCK);
        }
        scout.runs
    };
    let mut runs = std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..(threads as u64).min(blocks)).filter_map(spawn).collect();
        let mut runs = work();
        runs.extend(others.into_iter().filter_map(|other| other.join().ok()).flatten());
        runs
    });
    runs.sort_unstable_by_key(|run| run.offset);
    runs
}

impl Scout<'_> {
    /// Takes the records that lie wholly in the block, up to any that is not what it should be.
    fn read_block(&mut self, block: Range<u64>) -> io::Result<()> {
        let Self { description, window, runs } = self;
        window.stride = STRIDE;
        let head = window.at(block.start, 2 * MAX_RECORD)?;
        let begins_sample = |&at: &usize| {
            let header = Header::read(&head[at..], description.order).filter(|header| header.ty == record::SAMPLE);
            let record = header.and_then(|header| head.get(at..at + header.size));
            record.is_some_and(|record| description.sound_sample(record, description.order).is_some())
        };
        let Some(first) = (0..head.len().min(MAX_RECORD)).step_by(4).find(begins_sample) else { return Ok(()) };
        let mut offset = block.start + first as u64;
        while offset < block.end {
            let left = (block.end - offset) as usize;
            window.stride = STRIDE.min(left);
            let bytes = window.at(offset, MAX_RECORD.min(left))?;
            let bytes = &bytes[..bytes.len().min(left)];
            let taken = match description.order {
                ByteOrder::Big => walk(description, bytes, offset, ByteOrder::Big, runs),
                _ => walk(description, bytes, offset, ByteOrder::Little, runs),
            };
            if taken == 0 {
                break;
            }
            offset += taken as u64;
        }
        Ok(())
    }
}

/// `bytes` are at `offset`. Gives the length of the records that it has passed.
#[inline(always)]
fn walk(description: &Description, bytes: &[u8], offset: u64, order: ByteOrder, runs: &mut Vec<Run>) -> usize {
    let mut end = |run: Option<Run>| runs.extend(run.filter(|run| run.size as u64 >= SMALL_PIECE_BYTES));
    let mut open: Option<Run> = None;
    let mut at = 0;
    while let Some(header) = Header::read(&bytes[at..], order).filter(|header| header.is_plausible()) {
        let Some(record) = bytes.get(at..at + header.size) else { break };
        let stamp = (header.ty == record::SAMPLE).then(|| description.sound_sample(record, order)).flatten();
        match (stamp.filter(|stamp| !description.attributes[stamp.attribute].is_dummy()), &mut open) {
            (Some(stamp), Some(run)) if run.key.cpu == stamp.cpu && run.size < PIECE_BYTES => {
                run.size += header.size;
                run.times.add(Times::at(stamp.time));
            }
            (Some(stamp), _) => {
                let key = Key { band: Band::Events, cpu: stamp.cpu };
                end(open.replace(Run {
                    key,
                    offset: offset + at as u64,
                    size: header.size,
                    times: Times::at(stamp.time),
                }));
            }
            (None, _) => end(open.take()),
        }
        at += header.size;
    }
    end(open);
    at
}
