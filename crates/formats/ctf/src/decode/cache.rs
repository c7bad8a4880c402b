//! Lets all the streams of a trace share one scan's decoders, so that each event class is compiled once.

use std::sync::{Arc, Mutex, Weak};

use tracemill_core::{Scan, held};

use super::decoder::Decoder;
use crate::compile::schema::Schema;

pub struct DecoderCache {
    schema: Arc<Schema>,
    latest: Mutex<Option<Latest>>,
}

/// The latest scan and its decoders. The cache keeps neither alive.
struct Latest {
    scan: Weak<Scan>,
    decoders: Weak<[Decoder]>,
}

impl DecoderCache {
    pub fn new(schema: &Arc<Schema>) -> Self {
        Self { schema: schema.clone(), latest: Mutex::new(None) }
    }

    /// One decoder for each stream class.
    pub fn for_scan(&self, scan: &Arc<Scan>) -> Arc<[Decoder]> {
        let mut latest = held(self.latest.lock());
        if let Some(latest) = &*latest
            && latest.scan.ptr_eq(&Arc::downgrade(scan))
            && let Some(decoders) = latest.decoders.upgrade()
        {
            return decoders;
        }
        let streams = 0..self.schema.streams.len();
        let decoders: Arc<[_]> = streams.map(|index| Decoder::new(&self.schema, index, scan)).collect();
        *latest = Some(Latest { scan: Arc::downgrade(scan), decoders: Arc::downgrade(&decoders) });
        decoders
    }
}
