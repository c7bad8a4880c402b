//! The hot path: from a call on any thread to bytes in that thread's ring.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::time::{Duration, Instant};

use tracemill_core::Kind;

use crate::clock::nanos;
use crate::config::WhenFull;
use crate::field::copy;
use crate::registry::EVENT_HEAD;
use crate::ring::{Producer, SLOTS};
use crate::session::{GENERATION, Shared, active};

thread_local! {
    static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) };
}

struct Local {
    generation: u64,
    origin: Instant,
    /// `None` if the thread could get no ring.
    producer: Option<Producer>,
    session: Arc<Shared>,
}

/// Whether a session is recording. Test it to spare working out an event's fields.
#[inline(always)]
pub fn is_enabled() -> bool {
    GENERATION.load(Relaxed) != 0
}

/// Calls `work` out of line, which keeps the recording out of the way of a program that is not traced.
#[inline(always)]
pub fn if_enabled<T>(work: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn unlikely() {}
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    is_enabled().then(|| {
        unlikely();
        call(work)
    })
}

#[inline(always)]
pub fn record(id: u32, kind: Kind, size: usize, fill: impl FnOnce(&mut &mut [u8])) {
    let size = size.saturating_add(EVENT_HEAD);
    let reached = LOCAL.try_with(|local| {
        let Ok(mut local) = local.try_borrow_mut() else { return };
        let is_ready = |local: &Local| {
            local.generation == GENERATION.load(Relaxed)
                && local.producer.as_ref().is_some_and(|ring| ring.has_room(size))
        };
        if (local.as_ref().is_some_and(is_ready) || prepare(&mut local, size))
            && let Some(Local { origin, producer: Some(producer), .. }) = &mut *local
        {
            let time = nanos(origin);
            producer.write(time, size, |mut room| {
                copy(&id.to_le_bytes(), &mut room);
                copy(&time.to_le_bytes(), &mut room);
                copy(&[kind as u8], &mut room);
                fill(&mut room);
            });
        }
    });
    if reached.is_err()
        && let Some(session) = active()
    {
        let _ = session.ring_set.unplaced.fetch_add(1, Relaxed);
    }
}

/// Gives the thread a ring in the current session, with room for `size` bytes; or counts the event as dropped.
#[cold]
#[inline(never)]
fn prepare(local: &mut Option<Local>, size: usize) -> bool {
    if local.as_ref().is_none_or(|local| local.generation != GENERATION.load(Relaxed)) {
        *local = active().map(|session| Local {
            generation: session.generation,
            origin: session.ring_set.origin,
            producer: session.add_ring(),
            session,
        });
    }
    let Some(Local { generation, origin, producer, session }) = local else { return false };
    let Some(producer) = producer else {
        session.ring_set.unplaced.fetch_add(1, Relaxed);
        return false;
    };
    if producer.has_room(size) {
        return true;
    }
    let ring = producer.ring.clone();
    let is_full =
        || !session.is_flight_recorder() && ring.current.load(Relaxed) + 1 - ring.needed.load(Acquire) >= SLOTS;
    session.wake();
    while session.config.when_full == WhenFull::Block && is_full() && *generation == GENERATION.load(Relaxed) {
        std::thread::sleep(Duration::from_micros(50));
    }
    if is_full() || !producer.could_hold(size) {
        ring.dropped.fetch_add(1, Release);
        return false;
    }
    producer.advance(nanos(origin));
    true
}
