//! Finds the packets of one file, and after damage the next one that proves sound.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tracemill_core::{ByteOrder, Input, Note, NoteKind, Scan, TimeRange};

use crate::compile::schema::Schema;
use crate::metadata::model::{PACKET_MAGIC, Register};
use crate::read::cursors::PACKET_CURSOR;
use crate::read::index::{self, Entry};
use crate::read::packet::{HeadParser, Headless, Item, Packet, Refusal};

/// The headers of packets smaller than this are read many at a time.
const SMALL_PACKET: u64 = 2048;
/// Passing over packets of a smaller file saves too little to be worth relying on their headers.
const SMALL_FILE: u64 = 512 << 10;
/// Fewer bytes between two packets are more likely noise than a packet that has lost its header.
const LEAST_HEADLESS: u64 = 1024;
/// While searching, a header may take at most this many bytes, which keeps the search linear.
const SEARCHED_HEAD: usize = 256;

pub struct Walker {
    parser: HeadParser,
    scan: Arc<Scan>,
    /// Where the next packet should be, and what is there if that is known already.
    offset: u64,
    ahead: Option<Result<Packet, Refusal>>,
    notes: VecDeque<Note>,
    last_begin: u64,
    last_end: Option<u64>,
    last_size: u64,
    /// The packet before `offset`, if the one there is known to be damaged.
    before_damage: Option<Packet>,
    index: Vec<Entry>,
    /// In a file that several streams share: this one's packets.
    route: Option<Route>,
}

/// Packets that an earlier walk has found.
struct Route {
    extents: Arc<[Extent]>,
    /// How many of them have been given.
    given: usize,
}

/// The bytes of a file that a packet really takes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub present: u64,
}

impl Walker {
    pub fn new(schema: &Arc<Schema>, input: &Arc<Input>, scan: &Arc<Scan>) -> Self {
        let index = (scan.range != TimeRange::ALL).then(|| index::read(input.path())).flatten();
        Self {
            parser: HeadParser::new(schema, input),
            scan: scan.clone(),
            offset: scan.resume_from(input, PACKET_CURSOR).offset,
            ahead: None,
            notes: VecDeque::new(),
            last_begin: 0,
            last_end: None,
            last_size: 0,
            before_damage: None,
            index: index.unwrap_or_default(),
            route: None,
        }
    }

    /// Visits only these packets, which an earlier walk has found.
    pub fn along(self, route: Option<Arc<[Extent]>>) -> Self {
        Self { route: route.map(|extents| Route { extents, given: 0 }), ..self }
    }

    fn input(&self) -> &Input {
        &self.parser.window.input
    }

    /// Looks at what follows `packet`, which shows whether its size is true.
    fn settle(&mut self, mut packet: Packet) -> Packet {
        let size = self.input().size();
        self.offset = packet.offset + packet.present;
        self.parser.window.stride = if packet.size < SMALL_PACKET { self.scan.window } else { 0 };
        self.ahead = (self.offset < size).then(|| self.parser.parse(self.offset));
        if !self.scan.may_grow() {
            if let Some(next) = self.packet_within(&packet) {
                let claimed = packet.size;
                let present = next.offset - packet.offset;
                let reason = format!("the packet claims {claimed} bytes, but the next one starts after {present}");
                let note = Note::damage(self.input().path(), packet.offset, 0, reason);
                self.notes.push_back(note.advise("Bytes were dropped in transit, or the header was overwritten."));
                packet.present = present;
                self.offset = next.offset;
                self.ahead = Some(Ok(next));
            } else if packet.present < packet.size && packet.content_bits <= packet.present * 8 {
                self.notes.push_back(Note::cut(self.input().path(), size, 0, "a packet's padding"));
            }
        }
        self.last_size = packet.size;
        self.before_damage = matches!(self.ahead, Some(Err(_))).then(|| packet.clone());
        self.bound(packet)
    }

    /// The packet that starts within the bytes that this one claims, if there is reason to look for one.
    fn packet_within(&mut self, packet: &Packet) -> Option<Packet> {
        self.parser.schema.header_widths.has(Register::Magic).then_some(())?;
        let head = packet.head_bits.div_ceil(8).max(1);
        if packet.present < packet.size || matches!(self.ahead, Some(Err(_))) {
            return self.find_by_magic(packet.offset + head, self.offset).ok()?;
        }
        // Where packets have one size, a wrong one often ends at a later packet, and those between pass for padding.
        let content = packet.content_bits.div_ceil(8);
        let padding = packet.size - content;
        let next = self.ahead.as_ref().and_then(|next| next.as_ref().ok());
        let may_hide_packets = match packet.sequence.zip(next.and_then(|next| next.sequence)) {
            Some((own, next)) => next.value != own.value.wrapping_add(1),
            None => padding >= content && packet.size != self.last_size,
        };
        (padding >= head && may_hide_packets).then_some(())?;
        let found = self.find_by_magic(packet.offset + content, self.offset).ok()??;
        // Padding may also be what was left in a reused buffer.
        let number = |packet: &Packet| packet.sequence.map(|counter| counter.value);
        let is_later =
            found.stream_id != packet.stream_id || (number(&found), found.begin) > (number(packet), packet.begin);
        (is_later && found.offset + found.size <= self.offset).then_some(found)
    }

    /// Works out from a packet's times and its neighbours' where its events may lie.
    fn bound(&mut self, mut packet: Packet) -> Packet {
        let schema = &self.parser.schema;
        let plan = &schema.streams[packet.stream];
        let next = self.ahead.as_ref().and_then(|next| next.as_ref().ok());
        if !plan.has_independent_packets() {
            let is_whole = plan.context_widths.bits(Register::ClockEnd) == 64;
            packet.ceiling = packet.end.filter(|&end| is_whole && end != 0 && end != u64::MAX);
            return packet;
        }
        let Some(begin) = packet.begin else { return packet };
        let end = packet.times().map(|(_, end)| end).filter(|_| !schema.quirks.event_after_packet);
        let next_begin = next.and_then(|next| next.begin).filter(|&next| next > begin && packet.end.is_some());
        let sure_end = end.or(next_begin.filter(|_| schema.quirks.keeps_order));
        packet.ceiling = sure_end.or(packet.times().map(|(_, end)| end));
        let overlap = self.last_end.filter(|&last| end.is_some_and(|end| last <= end));
        packet.not_before = (!schema.quirks.event_before_packet).then(|| begin.max(overlap.unwrap_or(0)));

        if schema.quirks.keeps_order {
            // An event may be stamped just before its packet is opened.
            packet.reach = self.last_begin.min(begin)..=sure_end.unwrap_or(u64::MAX);
        } else if let Some(end) = end.filter(|_| self.input().size() > SMALL_FILE) {
            // The specification has a packet's times bound its events. But many tracers give those of the first and last
            // events, which do so only if the clock did not step back. A long step shows in the headers, and a short one
            // mostly stays within the neighbours' times.
            let next = next.map(Packet::times);
            let follows = self.last_begin <= begin && self.last_end.is_none_or(|last| last <= begin);
            let is_followed = next.is_none_or(|next| next.is_some_and(|(begin, _)| end <= begin));
            if follows && is_followed {
                packet.reach = self.last_begin..=next.flatten().map_or(u64::MAX, |(_, end)| end);
            }
        }
        self.last_begin = begin;
        self.last_end = end;
        packet
    }

    fn next_on_route(&mut self) -> Option<Item> {
        let Route { extents, given } = self.route.as_mut()?;
        let extent = *extents.get(*given)?;
        *given += 1;
        let parsed = self.ahead.take().unwrap_or_else(|| self.parser.parse(extent.offset));
        self.ahead = extents.get(*given).map(|next| self.parser.parse(next.offset));
        Some(match parsed {
            Ok(packet) => Item::Packet(self.bound(Packet { present: extent.present, ..packet })),
            Err(refusal) => Item::Note(refusal.note(self.input(), extent.offset, extent.present)),
        })
    }

    /// Jumps over packets that the index puts outside the scan's range, if the packets at both ends agree with it.
    fn jump(&mut self, packet: Packet) -> Packet {
        let plan = &self.parser.schema.streams[packet.stream];
        if !plan.has_independent_packets() || !self.parser.schema.quirks.keeps_order {
            return packet;
        }
        let scale = plan.scale;
        let agrees = |packet: &Packet, entry: &Entry| {
            (packet.size, packet.begin, packet.end) == (entry.size, Some(entry.begin), Some(entry.end))
        };
        let outside = |entry: &&Entry| {
            !self.scan.range.overlaps(TimeRange { begin: scale.time(entry.begin), end: scale.time(entry.end) })
        };
        let Ok(at) = self.index.binary_search_by_key(&packet.offset, |entry| entry.offset) else { return packet };
        // Two packets short of the range, so that late events and the loss counters are still seen.
        let Some(ahead) = self.index[at..].iter().take_while(outside).count().checked_sub(2).filter(|&n| n > 1) else {
            return packet;
        };
        let target = self.index[at + ahead];
        match self.parser.parse(target.offset) {
            Ok(found) if agrees(&packet, &self.index[at]) && agrees(&found, &target) => {
                // It must count as outside the range, or the packets that were passed over would seem lost.
                self.last_begin = target.begin;
                self.last_end = None;
                found
            }
            _ => {
                self.index.clear();
                packet
            }
        }
    }

    /// Skips what is no packet, and says so.
    fn skip(&mut self, refusal: &Refusal) -> io::Result<Note> {
        let start = self.offset;
        let size = self.input().size();
        let written = self.parser.window.skip_blank(start)?;
        self.offset = size;
        if written == size && size - start >= 4 {
            return Ok(Note::blank_tail(self.input().path(), start, size - start));
        }
        let next = if self.parser.schema.header_widths.has(Register::Magic) {
            self.find_by_magic(start + 1, size)?
        } else {
            self.find_by_chain(start)
        };
        self.offset = next.as_ref().map_or(size, |next| next.offset);
        self.ahead = next.map(Ok);
        Ok(refusal.note(self.input(), start, self.offset - start))
    }

    /// What the bytes from `start` up to the next packet are, which `note` says are none.
    ///
    /// With a neighbour's context, and both neighbours' times to hold them to, their events can still be read.
    fn skipped(&mut self, note: Note, start: u64) -> Item {
        let before = self.before_damage.take();
        let after = self.ahead.as_ref().and_then(|after| after.as_ref().ok());
        let Some(neighbour) = before.as_ref().or(after) else { return Item::Note(note) };
        let size = self.offset - start;
        let is_plain = self.parser.schema.streams[neighbour.stream].has_independent_packets() && !neighbour.packed;
        let is_lost_packet = note.kind == NoteKind::Damage && size >= LEAST_HEADLESS && !self.scan.is_growing();
        if !is_plain || !is_lost_packet || neighbour.begin.is_none() {
            return Item::Note(note);
        }
        let begin =
            before.as_ref().and_then(|before| Some(before.times()?.1)).or(before.as_ref().and_then(|b| b.begin));
        let packet = Packet {
            offset: start,
            size,
            present: size,
            head_bits: 0,
            content_bits: 8 * size,
            begin,
            end: None,
            ceiling: after.and_then(|after| after.begin),
            not_before: begin,
            unclosed: false,
            ..neighbour.clone()
        };
        Item::Headless(Box::new(Headless { note, packet, head_offset: neighbour.offset }))
    }

    fn find_by_magic(&mut self, mut from: u64, before: u64) -> io::Result<Option<Packet>> {
        let class = self.parser.schema.linked.class();
        let first = class.packet_header.iter().flat_map(|header| header.parts()).next();
        let order = first.and_then(|part| part.field.scalar()?.order).unwrap_or(class.order);
        let magic = if order == ByteOrder::Big { PACKET_MAGIC.to_be_bytes() } else { PACKET_MAGIC.to_le_bytes() };
        while let Some(at) = self.parser.window.find(from, &magic)?.filter(|&at| at < before) {
            if let Ok(packet) = self.parser.parse_within(at, 8 * SEARCHED_HEAD) {
                return Ok(Some(packet));
            }
            from = at + 1;
        }
        Ok(None)
    }

    /// With no magic number, a packet proves itself by its times and by the packet that follows it.
    fn find_by_chain(&mut self, start: u64) -> Option<Packet> {
        let size = self.input().size();
        let last_size = self.last_size;
        let last_begin = self.last_begin;
        if !self.parser.schema.streams.iter().any(|stream| stream.has_packets()) {
            return None;
        }
        self.parser.window.stride = 64 << 10;
        let mut follower = HeadParser::new(&self.parser.schema, &self.parser.window.input);
        (start + 1..size).find_map(|at| {
            let packet =
                self.parser.parse_within(at, SEARCHED_HEAD).ok().filter(|packet| packet.present == packet.size)?;
            let ordered = |packet: &Packet, since| {
                packet.begin.is_none_or(|begin| begin >= since && packet.end.is_none_or(|end| end >= begin))
            };
            (ordered(&packet, last_begin) && !packet.unclosed).then_some(())?;
            let in_step = packet.size == last_size && (at - start).is_multiple_of(last_size);
            let mut followed = || {
                follower.parse(at + packet.size).is_ok_and(|next| {
                    next.size == packet.size
                        || packet.begin.is_some()
                            && ordered(&next, packet.end.unwrap_or(0))
                            && next.present == next.size
                })
            };
            (in_step || at + packet.size == size && packet.begin.is_some() || followed()).then_some(packet)
        })
    }
}

impl Iterator for Walker {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        if self.route.is_some() {
            return self.next_on_route();
        }
        if let Some(note) = self.notes.pop_front() {
            return Some(Item::Note(note));
        }
        let start = self.offset;
        let size = self.input().size();
        if start >= size {
            return None;
        }
        match self.ahead.take().unwrap_or_else(|| self.parser.parse(start)) {
            Ok(packet) if self.scan.may_grow() && packet.present < packet.size => None,
            Err(Refusal::Short) if self.scan.may_grow() => None,
            Ok(packet) => {
                let packet = self.jump(packet);
                Some(Item::Packet(self.settle(packet)))
            }
            Err(refusal) => {
                let note = self.skip(&refusal).unwrap_or_else(|error| {
                    self.offset = size;
                    Note::unreadable(self.input().path(), start, size - start, &error)
                });
                // In a growing file, blank space or a torn header may yet become a packet.
                (!self.scan.may_grow() || self.offset < size).then(|| self.skipped(note, start))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tracemill_core::NoteKind;

    use crate::sample::{HEAD, Head, Sample, packet_of, with_packets};

    #[test]
    fn a_size_that_ends_at_a_later_packet_hides_none() {
        const SIZE: usize = HEAD + 13;
        let packet = |number| packet_of(64, Head { number, ..Head::default() }, &[100 + u64::from(number)]);
        for metadata in [with_packets(64), with_packets(64).replace("packet_seq_num", "unused")] {
            let mut bytes: Vec<u8> = (0..6).flat_map(packet).collect();
            bytes[SIZE + 28..][..4].copy_from_slice(&(3 * 8 * SIZE as u32).to_le_bytes());
            let reading = Sample::new(&metadata, &bytes).read();
            assert_eq!(reading.times, [100, 101, 102, 103, 104, 105]);
            assert_eq!(
                reading.said(NoteKind::Damage),
                ["the packet claims 171 bytes, but the next one starts after 57"]
            );
        }
    }
}
