//! Heph over UDP: a file for each sender, with its packets in the order in which they came.
//!
//! A reader sorts the packets and finds the gaps in each stream's counter for itself. It cannot see what is missing
//! before a stream's first stored event or after its last, for a counter may start anywhere. The sender's tallies
//! tell that, and it is written at the file's end as one option.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Instant;

use tracemill_heph::packet::{self, Lost};
use tracemill_wire::tally::{HephCount, Tally, heph_place, steps};

use super::patience::{MAX_STREAMS, Urgency, is_over};
use crate::store::{Store, TraceFormat};

/// A packet is known as a repeat for between one and two times this many packets.
const REMEMBERED: usize = 1 << 18;
/// The streams of all senders that are counted. One that finds no room at first never will, so a count is complete.
const MAX_COUNTED_STREAMS: usize = 1 << 18;

pub struct Receiver<'a> {
    store: &'a Store,
    files: HashMap<SocketAddr, File>,
    seen: Seen,
    counted_streams: usize,
    pub waiting_bytes: usize,
}

#[derive(Default)]
struct File {
    path: PathBuf,
    /// The packets that are still to be written.
    waiting: Vec<u8>,
    streams: HashMap<u32, Stream>,
    /// Whether any tally came, and when the final one did.
    is_tallied: bool,
    finished: Option<Instant>,
    /// Whether its loss has been written.
    is_closed: bool,
}

#[derive(Default)]
struct Stream {
    received: HephCount,
    /// By the latest tally; no events if none came.
    sent: HephCount,
}

/// The hashes of the latest packets.
#[derive(Default)]
struct Seen {
    recent: HashSet<u64>,
    older: HashSet<u64>,
    hasher: RandomState,
}

impl<'a> Receiver<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, files: HashMap::new(), seen: Seen::default(), counted_streams: 0, waiting_bytes: 0 }
    }

    /// A datagram holds one or more whole packets.
    pub fn take(&mut self, mut datagram: &[u8], from: SocketAddr) -> io::Result<()> {
        loop {
            let packet = packet::size(datagram).and_then(|size| datagram.split_off(..size));
            let packet = packet.filter(|packet| tracemill_heph::is_sound(packet)).ok_or(io::ErrorKind::InvalidData)?;
            self.take_packet(packet, from)?;
            if datagram.is_empty() {
                return Ok(());
            }
        }
    }

    pub fn write(&mut self, urgency: Urgency) {
        for file in self.files.values_mut() {
            if !file.is_closed && is_over(file.finished, urgency) {
                file.close(self.store);
            }
            if file.waiting.is_empty() {
                continue;
            }
            let packets = std::mem::take(&mut file.waiting);
            if let Err(error) = self.store.append(&file.path, |write| write(&packets)) {
                self.store.refuse(&error);
            }
        }
        self.waiting_bytes = 0;
    }

    fn take_packet(&mut self, packet: &[u8], from: SocketAddr) -> io::Result<()> {
        if self.files.len() >= MAX_STREAMS && !self.files.contains_key(&from) {
            return Err(io::Error::other("there were more than 65,536 senders"));
        }
        let file = match self.files.entry(from) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(File { path: self.store.add_trace(TraceFormat::Heph)?, ..File::default() })
            }
        };
        if let Some(tally) = Tally::from_option(packet) {
            file.take_tally(tally, &mut self.counted_streams);
        } else if self.seen.is_new(from, packet) {
            file.take_packet(packet, &mut self.counted_streams);
            self.waiting_bytes += packet.len();
        } else if packet::is_event(packet) {
            self.store.count(|counts| counts.repeated += 1);
        }
        Ok(())
    }
}

impl File {
    fn take_packet(&mut self, packet: &[u8], counted_streams: &mut usize) {
        self.waiting.extend_from_slice(packet);
        if packet::is_event(packet) {
            let (number, counter) = heph_place(packet);
            if let Some(stream) = self.stream(number, counted_streams) {
                stream.received.add(counter);
            }
        }
    }

    fn take_tally(&mut self, tally: Tally<HephCount>, counted_streams: &mut usize) {
        self.is_tallied = true;
        if tally.is_final {
            self.finished.get_or_insert_with(Instant::now);
        }
        for (number, count) in tally.streams {
            if let Some(stream) = self.stream(number, counted_streams).filter(|known| known.sent.events < count.events)
            {
                stream.sent = count;
            }
        }
    }

    fn stream(&mut self, number: u32, counted_streams: &mut usize) -> Option<&mut Stream> {
        if !self.streams.contains_key(&number) && *counted_streams < MAX_COUNTED_STREAMS {
            *counted_streams += 1;
            self.streams.insert(number, Stream::default());
        }
        self.streams.get_mut(&number)
    }

    fn close(&mut self, store: &Store) {
        self.is_closed = true;
        let sum = |count: fn(&Stream) -> u64| self.streams.values().map(count).fold(0, u64::saturating_add);
        // Without the final tally an unknown amount is missing, which shows as one lost packet.
        let packets = u64::from(self.is_tallied && self.finished.is_none());
        store.lose(sum(Stream::missing), packets);
        let lost = Lost { events: sum(Stream::missing_at_the_ends), packets };
        if lost != Lost::default() {
            lost.put(&mut self.waiting);
        }
    }
}

impl Stream {
    fn missing(&self) -> u64 {
        let Self { received, sent } = self;
        let expected = match (sent.events, received.events) {
            (tallied, 0) => tallied,
            (0, _) => steps(received.first, received.last) + 1,
            // Events may have come after the latest tally that did.
            (tallied, _) => tallied.saturating_add(steps(sent.last, received.last)),
        };
        expected.saturating_sub(received.events)
    }

    /// The missing events that leave no gap between the counters of those that came.
    fn missing_at_the_ends(&self) -> u64 {
        let Self { received, sent } = self;
        let is_counter_unused = sent.first == sent.last && received.first == received.last;
        if sent.events == 0 {
            0
        } else if received.events == 0 || is_counter_unused {
            self.missing()
        } else {
            self.missing().min(steps(sent.first, received.first) + steps(received.last, sent.last))
        }
    }
}

impl Seen {
    fn is_new(&mut self, from: SocketAddr, packet: &[u8]) -> bool {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        let hash = self.hasher.hash_one((from, packet));
        !self.older.contains(&hash) && self.recent.insert(hash)
    }
}
