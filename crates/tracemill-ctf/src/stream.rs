//! One data stream: its files joined in time order, its loss counted, and its packets cut into segments.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Input, Mark, Note, Scan, Segment, Segments, Stream, StreamInfo, TimeRange};

use crate::model::Dialect;
use crate::packet::{Item, Packet};
use crate::reader::{LOSS_MARK, Reader};
use crate::schema::Schema;
use crate::walk::Walker;

/// A segment covers about this many windows.
const SEGMENT_WINDOWS: u64 = 8;

pub struct DataStream {
    pub info: Arc<StreamInfo>,
    pub schema: Arc<Schema>,
    /// The index of its stream class.
    pub class: usize,
    /// Each file, and the time at which its first packet begins.
    pub files: Vec<(u64, Arc<Input>)>,
}

impl Stream for DataStream {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let decoders = self.schema.decoders(&scan);
        let mut items = Items::new(&self, &scan);
        let independent = self.schema.streams.get(self.class).is_some_and(|plan| plan.has_independent_packets());
        if !independent || scan.is_growing() {
            let reader = Reader::new(&self.schema, decoders, &scan, Box::new(items), u64::MAX);
            return Box::new(std::iter::once(Box::new(reader) as Box<dyn Segment>));
        }
        Box::new(std::iter::from_fn(move || {
            let (mut taken, mut bytes, mut end) = (Vec::new(), 0, 0);
            while bytes < SEGMENT_WINDOWS * scan.window as u64 && taken.len() < scan.window / 64 {
                let Some(item) = items.next() else { break };
                if let Item::Packet(packet) = &item {
                    bytes += packet.present * if packet.packed { 8 } else { 1 };
                    end = end.max(packet.offset + packet.present);
                }
                taken.push(item);
            }
            let reader =
                |items: Vec<_>| Reader::new(&self.schema, decoders.clone(), &scan, Box::new(items.into_iter()), end);
            (!taken.is_empty()).then(|| Box::new(reader(taken)) as Box<dyn Segment>)
        }))
    }

    fn files(&self) -> Vec<(std::path::PathBuf, Vec<u64>)> {
        const PIECE_BYTES: u64 = 1 << 20;
        let pieces = |(_, input): &(u64, Arc<Input>)| {
            let starts = Walker::new(&self.schema, input, &Arc::new(Scan::whole()))
                .filter_map(Item::packet)
                .map(|packet| packet.offset);
            let mut done = 0;
            let piece = |end: u64| {
                (end - done >= PIECE_BYTES || end == input.size()).then(|| end - std::mem::replace(&mut done, end))
            };
            (input.path().into(), starts.chain([input.size()]).filter_map(piece).collect())
        };
        self.files.iter().map(pieces).collect()
    }

    fn extent(&self) -> Option<TimeRange> {
        let plan = self.schema.streams.get(self.class).filter(|plan| plan.has_independent_packets())?;
        let mut extent = None;
        for item in Items::new(self, &Arc::new(Scan::whole())) {
            if let Item::Packet(packet) = item {
                let (begin, end) = (packet.begin?, packet.end.filter(|&end| end != u64::MAX)?);
                let range =
                    TimeRange { begin: plan.scale.time(begin), end: plan.scale.time((end >= begin).then_some(end)?) };
                extent = Some(extent.map_or(range, |extent| range.union(extent)));
            }
        }
        extent
    }
}

/// The packets that a scan needs, with notes between them.
struct Items {
    schema: Arc<Schema>,
    scan: Arc<Scan>,
    files: Vec<File>,
    /// The files, by the time of their next packet.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    ready: VecDeque<Item>,
    /// The last packet of each stream; a file has several only if it mixes streams.
    last: HashMap<(usize, Option<u64>), Packet>,
}

struct File {
    input: Arc<Input>,
    walker: Option<std::iter::Peekable<Walker>>,
}

impl Items {
    fn new(stream: &DataStream, scan: &Arc<Scan>) -> Self {
        Self {
            schema: stream.schema.clone(),
            scan: scan.clone(),
            files: stream.files.iter().map(|(_, input)| File { input: input.clone(), walker: None }).collect(),
            queue: stream.files.iter().enumerate().map(|(index, (begin, _))| Reverse((*begin, index))).collect(),
            ready: VecDeque::new(),
            last: HashMap::default(),
        }
    }

    fn next_of_any_file(&mut self) -> Option<Item> {
        loop {
            let Reverse((time, index)) = self.queue.pop()?;
            let file = &mut self.files[index];
            let walker =
                file.walker.get_or_insert_with(|| Walker::new(&self.schema, &file.input, &self.scan).peekable());
            let item = walker.next();
            match walker.peek() {
                Some(Item::Packet(next)) => self.queue.push(Reverse((next.begin.unwrap_or(time), index))),
                Some(Item::Note(_)) => self.queue.push(Reverse((time, index))),
                None => file.walker = None,
            }
            if item.is_some() {
                return item;
            }
        }
    }

    fn admit(&mut self, packet: Packet) {
        let (path, plan) = (packet.input.path(), &self.schema.streams[packet.stream]);
        let last = self.last.insert((packet.stream, packet.stream_id), packet.clone());
        let identity = |packet: &Packet| (packet.begin, packet.end, packet.sequence, packet.content_bits);
        // Snapshots of one ring buffer overlap.
        if last
            .as_ref()
            .is_some_and(|last| !Arc::ptr_eq(&last.input, &packet.input) && identity(last) == identity(&packet))
        {
            return;
        }
        let counters = |packet: &Packet| [packet.discarded, packet.sequence].map(|counter| counter.map(|c| c.value));
        let before = last.as_ref().map(counters).unwrap_or_else(|| {
            let mark = self.scan.mark(path, LOSS_MARK);
            [mark.position, mark.clock].map(|stored| stored.checked_sub(1))
        });
        let [position, clock] = counters(&packet).map(|value| value.map_or(0, |value| value.wrapping_add(1)));
        self.scan.set_mark(path, LOSS_MARK, Mark { position, clock });

        let (first, end) = packet.bounds;
        let end = if end == u64::MAX { TimeRange::ALL.end } else { plan.scale.time(end) };
        if plan.clock.is_some() && !self.scan.range.overlaps(TimeRange { begin: plan.scale.time(first), end }) {
            return;
        }
        let is_proposal = matches!(self.schema.dialect(), Dialect::Prop | Dialect::Early);
        let events = packet.discarded.zip(before[0]).map_or(0, |(now, before)| now.since(before, now.bits == 64));
        let packets = packet
            .sequence
            .zip(before[1])
            .map_or(0, |(now, before)| now.since(before, !is_proposal || now.bits >= 32).saturating_sub(1));
        if let Some(oddity) = packet.oddity.filter(|_| last.as_ref().is_none_or(|last| last.oddity != packet.oddity)) {
            let note = Note::quirk(path, oddity).at(packet.offset);
            self.ready.push_back(Item::Note(
                note.advise("If the events look wrong, the metadata belongs to another recording."),
            ));
        }
        if events > 0 || packets > 0 {
            let time = packet.begin.filter(|_| plan.has_independent_packets()).map(|begin| plan.scale.time(begin));
            self.ready.push_back(Item::Note(Note::loss(path, events, packets, time).at(packet.offset)));
        }
        if plan.has_independent_packets() && last.is_some_and(|last| packet.begin < last.begin) {
            self.ready.push_back(Item::Note(Note::step_back(path, packet.offset)));
        }
        self.ready.push_back(Item::Packet(packet));
    }
}

impl Iterator for Items {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        while self.ready.is_empty() {
            match self.next_of_any_file()? {
                Item::Packet(packet) => self.admit(packet),
                note => return Some(note),
            }
        }
        self.ready.pop_front()
    }
}
