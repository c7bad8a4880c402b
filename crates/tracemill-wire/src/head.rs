//! The fields of a CTF packet's head in which loss shows, and packets that are nothing but a head.
//!
//! A reader sees loss as the rise of two counters from one packet to the next. So loss before a stream's first packet,
//! or after its last, needs one more packet there to show it. Whatever sends CTF over UDP writes its own heads, in
//! which these fields are consecutive 64-bit little-endian words; a frame tells where the last of them is.

use crate::Packet;

/// Each field's value is how many words it lies before the count of discarded events.
#[derive(Clone, Copy)]
pub enum Field {
    /// The two times are there only if the stream has a clock.
    Begin = 5,
    End = 4,
    ContentBits = 3,
    TotalBits = 2,
    Sequence = 1,
    Discarded = 0,
}

/// A packet whose head can be read and changed. A field that lies outside it reads as zero and is not written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Editable {
    pub bytes: Vec<u8>,
    /// Zero if the head's layout is unknown.
    pub discarded_at: usize,
}

/// A packet of some stream with no events.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Blank {
    pub packet: Editable,
    pub is_timed: bool,
}

/// Where a packet stands in its stream.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position {
    pub sequence: u64,
    pub discarded: u64,
    pub time: u64,
}

impl Editable {
    pub fn get(&self, field: Field) -> u64 {
        let word = self.offset(field).and_then(|offset| self.bytes.get(offset..)?.first_chunk());
        word.map_or(0, |word| u64::from_le_bytes(*word))
    }

    pub fn set(&mut self, field: Field, value: u64) {
        if let Some(word) = self.offset(field).and_then(|offset| self.bytes.get_mut(offset..)?.first_chunk_mut()) {
            *word = value.to_le_bytes();
        }
    }

    pub fn add(&mut self, field: Field, amount: u64) {
        self.set(field, self.get(field).wrapping_add(amount));
    }

    /// Whether the words before the count of discarded events are the ones that are expected there.
    pub fn has_usual_head(&self) -> bool {
        self.get(Field::TotalBits) == 8 * self.bytes.len() as u64
    }

    /// Where the stream stands at the end of this packet. The time means nothing if the stream has no clock.
    pub fn end(&self) -> Position {
        Position {
            sequence: self.get(Field::Sequence),
            discarded: self.get(Field::Discarded),
            time: self.get(Field::End),
        }
    }

    fn offset(&self, field: Field) -> Option<usize> {
        self.discarded_at.checked_sub(8 * field as usize).filter(|_| self.discarded_at > 0)
    }
}

impl Blank {
    /// `packet` without its events.
    pub fn of(packet: &Packet<'_>) -> Option<Self> {
        let bytes = packet.bytes.get(..packet.head_bits.div_ceil(8) as usize)?;
        let mut blank = Editable { bytes: bytes.to_vec(), discarded_at: packet.discarded_at };
        blank.set(Field::ContentBits, packet.head_bits);
        blank.set(Field::TotalBits, 8 * bytes.len() as u64);
        Some(Self { packet: blank, is_timed: packet.is_timed })
    }

    /// A packet that has no events and takes no time, at `position`.
    pub fn at(&self, position: Position) -> Editable {
        let mut packet = self.packet.clone();
        packet.set(Field::Sequence, position.sequence);
        packet.set(Field::Discarded, position.discarded);
        if self.is_timed {
            packet.set(Field::Begin, position.time);
            packet.set(Field::End, position.time);
        }
        packet
    }
}
