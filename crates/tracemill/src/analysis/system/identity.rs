//! The fields in which an event records its own thread.

use tracemill_core::{Event, EventClass, Locator};

use crate::analysis::meaning::{Numbering, integer};
use crate::engine::field::{Access, FieldPath};

pub struct Identity {
    pub ids: Ids,
    pub host: Option<Locator>,
    pub cpu: Option<Locator>,
    /// The thread's name.
    pub name: Option<Locator>,
    /// What the trace calls its one process.
    pub process_name: Option<String>,
    pub is_of_kernel: bool,
}

pub enum Ids {
    /// It records no thread.
    None,
    Kernel {
        tid: Locator,
        pid: Option<Locator>,
        inner: Option<InnerContext>,
    },
    Inner(InnerContext),
    Private {
        id: Access,
        pid: Option<Locator>,
    },
}

pub struct InnerContext {
    pub tid: Locator,
    pub pid: Option<Locator>,
    pub namespace: Option<Locator>,
}

/// Fixed offsets: the CPU's in the shared slots, and the others in the event's own.
#[derive(Clone, Copy)]
pub struct KernelIds {
    pub cpu: usize,
    pub tid: usize,
    pub pid: Option<usize>,
}

impl Identity {
    pub fn new(class: &EventClass, numbering: Numbering, thread_field: Option<&FieldPath>) -> Self {
        let layout = &class.layout;
        Self {
            ids: Ids::new(class, numbering, thread_field),
            is_of_kernel: numbering == Numbering::Kernel,
            host: layout.keys.host.clone(),
            cpu: layout.keys.cpu.clone().or_else(|| integer(class, &["perf_cpu"])),
            name: layout.context(&["procname"]),
            process_name: class.trace.env_text("process_name").filter(|name| !name.is_empty()).map(String::from),
        }
    }

    /// `None` if there is more to it than these.
    pub fn kernel_ids(&self) -> Option<KernelIds> {
        let Self { ids: Ids::Kernel { tid, pid, inner: None }, host: None, name: None, process_name: None, .. } = self
        else {
            return None;
        };
        let own = |field: &Locator| field.fixed_offset().filter(|_| !field.shared);
        let pid = if let Some(pid) = pid { Some(own(pid)?) } else { None };
        Some(KernelIds { cpu: self.cpu.as_ref().filter(|cpu| cpu.shared)?.fixed_offset()?, tid: own(tid)?, pid })
    }

    /// Whether a run of a stream's events shares its thread, so that the stream is one thread's and not a CPU's.
    pub fn is_shared(&self) -> bool {
        match &self.ids {
            Ids::Inner(InnerContext { tid, .. }) | Ids::Private { id: Access::Field { locator: tid, .. }, .. } => {
                tid.shared
            }
            _ => false,
        }
    }
}

impl Ids {
    fn new(class: &EventClass, numbering: Numbering, thread_field: Option<&FieldPath>) -> Self {
        let layout = &class.layout;
        let context = |name: &str| layout.context(&[name]).filter(Locator::is_integer);
        let private =
            |locator| Self::Private { id: Access::Field { locator, rest: Vec::new() }, pid: layout.keys.pid.clone() };
        if let Some(id) = thread_field.and_then(|path| Access::new(path, class)) {
            return Self::Private { id, pid: layout.keys.pid.clone() };
        }
        if let Some(tid) = integer(class, &["perf_tid"]).filter(|_| numbering != Numbering::Private) {
            return Self::Kernel { tid, pid: integer(class, &["perf_pid"]), inner: None };
        }
        let inner = |tid| InnerContext { tid, pid: layout.keys.pid.clone(), namespace: context("pid_ns") };
        match (context("tid"), context("vtid")) {
            (Some(tid), Some(vtid)) => {
                let inner = InnerContext { pid: context("vpid"), ..inner(vtid) };
                Self::Kernel { tid, pid: context("pid"), inner: Some(inner) }
            }
            (Some(tid), None) if numbering == Numbering::Kernel => {
                Self::Kernel { tid, pid: context("pid"), inner: None }
            }
            (Some(tid), None) | (None, Some(tid)) if numbering == Numbering::Private => private(tid),
            (Some(tid), None) | (None, Some(tid)) => Self::Inner(inner(tid)),
            // The first is ROCm's, and is the kernel's id. The second is an address.
            (None, None) => match (context("thread_id"), context("pthread_id")) {
                (Some(tid), _) => Self::Inner(inner(tid)),
                (None, Some(address)) => private(address),
                (None, None) => Self::None,
            },
        }
    }
}

/// An id of the kernel's. perf has -1 for a task that has already lost its own.
pub fn kernel_id(field: &Locator, event: Event<'_>) -> Option<u64> {
    Some(field.slot(event)).filter(|&id| id as u32 != u32::MAX)
}

#[inline(always)]
pub fn number(field: &Option<Locator>, event: Event<'_>) -> Option<u64> {
    field.as_ref().map(|field| field.slot(event))
}
