//! A short cut from recorded ids to their thread, for traces in which nothing ever changes what ids mean.

use tracemill_core::{Event, Locator, StreamId};

use super::identity::{Identity, Ids, InnerContext, number};
use super::threads::ThreadId;
use crate::engine::field::Access;

const ENTRIES: usize = 1024;

/// All that an event's thread depends on there.
#[derive(Clone, Copy, PartialEq)]
pub struct Sighting {
    stream: StreamId,
    pid: Option<u64>,
    tid: u64,
}

/// The fields of a class that give a [`Sighting`].
pub struct SightingFields {
    pid: Option<Locator>,
    tid: Locator,
}

/// Empty until it is first given a thread.
#[derive(Default)]
pub struct Recent(Vec<Option<(Sighting, ThreadId)>>);

impl SightingFields {
    /// `None` if the class's threads depend on more.
    pub fn of(identity: &Identity) -> Option<Self> {
        let (tid, pid) = match &identity.ids {
            _ if identity.host.is_some() => return None,
            Ids::Inner(InnerContext { tid, pid, namespace: None }) => (tid, pid),
            Ids::Private { id: Access::Field { locator, .. }, pid } if locator.is_integer() => (locator, pid),
            _ => return None,
        };
        Some(Self { pid: pid.clone(), tid: tid.clone() })
    }

    #[inline(always)]
    pub fn read(&self, event: Event<'_>) -> Sighting {
        Sighting { stream: event.batch().stream_id, pid: number(&self.pid, event), tid: self.tid.slot(event) }
    }
}

impl Recent {
    #[inline(always)]
    pub fn get(&self, sighting: Sighting) -> Option<ThreadId> {
        let (known, thread) = (*self.0.get(place(sighting))?)?;
        (known == sighting).then_some(thread)
    }

    pub fn put(&mut self, sighting: Sighting, thread: ThreadId) {
        self.0.resize(ENTRIES, None);
        self.0[place(sighting)] = Some((sighting, thread));
    }
}

#[inline(always)]
fn place(sighting: Sighting) -> usize {
    let mixed = sighting.tid ^ sighting.pid.unwrap_or(0) << 20 ^ u64::from(sighting.stream.0) << 40;
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - ENTRIES.ilog2())) as usize
}
