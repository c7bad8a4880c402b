//! The CPUs and RTOS cores, and who runs on each.
//!
//! Each source has CPUs of its own, so that two recordings of one kernel do not contradict each other.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Nanos, SourceId, StreamId};

use super::threads::ThreadId;

/// Events on further CPUs are taken to have none.
const MAX_CPUS: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CpuId(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CpuKey {
    Numbered(SourceId, u64),
    /// The core whose switches are in this stream, where events have no CPU number.
    OfStream(SourceId, StreamId),
}

#[derive(Serialize, Deserialize)]
pub struct Cpu {
    pub source: SourceId,
    pub number: Option<u64>,
    pub running: Running,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Running {
    /// Its switches are not being recorded: not yet, or no longer.
    Unrecorded,
    /// Its switches are in a gap.
    Lost,
    /// Some one thread has run since this time, and the next switch will tell which.
    Unknown {
        since: Nanos,
    },
    /// No switch has told, but a program's event showed this thread here.
    Seen(ThreadId),
    Switched(ThreadId),
    /// One thread has left, and the next has not come.
    Nobody,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Cpus {
    all: Vec<Cpu>,
    ids: HashMap<CpuKey, CpuId>,
}

impl CpuId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Running {
    pub fn thread(self) -> Option<ThreadId> {
        match self {
            Self::Seen(thread) | Self::Switched(thread) => Some(thread),
            _ => None,
        }
    }
}

impl Cpus {
    pub fn by_key(&mut self, key: CpuKey) -> Option<CpuId> {
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        if self.all.len() == MAX_CPUS {
            return None;
        }
        let (source, number) = match key {
            CpuKey::Numbered(source, number) => (source, Some(number)),
            CpuKey::OfStream(source, _) => (source, None),
        };
        let id = CpuId(self.all.len() as u32);
        self.all.push(Cpu { source, number, running: Running::Unrecorded });
        self.ids.insert(key, id);
        Some(id)
    }

    pub fn get(&self, id: CpuId) -> &Cpu {
        &self.all[id.0 as usize]
    }

    pub fn forget(&mut self, source: SourceId) {
        for cpu in self.all.iter_mut().filter(|cpu| cpu.source == source) {
            cpu.running = Running::Unrecorded;
        }
    }

    pub fn set(&mut self, id: CpuId, running: Running) {
        self.all[id.0 as usize].running = running;
    }
}
