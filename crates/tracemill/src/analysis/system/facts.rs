//! Applies what one event tells of threads and CPUs.

use tracemill_core::cpu::prefetch_after;
use tracemill_core::{Event, Locator, Nanos, Type, Value};

use super::cpus::{CpuId, Cpus, Running};
use super::identity::{kernel_id, number};
use super::threads::{HostId, InnerIds, Key, Role, Stage, ThreadId, Threads};
use crate::analysis::meaning::{Fact, InnerFields, Numbering, ThreadFields};
use crate::engine::field::{Access, ThreadFacts};

/// What an analysis may have to follow.
#[derive(Debug, Clone, Copy)]
pub enum Change {
    /// What the stand-in has done since this time was this thread's doing.
    Identified {
        stand_in: ThreadId,
        thread: ThreadId,
        since: Nanos,
    },
    /// The CPU goes to this thread, or for now to none.
    Switched {
        cpu: CpuId,
        /// If the event says which thread leaves.
        from: Option<ThreadId>,
        to: Option<ThreadId>,
    },
    /// The next switch shows that this thread had lost the CPU unrecorded, so some of the events of the one that
    /// leaves were wrongly taken for its.
    Contradicted {
        cpu: CpuId,
        thread: ThreadId,
        leaving: ThreadId,
    },
    /// The thread runs a new program.
    Executed(ThreadId),
    Ended(ThreadId),
}

/// One event, where it happened, and the parts of the model that it may change.
pub struct Site<'a, 'e> {
    pub threads: &'a mut Threads,
    pub cpus: &'a mut Cpus,
    pub changes: &'a mut Vec<Change>,
    pub event: Event<'e>,
    pub host: HostId,
    pub cpu: Option<CpuId>,
}

impl Site<'_, '_> {
    /// The thread of an event that records none.
    pub fn running_thread(&mut self) -> ThreadId {
        match self.cpu {
            Some(cpu) => self.cpus.get(cpu).running.thread().unwrap_or_else(|| self.stand_in(cpu)),
            None => self.threads.by_key(Key::Stream(self.event.batch().stream_id), self.host),
        }
    }

    #[inline]
    pub fn kernel_thread(&mut self, tid: u64, pid: Option<u64>) -> ThreadId {
        if tid == 0 { self.idle_task() } else { self.threads.by_kernel_id(self.host, tid, pid) }
    }

    /// Each CPU has one of its own, and all have the id 0.
    fn idle_task(&mut self) -> ThreadId {
        let Some(cpu) = self.cpu.map(|cpu| self.cpus.get_mut(cpu)) else {
            return self.threads.by_key(Key::Idle(self.host, None), self.host);
        };
        *cpu.idle_task.get_or_insert_with(|| self.threads.by_key(Key::Idle(self.host, cpu.number), self.host))
    }

    /// The thread that a program knows by these ids. Containers repeat them, so the one on the CPU is asked first.
    pub fn program_thread(&mut self, ids: InnerIds, is_from_kernel: bool) -> ThreadId {
        let running = self.cpu.map(|cpu| (cpu, self.cpus.get(cpu).running));
        // The kernel's own events are in step with its switches, so they show which ids the running thread has.
        if let Some((_, Running::Switched(thread))) = running
            && is_from_kernel
            && self.threads.get(thread).role == Role::Ordinary
            && self.threads.get(thread).inner.is_none()
        {
            self.threads.set_inner_ids(thread, ids);
            if self.threads.get(thread).tid != Some(ids.tid) {
                return thread;
            }
        }
        let on_cpu = running.and_then(|(_, running)| running.thread());
        if let Some(thread) = on_cpu.filter(|&thread| self.is_known_by(thread, ids)) {
            return thread;
        }
        let thread = self.threads.by_inner_ids(self.host, ids);
        if let Some((cpu, Running::Unknown { since })) = running {
            self.identify(cpu, thread, since);
            self.cpus.set(cpu, Running::Seen(thread));
        }
        thread
    }

    /// The kernel's id within a namespace is 0 for the idle task, and for a task that is ending.
    pub fn idle_or_ending(&mut self) -> Option<ThreadId> {
        let running = self.cpu.and_then(|cpu| self.cpus.get(cpu).running.thread());
        running.or_else(|| Some(self.kernel_thread(0, None)))
    }

    pub fn private_thread(&mut self, id: &Access, pid: Option<u64>) -> Option<ThreadId> {
        let source = self.event.batch().source_id;
        let value = id.value(self.event, &ThreadFacts::UNKNOWN)?;
        let key = match value.as_i128() {
            Some(tid) => Key::Private { source, pid, tid: tid as u64 },
            None => Key::Named(source, value.to_string().into()),
        };
        let thread = self.threads.by_key(key, self.host);
        if let Value::Enum(labelled) = value
            && let Some(label) = labelled.labels().first()
        {
            self.threads.rename(thread, label.as_bytes(), false);
        }
        Some(thread)
    }

    /// Gives the thread that the event ran in, if the fact tells. `recorded` is the one that the event records.
    pub fn apply(&mut self, fact: &Fact, recorded: Option<ThreadId>) -> Option<ThreadId> {
        let event = self.event;
        match fact {
            Fact::Switch { from, to, numbering } => {
                let from = from.as_ref().and_then(|from| self.named_thread(from, *numbering));
                let to = self.named_thread(to, *numbering)?;
                let leaving = from.or_else(|| self.cpus.get(self.cpu?).running.thread());
                self.switch(from, Some(to));
                return leaving.or(Some(to));
            }
            Fact::SwitchOut { from, numbering } => {
                let from = self.named_thread(from, *numbering);
                self.switch(from, None);
                return from;
            }
            Fact::Fork { child, inner, parent } => {
                let thread = self.fork(child, inner.as_ref(), recorded)?;
                let parent = self.threads.find(&Key::Kernel(self.host, number(parent, event)?))?;
                let name = self.threads.get(parent).name.clone().filter(|_| self.threads.get(thread).name.is_none())?;
                self.threads.rename(thread, name.as_bytes(), true);
            }
            Fact::Exec { tid, old_tid, file } => {
                self.exec(kernel_id(tid, event)?, number(old_tid, event), file.as_ref())
            }
            Fact::Exit(tid) => {
                let thread = self.threads.find(&Key::Kernel(self.host, tid.slot(event)))?;
                self.threads.advance(thread, Stage::Exiting);
            }
            Fact::Free(tid) => {
                // This comes late, and a new thread may have the id by then.
                let thread = self.threads.find(&Key::Kernel(self.host, tid.slot(event)))?;
                if self.threads.get(thread).stage == Stage::Exiting {
                    self.threads.end(thread);
                }
            }
            Fact::Describe { thread, inner } => {
                let thread = self.named_thread(thread, Numbering::Kernel)?;
                let inner = inner.as_ref()?;
                let is_outermost = number(&inner.level, event) == Some(0);
                // A dump lists a thread's namespaces from the deepest on.
                let has_deeper = self.threads.get(thread).inner.as_ref().map(|ids| Some(ids.tid));
                if has_deeper.is_none_or(|tid| tid == self.threads.get(thread).tid && !is_outermost) {
                    self.threads.set_inner_ids(thread, self.inner_ids(inner)?);
                }
            }
        }
        None
    }

    fn switch(&mut self, from: Option<ThreadId>, to: Option<ThreadId>) {
        let Some(cpu) = self.cpu else { return };
        match (self.cpus.get(cpu).running, from) {
            (Running::Unknown { since }, Some(from)) => self.identify(cpu, from, since),
            (Running::Switched(thread), Some(from)) if thread != from => {
                self.changes.push(Change::Contradicted { cpu, thread, leaving: from });
            }
            // Some kernels say so again when the thread stays.
            (Running::Switched(thread), None) if Some(thread) == to => return,
            _ => {}
        }
        self.cpus.set(cpu, to.map_or(Running::Nobody, Running::Switched));
        if let Some(to) = to {
            self.threads.advance(to, Stage::Running);
        }
        self.changes.push(Change::Switched { cpu, from, to });
    }

    /// Gives the child.
    fn fork(
        &mut self,
        child: &ThreadFields,
        inner: Option<&InnerFields>,
        recorded: Option<ThreadId>,
    ) -> Option<ThreadId> {
        let tid = child.id.value(self.event, &ThreadFacts::UNKNOWN)?.as_u64()?;
        let pid = number(&child.pid, self.event);
        // Two events may tell of one fork, so a thread that has not run yet is the new one already.
        let earlier = self.threads.find(&Key::Kernel(self.host, tid));
        if let Some(earlier) = earlier.filter(|&earlier| self.threads.get(earlier).stage != Stage::Mentioned) {
            self.threads.end(earlier);
        }
        let thread = self.named_thread(child, Numbering::Kernel)?;
        let Some(mut ids) = inner.and_then(|inner| self.inner_ids(inner)) else { return Some(thread) };
        ids.pid = if pid == Some(tid) {
            Some(ids.tid)
        } else {
            let parent = recorded.unwrap_or_else(|| self.running_thread());
            self.threads.get(parent).inner.as_ref().and_then(|parent| parent.pid)
        };
        self.threads.set_inner_ids(thread, ids);
        Some(thread)
    }

    fn exec(&mut self, tid: u64, old_tid: Option<u64>, file: Option<&Locator>) {
        // The kernel keeps so much of a name.
        const NAME_BYTES: usize = 15;
        let former = old_tid.filter(|&old_tid| old_tid != tid);
        if let Some(thread) = former.and_then(|old_tid| self.threads.find(&Key::Kernel(self.host, old_tid))) {
            self.threads.renumber(thread, tid);
        }
        let thread = self.kernel_thread(tid, Some(tid));
        if let Some(Value::Text(path)) = file.map(|file| file.value(self.event)) {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            self.threads.rename(thread, &name[..name.len().min(NAME_BYTES)], true);
        }
        self.changes.push(Change::Executed(thread));
    }

    /// The thread that these fields speak of, which gets the name that they give it.
    fn named_thread(&mut self, fields: &ThreadFields, numbering: Numbering) -> Option<ThreadId> {
        let event = self.event;
        let thread = if numbering == Numbering::Private {
            self.private_thread(&fields.id, event.pid())?
        } else {
            let tid = match &fields.id {
                Access::Field { locator, .. } => kernel_id(locator, event)?,
                _ => return None,
            };
            self.kernel_thread(tid, fields.pid.as_ref().and_then(|pid| kernel_id(pid, event)))
        };
        match &fields.name {
            Some(Access::Field { locator, rest }) if rest.is_empty() && matches!(locator.ty, Type::Text { .. }) => {
                self.rename(thread, locator, true);
            }
            Some(other) => {
                if let Some(name) = other.value(event, &ThreadFacts::UNKNOWN) {
                    self.threads.rename(thread, name.to_string().as_bytes(), true);
                }
            }
            None => {}
        }
        Some(thread)
    }

    /// Gives a thread the name in a field, if that is a text.
    #[inline]
    pub fn rename(&mut self, thread: ThreadId, field: &Locator, is_from_kernel: bool) {
        let Type::Text { padded, .. } = field.ty else { return };
        let bytes = field.slots(self.event).bytes();
        prefetch_next_names(bytes);
        if !self.threads.get(thread).is_surely_named(bytes) {
            self.threads.rename(thread, field.slots(self.event).text(padded), is_from_kernel);
        }
    }

    fn inner_ids(&self, fields: &InnerFields) -> Option<InnerIds> {
        let tid = match fields.tid.value(self.event) {
            Value::Array(all) => all.last()?,
            only => only,
        };
        let namespace = number(&fields.namespace, self.event);
        Some(InnerIds { tid: tid.as_u64()?, pid: number(&fields.pid, self.event), namespace })
    }

    fn is_known_by(&self, thread: ThreadId, ids: InnerIds) -> bool {
        let about = self.threads.get(thread);
        // Outside a container, the look-up by ids has to teach the thread its process first.
        let is_settled = about.tid != Some(ids.tid) || ids.pid.is_none() || self.threads.facts(thread).pid.is_some();
        about.stage != Stage::Ended && about.inner.is_some() && is_settled && self.threads.can_have(thread, ids)
    }

    fn identify(&mut self, cpu: CpuId, thread: ThreadId, since: Nanos) {
        if let Some(stand_in) = self.threads.find(&self.stand_in_key(cpu)) {
            self.changes.push(Change::Identified { stand_in, thread, since });
        }
    }

    fn stand_in(&mut self, cpu: CpuId) -> ThreadId {
        self.threads.stand_in(self.stand_in_key(cpu), self.host, self.cpus.get(cpu).number)
    }

    fn stand_in_key(&self, cpu: CpuId) -> Key {
        Key::StandIn(self.cpus.get(cpu).source, cpu.0)
    }
}

/// Names are all that the model reads of a stream's bytes, which another core has in its cache. The next switch is
/// mostly within a few cache lines.
#[inline(always)]
fn prefetch_next_names(name: &[u8]) {
    for offset in [-128, -64, 0, 64, 128, 192, 256] {
        prefetch_after(name.as_ptr().wrapping_offset(offset));
    }
}
