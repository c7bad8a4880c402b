//! What all analyses of a job share, and what the ids in their results stand for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracemill_core::{Nanos, SourceId, TimeRange};

use super::findings::Findings;
use super::kind::SpanKind;
use super::names::{NameId, Names};
use super::subjects::Subjects;
use super::system::{ProcessId, Role, Setup, System, ThreadId, Threads};
use super::tracks::{Track, TrackId, Tracks};
use crate::engine::select::Criteria;

pub struct Scene {
    pub system: System,
    pub tables: Tables,
    /// By [`SourceId`], the selected times; empty if all are.
    windows: Vec<TimeRange>,
}

/// The part of a scene that a checkpoint saves, beside the system model.
#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    /// They only grow, so one copy serves many checkpoints.
    #[serde(skip)]
    pub names: Names,
    pub tracks: Tracks,
    pub findings: Findings,
    pub subjects: Subjects,
    /// By [`SourceId`], the times of its first event and, once it has ended, of its last.
    pub extents: Vec<Option<TimeRange>>,
    /// How many spans have begun, which is the next one's id. Selecting changes no id.
    pub spans_begun: u64,
}

impl Scene {
    pub fn new(setup: Arc<Setup>, criteria: &Criteria) -> Self {
        let sources = if criteria.ranges.is_empty() { 0 } else { setup.opened.sources.len() as u32 };
        let windows = (0..sources).map(|source| criteria.range(SourceId(source))).collect();
        let tables = Tables { extents: vec![None; setup.opened.sources.len()], ..Tables::default() };
        Self { system: System::new(setup), tables, windows }
    }

    pub fn names(&self) -> &Names {
        &self.tables.names
    }

    #[inline]
    pub fn track(&self, id: TrackId) -> Track {
        self.tables.tracks.get(id)
    }

    pub fn threads(&self) -> &Threads {
        self.system.threads()
    }

    #[inline(always)]
    pub fn has_window(&self) -> bool {
        !self.windows.is_empty()
    }

    #[inline]
    pub fn window(&self, source: SourceId) -> TimeRange {
        self.windows.get(source.index()).copied().unwrap_or(TimeRange::ALL)
    }

    /// How much of the time from `start` to `end` is selected.
    #[inline]
    pub fn inside(&self, source: SourceId, start: Nanos, end: Nanos) -> u64 {
        if !self.has_window() {
            return (end - start).max(0) as u64;
        }
        let window = self.window(source);
        (end.min(window.end) - start.max(window.begin)).max(0) as u64
    }

    pub fn process_of(&self, track: TrackId) -> ProcessId {
        match self.track(track) {
            Track::Thread(thread) | Track::Aside { thread, .. } => self.threads().get(thread).process,
            Track::Cpu { host, .. } | Track::Across { host, .. } => host,
        }
    }

    pub fn cpu_of(&self, track: TrackId) -> Option<u64> {
        match self.track(track) {
            Track::Cpu { cpu, .. } => self.system.cpu_number(cpu?),
            _ => None,
        }
    }

    /// For any track but a thread's call stack, what it shows.
    pub fn title_of(&self, track: TrackId) -> Option<&str> {
        match self.track(track) {
            Track::Thread(_) => None,
            Track::Aside { title, .. } | Track::Cpu { title, .. } => Some(self.names().text(title)),
            Track::Across { name, .. } if self.names().kind(name) == SpanKind::Task => Some("tasks"),
            Track::Across { .. } => Some("across threads"),
        }
    }

    /// A track's name within its process, by what is known now.
    pub fn track_name(&self, track: TrackId) -> String {
        let names = self.names();
        match self.track(track) {
            Track::Thread(thread) => self.thread_name(thread),
            Track::Aside { thread, title, number } => {
                let number = number.map_or(String::new(), |number| format!(" {number}"));
                format!("{}: {}{number}", self.thread_name(thread), names.text(title))
            }
            Track::Cpu { title, .. } => format!("CPU {}: {}", self.cpu_of(track).unwrap_or(0), names.text(title)),
            Track::Across { name, .. } => names.text(name).into(),
        }
    }

    /// A name that tells a track from those of other processes.
    pub fn track_label(&self, track: TrackId) -> String {
        self.within(self.track_name(track), self.process_of(track))
    }

    /// A name, with its process and host.
    pub fn within(&self, mut label: String, process: ProcessId) -> String {
        if let Some(pid) = self.threads().process(process).pid {
            label += &format!(" of process {pid}");
        }
        if let Some(host) = self.threads().host_name(process) {
            label += &format!(" on {host}");
        }
        label
    }

    /// The name of the time for which a thread has a CPU.
    pub fn slice_name(&mut self, id: ThreadId) -> NameId {
        let thread = self.system.threads().get(id);
        let kind = if thread.is_idle() { SpanKind::Idle } else { SpanKind::Cpu };
        match &thread.name {
            Some(name) => self.tables.names.id(kind, name),
            None => self.tables.names.id(kind, &format!("thread {}", thread.tid.unwrap_or(0))),
        }
    }

    /// Its name and id, for people.
    pub fn thread_name(&self, id: ThreadId) -> String {
        let thread = self.threads().get(id);
        let name = match (thread.role, thread.name.as_deref(), thread.tid) {
            (Role::StandIn(cpu), ..) => format!("on CPU {}", cpu.unwrap_or(0)),
            (Role::Stream(stream), ..) => self.system.setup.opened.stream(stream).info().name.clone(),
            (Role::Idle(cpu), None, _) => format!("idle on CPU {}", cpu.unwrap_or(0)),
            (_, name, Some(tid)) => format!("{} {tid}", name.unwrap_or("thread")),
            (_, name, None) => name.unwrap_or("thread").into(),
        };
        if thread.life > 1 { format!("{name} #{}", thread.life) } else { name }
    }
}
