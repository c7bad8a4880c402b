//! What the timeline formats share: rows, slices, and the ids that viewers know threads by.

use foldhash::{HashMap, HashSet};
use tracemill_core::{Event, Nanos, Omissions};

use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::Schedule;
use crate::analysis::system::{ProcessId, ThreadId};
use crate::analysis::tracks::{Track, TrackId};
use crate::output::print::out::Out;

/// A track as it is written: whole spans that overlap without nesting go to further rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub track: TrackId,
    pub index: u32,
}

/// There is no event where it has nothing to show.
#[derive(Clone, Copy)]
pub enum Slice<'a> {
    Begin(NameId, Option<Event<'a>>),
    End(Option<Event<'a>>),
    /// An end that the trace does not have, and the argument that says so.
    Marked(&'static str),
    Whole {
        name: NameId,
        duration: u64,
        event: Option<Event<'a>>,
    },
    Moment(NameId, Event<'a>),
    Counter(NameId, f64),
    /// One end of an arrow.
    Flow {
        name: NameId,
        id: u64,
        is_start: bool,
    },
}

/// A timeline format.
pub trait Encoding {
    /// The time of the trace's first event, before anything is written.
    fn start_at(&mut self, _time: Nanos) {}

    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>);

    /// Who runs where, for a format that has a view of its own for that.
    fn schedule(&mut self, _out: &mut Out, _scene: &Scene, _what: Schedule<'_>) {}

    /// Marks loss or damage.
    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str);

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions);
}

/// The process and thread ids to write: the trace's own where they fit 31 bits and are not taken.
#[derive(Default)]
pub struct Numbers {
    pids: HashMap<ProcessId, u32>,
    /// Each id, after its process or after one of the two scopes.
    taken: HashSet<(u32, u32)>,
}

impl Numbers {
    /// Made-up ids start above Linux's own.
    const MADE_UP: u32 = 1 << 23;
    const PROCESSES: u32 = u32::MAX;
    /// The scope of thread ids that must be unique in the whole file.
    pub const ALL_THREADS: u32 = u32::MAX - 1;

    pub fn pid(&mut self, scene: &Scene, process: ProcessId) -> u32 {
        if let Some(&pid) = self.pids.get(&process) {
            return pid;
        }
        let pid = self.claim(Self::PROCESSES, scene.threads().process(process).pid);
        self.pids.insert(process, pid);
        pid
    }

    /// A new id within a process or scope, for a thread or for a row that is none.
    pub fn new_tid(&mut self, scene: &Scene, scope: u32, thread: Option<ThreadId>) -> u32 {
        self.claim(scope, thread.and_then(|thread| scene.threads().get(thread).tid))
    }

    fn claim(&mut self, scope: u32, own: Option<u64>) -> u32 {
        // Perfetto takes 0 for the idle task, or for a process's main thread, and drops the slices that then overlap.
        let own = own.and_then(|own| u32::try_from(own).ok()).filter(|own| (1..=i32::MAX as u32).contains(own));
        let mut candidates = own.into_iter().chain(Self::MADE_UP + self.taken.len() as u32..);
        candidates.find(|&id| self.taken.insert((scope, id))).unwrap_or(0)
    }
}

impl Row {
    /// The thread whose own row it is.
    pub fn thread(self, scene: &Scene) -> Option<ThreadId> {
        match scene.track(self.track) {
            Track::Thread(thread) if self.index == 0 => Some(thread),
            _ => None,
        }
    }
}
