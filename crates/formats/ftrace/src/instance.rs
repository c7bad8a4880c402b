//! An instance of the kernel's ring buffer, as a file lists it.

use std::io::{self, BufRead};

use tracemill_core::text::grouped;
use tracemill_tracefs::{Cursor, invalid};

use crate::codec::Codec;

pub const MAX_CPUS: u64 = 8192;
pub const MAX_INSTANCES: usize = 256;
const PAGE_BYTES: std::ops::RangeInclusive<u64> = 256..=2 << 20;
/// The most bytes of a page for each CPU of each instance. A merge holds a chunk of each.
const MAX_ROW_OF_PAGES: usize = 128 << 20;

pub struct Instance {
    /// Empty for the main one.
    pub name: String,
    pub clock: String,
    pub page_bytes: usize,
    pub codec: Option<Codec>,
    pub runs: Vec<Run>,
}

/// Where a CPU's pages are.
#[derive(Clone, Copy)]
pub struct Run {
    pub cpu: u64,
    pub offset: u64,
    /// Without the count of chunks, with which packed pages begin.
    pub size: u64,
}

impl Run {
    /// Version 6 lists every CPU in turn, and version 7 gives the numbers of those that it lists.
    pub fn read_list(cursor: &mut Cursor<impl BufRead>, count: u64, has_numbers: bool) -> io::Result<Vec<Self>> {
        if count > MAX_CPUS {
            return Err(invalid(format_args!(
                "it has {} CPUs, and the limit is {}",
                grouped(count),
                grouped(MAX_CPUS)
            )));
        }
        let mut runs = Vec::new();
        for index in 0..count {
            let cpu = if has_numbers { cursor.number::<4>()? } else { index };
            runs.push(Self { cpu, offset: cursor.number::<8>()?, size: cursor.number::<8>()? });
        }
        runs.retain(|run| run.size > 0);
        Ok(runs)
    }
}

pub fn checked_page_bytes(bytes: u64) -> io::Result<usize> {
    if PAGE_BYTES.contains(&bytes) {
        Ok(bytes as usize)
    } else {
        Err(invalid(format_args!("a page cannot have {} bytes", grouped(bytes))))
    }
}

pub fn check_room(instances: &[Instance]) -> Result<(), String> {
    let bytes: usize = instances
        .iter()
        .map(|instance| instance.page_bytes.saturating_mul(instance.runs.len()))
        .fold(0, usize::saturating_add);
    if bytes > MAX_ROW_OF_PAGES {
        return Err(format!("a page for each of its CPUs takes over {} bytes", grouped(MAX_ROW_OF_PAGES as u64)));
    }
    Ok(())
}
