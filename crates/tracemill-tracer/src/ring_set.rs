//! The rings of one recording: what its threads fill and its drain empties.

use std::io;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

use crate::lock::lock;
use crate::mapped::Mapped;
use crate::ring::Ring;

#[derive(Default)]
pub struct RingSet {
    /// The newest of those that are not yet in `all`. A thread adds its ring here, which allocates nothing.
    arrivals: Mutex<Option<SharedRing>>,
    /// The oldest first.
    all: Mutex<Vec<SharedRing>>,
}

#[derive(Clone)]
pub struct SharedRing(Mapped<Link>);

struct Link {
    ring: Ring,
    earlier_arrival: Mutex<Option<SharedRing>>,
}

impl RingSet {
    pub fn add(&self, ring: Ring) -> io::Result<SharedRing> {
        let shared = SharedRing(Mapped::new(Link { ring, earlier_arrival: Mutex::new(None) })?);
        let mut newest = lock(&self.arrivals);
        *lock(&shared.0.earlier_arrival) = newest.replace(shared.clone());
        Ok(shared)
    }

    pub fn all(&self) -> Vec<SharedRing> {
        self.edit(|all| all.clone())
    }

    pub fn remove(&self, ring: &Ring) {
        self.edit(|all| all.retain(|other| other.owner.stream != ring.owner.stream));
    }

    /// Removes and gives the oldest rings of ended threads, if those are more than `kept`.
    pub fn evict_orphans(&self, kept: usize) -> Vec<SharedRing> {
        self.edit(|all| {
            let excess = all.iter().filter(|ring| ring.is_orphan.load(Acquire)).count().saturating_sub(kept);
            all.extract_if(.., |ring| ring.is_orphan.load(Acquire)).take(excess).collect()
        })
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Vec<SharedRing>) -> T) -> T {
        let mut all = lock(&self.all);
        let known = all.len();
        let newest = lock(&self.arrivals).take();
        all.extend(std::iter::successors(newest, |ring| lock(&ring.0.earlier_arrival).take()));
        all[known..].reverse();
        edit(&mut all)
    }
}

impl Deref for SharedRing {
    type Target = Ring;

    fn deref(&self) -> &Ring {
        &self.0.ring
    }
}
