//! A stream's packets that a scan needs: from all its files, in time order, with the loss between them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::iter::Peekable;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::text::counted;
use tracemill_core::{Counters, Note, Position, Scan, TimeRange};

use crate::compile::schema::Schema;
use crate::metadata::model::Dialect;
use crate::read::cursors::counters_key;
use crate::read::packet::{Item, Packet};
use crate::read::shares::StreamFile;
use crate::read::walk::Walker;

pub struct Chain {
    schema: Arc<Schema>,
    scan: Arc<Scan>,
    identity: u64,
    files: Vec<File>,
    /// The files, by the time of their next packet.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// A packet with the notes around it, or one item of another sort.
    ready: VecDeque<Item>,
    /// Of the packet in `ready`, until the first of those items is taken.
    ready_position: Option<Position>,
    stage: Stage,
    /// The last packet, by stream class and stream id. There are several only in a growing file that mixes streams.
    last: HashMap<(usize, Option<u64>), Packet>,
}

/// Where the chain is, beside the scan's part. Headers before the part are read too, for the loss that they count.
#[derive(PartialEq)]
enum Stage {
    Before,
    Within,
    After,
}

struct File {
    share: StreamFile,
    /// From the file's first packet to its last.
    walker: Option<Peekable<Walker>>,
}

/// What the tracer lost before a packet.
#[derive(Debug, Default, PartialEq)]
struct Loss {
    events: u64,
    packets: u64,
    /// Events that it lost at some time before the trace's first packet ended, perhaps before the trace began.
    earlier_events: u64,
}

impl Chain {
    /// `identity` and `files` are the stream's.
    pub fn new(schema: &Arc<Schema>, identity: u64, files: &[StreamFile], scan: &Arc<Scan>) -> Self {
        Self {
            schema: schema.clone(),
            scan: scan.clone(),
            identity,
            files: files.iter().map(|share| File { share: share.clone(), walker: None }).collect(),
            queue: files.iter().enumerate().map(|(index, file)| Reverse((file.begin, index))).collect(),
            ready: VecDeque::new(),
            ready_position: None,
            stage: if scan.part.start == Position::START { Stage::Within } else { Stage::Before },
            last: HashMap::default(),
        }
    }

    /// The position of the next item, if a scan can start there.
    pub fn position(&mut self) -> Option<Position> {
        self.fill();
        self.ready_position
    }

    /// Whether the next item belongs with the last packet.
    pub fn is_within_packet(&self) -> bool {
        !self.ready.is_empty() && self.ready_position.is_none()
    }

    fn fill(&mut self) {
        while self.ready.is_empty() && self.stage != Stage::After {
            let Some((file, item)) = self.next_of_any_file() else {
                if std::mem::replace(&mut self.stage, Stage::After) == Stage::Before {
                    self.ready.extend(
                        self.files.first().map(|file| Item::Note(Note::lost_position(file.share.input.path()))),
                    );
                }
                return;
            };
            if let Item::Packet(packet) = item {
                // Files count from 1, since the first byte of the first may not be the start of the stream.
                let position = Position { file: file as u32 + 1, ..Position::at(packet.offset) };
                if position == self.scan.part.end {
                    self.stage = Stage::After;
                    return;
                }
                if position == self.scan.part.start {
                    self.stage = Stage::Within;
                }
                self.admit(packet);
                self.ready_position = Some(position);
            } else {
                self.ready.push_back(item);
            }
            if self.stage == Stage::Before || self.ready.is_empty() {
                self.ready.clear();
                self.ready_position = None;
            }
        }
    }

    /// With the index of its file.
    fn next_of_any_file(&mut self) -> Option<(usize, Item)> {
        loop {
            let Reverse((time, index)) = self.queue.pop()?;
            let File { share, walker: place } = &mut self.files[index];
            let start = || Walker::new(&self.schema, &share.input, &self.scan).along(share.route.clone()).peekable();
            let walker = place.get_or_insert_with(start);
            let item = walker.next();
            match walker.peek() {
                Some(Item::Packet(next)) => self.queue.push(Reverse((next.begin.unwrap_or(time), index))),
                Some(Item::Note(_) | Item::Headless(_)) => self.queue.push(Reverse((time, index))),
                None => *place = None,
            }
            if let Some(item) = item {
                return Some((index, item));
            }
        }
    }

    fn admit(&mut self, packet: Packet) {
        let last = self.last.insert((packet.stream, packet.stream_id), packet.clone());
        if last.as_ref().is_some_and(|last| is_copy(last, &packet)) || !self.may_be_in_range(&packet) {
            return;
        }
        let mut notes = Vec::new();
        let path = packet.input.path();
        if let Some(oddity) = packet.oddity.filter(|_| last.as_ref().is_none_or(|last| last.oddity != packet.oddity)) {
            let advice = "If the events look wrong, the metadata belongs to another recording.";
            notes.push(Note::quirk(path, oddity).advise(advice));
        }

        let plan = &self.schema.streams[packet.stream];
        let earlier_scan = || self.scan.reached.as_ref()?.counters(counters_key(self.identity, &packet));
        let loss = Loss::before(&packet, last.as_ref().map(Packet::counters).or_else(earlier_scan), &self.schema);
        if loss.events > 0 || loss.packets > 0 {
            let time = packet.begin.filter(|_| plan.has_independent_packets()).map(|begin| plan.scale.time(begin));
            notes.push(Note::loss(path, loss.events, loss.packets, time));
        }
        if loss.earlier_events > 0 {
            let lost = counted(loss.earlier_events, "event");
            let note = Note::warning(path, format_args!("the tracer had lost {lost} by the end of this first packet"));
            notes.push(note.advise("That may have been before this trace began, so they are not counted as its loss."));
        }

        if let Some(last) = last.filter(|_| plan.has_independent_packets()) {
            let overlaps = last.times().is_some_and(|(_, end)| packet.begin.is_some_and(|begin| begin < end));
            if packet.begin < last.begin {
                notes.push(Note::step_back(path, packet.offset));
            } else if overlaps && !self.schema.quirks.keeps_order {
                let note = Note::warning(path, "a packet begins before the one before it ends");
                notes
                    .push(note.advise("The stream's own order is kept, so the output may not be sorted by time here."));
            }
        }
        self.ready.extend(notes.into_iter().map(|note| Item::Note(note.at(packet.offset))));
        let loss_end = (loss.events > 0 || loss.earlier_events > 0).then(|| {
            let mut note = Note::loss_end(path);
            note.time = packet.times().filter(|_| plan.has_independent_packets()).map(|(_, end)| plan.scale.time(end));
            note
        });
        self.ready.push_back(Item::Packet(packet));
        self.ready.extend(loss_end.map(Item::Note));
    }

    fn may_be_in_range(&self, packet: &Packet) -> bool {
        let plan = &self.schema.streams[packet.stream];
        if plan.clock.is_none() || self.scan.range == TimeRange::ALL {
            return true;
        }
        let begin = plan.scale.time(*packet.reach.start());
        let end = match *packet.reach.end() {
            u64::MAX => TimeRange::ALL.end,
            end => plan.scale.time(end),
        };
        self.scan.range.overlaps(TimeRange { begin, end })
    }
}

impl Iterator for Chain {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        self.fill();
        self.ready_position = None;
        self.ready.pop_front()
    }
}

impl Loss {
    /// `earlier` is what the packet before it said, if the trace has that.
    fn before(packet: &Packet, earlier: Option<Counters>, schema: &Schema) -> Self {
        let discarded = packet.discarded.map_or(0, |counter| counter.value);
        let is_numbered_first = packet.sequence.is_some_and(|counter| counter.value == 0);
        let Some(earlier) = earlier else {
            // A snapshot or a rotated chunk starts in the middle of a recording, with the loss of all before it.
            return if is_numbered_first {
                Self { events: discarded, ..Self::default() }
            } else {
                Self { earlier_events: discarded, ..Self::default() }
            };
        };
        let is_proposal = matches!(schema.dialect(), Dialect::Prop | Dialect::Early);
        let sequence = packet.sequence.zip(earlier.sequence);
        let rise = sequence.map(|(now, before)| now.since(before, !is_proposal || now.bits >= 32));
        let has_restarted = rise == Some(0) && sequence.is_some_and(|(now, before)| now.value < before);
        let events = match packet.discarded.zip(earlier.discarded) {
            Some((now, before)) if has_restarted && is_numbered_first && now.value < before => discarded,
            Some((now, before)) => now.since(before, has_restarted || now.bits == 64),
            None => 0,
        };
        Self { events, packets: rise.unwrap_or(0).saturating_sub(1), earlier_events: 0 }
    }
}

/// Snapshots of one ring buffer overlap, so two files may have the same packet.
fn is_copy(last: &Packet, packet: &Packet) -> bool {
    let identity = |packet: &Packet| (packet.begin, packet.end, packet.sequence, packet.content_bits);
    !Arc::ptr_eq(&last.input, &packet.input) && identity(last) == identity(packet)
}

#[cfg(test)]
mod tests {
    use tracemill_core::NoteKind;

    use crate::sample::{Head, Sample, packet_of, with_packets};

    /// The lost events and packets, and the count of other notes, for packets with these numbers and counters.
    fn loss(packets: &[(u32, u32)]) -> (u64, u64, usize) {
        let packet =
            |(&(number, discarded), time)| packet_of(64, Head { number, discarded, ..Head::default() }, &[time]);
        let bytes: Vec<u8> = packets.iter().zip(100..).flat_map(packet).collect();
        let notes = Sample::new(&with_packets(64), &bytes).read().notes;
        let others = notes.iter().filter(|note| !note.is_gap()).count();
        (notes.iter().map(|note| note.lost_events).sum(), notes.iter().map(|note| note.lost_packets).sum(), others)
    }

    #[test]
    fn the_counter_of_the_packet_numbered_zero_starts_from_zero() {
        assert_eq!(loss(&[(0, 3), (1, 3), (4, 8)]), (8, 2, 0));
    }

    #[test]
    fn loss_before_a_snapshot_is_named_and_not_counted() {
        assert_eq!(loss(&[(7, 3), (8, 4)]), (1, 0, 1));
        assert_eq!(loss(&[(7, 0), (8, 0)]), (0, 0, 0));
    }

    #[test]
    fn a_packet_that_counts_lost_events_has_a_gap_at_each_edge() {
        let packet = |number, discarded| {
            packet_of(64, Head { number, discarded, ..Head::default() }, &[100 + u64::from(number)])
        };
        let bytes = [packet(0, 0), packet(1, 2), packet(4, 2)].concat();
        let kinds: Vec<_> = Sample::new(&with_packets(64), &bytes).read().notes.iter().map(|note| note.kind).collect();
        assert_eq!(kinds, [NoteKind::Loss, NoteKind::LossEnd, NoteKind::Loss]);
    }

    #[test]
    fn counters_wrap_and_restart() {
        assert_eq!(loss(&[(u32::MAX, 0), (0, u32::MAX), (1, 1)]), (1 << 32 | 1, 0, 0));
        assert_eq!(loss(&[(0, 0), (1, 50), (0, 2)]), (52, 0, 0));
    }

    #[test]
    fn a_range_finds_a_time_that_is_covered_twice() {
        const EVENTS: u64 = 50_000;
        // The clock steps back between packets or inside one, by less than a packet covers or by more.
        for (turn, back) in [(25_000, 350), (25_000, 2500), (25_400, 350), (25_400, 850), (25_400, 2500)] {
            let times: Vec<u64> = (1..=EVENTS).map(|n| if n <= turn { n } else { n - back }).collect();
            let sample = Sample::new(&with_packets(64), &packets(&times, 1000));
            for begin in (22_500..25_500).step_by(250) {
                let want: Vec<_> = times.iter().copied().filter(|time| (begin..begin + 250).contains(time)).collect();
                assert!(sample.times_in(begin, begin + 249) == want, "back by {back} at {turn}, from {begin}");
            }
        }
    }

    #[test]
    fn a_range_in_a_small_file_relies_on_no_header() {
        let times = [1000, 1010, 1020, 1030, 2000, 2010, 2020, 2030, 3000, 1015, 1500, 4000, 5000, 5010];
        let sample = Sample::new(&with_packets(64), &packets(&times, 4));
        assert_eq!(sample.times_in(1011, 1600), [1020, 1030, 1015, 1500]);
    }

    /// Packets of `size` events, each with the times of its first and last.
    fn packets(times: &[u64], size: usize) -> Vec<u8> {
        let packet = |(times, number)| packet_of(64, Head { number, ..Head::default() }, times);
        times.chunks(size).zip(0..).flat_map(packet).collect()
    }
}
