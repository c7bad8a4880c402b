//! Where one thread's events go: a pen, and the ring or the tape that gives it packets.
//!
//! Safety argument. The store owns the memory of the pen's packet. The two are replaced and dropped only together, and
//! a store has no other pen.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use crate::config::WhenFull;
use crate::folder::Folder;
use crate::memory::Memory;
use crate::os::{self, SignalsBlocked};
use crate::packet::{DISCARDED, HEAD, Head, Owner};
use crate::pen::Pen;
use crate::recording::{GENERATION, IS_DRAINING, Medium, Recording};
use crate::ring::{Ring, SLOTS};
use crate::ring_set::SharedRing;

/// A tape's packets double from this size, so that a thread with few events takes little room.
const FIRST_PACKET: usize = 4 << 10;
/// A tape that cannot grow tries again after so many events.
const RETRY_EVENTS: u64 = 1024;
/// About a second's.
const NAPS_WITHOUT_SIGNALS: u64 = 10_000;

pub struct Buffer {
    pen: Pen,
    store: Store,
}

enum Store {
    /// The thread could get none.
    None,
    Ring(SharedRing),
    Tape(Tape),
}

/// A stream's file, of which the last packet is mapped.
struct Tape {
    owner: Owner,
    packet: Option<Memory>,
    length: u64,
    sequence: u64,
    dropped: u64,
    /// It does not try to grow until so many are dropped.
    retry_at: u64,
}

impl Buffer {
    pub const NONE: Self = Self { pen: Pen::NONE, store: Store::None };

    /// For the calling thread, whose first event has this time. It has no room yet.
    pub fn new(recording: &Recording, time: u64) -> Self {
        let owner = recording.new_owner();
        let ring = |folder| recording.note(new_ring(recording, folder, owner, time)).map_or(Store::None, Store::Ring);
        let store = match &recording.medium {
            Medium::Drained => ring(None),
            Medium::Flight(folder) => ring(folder.as_ref()),
            Medium::Tapes(_) => {
                Store::Tape(Tape { owner, packet: None, length: 0, sequence: 0, dropped: 0, retry_at: 0 })
            }
        };
        Self { pen: Pen::NONE, store }
    }

    #[inline(always)]
    pub fn has_room(&self, size: usize) -> bool {
        self.pen.has_room(size)
    }

    /// Adds an event, if there is room for it.
    #[inline(always)]
    pub fn write(&mut self, time: u64, size: usize, fill: impl FnOnce(&mut [u8])) {
        self.pen.write(time, size, fill);
    }

    /// Goes on to a packet that has room for an event, and says whether it could.
    pub fn advance(&mut self, recording: &Recording, time: u64, size: usize) -> bool {
        if size > recording.packet_bytes() - HEAD {
            return false;
        }
        match (&mut self.store, &recording.medium) {
            (Store::Ring(ring), medium) if matches!(medium, Medium::Flight(_)) || await_slot(ring, recording) => {
                // SAFETY: see the module.
                self.pen = unsafe { ring.advance(time, &os::thread_name()) };
                recording.wake_writer();
            }
            (Store::Tape(tape), Medium::Tapes(folder)) => {
                let Some(packet) = tape.next_packet(recording, folder, time, size) else { return false };
                // SAFETY: see the module. The packet is new.
                self.pen = unsafe { Pen::new(&packet) };
                tape.packet = Some(packet);
            }
            _ => return false,
        }
        true
    }

    pub fn count_dropped(&mut self, recording: &Recording, events: u64) {
        match &mut self.store {
            Store::Ring(ring) => _ = ring.dropped.fetch_add(events, Release),
            Store::Tape(tape) => {
                tape.dropped += events;
                self.pen.set(DISCARDED, tape.dropped);
                recording.unplaced.fetch_add(events, Relaxed);
            }
            Store::None => _ = recording.unplaced.fetch_add(events, Relaxed),
        }
    }

    /// Has the next event begin a packet, which shows what was dropped before it.
    pub fn seal(&mut self) {
        self.pen.seal();
    }

    pub fn refresh_thread_name(&self) {
        self.pen.set_thread_name(&os::thread_name());
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Store::Ring(ring) = &self.store {
            ring.is_orphan.store(true, Release);
        }
    }
}

impl Tape {
    fn next_packet(&mut self, recording: &Recording, folder: &Folder, time: u64, size: usize) -> Option<Memory> {
        if self.dropped < self.retry_at {
            return None;
        }
        let usual = FIRST_PACKET.max(self.length as usize).min(recording.packet_bytes());
        let total_bytes = usual.max((HEAD + size).next_multiple_of(8));
        let owner = Owner { name: os::thread_name(), ..self.owner };
        let head = Head { discarded: self.dropped, ..Head::empty(owner, time, total_bytes, self.sequence) };
        // A handler that ends the program must not leave half a packet.
        let _signals = SignalsBlocked::new();
        let added = if self.length + total_bytes as u64 > os::longest_file() {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            folder.open().and_then(|directory| directory.add_packet(self.length, &head))
        };
        let Some(packet) = recording.note(added) else {
            self.retry_at = self.dropped + RETRY_EVENTS;
            return None;
        };
        self.length += total_bytes as u64;
        self.sequence += 1;
        Some(packet)
    }
}

/// Its empty packets have the times just before `time`.
fn new_ring(recording: &Recording, folder: Option<&Folder>, owner: Owner, time: u64) -> io::Result<SharedRing> {
    let size = recording.packet_bytes();
    let directory = folder.map(Folder::open).transpose()?;
    let mut packets = [const { None }; SLOTS as usize];
    for (packet, slot) in packets.iter_mut().zip(0..) {
        let head = Head::empty(owner, (time + slot).saturating_sub(SLOTS), size, slot);
        *packet = Some(match &directory {
            Some(directory) => directory.add_slot(slot, &head)?,
            None => Memory::anonymous(&head.to_bytes(), size)?,
        });
    }
    recording.rings.add(Ring::new(owner, packets.map(|packet| packet.expect("each has been made"))))
}

/// Says whether the drain has emptied the next slot, after waiting for that if the program wants to.
fn await_slot(ring: &Ring, recording: &Recording) -> bool {
    let may_wait = || {
        recording.config.when_full == WhenFull::Block
            && recording.generation == GENERATION.load(Relaxed)
            && recording.has_writer()
            && !IS_DRAINING.get()
    };
    // A handler's events have little room until this one is written, so signals wait too, though not for long.
    let mut signals = None;
    let mut naps = 0;
    while ring.is_full() {
        recording.wake_writer();
        if !may_wait() {
            return false;
        }
        match naps {
            0 => signals = Some(SignalsBlocked::new()),
            NAPS_WITHOUT_SIGNALS => drop(signals.take()),
            _ => {}
        }
        naps += 1;
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}
