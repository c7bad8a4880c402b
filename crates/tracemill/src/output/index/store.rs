//! The index's file: blocks that are only ever added, each with a checksum, and at its end the place of the head.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

const CHECKSUM_BYTES: usize = 4;
/// The offset and the length of the head.
const FOOT_BYTES: usize = 16;
const BUFFER_BYTES: usize = 256 << 10;

pub struct Store {
    file: File,
    /// How much the file has. The buffer follows on that.
    written: u64,
    buffer: Vec<u8>,
}

/// Where a block is. Its checksum follows it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Block {
    offset: u64,
    length: u64,
}

impl Store {
    /// In an empty file.
    pub fn new(file: File) -> Self {
        Self { file, written: 0, buffer: Vec::new() }
    }

    /// One that was sealed, and its head.
    pub fn open(file: File) -> io::Result<(Self, Vec<u8>)> {
        let written = file.metadata()?.len();
        let mut foot = [0_u64; 2];
        let place = written.checked_sub(FOOT_BYTES as u64).ok_or_else(damaged)?;
        file.read_exact_at(bytemuck::cast_slice_mut(&mut foot), place)?;
        let store = Self { file, written, buffer: Vec::new() };
        let [offset, length] = foot;
        let head = store.read(Block { offset, length })?;
        Ok((store, head))
    }

    pub fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn add(&mut self, bytes: &[u8]) -> io::Result<Block> {
        let block = Block { offset: self.size(), length: bytes.len() as u64 };
        self.buffer.extend_from_slice(bytes);
        self.buffer.extend(checksum(block, bytes));
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(block)
    }

    /// Adds the last block.
    pub fn seal(&mut self, head: &[u8]) -> io::Result<()> {
        let Block { offset, length } = self.add(head)?;
        self.buffer.extend_from_slice(bytemuck::cast_slice(&[offset, length]));
        self.flush()
    }

    pub fn read(&self, block: Block) -> io::Result<Vec<u8>> {
        let room = self.size().checked_sub(block.offset).and_then(|rest| rest.checked_sub(CHECKSUM_BYTES as u64));
        if room.is_none_or(|room| room < block.length) {
            return Err(damaged());
        }
        let mut bytes = vec![0; block.length as usize + CHECKSUM_BYTES];
        match block.offset.checked_sub(self.written) {
            Some(start) => {
                let count = bytes.len();
                bytes.copy_from_slice(&self.buffer[start as usize..][..count]);
            }
            None => self.file.read_exact_at(&mut bytes, block.offset)?,
        }
        let stored = bytes.split_off(block.length as usize);
        if stored == checksum(block, &bytes) { Ok(bytes) } else { Err(damaged()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.written)?;
        self.written = self.size();
        self.buffer = Vec::new();
        Ok(())
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

/// It covers the block's place too, so that neither zeros nor another block pass for it.
fn checksum(block: Block, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&block.offset.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}
