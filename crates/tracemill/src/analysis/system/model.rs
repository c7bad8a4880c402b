//! Tells the thread of each event.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracemill_core::cpu::prefetch_after;
use tracemill_core::{Event, Locator, PerClass, SourceId, StreamId, Type};

use super::cpus::{CpuId, CpuKey, Cpus, Running};
use super::facts::{Change, Site};
use super::identity::{Identity, Ids, InnerContext, KernelIds, kernel_id, number};
use super::recent::{Recent, SightingFields};
use super::setup::Setup;
use super::threads::{HostId, InnerIds, ProcessId, Stage, ThreadId, Threads};
use crate::analysis::meaning::Fact;

pub struct System {
    pub setup: Arc<Setup>,
    plans: PerClass<Plan>,
    recent: Recent,
    state: State,
    /// What the last event changed, for the analyses. Whoever drives them empties it.
    pub changes: Vec<Change>,
    /// How many of the events that it was given were none.
    pub side_band_records: u64,
    /// Whether a switch was recorded under another id than that of the thread which leaves.
    pub has_inner_ids: bool,
}

/// All that events have taught it.
#[derive(Serialize, Deserialize)]
pub struct State {
    threads: Threads,
    cpus: Cpus,
    /// By [`SourceId`].
    hosts: Vec<HostId>,
    /// By [`SourceId`], how many of its streams have not ended.
    living: Vec<usize>,
    /// By [`StreamId`].
    streams: Vec<StreamState>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct StreamState {
    /// The thread of all its events, in a format that has a stream for each.
    sole_thread: Option<ThreadId>,
    /// Whether its last event showed it to be a thread's, and not a CPU's.
    is_of_one_thread: bool,
    /// Whether its last event recorded its thread.
    records_threads: bool,
    /// The CPU of its last event, in the source of the switches.
    cpu: Option<(CpuKey, CpuId)>,
}

struct Plan {
    identity: Identity,
    fact: Option<Fact>,
    /// Whether switches would be in the same stream.
    is_beside_switches: bool,
    is_of_side_band: bool,
    /// If [`Recent`] can tell the thread of its events.
    sighting: Option<SightingFields>,
    /// If its events record no thread and tell nothing, where their packet has the CPU's number.
    bare_cpu: Option<usize>,
    /// If they record nothing but the kernel's ids, and tell nothing.
    kernel_ids: Option<KernelIds>,
}

impl System {
    pub fn new(setup: Arc<Setup>) -> Self {
        let opened = &setup.opened;
        let mut threads = Threads::new();
        let own_host = |(source, index): (&tracemill_core::Source, u32)| match setup.host_name(SourceId(index)) {
            Some(name) => threads.named_host(name),
            None => threads.nameless_host(&source.info.path.file_name().unwrap_or_default().to_string_lossy()),
        };
        let own_hosts: Vec<_> = opened.sources.iter().zip(0..).map(own_host).collect();
        let hosts = setup.sources.iter().map(|source| own_hosts[source.host_source.index()]).collect();
        let streams = vec![StreamState::default(); opened.streams.len()];
        let living = opened.sources.iter().map(|source| source.streams.len()).collect();
        let state = State { threads, cpus: Cpus::default(), hosts, living, streams };
        Self {
            setup,
            plans: PerClass::default(),
            recent: Recent::default(),
            state,
            changes: Vec::new(),
            side_band_records: 0,
            has_inner_ids: false,
        }
    }

    pub fn threads(&self) -> &Threads {
        &self.state.threads
    }

    /// The thread that an event ran in. Events must come in order, at least within each host.
    #[inline(always)]
    pub fn observe(&mut self, event: Event<'_>) -> ThreadId {
        let known = self.sole_thread(event.batch().stream_id).or_else(|| self.occupant(event));
        known.or_else(|| self.recall(event)).unwrap_or_else(|| self.look_at(event))
    }

    /// The usual case in a kernel's trace: the event is of whoever the last switch gave its CPU to.
    #[inline(always)]
    fn occupant(&mut self, event: Event<'_>) -> Option<ThreadId> {
        let offset = self.plans.known(event)?.bare_cpu?;
        let stream = &self.state.streams[event.batch().stream_id.index()];
        let Some((CpuKey::Numbered(_, number), cpu)) = stream.cpu else { return None };
        let Running::Switched(thread) = self.state.cpus.get(cpu).running else { return None };
        let mut slots = event.shared_slots();
        slots.advance(offset);
        (slots.take() == number && !stream.records_threads).then_some(thread)
    }

    /// The thread of all further events of a stream, if that is certain.
    #[inline(always)]
    pub fn sole_thread(&self, stream: StreamId) -> Option<ThreadId> {
        self.state.streams[stream.index()].sole_thread
    }

    /// Whether what a stream lost can only have been of the thread that it had last.
    pub fn is_of_one_thread(&self, stream: StreamId) -> bool {
        self.state.streams[stream.index()].is_of_one_thread
    }

    /// If a stream's events get their thread from their CPU: the source whose switches tell it.
    pub fn infers_threads_from(&self, id: StreamId) -> Option<SourceId> {
        let cpu = self.cpu_of(id).filter(|_| !self.state.streams[id.index()].records_threads)?;
        Some(self.state.cpus.get(cpu).source)
    }

    /// Whether a stream's last event may be any thread's, since the switches that would tell are in a gap.
    pub fn has_lost_its_thread(&self, id: StreamId) -> bool {
        self.infers_threads_from(id).is_some()
            && self.cpu_of(id).is_some_and(|cpu| self.state.cpus.get(cpu).running == Running::Lost)
    }

    pub fn may_have_switches(&self, id: StreamId) -> bool {
        let stream = self.setup.opened.stream(id);
        self.setup.has_switches_in(stream.source, stream.info().group)
    }

    /// The CPU of a stream's last event.
    pub fn cpu_of(&self, stream: StreamId) -> Option<CpuId> {
        self.state.streams[stream.index()].cpu.map(|(_, cpu)| cpu)
    }

    pub fn cpu_number(&self, cpu: CpuId) -> Option<u64> {
        self.state.cpus.get(cpu).number
    }

    /// The CPU that has this number in a source of switches.
    pub fn numbered_cpu(&mut self, source: SourceId, number: u64) -> Option<CpuId> {
        self.state.cpus.by_key(CpuKey::Numbered(source, number))
    }

    /// The thread that an event of a kernel's trace speaks of by this id.
    #[inline]
    pub fn kernel_thread(&mut self, source: SourceId, tid: u64) -> ThreadId {
        match tid {
            0 => ThreadId::UNTRACKED,
            _ => self.state.threads.by_kernel_id(self.state.hosts[source.index()], tid, None),
        }
    }

    /// Gives a thread the name that the kernel has for it.
    pub fn name_thread(&mut self, thread: ThreadId, name: &[u8]) {
        self.state.threads.rename(thread, name, true);
    }

    pub fn host_of_source(&self, source: SourceId) -> HostId {
        self.state.hosts[source.index()]
    }

    /// Each CPU that has had an event, with the source whose switches it would have.
    pub fn cpus(&self) -> impl Iterator<Item = (CpuId, SourceId)> {
        self.state.cpus.all().map(|(id, cpu)| (id, cpu.source))
    }

    /// The process that stands for a source's host.
    pub fn host_process(&mut self, source: SourceId) -> ProcessId {
        self.state.threads.process_of(self.state.hosts[source.index()], None)
    }

    /// A stream has a gap here. If it had a CPU's switches, they are not recorded for now.
    pub fn interrupt(&mut self, id: StreamId) {
        if let Some(cpu) = self.cpu_of(id).filter(|_| self.may_have_switches(id)) {
            self.state.cpus.set(cpu, Running::Lost);
        }
    }

    /// A stream has no further event. Gives its source if that has ended with it, whose switches then tell no more.
    pub fn end_stream(&mut self, stream: StreamId) -> Option<SourceId> {
        let source = self.setup.opened.stream(stream).source;
        self.state.living[source.index()] -= 1;
        if self.state.living[source.index()] > 0 {
            return None;
        }
        self.state.cpus.forget(source);
        Some(source)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    pub fn restore(&mut self, state: State) {
        self.state = state;
    }

    /// The thread of an event that teaches nothing new, if it was met lately.
    #[inline(never)]
    fn recall(&mut self, event: Event<'_>) -> Option<ThreadId> {
        let Plan { sighting, identity, kernel_ids, .. } = self.plans.known(event)?;
        if let Some(fields) = *kernel_ids {
            return self.recorded_occupant(event, fields);
        }
        let thread = self.recent.get(sighting.as_ref()?.read(event))?;
        let stream = &self.state.streams[event.batch().stream_id.index()];
        let is_on_same_cpu = match stream.cpu {
            Some((CpuKey::Numbered(_, last), _)) => number(&identity.cpu, event) == Some(last),
            _ => identity.cpu.is_none(),
        };
        let about = self.state.threads.get(thread);
        let has_same_name = identity.name.as_ref().is_none_or(|name| {
            let Type::Text { padded, .. } = name.ty else { return false };
            let bytes = name.slots(event).bytes();
            // The names of the stream's next events follow, and another core has read them from the file.
            prefetch_after(bytes.as_ptr());
            about.is_surely_named(bytes)
                || about.name.as_deref().map(str::as_bytes) == Some(name.slots(event).text(padded))
        });
        (stream.records_threads && is_on_same_cpu && has_same_name).then_some(thread)
    }

    /// The usual case in perf's and ftrace's recordings: the event names the thread that the last switch has named.
    #[inline(always)]
    fn recorded_occupant(&self, event: Event<'_>, fields: KernelIds) -> Option<ThreadId> {
        let stream = &self.state.streams[event.batch().stream_id.index()];
        let Some((CpuKey::Numbered(_, number), cpu)) = stream.cpu else { return None };
        let Running::Switched(thread) = self.state.cpus.get(cpu).running else { return None };
        let slots = &event.batch().slots;
        let own = |offset: usize| slots[event.record().slot as usize + offset];
        let about = self.state.threads.get(thread);
        let is_it = match own(fields.tid) {
            0 => about.is_idle_task(),
            tid => {
                let has_pid = |pid| self.state.threads.process(about.process).pid == Some(own(pid));
                about.tid == Some(tid) && about.stage != Stage::Ended && fields.pid.is_none_or(has_pid)
            }
        };
        (is_it && stream.records_threads && slots[event.record().shared as usize + fields.cpu] == number)
            .then_some(thread)
    }

    #[inline(never)]
    fn look_at(&mut self, event: Event<'_>) -> ThreadId {
        let batch = event.batch();
        let source = &self.setup.sources[batch.source_id.index()];
        let plan = self.plans.get(event, |class| {
            let identity = Identity::new(class, source.numbering, self.setup.thread_field.as_ref());
            let fact = self.setup.fact(class);
            let is_bare = matches!(identity.ids, Ids::None) && identity.host.is_none() && fact.is_none();
            Plan {
                bare_cpu: identity.cpu.as_ref().filter(|cpu| is_bare && cpu.shared).and_then(Locator::fixed_offset),
                sighting: SightingFields::of(&identity).filter(|_| self.setup.are_ids_fixed && fact.is_none()),
                kernel_ids: identity.kernel_ids().filter(|_| fact.is_none()),
                is_beside_switches: source.switch_groups.contains(&class.group),
                is_of_side_band: class.is_of_side_band(),
                identity,
                fact,
            }
        });
        let State { threads, cpus, hosts, streams, .. } = &mut self.state;
        let stream = &mut streams[batch.stream_id.index()];

        let cpu_key = match number(&plan.identity.cpu, event) {
            Some(cpu) => Some(CpuKey::Numbered(source.scheduler, cpu)),
            None if plan.is_of_side_band => None,
            None if plan.is_beside_switches || plan.fact.is_some() => {
                Some(CpuKey::OfStream(batch.source_id, batch.stream_id))
            }
            None => source.sole_core.map(|core| CpuKey::OfStream(batch.source_id, core)),
        };
        if stream.cpu.map(|(key, _)| key) != cpu_key {
            stream.cpu = cpu_key.and_then(|key| Some((key, cpus.by_key(key)?)));
        }
        let cpu = stream.cpu.map(|(_, cpu)| cpu);
        if let Some(cpu) = cpu.filter(|_| plan.is_beside_switches)
            && matches!(cpus.get(cpu).running, Running::Unrecorded | Running::Lost)
        {
            cpus.set(cpu, Running::Unknown { since: event.time() });
        }

        let recorded_host = plan.identity.host.as_ref().and_then(|host| host.value(event).as_str());
        let host = recorded_host.map_or(hosts[batch.source_id.index()], |name| threads.named_host(name));
        let mut site = Site { threads, cpus, changes: &mut self.changes, event, host, cpu };
        let recorded = recorded_thread(&mut site, &plan.identity);
        let told = plan.fact.as_ref().and_then(|fact| site.apply(fact, recorded));
        if let (Ids::Kernel { tid, inner: None, .. }, Some(Fact::Switch { from: Some(_), .. })) =
            (&plan.identity.ids, &plan.fact)
        {
            self.has_inner_ids |= recorded != told && kernel_id(tid, event).is_some_and(|tid| tid != 0);
        }
        self.side_band_records += u64::from(plan.is_of_side_band);
        let unknown = || if plan.is_of_side_band { ThreadId::UNTRACKED } else { site.running_thread() };
        let thread = recorded.or(told).unwrap_or_else(unknown);
        threads.advance(thread, Stage::Running);
        if !threads.ended.is_empty() {
            self.changes.extend(threads.ended.drain(..).map(Change::Ended));
        }

        if let Some(fields) = &plan.sighting {
            self.recent.put(fields.read(event), thread);
        }

        let is_shared = recorded.is_some() && plan.identity.is_shared();
        stream.records_threads = recorded.is_some();
        stream.is_of_one_thread = is_shared || (recorded.is_none() && cpu.is_none());
        let has_stream_for_each = batch.stream.trace.stream_per_thread || batch.stream.trace.has_kinds;
        let may_be_renamed = plan.identity.name.is_some();
        let has_rules = self.setup.thread_field.is_some() || !self.setup.switches.is_empty();
        if is_shared && has_stream_for_each && !may_be_renamed && !has_rules {
            stream.sole_thread = Some(thread);
        }
        thread
    }
}

fn recorded_thread(site: &mut Site<'_, '_>, identity: &Identity) -> Option<ThreadId> {
    let event = site.event;
    let inner_ids = |fields: &InnerContext| InnerIds {
        tid: fields.tid.slot(event),
        // LTTng's buffers of one process name it in the environment.
        pid: number(&fields.pid, event).or_else(|| event.class().trace.env_int("vpid")?.try_into().ok()),
        namespace: number(&fields.namespace, event),
    };
    let thread = match &identity.ids {
        Ids::None => return None,
        Ids::Kernel { tid, pid, inner } => {
            let thread = site.kernel_thread(kernel_id(tid, event)?, pid.as_ref().and_then(|pid| kernel_id(pid, event)));
            // A task that is ending has 0 for these.
            if let Some(ids) = inner.as_ref().map(inner_ids).filter(|ids| ids.tid != 0) {
                site.threads.set_inner_ids(thread, ids);
            }
            thread
        }
        Ids::Inner(fields) if identity.is_of_kernel && fields.tid.slot(event) == 0 => return site.idle_or_ending(),
        Ids::Inner(fields) => site.program_thread(inner_ids(fields), identity.is_of_kernel),
        Ids::Private { id, pid } => site.private_thread(id, number(pid, event))?,
    };
    if let Some(name) = &identity.process_name {
        site.threads.name_nameless_process(thread, name);
    }
    if let Some(name) = &identity.name {
        site.rename(thread, name, identity.is_of_kernel);
    }
    Some(thread)
}
