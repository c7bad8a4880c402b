//! Protobuf messages, and the numbers of their fields as Perfetto's `.proto` files give them.

use prost::encoding::{WireType, encode_key, encode_varint};

pub mod trace {
    pub const PACKET: u32 = 1;
}
pub mod packet {
    pub const FTRACE: u32 = 1;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const FLAGS: u32 = 13;
    pub const TRACK: u32 = 60;
}
pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
}
pub mod event {
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 44;
    pub const FLOW: u32 = 47;
    pub const ENDING_FLOW: u32 = 48;
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}
pub mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const MEMBER: u32 = 11;
    pub const ELEMENT: u32 = 12;
}
pub mod interned {
    pub const EVENT_NAME: u32 = 2;
    pub const ANNOTATION_NAME: u32 = 3;
}
pub mod ftrace {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const TIMESTAMP: u32 = 1;
    pub const PID: u32 = 2;
    pub const SWITCH: u32 = 4;
    pub const FLAGS: u32 = 5;
    pub const WAKING: u32 = 20;
}
pub mod switch {
    pub const PREVIOUS_NAME: u32 = 1;
    pub const PREVIOUS_PID: u32 = 2;
    pub const PREVIOUS_STATE: u32 = 4;
    pub const NEXT_NAME: u32 = 5;
    pub const NEXT_PID: u32 = 6;
}
pub mod waking {
    pub const NAME: u32 = 1;
    pub const PID: u32 = 2;
}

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
