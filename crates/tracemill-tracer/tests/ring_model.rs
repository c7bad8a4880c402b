//! The ring's own code, on loom's atomics and on memory that finds data races, in every order of a writer and a reader.
#![allow(unsafe_code, dead_code)]

#[path = "../src/packet.rs"]
mod packet;
#[path = "../src/pen.rs"]
mod pen;
#[path = "../src/ring.rs"]
mod ring;

use loom::sync::Arc;

use self::memory::Memory;
use self::packet::{HEAD, Head, Owner};
use self::pen::Pen;
use self::ring::{Ring, SLOTS};

/// Each event is two bytes with its number, and a slot has room for two.
const EVENT: usize = 2;
const ROOM: usize = 2 * EVENT;

mod lock {
    pub use loom::sync::Mutex;
    pub use loom::sync::atomic::{AtomicBool, AtomicU64};

    pub fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

mod memory {
    use std::ops::Range;

    use loom::cell::UnsafeCell;
    use loom::sync::atomic::AtomicU64;

    use crate::packet::HEAD;

    pub struct Memory(Box<Cells>);

    struct Cells {
        head: Vec<AtomicU64>,
        events: Vec<UnsafeCell<u8>>,
    }

    #[derive(Clone, Copy)]
    pub struct View(*const Cells);

    // SAFETY: that is what is being checked.
    unsafe impl Sync for Memory {}

    impl Memory {
        pub fn new(head: &[u8; HEAD], room: usize) -> Self {
            let head = head.as_chunks().0.iter().map(|word| AtomicU64::new(u64::from_ne_bytes(*word))).collect();
            Self(Box::new(Cells { head, events: (0..room).map(|_| UnsafeCell::new(0)).collect() }))
        }

        pub fn size(&self) -> usize {
            HEAD + self.0.events.len()
        }

        pub fn view(&self) -> View {
            View(&*self.0)
        }
    }

    impl View {
        pub const NONE: Self = Self(std::ptr::null());

        pub unsafe fn word<'a>(self, at: usize) -> &'a AtomicU64 {
            &unsafe { &*self.0 }.head[at / 8]
        }

        pub unsafe fn read<T>(self, bytes: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> T {
            let cells = &unsafe { &*self.0 }.events[bytes.start - HEAD..bytes.end - HEAD];
            read(&cells.iter().map(|cell| cell.with(|byte| unsafe { *byte })).collect::<Vec<_>>())
        }

        pub unsafe fn write(self, start: usize, size: usize, fill: impl FnOnce(&mut [u8])) {
            let mut bytes = vec![0; size];
            fill(&mut bytes);
            for (cell, byte) in unsafe { &*self.0 }.events[start - HEAD..].iter().zip(bytes) {
                cell.with_mut(|place| unsafe { *place = byte });
            }
        }
    }
}

struct Writer {
    ring: Arc<Ring>,
    pen: Pen,
    overwrites: bool,
    written: Vec<u8>,
}

impl Writer {
    /// With all slots filled, but for one event.
    fn nearly_full(overwrites: bool) -> Self {
        let head = |slot: usize| Head::empty(Owner::default(), 0, HEAD + ROOM, slot as u64).to_bytes();
        let ring = Ring::new(Owner::default(), std::array::from_fn(|slot| Memory::new(&head(slot), ROOM)));
        let mut writer = Self { ring: Arc::new(ring), pen: Pen::NONE, overwrites, written: Vec::new() };
        (1..2 * SLOTS as u8).for_each(|number| writer.write(number));
        writer
    }

    fn write(&mut self, number: u8) {
        if !self.pen.has_room(EVENT) {
            if !self.overwrites && self.ring.is_full() {
                return;
            }
            // SAFETY: the writer keeps the ring, and has no other pen.
            self.pen = unsafe { self.ring.advance(0, &[0; 16]) };
        }
        self.pen.write(0, EVENT, |room| room.fill(number));
        self.written.push(number);
    }
}

fn numbers(events: &[u8]) -> Vec<u8> {
    assert!(
        events.len().is_multiple_of(EVENT) && events.chunks(EVENT).all(|event| event[0] == event[1]),
        "{events:?} is torn"
    );
    events.iter().copied().step_by(EVENT).collect()
}

fn check(model: impl Fn() + Sync + Send + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

#[test]
fn a_drain_takes_each_event_that_was_written_once_and_in_order() {
    check(|| {
        let mut writer = Writer::nearly_full(false);
        let ring = writer.ring.clone();
        let drain = loom::thread::spawn(move || {
            let mut taken = 0;
            let mut seen = Vec::new();
            ring.take_new(&mut taken, |contents| seen.extend(numbers(contents.events)));
            (taken, seen)
        });
        (100..103).for_each(|number| writer.write(number));
        let (mut taken, mut seen) = drain.join().unwrap();
        writer.ring.take_new(&mut taken, |contents| seen.extend(numbers(contents.events)));
        assert_eq!(seen, writer.written);
    });
}

#[test]
fn a_snapshot_is_an_unbroken_run_of_events_while_the_oldest_are_overwritten() {
    check(|| {
        let mut writer = Writer::nearly_full(true);
        let ring = writer.ring.clone();
        let snapshot = loom::thread::spawn(move || {
            let mut seen = Vec::new();
            ring.copy_newest(|contents| _ = seen.splice(..0, numbers(contents.events)));
            seen
        });
        (100..102).for_each(|number| writer.write(number));
        let seen = snapshot.join().unwrap();
        assert!(seen.len() >= 13 && writer.written.windows(seen.len()).any(|run| run == seen), "{seen:?}");
    });
}
