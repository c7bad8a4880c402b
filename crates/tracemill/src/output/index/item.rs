//! What a timeline draws, and where.

use serde::{Deserialize, Serialize};
use tracemill_core::Nanos;

use crate::analysis::names::NameId;
use crate::analysis::results::Ending;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::ThreadState;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};

/// Nanoseconds from the clock's origin. Times more than 292 years from it are taken for the nearest that fits.
pub type Time = i64;

/// A thread with its states, instants and call stack; or any other track.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub u32);

pub enum RowOwner {
    Thread(ThreadId),
    Track(TrackId),
}

/// A line within a row. From 0 on they have spans, the outermost first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane(pub i16);

/// A span, a stint, an instant or a counter's value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Item {
    pub start: Time,
    pub end: Time,
    pub row: RowId,
    pub lane: Lane,
    pub ending: Ending,
    /// Whether it began before its chapter. Replaying the chapter in which it began does not tell how it ends.
    pub is_late: bool,
    pub what: What,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum What {
    Span(NameId),
    /// The time for which this thread had a CPU.
    Slice(NameId, ThreadId),
    Idle(NameId),
    Instant(NameId),
    State(ThreadState),
    /// The bits of a float.
    Value(u64),
}

/// A wake-up, or a message.
#[derive(Debug, Clone, Copy)]
pub struct Arrow {
    pub from_row: RowId,
    pub from: Time,
    pub to_row: RowId,
    pub to: Time,
}

#[inline(always)]
pub fn time(nanos: Nanos) -> Time {
    Time::try_from(nanos).unwrap_or(if nanos < 0 { Time::MIN } else { Time::MAX })
}

impl RowId {
    #[inline(always)]
    pub fn of_thread(thread: ThreadId) -> Self {
        Self((thread.index() as u32) << 1)
    }

    #[inline]
    pub fn of_track(track: TrackId, scene: &Scene) -> Self {
        match scene.track(track) {
            Track::Thread(thread) => Self::of_thread(thread),
            _ => Self(track.0 << 1 | 1),
        }
    }

    pub fn owner(self) -> RowOwner {
        match self.0 & 1 {
            0 => RowOwner::Thread(ThreadId::from_index(self.0 >> 1)),
            _ => RowOwner::Track(TrackId(self.0 >> 1)),
        }
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Lane {
    pub const STATES: Self = Self(-3);
    pub const COUNTER: Self = Self(-2);
    pub const INSTANTS: Self = Self(-1);
    /// It also has all deeper spans.
    pub const DEEPEST: Self = Self(999);

    /// Its place among a row's lanes. One that there cannot be is past the end of any list.
    #[inline(always)]
    pub fn index(self) -> usize {
        (isize::from(self.0) - isize::from(Self::STATES.0)) as usize
    }

    pub fn from_index(index: usize) -> Self {
        Self(index as i16 + Self::STATES.0)
    }
}

impl Item {
    pub fn overlaps(&self, begin: Time, end: Time) -> bool {
        self.start <= end && self.end >= begin
    }
}

impl What {
    /// Whether its time counts as work.
    #[inline(always)]
    pub fn is_busy(self) -> bool {
        !matches!(self, Self::Idle(_) | Self::State(ThreadState::Blocked | ThreadState::Unknown))
    }

    pub fn name(self) -> Option<NameId> {
        match self {
            Self::Span(name) | Self::Slice(name, _) | Self::Idle(name) | Self::Instant(name) => Some(name),
            Self::State(_) | Self::Value(_) => None,
        }
    }
}
