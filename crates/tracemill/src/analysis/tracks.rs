//! Tracks: the rows of a timeline. Each belongs to a thread, a CPU or a host.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::names::NameId;
use super::system::{MAX_THREADS, ProcessId, ThreadId};

pub const MAX_TRACKS: usize = MAX_THREADS;
/// The title of the track that has a CPU's slices.
pub const SLICES: &str = "running";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TrackId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Track {
    /// A thread's call stack.
    Thread(ThreadId),
    /// A further track of a thread.
    Aside { thread: ThreadId, title: NameId, number: Option<u64> },
    /// `host` is the process that stands for the host, and `cpu` tells apart CPUs with the same number.
    Cpu { host: ProcessId, cpu: Option<super::system::CpuId>, title: NameId },
    /// For spans that belong to no thread; `row` tells apart those that overlap.
    Across { host: ProcessId, name: NameId, row: u32 },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tracks {
    all: Vec<Track>,
    ids: HashMap<Track, TrackId>,
    /// By thread, its call stack or [`TrackId::NONE`].
    of_threads: Vec<TrackId>,
}

impl TrackId {
    /// Past the end of any list of tracks.
    pub const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Track {
    pub fn thread(self) -> Option<ThreadId> {
        match self {
            Self::Thread(thread) | Self::Aside { thread, .. } => Some(thread),
            Self::Cpu { .. } | Self::Across { .. } => None,
        }
    }
}

impl Tracks {
    /// `None` past the limits on tracks and threads.
    pub fn id(&mut self, track: Track) -> Option<TrackId> {
        if let Some(known) = self.find(track) {
            return Some(known);
        }
        if self.all.len() >= MAX_TRACKS || track.thread() == Some(ThreadId::UNTRACKED) {
            return None;
        }
        let id = TrackId(self.all.len() as u32);
        self.all.push(track);
        if let Track::Thread(thread) = track {
            self.of_threads.resize(self.of_threads.len().max(thread.index() + 1), TrackId::NONE);
            self.of_threads[thread.index()] = id;
        } else {
            self.ids.insert(track, id);
        }
        Some(id)
    }

    #[inline]
    pub fn find(&self, track: Track) -> Option<TrackId> {
        match track {
            Track::Thread(thread) => Some(self.of_thread(thread)).filter(|&id| id != TrackId::NONE),
            _ => self.ids.get(&track).copied(),
        }
    }

    /// A thread's call stack, or [`TrackId::NONE`] if it has had none.
    #[inline(always)]
    pub fn of_thread(&self, thread: ThreadId) -> TrackId {
        self.of_threads.get(thread.index()).copied().unwrap_or(TrackId::NONE)
    }

    #[inline]
    pub fn get(&self, id: TrackId) -> Track {
        self.all[id.index()]
    }
}
