//! One data stream, and how it is cut into segments.

use std::path::PathBuf;
use std::sync::Arc;

use tracemill_core::{Scan, Segment, Segments, Started, Stream, StreamInfo, TimeRange};

use crate::compile::schema::Schema;
use crate::decode::cache::DecoderCache;
use crate::read::chain::Chain;
use crate::read::packet::{Item, Packet};
use crate::read::reader::Reader;
use crate::read::shares::StreamFile;
use crate::read::walk::Walker;

/// A segment covers about this many windows.
const SEGMENT_WINDOWS: u64 = 8;

pub struct DataStream {
    pub info: Arc<StreamInfo>,
    pub schema: Arc<Schema>,
    /// Shared with the trace's other streams.
    pub decoders: Arc<DecoderCache>,
    /// The index of its stream class.
    pub class: usize,
    /// Stays the same while the trace grows, whichever files the stream has.
    pub identity: u64,
    pub files: Vec<StreamFile>,
}

impl Stream for DataStream {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let decoders = self.decoders.for_scan(&scan);
        let mut items = Chain::new(&self.schema, self.identity, &self.files, &scan);
        let independent = self.schema.streams.get(self.class).is_some_and(|plan| plan.has_independent_packets());
        if !independent || scan.is_growing() {
            let reader = Reader::new(&self.schema, self.identity, decoders, &scan, Box::new(items), u64::MAX);
            return Box::new(std::iter::once(Box::new(reader) as Box<dyn Segment>));
        }
        Box::new(std::iter::from_fn(move || {
            let start = items.position();
            let mut taken = Vec::new();
            let mut bytes = 0;
            let mut end = 0;
            while (bytes < SEGMENT_WINDOWS * scan.window as u64 && taken.len() <= scan.window / 64)
                || items.is_within_packet()
            {
                let Some(item) = items.next() else { break };
                if let Some(packet) = item.bytes() {
                    bytes += packet.present * if packet.packed { 8 } else { 1 };
                    end = end.max(packet.offset + packet.present);
                }
                taken.push(item);
            }
            if taken.is_empty() {
                return None;
            }
            let reader =
                Reader::new(&self.schema, self.identity, decoders.clone(), &scan, Box::new(taken.into_iter()), end);
            Some(Box::new(Started { start, segment: reader }) as Box<dyn Segment>)
        }))
    }

    fn files(&self) -> Vec<(PathBuf, Vec<u64>)> {
        const PIECE_BYTES: u64 = 1 << 20;
        let pieces = |StreamFile { input, .. }: &StreamFile| {
            let starts = Walker::new(&self.schema, input, &Arc::new(Scan::whole()))
                .filter_map(Item::packet)
                .map(|packet| packet.offset);
            let mut done = 0;
            let piece = |end: u64| {
                (end - done >= PIECE_BYTES || end == input.size()).then(|| end - std::mem::replace(&mut done, end))
            };
            (input.path().into(), starts.chain([input.size()]).filter_map(piece).collect())
        };
        self.files.iter().filter(|file| file.is_first_in_file).map(pieces).collect()
    }

    fn packets(&self, range: TimeRange) -> Option<u64> {
        let scale = self.schema.streams.get(self.class)?.scale;
        let overlaps = |packet: &Packet| {
            packet.begin.is_none_or(|begin| scale.time(begin) <= range.end)
                && packet.end.is_none_or(|end| scale.time(end) >= range.begin)
        };
        let items = Chain::new(&self.schema, self.identity, &self.files, &Arc::new(Scan::whole()));
        Some(items.filter_map(Item::packet).filter(overlaps).count() as u64)
    }

    fn extent(&self) -> Option<TimeRange> {
        let plan = self.schema.streams.get(self.class).filter(|plan| plan.has_independent_packets())?;
        let mut extent = None;
        for item in Chain::new(&self.schema, self.identity, &self.files, &Arc::new(Scan::whole())) {
            if let Item::Packet(packet) = item {
                let begin = packet.begin?;
                let end = packet.end.filter(|&end| end != u64::MAX)?;
                let range =
                    TimeRange { begin: plan.scale.time(begin), end: plan.scale.time((end >= begin).then_some(end)?) };
                extent = Some(extent.map_or(range, |extent| range.union(extent)));
            }
        }
        extent
    }
}
