//! From spans to slices.
//!
//! A slice begins as soon as its span does, unless that is before the time range: whether such a span is selected shows
//! only when it reaches the range. Until then it waits. On each track the waiting spans are the innermost selected ones,
//! and all are written before anything within or after them is.

use std::path::Path;

use foldhash::HashMap;
use tracemill_core::{
    Event, EventClass, Locator, Nanos, Note, NoteKind, Omissions, OwnedEvent, PerClass, Result, Scope, Shown, StreamId,
    Type,
};

use super::encoding::{Encoding, Row, Slice};
use super::spool::Spool;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Ending, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::TrackId;
use crate::output::print::out::Out;

/// The tokens: whether a span's end is to be written when it closes.
const HALVES: u32 = 0;
const WHOLE: u32 = 1;
/// So much output is handed to the spool at a time.
const PIECE_BYTES: usize = 512 << 10;

pub struct Slicer<E> {
    encoding: E,
    out: Out,
    file: Spool,
    /// For each track and row, the ends of the whole spans that are open.
    ends: Vec<Vec<Vec<Nanos>>>,
    /// For a class whose fields may say nothing: the one field that is then false or empty.
    details: PerClass<Option<Locator>>,
    /// Outermost first.
    waiting: HashMap<TrackId, Vec<Waiting>>,
    /// The waiting spans that have left their seat, innermost first.
    lifted: Vec<Waiting>,
    /// Loss and damage that has no time of its own, and is shown at the next event.
    gaps: Vec<Gap>,
    /// Whether there is something to do after the next event: it is the first, or follows a gap.
    awaits_event: bool,
    first_time: Option<Nanos>,
    flows: u64,
}

struct Waiting {
    id: u64,
    name: NameId,
    start: Nanos,
    event: Option<OwnedEvent>,
}

struct Gap {
    text: String,
    /// Its own, if it has one.
    time: Option<Nanos>,
    /// That of the event before it.
    after: Nanos,
    window: tracemill_core::TimeRange,
}

impl<E: Encoding> Slicer<E> {
    pub fn new(encoding: E, path: &Path) -> Self {
        Self {
            encoding,
            out: Out::default(),
            file: Spool::new(path),
            ends: Vec::new(),
            details: PerClass::default(),
            waiting: HashMap::default(),
            lifted: Vec::new(),
            gaps: Vec::new(),
            awaits_event: true,
            first_time: None,
            flows: 0,
        }
    }

    pub fn finish(mut self, scene: &Scene) -> Result<Omissions> {
        self.show_gaps(None);
        let mut omissions = Omissions::default();
        self.encoding.finish(&mut self.out, scene, &mut omissions);
        self.file.take(&mut self.out)?;
        self.file.finish().map(|()| omissions)
    }

    #[inline(always)]
    fn put(&mut self, scene: &Scene, track: TrackId, time: Nanos, slice: Slice<'_>) {
        self.encoding.slice(&mut self.out, scene, Row { track, index: 0 }, time, slice);
    }

    #[cold]
    fn catch_up(&mut self, time: Nanos) {
        if self.first_time.is_none() {
            self.first_time = Some(time);
            self.encoding.start_at(time);
        }
        self.show_gaps(Some(time));
        self.awaits_event = false;
    }

    fn show_gaps(&mut self, next_event: Option<Nanos>) {
        for Gap { text, time, after, window } in self.gaps.drain(..) {
            let time = time.or(next_event).unwrap_or(after);
            if window.contains(time) {
                self.encoding.gap(&mut self.out, time, &text);
            }
        }
    }

    /// Opens a selected span in a job with a time range. Returns whether it waits.
    #[inline(never)]
    fn may_wait(&mut self, scene: &Scene, begun: &Begun, track: TrackId, event: Option<Event<'_>>) -> bool {
        let waits = begun.start < scene.window(begun.source).begin;
        if waits {
            let event = event.map(OwnedEvent::new);
            self.waiting.entry(track).or_default().push(Waiting {
                id: begun.id,
                name: begun.name,
                start: begun.start,
                event,
            });
        } else {
            self.write_waiting(scene, track);
        }
        waits
    }

    #[inline(never)]
    fn write_waiting(&mut self, scene: &Scene, track: TrackId) {
        for Waiting { name, start, event, .. } in self.waiting.remove(&track).into_iter().flatten() {
            self.put(scene, track, start, Slice::Begin(name, event.as_ref().map(OwnedEvent::get)));
        }
    }

    fn take_waiting(&mut self, track: TrackId, id: u64) -> Option<Waiting> {
        self.waiting.get_mut(&track)?.pop_if(|waiting| waiting.id == id)
    }

    /// The event, if its fields say more than its name does. Most of a call graph's do not, and would double its size.
    #[inline(always)]
    fn telling<'a>(&mut self, event: Event<'a>) -> Option<Event<'a>> {
        let detail = |class: &EventClass| match class.layout.members(Scope::Payload) {
            [name, other] if name.shown == Shown::AsName => {
                let may_be_blank = matches!(&other.ty, Type::Bool)
                    || matches!(&other.ty, Type::Array(array) if array.length.is_none());
                class.layout.locate(Scope::Payload, &[&other.name]).filter(|_| may_be_blank)
            }
            _ => None,
        };
        self.details.get(event, detail).as_ref().is_none_or(|detail| detail.slot(event) != 0).then_some(event)
    }

    /// The first row of a track on which a whole span nests.
    fn row(&mut self, track: TrackId, start: Nanos, end: Nanos) -> Row {
        if self.ends.len() <= track.index() {
            self.ends.resize_with(track.index() + 1, Vec::new);
        }
        let rows = &mut self.ends[track.index()];
        let nests = |ends: &mut Vec<Nanos>| {
            while ends.pop_if(|open| *open <= start).is_some() {}
            ends.last().is_none_or(|&open| end <= open)
        };
        let index = rows.iter_mut().position(nests).unwrap_or_else(|| {
            rows.push(Vec::new());
            rows.len() - 1
        });
        rows[index].push(end);
        Row { track, index: index as u32 }
    }
}

impl<E: Encoding> Results for Slicer<E> {
    #[inline(always)]
    fn wants_moments(&self) -> bool {
        true
    }

    #[inline(always)]
    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        duration: Option<u64>,
        event: Option<Event<'_>>,
    ) -> u32 {
        if self.awaits_event {
            self.catch_up(begun.start);
        }
        if let Some(duration) = duration {
            if begun.is_picked {
                let row = self.row(seat.track, begun.start, begun.start + Nanos::from(duration));
                self.encoding.slice(
                    &mut self.out,
                    scene,
                    row,
                    begun.start,
                    Slice::Whole { name: begun.name, duration, event },
                );
            }
            return WHOLE;
        }
        if begun.is_picked {
            let event = event.and_then(|event| self.telling(event));
            if !(scene.has_window() && self.may_wait(scene, &{ *begun }, seat.track, event)) {
                self.put(scene, seat.track, begun.start, Slice::Begin(begun.name, event));
            }
        }
        HALVES
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let track = span.seat.track;
        if span.begun.token == WHOLE || !span.begun.is_picked {
            return;
        }
        if scene.has_window() {
            if !span.is_selected && self.take_waiting(track, span.begun.id).is_some() {
                return;
            }
            self.write_waiting(scene, track);
        }
        let slice = match span.ending {
            Ending::Ended => Slice::End(event.and_then(|event| self.telling(event))),
            Ending::Unwound => Slice::Marked("unwound"),
            _ => Slice::Marked("unmatched"),
        };
        self.put(scene, track, span.end(), slice);
    }

    fn lift(&mut self, scene: &Scene, begun: &Begun, from: Point) {
        if begun.token == WHOLE || !begun.is_picked {
            return;
        }
        if from.time < scene.window(begun.source).begin
            && let Some(waiting) = self.take_waiting(from.track, begun.id)
        {
            return self.lifted.push(waiting);
        }
        self.write_waiting(scene, from.track);
        self.put(scene, from.track, from.time.max(begun.start), Slice::End(None));
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        if let Some(mut waiting) = self.lifted.pop_if(|waiting| waiting.id == begun.id) {
            let outer = self.waiting.entry(seat.track).or_default();
            waiting.start = outer.last().map_or(waiting.start, |parent| parent.start.max(waiting.start));
            outer.push(waiting);
        } else if begun.token == HALVES && begun.is_picked {
            self.write_waiting(scene, seat.track);
            self.put(scene, seat.track, time.max(begun.start), Slice::Begin(begun.name, None));
        }
        begun.token
    }

    fn moment(&mut self, scene: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        if self.awaits_event {
            self.catch_up(event.time());
        }
        self.put(scene, track, event.time(), Slice::Moment(name, event));
    }

    fn counter(&mut self, scene: &Scene, at: Point, name: NameId, value: f64) {
        self.put(scene, at.track, at.time, Slice::Counter(name, value));
    }

    fn flow(&mut self, scene: &Scene, from: Point, to: Point, name: NameId) {
        self.flows += 1;
        self.put(scene, from.track, from.time, Slice::Flow { name, id: self.flows, is_start: true });
        self.put(scene, to.track, to.time, Slice::Flow { name, id: self.flows, is_start: false });
    }

    fn gap(&mut self, scene: &Scene, stream: StreamId, note: &Note, time: Nanos) {
        let stream = scene.system.setup.opened.stream(stream);
        let name = &stream.info().name;
        let text = match note.kind {
            NoteKind::Loss => format!("{} in {name}", note.reason),
            NoteKind::Damage => format!("damage in {name}: {}", note.reason),
            _ => return,
        };
        self.gaps.push(Gap { text, time: note.time, after: time, window: scene.window(stream.source) });
        self.awaits_event = true;
    }

    #[inline(always)]
    fn after_event(&mut self, _: &mut Scene, _: ThreadId, event: Event<'_>) {
        if self.awaits_event {
            self.catch_up(event.time());
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.out.len() >= PIECE_BYTES { self.file.take(&mut self.out) } else { Ok(()) }
    }
}
