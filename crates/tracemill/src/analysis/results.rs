//! What analyses give, and the trait through which an output takes it.

use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Nanos, Note, Result, SourceId, StreamId};

use super::names::NameId;
use super::scene::Scene;
use super::schedule::Schedule;
use super::system::ThreadId;
use super::tracks::TrackId;

/// How a span ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// With its own end.
    Ended,
    /// It is a call with no exit of its own, as after an exception, and counts until its caller's exit.
    Unwound,
    /// It is still open where its trace ends. This and the following are not measured.
    Open,
    /// Its thread ended first, or another span took its key.
    Unended,
    /// Events are missing within it.
    AcrossGap,
    /// Later events show that its end is missing.
    Contradicted,
    /// Too many spans were open.
    OverLimit,
}

/// What is known of a span when it begins.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Begun {
    pub start: Nanos,
    pub id: u64,
    pub name: NameId,
    /// The thread that began it, as far as was known then; for a CPU's slice, the thread that runs.
    pub thread: ThreadId,
    pub source: SourceId,
    /// The output's own note on it.
    pub token: u32,
    /// Whether its beginning is selected. One that begins before the time range must still reach it.
    pub is_picked: bool,
}

/// Where an open span is.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub track: TrackId,
    /// The innermost span that encloses it.
    pub parent: Option<&'a Begun>,
    /// How many do.
    pub depth: usize,
}

/// A span that has ended.
pub struct Closed<'a> {
    pub begun: &'a Begun,
    pub seat: Seat<'a>,
    pub ending: Ending,
    /// For one that is not measured, until that became clear.
    pub duration: u64,
    /// The part of the duration that is in the time range.
    pub inside: u64,
    /// The part of that which no child covers.
    pub own: u64,
    pub is_selected: bool,
}

/// A moment on a track.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub track: TrackId,
    pub time: Nanos,
}

/// A selected callback begins, with a message of a ROS 2 topic.
pub struct Delivery {
    pub topic: NameId,
    pub time: Nanos,
    pub subscriber: ThreadId,
    pub node: Option<NameId>,
    /// `None` if the trace does not have it.
    pub publication: Option<Publication>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Publication {
    pub time: Nanos,
    /// Neither is known if the time is only the one that the message carries.
    pub thread: Option<ThreadId>,
    pub node: Option<NameId>,
}

/// A selected event that has a call stack.
pub struct Sample<'a> {
    pub track: TrackId,
    /// Innermost first.
    pub frames: &'a [NameId],
    pub weight: u64,
}

/// An output of analyses. It is told of every span, selected or not, since those enclose others. On each track, calls
/// nest: `close` and `lift` are always of the span that was opened or settled last.
pub trait Results {
    /// Whether it takes the selected events that are no part of a selected span.
    fn wants_moments(&self) -> bool {
        false
    }

    /// Gives the span's token. `duration` is known of a whole span. There is no event for a state, or for a span that
    /// was open at the checkpoint from which the job started.
    fn open(
        &mut self,
        _scene: &Scene,
        _begun: &Begun,
        _seat: Seat<'_>,
        _duration: Option<u64>,
        _event: Option<Event<'_>>,
    ) -> u32 {
        0
    }

    /// With the event that ends the span, if it has one of its own.
    fn close(&mut self, _scene: &Scene, _span: &Closed<'_>, _event: Option<Event<'_>>) {}

    /// An open span leaves its seat, because it outlives its parent or turns out to be another thread's.
    fn lift(&mut self, _scene: &Scene, _begun: &Begun, _from: Point) {}

    /// A lifted span takes its new seat at this time. Gives its new token.
    fn settle(&mut self, _scene: &Scene, begun: &Begun, _seat: Seat<'_>, _time: Nanos) -> u32 {
        begun.token
    }

    fn moment(&mut self, _scene: &Scene, _track: TrackId, _name: NameId, _event: Event<'_>) {}

    /// A value of the series that has this name, which holds from this time on.
    fn counter(&mut self, _scene: &Scene, _at: Point, _name: NameId, _value: f64) {}

    /// Something at one point led to something at another.
    fn flow(&mut self, _scene: &Scene, _from: Point, _to: Point, _name: NameId) {}

    /// It is told of all threads, selected or not, since those wake and hold up others.
    #[inline(always)]
    fn schedule(&mut self, _scene: &Scene, _what: Schedule<'_>) {}

    fn delivery(&mut self, _scene: &Scene, _message: &Delivery) {}

    fn sample(&mut self, _scene: &Scene, _sample: &Sample<'_>) {}

    /// Events may be missing here. `time` is that of the last event.
    fn gap(&mut self, _scene: &Scene, _stream: StreamId, _note: &Note, _time: Nanos) {}

    /// The analyses are done with an event.
    #[inline(always)]
    fn after_event(&mut self, _scene: &mut Scene, _thread: ThreadId, _event: Event<'_>) {}

    /// What a checkpoint keeps for it, beside the tokens of the open spans.
    fn save(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Comes before the open spans do. `saved` is from the output of the job that made the checkpoint.
    fn restore(&mut self, _saved: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Called every few thousand events, to write what has come and to say whether the job can go on.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Ending {
    /// Whether the span has a duration.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Ended | Self::Unwound)
    }
}

impl Closed<'_> {
    /// Whether it is selected and measured.
    #[inline(always)]
    pub fn counts(&self) -> bool {
        self.is_selected && self.ending.is_measured()
    }

    pub fn end(&self) -> Nanos {
        self.begun.start + Nanos::from(self.duration)
    }
}
