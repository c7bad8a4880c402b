//! Tracks: the threads, CPUs and further lanes on which spans nest.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, Nanos};

use super::rules::{NameId, Rule};

pub type TrackId = u32;

#[derive(Default)]
pub struct Tracks {
    pub all: Vec<Track>,
    pub processes: Vec<Process>,
    ids: HashMap<Key, TrackId>,
    process_ids: HashMap<(usize, Option<String>, Option<u64>), u32>,
    /// The threads of streams that have only one, by a hash of the stream's address.
    recent: [(usize, TrackId); 32],
}

pub struct Process {
    pub host: Option<String>,
    pub pid: Option<u64>,
    pub name: String,
}

pub struct Track {
    pub process: u32,
    pub tid: Option<u64>,
    pub cpu: Option<u64>,
    pub name: String,
    /// For any track but a thread's call stack, what it shows.
    pub title: Option<&'static str>,
    /// The spans that are open, outermost first.
    pub stack: Vec<Frame>,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub start: Nanos,
    /// The time that its children cover.
    pub covered: u64,
    /// For a whole span: its duration, and how far into it its children reach.
    pub whole: Option<(u64, u64)>,
    pub name: NameId,
    /// The watcher's own note on it.
    pub token: u32,
}

/// Addresses stand for a trace or a stream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Thread(usize, u64, u64),
    Stream(usize),
    /// Whichever thread has the CPU.
    Running(usize, u64),
    Lane(TrackId, &'static str, Option<u64>),
    Cpu(usize, Option<u64>, &'static str),
}

impl Tracks {
    /// The call stack of the event's thread. With no thread id, that is who has the CPU, or else the stream.
    #[inline(always)]
    pub fn thread(&mut self, rule: &Rule, event: Event<'_>) -> TrackId {
        let address = Arc::as_ptr(&event.batch().stream).addr();
        let (stream, id) = *self.recent(address);
        if stream == address { id } else { self.find_thread(rule, event) }
    }

    #[inline(always)]
    fn recent(&mut self, address: usize) -> &mut (usize, TrackId) {
        &mut self.recent[((address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 59) as usize]
    }

    #[inline(never)]
    fn find_thread(&mut self, rule: &Rule, event: Event<'_>) -> TrackId {
        let (stream, keys) = (&event.batch().stream, &event.class().layout.keys);
        let (trace, address) = (Arc::as_ptr(&stream.trace).addr(), Arc::as_ptr(stream).addr());
        let [tid, pid] = [&rule.tid, &rule.pid].map(|field| field.as_ref().map(|field| field.slot(event)));
        let is_whole_stream = rule.tid.as_ref().is_some_and(|tid| tid.shared)
            && (stream.trace.stream_per_thread || stream.trace.has_kinds);
        let key = match (tid, keys.cpu.as_ref().map(|cpu| cpu.slot(event))) {
            _ if is_whole_stream => Key::Stream(address),
            (Some(tid), _) => Key::Thread(if keys.host.is_some() { address } else { trace }, pid.unwrap_or(0), tid),
            (None, Some(cpu)) => Key::Running(trace, cpu),
            (None, None) => Key::Stream(address),
        };
        let id = self.ids.get(&key).copied().unwrap_or_else(|| {
            let label = rule.label.as_ref().map(|label| label.value(event).to_string());
            let name = match (tid, key) {
                (Some(tid), _) => format!("{} {tid}", label.as_deref().unwrap_or("thread")),
                (_, Key::Running(_, cpu)) => format!("on CPU {cpu}"),
                _ => stream.name.clone(),
            };
            let process = self.process(event, pid, label);
            self.add(Some(key), Track { process, tid, cpu: None, name, title: None, stack: Vec::new() })
        });
        *self.recent(address) = (if is_whole_stream { address } else { 0 }, id);
        id
    }

    /// Follows `sched_switch`, so that later events on its CPU go to the right thread.
    pub fn switch(&mut self, rule: &Rule, event: Event<'_>) {
        let (Some([previous, previous_name, next, next_name]), None) = (&rule.switch, &rule.tid) else { return };
        let Some(cpu) = event.cpu() else { return };
        let (trace, running) = (Arc::as_ptr(&event.batch().stream.trace).addr(), self.thread(rule, event));
        // Each CPU has an idle thread of its own, and all have the id 0.
        let key = |tid: u64| Key::Thread(trace, if tid == 0 { cpu } else { 0 }, tid);
        let (previous, next, track) = (previous.slot(event), next.slot(event), &mut self.all[running as usize]);
        let process = track.process;
        if track.tid.is_none() {
            (track.tid, track.name) = (Some(previous), format!("{} {previous}", previous_name.value(event)));
            self.ids.entry(key(previous)).or_insert(running);
        }
        let id = self.ids.get(&key(next)).copied().unwrap_or_else(|| {
            let name = format!("{} {next}", next_name.value(event));
            self.add(
                Some(key(next)),
                Track { process, tid: Some(next), cpu: None, name, title: None, stack: Vec::new() },
            )
        });
        self.ids.insert(Key::Running(trace, cpu), id);
    }

    pub fn aside(&mut self, thread: TrackId, title: &'static str, number: Option<u64>) -> TrackId {
        let key = Key::Lane(thread, title, number);
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let Track { process, tid, name, .. } = &self.all[thread as usize];
            let name = format!("{name}: {title}{}", number.map_or(String::new(), |number| format!(" {number}")));
            self.add(
                Some(key),
                Track { process: *process, tid: *tid, cpu: None, name, title: Some(title), stack: Vec::new() },
            )
        })
    }

    pub fn cpu(&mut self, event: Event<'_>, title: &'static str) -> TrackId {
        let cpu = event.cpu().or_else(|| event.field("perf_cpu")?.as_u64());
        let key = Key::Cpu(Arc::as_ptr(&event.batch().stream.trace).addr(), cpu, title);
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let (process, name) = (self.process(event, None, None), format!("CPU {}: {title}", cpu.unwrap_or(0)));
            self.add(Some(key), Track { process, tid: None, cpu, name, title: Some(title), stack: Vec::new() })
        })
    }

    /// A new track for spans that belong to no thread.
    pub fn free(&mut self, event: Event<'_>, name: String) -> TrackId {
        let process = self.process(event, None, None);
        self.add(None, Track { process, tid: None, cpu: None, name, title: Some("across threads"), stack: Vec::new() })
    }

    /// A name that tells a track from those of other processes.
    pub fn label(&self, id: TrackId) -> String {
        let track = &self.all[id as usize];
        let process = &self.processes[track.process as usize];
        let host = process.host.as_ref().map_or(String::new(), |host| format!(" on {host}"));
        format!("{}{}{host}", track.name, process.pid.map_or(String::new(), |pid| format!(" of process {pid}")))
    }

    fn process(&mut self, event: Event<'_>, pid: Option<u64>, label: Option<String>) -> u32 {
        let (trace, host) = (&event.batch().stream.trace, event.host().map(String::from));
        *self.process_ids.entry((Arc::as_ptr(trace).addr(), host.clone(), pid)).or_insert_with(|| {
            let file = || trace.path.file_name().unwrap_or_default().to_string_lossy().into();
            let name = label.filter(|_| pid.is_some()).or_else(|| host.clone()).unwrap_or_else(file);
            self.processes.push(Process { host, pid, name });
            self.processes.len() as u32 - 1
        })
    }

    fn add(&mut self, key: Option<Key>, track: Track) -> TrackId {
        self.ids.extend(key.map(|key| (key, self.all.len() as TrackId)));
        self.all.push(track);
        self.all.len() as TrackId - 1
    }
}
