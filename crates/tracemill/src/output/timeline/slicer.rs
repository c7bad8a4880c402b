//! From spans to slices.
//!
//! A slice begins as soon as its span does, unless that is before the time range: whether such a span is selected shows
//! only when it reaches the range. Until then it waits, and it is written before anything within it is.
//!
//! A slice ends on the track where it began, and slices must nest. If a span ends within which others are still drawn,
//! and it is not measured, its slice goes on until theirs end. If it is measured, they are cut there, and marked.

use std::path::Path;

use tracemill_core::{
    Event, EventClass, Locator, Nanos, Note, NoteKind, Omissions, OwnedEvent, PerClass, Result, Scope, Shown, StreamId,
    Type,
};

use super::encoding::{Encoding, Row, Slice};
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Ending, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::Schedule;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::TrackId;
use crate::output::print::out::Out;
use crate::output::spool::Spool;

/// The token of a span with no end to write. Any other is the track on which the span is drawn.
const NO_END: u32 = u32::MAX;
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
    /// By track, the selected spans that are open, outermost first. Those that wait are the innermost.
    open: Vec<Vec<OpenSlice>>,
    /// Loss and damage that has no time of its own, and is shown at the next event.
    gaps: Vec<Gap>,
    /// Whether there is something to do after the next event: it is the first, or follows a gap.
    awaits_event: bool,
    first_time: Option<Nanos>,
    flows: u64,
}

struct OpenSlice {
    id: u64,
    name: NameId,
    /// How many slices of spans that are not measured end with it.
    further_ends: u32,
    unwritten: Option<Box<Beginning>>,
}

struct Beginning {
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
            open: Vec::new(),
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

    /// In a job with a time range: the beginning of a selected span, if it has to wait.
    #[inline(never)]
    fn hold_back(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        track: TrackId,
        event: Option<Event<'_>>,
    ) -> Option<Box<Beginning>> {
        if begun.start < scene.window(begun.source).begin {
            return Some(Box::new(Beginning { start: begun.start, event: event.map(OwnedEvent::new) }));
        }
        self.write_beginnings(scene, track);
        None
    }

    fn write_beginnings(&mut self, scene: &Scene, track: TrackId) {
        let open = &mut self.open[track.index()];
        let waiting = open.iter().rev().take_while(|slice| slice.unwritten.is_some()).count();
        let first = open.len() - waiting;
        for slice in &mut open[first..] {
            if let Some(beginning) = slice.unwritten.take() {
                let begin = Slice::Begin(slice.name, beginning.event.as_ref().map(OwnedEvent::get));
                self.encoding.slice(&mut self.out, scene, Row { track, index: 0 }, beginning.start, begin);
            }
        }
    }

    /// Ends the slice of a span in all cases but the usual one.
    #[inline(never)]
    fn end_slice(&mut self, scene: &Scene, span: &Closed<'_>, end: Slice<'_>) {
        let track = TrackId(span.begun.token);
        let open = &mut self.open[track.index()];
        let Some(depth) = open.iter().rposition(|slice| slice.id == span.begun.id) else { return };
        if !span.is_selected && open[depth].unwritten.is_some() {
            open.remove(depth);
            return;
        }
        self.write_beginnings(scene, track);

        let open = &mut self.open[track.index()];
        let own = open.remove(depth);
        if let Some(inner) = open.get_mut(depth).filter(|_| !span.ending.is_measured()) {
            inner.further_ends += own.further_ends + 1;
            return;
        }
        let mut cut = open.split_off(depth);
        for slice in cut.iter_mut().rev() {
            self.put_end(scene, track, span.end(), Slice::Marked("continues"), std::mem::take(&mut slice.further_ends));
        }
        self.put_end(scene, track, span.end(), end, own.further_ends);
        for slice in &cut {
            self.put(scene, track, span.end(), Slice::Begin(slice.name, None));
        }
        self.open[track.index()].extend(cut);
    }

    fn put_end(&mut self, scene: &Scene, track: TrackId, time: Nanos, end: Slice<'_>, further_ends: u32) {
        self.put(scene, track, time, end);
        for _ in 0..further_ends {
            self.put(scene, track, time, Slice::Marked("unmatched"));
        }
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
            return NO_END;
        }
        if !begun.is_picked {
            return NO_END;
        }
        let track = seat.track;
        if self.open.len() <= track.index() {
            self.open.resize_with(track.index() + 1, Vec::new);
        }
        let event = event.and_then(|event| self.telling(event));
        let unwritten = if scene.has_window() { self.hold_back(scene, &{ *begun }, track, event) } else { None };
        if unwritten.is_none() {
            self.put(scene, track, begun.start, Slice::Begin(begun.name, event));
        }
        self.open[track.index()].push(OpenSlice { id: begun.id, name: begun.name, further_ends: 0, unwritten });
        track.0
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        if span.begun.token == NO_END {
            return;
        }
        let track = TrackId(span.begun.token);
        let end = match span.ending {
            Ending::Ended => Slice::End(event.and_then(|event| self.telling(event))),
            Ending::Unwound => Slice::Marked("unwound"),
            _ => Slice::Marked("unmatched"),
        };
        let is_usual =
            |last: &mut OpenSlice| last.id == span.begun.id && last.further_ends == 0 && last.unwritten.is_none();
        match self.open[track.index()].pop_if(is_usual) {
            Some(_) => self.put(scene, track, span.end(), end),
            None => self.end_slice(scene, &Closed { ..*span }, end),
        }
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

    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        self.encoding.schedule(&mut self.out, scene, what);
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
