//! What each thread is working on now: a system call and its file, or a callback of a ROS 2 node; and where ovni
//! has placed it.
//!
//! Analyses write it before spans begin and threads block, so that outputs can read it then.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::dense::grown;
use super::names::NameId;
use super::system::ThreadId;

#[derive(Default, Serialize, Deserialize)]
pub struct Subjects {
    /// By thread, with the number of gaps before it was set.
    calls: Vec<(CallSubject, u32)>,
    gaps: u32,
    pub callbacks: HashMap<ThreadId, Callback>,
    /// By thread.
    placements: Vec<Option<Placement>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Placement {
    pub cpu: RunsOn,
    pub rank: Option<i64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum RunsOn {
    /// It is not running.
    Nothing,
    /// It is pinned to no one CPU.
    Virtual,
    Cpu(u64),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallSubject {
    pub syscall: Option<NameId>,
    pub file: Option<NameId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callback {
    /// Tells it from the others of its process.
    pub handle: u64,
    pub node: Option<NameId>,
    pub topic: Option<NameId>,
    pub service: Option<NameId>,
    /// Of a timer, in nanoseconds.
    pub period: Option<u64>,
}

impl RunsOn {
    pub fn number(self) -> Option<u64> {
        if let Self::Cpu(number) = self { Some(number) } else { None }
    }
}

impl Subjects {
    pub fn call(&self, thread: ThreadId) -> CallSubject {
        self.calls.get(thread.index()).filter(|(_, gaps)| *gaps == self.gaps).map(|(call, _)| *call).unwrap_or_default()
    }

    #[inline(always)]
    pub fn set_call(&mut self, thread: ThreadId, call: CallSubject) {
        *grown(&mut self.calls, thread.index()) = (call, self.gaps);
    }

    pub fn placement(&self, thread: ThreadId) -> Option<Placement> {
        *self.placements.get(thread.index())?
    }

    pub fn place(&mut self, thread: ThreadId, placement: Placement) {
        *grown(&mut self.placements, thread.index()) = Some(placement);
    }

    /// After a gap, any thread may be in another call.
    pub fn forget_calls(&mut self) {
        self.gaps = self.gaps.wrapping_add(1);
    }
}
