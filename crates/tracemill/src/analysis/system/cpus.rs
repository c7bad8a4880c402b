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
    pub idle_task: Option<ThreadId>,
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
    /// By number, the first CPU that has had it, which spares most look-ups.
    of_first_source: Vec<Option<CpuId>>,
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
    #[inline]
    pub fn by_key(&mut self, key: CpuKey) -> Option<CpuId> {
        if let CpuKey::Numbered(source, number) = key
            && let Some(&Some(id)) = self.of_first_source.get(number as usize)
            && self.get(id).source == source
        {
            return Some(id);
        }
        self.look_up(key)
    }

    fn look_up(&mut self, key: CpuKey) -> Option<CpuId> {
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
        self.all.push(Cpu { source, number, running: Running::Unrecorded, idle_task: None });
        self.ids.insert(key, id);
        if let Some(index) = number.filter(|&number| number < MAX_CPUS as u64).map(|number| number as usize) {
            self.of_first_source.resize(self.of_first_source.len().max(index + 1), None);
            self.of_first_source[index].get_or_insert(id);
        }
        Some(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (CpuId, &Cpu)> {
        (0..).map(CpuId).zip(&self.all)
    }

    pub fn get_mut(&mut self, id: CpuId) -> &mut Cpu {
        &mut self.all[id.0 as usize]
    }

    #[inline(always)]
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
