//! The rings of one session: what its threads fill and its drain empties.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::ring::Ring;

pub struct RingSet {
    /// The instant from which all their times count.
    pub origin: Instant,
    pub rings: Mutex<Vec<Arc<Ring>>>,
    /// The events of threads that had no ring.
    pub unplaced: AtomicU64,
}

impl RingSet {
    pub fn new(origin: Instant) -> Self {
        Self { origin, rings: Mutex::default(), unplaced: AtomicU64::new(0) }
    }
}
