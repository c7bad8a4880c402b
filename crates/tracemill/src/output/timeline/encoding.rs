//! What the timeline formats share: rows, slices, and the ids that viewers know threads by.

use foldhash::{HashMap, HashSet};
use tracemill_core::{Event, Nanos, Omissions};

use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::analysis::system::ProcessId;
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

    /// Marks loss or damage.
    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str);

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions);
}

/// The process and thread ids to write for rows: the trace's own where they fit 31 bits and are not taken.
#[derive(Default)]
pub struct Numbers {
    pids: HashMap<ProcessId, u32>,
    /// In the order in which they were met.
    pub rows: Vec<NumberedRow>,
    /// Each id, after its process or after [`Numbers::PROCESSES`].
    taken: HashSet<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub struct NumberedRow {
    pub row: Row,
    /// As far as it was known when the row was met.
    pub process: ProcessId,
    pub pid: u32,
    pub tid: u32,
    pub is_thread: bool,
}

impl Numbers {
    /// Made-up ids start above Linux's own.
    const MADE_UP: u32 = 1 << 23;
    const PROCESSES: u32 = u32::MAX;

    pub fn add(&mut self, scene: &Scene, row: Row) -> NumberedRow {
        let mut claim = |scope: u32, own: Option<u64>| {
            // Perfetto takes 0 for the idle task, or for a process's main thread, and drops the slices that then overlap.
            let own = own.and_then(|own| u32::try_from(own).ok()).filter(|own| (1..=i32::MAX as u32).contains(own));
            let mut candidates = own.into_iter().chain(Self::MADE_UP + self.taken.len() as u32..);
            candidates.find(|&id| self.taken.insert((scope, id))).unwrap_or(0)
        };
        let process = scene.process_of(row.track);
        let pid =
            *self.pids.entry(process).or_insert_with(|| claim(Self::PROCESSES, scene.threads().process(process).pid));
        let thread = match scene.track(row.track) {
            Track::Thread(thread) if row.index == 0 => Some(thread),
            _ => None,
        };
        let tid = claim(pid, thread.and_then(|thread| scene.threads().get(thread).tid));
        let numbered = NumberedRow { row, process, pid, tid, is_thread: thread.is_some() };
        self.rows.push(numbered);
        numbered
    }
}
