//! One HTML page that works offline, and whose size is bounded whatever the trace's.

mod timeline;

use std::path::Path;

use foldhash::HashMap;
use serde_json::{Value, json};
use tracemill_core::text::{counted, printable, seconds};
use tracemill_core::{Appender, Event, Nanos, Note, NoteKind, Result};

use self::timeline::{MAX_DEPTH, MAX_TRACKS, Piece, Timeline};
use super::account::{AccountOptions, Ledger, Row, Summary};
use super::stacks::{Stacks, Tree};
use super::text_table;
use crate::analysis::findings::Problem;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Results, Seat};
use crate::analysis::run::{Analysed, Study, Verdict};
use crate::analysis::scene::Scene;
use crate::analysis::spans::SpanOptions;
use crate::analysis::tracks::TrackId;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Job, Needs};
use crate::engine::trace::Trace;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

const MAX_ROWS: usize = 400;
const MAX_NAMES: usize = 2000;
const MAX_FRAMES: usize = 6000;
const MAX_NOTES: usize = 200;
const MAX_TEXT: usize = 200;

/// The outputs that the page is made of.
struct Parts {
    ledger: Ledger,
    tree: Tree,
    timeline: Timeline,
}

/// The page's names, which it refers to by index.
#[derive(Default)]
struct Texts {
    list: Vec<String>,
    places: HashMap<String, usize>,
    overflowed: bool,
}

impl Trace {
    /// Writes a page with a summary, loss and damage, the event rate, a timeline, a flame graph and a table of spans.
    /// With `force`, it replaces a file that exists.
    pub fn report(&self, output: impl AsRef<Path>, options: &SpanOptions, force: bool) -> Result<Outcome> {
        self.publish(output.as_ref(), force, |draft| {
            let (data, outcome) = self.report_data(options)?;
            // In a script element only `<` could end the data or start a comment.
            let data = data.to_string().replace('<', "\\u003c");
            let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data);
            Appender(draft.into()).append(page.as_bytes()).map(|()| outcome)
        })
    }

    fn report_data(&self, options: &SpanOptions) -> Result<(Value, Outcome)> {
        let account = AccountOptions::default();
        let parts =
            Parts { ledger: Ledger::new(None, account.slowest), tree: Tree::new(false), timeline: Timeline::default() };
        let study = Study::new(self, options)?;
        let (Analysed { results: Parts { ledger, tree, timeline }, scene }, mut verdict) = study.run(parts)?;
        study.explain_emptiness(&mut verdict)?;
        let Verdict { census, outcome } = verdict;
        let stats = self.stats_of(Job::new(&self.quiet(), Needs::NOTHING), 1000)?;
        let pieces = timeline.tracks.values().flatten().flatten().map(|piece| (piece.start, piece.end));
        let (begin, end) =
            pieces.chain(stats.time_range()).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();

        let mut texts = Texts::default();
        let stacks = Stacks::new(&[(&tree, &scene)], Outcome::default());
        let rows = Summary::beside(ledger, &scene, &account);
        let table: Value = rows.rows(None).take(MAX_ROWS).map(|row| row_data(&row, begin, &mut texts)).collect();
        let (flame, pruned) = flame_data(&stacks, &mut texts);
        let tracks = tracks_data(&timeline, &scene, begin, &mut texts);
        let mut events: Vec<_> = stats.names.iter().collect();
        events.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let mut notes: Vec<_> = outcome.notes.iter().collect();
        notes.sort_by_key(|note| (note.kind != NoteKind::Damage, note.kind != NoteKind::Loss));
        let merged = [
            (
                timeline.grain > 0,
                format!(
                    "On the timeline, neighbours that together last under {} are one piece, named after the longest.",
                    text_table::duration(timeline.grain.into())
                ),
            ),
            (
                timeline.hidden > 0,
                format!(
                    "The timeline leaves out {} past its first {MAX_TRACKS} tracks or {MAX_DEPTH} levels.",
                    counted(timeline.hidden, "item")
                ),
            ),
            (
                pruned > 0,
                format!("The flame graph counts its {} in their callers.", counted(pruned as u64, "narrowest frame")),
            ),
            (
                rows.len() > MAX_ROWS,
                format!("The table has the {MAX_ROWS} of {} with the most time.", counted(rows.len() as u64, "name")),
            ),
            (texts.overflowed, format!("Names past the first {MAX_NAMES} are shown as “(other)”.")),
            (
                notes.len() > MAX_NOTES,
                format!("Only the first {MAX_NOTES} findings are listed; “tracemill check --json” has more."),
            ),
        ];
        let note = |note: &&Note| {
            let lines: Vec<_> = note.to_string().lines().map(short).collect();
            let at = note.time.map(|time| (time - begin) as f64);
            json!({"kind": format!("{:?}", note.kind), "text": lines, "at": at})
        };
        let mut formats: Vec<_> = self.opened.sources.iter().map(|source| source.info.format).collect();
        formats.dedup();
        let data = json!({
            "title": short(&self.opened.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")),
            "formats": formats,
            "streams": self.opened.streams.len(),
            "origin": begin.to_string(),
            "start": seconds(begin),
            "length": (end - begin) as f64,
            "events": outcome.events,
            "spans": census.spans,
            "unmatched": census.total(Problem::Unended) + census.total(Problem::Unbegun),
            "lost": [outcome.lost_events, outcome.lost_packets, outcome.gaps],
            "notes": notes.iter().take(MAX_NOTES).map(note).collect::<Value>(),
            "merged": merged.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text).collect::<Value>(),
            "interval": stats.times.width as f64,
            "rate": stats.times.intervals().map(|(start, count)| json!([(start - begin) as f64, count])).collect::<Value>(),
            "top": events.iter().take(12).map(|(name, count)| json!([short(name), count])).collect::<Value>(),
            "tracks": tracks,
            "flame": flame,
            "table": table,
            "names": texts.list,
        });
        Ok((data, outcome))
    }
}

/// A span's token is the tree's, since a ledger without groups needs none.
impl Results for Parts {
    fn wants_moments(&self) -> bool {
        true
    }

    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        duration: Option<u64>,
        event: Option<Event<'_>>,
    ) -> u32 {
        self.tree.open(scene, begun, seat, duration, event)
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        self.tree.close(scene, span, event);
        self.ledger.close(scene, span, event);
        if span.counts() {
            let start = span.begun.start.max(scene.window(span.begun.source).begin);
            self.timeline.add(span.seat.track, span.seat.depth + 1, start, span.inside, span.begun.name);
        }
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        self.tree.settle(scene, begun, seat, time)
    }

    fn moment(&mut self, _: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        if let Some(time) = event.ts() {
            self.timeline.add(track, 0, time, 0, name);
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.ledger.flush()
    }
}

impl Texts {
    fn place(&mut self, text: &str) -> usize {
        let is_spare = self.list.len() >= MAX_NAMES && !self.places.contains_key(text);
        self.overflowed |= is_spare;
        let text = if is_spare { "(other)" } else { text };
        self.places.get(text).copied().unwrap_or_else(|| {
            self.list.push(short(text));
            *self.places.entry(text.into()).or_insert(self.list.len() - 1)
        })
    }
}

fn short(text: &str) -> String {
    let text = printable(text);
    text.char_indices().nth(MAX_TEXT).map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

/// A row, with the counts of its durations in 24 equal steps of their logarithm.
fn row_data(row: &Row, begin: Nanos, texts: &mut Texts) -> Value {
    let mut bars = [0; 24];
    let log = |nanos: u64| (nanos as f64).ln_1p();
    for (duration, count) in row.durations.counts() {
        let share = (log(duration) - log(row.min)) / (log(row.max) - log(row.min)).max(1e-9);
        bars[((share * 24.0) as usize).min(23)] += count;
    }
    let mut data = row.json();
    data["slowest"] =
        row.slowest.first().map(|(_, start, thread)| json!([(start - begin) as f64, short(thread)])).into();
    data["name"] = texts.place(&row.name).into();
    data["bars"] = json!(bars);
    data
}

/// Frames in pre-order, each as its depth, name and total time; and how many were too narrow to keep.
fn flame_data(stacks: &Stacks, texts: &mut Texts) -> (Value, usize) {
    let root = (0, "all", 0);
    let calls =
        stacks.calls.iter().map(|call| (usize::from(call.depth), stacks.names[call.name as usize].as_str(), call.own));
    let calls: Vec<_> = [root].into_iter().chain(calls).collect();
    // From the last, so that at each depth there is the sum of the calls whose caller is still to come.
    let mut totals = vec![0; calls.len()];
    let mut sums = Vec::<u64>::new();
    for (total, &(depth, _, own)) in totals.iter_mut().zip(&calls).rev() {
        sums.resize(depth + 2, 0);
        *total = own.saturating_add(sums.pop().unwrap_or(0));
        sums[depth] = sums[depth].saturating_add(*total);
    }
    let mut sorted = totals.clone();
    sorted.sort_unstable_by(|a, b| b.cmp(a));
    let least = sorted.get(MAX_FRAMES).copied().unwrap_or(0);
    let shown = calls.iter().zip(&totals).filter(|&(call, &total)| call.0 == 0 || total > least);
    let frames: Vec<_> = shown.map(|(&(depth, name, _), total)| json!([depth, texts.place(name), total])).collect();
    let pruned = totals.iter().filter(|&&total| total > 0).count().saturating_sub(frames.len());
    (frames.into(), pruned)
}

/// Each row is a flat list: a piece's start from the one before, its duration, its name and its count.
fn tracks_data(timeline: &Timeline, scene: &Scene, begin: Nanos, texts: &mut Texts) -> Value {
    let mut tracks: Vec<_> = timeline.tracks.iter().collect();
    tracks.sort_by_key(|&(&id, _)| {
        let tid = scene.track(id).thread().and_then(|thread| scene.threads().get(thread).tid);
        (scene.cpu_of(id).is_none(), scene.process_of(id), scene.cpu_of(id), tid, id)
    });
    let mut row_data = |row: &Vec<Piece>| {
        let mut last = begin;
        let numbers = row.iter().flat_map(|piece| {
            let step = piece.start - std::mem::replace(&mut last, piece.start);
            let name = texts.place(scene.names().text(piece.name));
            [step as i64, (piece.end - piece.start) as i64, name as i64, piece.count as i64]
        });
        numbers.collect::<Value>()
    };
    let track = |(&id, rows): (&TrackId, &Vec<Vec<Piece>>)| {
        let rows: Value = rows.iter().map(&mut row_data).collect();
        json!({"name": short(&scene.track_name(id)), "label": short(&scene.track_label(id)), "rows": rows})
    };
    tracks.into_iter().map(track).collect()
}
