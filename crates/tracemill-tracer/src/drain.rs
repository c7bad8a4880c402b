//! Moves events from the rings to an output, as CTF packets or as Heph's.

use std::collections::HashMap;
use std::sync::atomic::Ordering::*;

use tracemill_core::{ByteOrder, Kind, Result, Type};
use tracemill_heph::packet;

use crate::clock::nanos;
use crate::config::Format;
use crate::lock::lock;
use crate::output::{Description, Output, Owner, PacketHead, Times};
use crate::registry::Declared;
use crate::ring::{HEAD, Ring, SLOTS};
use crate::ring_set::RingSet;
use crate::summary::Summary;

/// The stream that counts the events of threads that had no ring.
const UNPLACED: Owner = Owner { stream: u32::MAX as u64 - 1, tid: 0 };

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
    /// The ring's count of dropped events.
    dropped: u64,
    /// Those, and the events that could not be written.
    lost: u64,
    /// How many of the lost events the output shows so far.
    shown: u64,
    /// For Heph: the events that began the open spans.
    open: Vec<Vec<u8>>,
}

/// Whether the rings will be emptied again.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Usual,
    Last,
}

impl Drain {
    pub fn new(output: Output, description: Description) -> Self {
        Self { output, description, is_described: false, streams: HashMap::new(), summary: Summary::default() }
    }

    /// Takes all new events out of the rings.
    pub fn empty(&mut self, set: &RingSet, round: Round) {
        let is_last = round == Round::Last;
        if attempt(&mut self.summary, self.output.reconnect()) == Some(true) {
            // A new connection is a new trace, whose first packets show all that was lost before.
            self.is_described = false;
            for stream in self.streams.values_mut() {
                stream.sequence = 0;
                stream.shown = 0;
            }
        }
        self.describe();
        let rings = lock(&set.rings).clone();
        for ring in &rings {
            let is_over = is_last || ring.is_orphan.load(Acquire);
            let current = ring.current.load(Acquire);
            for slot in ring.needed.load(Relaxed)..=current {
                let taken = self.streams.entry(ring.number).or_default().taken;
                let used = ring.read(slot, |events, dropped| {
                    self.write(ring, &events[taken..], dropped);
                    events.len()
                });
                self.streams.entry(ring.number).or_default().taken =
                    if slot == current { used.unwrap_or(0) } else { 0 };
                ring.needed.store(current.min(slot + 1), Release);
            }
            if is_over {
                self.close(owner(ring), ring.dropped.load(Acquire), nanos(&set.origin));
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
            let slots: Vec<_> = (current + 1 - SLOTS..=current)
                .rev()
                .map_while(|slot| ring.read(slot, |events, dropped| (events.to_vec(), dropped)))
                .collect();
            for (events, dropped) in slots.iter().rev() {
                self.write(ring, events, *dropped);
            }
            self.close(owner(ring), ring.dropped.load(Acquire), nanos(&set.origin));
        }
    }

    pub fn finish(mut self) -> Summary {
        attempt(&mut self.summary, self.output.finish());
        self.summary
    }

    /// Says whether the output can now be understood.
    fn describe(&mut self) -> bool {
        let is_heph = self.description.format == Format::Heph;
        let mut epoch = Vec::new();
        if (self.description.update() && !is_heph) || !self.is_described {
            packet::put_epoch(&mut epoch, self.description.epoch);
            let described =
                if is_heph { self.output.heph(&epoch) } else { self.output.metadata(self.description.metadata()) };
            self.is_described = attempt(&mut self.summary, described).is_some();
        }
        self.is_described
    }

    fn write(&mut self, ring: &Ring, mut events: &[u8], dropped: u64) {
        let is_described = events.is_empty() || self.describe();
        let most = self.output.packet_bytes();
        let mut stream = self.streams.remove(&ring.number).unwrap_or_default();
        stream.drop_to(dropped);
        while !events.is_empty() {
            let mut size = 0;
            let mut count = 0;
            let mut last = 0;
            while size < events.len() {
                let next = class(&self.description, &events[size..]).size(&events[size..]);
                if size > 0 && size + next > most {
                    break;
                }
                last = size;
                size += next;
                count += 1;
            }
            let piece = events.split_off(..size).unwrap_or_default();
            let written = match self.description.format {
                _ if !is_described => None,
                Format::Heph => self.write_heph(&mut stream, ring.tid, piece),
                _ => {
                    let times = Times { begin: time(piece), end: time(&piece[last..]) };
                    self.write_ctf(&mut stream, owner(ring), times, piece, count)
                }
            };
            if written.is_none() {
                stream.lost += count;
            }
        }
        self.streams.insert(ring.number, stream);
    }

    /// Ends a stream, with a last packet if there is loss that none shows yet.
    fn close(&mut self, owner: Owner, dropped: u64, now: u64) {
        let mut stream = self.streams.remove(&owner.stream).unwrap_or_default();
        stream.drop_to(dropped);
        stream.lost += stream.open.drain(..).count() as u64;
        if stream.lost > stream.shown && self.description.format == Format::Heph {
            let mut out = Vec::new();
            // Loss is a gap in the counter, which needs a span before it.
            let spans = if stream.sequence == 0 { 2 } else { 1 };
            for _ in 0..spans {
                packet::put_event(&mut out, (owner.tid, stream.count(), 0), (now, now), b"tracemill:loss", |_| {});
            }
            attempt(&mut self.summary, self.output.heph(&out));
        } else if stream.lost > stream.shown {
            let last = if stream.sequence == 0 { now } else { stream.last };
            self.write_ctf(&mut stream, owner, Times::at(last), &[], 0);
        }
        self.summary.dropped += stream.lost;
    }

    fn write_ctf(&mut self, stream: &mut Stream, owner: Owner, times: Times, events: &[u8], count: u64) -> Option<()> {
        let lost = stream.lost;
        let mut write = |stream: &mut Stream, times: Times, events: &[u8], count: u64, discarded: u64| {
            let head = self.description.head(&PacketHead {
                owner,
                times,
                event_bytes: events.len(),
                total_bytes: HEAD + events.len(),
                sequence: stream.sequence,
                discarded,
            });
            attempt(&mut self.summary, self.output.packet(owner.stream, &head, events, count))?;
            stream.sequence += 1;
            stream.shown = discarded;
            stream.last = times.end;
            Some(())
        };
        // Loss is the counter's rise, so the first packet cannot show any.
        if stream.sequence == 0 && lost > 0 {
            write(stream, Times::at(times.begin), &[], 0, 0)?;
        }
        write(stream, times, events, count, lost)
    }

    fn write_heph(&mut self, stream: &mut Stream, tid: u32, mut events: &[u8]) -> Option<()> {
        let description = &self.description;
        let sequence_before = stream.sequence;
        let shown_before = stream.shown;
        let mut out = Vec::new();
        while !events.is_empty()
            && let Some(event) = events.split_off(..class(description, events).size(events))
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
        let written = attempt(&mut self.summary, self.output.heph(&out));
        if written.is_none() {
            stream.sequence = sequence_before;
            stream.shown = shown_before;
        }
        written
    }
}

impl Stream {
    fn drop_to(&mut self, dropped: u64) {
        if dropped > self.dropped {
            // A dropped end and begin would join two spans into one, so those that are open are given up.
            self.lost += dropped - self.dropped + self.open.len() as u64;
            self.open.clear();
            self.dropped = dropped;
        }
    }

    /// Heph's counter for the next span: a gap in it is loss, except before the first.
    fn count(&mut self) -> u32 {
        self.shown = if self.sequence == 0 { 0 } else { self.lost };
        self.sequence += 1;
        (self.sequence - 1 + self.shown) as u32
    }
}

fn owner(ring: &Ring) -> Owner {
    Owner { stream: ring.number, tid: ring.tid }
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
        let slot = bytes.iter().take(8).rfold(0, |slot, &byte| slot << 8 | u64::from(byte));
        let spare = 64 - 8 * bytes.len().min(8);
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
        out.push(code);
        out.extend(word.to_be_bytes());
    }
}
