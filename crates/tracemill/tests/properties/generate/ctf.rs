//! CTF streams, in each dialect and in the arrangements that tracers use.

use fastrand::Rng;

use super::script::{Happening, Payload};
use super::{Demands, File, Output, Packet, Script, Times, ctf_metadata, interleaved};
use crate::observe::Fact;
use crate::pick;

const MAGIC: u64 = 0xC1FC_1FC1;
/// In the order of their ids.
pub const NAMES: [&str; 4] = ["tick", "count", "text", "list"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ctf {
    pub dialect: Dialect,
    pub header: Header,
    pub files: Files,
    pub is_big_endian: bool,
    /// With zero, blank memory decodes as events.
    pub first_id: u64,
    /// Whether the environment names LTTng as the tracer, whose packets' times a reader may trust.
    pub is_lttng: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Ctf1,
    Ctf2,
    Prop,
    /// Proposal 1.6.
    Early,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Header {
    /// A time of this many bits, then an id of 8; in proposal 1.6, of 16.
    Plain(u32),
    /// An id of 5 bits and a time of 27; or the id 31, an id of 32 bits and a time of 64.
    Compact,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Files {
    /// A file for each stream, with no packets.
    Bare,
    /// A file of packets for each stream.
    Own,
    /// Each stream's packets go round several files.
    Split,
    /// All packets are in one file.
    Shared,
}

/// Bytes in the trace's byte order.
struct Encoder {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

/// A packet that is yet to be written.
struct Draft<'a> {
    events: &'a [Happening],
    number: usize,
    begin: u64,
    end: u64,
}

impl Ctf {
    pub fn any(rng: &mut Rng) -> Self {
        let dialect =
            pick(rng, &[Dialect::Ctf1, Dialect::Ctf1, Dialect::Ctf1, Dialect::Ctf2, Dialect::Prop, Dialect::Early]);
        let plain = Header::Plain(pick(rng, &[64, 64, 32, 32, 16]));
        let header = match dialect {
            Dialect::Early => Header::Plain(32),
            Dialect::Ctf1 if rng.u8(..3) == 0 => Header::Compact,
            _ => plain,
        };
        let files = match dialect {
            Dialect::Early => Files::Own,
            _ => pick(rng, &[Files::Bare, Files::Bare, Files::Own, Files::Own, Files::Split, Files::Shared]),
        };
        Self {
            dialect,
            header,
            files,
            is_big_endian: header != Header::Compact && rng.u8(..4) == 0,
            first_id: pick(rng, &[0, 16]),
            is_lttng: dialect == Dialect::Ctf1 && rng.u8(..4) == 0,
        }
    }

    /// The bits of the narrowest time in an event's header.
    pub fn time_bits(self) -> u32 {
        if let Header::Plain(bits) = self.header { bits } else { 27 }
    }

    pub fn longest_step(self) -> Option<u64> {
        matches!(self.header, Header::Plain(..64)).then(|| (1 << self.time_bits()) - 1)
    }

    pub fn can_hold(self, times: Times, demands: Demands) -> bool {
        // Files are joined by their packets' times, which must then tell them apart.
        let needs_rising_times = self.is_lttng || self.files == Files::Split;
        let is_narrow = self.longest_step().is_some();
        match times {
            Times::Steady => true,
            Times::Ties => self.files != Files::Split,
            // Damage may hide a pause, and then nothing tells how often a narrow time has wrapped.
            _ if demands == Demands::LongStreams && self.time_bits() < 64 => false,
            Times::Bursts => true,
            Times::Pauses => !is_narrow,
            Times::Jitter | Times::Twice | Times::Reset => !is_narrow && !needs_rising_times,
        }
    }

    pub fn encode(self, rng: &mut Rng, script: &Script, output: &mut Output) {
        output.metadata.push(("metadata".into(), ctf_metadata::text(self)));
        let files_each = if self.files == Files::Split { rng.usize(2..=3) } else { 1 };
        let count = if self.files == Files::Shared { 1 } else { script.streams.len() * files_each };
        output.files.extend((0..count).map(|file| File::new(format!("chan_{file:04}"), &[])));
        if self.files == Files::Bare {
            for (stream, events) in script.streams.iter().enumerate() {
                self.write_events(events, 0, stream, stream, output);
                if self.header == Header::Compact {
                    // All later times count from the first event's.
                    output.files[stream].preamble = 13.min(output.files[stream].bytes.len());
                }
            }
            return;
        }
        let most = pick(rng, &[1, 3, 20, 20, 200, 100_000]);
        let padding = pick(rng, &[1, 1, 64, 512]);
        let drafts = script.streams.iter().map(|events| drafts(rng, events, most, script.times)).collect();
        for (stream, draft) in interleaved(rng, drafts) {
            let file = if self.files == Files::Shared { 0 } else { stream * files_each + draft.number % files_each };
            self.write_packet(&draft, padding, stream, file, output);
        }
    }

    fn write_packet(self, draft: &Draft<'_>, padding: usize, stream: usize, file: usize, output: &mut Output) {
        let start = output.files[file].bytes.len();
        let head = |content: usize, total: usize| self.packet_head(draft, stream, content, total);
        let header = start..start + head(0, 0).len();
        output.files[file].bytes.resize(header.end, 0);
        self.write_events(draft.events, draft.begin, stream, file, output);
        let File { bytes, packets, .. } = &mut output.files[file];
        let content = bytes.len() - start;
        let total = content.next_multiple_of(padding);
        bytes.resize(start + total, 0);
        bytes[header.clone()].copy_from_slice(&head(content, total));
        packets.push(Packet { header, whole: start..start + total });
    }

    /// The header and context of a packet with so many bytes.
    fn packet_head(self, draft: &Draft<'_>, stream: usize, content: usize, total: usize) -> Vec<u8> {
        let mut head = self.encoder();
        head.number(MAGIC, 32);
        let unit = if self.dialect == Dialect::Early {
            // No UUID, and the stream class 0.
            head.bytes.extend([0; 20]);
            1
        } else {
            head.number(stream as u64, 32);
            8
        };
        head.number(draft.begin, 64);
        head.number(draft.end, 64);
        head.number(unit * content as u64, 32);
        head.number(unit * total as u64, 32);
        head.number(draft.number as u64, 32);
        head.bytes
    }

    fn write_events(self, events: &[Happening], mut clock: u64, stream: usize, file: usize, output: &mut Output) {
        for event in events {
            let mut payload = self.encoder();
            let n = event.serial;
            let (class, fields) = match &event.payload {
                Payload::Nothing => (0, String::new()),
                Payload::Number => {
                    payload.number(n.into(), 32);
                    (1, format!(r#""n":{n}"#))
                }
                Payload::Text(text) => {
                    payload.number(n.into(), 32);
                    payload.bytes.extend(text.as_bytes());
                    payload.bytes.push(0);
                    (2, format!(r#""n":{n},"text":"{text}""#))
                }
                Payload::Bytes(bytes) => {
                    let items: Vec<_> = bytes.as_chunks().0.iter().map(|&item| u64::from_le_bytes(item)).collect();
                    payload.number(n.into(), 32);
                    payload.number(items.len() as u64, 32);
                    items.iter().for_each(|&item| payload.number(item, 64));
                    let len = if self.dialect == Dialect::Early {
                        String::new()
                    } else {
                        format!(r#""len":{},"#, items.len())
                    };
                    (3, format!(r#""n":{n},{len}"items":{items:?}"#).replace(' ', ""))
                }
            };
            let bytes = [self.event_header(self.first_id + class as u64, event.time, clock), payload.bytes].concat();
            output.write(file, stream, Fact::new(event.time, NAMES[class], &fields), &bytes);
            clock = event.time;
        }
    }

    fn event_header(self, id: u64, time: u64, clock: u64) -> Vec<u8> {
        let mut header = self.encoder();
        match self.header {
            Header::Plain(bits) => {
                header.number(time, bits);
                header.number(id, if self.dialect == Dialect::Early { 16 } else { 8 });
            }
            Header::Compact if time.wrapping_sub(clock) < 1 << 27 => header.number(time << 5 | id, 32),
            Header::Compact => {
                header.number(31, 8);
                header.number(id, 32);
                header.number(time, 64);
            }
        }
        header.bytes
    }

    fn encoder(self) -> Encoder {
        Encoder { bytes: Vec::new(), is_big_endian: self.is_big_endian }
    }
}

impl Encoder {
    fn number(&mut self, value: u64, bits: u32) {
        let count = bits as usize / 8;
        if self.is_big_endian {
            self.bytes.extend(&value.to_be_bytes()[8 - count..]);
        } else {
            self.bytes.extend(&value.to_le_bytes()[..count]);
        }
    }
}

/// Cuts a stream into packets of up to `most` events, and gives them times in one of the ways that tracers do.
fn drafts<'a>(rng: &mut Rng, events: &'a [Happening], most: usize, times: Times) -> Vec<Draft<'a>> {
    // These bound the events only as far as the clock keeps its order, so a reader must not rely on them.
    let is_small = events.len() < 200 && events.iter().all(|event| event.data().len() < 500);
    let takes_first_and_last = (is_small || (times == Times::Jitter && most >= 20)) && rng.bool();
    let ends_at_next_event = !times.steps_back() && rng.bool();
    let mut drafts = Vec::new();
    let mut rest = events;
    while !rest.is_empty() {
        let events;
        (events, rest) = rest.split_at(rng.usize(most.div_ceil(2)..=most).min(rest.len()));
        let times = || events.iter().map(|event| event.time);
        let (begin, end) = match rest.first() {
            _ if takes_first_and_last => (times().next(), times().next_back()),
            Some(next) if ends_at_next_event => (times().min(), Some(next.time)),
            _ => (times().min(), times().max()),
        };
        drafts.push(Draft { events, number: drafts.len(), begin: begin.unwrap(), end: end.unwrap() });
    }
    drafts
}
