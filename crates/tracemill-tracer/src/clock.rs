//! The time of an event.

use std::time::Instant;

use crate::ring::SLOTS;

/// The clock starts a little after zero, which leaves earlier times for a ring's empty packets.
#[inline(always)]
pub fn nanos(origin: &Instant) -> u64 {
    let elapsed = origin.elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos()) + SLOTS
}
