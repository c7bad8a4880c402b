//! LTTng's packet indexes. They may be stale or wrong, so they only suggest where to look; the packets decide.

use std::path::Path;

use tracemill_core::ByteOrder;

const MAGIC: u64 = 0xC1F1_DCC1;
const HEADER: usize = 16;
const LEAST_ENTRY: usize = 56;
const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub offset: u64,
    pub size: u64,
    pub begin: u64,
    pub end: u64,
}

/// The entries for a stream file, as far as they are contiguous and in time order.
pub fn read(stream: &Path) -> Option<Vec<Entry>> {
    let mut name = stream.file_name()?.to_owned();
    name.push(".idx");
    let path = stream.with_file_name("index").join(name);
    path.metadata().ok().filter(|about| about.is_file() && about.len() <= MAX_BYTES)?;
    let bytes = std::fs::read(path).ok().filter(|bytes| bytes.len() >= HEADER)?;
    let width = ByteOrder::Big.read::<4>(&bytes, 12) as usize;
    (ByteOrder::Big.read::<4>(&bytes, 0) == MAGIC && width >= LEAST_ENTRY).then_some(())?;
    let entries = bytes[HEADER..].chunks_exact(width).map(|entry| {
        let word = |index: usize| ByteOrder::Big.read::<8>(entry, 8 * index);
        Entry { offset: word(0), size: word(1) / 8, begin: word(3), end: word(4) }
    });
    let (mut offset, mut time) = (0u64, 0);
    let follows = |entry: &Entry| {
        let follows = entry.offset == offset && time <= entry.begin && entry.begin <= entry.end;
        (offset, time) = (offset.saturating_add(entry.size), entry.end);
        follows
    };
    Some(entries.take_while(follows).collect())
}
