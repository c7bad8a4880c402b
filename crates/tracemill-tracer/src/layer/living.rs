//! The spans that exist, whether or not a session is recording. One that starts is told of them, with their true times.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::ThreadId;

use tracemill_base::held;

use super::fields::resume_class;
use crate::field::{Field, copy};
use crate::recording::GENERATION;
use crate::registry::Entry;
use crate::{clock, thread};

const SHARDS: usize = 32;

/// By id. A span is added under its shard's lock, and a session starts under all, so just one of them records it.
static LIVING: [Mutex<Shard>; SHARDS] = [const { Mutex::new(BTreeMap::new()) }; SHARDS];

type Shard = BTreeMap<u64, Arc<Living>>;

pub struct Living {
    /// From 1. Unlike those of `tracing`, it is never used again.
    pub id: u64,
    pub class: &'static Entry,
    /// Zero if it has none.
    parent: u64,
    fields: Box<[u8]>,
    creator: ThreadId,
    created: AtomicU64,
    /// The last recording that has its beginning.
    generation: AtomicU64,
}

impl Living {
    pub fn create(class: &'static Entry, fields: &[u8], parent: u64) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let span = Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            class,
            parent,
            fields: fields.into(),
            creator: std::thread::current().id(),
            created: clock::monotonic().into(),
            generation: 0.into(),
        });
        let mut shard = span.shard();
        shard.insert(span.id, span.clone());
        let generation = GENERATION.load(Relaxed);
        span.generation.store(generation, Relaxed);
        drop(shard);
        if generation != 0 {
            span.created.store(thread::record(class, span.size(), |_, room| span.put(room)), Relaxed);
        }
        span
    }

    pub fn created(&self) -> u64 {
        self.created.load(Relaxed)
    }

    /// Whether the recording that is under way has its beginning. A forked child's has not.
    pub fn is_recorded(&self) -> bool {
        thread::is_enabled() && self.generation.load(Relaxed) == GENERATION.load(Relaxed)
    }

    pub fn forget(&self) {
        self.shard().remove(&self.id);
    }

    fn shard(&self) -> MutexGuard<'static, Shard> {
        held(LIVING[self.id as usize % SHARDS].lock())
    }

    fn size(&self) -> usize {
        self.id.size() + self.parent.size() + self.fields.len()
    }

    fn put(&self, room: &mut &mut [u8]) {
        self.id.put(room);
        self.parent.put(room);
        copy(&self.fields, room);
    }
}

/// Calls `start`, and if that gives a generation, records the beginnings of the spans that exist.
pub fn announcing_spans(start: impl FnOnce() -> Option<u64>) -> Option<u64> {
    let shards = lock_all();
    let mut spans: Vec<_> = shards.iter().flat_map(|shard| shard.values().cloned()).collect();
    let generation = start()?;
    for span in &spans {
        span.generation.store(generation, Relaxed);
    }
    drop(shards);
    spans.sort_by_cached_key(|span| (span.created(), span.id));
    for span in spans {
        // It is in this thread's stream, but has no place on its stack.
        if span.creator != std::thread::current().id() {
            resume_class(span.class.name);
        }
        thread::record_at(span.created(), span.class, span.size(), |_, room| span.put(room));
    }
    Some(generation)
}

/// For a fork, which must not copy a shard that another thread has.
pub fn hold() -> impl Sized {
    lock_all()
}

fn lock_all() -> [MutexGuard<'static, Shard>; SHARDS] {
    LIVING.each_ref().map(|shard| held(shard.lock()))
}
