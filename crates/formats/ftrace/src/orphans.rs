//! Finds the CPUs' pages in a file of version 7 that ends before its list of them.
//!
//! The CPUs follow each other, each from a multiple of the page size. Packed ones count their chunks, and between plain
//! ones the time steps back. The kernel's statistics, which come before the pages, tell which CPUs have any.

use std::io;
use std::ops::Range;

use crate::chunks::Pages;
use crate::instance::{MAX_CPUS, Run};
use crate::options::Statistics;

/// `pages` has the instance's shape and codec.
pub fn find_runs(pages: &Pages, bytes: Range<u64>, statistics: &[Statistics]) -> io::Result<Vec<Run>> {
    let mut runs = if pages.codec.is_some() { packed_runs(pages, bytes)? } else { plain_runs(pages, bytes)? };
    let busy = statistics.iter().filter(|cpu| cpu.instance.is_empty() && cpu.has_events).map(|cpu| cpu.cpu);
    let unknown = busy.clone().max().map_or(0, |last| last.saturating_add(1))..u64::MAX;
    for (run, cpu) in runs.iter_mut().zip(busy.chain(unknown)) {
        run.cpu = cpu;
    }
    Ok(runs)
}

fn packed_runs(pages: &Pages, bytes: Range<u64>) -> io::Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut offset = bytes.start.next_multiple_of(pages.shape.size as u64);
    while offset + 4 < bytes.end && (runs.len() as u64) < MAX_CPUS {
        let count = pages.shape.machine.order.read::<4>(&pages.input.bytes(offset, 4)?, 0);
        let mut chunks = Pages { run: Run { cpu: 0, offset, size: u64::MAX }, ..pages.clone() }.chunks(0, 1);
        let mut end = offset + 4;
        // The count is filled in last, so the chunks of an unfinished CPU go on as long as they are sound.
        for _ in 0..if count == 0 { u64::MAX } else { count } {
            let Some(chunk) = chunks.packed_at(end)? else { break };
            end += chunk.size;
        }
        if end > offset + 4 {
            runs.push(Run { cpu: 0, offset, size: end - offset - 4 });
        }
        offset = end.next_multiple_of(pages.shape.size as u64);
    }
    Ok(runs)
}

fn plain_runs(pages: &Pages, bytes: Range<u64>) -> io::Result<Vec<Run>> {
    let page_bytes = pages.shape.size as u64;
    let mut runs: Vec<Run> = Vec::new();
    let mut last = u64::MAX;
    for offset in (bytes.start.next_multiple_of(page_bytes)..bytes.end.saturating_sub(8)).step_by(pages.shape.size) {
        let time = pages.shape.machine.order.read::<8>(&pages.input.bytes(offset, 8)?, 0);
        let has_room = (runs.len() as u64) < MAX_CPUS;
        match runs.last_mut() {
            Some(run) if time >= last || !has_room => run.size += page_bytes,
            _ => runs.push(Run { cpu: 0, offset, size: page_bytes }),
        }
        last = time;
    }
    Ok(runs)
}
