//! Moves events from the rings to an output, as CTF packets or as Heph's.

mod events;
mod heph;
mod output;

use std::collections::HashMap;
use std::sync::atomic::Ordering::Acquire;

use tracemill_base::Result;
use tracemill_wire::heph::{put_epoch, put_event};

use self::events::Classes;
use self::heph::{Halves, Paired, put_span};
pub use self::output::{Output, new_folder};
use crate::clock::monotonic;
use crate::config::Format;
use crate::metadata::{self, Origin};
use crate::packet::{HEAD, Head, Owner};
use crate::ring::{Contents, Ring, SLOTS};
use crate::ring_set::RingSet;
use crate::summary::Summary;

/// The stream that counts the events of threads that had no ring.
const UNPLACED: u64 = u32::MAX as u64 - 1;

pub struct Drain {
    output: Output,
    format: Format,
    origin: Origin,
    classes: Classes,
    /// Whether the output has the metadata, or the epoch, as it is now.
    is_described: bool,
    streams: HashMap<u64, Stream>,
    halves: Halves,
    summary: Summary,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    /// With the name that the thread had last.
    owner: Owner,
    /// The bytes taken from the ring's oldest needed slot.
    taken: usize,
    sequence: u64,
    last: u64,
    /// The ring's count of dropped events.
    dropped: u64,
    /// Those, and the events that could not be written.
    lost: u64,
    /// How many of the lost events the output shows so far.
    shown: u64,
}

/// Whole events for one packet.
#[derive(Clone, Copy)]
struct Piece<'a> {
    bytes: &'a [u8],
    count: u64,
    begin: u64,
    end: u64,
}

/// Whether the rings will be emptied again.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Usual,
    Last,
}

impl Drain {
    pub fn new(output: Output, format: Format, origin: &Origin) -> Self {
        Self {
            output,
            format,
            origin: origin.clone(),
            classes: Classes::default(),
            is_described: false,
            streams: HashMap::new(),
            halves: Halves::default(),
            summary: Summary::default(),
        }
    }

    /// Takes all new events out of the rings.
    pub fn empty(&mut self, rings: &RingSet, round: Round) {
        if attempt(&mut self.summary, self.output.reconnect()) == Some(true) {
            // A new connection is a new trace, whose first packets show all that was lost before.
            self.is_described = false;
            for stream in self.streams.values_mut() {
                stream.sequence = 0;
                stream.shown = 0;
            }
        }
        self.describe();
        for ring in rings.all() {
            let is_over = round == Round::Last || ring.is_orphan.load(Acquire);
            let mut stream = self.streams.remove(&ring.owner.stream).unwrap_or_else(|| Stream::of(ring.owner));
            let mut taken = stream.taken;
            ring.take_new(&mut taken, |contents| self.write(&mut stream, contents));
            if is_over {
                self.close(stream, ring.dropped.load(Acquire));
                rings.remove(&ring);
            } else {
                self.streams.insert(ring.owner.stream, Stream { taken, ..stream });
            }
        }
        attempt(&mut self.summary, self.output.flush());
    }

    /// Copies what a ring holds now.
    pub fn copy(&mut self, ring: &Ring) {
        // The ring's thread may wait while a slot is read, perhaps in a signal handler, so the room is made first.
        let mut bytes = Vec::with_capacity(SLOTS as usize * ring.slot_room());
        let mut slots = Vec::with_capacity(SLOTS as usize);
        ring.copy_newest(|Contents { events, dropped, thread_name }| {
            slots.push((bytes.len()..bytes.len() + events.len(), dropped, thread_name));
            bytes.extend_from_slice(events);
        });
        let mut stream = Stream::of(ring.owner);
        for (place, dropped, thread_name) in slots.into_iter().rev() {
            self.write(&mut stream, Contents { events: &bytes[place], dropped, thread_name });
        }
        self.close(stream, ring.dropped.load(Acquire));
    }

    /// `unplaced` events were in no ring.
    pub fn finish(mut self, unplaced: u64) -> Summary {
        self.describe();
        let unpaired = self.halves.give_up_identified();
        self.close(
            Stream::of(Owner { stream: UNPLACED, pid: self.origin.pid, ..Owner::default() }),
            unplaced + unpaired,
        );
        attempt(&mut self.summary, self.output.finish());
        self.summary
    }

    /// Says whether the output can now be understood.
    fn describe(&mut self) -> bool {
        let is_heph = self.format == Format::Heph;
        if (self.classes.update() && !is_heph) || !self.is_described {
            let described = if is_heph {
                let mut epoch = Vec::new();
                put_epoch(&mut epoch, self.origin.epoch);
                self.output.heph(&epoch)
            } else {
                let mut text = String::new();
                // Writing to a string cannot fail.
                let _ = metadata::write(&mut text, self.format, &self.origin, self.classes.count());
                self.output.metadata(text.into_bytes())
            };
            self.is_described = attempt(&mut self.summary, described).is_some();
        }
        self.is_described
    }

    fn write(&mut self, stream: &mut Stream, Contents { mut events, dropped, thread_name }: Contents<'_>) {
        let is_described = events.is_empty() || self.describe();
        stream.owner.name = thread_name;
        self.drop_to(stream, dropped);
        while let Some(piece) = self.first_piece(events) {
            events = &events[piece.bytes.len()..];
            let written = match self.format {
                _ if !is_described => None,
                Format::Heph => self.write_heph(stream, piece),
                _ => self.write_ctf(stream, piece),
            };
            if written.is_none() {
                stream.lost += piece.count;
            }
        }
    }

    /// As many events as the output takes in a packet, and at least one.
    fn first_piece<'a>(&self, bytes: &'a [u8]) -> Option<Piece<'a>> {
        let most = self.output.packet_bytes();
        let mut events = self.classes.events(bytes);
        let first = events.next()?;
        let mut last = first;
        let mut size = first.bytes.len();
        let mut count = 1;
        for event in events {
            if size + event.bytes.len() > most {
                break;
            }
            last = event;
            size += event.bytes.len();
            count += 1;
        }
        Some(Piece { bytes: &bytes[..size], count, begin: first.time(), end: last.time() })
    }

    fn drop_to(&mut self, stream: &mut Stream, dropped: u64) {
        if dropped > stream.dropped {
            // A dropped end and begin would join two of Heph's spans into one, so those that are open are given up.
            stream.lost += dropped - stream.dropped + self.halves.give_up(stream.owner.stream);
            stream.dropped = dropped;
        }
    }

    /// Ends a stream, with a last packet if there is loss that none shows yet.
    fn close(&mut self, mut stream: Stream, dropped: u64) {
        self.drop_to(&mut stream, dropped);
        stream.lost += self.halves.give_up(stream.owner.stream);
        let now = monotonic();
        if stream.lost > stream.shown && self.format == Format::Heph {
            let mut out = Vec::new();
            // Loss is a gap in the counter, which needs a span before it.
            let spans = if stream.sequence == 0 { 2 } else { 1 };
            for _ in 0..spans {
                put_event(&mut out, (stream.owner.tid, stream.count(), 0), (now, now), b"tracemill:loss", |_| {});
            }
            attempt(&mut self.summary, self.output.heph(&out));
        } else if stream.lost > stream.shown {
            let last = if stream.sequence == 0 { now } else { stream.last };
            self.write_ctf(&mut stream, Piece::empty(last));
        }
        self.summary.dropped += stream.lost;
    }

    fn write_ctf(&mut self, stream: &mut Stream, piece: Piece<'_>) -> Option<()> {
        // Loss is the counter's rise, so the first packet cannot show any.
        if stream.sequence == 0 && stream.lost > 0 {
            self.write_packet(stream, Piece::empty(piece.begin), 0)?;
        }
        self.write_packet(stream, piece, stream.lost)
    }

    fn write_packet(&mut self, stream: &mut Stream, piece: Piece<'_>, discarded: u64) -> Option<()> {
        let Piece { bytes, count, begin, end } = piece;
        let Stream { owner, sequence, .. } = *stream;
        let head =
            Head { owner, begin, end, event_bytes: bytes.len(), total_bytes: HEAD + bytes.len(), sequence, discarded };
        attempt(&mut self.summary, self.output.packet(owner.stream, &head.to_bytes(), bytes, count))?;
        stream.sequence += 1;
        stream.shown = discarded;
        stream.last = end;
        Some(())
    }

    fn write_heph(&mut self, stream: &mut Stream, piece: Piece<'_>) -> Option<()> {
        let before = *stream;
        let tid = stream.owner.tid;
        let mut out = Vec::new();
        for event in self.classes.events(piece.bytes) {
            match self.halves.pair(stream.owner.stream, event) {
                Paired::Alone => put_span(&mut out, tid, stream.count(), event, None),
                Paired::With(other) => put_span(&mut out, tid, stream.count(), event, Some(other.event())),
                Paired::Lost => stream.lost += 1,
                Paired::Nothing => {}
            }
        }
        let written = attempt(&mut self.summary, self.output.heph(&out));
        if written.is_none() {
            *stream = before;
        }
        written
    }
}

impl Stream {
    fn of(owner: Owner) -> Self {
        Self { owner, ..Self::default() }
    }

    /// Heph's counter for the next span: a gap in it is loss, except before the first.
    fn count(&mut self) -> u32 {
        self.shown = if self.sequence == 0 { 0 } else { self.lost };
        self.sequence += 1;
        (self.sequence - 1 + self.shown) as u32
    }
}

impl Piece<'_> {
    fn empty(time: u64) -> Self {
        Self { bytes: &[], count: 0, begin: time, end: time }
    }
}

fn attempt<T>(summary: &mut Summary, result: Result<T>) -> Option<T> {
    result.map_err(|error| _ = summary.failure.get_or_insert(error)).ok()
}
