//! A packet's header and context.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tracemill_core::{Counters, Input, Note, Window};

use crate::compile::schema::{Schema, UNSET};
use crate::decode::machine::{Discard, Fault, Machine, State, extend};
use crate::metadata::model::{Dialect, PACKET_MAGIC, Register};

/// The most bytes that a header and context may take.
const MAX_HEAD: usize = 1 << 20;

#[derive(Clone)]
pub struct Packet {
    pub input: Arc<Input>,
    pub offset: u64,
    /// The bytes that it says it takes.
    pub size: u64,
    /// The bytes that are really there.
    pub present: u64,
    pub head_bits: u64,
    pub content_bits: u64,
    /// The index of its stream class.
    pub stream: usize,
    pub stream_id: Option<u64>,
    pub begin: Option<u64>,
    pub end: Option<u64>,
    pub cpu: Option<u64>,
    /// The clock values outside which none of its events is looked for.
    pub reach: RangeInclusive<u64>,
    /// The clock value that none of its events should pass, if it has one that makes sense.
    pub ceiling: Option<u64>,
    /// Its begin, or the end of the packet before it if that is later.
    pub not_before: Option<u64>,
    pub sequence: Option<Counter>,
    pub discarded: Option<Counter>,
    /// Whether the tracer never wrote its content size.
    pub unclosed: bool,
    /// Whether its content is compressed, encrypted or checksummed.
    pub packed: bool,
    pub encrypted: bool,
    /// A sign that it may not belong with the metadata, which babeltrace2 lets pass.
    pub oddity: Option<&'static str>,
}

/// A free-running counter.
#[derive(Clone, Copy, PartialEq)]
pub struct Counter {
    pub value: u64,
    pub bits: u32,
}

/// What a stream is made of.
pub enum Item {
    Packet(Packet),
    Note(Note),
    /// Bytes that should start with a packet's header and do not. The events after the damage may be sound.
    Headless(Box<Headless>),
}

pub struct Headless {
    /// It covers all the bytes.
    pub note: Note,
    /// Has the place and the possible times of these bytes, and all else from a neighbour.
    pub packet: Packet,
    /// The offset of that neighbour, whose context the events are given.
    pub head_offset: u64,
}

impl Packet {
    pub fn counters(&self) -> Counters {
        let value = |counter: Option<Counter>| counter.map(|counter| counter.value);
        Counters { discarded: value(self.discarded), sequence: value(self.sequence) }
    }

    /// Its begin and end, if it has both and they make sense. A tracer that crashed leaves the end at zero or all ones.
    pub fn times(&self) -> Option<(u64, u64)> {
        self.begin.zip(self.end).filter(|&(begin, end)| begin <= end && end != 0 && end != u64::MAX)
    }
}

impl Item {
    /// The packet whose bytes a reader will decode, with a header or without.
    pub fn bytes(&self) -> Option<&Packet> {
        match self {
            Self::Packet(packet) => Some(packet),
            Self::Headless(headless) => Some(&headless.packet),
            Self::Note(_) => None,
        }
    }

    pub fn packet(self) -> Option<Packet> {
        if let Self::Packet(packet) = self { Some(packet) } else { None }
    }
}

/// Why no packet starts at some offset.
pub enum Refusal {
    Short,
    Magic(u64),
    StreamClass(u64),
    Sizes(u64, u64),
    Undecodable,
    Io(std::io::Error),
}

/// Parses packet headers, reusing its buffers.
pub struct HeadParser {
    pub schema: Arc<Schema>,
    pub window: Window,
    state: State,
    discard: Discard,
}

impl HeadParser {
    const USUAL_HEAD: usize = 256;

    pub fn new(schema: &Arc<Schema>, input: &Arc<Input>) -> Self {
        let state = State { registers: vec![0; schema.registers], ..State::default() };
        Self {
            schema: schema.clone(),
            window: Window::new(input.clone(), Self::USUAL_HEAD),
            state,
            discard: Discard::default(),
        }
    }

    pub fn parse(&mut self, offset: u64) -> Result<Packet, Refusal> {
        self.parse_within(offset, MAX_HEAD)
    }

    /// Like `parse`, for a head of at most `most` bytes.
    pub fn parse_within(&mut self, offset: u64, most: usize) -> Result<Packet, Refusal> {
        let schema = &*self.schema;
        let mut least = Self::USUAL_HEAD;
        let left = self.window.input.size().saturating_sub(offset);
        loop {
            let (bytes, count) = self.window.padded(offset, least).map_err(Refusal::Io)?;
            self.discard.slots.clear();
            let Discard { slots, extra } = &mut self.discard;
            let mut machine = Machine::new(bytes, 0, count.min(least), &mut self.state, slots, extra);
            match run_head(schema, &mut machine) {
                Err(Refusal::Short) if (least as u64) < left && least < most => least *= 8,
                Err(refusal) => return Err(refusal),
                Ok(stream) => {
                    let get = |register| schema.header_widths.get(register, machine.registers);
                    let uuids = get(Register::Uuid)
                        .and_then(|at| bytes[at as usize / 8..].first_chunk())
                        .zip(schema.linked.class().uuid.as_ref());
                    let oddity = match (get(Register::Magic), uuids) {
                        (Some(magic), _) if magic as u32 != PACKET_MAGIC => {
                            Some("the packet's magic number is in the wrong byte order")
                        }
                        (_, Some((own, traces))) if own != traces => Some("the packet's UUID is not the metadata's"),
                        _ => None,
                    };
                    let Machine { position, clock, .. } = machine;
                    self.state.position = position;
                    self.state.clock = clock;
                    return self.describe(offset, left, stream, oddity);
                }
            }
        }
    }

    fn describe(&self, offset: u64, left: u64, stream: usize, oddity: Option<&'static str>) -> Result<Packet, Refusal> {
        let schema = &*self.schema;
        let registers = &self.state.registers[..];
        let head_bits = self.state.position;
        let widths = &schema.streams[stream].context_widths;
        let get = |register| widths.get(register, registers);
        let in_bits = |size: u64| if schema.dialect() == Dialect::Early { size.saturating_mul(8) } else { size };
        let total = get(Register::TotalSize).map(in_bits);
        let content = get(Register::ContentSize).map(in_bits);
        let total = total.or(content.and_then(|bits| bits.checked_next_multiple_of(8))).unwrap_or(left * 8);
        let mut content = content.unwrap_or(total);
        let is_timed = schema.streams[stream].header_widths.bits(Register::Clock) >= 16;
        let unclosed = content == 0 && is_timed && total > head_bits;
        if unclosed {
            content = total;
        }
        if !total.is_multiple_of(8) || content > total || content < head_bits || total == 0 || total >= 1 << 62 {
            return Err(Refusal::Sizes(content, total));
        }
        let begin = widths.has(Register::Clock).then_some(self.state.clock);
        let significant = get(Register::SequenceBits).filter(|&bits| bits > 0).map_or(64, |bits| bits.min(64) as u32);
        let counter =
            |register, most: u32| get(register).map(|value| Counter { value, bits: widths.bits(register).min(most) });
        let schemes = [Register::Compression, Register::Encryption, Register::ChecksumScheme];
        Ok(Packet {
            input: self.window.input.clone(),
            offset,
            size: total / 8,
            present: left.min(total / 8),
            head_bits,
            content_bits: content,
            stream,
            stream_id: schema.header_widths.get(Register::StreamId, registers),
            begin,
            end: get(Register::ClockEnd).map(|low| extend(self.state.clock, low, widths.bits(Register::ClockEnd))),
            cpu: schema.streams[stream].cpu_slot.and_then(|slot| self.discard.slots.get(slot).copied()),
            reach: 0..=u64::MAX,
            ceiling: None,
            not_before: None,
            sequence: counter(Register::Sequence, significant),
            discarded: counter(Register::Discarded, 64),
            unclosed,
            oddity,
            encrypted: get(Register::Encryption).is_some_and(|scheme| scheme != 0),
            packed: schemes.into_iter().any(|scheme| get(scheme).is_some_and(|scheme| scheme != 0)),
        })
    }
}

/// Decodes a packet's header and context from its first bit, and gives the index of its stream class.
pub fn run_head(schema: &Schema, machine: &mut Machine<'_>) -> Result<usize, Refusal> {
    let refusal = |fault| if fault == Fault::Short { Refusal::Short } else { Refusal::Undecodable };
    machine.position = 0;
    machine.elements = 0;
    machine.registers[..Register::COUNT].fill(UNSET);
    machine.nested(&schema.header).map_err(refusal)?;
    let get = |register| schema.header_widths.get(register, machine.registers);
    let is_magic = |magic: u32| magic == PACKET_MAGIC || magic == PACKET_MAGIC.swap_bytes();
    if let Some(magic) = get(Register::Magic).filter(|&magic| !is_magic(magic as u32)) {
        return Err(Refusal::Magic(magic));
    }
    let id = get(Register::StreamClassId);
    let found = schema
        .streams
        .iter()
        .position(|stream| id.map_or(schema.streams.len() == 1 || stream.id == 0, |id| id == stream.id));
    let stream = found.ok_or(Refusal::StreamClass(id.unwrap_or(0)))?;
    machine.nested(&schema.streams[stream].context).map_err(refusal)?;
    Ok(stream)
}

impl Refusal {
    /// The note for `skipped` bytes at `offset` that hold no packet for this reason.
    pub fn note(&self, input: &Input, offset: u64, skipped: u64) -> Note {
        const DAMAGED: &str = "The file was overwritten here, or something else was written into it.";
        const FOREIGN: &str = "The metadata may belong to another recording.";
        let (reason, advice) = match self {
            Self::Short => return Note::cut(input.path(), offset, skipped, "a packet's header"),
            Self::Io(error) => return Note::unreadable(input.path(), offset, skipped, error),
            Self::Magic(magic) => {
                (format!("a packet should start here, but its magic number is {magic:#010x}"), DAMAGED)
            }

            Self::StreamClass(id) => (format!("stream class {id} is not in the metadata"), FOREIGN),
            Self::Sizes(content, total) => {
                (format!("the packet's sizes are impossible: {content} bits of content in {total}"), DAMAGED)
            }
            Self::Undecodable => ("the packet's header does not decode".into(), DAMAGED),
        };
        Note::damage(input.path(), offset, skipped, reason).advise(advice)
    }
}

impl Counter {
    /// How far it has risen since `earlier`, modulo its width. One that may have been reset, and falls by less than
    /// three quarters of its range, is taken to have been.
    pub fn since(self, earlier: u64, may_reset: bool) -> u64 {
        let mask = u64::MAX >> (64 - self.bits);
        let rise = self.value.wrapping_sub(earlier) & mask;
        if may_reset && self.value < earlier && rise > mask / 4 { 0 } else { rise }
    }
}
