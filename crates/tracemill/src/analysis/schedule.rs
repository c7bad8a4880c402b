//! What the analysis of thread states gives.

use serde::{Deserialize, Serialize};
use tracemill_core::{Nanos, SourceId};

use super::names::{NameId, Names};
use super::subjects::CallSubject;
use super::system::{CpuId, ThreadId};

/// What a thread is doing, as far as the scheduler is concerned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ThreadState {
    /// It has a CPU, though interrupts may be served there meanwhile.
    Running,
    /// It waits for a CPU.
    Runnable,
    /// It waits to be woken.
    Blocked,
    /// The trace does not tell.
    #[default]
    Unknown,
    /// It does not exist yet.
    Unstarted,
}

/// What ended a wait.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Waker {
    #[default]
    Unknown,
    Thread(ThreadId),
    Timer,
    /// An interrupt in which a request to this disk completed.
    Disk(NameId),
    /// Any other interrupt, whose name may be known.
    Interrupt(Option<NameId>),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Wakeup {
    /// When the thread became runnable; until it has, when the waker began.
    pub time: Nanos,
    pub waker: Waker,
    /// Where the waker ran.
    pub cpu: Option<CpuId>,
}

/// Why a thread is blocked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wait {
    pub call: CallSubject,
    /// Linux's state `D`, which mostly means a disk.
    pub is_uninterruptible: bool,
}

/// A stretch of time that a thread has spent in one state. Each thread's follow on each other without a break.
#[derive(Debug, Clone, Copy)]
pub struct Stint {
    pub thread: ThreadId,
    pub source: SourceId,
    pub state: ThreadState,
    pub start: Nanos,
    pub end: Nanos,
    /// Where it runs, or in whose queue it waits.
    pub cpu: Option<CpuId>,
    pub wait: Wait,
    /// The wake-up that ends it; or for a wait for a CPU that ends with getting one, the wake-up that began the wait.
    pub wakeup: Option<Wakeup>,
    /// `None` if the thread or the trace ends.
    pub next: Option<ThreadState>,
    /// Whether it ends with its thread's leaving a CPU.
    pub ends_with_switch: bool,
    /// Whether the selection has picked its thread by now.
    pub is_picked: bool,
}

/// One thing that the scheduler does.
#[derive(Clone, Copy)]
pub enum Schedule<'a> {
    Ended(&'a Stint),
    /// One thread begins to wake another, whose wait will end with that.
    Waking {
        waker: ThreadId,
        woken: ThreadId,
        time: Nanos,
    },
    /// A CPU goes to a thread, after the stints that this ends. `to` is `None` if it is no longer known who has it.
    Switch {
        source: SourceId,
        cpu: CpuId,
        time: Nanos,
        from: Option<ThreadId>,
        to: Option<ThreadId>,
        left: Leaving,
    },
}

/// What becomes of the thread that leaves a CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Runnable,
    Blocked { is_uninterruptible: bool },
    Dead,
    Unknown,
}

impl ThreadState {
    /// The state as JSON and tables spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Blocked => "blocked",
            Self::Unknown => "unknown",
            Self::Unstarted => "unstarted",
        }
    }
}

impl Waker {
    pub fn thread(self) -> Option<ThreadId> {
        if let Self::Thread(thread) = self { Some(thread) } else { None }
    }

    /// For one that is no thread: `timer`, or the name of the disk or the interrupt.
    pub fn interrupt(self, names: &Names) -> Option<&str> {
        match self {
            Self::Unknown | Self::Thread(_) => None,
            Self::Timer => Some("timer"),
            Self::Disk(name) | Self::Interrupt(Some(name)) => Some(names.text(name)),
            Self::Interrupt(None) => Some("interrupt"),
        }
    }
}

impl Stint {
    /// If it ends with the thread's getting a CPU after a wake-up, the time since that.
    pub fn latency(&self) -> Option<u64> {
        let wakeup = self.wakeup.filter(|_| self.state == ThreadState::Runnable)?;
        Some((self.end - wakeup.time).max(0) as u64)
    }
}
