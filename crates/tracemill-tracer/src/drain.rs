//! Moves events from the rings to an output, as CTF packets or as Heph's.

use std::collections::HashMap;
use std::sync::atomic::Ordering::*;

use tracemill_core::{ByteOrder, Kind, Result, Type};
use tracemill_heph::packet;

use crate::clock::nanos;
use crate::config::Format;
use crate::lock::lock;
use crate::output::{Description, Output};
use crate::registry::Declared;
use crate::ring::{HEAD, Ring, SLOTS};
use crate::ring_set::RingSet;
use crate::summary::Summary;

/// The stream that counts the events of threads that had no ring.
const UNPLACED: (u64, u32) = (u32::MAX as u64 - 1, 0);

pub struct Drain {
    output: Output,
    description: Description,
    /// Whether the output has the metadata, or the epoch, as it is now.
    is_described: bool,
    streams: HashMap<u64, Stream>,
    summary: Summary,
}

#[derive(Default)]
struct Stream {
    /// The bytes taken from the ring's oldest needed slot.
    taken: usize,
    sequence: u64,
    last: u64,
    /// The ring's count of dropped events; that and the events that could not be written; and how many show so far.
    dropped: u64,
    lost: u64,
    shown: u64,
    /// For Heph: the events that began the open spans.
    open: Vec<Vec<u8>>,
}

impl Drain {
    pub fn new(output: Output, description: Description) -> Self {
        Self { output, description, is_described: false, streams: HashMap::new(), summary: Summary::default() }
    }

    /// Takes all new events out of the rings.
    pub fn empty(&mut self, set: &RingSet, is_last: bool) {
        if attempt(&mut self.summary, self.output.reconnect()) == Some(true) {
            // A new connection is a new trace, whose first packets show all that was lost before.
            self.is_described = false;
            self.streams.values_mut().for_each(|stream| (stream.sequence, stream.shown) = (0, 0));
        }
        self.describe();
        let rings = lock(&set.rings).clone();
        for ring in &rings {
            let (is_over, current) = (is_last || ring.is_orphan.load(Acquire), ring.current.load(Acquire));
            for slot in ring.needed.load(Relaxed)..=current {
                let taken = self.streams.entry(ring.number).or_default().taken;
                let used =
                    ring.read(slot, |events, dropped| (self.write(ring, &events[taken..], dropped), events.len()).1);
                self.streams.entry(ring.number).or_default().taken =
                    if slot == current { used.unwrap_or(0) } else { 0 };
                ring.needed.store(current.min(slot + 1), Release);
            }
            if is_over {
                self.close((ring.number, ring.tid), ring.dropped.load(Acquire), nanos(&set.origin));
                lock(&set.rings).retain(|other| other.number != ring.number);
            }
        }
        if is_last {
            self.close(UNPLACED, set.unplaced.load(Relaxed), nanos(&set.origin));
        }
        attempt(&mut self.summary, self.output.flush());
    }

    /// Copies what the rings hold now.
    pub fn copy(&mut self, set: &RingSet) {
        self.describe();
        let rings = lock(&set.rings).clone();
        for ring in &rings {
            // Newest first, and only as far back as nothing was overwritten meanwhile.
            let current = ring.current.load(Acquire);
            let slots = (current + 1 - SLOTS..=current)
                .rev()
                .map_while(|slot| ring.read(slot, |events, dropped| (events.to_vec(), dropped)));
            slots.collect::<Vec<_>>().iter().rev().for_each(|(events, dropped)| self.write(ring, events, *dropped));
            self.close((ring.number, ring.tid), ring.dropped.load(Acquire), nanos(&set.origin));
        }
    }

    pub fn finish(mut self) -> Summary {
        attempt(&mut self.summary, self.output.finish());
        self.summary
    }

    /// Says whether the output can now be understood.
    fn describe(&mut self) -> bool {
        let (is_heph, mut epoch) = (self.description.format == Format::Heph, Vec::new());
        if (self.description.update() && !is_heph) || !self.is_described {
            packet::put_epoch(&mut epoch, self.description.epoch);
            let described =
                if is_heph { self.output.heph(&epoch) } else { self.output.metadata(self.description.metadata()) };
            self.is_described = attempt(&mut self.summary, described).is_some();
        }
        self.is_described
    }

    fn write(&mut self, ring: &Ring, mut events: &[u8], dropped: u64) {
        let (is_described, most) = (events.is_empty() || self.describe(), self.output.packet_bytes());
        let mut stream = self.streams.remove(&ring.number).unwrap_or_default();
        stream.drop_to(dropped);
        while !events.is_empty() {
            let (mut size, mut count, mut last) = (0, 0, 0);
            while size < events.len() {
                let next = class(&self.description, &events[size..]).size(&events[size..]);
                if size > 0 && size + next > most {
                    break;
                }
                (last, size, count) = (size, size + next, count + 1);
            }
            let (piece, times) =
                (events.split_off(..size).unwrap_or_default(), |piece: &[u8]| (time(piece), time(&piece[last..])));
            let written = match self.description.format {
                _ if !is_described => None,
                Format::Heph => self.write_heph(&mut stream, ring.tid, piece),
                _ => self.write_ctf(&mut stream, (ring.number, ring.tid), times(piece), piece, count),
            };
            stream.lost += if written.is_none() { count } else { 0 };
        }
        self.streams.insert(ring.number, stream);
    }

    /// Ends a stream, with a last packet if there is loss that none shows yet.
    fn close(&mut self, thread: (u64, u32), dropped: u64, now: u64) {
        let mut stream = self.streams.remove(&thread.0).unwrap_or_default();
        stream.drop_to(dropped);
        stream.lost += stream.open.drain(..).count() as u64;
        if stream.lost > stream.shown && self.description.format == Format::Heph {
            let mut out = Vec::new();
            (0..1 + u64::from(stream.sequence == 0)).for_each(|_| {
                packet::put_event(&mut out, (thread.1, stream.count(), 0), (now, now), b"tracemill:loss", |_| {})
            });
            attempt(&mut self.summary, self.output.heph(&out));
        } else if stream.lost > stream.shown {
            let last = if stream.sequence == 0 { now } else { stream.last };
            self.write_ctf(&mut stream, thread, (last, last), &[], 0);
        }
        self.summary.dropped += stream.lost;
    }

    fn write_ctf(
        &mut self,
        stream: &mut Stream,
        thread: (u64, u32),
        times: (u64, u64),
        events: &[u8],
        count: u64,
    ) -> Option<()> {
        // Loss is the counter's rise, so the first packet cannot show any.
        let first = (stream.sequence == 0 && stream.lost > 0).then_some(((times.0, times.0), &[][..], 0, 0));
        for (times, events, count, lost) in first.into_iter().chain([(times, events, count, stream.lost)]) {
            let head = self.description.head(thread, times, (events.len(), HEAD + events.len()), stream.sequence, lost);
            attempt(&mut self.summary, self.output.packet(thread.0, &head, events, count))?;
            (stream.sequence, stream.shown, stream.last) = (stream.sequence + 1, lost, times.1);
        }
        Some(())
    }

    fn write_heph(&mut self, stream: &mut Stream, tid: u32, mut events: &[u8]) -> Option<()> {
        let (description, mut out, before) = (&self.description, Vec::new(), (stream.sequence, stream.shown));
        while let Some(event) =
            (!events.is_empty()).then(|| events.split_off(..class(description, events).size(events))).flatten()
        {
            let begin = match class(description, event).kind {
                Kind::Begin => {
                    stream.open.push(event.to_vec());
                    continue;
                }
                Kind::End => stream
                    .open
                    .iter()
                    .rposition(|begin| id(begin) + 1 == id(event))
                    .map(|index| stream.open.remove(index)),
                _ => Some(event.to_vec()),
            };
            let Some(begin) = begin else {
                stream.lost += 1;
                continue;
            };
            let class = class(description, &begin);
            packet::put_event(
                &mut out,
                (tid, stream.count(), 0),
                (time(&begin), time(event)),
                class.name.as_bytes(),
                |out| attributes(class, &begin, out),
            );
        }
        attempt(&mut self.summary, self.output.heph(&out))
            .or_else(|| ((stream.sequence, stream.shown) = before, None).1)
    }
}

impl Stream {
    fn drop_to(&mut self, dropped: u64) {
        if dropped > self.dropped {
            // A dropped end and begin would join two spans into one, so those that are open are given up.
            self.lost += dropped - std::mem::replace(&mut self.dropped, dropped) + self.open.drain(..).count() as u64;
        }
    }

    /// Heph's counter for the next span: a gap in it is loss, except before the first.
    fn count(&mut self) -> u32 {
        self.shown = if self.sequence == 0 { 0 } else { self.lost };
        self.sequence += 1;
        (self.sequence - 1 + self.shown) as u32
    }
}

fn attempt<T>(summary: &mut Summary, result: Result<T>) -> Option<T> {
    result.map_err(|error| _ = summary.failure.get_or_insert(error)).ok()
}

fn id(event: &[u8]) -> usize {
    ByteOrder::Little.read::<4>(event, 0) as usize
}

fn time(event: &[u8]) -> u64 {
    ByteOrder::Little.read::<8>(event, 4)
}

#[inline]
fn class<'a>(description: &'a Description, event: &[u8]) -> &'a Declared {
    &description.classes[id(event)]
}

fn attributes(class: &Declared, event: &[u8], out: &mut Vec<u8>) {
    for (name, ty, bytes) in class.values(event) {
        packet::put_text(out, name.as_bytes());
        let (slot, spare) =
            (bytes.iter().take(8).rfold(0, |slot, &byte| slot << 8 | u64::from(byte)), 64 - 8 * bytes.len().min(8));
        let (code, word) = match ty.lowered() {
            Type::Text { .. } => {
                out.push(packet::STRING);
                packet::put_text(out, &bytes[..bytes.len() - 1]);
                continue;
            }
            Type::Float(bits) => (packet::FLOAT, Type::float(bits, slot).to_bits()),
            Type::Int(int) if int.signed => (packet::SIGNED, ((slot << spare) as i64 >> spare) as u64),
            _ => (packet::UNSIGNED, slot),
        };
        out.extend([code].into_iter().chain(word.to_be_bytes()));
    }
}
