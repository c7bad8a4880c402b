//! The figures of a range: its table with histograms, its flame graph and its threads' times.

mod bars;
mod flame;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use tracemill_core::text::counted;
use tracemill_core::{Event, Nanos, Note, Result, StreamId};

use self::bars::Bars;
use super::answer::{name, span_place};
use super::rows::row_name;
use crate::analysis::dense::grown;
use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Delivery, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, ThreadState};
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::TrackId;
use crate::output::account::{AccountOptions, Ledger, Summary};
use crate::output::index::item::RowId;
use crate::output::index::items::{is_shown, item_of};
use crate::output::short_names::ShortNames;
use crate::output::slab::Slab;
use crate::output::stacks::Tree;

/// The table has so many rows of each kind that programs mark, and of each other kind.
const MAX_PROGRAMS_ROWS: usize = 400;
const MAX_SYSTEMS_ROWS: usize = 150;
const MAX_THREADS: usize = 500;
const STATES: [ThreadState; 4] =
    [ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked, ThreadState::Unknown];

/// An output that also feeds another, whose tokens are lanes.
pub struct Figures<T> {
    pub timeline: T,
    pub sums: Sums,
    tokens: Slab<Tokens>,
}

pub struct Sums {
    ledger: Ledger,
    tree: Tree,
    bars: Bars,
    /// By thread, its time in each of [`STATES`].
    threads: Vec<[u64; 4]>,
}

#[derive(Clone, Copy, Default)]
struct Tokens {
    lane: u32,
    node: u32,
}

impl<T> Figures<T> {
    pub fn new(timeline: T) -> Self {
        let sums =
            Sums { ledger: Ledger::new(None, 0), tree: Tree::new(false), bars: Bars::default(), threads: Vec::new() };
        Self { timeline, sums, tokens: Slab::default() }
    }

    /// A span as the timeline knows it, and as the tree does.
    #[inline(always)]
    fn known_as(&self, begun: &Begun) -> (Begun, Begun) {
        let Tokens { lane, node } = self.tokens.get(begun.token).copied().unwrap_or_default();
        (Begun { token: lane, ..*begun }, Begun { token: node, ..*begun })
    }
}

impl Sums {
    /// With the rows that it names.
    pub fn into_json(self, scene: &Scene) -> (Value, HashSet<RowId>) {
        let [mut of_table, mut of_flame, mut of_threads]: [Vec<String>; 3] = Default::default();
        let mut named = HashSet::default();
        let flame = flame::json(&self.tree, scene, &mut of_flame);
        let threads = threads_json(&self.threads, scene, &mut named, &mut of_threads);
        let summary = Summary::beside(self.ledger, scene, &AccountOptions::default());
        let table = table_json(&summary, self.bars, scene, &mut named, &mut of_table);
        let limits = json!({"table": of_table, "flame": of_flame, "threads": of_threads});
        (json!({"table": table, "flame": flame, "threads": threads, "limits": limits}), named)
    }
}

fn table_json(
    summary: &Summary,
    bars: Bars,
    scene: &Scene,
    named: &mut HashSet<RowId>,
    limits: &mut Vec<String>,
) -> Value {
    let mut rows = Vec::new();
    for &kind in SpanKind::ALL {
        let most = if kind.is_of_programs() { MAX_PROGRAMS_ROWS } else { MAX_SYSTEMS_ROWS };
        let mut own = summary.rows(Some(kind));
        rows.extend(own.by_ref().take(most));
        if own.next().is_some() {
            limits.push(format!("Of the kind {kind}, the table has the {most} names with the most time."));
        }
    }
    let mut short_names = ShortNames::default();
    for row in &rows {
        short_names.add(row.kind, &row.name);
    }
    let names = scene.names();
    let histograms: HashMap<_, _> =
        bars.by_name().into_iter().map(|(id, own)| ((names.kind(id), names.text(id)), own)).collect();
    let mut table = Vec::new();
    for row in &rows {
        let Some(histogram) = histograms.get(&(row.kind, row.name.as_str())) else { continue };
        let bars = histogram.bars(row.min, row.max);
        named.extend(bars.iter().filter_map(|bar| Some(bar.slowest?.row)));
        let mut line = json!({"name": name(&short_names.of(row.kind, &row.name)), "kind": row.kind.as_str()});
        for (key, number) in row.numbers() {
            line[key] = number.into();
        }
        let place = |bar: &bars::Bar| bar.slowest.map(|item| span_place(&item, scene));
        line["slowest"] = bars.last().and_then(place).into();
        let bars =
            bars.iter().map(|bar| json!({"low": bar.low, "high": bar.high, "count": bar.count, "slowest": place(bar)}));
        line["bars"] = bars.collect();
        table.push(line);
    }
    table.into()
}

fn threads_json(times: &[[u64; 4]], scene: &Scene, named: &mut HashSet<RowId>, limits: &mut Vec<String>) -> Value {
    let mut threads: Vec<_> = scene.threads().ids().zip(times).filter(|(_, own)| **own != [0; 4]).collect();
    threads.sort_by_key(|(_, own)| std::cmp::Reverse(**own));
    if threads.len() > MAX_THREADS {
        limits.push(format!(
            "Of {}, the {MAX_THREADS} that ran most are listed.",
            counted(threads.len() as u64, "thread")
        ));
        threads.truncate(MAX_THREADS);
    }
    named.extend(threads.iter().map(|&(thread, _)| RowId::of_thread(thread)));
    let line = |(thread, own): (ThreadId, &[u64; 4])| {
        let row = RowId::of_thread(thread);
        let mut line = json!({"row": row.0, "name": row_name(row, scene)});
        for (state, &time) in STATES.iter().zip(own) {
            line[state.as_str()] = time.into();
        }
        line
    };
    threads.into_iter().map(line).collect()
}

impl<T: Results> Results for Figures<T> {
    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.timeline.restore(saved)
    }

    fn wants_moments(&self) -> bool {
        self.timeline.wants_moments()
    }

    #[inline(always)]
    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        whole: Option<u64>,
        event: Option<Event<'_>>,
    ) -> u32 {
        let parent = seat.parent.map(|parent| self.known_as(parent).1);
        let node = self.sums.tree.open(scene, begun, Seat { parent: parent.as_ref(), ..seat }, whole, event);
        let lane = self.timeline.open(scene, begun, seat, whole, event);
        let (token, tokens) = self.tokens.take(Tokens::default);
        *tokens = Tokens { lane, node };
        token
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let (in_lane, in_tree) = self.known_as(span.begun);
        self.tokens.give_back(span.begun.token);
        let in_lane = Closed { begun: &in_lane, ..*span };
        self.timeline.close(scene, &in_lane, event);
        self.sums.tree.close(scene, &Closed { begun: &in_tree, ..*span }, event);
        self.sums.ledger.close(scene, span, event);
        if span.counts() {
            self.sums.bars.add(span.begun.name, span.duration, || item_of(&in_lane, scene));
        }
    }

    fn lift(&mut self, scene: &Scene, begun: &Begun, from: Point) {
        self.timeline.lift(scene, &self.known_as(begun).0, from);
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        let parent = seat.parent.map(|parent| self.known_as(parent).1);
        let node = self.sums.tree.settle(scene, begun, Seat { parent: parent.as_ref(), ..seat }, time);
        let lane = self.timeline.settle(scene, &self.known_as(begun).0, seat, time);
        if let Some(tokens) = self.tokens.get_mut(begun.token) {
            *tokens = Tokens { lane, node };
        }
        begun.token
    }

    #[inline(always)]
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        self.timeline.schedule(scene, what);
        if let Schedule::Ended(stint) = what
            && is_shown(stint, scene)
            && let Some(state) = STATES.iter().position(|&state| state == stint.state)
        {
            let time = &mut grown(&mut self.sums.threads, stint.thread.index())[state];
            *time = time.saturating_add(scene.inside(stint.source, stint.start, stint.end));
        }
    }

    #[inline(always)]
    fn moment(&mut self, scene: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        self.timeline.moment(scene, track, name, event);
    }

    fn flow(&mut self, scene: &Scene, from: Point, to: Point, name: NameId) {
        self.timeline.flow(scene, from, to, name);
    }

    fn counter(&mut self, scene: &Scene, at: Point, name: NameId, value: f64) {
        self.timeline.counter(scene, at, name, value);
    }

    fn delivery(&mut self, scene: &Scene, message: &Delivery) {
        self.timeline.delivery(scene, message);
    }

    fn gap(&mut self, scene: &Scene, stream: StreamId, note: &Note, time: Nanos) {
        self.timeline.gap(scene, stream, note, time);
    }

    #[inline(always)]
    fn after_event(&mut self, scene: &mut Scene, thread: ThreadId, event: Event<'_>) {
        self.timeline.after_event(scene, thread, event);
    }

    fn flush(&mut self) -> Result<()> {
        self.timeline.flush()?;
        self.sums.ledger.flush()
    }
}
