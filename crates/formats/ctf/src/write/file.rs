//! Cuts one stream's events into packets.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use tracemill_core::{Appender, Error, Event, Omissions, Result};

use super::blueprint::{Blueprint, EventPlan, Head};
use super::encode::Encoded;
use super::settings::{FinishedPacket, Settings};
use crate::codec;
use crate::metadata::model::Dialect;

/// Finished packets wait until they come to this many bytes.
const WRITE_BYTES: usize = 4 << 10;
/// A packet that counts loss may grow to this size.
const LOSSY_PACKET_BYTES: usize = 16 << 20;
/// Events of this many bytes are written apart from their packet's head, which is quicker than joining the two.
const UNCOPIED_BYTES: usize = 128 << 10;

pub struct StreamFile {
    file: Appender,
    trace: usize,
    /// The events of the open packet.
    count: u64,
    pub head: Head,
    /// The last event's time.
    pub last: u64,
    /// The values that the open packet's events share, and those of the event at hand.
    shared: Encoded,
    candidate: Encoded,
    /// The key of the last event's shared scope.
    shared_key: (u64, u32),
    events: Encoded,
    finished: Vec<u8>,
    /// Whether there has been an event, and so whether `shared` is known.
    started: bool,
    /// What the next packet must show.
    lost: Lost,
    /// The open packet ends once it has this many bytes of events.
    room: usize,
}

#[derive(Default, PartialEq)]
struct Lost {
    events: u64,
    packets: u64,
}

impl Lost {
    const NOTHING: Self = Self { events: 0, packets: 0 };
}

/// What stands before an event's values, beside its class.
pub struct Header {
    pub time: u64,
    /// From the event before it in its packet, if there is one.
    pub step: u64,
    pub is_timed: bool,
}

impl Header {
    #[inline(always)]
    pub fn put(&self, plan: &EventPlan, dialect: Dialect, events: &mut Encoded) {
        let time = self.time;
        if dialect != Dialect::Early {
            events.number(plan.id.into(), 4);
            events.number(time, 8 * usize::from(self.is_timed));
        } else if self.step < 1 << 32 && plan.id < 0xFFFF && plan.missing.iter().all(|&bits| bits == 0) {
            events.number(time & 0xFFFF_FFFF | u64::from(plan.id) << 32, 6);
        } else {
            events.number(time & 0xFFFF_FFFF | 0xFFFF << 32, 6);
            events.number(time, 8);
            events.number(plan.id.into(), 4);
            events.bytes.extend(&plan.missing);
        }
    }
}

impl StreamFile {
    pub fn new(path: PathBuf, trace: usize, head: Head) -> Self {
        Self {
            file: Appender(path),
            trace,
            count: 0,
            head,
            last: 0,
            shared: Encoded::default(),
            candidate: Encoded::default(),
            shared_key: (0, 0),
            events: Encoded::default(),
            finished: Vec::new(),
            started: false,
            lost: Lost::NOTHING,
            room: 0,
        }
    }

    #[inline(always)]
    pub fn event(
        &mut self,
        event: Event<'_>,
        plan: &EventPlan,
        time: u64,
        packet_bytes: usize,
        blueprint: &Blueprint,
        settings: &Settings,
    ) -> Result<()> {
        let batch = event.batch();
        let record = event.record();
        let key = batch.shared_key(record);
        let is_known = std::mem::replace(&mut self.shared_key, key) == key;
        if !is_known {
            self.candidate.clear();
            self.candidate.put(&plan.shared, &mut event.shared_slots());
        }
        let is_new = !is_known && self.candidate.bytes != self.shared.bytes;
        let is_held = batch.held_until > record.nanos && std::ptr::eq(record, &batch.records[0]);
        // `ahead` must know each of these reasons to end a packet.
        if self.events.bytes.len() >= self.room
            || is_new
            || self.lost != Lost::NOTHING
            || !self.started
            || is_held
            || time < self.last
        {
            self.close_packet(blueprint, settings)?;
            if !is_known {
                std::mem::swap(&mut self.shared, &mut self.candidate);
            }
            self.head.times = self.head.times.map(|_| (time, time));
            // Events may be missing at either edge of a packet that counts loss, so it ends where the original does.
            let keeps_edges = self.lost.events > 0 && settings.outlet.is_none();
            self.room = if keeps_edges { LOSSY_PACKET_BYTES } else { packet_bytes };
            self.show_loss(blueprint, settings)?;
            // The copy's events then merge in the same order as the original's.
            let is_nanos = batch.stream.clock.as_ref().is_some_and(|clock| clock.scale().is_identity());
            let delay = if is_held && is_nanos && settings.dialect != Dialect::Early {
                batch.held_until - record.nanos
            } else {
                0
            };
            self.head.times = self.head.times.map(|_| (time.saturating_add(delay), time));
        }
        let step = if self.events.bytes.is_empty() { 0 } else { time.wrapping_sub(self.last) };
        Header { time, step, is_timed: self.head.times.is_some() }.put(plan, settings.dialect, &mut self.events);
        self.events.put(&plan.steps, &mut event.slots());
        self.last = time;
        self.count += 1;
        Ok(())
    }

    /// How many more bytes of events the open packet takes before it ends.
    pub fn room_left(&self) -> usize {
        self.room.saturating_sub(self.events.bytes.len())
    }

    /// Adds `count` encoded events that follow on the last, and leave the packet room for another. `time` is the last's.
    pub fn extend(&mut self, bytes: &[u8], count: usize, time: u64) {
        self.events.bytes.extend_from_slice(bytes);
        self.count += count as u64;
        self.last = time;
    }

    pub fn end_loss(&mut self) {
        self.room = 0;
    }

    pub fn lose(&mut self, events: u64, packets: u64) {
        self.lost.events = self.lost.events.saturating_add(events);
        self.lost.packets = self.lost.packets.saturating_add(packets);
    }

    /// Writes what is left, and gives the count of strings that were cut.
    pub fn finish(&mut self, blueprint: &Blueprint, settings: &Settings, omissions: &mut Omissions) -> Result<u64> {
        self.close_packet(blueprint, settings)?;
        if self.lost != Lost::NOTHING
            && (self.started || blueprint.is_bare(self.head.stream_class, &mut self.shared.bytes))
        {
            self.head.times = self.head.times.map(|_| (self.last, self.last));
            self.show_loss(blueprint, settings)?;
            self.write_packet(blueprint, settings)?;
        }
        omissions
            .add("the tracer's loss in streams with no events", self.lost.events.saturating_add(self.lost.packets));
        if !self.finished.is_empty() {
            self.file.append(&self.finished)?;
        }
        Ok(self.events.cut_strings)
    }

    /// Loss is the rise of counters from one packet to the next, so loss before the first needs an empty one.
    fn show_loss(&mut self, blueprint: &Blueprint, settings: &Settings) -> Result<()> {
        if !std::mem::replace(&mut self.started, true) && self.lost != Lost::NOTHING {
            self.write_packet(blueprint, settings)?;
        }
        let Lost { events, packets } = std::mem::take(&mut self.lost);
        self.head.discarded = self.head.discarded.wrapping_add(events);
        self.head.sequence = self.head.sequence.wrapping_add(packets);
        Ok(())
    }

    fn close_packet(&mut self, blueprint: &Blueprint, settings: &Settings) -> Result<()> {
        if self.events.bytes.is_empty() {
            return Ok(());
        }
        self.head.times = self.head.times.map(|(begin, _)| (begin, self.last.max(begin)));
        self.write_packet(blueprint, settings)
    }

    fn write_packet(&mut self, blueprint: &Blueprint, settings: &Settings) -> Result<()> {
        let last = if self.events.bytes.is_empty() { &self.shared } else { &self.events };
        let spare = 8 * last.bytes.len() as u64 - last.bits();
        let failed = |failure: codec::Failure| Error::file(&self.file.0, failure.to_string());
        let content = &mut self.events.bytes;
        if settings.dialect == Dialect::Early {
            if (settings.compression.is_some() || settings.key.is_some() || settings.checksum.is_some())
                && content.len() as u64 > codec::MAX_UNPACKED
            {
                return Err(failed(codec::Failure::TooLarge));
            }
            if let Some(compression) = settings.compression {
                *content = codec::compress(compression, content).map_err(failed)?;
            }
            if let Some(key) = &settings.key {
                *content = codec::encrypt(key, content).map_err(failed)?;
            }
            self.head.checksum =
                settings.checksum.map_or(Ok(Vec::new()), |sum| codec::digest(sum, content)).map_err(failed)?;
            self.head.schemes = [
                settings.compression.map_or(0, |c| c as u8),
                settings.key.is_some().into(),
                settings.checksum.map_or(0, |c| c as u8),
            ];
        }
        let head_bytes = blueprint.head(&self.head).len();
        self.head.total_bits = 8 * (head_bytes + self.shared.bytes.len() + content.len()) as u64;
        self.head.content_bits = self.head.total_bits - spare;
        self.finished.extend(blueprint.head(&self.head).iter().chain(&self.shared.bytes));
        if settings.outlet.is_none() && content.len() >= UNCOPIED_BYTES {
            [&self.finished, content].into_iter().try_for_each(|part| self.file.append(part))?;
            self.finished.clear();
        } else {
            self.finished.extend_from_slice(content);
        }
        self.events.clear();
        self.head.sequence = self.head.sequence.wrapping_add(1);
        let count = std::mem::take(&mut self.count);
        if let Some(outlet) = &settings.outlet {
            if blueprint.has_changed.load(Ordering::Relaxed) {
                outlet.metadata(self.trace, blueprint.metadata())?;
            }
            let packet = FinishedPacket {
                bytes: &self.finished,
                events: count,
                discarded_at: head_bytes - 8,
                head_bits: 8 * head_bytes as u64 + self.shared.bits(),
                is_timed: self.head.times.is_some(),
            };
            outlet.packet(self.trace, self.head.stream, packet)?;
            self.finished.clear();
        } else if self.finished.len() >= WRITE_BYTES {
            self.file.append(&self.finished)?;
            self.finished.clear();
        }
        Ok(())
    }
}
