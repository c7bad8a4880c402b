//! One thread's state, CPU and channels.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use tracemill_core::{SourceId, StreamId};

use super::channels::{Channel, Shown, shown};

/// The numbers are Paraver's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Unknown = 0,
    Running = 1,
    Paused = 2,
    Dead = 3,
    /// It is about to pause, and another may have its CPU already.
    Cooling = 4,
    /// It is about to go on.
    Warming = 5,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub source: SourceId,
    /// That of its first event.
    pub stream: StreamId,
    pub host: String,
    pub pid: u64,
    pub tid: u64,
    /// Places among the topology's looms, and among the machine's processes.
    pub(super) loom: usize,
    pub(super) process: usize,
    pub application: Option<i64>,
    pub rank: Option<i64>,
    pub state: State,
    /// A place among the topology's CPUs.
    pub cpu: Option<usize>,
    /// By channel.
    pub(super) stacks: Vec<Vec<i64>>,
    /// The tasks that it has begun, of all models, outermost first.
    pub(super) bodies: Vec<Body>,
    /// Whether its metadata or some of its events are missing. What then looks like a breach need not be one.
    pub(super) is_incomplete: bool,
    /// Whether it is known to have no further event.
    pub(super) is_silent: bool,
}

/// One run of a task. A parallel task has several at once.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Body {
    pub model: usize,
    pub task: u32,
    /// 0 unless the task is parallel.
    pub id: u32,
    pub label: i64,
    pub is_paused: bool,
}

impl State {
    pub const ALL: [Self; 6] = [Self::Unknown, Self::Running, Self::Paused, Self::Dead, Self::Cooling, Self::Warming];

    #[inline]
    pub fn shows(self, shown: Shown) -> bool {
        match shown {
            Shown::Always => true,
            Shown::WhileActive => matches!(self, Self::Running | Self::Cooling | Self::Warming),
            Shown::WhileRunning => self == Self::Running,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "not started",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Dead => "done",
            Self::Cooling => "cooling",
            Self::Warming => "warming",
        }
    }
}

impl Thread {
    /// Outermost first, whether it is shown or not.
    #[inline]
    pub fn stack(&self, channel: Channel) -> &[i64] {
        self.stacks.get(usize::from(channel)).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn value(&self, channel: Channel) -> i64 {
        self.stack(channel).last().copied().unwrap_or(0)
    }

    /// The value, or 0 while the thread's state hides it.
    #[inline]
    pub fn shown_value(&self, channel: Channel) -> i64 {
        if self.state.shows(shown(channel)) { self.value(channel) } else { 0 }
    }

    /// Those that have a value.
    pub fn channels(&self) -> impl Iterator<Item = Channel> {
        (0..).zip(&self.stacks).filter(|(_, stack)| !stack.is_empty()).map(|(channel, _)| channel)
    }
}

impl Display for Thread {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} of process {} on {:.100}", self.tid, self.pid, self.host)
    }
}
