//! The layout of a packet, in little-endian order. `metadata` describes it to readers, and ARCHITECTURE.md to people.

const MAGIC: u32 = 0xC1FC_1FC1;

/// The places of the words of a packet's header and context, and the bytes of both.
pub const BEGIN: usize = 16;
pub const END: usize = 24;
pub const CONTENT_BITS: usize = 32;
pub const SEQUENCE: usize = 48;
pub const DISCARDED: usize = 56;
pub const THREAD_NAME: usize = 72;
pub const HEAD: usize = 88;

/// The bytes of an event before its context and fields: its class, its time and its kind.
pub const EVENT_HEAD: usize = 13;

/// Filled up with NULs.
pub type ThreadName = [u8; 16];

/// The thread whose events a stream has.
#[derive(Clone, Copy, Default)]
pub struct Owner {
    pub stream: u64,
    pub pid: u32,
    pub tid: u32,
    pub name: ThreadName,
}

/// What a packet's header and context say.
pub struct Head {
    pub owner: Owner,
    pub begin: u64,
    pub end: u64,
    pub event_bytes: usize,
    /// With the head and any padding.
    pub total_bytes: usize,
    pub sequence: u64,
    pub discarded: u64,
}

impl Head {
    /// Of a packet with no events, and none lost before it.
    pub fn empty(owner: Owner, time: u64, total_bytes: usize, sequence: u64) -> Self {
        Self { owner, begin: time, end: time, event_bytes: 0, total_bytes, sequence, discarded: 0 }
    }

    pub fn to_bytes(&self) -> [u8; HEAD] {
        let Owner { stream, pid, tid, name } = self.owner;
        // The only stream class has the id 0, which follows the magic number.
        let words = [
            MAGIC.into(),
            stream,
            self.begin,
            self.end,
            8 * (HEAD + self.event_bytes) as u64,
            8 * self.total_bytes as u64,
            self.sequence,
            self.discarded,
            u64::from(pid) | u64::from(tid) << 32,
        ];
        let mut bytes = [0; HEAD];
        for (place, word) in bytes.chunks_exact_mut(8).zip(words) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        bytes[THREAD_NAME..].copy_from_slice(&name);
        bytes
    }
}
