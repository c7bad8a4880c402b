//! Batches that are used again.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use tracemill_core::Batch;

use super::lock::lock;

/// A thread keeps no more batches than this for reuse, and no larger ones.
const POOLED_BATCHES: usize = 512;
const POOLED_BYTES: usize = 4 << 20;

/// The batches that one thread has filled before, whose memory is most likely in its own cache.
#[derive(Default)]
pub struct Pool(Arc<Mutex<Vec<Batch>>>);

/// A batch that goes back to its pool.
pub struct Loan {
    batch: Option<Batch>,
    pool: Arc<Mutex<Vec<Batch>>>,
}

impl Pool {
    pub fn lend(&self, make: impl FnOnce() -> Batch) -> Loan {
        let pooled = lock(&self.0).pop();
        Loan { batch: Some(pooled.unwrap_or_else(make)), pool: self.0.clone() }
    }
}

impl Deref for Loan {
    type Target = Batch;

    #[inline(always)]
    fn deref(&self) -> &Batch {
        self.batch.as_ref().expect("present until dropped")
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut Batch {
        self.batch.as_mut().expect("present until dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        let has_room = pool.len() < POOLED_BATCHES;
        if let Some(batch) = self.batch.take().filter(|batch| has_room && batch.weight() < POOLED_BYTES) {
            pool.push(batch);
        }
    }
}
