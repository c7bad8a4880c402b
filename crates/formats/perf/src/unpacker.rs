//! The records of `perf record -z`. All packed records of a file are one zstd stream, and a record may straddle two.

use std::io;

use tracemill_tracefs::invalid;
use zstd::stream::raw::{Decoder, Operation};

/// How much is unpacked at a time.
const STEP: usize = 128 << 10;
/// A file may unpack to so many times its size, and this much more.
const MAX_RATIO: u64 = 1000;
const ALLOWANCE: u64 = 64 << 20;

pub struct Unpacker {
    zstd: Decoder<'static>,
    /// The bytes that are no whole record yet.
    pub plain: Vec<u8>,
    room: u64,
}

impl Unpacker {
    pub fn new(file_bytes: u64) -> io::Result<Self> {
        Ok(Self { zstd: Decoder::new()?, plain: Vec::new(), room: file_bytes.saturating_mul(MAX_RATIO) + ALLOWANCE })
    }

    /// Takes some of `packed`, and adds to the plain bytes. Says whether more may come of it.
    pub fn step(&mut self, packed: &mut &[u8]) -> io::Result<bool> {
        let kept = self.plain.len();
        self.plain.reserve(STEP);
        let mut input = zstd::stream::raw::InBuffer::around(packed);
        let mut output = zstd::stream::raw::OutBuffer::around_pos(&mut self.plain, kept);
        self.zstd.run(&mut input, &mut output).map_err(invalid)?;
        *packed = &packed[input.pos()..];
        let added = (self.plain.len() - kept) as u64;
        self.room = self
            .room
            .checked_sub(added)
            .ok_or_else(|| invalid(format_args!("they are over {MAX_RATIO} times as large")))?;
        Ok(!packed.is_empty() || self.plain.len() == self.plain.capacity())
    }
}
