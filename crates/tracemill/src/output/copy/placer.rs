//! Tells a writer where each event belongs, in a format whose spans can only nest on numbered threads.
//!
//! An event stays one event, so it can be half of one span at most, and a span with no end of its own gets none. Each
//! span that a reader of the copy may therefore see otherwise is counted.

use foldhash::HashSet;
use tracemill_core::{Error, Event, Kind, Nanos, Note, NoteKind, Omissions, Placement, Result, Sink, StreamId};

use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Ending, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};

pub struct Placer {
    pub sink: Box<dyn Sink>,
    pub omissions: Omissions,
    /// Of the event at hand.
    half: Option<WrittenHalf>,
    /// By [`TrackId`].
    owners: Vec<Owner>,
    /// The ids of the open spans whose beginning is not written as one.
    unwritten: HashSet<u64>,
    /// How many spans have left their seats and not yet taken new ones.
    lifted: u64,
    failure: Option<Error>,
}

struct WrittenHalf {
    kind: Kind,
    track: TrackId,
    name: NameId,
}

/// The ids under which a track is written. They may be learnt late, and differ between a container's events and the
/// kernel's, so they are held from a span's beginning to its end.
#[derive(Clone, Default)]
struct Owner {
    pid: Option<u64>,
    open_spans: usize,
    is_held: bool,
}

/// Passes a note of loss on to a writer.
pub fn tell(sink: &mut dyn Sink, stream: StreamId, note: &Note) -> Result<()> {
    match note.kind {
        NoteKind::Loss => return sink.loss(stream, note),
        NoteKind::LossEnd => sink.loss_end(stream),
        _ => {}
    }
    Ok(())
}

impl Placer {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self {
            sink,
            omissions: Omissions::default(),
            half: None,
            owners: Vec::new(),
            unwritten: HashSet::default(),
            lifted: 0,
            failure: None,
        }
    }

    fn owner(&mut self, track: TrackId) -> &mut Owner {
        self.owners.resize(self.owners.len().max(track.index() + 1), Owner::default());
        &mut self.owners[track.index()]
    }

    fn held_pid(&mut self, track: TrackId, present: Option<u64>) -> Option<u64> {
        if track == TrackId::NONE {
            return present;
        }
        let owner = self.owner(track);
        if !owner.is_held {
            owner.pid = present;
        }
        owner.is_held = owner.open_spans > 0;
        owner.pid
    }

    /// Counts what the copy changes of a span whose beginning is written.
    fn count_changes(&mut self, span: &Closed<'_>, event: Option<Event<'_>>) {
        let has_calls_only = self.sink.has_calls_only();
        match span.ending {
            Ending::Ended | Ending::Open => {}
            Ending::Unwound if has_calls_only => {}
            Ending::Unwound => self.omissions.add("calls with no exit of their own, as after an exception", 1),
            _ => self.omissions.add("that some spans cannot be measured, so the copy may give them durations", 1),
        }
        if has_calls_only && event.is_some() {
            self.omissions.add("the durations of spans that outlive the one they begin in", self.lifted);
        }
        if span.counts() && span.seat.track != TrackId(span.begun.token) {
            self.omissions
                .add("the thread and the children of spans that begin before a switch tells whose they are", 1);
        }
    }

    fn keep_failure(&mut self, written: Result<()>) {
        self.failure = self.failure.take().or(written.err());
    }
}

impl Results for Placer {
    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        duration: Option<u64>,
        _: Option<Event<'_>>,
    ) -> u32 {
        if self.half.is_some() || matches!(scene.names().kind(begun.name), SpanKind::Cpu | SpanKind::Idle) {
            self.unwritten.insert(begun.id);
        } else if duration.is_none() {
            self.half = Some(WrittenHalf { kind: Kind::Begin, track: seat.track, name: begun.name });
        }
        self.owner(seat.track).open_spans += 1;
        // A span may move to another thread's track, and must end where it began.
        seat.track.0
    }

    fn close(&mut self, _: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let track = TrackId(span.begun.token);
        self.owner(track).open_spans -= 1;
        if self.unwritten.remove(&span.begun.id) || (event.is_some() && self.half.is_some()) {
            let what = "spans that begin with the event that ends another, such as a CPU's slices";
            return self.omissions.add(what, span.counts().into());
        }
        self.count_changes(span, event);
        if event.is_some() {
            self.half = Some(WrittenHalf { kind: Kind::End, track, name: span.begun.name });
        }
    }

    fn lift(&mut self, _: &Scene, _: &Begun, _: Point) {
        self.lifted += 1;
    }

    fn settle(&mut self, _: &Scene, begun: &Begun, _: Seat<'_>, _: Nanos) -> u32 {
        self.lifted -= 1;
        begun.token
    }

    fn gap(&mut self, _: &Scene, stream: StreamId, note: &Note, _: Nanos) {
        let told = tell(&mut *self.sink, stream, note);
        self.keep_failure(told);
    }

    fn after_event(&mut self, scene: &mut Scene, thread: ThreadId, event: Event<'_>) {
        let half = self.half.take();
        let own_track = || scene.tables.tracks.id(Track::Thread(thread)).unwrap_or(TrackId::NONE);
        let track = half.as_ref().map(|half| half.track).unwrap_or_else(own_track);
        let facts = scene.threads().facts(thread);
        let is_call_stack = track == scene.tables.tracks.of_thread(thread);
        let is_threads = is_call_stack || scene.track(track).thread().is_some();
        let placement = Placement {
            track: track.0,
            pid: self.held_pid(track, event.pid().or(facts.pid).filter(|_| is_threads)),
            tid: event.tid().or(facts.tid).filter(|_| is_call_stack),
            half: half.map(|half| (half.kind, scene.names().text(half.name))),
        };
        let written = self.sink.placed(event, &placement);
        self.keep_failure(written);
    }

    fn flush(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
