//! The rows of the timeline: what each is called, and their order.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::answer::name;
use crate::analysis::scene::Scene;
use crate::analysis::system::{ProcessId, Role, ThreadId};
use crate::analysis::tracks::{SLICES, Track};
use crate::output::index::item::{Lane, RowId, RowOwner};

#[derive(Clone, Copy)]
pub struct Row {
    pub id: RowId,
    has_states: bool,
    has_instants: bool,
    is_counter: bool,
    pub depth: usize,
    /// How many items it has.
    pub activity: u64,
}

/// A host's groups, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Cpus,
    /// Spans and counters that belong to no process.
    Host,
    /// Beside a kernel's trace, one that has spans of its own.
    Program(Option<u64>, ProcessId),
    Process(Option<u64>, ProcessId),
    /// Idle tasks and stand-ins.
    NoThread,
}

impl Row {
    /// From how many items each lane has. `None` if none has any.
    pub fn new(id: RowId, lanes: impl Iterator<Item = (Lane, u64)>) -> Option<Self> {
        let mut row = Self { id, has_states: false, has_instants: false, is_counter: false, depth: 0, activity: 0 };
        for (lane, items) in lanes.filter(|(_, items)| *items > 0) {
            row.activity += items;
            match lane {
                Lane::STATES => row.has_states = true,
                Lane::INSTANTS => row.has_instants = true,
                Lane::COUNTER => row.is_counter = true,
                Lane(depth) => row.depth = depth as usize + 1,
            }
        }
        (row.activity > 0).then_some(row)
    }

    pub fn json(&self, scene: &Scene) -> Value {
        let track = track_of(self.id, scene);
        let process = process_of(track, scene);
        let kind = match track {
            _ if self.is_counter => "counter",
            Track::Thread(_) => "thread",
            Track::Cpu { .. } => "cpu",
            Track::Aside { .. } | Track::Across { .. } => "other",
        };
        let threads = scene.threads();
        let group = match Group::of(track, scene, &HashSet::default()) {
            Group::Cpus => "CPUs".into(),
            Group::Host => "Across threads".into(),
            Group::NoThread => "Idle or unknown threads".into(),
            Group::Program(pid, _) | Group::Process(pid, _) => match (pid, &threads.process(process).name) {
                (Some(pid), Some(own)) => format!("{own} {pid}"),
                (Some(pid), None) => format!("process {pid}"),
                (None, _) => "Threads".into(),
            },
        };
        // Traces that name no host are told apart by their own names.
        let host = match threads.host_name(process) {
            None if scene.system.setup.opened.sources.len() > 1 => threads.host_title(process),
            named => named.unwrap_or_default(),
        };
        json!({
            "id": self.id.0,
            "kind": kind,
            "name": row_name(self.id, scene),
            "host": name(host),
            "group": name(&group),
            "hasStates": self.has_states,
            "hasInstants": self.has_instants,
            "depth": self.depth,
            "activity": self.activity,
        })
    }
}

/// Puts rows in the order in which they are first shown.
pub fn sort(rows: &mut [Row], rows_of_programs: &HashSet<RowId>, scene: &Scene) {
    let programs = rows_of_programs.iter().map(|&row| process_of(track_of(row, scene), scene)).collect();
    rows.sort_by_cached_key(|row| {
        let track = track_of(row.id, scene);
        let process = process_of(track, scene);
        let host = (scene.threads().host_title(process).to_owned(), scene.threads().process(process).host.0);
        let cpu = if let Track::Cpu { cpu: Some(cpu), .. } = track { scene.system.cpu_number(cpu) } else { None };
        let thread = track.thread().map(|thread| (scene.threads().get(thread).tid, thread.index()));
        // A thread's further tracks follow its own, and a CPU's follow its slices.
        let further = match track {
            Track::Thread(_) => None,
            Track::Cpu { title, .. } if scene.names().text(title) == SLICES => None,
            Track::Across { name, row, .. } => Some((scene.names().text(name).to_owned(), row)),
            _ => Some((row_name(row.id, scene), 0)),
        };
        (host, Group::of(track, scene, &programs), cpu, thread, further, row.id)
    });
}

pub fn row_name(row: RowId, scene: &Scene) -> String {
    name(&match row.owner() {
        RowOwner::Thread(thread) => scene.thread_name(thread),
        RowOwner::Track(track) => match scene.track(track) {
            Track::Cpu { title, .. } if scene.names().text(title) == SLICES => {
                format!("CPU {}", scene.cpu_of(track).unwrap_or(0))
            }
            _ => scene.track_name(track),
        },
    })
}

impl Group {
    fn of(track: Track, scene: &Scene, programs: &HashSet<ProcessId>) -> Self {
        let process = process_of(track, scene);
        let pid = scene.threads().process(process).pid;
        let is_no_thread =
            |thread: ThreadId| matches!(scene.threads().get(thread).role, Role::Idle(_) | Role::StandIn(_));
        match track {
            Track::Cpu { .. } => Self::Cpus,
            Track::Across { .. } if pid.is_none() => Self::Host,
            _ if track.thread().is_some_and(is_no_thread) => Self::NoThread,
            _ if programs.contains(&process) => Self::Program(pid, process),
            _ => Self::Process(pid, process),
        }
    }
}

fn track_of(row: RowId, scene: &Scene) -> Track {
    match row.owner() {
        RowOwner::Thread(thread) => Track::Thread(thread),
        RowOwner::Track(track) => scene.track(track),
    }
}

fn process_of(track: Track, scene: &Scene) -> ProcessId {
    match track {
        Track::Thread(thread) | Track::Aside { thread, .. } => scene.threads().get(thread).process,
        Track::Cpu { host, .. } | Track::Across { host, .. } => host,
    }
}
