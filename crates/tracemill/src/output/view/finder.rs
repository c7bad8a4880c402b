//! Finds one item, and then all that the analyses knew when they gave it.

use std::cmp::Reverse;

use tracemill_core::{Event, Nanos, OwnedEvent, Result};

use super::session::Session;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Ending, Point, Results, Seat};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint};
use crate::analysis::subjects::Callback;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::TrackId;
use crate::output::index::item::{Item, Lane, RowId, Time, What, time};
use crate::output::index::items::item_of;
use crate::output::index::piece::Piece;
use crate::output::index::replay::Replay;
use crate::output::index::seating::Seating;
use crate::output::index::series::Visit;

/// So many chapters are replayed at most, to find an item among merged ones.
const MAX_REPLAYS: usize = 4;
/// Of the spans around it, the innermost so many.
const MAX_STACK: usize = 1000;

/// An item, and the chapter that gives it.
pub struct Located {
    pub item: Item,
    pub chapter: usize,
}

#[derive(Default)]
pub struct Found {
    /// Of a span.
    pub begun: Option<Begun>,
    pub self_time: u64,
    pub stack: Vec<Item>,
    pub callback: Callback,
    pub stint: Option<Stint>,
    pub begin_event: Option<Numbered>,
    pub end_event: Option<Numbered>,
}

/// An event, with its place in the trace.
pub struct Numbered {
    pub number: u64,
    pub thread: ThreadId,
    pub event: OwnedEvent,
}

struct Finder {
    sought: Item,
    found: Found,
    seating: Seating,
    /// The open spans of the item's row.
    open: Vec<Item>,
    /// The spans that begin as the item does, by their ids.
    beginnings: Vec<(u64, Callback, Numbered)>,
    next_number: u64,
}

/// The longest item within these times, which may be its own or rounded; or else the longest that overlaps them.
pub fn locate(
    session: &Session,
    study: &Study,
    (row, lane): (RowId, Lane),
    times: (Time, Time),
) -> Result<Option<Located>> {
    let (begin, end) = times;
    let rank = |start: Time, stop: Time| (begin <= start && stop <= end, stop.abs_diff(start), Reverse(start));
    let mut best: Option<Located> = None;
    let mut consider = |item: Item, chapter: u32| {
        if best.as_ref().is_none_or(|best| rank(item.start, item.end) > rank(best.item.start, best.item.end)) {
            best = Some(Located { item, chapter: chapter as usize });
        }
    };
    let mut merged = Vec::new();
    session.index.walk(
        row,
        lane,
        |node| if node.start <= end && node.end >= begin { Visit::Enter } else { Visit::Skip },
        |piece| {
            let Piece { start, end: stop, ending, what, chapter, .. } = piece;
            if piece.overlaps(begin, end) && piece.is_exact() {
                consider(Item { start, end: stop, row, lane, ending, is_late: false, what }, chapter);
            } else if piece.overlaps(begin, end) && merged.len() < MAX_REPLAYS && !merged.contains(&chapter) {
                merged.push(chapter);
            }
        },
    )?;
    merged.sort_unstable();
    for whole in session.replayed(&merged, study)? {
        for item in whole.items.iter().filter(|item| (item.row, item.lane) == (row, lane) && item.overlaps(begin, end))
        {
            consider(*item, whole.chapter);
        }
    }
    Ok(best)
}

pub fn find(session: &Session, study: &Study, located: &Located) -> Result<Found> {
    let replay = |chapter: usize| {
        let next_number = session.index.read().head.chapters.0[chapter].extent.first_event;
        let mut replay = Replay::new(&session.index, study, chapter, Finder::new(located.item, next_number))?;
        replay.finish_chapter(chapter).map(|()| replay.driver.results)
    };
    let Finder { mut found, mut beginnings, .. } = replay(located.chapter)?;
    let Some(Begun { id, .. }) = found.begun else { return Ok(found) };
    let first_chapter = session.index.read().head.chapters.with_span(id);
    if first_chapter != located.chapter {
        beginnings = replay(first_chapter)?.beginnings;
    }
    if let Some((_, callback, event)) = beginnings.into_iter().find(|(own, ..)| *own == id) {
        found.callback = callback;
        found.begin_event = Some(event);
    }
    Ok(found)
}

impl Finder {
    fn new(sought: Item, next_number: u64) -> Self {
        let (found, seating) = Default::default();
        Self { sought, found, seating, open: Vec::new(), beginnings: Vec::new(), next_number }
    }

    fn is_sought(&self, item: Item) -> bool {
        Item { is_late: self.sought.is_late, ..item } == self.sought
    }

    fn is_own(&self, track: TrackId, scene: &Scene) -> bool {
        RowId::of_track(track, scene) == self.sought.row
    }

    /// Its thread is told only afterwards.
    fn numbered(&self, event: Event<'_>) -> Numbered {
        Numbered { number: self.next_number, thread: ThreadId::UNTRACKED, event: OwnedEvent::new(event) }
    }

    fn push(&mut self, begun: &Begun, token: u32, track: TrackId, scene: &Scene) {
        if self.is_own(track, scene) {
            let start = time(begun.start);
            let lane = Seating::lane(&Begun { token, ..*begun });
            self.open.push(Item { start, end: start, lane, what: What::Span(begun.name), ..self.sought });
        }
    }
}

impl Results for Finder {
    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.seating.restore(saved)
    }

    fn wants_moments(&self) -> bool {
        self.sought.lane == Lane::INSTANTS
    }

    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        let token = self.seating.open(scene, begun, seat, None, event);
        self.push(begun, token, seat.track, scene);
        let is_alike = time(begun.start) == self.sought.start && Some(begun.name) == self.sought.what.name();
        if let Some(event) = event.filter(|_| is_alike) {
            let callback = scene.tables.subjects.callbacks.get(&begun.thread).copied().unwrap_or_default();
            self.beginnings.push((begun.id, callback, self.numbered(event)));
        }
        token
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        self.seating.close(scene, span, event);
        if !self.is_own(span.seat.track, scene) {
            return;
        }
        self.open.pop();
        if self.found.begun.is_none() && self.is_sought(item_of(span, scene)) {
            self.found = Found {
                begun: Some(*span.begun),
                self_time: span.own,
                stack: self.open[self.open.len().saturating_sub(MAX_STACK)..].to_vec(),
                end_event: event.map(|event| self.numbered(event)),
                ..Found::default()
            };
        }
    }

    fn lift(&mut self, scene: &Scene, begun: &Begun, from: Point) {
        self.seating.lift(scene, begun, from);
        if self.is_own(from.track, scene) {
            self.open.pop();
        }
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        let token = self.seating.settle(scene, begun, seat, time);
        self.push(begun, token, seat.track, scene);
        token
    }

    fn moment(&mut self, scene: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        let at = time(event.time());
        let row = RowId::of_track(track, scene);
        let what = What::Instant(name);
        let item = Item { start: at, end: at, row, lane: Lane::INSTANTS, ending: Ending::Ended, is_late: false, what };
        if self.found.begin_event.is_none() && self.is_sought(item) {
            self.found.begin_event = Some(self.numbered(event));
            self.found.stack = self.open[self.open.len().saturating_sub(MAX_STACK)..].to_vec();
        }
    }

    fn schedule(&mut self, _: &Scene, what: Schedule<'_>) {
        let Schedule::Ended(stint) = what else { return };
        let Item { start, end, row, what, .. } = self.sought;
        let own = (time(stint.start), time(stint.end), RowId::of_thread(stint.thread), What::State(stint.state));
        if own == (start, end, row, what) {
            self.found.stint = Some(*stint);
        }
    }

    fn after_event(&mut self, _: &mut Scene, thread: ThreadId, _: Event<'_>) {
        let beginnings = self.beginnings.iter_mut().rev().map(|(.., event)| event);
        let beginnings = beginnings.take_while(|event| event.number == self.next_number);
        for event in beginnings.chain(&mut self.found.begin_event).chain(&mut self.found.end_event) {
            if event.number == self.next_number {
                event.thread = thread;
            }
        }
        self.next_number += 1;
    }
}
