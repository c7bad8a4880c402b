//! The frames in which CTF travels, version 1. `docs/streaming.md` has their layout.
//!
//! A unit is a trace's whole metadata, or whole packets of one of its streams. Over TCP a unit is one frame; over UDP
//! it may be several.

use tracemill_core::ByteOrder::Big;

pub const MAGIC: [u8; 4] = *b"TMW1";
pub const HEADER: usize = 56;
/// What a datagram holds of a unit, so that it fits an Ethernet frame over IPv6 too.
pub const DATAGRAM_PAYLOAD: usize = 1344;
/// The stream number that stands for the metadata.
pub const METADATA: u32 = u32::MAX;
/// What a collector answers over TCP if it did not keep everything.
pub const REFUSED: &[u8] = b"REFUSED\n";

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
    pub events: (u64, u64),
}

/// One CTF packet to send.
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    pub events: u64,
    pub discarded_at: usize,
}

impl Frame {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        Big.write::<4>(&mut bytes, self.stream.into());
        let place = u64::from(self.offset) << 32 | u64::from(self.discarded_at);
        [self.trace, self.sequence, self.size, place, self.events.0, self.events.1]
            .into_iter()
            .for_each(|word| Big.write::<8>(&mut bytes, word));
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER>().filter(|bytes| bytes.starts_with(&MAGIC))?;
        let (half, word) = (|at| Big.read::<4>(bytes, at) as u32, |at| Big.read::<8>(bytes, at));
        let frame = Self {
            stream: half(4),
            trace: word(8),
            sequence: word(16),
            size: word(24),
            offset: half(32),
            discarded_at: half(36),
            events: (word(40), word(48)),
        };
        let counter_fits = frame.discarded_at == 0 || u64::from(frame.discarded_at) + 8 <= frame.size;
        (u64::from(frame.offset) < frame.size && frame.events.0 <= frame.events.1 && counter_fits).then_some(frame)
    }
}
