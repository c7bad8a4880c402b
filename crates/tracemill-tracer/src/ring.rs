//! One thread's ring of slots. Each slot is a CTF packet that is valid at every moment: an event counts only once
//! the packet's content size, which is stored last, takes it in.
//!
//! Safety argument. The one [`Producer`] alone writes to the slots. It writes events only past the content size of
//! its current slot, and publishes them with a release store of that size; readers touch only bytes below a size
//! that they loaded with acquire. Header words are only accessed atomically. Bytes below the size are written again
//! only after the slot is reopened, which happens under the slot's lock, and a reader holds that lock while it has a
//! reference to them. The mappings live as long as the ring.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex};

use memmap2::{MmapMut, MmapRaw};

use crate::lock::lock;

pub const SLOTS: u64 = 8;
/// The bytes of a packet's header and context, and the places of their words.
pub const HEAD: usize = 72;
const BEGIN: usize = 16;
const END: usize = 24;
const CONTENT_BITS: usize = 32;
const SEQUENCE: usize = 48;
pub const DISCARDED: usize = 56;

pub struct Ring {
    slots: Vec<Slot>,
    /// The number of the slot that is being filled, and of the first that a reader still needs.
    pub current: AtomicU64,
    pub needed: AtomicU64,
    pub dropped: AtomicU64,
    /// Whether its thread has ended.
    pub is_orphan: AtomicBool,
    pub tid: u32,
    /// Its place among the session's rings.
    pub number: u64,
    pub files: Vec<PathBuf>,
}

struct Slot {
    map: MmapRaw,
    /// Held while the slot is read or reopened.
    gate: Mutex<()>,
}

pub struct Producer {
    pub ring: Arc<Ring>,
    /// The current slot's bytes, and how many of them are used.
    base: *mut u8,
    size: usize,
    used: usize,
}

impl Ring {
    /// `head` gives the header of an empty packet by its number. With `files`, each slot is mapped to one.
    pub fn create(
        size: usize,
        tid: u32,
        number: u64,
        files: Vec<PathBuf>,
        head: impl Fn(u64) -> Vec<u8>,
    ) -> io::Result<Producer> {
        let slot = |index: u64| {
            let head = head(index);
            assert_eq!(head.len(), HEAD);
            let Some(path) = files.get(index as usize) else {
                let mut map = MmapMut::map_anon(size)?;
                map[..HEAD].copy_from_slice(&head);
                return Ok(map.into());
            };
            // Writing every byte now means that a full disk fails here, and not later as a signal.
            let draft = path.with_file_name(format!(".draft-{number}"));
            let mut file = File::options().read(true).write(true).create(true).truncate(true).open(&draft)?;
            let written =
                file.write_all(&[head, vec![0; size - HEAD]].concat()).and_then(|()| std::fs::rename(&draft, path));
            written.inspect_err(|_| _ = std::fs::remove_file(&draft)).and_then(|()| MmapRaw::map_raw(&file))
        };
        let slots = (0..SLOTS)
            .map(|index| Ok(Slot { map: slot(index)?, gate: Mutex::new(()) }))
            .collect::<io::Result<Vec<_>>>()?;
        let base = slots[SLOTS as usize - 1].map.as_mut_ptr();
        let ring = Self {
            slots,
            current: AtomicU64::new(SLOTS - 1),
            needed: AtomicU64::new(SLOTS - 1),
            dropped: AtomicU64::new(0),
            is_orphan: AtomicBool::new(false),
            tid,
            number,
            files,
        };
        Ok(Producer { ring: Arc::new(ring), base, size, used: HEAD })
    }

    /// Calls `read` with a slot's events so far and the events dropped before them, unless it was overwritten.
    pub fn read<T>(&self, number: u64, read: impl FnOnce(&[u8], u64) -> T) -> Option<T> {
        let Slot { map, gate } = &self.slots[(number % SLOTS) as usize];
        let _gate = lock(gate);
        // SAFETY: see the module; `base` is this live mapping's.
        let get = |at| u64::from_le(unsafe { word(map.as_mut_ptr(), at) }.load(Acquire));
        let used = (get(CONTENT_BITS) as usize / 8).clamp(HEAD, map.len());
        // SAFETY: these bytes are within the mapping and are published, and the lock keeps them from being reused.
        let events = unsafe { std::slice::from_raw_parts(map.as_ptr().add(HEAD), used - HEAD) };
        (get(SEQUENCE) == number).then(|| read(events, get(DISCARDED)))
    }
}

impl Producer {
    #[inline(always)]
    pub fn has_room(&self, size: usize) -> bool {
        size <= self.size - self.used
    }

    pub fn could_hold(&self, size: usize) -> bool {
        size <= self.size - HEAD
    }

    /// Adds an event, if there is room for it.
    #[inline(always)]
    pub fn write(&mut self, time: u64, size: usize, fill: impl FnOnce(&mut [u8])) {
        if self.has_room(size) {
            // SAFETY: the bytes are within the slot, and past its content size, where nothing else looks.
            fill(unsafe { std::slice::from_raw_parts_mut(self.base.add(self.used), size) });
            self.used += size;
            self.set(END, time);
            self.set(CONTENT_BITS, 8 * self.used as u64);
        }
    }

    /// Moves to the next slot. Its old events go first, so the packet is valid after each store.
    pub fn advance(&mut self, time: u64) {
        let ring = self.ring.clone();
        let number = ring.current.load(Relaxed) + 1;
        let Slot { map, gate } = &ring.slots[(number % SLOTS) as usize];
        let _gate = lock(gate);
        self.base = map.as_mut_ptr();
        self.used = HEAD;
        self.set(CONTENT_BITS, 8 * HEAD as u64);
        self.set(END, time);
        self.set(BEGIN, time);
        self.set(DISCARDED, ring.dropped.load(Relaxed));
        self.set(SEQUENCE, number);
        ring.current.store(number, Release);
    }

    #[inline(always)]
    fn set(&self, at: usize, value: u64) {
        // SAFETY: `base` is a mapping of `self.ring`.
        unsafe { word(self.base, at) }.store(value.to_le(), Release);
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.ring.is_orphan.store(true, Release);
    }
}

/// # Safety
///
/// `base` must be a slot that outlives `'a`, and `at` one of the header's words.
#[inline(always)]
unsafe fn word<'a>(base: *mut u8, at: usize) -> &'a AtomicU64 {
    // SAFETY: a mapping is page-aligned, and each word is at a multiple of eight within it.
    unsafe { AtomicU64::from_ptr(base.add(at).cast()) }
}
