//! LTTng's packet indexes. They may be stale or wrong, so they only suggest where to look; the packets decide.

use std::path::{Path, PathBuf};

use tracemill_core::text::{counted, grouped};
use tracemill_core::{ByteOrder, Input, Note};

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

/// One stream file's index.
struct Index {
    input: std::sync::Arc<Input>,
    /// The bytes of an entry.
    width: usize,
}

/// The entries for a stream file, as far as they are contiguous and in time order.
pub fn read(stream: &Path) -> Option<Vec<Entry>> {
    let mut entries = Index::open(&path_of(stream)?)?.entries()?;
    let in_order = entries.windows(2).take_while(|pair| pair[0].end <= pair[1].begin).count() + 1;
    let sound = entries.iter().take_while(|entry| entry.begin <= entry.end).count();
    entries.truncate(count_contiguous(&entries).min(in_order).min(sound));
    Some(entries)
}

/// How many bytes of a stream file its index lists.
pub fn listed_bytes(stream: &Path) -> Option<u64> {
    Some(Index::open(&path_of(stream)?)?.last()?.next_offset())
}

/// Names what the indexes in a trace's folder list and its stream files lack.
pub fn missing(folder: &Path) -> Vec<Note> {
    let entries = folder.join("index").read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "idx"));
    paths.sort();
    paths.iter().filter_map(|path| Index::open(path)?.lacking_in(&folder.join(path.file_stem()?))).collect()
}

/// How many entries, from the first, cover the file from its start with no gap.
fn count_contiguous(entries: &[Entry]) -> usize {
    let starts = [0].into_iter().chain(entries.iter().map(Entry::next_offset));
    entries.iter().zip(starts).take_while(|(entry, start)| entry.offset == *start && entry.size > 0).count()
}

fn path_of(stream: &Path) -> Option<PathBuf> {
    let mut name = stream.file_name()?.to_owned();
    name.push(".idx");
    Some(stream.with_file_name("index").join(name))
}

impl Index {
    fn open(path: &Path) -> Option<Self> {
        let input = path.is_file().then(|| Input::open(path).ok())??;
        let header = input.bytes(0, HEADER).ok().filter(|header| header.len() == HEADER)?;
        let width = ByteOrder::Big.read::<4>(&header, 12) as usize;
        (ByteOrder::Big.read::<4>(&header, 0) == MAGIC && width >= LEAST_ENTRY).then_some(Self { input, width })
    }

    fn entries(&self) -> Option<Vec<Entry>> {
        let bytes = (self.input.size() <= MAX_BYTES).then(|| self.input.bytes(HEADER as u64, usize::MAX).ok())??;
        Some(bytes.chunks_exact(self.width).map(Entry::parse).collect())
    }

    fn last(&self) -> Option<Entry> {
        let place = ((self.input.size() - HEADER as u64) / self.width as u64).checked_sub(1)?;
        Some(Entry::parse(&self.input.bytes(HEADER as u64 + place * self.width as u64, LEAST_ENTRY).ok()?))
    }

    /// The note for packets that it lists past the end of its stream file.
    fn lacking_in(&self, stream: &Path) -> Option<Note> {
        let size = stream.metadata().ok().map(|about| about.len());
        let present = size.unwrap_or(0);
        // A packet that is only cut speaks for itself.
        if self.last()?.offset < present {
            return None;
        }
        // Only entries that follow each other from the file's start are believed.
        let mut entries = self.entries()?;
        entries.truncate(count_contiguous(&entries));
        let gone = entries.iter().filter(|entry| entry.offset >= present).count() as u64;
        let last = entries.last().filter(|_| gone > 0)?;
        let packets = counted(gone, "packet");
        let reason = match size {
            None => format!("the file is gone, but the index lists {packets} in it"),
            Some(_) => format!("the index lists {packets} more, up to byte {}", grouped(last.next_offset())),
        };
        let advice = "Copy the trace again if the original is whole. If this is meant, delete the file's index too.";
        Some(Note::damage(stream, present, last.next_offset() - present, reason).advise(advice))
    }
}

impl Entry {
    fn parse(bytes: &[u8]) -> Self {
        let word = |index: usize| ByteOrder::Big.read::<8>(bytes, 8 * index);
        Self { offset: word(0), size: word(1) / 8, begin: word(3), end: word(4) }
    }

    fn next_offset(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

#[cfg(test)]
mod tests {
    use tracemill_core::NoteKind;

    use super::*;
    use crate::sample::{HEAD, Head, Sample, packet_of, with_packets};

    const PACKET: u64 = HEAD as u64 + 13;

    fn packets(count: u32) -> Vec<u8> {
        (0..count)
            .flat_map(|number| packet_of(64, Head { number, ..Head::default() }, &[100 + u64::from(number)]))
            .collect()
    }

    fn index(count: u64) -> Vec<u8> {
        let entry =
            |n: u64| [n * PACKET, 8 * PACKET, 8 * PACKET, 100 + n, 100 + n, 0, 0].map(u64::to_be_bytes).concat();
        let header = [MAGIC as u32, 1, 0, LEAST_ENTRY as u32].map(u32::to_be_bytes).concat();
        header.into_iter().chain((0..count).flat_map(entry)).collect()
    }

    #[test]
    fn what_only_the_index_still_has_is_damage() {
        let sample = Sample::new(&with_packets(64), &packets(3)).with("index/stream.idx", &index(5));
        let reading = sample.with("index/other.idx", &index(2)).with("index/idle.idx", &index(0)).read();
        let said =
            ["the file is gone, but the index lists 2 packets in it", "the index lists 2 packets more, up to byte 285"];
        assert_eq!(reading.said(NoteKind::Damage), said);
        assert_eq!(reading.times, [100, 101, 102]);
    }

    #[test]
    fn an_index_that_lists_too_little_hides_nothing() {
        let metadata = with_packets(64) + "env { tracer_name = \"lttng-ust\"; tracer_major = 2; tracer_minor = 13; };";
        let sample = Sample::new(&metadata, &packets(30)).with("index/stream.idx", &index(20));
        assert_eq!(sample.read().notes, []);
        assert_eq!(sample.times_in(118, 122), [118, 119, 120, 121, 122]);
    }

    #[test]
    fn a_garbled_index_is_not_believed() {
        let garbled = [index(0), vec![0xFF; LEAST_ENTRY]].concat();
        assert_eq!(Sample::new(&with_packets(64), &packets(3)).with("index/stream.idx", &garbled).read().notes, []);
    }
}
