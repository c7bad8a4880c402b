//! Protobuf messages, written a field at a time.

use prost::encoding::{WireType, encode_key, encode_varint};

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(&mut self, field: u32, number: u64) -> &mut Self {
        encode_key(field, WireType::Varint, &mut self.0);
        encode_varint(number, &mut self.0);
        self
    }

    pub fn bytes(&mut self, field: u32, bytes: &[u8]) -> &mut Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.len() as u64, &mut self.0);
        self.0.extend_from_slice(bytes);
        self
    }

    /// Starts a message within this one; most are short enough for a length of one byte.
    pub fn open(&mut self, field: u32) -> usize {
        self.bytes(field, &[]).0.len()
    }

    pub fn close(&mut self, start: usize) {
        match self.0.len() - start {
            short @ ..128 => self.0[start - 1] = short as u8,
            long => {
                let mut length = Vec::new();
                encode_varint(long as u64, &mut length);
                self.0.splice(start - 1..start, length);
            }
        }
    }

    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.open(field);
        fill(self).close(start);
        self
    }
}
