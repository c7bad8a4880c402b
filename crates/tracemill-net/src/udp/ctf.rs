//! CTF over UDP: puts units together, and writes each stream's packets in order with the loss between them.
//!
//! For every stream, the events that were stored and the events that its file shows as lost add up to those that were
//! sent. Frames count the events before them, so each stored packet has the missing ones added to its count of
//! discarded events. A packet with no events is put ahead of a stream whose first packets were lost, and after one
//! whose last packets were. If a stream was tallied but its final tally never came, an unknown amount is missing,
//! and that shows as one more lost packet.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tracemill_wire::frame::{DATAGRAM_PAYLOAD, Frame, METADATA};
use tracemill_wire::head::{Editable, Field, Position};
use tracemill_wire::tally::{CtfCount, Tally};

use super::patience::{MAX_STREAMS, PATIENCE, Urgency, is_over};
use crate::store::{Store, TraceFormat};

const MAX_UNIT_BYTES: u64 = 16 << 20;
/// About what a piece takes in memory while it waits.
const PIECE_BYTES: usize = DATAGRAM_PAYLOAD + 512;

pub struct Receiver<'a> {
    store: &'a Store,
    /// By trace id.
    folders: HashMap<u64, PathBuf>,
    /// By trace id and stream number.
    streams: HashMap<(u64, u32), Stream>,
    pub waiting_bytes: usize,
}

#[derive(Default)]
struct Stream {
    /// The number of the first unit that can still be taken.
    next: u64,
    waiting: BTreeMap<u64, Unit>,
    stored: Stored,
    /// The latest tally, and when the final one came.
    sent: Option<CtfCount>,
    finished: Option<Instant>,
    /// Whether its end has been written.
    is_closed: bool,
}

/// What a stream's file accounts for.
#[derive(Clone, Copy, Default)]
struct Stored {
    /// The packets and events that were sent up to the end of its last packet, and how many of them are missing.
    packets: u64,
    events: u64,
    lost_packets: u64,
    lost_events: u64,
    /// The end of its last packet, as the sender wrote it.
    end: Position,
    /// Whether a packet was put ahead of the sender's, whose numbers are then one higher.
    has_opening: bool,
}

struct Unit {
    frame: Frame,
    came: Instant,
    /// By offset.
    pieces: BTreeMap<u32, Vec<u8>>,
}

impl<'a> Receiver<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, folders: HashMap::new(), streams: HashMap::new(), waiting_bytes: 0 }
    }

    pub fn take(&mut self, frame: Frame, piece: &[u8]) -> io::Result<()> {
        let fits = piece.len() as u64 == (frame.size - u64::from(frame.offset)).min(DATAGRAM_PAYLOAD as u64);
        let is_aligned = (frame.offset as usize).is_multiple_of(DATAGRAM_PAYLOAD);
        if !fits || !is_aligned || frame.size > MAX_UNIT_BYTES || frame.sequence == u64::MAX {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if let Some(tally) = Tally::from_frame(&frame, piece) {
            for (number, count) in tally.streams.into_iter().filter(|(number, _)| *number != METADATA) {
                self.stream(frame.trace, number)?.take_count(count, tally.is_final);
            }
        } else if self.stream(frame.trace, frame.stream)?.take_piece(frame, piece) {
            self.waiting_bytes += PIECE_BYTES;
        } else if frame.stream != METADATA {
            self.store.count(|counts| counts.repeated += 1);
        }
        Ok(())
    }

    pub fn write(&mut self, urgency: Urgency) {
        self.waiting_bytes = 0;
        for (&(trace, number), stream) in &mut self.streams {
            let is_ending = stream.sent.is_some() && !stream.is_closed && is_over(stream.finished, urgency);
            if stream.waiting.is_empty() && !is_ending {
                continue;
            }
            let folder = &self.folders[&trace];
            let written = match number {
                METADATA => stream.write_metadata(self.store, folder, urgency),
                _ => stream.write_packets(self.store, &Store::stream_path(folder, number), urgency, is_ending),
            };
            if let Err(error) = written {
                self.store.refuse(&error);
            }
            self.waiting_bytes += stream.waiting.values().map(|unit| unit.pieces.len() * PIECE_BYTES).sum::<usize>();
        }
        if urgency == Urgency::Last {
            for folder in self.folders.values().filter(|folder| !folder.join("metadata").exists()) {
                self.store.refuse(&io::Error::other(format!("no metadata came for {}", folder.display())));
            }
        }
    }

    fn stream(&mut self, trace: u64, number: u32) -> io::Result<&mut Stream> {
        if self.streams.len() >= MAX_STREAMS && !self.streams.contains_key(&(trace, number)) {
            return Err(io::Error::other("there were more than 65,536 streams"));
        }
        if !self.folders.contains_key(&trace) {
            self.folders.insert(trace, self.store.add_trace(TraceFormat::Ctf)?);
        }
        Ok(self.streams.entry((trace, number)).or_default())
    }
}

impl Stream {
    /// Says whether the piece is new, and in time.
    fn take_piece(&mut self, frame: Frame, piece: &[u8]) -> bool {
        if frame.sequence < self.next || self.is_closed {
            return false;
        }
        let whole = Frame { offset: 0, ..frame };
        let new = || Unit { frame: whole, came: Instant::now(), pieces: BTreeMap::new() };
        let unit = self.waiting.entry(frame.sequence).or_insert_with(new);
        unit.frame == whole && unit.pieces.insert(frame.offset, piece.to_vec()).is_none()
    }

    fn take_count(&mut self, count: CtfCount, is_final: bool) {
        if self.sent.as_ref().is_none_or(|known| known.packets < count.packets) {
            self.sent = Some(count);
        }
        if is_final {
            self.finished.get_or_insert_with(Instant::now);
        }
    }

    /// The pieces of one revision add up over its repeats, and the newest whole revision wins.
    fn write_metadata(&mut self, store: &Store, folder: &Path, urgency: Urgency) -> io::Result<()> {
        let newest = self.waiting.values().rev().find(|unit| unit.is_whole());
        let bytes = newest.map(Unit::bytes);
        if let Some(newest) = newest {
            self.next = newest.frame.sequence + 1;
        }
        self.waiting.retain(|revision, _| *revision >= self.next && urgency == Urgency::Usual);
        bytes.map_or(Ok(()), |bytes| store.metadata(folder, |write| write(&bytes)))
    }

    fn write_packets(&mut self, store: &Store, path: &Path, urgency: Urgency, is_ending: bool) -> io::Result<()> {
        let may_wait = urgency == Urgency::Usual && !is_ending;
        // What fails to be written is lost like the rest, so the account changes only after the file has.
        let mut stored = self.stored;
        let mut ready = Vec::new();
        while let Some(entry) = self.waiting.first_entry() {
            let is_next = entry.get().frame.sequence == self.next && entry.get().is_whole();
            if may_wait && !is_next && entry.get().came.elapsed() < PATIENCE {
                break;
            }
            let unit = entry.remove();
            self.next = unit.frame.sequence + 1;
            if unit.is_whole() {
                let packet = Editable { bytes: unit.bytes(), discarded_at: unit.frame.discarded_at as usize };
                self.append(&unit.frame, packet, &mut stored, &mut ready);
            }
        }
        if is_ending {
            self.is_closed = true;
            self.append_end(&mut stored, &mut ready);
        }
        if !ready.is_empty() {
            store.append(path, |write| write(&ready))?;
        }
        store.lose(stored.lost_events - self.stored.lost_events, stored.lost_packets - self.stored.lost_packets);
        self.stored = stored;
        Ok(())
    }

    /// Appends a packet to `ready`, changed so that it shows what is missing before it.
    fn append(&self, frame: &Frame, mut packet: Editable, stored: &mut Stored, ready: &mut Vec<u8>) {
        let has_lost_start = stored.packets == 0 && frame.sequence > 0;
        stored.miss_up_to(frame.sequence, frame.events_before);
        stored.packets = frame.sequence.saturating_add(1);
        stored.events = frame.events_after;
        stored.end = packet.end();
        if has_lost_start && packet.has_usual_head() {
            match self.sent.as_ref().and_then(|sent| sent.blank.as_ref()) {
                Some(blank) => {
                    ready.extend(blank.at(Position { time: packet.get(Field::Begin), ..Position::default() }).bytes);
                    stored.has_opening = true;
                }
                // With no tally, no packet can be made. But what a packet numbered 0 has discarded is loss too.
                None => packet.set(Field::Sequence, 0),
            }
        }
        if stored.has_opening {
            packet.add(Field::Sequence, 1);
        }
        packet.add(Field::Discarded, stored.lost_events);
        ready.extend(packet.bytes);
    }

    /// Appends a packet with no events, if any are missing after the last one.
    fn append_end(&self, stored: &mut Stored, ready: &mut Vec<u8>) {
        let Some(sent) = &self.sent else { return };
        let unknown = u64::from(self.finished.is_none());
        let packets = sent.packets.max(stored.packets).saturating_add(unknown);
        let events = sent.events.max(stored.events);
        if packets == stored.packets {
            return;
        }
        let Some(blank) = &sent.blank else {
            return stored.miss_up_to(packets, events);
        };
        // Packets may have come after the latest tally that did.
        let end = if sent.packets > stored.packets { blank.packet.end() } else { stored.end };
        let closing = blank.at(Position { sequence: end.sequence.wrapping_add(1 + unknown), ..end });
        let frame = Frame { sequence: packets, events_before: events, events_after: events, ..Frame::default() };
        self.append(&frame, closing, stored, ready);
    }
}

impl Stored {
    /// Counts as lost what is not stored of the first `packets` and `events`.
    fn miss_up_to(&mut self, packets: u64, events: u64) {
        self.lost_packets = self.lost_packets.saturating_add(packets.saturating_sub(self.packets));
        self.lost_events = self.lost_events.saturating_add(events.saturating_sub(self.events));
    }
}

impl Unit {
    fn is_whole(&self) -> bool {
        self.pieces.len() == (self.frame.size as usize).div_ceil(DATAGRAM_PAYLOAD)
    }

    fn bytes(&self) -> Vec<u8> {
        self.pieces.values().map(Vec::as_slice).collect::<Vec<_>>().concat()
    }
}
