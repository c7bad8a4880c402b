//! Cuts a file into blocks of whole packets, and after damage finds the next packet that proves sound.
//!
//! A small packet counts once the next one is seen to start where it ends. A large one must decode as well, since a
//! wrong size can lead to the edge of a later packet and hide all those between. A packet that is followed by damage
//! counts unless there is a sign that the damage began inside it.

use std::io;
use std::sync::{Arc, Mutex};

use tracemill_core::cpu::prefetch_after;
use tracemill_core::{Input, Note, Scan, Window};

use crate::attributes::is_sound;
use tracemill_wire::heph as packet;

/// While searching, a packet may take at most this many bytes, which keeps the search linear.
const SEARCHED_BYTES: usize = 256 << 10;
/// The size of the largest packet that counts without being decoded.
const SMALL: usize = 512;
/// Storage fails in whole sectors of this size.
const SECTOR: u64 = 512;

type Pool = Arc<Mutex<Vec<Vec<u8>>>>;

pub struct Blocks {
    window: Window,
    pub offset: u64,
    stride: usize,
    may_grow: bool,
    /// The end of the last large packet that was searched for others. Those inside it are not searched again, which
    /// keeps the work linear.
    searched_until: u64,
    pool: Pool,
}

pub struct Block {
    pub input: Arc<Input>,
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub len: usize,
    /// What is wrong after its last packet.
    pub note: Option<Note>,
    pool: Pool,
}

impl Block {
    /// Each packet, and where in the block it starts.
    pub fn packets(&self) -> impl Iterator<Item = (usize, &[u8])> {
        packets(&self.bytes[..self.len])
    }
}

/// The packets of bytes that hold nothing else.
#[inline(always)]
pub fn packets(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &bytes[at..];
        prefetch_after(rest.as_ptr());
        let packet = rest.get(..u32::from_be_bytes(*rest.get(4..)?.first_chunk()?) as usize)?;
        at += packet.len();
        Some((at - packet.len(), packet))
    })
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Ok(mut pool) = self.pool.lock() {
            pool.push(std::mem::take(&mut self.bytes));
        }
    }
}

impl Blocks {
    pub fn new(input: &Arc<Input>, scan: &Scan) -> Self {
        let window = Window::new(input.clone(), 0);
        let offset = scan.resume_from(input, 0).offset;
        Self {
            window,
            offset,
            stride: 2 * scan.window,
            may_grow: scan.may_grow(),
            searched_until: 0,
            pool: Pool::default(),
        }
    }

    /// The next block; `each` sees its packets.
    #[inline(always)]
    pub fn next_with(&mut self, each: impl FnMut(&[u8])) -> Option<Block> {
        let input = self.window.input.clone();
        let offset = self.offset;
        let bytes = (offset < input.size())
            .then(|| self.pool.lock().ok().and_then(|mut pool| pool.pop()).unwrap_or_default())?;
        let mut block = Block { input, offset, bytes, len: 0, note: None, pool: self.pool.clone() };
        if let Err(error) = self.fill(&mut block, each) {
            block.note = Some(Note::unreadable(block.input.path(), offset, block.input.size() - offset, &error));
            self.offset = block.input.size();
        }
        (self.offset > offset).then_some(block)
    }

    #[inline(always)]
    fn fill(&mut self, block: &mut Block, mut each: impl FnMut(&[u8])) -> io::Result<()> {
        let input = &block.input;
        let start = block.offset;
        let first = packet::size(self.window.at(start, 8)?).filter(|&size| size as u64 <= input.size() - start);
        let count = if first.is_some() {
            input.fill(start, self.stride.max(first.unwrap_or(0) + 8), &mut block.bytes)?
        } else {
            0
        };
        let bytes = &block.bytes[..count];
        let mut at = 0;
        if let Some(mut end) = first
            && self.counts(start, &bytes[..end], &bytes[end..])?
        {
            // The packet from `at` to `end` is small, or has decoded.
            loop {
                while let Some(size) = bytes.get(end..).and_then(|rest| packet::size_up_to(rest, SMALL)) {
                    prefetch_after(&bytes[end]);
                    each(&bytes[at..end]);
                    at = end;
                    end += size;
                }
                let next = bytes.get(end..).and_then(packet::size);
                if next.is_none() && at > 0 {
                    break;
                }
                each(&bytes[at..end]);
                at = end;
                match next.filter(|&size| bytes.get(at..at + size).is_some_and(is_sound)) {
                    Some(size) => end += size,
                    None => break,
                }
            }
        }
        block.len = at;
        self.offset = start + at as u64;
        if at == 0 {
            block.note = self.skip()?;
        }
        Ok(())
    }

    /// Whether the packet at `offset` counts. `rest` has the first bytes after it.
    #[inline(never)]
    fn counts(&mut self, offset: u64, packet: &[u8], rest: &[u8]) -> io::Result<bool> {
        let end = offset + packet.len() as u64;
        if rest.is_empty() || packet::size(rest).is_some() {
            if packet.len() <= SMALL || offset < self.searched_until || is_sound(packet) {
                return Ok(true);
            }
            self.searched_until = end;
            return Ok(false);
        }
        if !is_sound(packet) {
            return Ok(false);
        }
        let is_edge = packet::MAGICS.iter().any(|magic| rest.iter().zip(magic).all(|(a, b)| a == b));
        if is_edge {
            return Ok(true);
        }
        let blank_end = self.window.skip_blank(end)?;
        self.window.stride = 0;
        if blank_end == self.window.input.size() {
            return Ok(true);
        }
        if blank_end - end >= 8 {
            return Ok(packet.last() != rest.first() || end.is_multiple_of(SECTOR));
        }
        // If it lost bytes, the next packet starts inside it.
        let tail = [&packet[1..], &rest[..rest.len().min(7)]].concat();
        Ok(first_packet(&tail).is_none())
    }

    /// Moves past what is no packet, and says so.
    #[cold]
    fn skip(&mut self) -> io::Result<Option<Note>> {
        let input = self.window.input.clone();
        let start = self.offset;
        let path = input.path();
        let left = input.size() - start;
        let mut from = start + 1;
        let head = self.window.at(start, 8)?;
        let is_cut = packet::size(head).is_some_and(|size| size as u64 > left)
            || (left < 8 && packet::MAGICS.iter().any(|magic| head.iter().zip(magic).all(|(a, b)| a == b)));
        if is_cut && self.may_grow {
            return Ok(None);
        }
        while let Some(at) = self.window.search(from, 8, first_packet)? {
            let size = packet::size(self.window.at(at, 8)?).unwrap_or(0);
            self.window.stride = 4 * SEARCHED_BYTES;
            let end = at + size as u64;
            let is_followed =
                size > SEARCHED_BYTES && (end == input.size() || packet::size(&input.bytes(end, 8)?).is_some());
            if is_followed || (size <= SEARCHED_BYTES && self.window.at(at, size)?.get(..size).is_some_and(is_sound)) {
                self.offset = at;
                self.window.stride = 0;
                return Ok(Some(Note::garbled(path, start, at - start, "no sound packet starts here")));
            }
            from = at + 1;
        }
        if self.may_grow {
            return Ok(None);
        }
        self.offset = input.size();
        Ok(Some(match () {
            () if is_cut => Note::cut(path, start, left, "a packet"),
            () if self.window.skip_blank(start)? == input.size() => Note::blank_tail(path, start, left),
            () => Note::garbled(path, start, left, "no sound packet starts here"),
        }))
    }
}

/// The first place in `bytes` that has a packet's magic number and a possible size.
fn first_packet(bytes: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(packet::EVENT[0], packet::METADATA[0], bytes).find(|&at| packet::size(&bytes[at..]).is_some())
}

impl Iterator for Blocks {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        self.next_with(|_| {})
    }
}
