//! Turns an event's slots into bytes. Every field that we write is little-endian and starts on a byte.

use tracemill_core::{Slots, Type};
use wide::{CmpEq, i8x16};

pub enum Put {
    /// The slot's low bytes.
    Number(usize),
    /// The same, but the last byte has this many bits to spare.
    Partial(usize, u8),
    Bool,
    /// A 16-bit float, as a 32-bit one.
    Half,
    /// The bytes that the slot refers to, with bits to spare in the last.
    Wide(u8),
    Text {
        padded: bool,
    },
    /// Text padded to this many bytes, which are at most [`SHORT_TEXT`].
    ShortText(usize),
    /// A 32-bit length, then the bytes.
    Blob,
    Constant(u8),
    /// The next field starts on a byte, even if it is empty.
    Align,
    /// With no fixed length the slot has it, and with `counted` it is written too, in 32 bits.
    Array {
        length: Option<u64>,
        counted: bool,
        body: Vec<Put>,
    },
    /// The slot says which; it is written in `tag` bytes.
    Choice {
        tag: usize,
        bodies: Vec<Vec<Put>>,
    },
    /// The slot says which, and each is written as a sequence of none or one.
    Exclusive(Vec<Vec<Put>>),
}

/// A packet's bytes so far.
#[derive(Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// The length after the last field that ended within a byte, and the bits that it left.
    spare: (usize, u8),
    /// Strings that were cut at a NUL, which CTF cannot hold.
    pub cut_strings: u64,
}

/// A string of at most this many bytes is copied and searched with no branch on its length.
pub const SHORT_TEXT: usize = 32;

/// The index of the first NUL, or the length.
#[inline(always)]
fn first_nul(chunk: &[u8; SHORT_TEXT]) -> usize {
    let [low, high] = bytemuck::cast::<_, [i8x16; 2]>(*chunk).map(|half| half.cmp_eq(i8x16::ZERO).move_mask());
    (low | high << 16).trailing_zeros() as usize
}

impl Encoded {
    /// The length in bits, to the end of the last field.
    pub fn bits(&self) -> u64 {
        8 * self.bytes.len() as u64 - if self.spare.0 == self.bytes.len() { self.spare.1.into() } else { 0 }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spare = (0, 0);
    }

    #[inline(always)]
    pub fn number(&mut self, number: u64, bytes: usize) {
        let len = self.bytes.len();
        self.bytes.extend_from_slice(&number.to_le_bytes());
        self.bytes.truncate(len + bytes);
    }

    #[inline(always)]
    pub fn put(&mut self, steps: &[Put], slots: &mut Slots<'_>) {
        for step in steps {
            match *step {
                Put::Number(bytes) => self.number(slots.take(), bytes),
                Put::ShortText(width) => {
                    let (tail, len) = slots.bytes_and_beyond();
                    let start = self.bytes.len();
                    match tail.first_chunk::<SHORT_TEXT>() {
                        Some(chunk) if len == width => self.bytes.extend_from_slice(chunk),
                        _ => self.bytes.extend_from_slice(&tail[..len]),
                    }
                    self.bytes.resize(start + width, 0);
                }
                Put::Text { padded } => {
                    let (tail, len) = slots.bytes_and_beyond();
                    let start = self.bytes.len();
                    let end = match tail.first_chunk::<SHORT_TEXT>() {
                        Some(chunk) if len <= SHORT_TEXT => {
                            self.bytes.extend_from_slice(chunk);
                            first_nul(chunk).min(len)
                        }
                        _ => {
                            self.bytes.extend_from_slice(&tail[..len]);
                            memchr::memchr(0, &tail[..len]).unwrap_or(len)
                        }
                    };
                    self.cut_strings += u64::from(end < len && !padded);
                    self.bytes.truncate(start + end);
                    self.bytes.push(0);
                }
                _ => self.unusual(step, slots),
            }
        }
    }

    #[inline(never)]
    fn unusual(&mut self, step: &Put, slots: &mut Slots<'_>) {
        match *step {
            Put::Number(_) | Put::ShortText(_) | Put::Text { .. } => self.put(std::slice::from_ref(step), slots),
            Put::Partial(bytes, spare) => {
                self.number(slots.take(), bytes);
                self.spare = (self.bytes.len(), spare);
            }
            Put::Bool => self.bytes.push((slots.take() != 0).into()),
            Put::Half => self.number((Type::float(16, slots.take()) as f32).to_bits().into(), 4),
            Put::Wide(spare) => {
                self.bytes.extend_from_slice(slots.bytes());
                self.spare = (self.bytes.len(), spare);
            }
            Put::Blob => {
                let blob = slots.bytes();
                self.number(blob.len() as u64, 4);
                self.bytes.extend_from_slice(blob);
            }
            Put::Constant(byte) => self.bytes.push(byte),
            Put::Align => self.spare = (0, 0),
            Put::Array { length, counted, ref body } => {
                let length = length.unwrap_or_else(|| slots.take());
                self.spare = (0, 0);
                self.number(length, 4 * usize::from(counted));
                (0..length).for_each(|_| self.put(body, slots));
            }
            Put::Choice { tag, ref bodies } => {
                let index = slots.take();
                self.number(index, tag);
                self.put(&bodies[index as usize], slots);
            }
            Put::Exclusive(ref bodies) => {
                let chosen = slots.take() as usize;
                for (index, body) in bodies.iter().enumerate() {
                    self.number((index == chosen).into(), 4);
                    self.put(if index == chosen { body } else { &[] }, slots);
                }
            }
        }
    }
}
