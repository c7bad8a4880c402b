//! What each thread is working on now: a system call and its file, or a callback of a ROS 2 node.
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

impl Subjects {
    pub fn call(&self, thread: ThreadId) -> CallSubject {
        self.calls.get(thread.index()).filter(|(_, gaps)| *gaps == self.gaps).map(|(call, _)| *call).unwrap_or_default()
    }

    #[inline(always)]
    pub fn set_call(&mut self, thread: ThreadId, call: CallSubject) {
        *grown(&mut self.calls, thread.index()) = (call, self.gaps);
    }

    /// After a gap, any thread may be in another call.
    pub fn forget_calls(&mut self) {
        self.gaps = self.gaps.wrapping_add(1);
    }
}
