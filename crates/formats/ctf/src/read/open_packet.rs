//! The packet that is being decoded, as the reader and the salvager both see it.

use std::path::Path;

use crate::decode::guard::Guard;
use crate::read::packet::Packet;

/// The packet that is being decoded.
pub struct Open {
    pub packet: Packet,
    /// For an unpacked packet, the packet as it stands in its file.
    pub packed: Option<Box<Packet>>,
    /// Its header and context, once they are decoded and if later windows need them.
    pub head: Option<Vec<u8>>,
    pub guard: Guard,
    pub findings: Findings,
}

/// What the salvager has learned about one packet, so that it looks at no part again and again.
#[derive(Default)]
pub struct Findings {
    /// The bit up to which events decode, from the last one that needed to know.
    pub decodes_until: Option<u64>,
    /// Up to this bit, `false_wraps` has the first bit of every event whose wrap the packet's end time contradicts.
    pub surveyed_until: u64,
    pub false_wraps: Vec<u64>,
    /// Whether the end time is so long after those events that it shows nothing about their wraps.
    pub is_end_loose: bool,
    pub close_pauses: Option<u64>,
    /// The effort that searches have taken.
    pub work: u64,
    pub warnings: u32,
}

impl Open {
    /// The bit at which the events that are there end.
    pub fn end(&self) -> u64 {
        self.packet.content_bits.min(self.packet.present * 8)
    }

    /// Whether some of its content is not in the file.
    pub fn is_cut(&self) -> bool {
        self.end() < self.packet.content_bits
    }

    /// Whether its header is lost, so that nothing tells its padding from its content.
    pub fn is_headless(&self) -> bool {
        self.packet.head_bits == 0 && self.head.as_ref().is_some_and(|head| !head.is_empty())
    }

    pub fn bytes_from(&self, bit: u64) -> u64 {
        self.end().div_ceil(8).saturating_sub(bit / 8)
    }

    pub fn path(&self) -> &Path {
        self.packet.input.path()
    }

    /// The offset in the file to report for a bit of the packet.
    pub fn offset(&self, bit: u64) -> u64 {
        self.packed.as_ref().map_or(self.packet.offset + bit / 8, |packed| packed.offset)
    }

    pub fn in_file(&self) -> &Packet {
        self.packed.as_deref().unwrap_or(&self.packet)
    }
}
