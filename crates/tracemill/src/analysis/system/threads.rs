//! The table of hosts, processes and threads, and the ids by which traces know them.
//!
//! A [`ThreadId`] is one life of one thread. The ids that a trace records are only keys that lead to it: the kernel's
//! id is reused after a thread ends, and a thread in a container has a second one that other containers have too.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{SourceId, StreamId};

use crate::analysis::producers::is_idle_thread;
use crate::engine::field::ThreadFacts;

/// Further threads are all [`ThreadId::UNTRACKED`].
pub const MAX_THREADS: usize = 1 << 21;
const RECENT_IDS: usize = 4096;
/// The size of a name in Linux, with its NUL.
const COMM_BYTES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadId(u32);

#[derive(Serialize, Deserialize)]
pub struct Threads {
    hosts: Vec<Host>,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    named_hosts: HashMap<String, HostId>,
    process_ids: HashMap<ProcessKey, ProcessId>,
    /// A key may lead to a thread that has ended, which tells how often the key has been used.
    thread_ids: HashMap<Key, ThreadId>,
    /// By their low bits, what the kernel's ids have led to lately.
    #[serde(skip)]
    recent_kernel_ids: Vec<(HostId, ThreadId)>,
    /// The threads that have ended since this was last emptied.
    pub(super) ended: Vec<ThreadId>,
    /// Whether there were more threads or hosts than it holds.
    pub has_overflowed: bool,
}

#[derive(Serialize, Deserialize)]
struct Host {
    name: Option<String>,
    /// What stands for it where it has no name.
    file: String,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub host: HostId,
    /// `None` for the one that holds a host's threads of unknown process.
    pub pid: Option<u64>,
    /// Its leader's name, or until that is known another of its threads'.
    pub name: Option<Box<str>>,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub process: ProcessId,
    /// The kernel's id if that is known, and otherwise the recorded one.
    pub tid: Option<u64>,
    /// Its ids within its PID namespace.
    pub inner: Option<Box<InnerIds>>,
    pub name: Option<Box<str>>,
    /// The name as Linux's fields have it, filled up with NULs, if it fits.
    comm: Option<[u8; COMM_BYTES]>,
    pub role: Role,
    /// From 1: how many threads have had its id.
    pub life: u32,
    /// Rises whenever its name or ids change.
    pub revision: u32,
    pub(super) stage: Stage,
    /// Whether the kernel has spoken of it. The kernel's word on its name and process then stands.
    pub(super) is_known_to_kernel: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Ordinary,
    /// A CPU's idle task.
    Idle(Option<u64>),
    /// Whoever has this CPU while the trace does not tell.
    StandIn(Option<u64>),
    /// Whoever wrote a stream that has no thread ids.
    Stream(StreamId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stage {
    /// It has only been spoken of.
    Mentioned,
    Running,
    Exiting,
    Ended,
}

/// A thread's ids as a program sees them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InnerIds {
    pub tid: u64,
    pub pid: Option<u64>,
    pub namespace: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Key {
    Kernel(HostId, u64),
    Inner(HostId, InnerIds),
    Private { source: SourceId, pid: Option<u64>, tid: u64 },
    Named(SourceId, Box<str>),
    Idle(HostId, Option<u64>),
    StandIn(SourceId, u32),
    Stream(StreamId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct ProcessKey {
    host: HostId,
    pid: Option<u64>,
}

impl ThreadId {
    pub const UNTRACKED: Self = Self(0);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The inverse of [`index`](Self::index).
    pub fn from_index(index: u32) -> Self {
        Self(index)
    }
}

impl ProcessId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Thread {
    /// Whether it is Linux's stand-in for an idle CPU, and no thread of its own.
    #[inline]
    pub fn is_idle_task(&self) -> bool {
        matches!(self.role, Role::Idle(_))
    }

    /// Whether it is a true thread that has had an event, and has not ended.
    pub fn is_seen_alive(&self) -> bool {
        self.role == Role::Ordinary && self.tid.is_some() && matches!(self.stage, Stage::Running | Stage::Exiting)
    }

    /// A quick test of whether a text field has its name. It may say no to one that has.
    #[inline(always)]
    pub(super) fn is_surely_named(&self, field: &[u8]) -> bool {
        self.comm.as_ref().is_some_and(|comm| field.first_chunk() == Some(comm))
    }

    pub fn is_exiting(&self) -> bool {
        self.stage >= Stage::Exiting
    }

    /// Whether it runs when its CPU has nothing to do. An RTOS tells that by a name, and Linux by the id.
    pub fn is_idle(&self) -> bool {
        self.is_idle_task() || (!self.is_known_to_kernel && self.name.as_deref().is_some_and(is_idle_thread))
    }
}

impl InnerIds {
    /// Whether the two can be the same thread's.
    pub(super) fn agree(self, other: Self) -> bool {
        self.tid == other.tid && may_equal(self.pid, other.pid) && may_equal(self.namespace, other.namespace)
    }
}

/// For outputs.
impl Threads {
    pub fn get(&self, id: ThreadId) -> &Thread {
        &self.threads[id.index()]
    }

    pub fn ids(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }

    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id.0 as usize]
    }

    pub fn host_name(&self, process: ProcessId) -> Option<&str> {
        self.name_of_host(self.process(process).host)
    }

    pub fn name_of_host(&self, host: HostId) -> Option<&str> {
        self.hosts[host.0 as usize].name.as_deref()
    }

    /// Its name, or else its host's, or else its trace's.
    pub fn process_title(&self, id: ProcessId) -> &str {
        self.process(id).name.as_deref().unwrap_or_else(|| self.host_title(id))
    }

    /// Its host's name, or else its trace's.
    pub fn host_title(&self, id: ProcessId) -> &str {
        let host = &self.hosts[self.process(id).host.0 as usize];
        host.name.as_deref().unwrap_or(&host.file)
    }

    pub fn facts(&self, id: ThreadId) -> ThreadFacts<'_> {
        let thread = self.get(id);
        let process = self.process(thread.process);
        ThreadFacts {
            tid: thread.tid,
            pid: process.pid,
            name: thread.name.as_deref(),
            process: process.name.as_deref(),
        }
    }
}

/// For the model.
impl Threads {
    pub(super) fn new() -> Self {
        let mut table = Self {
            hosts: Vec::new(),
            processes: Vec::new(),
            threads: Vec::new(),
            named_hosts: HashMap::default(),
            process_ids: HashMap::default(),
            thread_ids: HashMap::default(),
            recent_kernel_ids: Vec::new(),
            ended: Vec::new(),
            has_overflowed: false,
        };
        let nowhere = table.nameless_host("");
        let untracked = table.add(nowhere, None, None, Role::Ordinary);
        table.threads[untracked.index()].name = Some("(further threads)".into());
        table
    }

    pub(super) fn nameless_host(&mut self, file: &str) -> HostId {
        self.hosts.push(Host { name: None, file: file.into() });
        HostId(self.hosts.len() as u32 - 1)
    }

    pub(super) fn named_host(&mut self, name: &str) -> HostId {
        if let Some(&host) = self.named_hosts.get(name) {
            return host;
        }
        if self.hosts.len() >= MAX_THREADS {
            self.has_overflowed = true;
            return HostId(0);
        }
        let host = HostId(self.hosts.len() as u32);
        self.hosts.push(Host { name: Some(name.into()), file: String::new() });
        self.named_hosts.insert(name.into(), host);
        host
    }

    pub(super) fn process_of(&mut self, host: HostId, pid: Option<u64>) -> ProcessId {
        *self.process_ids.entry(ProcessKey { host, pid }).or_insert_with(|| {
            self.processes.push(Process { host, pid, name: None });
            ProcessId(self.processes.len() as u32 - 1)
        })
    }

    /// The living thread that a key leads to.
    pub(super) fn find(&self, key: &Key) -> Option<ThreadId> {
        self.thread_ids.get(key).copied().filter(|&id| self.get(id).stage != Stage::Ended)
    }

    /// The thread of a key that is never reused.
    pub(super) fn by_key(&mut self, key: Key, host: HostId) -> ThreadId {
        self.find(&key).unwrap_or_else(|| {
            let (pid, tid, role) = match key {
                Key::Private { pid, tid, .. } => (pid, Some(tid), Role::Ordinary),
                Key::Idle(_, cpu) => (None, Some(0), Role::Idle(cpu)),
                Key::Stream(stream) => (None, None, Role::Stream(stream)),
                _ => (None, None, Role::Ordinary),
            };
            let id = self.add(host, pid, tid, role);
            if let Key::Named(_, name) = &key {
                self.rename(id, name.as_bytes(), false);
            }
            self.bind(key, id);
            id
        })
    }

    /// The thread that has this id of the kernel's. If its process is another than before, it is a new one.
    #[inline(always)]
    pub(super) fn by_kernel_id(&mut self, host: HostId, tid: u64, pid: Option<u64>) -> ThreadId {
        let place = tid as usize % RECENT_IDS;
        if let Some(&(known_host, id)) = self.recent_kernel_ids.get(place) {
            // Such a thread keeps its id until it ends or takes over another.
            let thread = self.get(id);
            let is_it = known_host == host && thread.tid == Some(tid) && thread.stage != Stage::Ended;
            if is_it && (pid.is_none() || self.process(thread.process).pid == pid) {
                return id;
            }
        }
        let id = self.look_up_kernel_id(host, tid, pid);
        self.recent_kernel_ids.resize(RECENT_IDS, (host, ThreadId::UNTRACKED));
        self.recent_kernel_ids[place] = (host, id);
        id
    }

    #[inline(never)]
    fn look_up_kernel_id(&mut self, host: HostId, tid: u64, pid: Option<u64>) -> ThreadId {
        let id = match self.find(&Key::Kernel(host, tid)) {
            Some(id) if may_equal(self.facts(id).pid, pid) => id,
            _ => return self.start_thread(host, tid, pid),
        };
        self.threads[id.index()].is_known_to_kernel = true;
        self.learn_pid(id, pid);
        id
    }

    /// A new thread takes this id of the kernel's.
    pub(super) fn start_thread(&mut self, host: HostId, tid: u64, pid: Option<u64>) -> ThreadId {
        let key = Key::Kernel(host, tid);
        // One that only a program has named may be in a container, and live on.
        if let Some(earlier) = self.find(&key).filter(|&id| self.get(id).is_known_to_kernel) {
            self.end(earlier);
        }
        let earlier_lives = self.thread_ids.get(&key).map_or(0, |&id| self.get(id).life);
        if earlier_lives > 0 && pid == Some(tid) {
            self.process_ids.remove(&ProcessKey { host, pid });
        }
        let id = self.add(host, pid, Some(tid), Role::Ordinary);
        if id != ThreadId::UNTRACKED {
            self.threads[id.index()].life = earlier_lives + 1;
            self.threads[id.index()].is_known_to_kernel = true;
        }
        self.bind(key, id);
        id
    }

    /// The thread that a program knows by these ids.
    pub(super) fn by_inner_ids(&mut self, host: HostId, ids: InnerIds) -> ThreadId {
        if let Some(id) = self.find(&Key::Inner(host, ids)) {
            return id;
        }
        // Outside a container they are the kernel's ids.
        let outer = Key::Kernel(host, ids.tid);
        let id = match self.find(&outer) {
            Some(id) if self.can_have(id, ids) => id,
            Some(_) => self.add(host, ids.pid, Some(ids.tid), Role::Ordinary),
            None => {
                let id = self.start_thread(host, ids.tid, ids.pid);
                self.threads[id.index()].is_known_to_kernel = false;
                id
            }
        };
        self.learn_pid(id, ids.pid);
        if id != ThreadId::UNTRACKED {
            self.threads[id.index()].inner.get_or_insert_with(|| Box::new(ids));
        }
        self.bind(Key::Inner(host, ids), id);
        id
    }

    /// Whether nothing that is known of a thread speaks against its having these ids.
    pub(super) fn can_have(&self, id: ThreadId, ids: InnerIds) -> bool {
        match &self.get(id).inner {
            Some(known) => known.agree(ids),
            None => self.get(id).tid == Some(ids.tid) && may_equal(self.facts(id).pid, ids.pid),
        }
    }

    /// The kernel says which ids a thread has in its namespace. A program's events may have any part of them.
    pub(super) fn set_inner_ids(&mut self, id: ThreadId, ids: InnerIds) {
        if id == ThreadId::UNTRACKED || self.get(id).inner.as_deref() == Some(&ids) {
            return;
        }
        let thread = &mut self.threads[id.index()];
        thread.inner = Some(Box::new(ids));
        thread.revision = thread.revision.wrapping_add(1);
        if thread.tid == Some(ids.tid) {
            return;
        }
        let host = self.host_of(id);
        for namespace in [ids.namespace, None] {
            for pid in [ids.pid, None] {
                self.bind(Key::Inner(host, InnerIds { tid: ids.tid, pid, namespace }), id);
            }
        }
    }

    /// A thread takes over another id of the kernel's, whose owner ends.
    pub(super) fn renumber(&mut self, id: ThreadId, tid: u64) {
        let host = self.host_of(id);
        let Some(old_tid) = self.get(id).tid else { return };
        if let Some(owner) = self.find(&Key::Kernel(host, tid)) {
            self.end(owner);
        }
        self.thread_ids.remove(&Key::Kernel(host, old_tid));
        self.bind(Key::Kernel(host, tid), id);
        let thread = &mut self.threads[id.index()];
        thread.tid = Some(tid);
        thread.inner = None;
        thread.revision = thread.revision.wrapping_add(1);
    }

    /// A tracer in a program keeps the name that it first saw, so the kernel's word goes before its.
    pub(super) fn rename(&mut self, id: ThreadId, name: &[u8], is_from_kernel: bool) {
        let thread = &mut self.threads[id.index()];
        let is_same = thread.name.as_ref().is_some_and(|known| known.as_bytes() == name);
        let is_overruled = !is_from_kernel && thread.is_known_to_kernel && thread.name.is_some();
        if is_same || is_overruled || name.is_empty() || id == ThreadId::UNTRACKED {
            return;
        }
        thread.name = Some(String::from_utf8_lossy(name).into());
        thread.comm = (name.len() < COMM_BYTES).then(|| {
            let mut comm = [0; COMM_BYTES];
            comm[..name.len()].copy_from_slice(name);
            comm
        });
        thread.revision = thread.revision.wrapping_add(1);
        self.name_process(id);
    }

    pub(super) fn advance(&mut self, id: ThreadId, stage: Stage) {
        let thread = &mut self.threads[id.index()];
        thread.stage = thread.stage.max(stage);
    }

    pub(super) fn end(&mut self, id: ThreadId) {
        if id != ThreadId::UNTRACKED {
            self.advance(id, Stage::Ended);
            self.ended.push(id);
        }
    }

    pub(super) fn stand_in(&mut self, key: Key, host: HostId, cpu: Option<u64>) -> ThreadId {
        let id = self.by_key(key, host);
        if id != ThreadId::UNTRACKED {
            self.threads[id.index()].role = Role::StandIn(cpu);
        }
        id
    }

    pub fn host_of(&self, id: ThreadId) -> HostId {
        self.process(self.get(id).process).host
    }

    fn learn_pid(&mut self, id: ThreadId, pid: Option<u64>) {
        if pid.is_some() && self.facts(id).pid.is_none() && id != ThreadId::UNTRACKED {
            let process = self.process_of(self.host_of(id), pid);
            let thread = &mut self.threads[id.index()];
            thread.process = process;
            thread.revision = thread.revision.wrapping_add(1);
            self.name_process(id);
        }
    }

    pub(super) fn name_nameless_process(&mut self, thread: ThreadId, name: &str) {
        let process = &mut self.processes[self.threads[thread.index()].process.0 as usize];
        if process.pid.is_some() && process.name.is_none() {
            process.name = Some(name.into());
        }
    }

    fn name_process(&mut self, id: ThreadId) {
        let thread = &self.threads[id.index()];
        let process = &mut self.processes[thread.process.0 as usize];
        if process.pid.is_some() && thread.name.is_some() && (process.name.is_none() || process.pid == thread.tid) {
            process.name.clone_from(&thread.name);
        }
    }

    fn add(&mut self, host: HostId, pid: Option<u64>, tid: Option<u64>, role: Role) -> ThreadId {
        if self.threads.len() >= MAX_THREADS {
            self.has_overflowed = true;
            return ThreadId::UNTRACKED;
        }
        let process = self.process_of(host, pid);
        self.threads.push(Thread {
            process,
            tid,
            inner: None,
            name: None,
            comm: None,
            role,
            life: 1,
            revision: 0,
            stage: Stage::Mentioned,
            is_known_to_kernel: false,
        });
        ThreadId(self.threads.len() as u32 - 1)
    }

    fn bind(&mut self, key: Key, id: ThreadId) {
        if id != ThreadId::UNTRACKED && self.thread_ids.len() < 4 * MAX_THREADS {
            self.thread_ids.insert(key, id);
        }
    }
}

fn may_equal(a: Option<u64>, b: Option<u64>) -> bool {
    a.is_none() || b.is_none() || a == b
}
