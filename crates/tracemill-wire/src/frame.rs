//! The frames in which CTF travels, version 1, and a TCP collector's answers. `docs/streaming.md` has their layout.
//!
//! A unit is a trace's whole metadata, or whole packets of one of its streams. Over TCP a unit is one frame; over UDP
//! it may be several.

use std::io::{self, BufRead, BufReader, Read};

use tracemill_base::ByteOrder::Big;

pub const MAGIC: [u8; 4] = *b"TMW1";
pub const HEADER: usize = 56;
/// What a datagram holds of a unit, so that it fits an Ethernet frame over IPv6 too.
pub const DATAGRAM_PAYLOAD: usize = 1344;
/// The stream number that stands for the metadata.
pub const METADATA: u32 = u32::MAX;
/// All that is sent on a connection which only asks whether the collector gives receipts.
pub const PROBE: [u8; 4] = *b"TMW?";
const MAX_ANSWER_BYTES: u64 = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Frame {
    pub stream: u32,
    /// Random, and the same for all frames of a trace.
    pub trace: u64,
    /// The unit's number in its stream; for metadata, its revision.
    pub sequence: u64,
    /// The unit's size, and where in it this frame's bytes go.
    pub size: u64,
    pub offset: u32,
    /// Where the packet has its 64-bit little-endian count of discarded events; zero if unknown.
    pub discarded_at: u32,
    /// How many events the stream had before this unit, and has with it.
    pub events_before: u64,
    pub events_after: u64,
}

/// One CTF packet to send.
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    pub events: u64,
    pub discarded_at: usize,
    /// The size of its header and context, which the events follow.
    pub head_bits: u64,
    /// Whether its context starts with the times at which it begins and ends.
    pub is_timed: bool,
}

/// The line with which the peer ends a TCP connection.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// A receipt: the sender closed the connection after this many bytes, and all that they held is stored.
    Stored { bytes: u64 },
    /// The collector did not keep everything.
    Refused,
    /// The peer closed the connection without a word.
    Silence,
    /// Something that no collector says.
    Other,
}

impl Answer {
    pub fn to_line(&self) -> String {
        match self {
            Self::Stored { bytes } => format!("STORED {bytes}\n"),
            Self::Refused => "REFUSED\n".into(),
            Self::Silence | Self::Other => String::new(),
        }
    }

    pub fn read(connection: impl Read) -> io::Result<Self> {
        let mut line = Vec::new();
        BufReader::new(connection.take(MAX_ANSWER_BYTES)).read_until(b'\n', &mut line)?;
        let stored = |line: &str| line.strip_prefix("STORED ")?.strip_suffix('\n')?.parse().ok();
        Ok(match &*String::from_utf8_lossy(&line) {
            "" => Self::Silence,
            "REFUSED\n" => Self::Refused,
            line => stored(line).map_or(Self::Other, |bytes| Self::Stored { bytes }),
        })
    }
}

impl Frame {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        Big.write::<4>(&mut bytes, self.stream.into());
        let place = u64::from(self.offset) << 32 | u64::from(self.discarded_at);
        for word in [self.trace, self.sequence, self.size, place, self.events_before, self.events_after] {
            Big.write::<8>(&mut bytes, word);
        }
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER>().filter(|bytes| bytes.starts_with(&MAGIC))?;
        let half = |at| Big.read::<4>(bytes, at) as u32;
        let word = |at| Big.read::<8>(bytes, at);
        let frame = Self {
            stream: half(4),
            trace: word(8),
            sequence: word(16),
            size: word(24),
            offset: half(32),
            discarded_at: half(36),
            events_before: word(40),
            events_after: word(48),
        };
        let counter_fits = frame.discarded_at == 0 || u64::from(frame.discarded_at) + 8 <= frame.size;
        (u64::from(frame.offset) < frame.size && frame.events_before <= frame.events_after && counter_fits)
            .then_some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: Frame = Frame {
        stream: 1,
        trace: 2,
        sequence: 3,
        size: 0x40,
        offset: 5,
        discarded_at: 6,
        events_before: 7,
        events_after: 8,
    };

    #[test]
    fn a_frame_has_the_layout_of_version_1() {
        let word = |last: u8| [0, 0, 0, 0, 0, 0, 0, last];
        let bytes =
            [*b"TMW1\0\0\0\x01", word(2), word(3), word(0x40), [0, 0, 0, 5, 0, 0, 0, 6], word(7), word(8)].concat();
        assert_eq!(FRAME.to_bytes(), bytes);
        assert_eq!(Frame::parse(&bytes), Some(FRAME));
        assert_eq!(Frame::parse(&bytes[..HEADER - 1]), None);
    }

    #[test]
    fn a_frame_that_contradicts_itself_is_none() {
        for wrong in
            [Frame { offset: 0x40, ..FRAME }, Frame { discarded_at: 0x39, ..FRAME }, Frame { events_after: 6, ..FRAME }]
        {
            assert_eq!(Frame::parse(&wrong.to_bytes()), None, "{wrong:?}");
        }
    }

    #[test]
    fn only_a_whole_receipt_is_one() {
        for answer in [Answer::Stored { bytes: u64::MAX }, Answer::Refused, Answer::Silence] {
            assert_eq!(Answer::read(answer.to_line().as_bytes()).unwrap(), answer);
        }
        for line in ["STORED 12", "STORED \n", "HTTP/1.1 400 Bad Request\r\n"] {
            assert_eq!(Answer::read(line.as_bytes()).unwrap(), Answer::Other);
        }
    }
}
