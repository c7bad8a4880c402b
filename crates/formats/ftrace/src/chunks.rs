//! Cuts a CPU's run of pages into chunks, and loads them. Packed pages are in chunks already, each after its two sizes.

use std::io;
use std::sync::Arc;

use tracemill_core::{Input, Note, Window};

use crate::codec::Codec;
use crate::instance::Run;
use crate::page::Shape;

/// The most pages of a packed chunk. trace-cmd packs ten at a time.
const MAX_CHUNK_PAGES: u64 = 16;
const SIZES: u64 = 8;

/// A CPU's pages.
#[derive(Clone)]
pub struct Pages {
    pub input: Arc<Input>,
    pub shape: Shape,
    pub codec: Option<Codec>,
    pub run: Run,
}

#[derive(Clone, Copy)]
pub struct Chunk {
    pub offset: u64,
    /// In the file, as far as that goes.
    pub size: u64,
    /// Once it is unpacked.
    plain_bytes: usize,
}

/// Gives chunks, and notes on what is none.
pub struct Chunks {
    pages: Pages,
    window: Window,
    /// Where the next is.
    pub offset: u64,
    /// How many bytes of plain pages make a chunk.
    stride: u64,
}

impl Pages {
    pub fn start(&self) -> u64 {
        self.run.offset.saturating_add(if self.codec.is_some() { 4 } else { 0 })
    }

    pub fn chunks(&self, from: u64, bytes: usize) -> Chunks {
        Chunks {
            pages: self.clone(),
            window: Window::new(self.input.clone(), SIZES as usize),
            offset: from.max(self.start()),
            stride: bytes.next_multiple_of(self.shape.size) as u64,
        }
    }

    /// Puts a chunk's pages at the start of `buffer`, with slack after them, and gives their length.
    pub fn load(&self, chunk: Chunk, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let Some(codec) = self.codec else { return self.input.fill(chunk.offset, chunk.plain_bytes, buffer) };
        let packed = self.input.bytes(chunk.offset + SIZES, (chunk.size - SIZES) as usize)?;
        if buffer.len() < chunk.plain_bytes + Input::SLACK {
            *buffer = vec![0; chunk.plain_bytes + Input::SLACK];
        }
        codec.unpack(&packed, &mut buffer[..chunk.plain_bytes])?;
        Ok(chunk.plain_bytes)
    }

    /// Calls `each` with the bytes and the place of every page that loads, until it says to stop.
    pub fn visit(&self, mut each: impl FnMut(&[u8], std::ops::Range<usize>) -> bool) {
        let mut buffer = Vec::new();
        for chunk in self.chunks(0, 64 << 10).flatten() {
            let length = self.load(chunk, &mut buffer).unwrap_or(0);
            for start in (0..length).step_by(self.shape.size) {
                if !each(&buffer, start..length.min(start + self.shape.size)) {
                    return;
                }
            }
        }
    }

    fn end(&self) -> u64 {
        self.start().saturating_add(self.run.size)
    }
}

impl Chunks {
    /// The packed chunk at an offset, if its sizes are sound. It may reach past the file.
    pub fn packed_at(&mut self, offset: u64) -> io::Result<Option<Chunk>> {
        let Shape { machine, size: page_bytes, .. } = self.pages.shape;
        let Some(sizes) = self.window.at(offset, SIZES as usize)?.get(..SIZES as usize) else { return Ok(None) };
        let [packed, plain] = [0, 4].map(|at| machine.order.read::<4>(sizes, at));
        let is_sound = (1..=MAX_CHUNK_PAGES * page_bytes as u64).contains(&plain)
            && plain.is_multiple_of(page_bytes as u64)
            && (1..=plain + plain / 8 + 128).contains(&packed)
            && offset + SIZES + packed <= self.pages.end();
        Ok(is_sound.then_some(Chunk { offset, size: SIZES + packed, plain_bytes: plain as usize }))
    }

    fn next_packed(&mut self, end: u64) -> io::Result<Result<Chunk, Note>> {
        let offset = self.offset;
        let input = self.pages.input.clone();
        match self.packed_at(offset)? {
            Some(chunk) if offset + chunk.size <= end => {
                self.offset += chunk.size;
                return Ok(Ok(chunk));
            }
            None if offset + SIZES <= end => {}
            _ => {
                self.offset = u64::MAX;
                return Ok(Err(Note::cut(input.path(), offset, end - offset, "a chunk of pages")));
            }
        }
        self.window.stride = 64 << 10;
        self.offset += 1;
        while self.offset < end && !self.is_start(self.offset)? {
            self.offset += 1;
        }
        self.window.stride = SIZES as usize;
        Ok(Err(Note::garbled(input.path(), offset, self.offset - offset, "a chunk of pages should begin here")))
    }

    /// After damage, sound sizes must have the codec's own first bytes after them.
    fn is_start(&mut self, offset: u64) -> io::Result<bool> {
        let magic: &[u8] = if self.pages.codec == Some(Codec::Zstd) { b"\x28\xB5\x2F\xFD" } else { b"\x78" };
        let head = self.window.at(offset, SIZES as usize + magic.len())?;
        Ok(head.get(SIZES as usize..).is_some_and(|packed| packed.starts_with(magic))
            && self.packed_at(offset)?.is_some())
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk, Note>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offset;
        let input = self.pages.input.clone();
        if offset >= self.pages.end() {
            return None;
        }
        if offset >= input.size() {
            self.offset = u64::MAX;
            let what = format!("the pages of CPU {}", self.pages.run.cpu);
            return Some(Err(Note::cut(input.path(), input.size(), 0, &what)));
        }
        let end = self.pages.end().min(input.size());
        if self.pages.codec.is_none() {
            let size = self.stride.min(end - offset);
            self.offset += size;
            return Some(Ok(Chunk { offset, size, plain_bytes: size as usize }));
        }
        match self.next_packed(end) {
            Ok(next) => Some(next),
            Err(error) => {
                self.offset = u64::MAX;
                Some(Err(Note::unreadable(input.path(), offset, end - offset, &error)))
            }
        }
    }
}
