//! Which streams have packets in a file. Mostly it is one, but a serial link or a socket carries them all in turn.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::text::grouped;
use tracemill_core::{Input, Note, Opening, Scan};

use crate::compile::schema::Schema;
use crate::metadata::model::Register;
use crate::read::index;
use crate::read::packet::{Item, Packet};
use crate::read::walk::{Extent, Walker};

/// The most streams that are told apart in one file.
const MAX_STREAMS: usize = 1 << 16;

/// One stream's part of a file.
pub struct Share {
    pub file: StreamFile,
    /// `None` if the file has no sound packet.
    pub first: Option<Packet>,
    /// What tells it from the file's other streams, to be added to the file's name.
    pub suffix: String,
}

/// A stream's share of one file.
#[derive(Clone)]
pub struct StreamFile {
    pub input: Arc<Input>,
    /// The time at which its first packet begins.
    pub begin: u64,
    /// Its packets, if other streams have some in the file too.
    pub route: Option<Arc<[Extent]>>,
    /// Whether it has the file's first packet, which makes it the one stream that lists the file as its own.
    pub is_first_in_file: bool,
}

impl StreamFile {
    pub fn size(&self) -> u64 {
        self.route.as_ref().map_or(self.input.size(), |route| route.iter().map(|extent| extent.present).sum())
    }
}

/// What tells one stream's packets from another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    class: usize,
    id: Option<u64>,
    cpu: Option<u64>,
}

/// What the headers of a whole file show.
#[derive(Default)]
struct Census {
    /// For each key, the end of its latest packet.
    ends: HashMap<Key, u64>,
    has_overlap: bool,
    has_overlap_within_a_key: bool,
}

/// The shares of a file, in the order of their streams' ids.
///
/// A growing file is taken as one stream: its headers would have to be walked again in every round, and its events are
/// put in order afterwards anyway.
pub fn shares(schema: &Arc<Schema>, input: &Arc<Input>, opening: &mut Opening) -> Vec<Share> {
    let first = first_packets(schema, input).next();
    let may_be_shared = first.as_ref().is_some_and(|first| may_be_shared(schema, first)) && !opening.growing;
    let census = if may_be_shared { Census::of(schema, input) } else { Census::default() };
    if census.ends.len() > MAX_STREAMS {
        let reason =
            format!("the file has packets of over {} streams, and is read as one", grouped(MAX_STREAMS as u64));
        opening.notes.push(Note::warning(input.path(), reason).advise("Its events are not sorted by time."));
    } else if let Some(by_cpu) = census.split_by_cpu() {
        return split(schema, input, by_cpu, &mut opening.notes);
    }
    let begin = first.as_ref().and_then(|first| first.begin).unwrap_or(0);
    let file = StreamFile { input: input.clone(), begin, route: None, is_first_in_file: true };
    vec![Share { file, first, suffix: String::new() }]
}

/// A file's packets, for a caller that wants only the first few.
pub fn first_packets(schema: &Arc<Schema>, input: &Arc<Input>) -> impl Iterator<Item = Packet> + use<> {
    let scan = Arc::new(Scan { window: 0, ..Scan::whole() });
    Walker::new(schema, input, &scan).filter_map(Item::packet)
}

fn may_be_shared(schema: &Schema, first: &Packet) -> bool {
    let can_differ = schema.streams.len() > 1 || schema.header_widths.has(Register::StreamId) || first.cpu.is_some();
    // LTTng indexes one stream's file.
    let is_indexed =
        || schema.quirks.keeps_order && index::listed_bytes(first.input.path()) == Some(first.input.size());
    can_differ && first.offset + first.present < first.input.size() && !is_indexed()
}

fn split(schema: &Arc<Schema>, input: &Arc<Input>, by_cpu: bool, notes: &mut Vec<Note>) -> Vec<Share> {
    let mut streams: HashMap<Key, (Packet, Vec<Extent>)> = HashMap::default();
    for item in Walker::new(schema, input, &Arc::new(Scan::whole())) {
        match item {
            Item::Note(note) => notes.push(note),
            // Nothing tells whose it was.
            Item::Headless(headless) => notes.push(headless.note),
            Item::Packet(packet) => {
                let extent = Extent { offset: packet.offset, present: packet.present };
                let key = Key { cpu: packet.cpu.filter(|_| by_cpu), ..Key::of(&packet) };
                let (_, extents) = streams.entry(key).or_insert_with(|| (packet, Vec::new()));
                extents.push(extent);
            }
        }
    }
    let start = streams.values().map(|(first, _)| first.offset).min();
    let mut streams: Vec<_> = streams.into_iter().collect();
    streams.sort_by_key(|(key, _)| *key);
    let share = |(key, (first, route)): (Key, (Packet, Vec<Extent>))| {
        let class = (schema.streams.len() > 1).then(|| schema.streams[key.class].id);
        let ids: Vec<_> = [class, key.id, key.cpu].into_iter().flatten().map(|id| id.to_string()).collect();
        let file = StreamFile {
            input: input.clone(),
            begin: first.begin.unwrap_or(0),
            route: Some(route.into()),
            is_first_in_file: Some(first.offset) == start,
        };
        Share { file, first: Some(first), suffix: format!("#{}", ids.join(".")) }
    };
    streams.into_iter().map(share).collect()
}

impl Key {
    /// A CPU's number stands in for a stream id only where there is none.
    fn of(packet: &Packet) -> Self {
        Self { class: packet.stream, id: packet.stream_id, cpu: packet.cpu.filter(|_| packet.stream_id.is_none()) }
    }
}

impl Census {
    fn of(schema: &Arc<Schema>, input: &Arc<Input>) -> Self {
        let mut census = Self::default();
        let mut latest = 0;
        for packet in Walker::new(schema, input, &Arc::new(Scan::whole())).filter_map(Item::packet) {
            let begin = packet.begin.unwrap_or(0);
            let end = packet.times().map_or(begin, |(_, end)| end);
            census.has_overlap |= begin < latest;
            census.has_overlap_within_a_key |=
                census.ends.insert(Key::of(&packet), end).is_some_and(|last| begin < last);
            latest = end;
            if census.ends.len() > MAX_STREAMS {
                break;
            }
        }
        census
    }

    /// `None` if the file is one stream, or else whether CPUs tell its streams apart.
    ///
    /// One stream may move from CPU to CPU, so they do only if that is what puts the packets in order.
    fn split_by_cpu(&self) -> Option<bool> {
        let first = self.ends.keys().next()?;
        let has_several_ids = self.ends.keys().any(|key| (key.class, key.id) != (first.class, first.id));
        let by_cpu = self.has_overlap && !self.has_overlap_within_a_key && first.cpu.is_some();
        (has_several_ids || by_cpu).then_some(by_cpu)
    }
}

#[cfg(test)]
mod tests {
    use crate::sample::{Head, Sample, packet_of, with_packets};

    /// Packets in turn for two heads. Their times overlap, or with `apart`, follow each other.
    fn in_turn(heads: [Head; 2], apart: bool) -> Vec<u8> {
        let times: [&[u64]; 4] = if apart {
            [&[10, 11], &[12, 13], &[14, 15], &[16, 17]]
        } else {
            [&[10, 12], &[11, 13], &[14, 16], &[15, 17]]
        };
        (0..4).flat_map(|n| packet_of(64, Head { number: n as u32 / 2, ..heads[n % 2] }, times[n])).collect()
    }

    #[test]
    fn streams_in_one_file_are_told_by_their_ids() {
        let heads = [7, 3].map(|stream| Head { stream, ..Head::default() });
        let reading = Sample::new(&with_packets(64), &in_turn(heads, false)).read();
        assert_eq!(reading.streams, ["stream#3", "stream#7"]);
        assert_eq!((reading.times, reading.notes), (vec![11, 13, 15, 17, 10, 12, 14, 16], vec![]));
    }

    #[test]
    fn with_no_ids_cpus_tell_them_only_where_that_gives_order() {
        let metadata = with_packets(64).replace("stream_instance_id", "unused");
        let heads = [0, 1].map(|cpu| Head { cpu, ..Head::default() });
        assert_eq!(Sample::new(&metadata, &in_turn(heads, false)).read().streams, ["stream#0", "stream#1"]);
        assert_eq!(Sample::new(&metadata, &in_turn(heads, true)).read().streams, ["stream"]);
    }
}
