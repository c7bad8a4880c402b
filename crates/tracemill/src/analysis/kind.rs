//! The kinds of span.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tracemill_core::Error;

/// What a span stands for. Spans of different kinds may cover the same time, so their durations do not add up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SpanKind {
    /// What a program marked with events of its own, such as a request.
    #[default]
    Region,
    /// A function's call.
    Call,
    /// A ROS 2 callback.
    Callback,
    /// A task of a runtime, or an async span from its creation to its closing.
    Task,
    /// An ovni mark, or a span of ftrace's `trace_marker`.
    Mark,
    /// A system call.
    Syscall,
    /// An interrupt, a softirq or a timer's handler.
    Interrupt,
    /// A state of a thread.
    State,
    /// The time for which a thread had a CPU.
    Cpu,
    /// The time for which a CPU had nothing to run.
    Idle,
    /// A request to a block device, from its issue to its completion.
    Disk,
    /// A time for which a thread was within an async span.
    Poll,
}

impl SpanKind {
    /// Every kind, in the order of their declaration, which is that in which tables list them.
    pub const ALL: &[Self] = &[
        Self::Region,
        Self::Call,
        Self::Callback,
        Self::Task,
        Self::Mark,
        Self::Syscall,
        Self::Interrupt,
        Self::State,
        Self::Cpu,
        Self::Idle,
        Self::Disk,
        Self::Poll,
    ];

    /// Whether programs mark such spans, and not the system that they run on.
    pub(crate) fn is_of_programs(self) -> bool {
        matches!(self, Self::Region | Self::Call | Self::Callback | Self::Task | Self::Mark)
    }

    /// The kind as `--kind`, JSON and tables spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Region => "region",
            Self::Call => "call",
            Self::Callback => "callback",
            Self::Task => "task",
            Self::Poll => "poll",
            Self::Mark => "mark",
            Self::Syscall => "syscall",
            Self::Interrupt => "interrupt",
            Self::State => "state",
            Self::Cpu => "cpu",
            Self::Idle => "idle",
            Self::Disk => "disk",
        }
    }
}

impl Display for SpanKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for SpanKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == text).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|kind| kind.as_str()).collect();
            Error::usage(format_args!("`{text}` is no kind of span"))
                .advise(format_args!("The kinds are {}.", known.join(", ")))
        })
    }
}
