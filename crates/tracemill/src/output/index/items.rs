//! Turns the results of the analyses into items.

use foldhash::HashSet;
use tracemill_core::{Event, Nanos, Note, Result, StreamId, TimeRange};

use super::item::{Arrow, Item, Lane, RowId, RowOwner, Time, What, time};
use super::marks::{Mark, Marks};
use super::seating::Seating;
use super::sketch::Sketch;
use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Delivery, Ending, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint, ThreadState};
use crate::analysis::system::{Setup, ThreadId};
use crate::analysis::tracks::TrackId;

/// With more, a sketch has none.
const MAX_SKETCHED_ARROWS: usize = 10_000;

/// An output whose tokens are lanes. It keeps only what is selected.
pub struct Recorder {
    pub items: Vec<Item>,
    /// If there is one, it takes the items.
    pub sketch: Option<Sketch>,
    /// `None` if they are not wanted.
    pub arrows: Option<Vec<Arrow>>,
    marks: Marks,
    /// Beside a kernel's trace, the rows that have spans from another.
    pub rows_of_programs: HashSet<RowId>,
    /// Of the events since this was last reset.
    pub times: TimeRange,
    /// What began with a lower id, or at this time or before, is late.
    pub first_span: u64,
    pub boundary: Time,
    has_had_event: bool,
    has_kernel: bool,
    seating: Seating,
}

/// The range of no events.
pub const NO_TIMES: TimeRange = TimeRange { begin: Nanos::MAX, end: Nanos::MIN };

impl Recorder {
    pub fn new(setup: &Setup, wants_arrows: bool) -> Self {
        Self {
            items: Vec::new(),
            sketch: None,
            arrows: wants_arrows.then(Vec::new),
            marks: Marks::new(&setup.opened.notes),
            rows_of_programs: HashSet::default(),
            times: NO_TIMES,
            first_span: 0,
            boundary: Time::MIN,
            has_had_event: false,
            has_kernel: setup.source_ids().any(|source| setup.is_kernel(source)),
            seating: Seating::default(),
        }
    }

    pub fn marks(&self, scene: &Scene) -> Vec<Mark> {
        self.marks.all(|stream| {
            let source = scene.system.setup.opened.stream(stream).source;
            scene.tables.extents[source.index()].map_or(Time::MAX, |extent| time(extent.end))
        })
    }

    #[inline(always)]
    fn add_point(&mut self, row: RowId, lane: Lane, at: Nanos, what: What) {
        let at = time(at);
        self.items.push(Item { start: at, end: at, row, lane, ending: Ending::Ended, is_late: false, what });
    }

    fn add_arrow(&mut self, sender: ThreadId, from: Nanos, receiver: ThreadId, to: Nanos) {
        if let Some(arrows) = &mut self.arrows {
            let [from_row, to_row] = [sender, receiver].map(RowId::of_thread);
            arrows.push(Arrow { from_row, from: time(from), to_row, to: time(to) });
        }
    }
}

/// What a span is drawn as. Its token is its lane.
#[inline(always)]
pub fn item_of(span: &Closed<'_>, scene: &Scene) -> Item {
    let lane = Seating::lane(span.begun);
    let Begun { name, thread, start, .. } = *span.begun;
    let row = RowId::of_track(span.seat.track, scene);
    let what = match row.owner() {
        RowOwner::Thread(_) => What::Span(name),
        RowOwner::Track(_) => match scene.names().kind(name) {
            SpanKind::Cpu => What::Slice(name, thread),
            SpanKind::Idle => What::Idle(name),
            _ => What::Span(name),
        },
    };
    Item { start: time(start), end: time(span.end()), row, lane, ending: span.ending, is_late: false, what }
}

/// Whether a stint is one of a true thread, is selected, and says anything.
#[inline(always)]
pub fn is_shown(stint: &Stint, scene: &Scene) -> bool {
    stint.is_picked
        && stint.state != ThreadState::Unstarted
        && !scene.threads().get(stint.thread).is_idle_task()
        && (!scene.has_window()
            || scene.window(stint.source).overlaps(TimeRange { begin: stint.start, end: stint.end }))
}

impl Results for Recorder {
    fn wants_moments(&self) -> bool {
        true
    }

    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        self.seating.open(scene, begun, seat, None, event)
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        self.seating.close(scene, span, event);
        if !span.is_selected {
            return;
        }
        let item = Item { is_late: span.begun.id < self.first_span, ..item_of(span, scene) };
        if self.has_kernel && !scene.system.setup.is_kernel(span.begun.source) {
            self.rows_of_programs.insert(item.row);
        }
        self.items.push(item);
    }

    fn lift(&mut self, scene: &Scene, begun: &Begun, from: Point) {
        self.seating.lift(scene, begun, from);
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        self.seating.settle(scene, begun, seat, time)
    }

    #[inline(always)]
    fn moment(&mut self, scene: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        self.add_point(RowId::of_track(track, scene), Lane::INSTANTS, event.time(), What::Instant(name));
    }

    fn counter(&mut self, scene: &Scene, at: Point, _: NameId, value: f64) {
        self.add_point(RowId::of_track(at.track, scene), Lane::COUNTER, at.time, What::Value(value.to_bits()));
    }

    fn flow(&mut self, scene: &Scene, from: Point, to: Point, _: NameId) {
        if let Some(arrows) = &mut self.arrows {
            let [from_row, to_row] = [from, to].map(|point| RowId::of_track(point.track, scene));
            arrows.push(Arrow { from_row, from: time(from.time), to_row, to: time(to.time) });
        }
    }

    #[inline(always)]
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        let Schedule::Ended(stint) = what else { return };
        if !is_shown(stint, scene) {
            return;
        }
        self.items.push(Item {
            start: time(stint.start),
            end: time(stint.end),
            row: RowId::of_thread(stint.thread),
            lane: Lane::STATES,
            ending: Ending::Ended,
            is_late: time(stint.start) <= self.boundary,
            what: What::State(stint.state),
        });
        if let Some(wakeup) = stint.wakeup.filter(|_| stint.state == ThreadState::Runnable)
            && let Some(waker) = wakeup.waker.thread()
        {
            self.add_arrow(waker, wakeup.time, stint.thread, stint.end);
        }
    }

    fn delivery(&mut self, _: &Scene, message: &Delivery) {
        if let Some(publication) = message.publication
            && let Some(publisher) = publication.thread
        {
            self.add_arrow(publisher, publication.time, message.subscriber, message.time);
        }
    }

    fn gap(&mut self, _: &Scene, stream: StreamId, note: &Note, last: Nanos) {
        self.marks.gap(stream, note, self.has_had_event.then_some(time(last)));
    }

    #[inline(always)]
    fn after_event(&mut self, _: &mut Scene, _: ThreadId, event: Event<'_>) {
        self.has_had_event = true;
        self.times.begin = self.times.begin.min(event.time());
        self.times.end = self.times.end.max(event.time());
        self.marks.event(event.batch().stream_id, time(event.time()));
    }

    fn save(&self) -> Result<Vec<u8>> {
        self.seating.save()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.seating.restore(saved)
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(sketch) = &mut self.sketch {
            sketch.add(self.items.drain(..));
            self.arrows.take_if(|arrows| arrows.len() > MAX_SKETCHED_ARROWS);
        }
        Ok(())
    }
}
