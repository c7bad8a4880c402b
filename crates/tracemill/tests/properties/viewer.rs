//! What the viewer serves from its index is what reading the whole trace gives.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fastrand::Rng;
use serde_json::Value;
use tracemill::internal::{Query, Viewer};
use tracemill::{
    AccountOptions, ErrorKind, ExplainOptions, JobControl, Options, Selection, Span, SpanKind, SpanOptions,
    ThreadOptions, Trace,
};

use crate::generate::Scheduled;
use crate::observe::assert_same;
use crate::spans::{Shape, read, with_any_trace};
use crate::{for_seeds, pick};

/// The most that one request for a window takes.
const LANES_AT_ONCE: usize = 400;
const UNMEASURED: u64 = 1;
const ROUNDED: u64 = 2;

/// A viewer that has its index, which has many chapters.
struct Served(Viewer);

#[derive(Debug, Clone, Copy)]
struct Window {
    begin: i128,
    end: i128,
}

/// A piece in a lane of spans.
#[derive(Debug)]
struct Piece {
    row: u64,
    /// The name of its row, if that is a thread's.
    thread: Option<String>,
    lane: u64,
    times: Window,
    name: String,
    count: u64,
    flags: u64,
}

#[test]
fn any_window_has_the_spans_of_the_table() {
    for_seeds(100, |rng| {
        with_any_trace(rng, |rng, path, _| {
            let Some(spans) = drawable_spans(path) else { return };
            let served = Served::new(rng, path);
            let overview = served.ask("overview", "");
            assert_eq!(overview["spans"], spans.len());

            // The table lacks the spans that are not measured, and a merged piece does not tell them apart.
            let (all, _) = served.pieces(Window::of(&overview), 1);
            let unmeasured = count_of(&all).checked_sub(spans.len() as u64).expect("every span is drawn");
            for _ in 0..8 {
                let Some(window) = Window::any(rng, &spans) else { return };
                let cells = pick(rng, &[1, 7, 100, 4096]);
                let (pieces, is_coarse) = served.pieces(window, cells);
                let cell = (window.end - window.begin) / cells;
                assert_pieces_are_of(&pieces, &spans, window, unmeasured);
                if !is_coarse {
                    let merged = pieces.iter().filter(|piece| piece.count > 1);
                    assert!(merged.map(|piece| piece.times.end - piece.times.begin).all(|length| length <= 2 * cell));
                }
                if cell == 0 && !is_coarse {
                    assert_pieces_are_just(&pieces, &spans, window);
                }
            }
        });
    });
}

#[test]
fn a_piece_of_one_span_leads_to_that_span() {
    for_seeds(60, |rng| {
        with_any_trace(rng, |rng, path, shape| {
            let Some(spans) = drawable_spans(path) else { return };
            let served = Served::new(rng, path);
            let Some(window) = Window::any(rng, &spans) else { return };
            let (mut pieces, _) = served.pieces(window, pick(rng, &[20, 4096]));
            pieces.retain(|piece| piece.count == 1 && piece.flags & UNMEASURED == 0);
            rng.shuffle(&mut pieces);
            for piece in pieces.iter().take(5) {
                let details = served.ask("span", &piece.place());
                let found = Window::of(&details["span"]);
                assert!(piece.times.covers(found), "{details} for {piece:?}");
                if piece.flags & ROUNDED != 0 || shape == Shape::Stretched {
                    continue;
                }
                let begin_event = &details["beginEvent"];
                let is_it = |span: &&Span| span.ts == found.begin && end_of(span) == found.end;
                let begins: Vec<_> = spans.iter().filter(is_it).filter_map(|span| Some(span.begin()?.name())).collect();
                assert!(begins.iter().any(|&name| begin_event["name"] == name), "{details} is none of {begins:?}");
                assert_eq!(time(&begin_event["time"]), found.begin);
            }
        });
    });
}

#[test]
fn the_figures_of_a_range_are_accounts_and_each_maximum_is_drawn() {
    for_seeds(80, |rng| {
        with_any_trace(rng, |rng, path, _| {
            let Some(spans) = drawable_spans(path) else { return };
            let served = Served::new(rng, path);
            for _ in 0..3 {
                let Some(window) = Window::any(rng, &spans) else { return };
                let figures = served.ask("figures", &window.query());
                let table = figures["table"].as_array().unwrap();
                let numbers = |row: &Value| ["count", "sum", "self", "min", "max"].map(|key| number(&row[key]));
                let mut got: Vec<_> = table.iter().map(numbers).collect();
                let account = window.select(&Trace::open(path).unwrap()).account(&AccountOptions::default()).unwrap();
                let mut want: Vec<_> =
                    account.rows.iter().map(|row| [row.count, row.sum, row.self_time, row.min, row.max]).collect();
                got.sort_unstable();
                want.sort_unstable();
                assert_same(&got, &want, format_args!("{window:?}"));

                for row in table {
                    let slowest = &row["slowest"];
                    let times = Window::of(slowest);
                    assert_eq!(times.end - times.begin, number(&row["max"]).into());
                    let place = format!("row={}&lane={}&{}", slowest["row"], slowest["lane"], times.query());
                    let found = &served.ask("span", &place)["span"];
                    assert_eq!((&found["begin"], &found["end"]), (&slowest["begin"], &slowest["end"]), "{slowest}");
                }
            }
        });
    });
}

#[test]
fn a_time_range_gives_the_same_with_an_index_as_without() {
    let shortcuts = Cell::new(0);
    for_seeds(80, |rng| {
        with_any_trace(rng, |rng, path, _| {
            let Some(spans) = drawable_spans(path) else { return };
            let cache = tempfile::tempdir().unwrap();
            let options = many_chapters(rng);
            let plain = options.clone().open([path]).unwrap();
            let indexed = options.cache(cache.path()).open([path]).unwrap();
            Viewer::new(&indexed, &SpanOptions::new()).unwrap().index().unwrap();
            for _ in 0..4 {
                let Some(window) = Window::any(rng, &spans) else { return };
                let results = |trace: &Trace| {
                    let trace = window.select(trace);
                    let account = trace.account(&AccountOptions::default()).unwrap();
                    let mut folded = Vec::new();
                    trace.stacks(&SpanOptions::new()).unwrap().write_folded(&mut folded).unwrap();
                    let notes: BTreeSet<_> = account.outcome.notes.into_iter().map(|note| note.reason).collect();
                    let edges = trace.graph(&SpanOptions::new()).unwrap().edges;
                    (format!("{:?} {edges:?}", account.rows), String::from_utf8(folded).unwrap(), notes)
                };
                let controls = [JobControl::new(), JobControl::new()];
                let [got, want] = [(&indexed, &controls[0]), (&plain, &controls[1])]
                    .map(|(trace, control)| results(&trace.controlled_by(control)));
                assert_eq!(got, want, "{window:?}");
                shortcuts.set(shortcuts.get() + u32::from(controls[0].bytes_read() < controls[1].bytes_read()));
            }
        });
    });
    assert!(shortcuts.get() > 0 || std::env::var_os("TRACEMILL_CASES").is_some(), "no index has saved any reading");
}

#[test]
fn the_event_list_has_every_match_in_either_direction() {
    for_seeds(50, |rng| {
        with_any_trace(rng, |rng, path, _| {
            let mut all = Vec::new();
            let mut events = Trace::open(path).unwrap().events();
            while let Some(event) = events.next().unwrap() {
                all.push((event.time(), event.name().to_owned()));
            }
            let Some((_, name)) = all.get(rng.usize(..all.len().max(1))) else { return };
            let is_filtered = rng.bool() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
            let filter = if is_filtered { format!("name == \"{name}\"") } else { String::new() };

            let served = Served::new(rng, path);
            // A side band's records have numbers too, and are not listed.
            let numbers = served.listed("forward", 0, all.len(), "");
            assert!(numbers.len() == all.len() && numbers.is_sorted_by(|a, b| a < b));
            let matches = numbers.iter().zip(&all).filter(|(_, (_, own))| !is_filtered || own == name);
            let want: Vec<u64> = matches.map(|(&number, _)| number).collect();
            let count = rng.usize(all.len() / 10 + 1..=all.len());
            assert_same(&served.listed("forward", 0, count, &filter), &want, "forward");
            let mut back = served.listed("back", numbers[all.len() - 1], count, &filter);
            back.reverse();
            assert_same(&back, &want, "back");
        });
    });
}

#[test]
fn threads_times_causes_and_losses_are_those_of_the_commands() {
    for_seeds(60, |rng| {
        let truth = Scheduled::new(rng);
        let trace = Trace::open(truth.folder.path()).unwrap();
        let served = Served::new(rng, truth.folder.path());
        let overview = served.ask("overview", "");
        let marked: u64 = overview["marks"].as_array().unwrap().iter().map(|mark| number(&mark["events"])).sum();
        assert_eq!(marked, trace.check().unwrap().lost_events);

        let Some(window) = Window::any(rng, &read(&trace, &SpanOptions::new())) else { return };
        let figures = served.ask("figures", &window.query());
        let times = |row: &Value| ["running", "runnable", "blocked"].map(|state| number(&row[state]));
        let got = figures["threads"].as_array().unwrap().iter().map(times);
        let rows = window.select(&trace).thread_times(&ThreadOptions::default()).unwrap().rows;
        let want = rows.iter().map(|row| [row.running, row.runnable, row.blocked]);
        assert_same(&sorted_if_any(got), &sorted_if_any(want), format_args!("{window:?}"));

        let mut options = ExplainOptions::default();
        options.slowest = 3;
        for explained in trace.explain(&options).unwrap().explanations {
            let times = Window { begin: explained.ts, end: explained.ts + i128::from(explained.dur) };
            let (pieces, _) = served.pieces(Window { end: times.begin, ..times }, 1);
            let is_it = |piece: &&Piece| piece.name == explained.name && piece.times.query() == times.query();
            let answer = served.ask("explain", &pieces.iter().find(is_it).expect("it is drawn").place());
            let got = answer["causes"].as_array().unwrap().iter();
            let mut got: Vec<_> = got.map(|cause| (cause["state"].as_str().unwrap(), number(&cause["dur"]))).collect();
            let mut want: Vec<_> = explained.causes.iter().map(|cause| (cause.state.as_str(), cause.dur)).collect();
            // Where nothing is known, there may be no cause at all.
            for causes in [&mut got, &mut want] {
                causes.retain(|&(state, _)| state != "unknown");
            }
            assert_eq!(got, want);
        }
    });
}

#[test]
fn a_search_that_begins_before_the_index_does_finds_every_event() {
    for_seeds(20, |rng| {
        let truth = Scheduled::new(rng);
        let trace = many_chapters(rng).open([truth.folder.path()]).unwrap();
        let served = Served(Viewer::new(&trace, &SpanOptions::new()).unwrap());
        let listed = std::thread::scope(|scope| {
            scope.spawn(|| served.0.index().unwrap());
            served.listed("forward", 0, 50, "")
        });
        assert_same(&listed, &(0..trace.check().unwrap().events).collect::<Vec<_>>(), "events");
    });
}

#[test]
fn work_that_is_no_longer_wanted_is_dropped() {
    let rng = &mut Rng::with_seed(1);
    let truth = Scheduled::new(rng);
    let served = Served::new(rng, truth.folder.path());
    let unwanted = JobControl::new();
    unwanted.cancel();
    let query =
        query_of(&format!("{}&cells=1&lanes=0:0&count=1&from=0", Window::of(&served.ask("overview", "")).query()));
    for name in ["window", "figures", "events"] {
        assert_eq!(served.0.answer(name, &query, &unwanted).unwrap_err().kind(), ErrorKind::Cancelled, "{name}");
        assert!(served.0.answer(name, &query, &JobControl::new()).is_ok(), "{name}");
    }
}

/// Every span in the window is within a piece, and no piece stands for more than there are.
fn assert_pieces_are_of(pieces: &[Piece], spans: &[Span], window: Window, unmeasured: u64) {
    let within: Vec<_> = spans.iter().filter(|span| window.overlaps(span)).collect();
    for span in &within {
        let times = Window { begin: span.ts, end: end_of(span) };
        // A thread's row is named by its id, which a `#` follows if that is used again.
        let has_tid = |row: &String| span.tid.is_none_or(|tid| row.split(' ').any(|word| word == tid.to_string()));
        let is_of_thread = !matches!(span.kind, SpanKind::Cpu | SpanKind::Idle | SpanKind::Interrupt | SpanKind::Disk)
            && !span.track.contains(": ");
        let has_it =
            |piece: &Piece| piece.times.covers(times) && (!is_of_thread || piece.thread.as_ref().is_some_and(has_tid));
        assert!(pieces.iter().any(has_it), "{span:?} is not drawn in {window:?}");
    }
    let is_covered =
        |span: &&Span| pieces.iter().any(|piece| piece.times.covers(Window { begin: span.ts, end: end_of(span) }));
    let most = spans.iter().filter(is_covered).count() as u64 + unmeasured;
    assert!((within.len() as u64..=most).contains(&count_of(pieces)), "{window:?}");

    let mut unused = BTreeMap::<_, u64>::new();
    for span in within {
        *unused.entry((span.ts, end_of(span), span.name.as_str())).or_default() += 1;
    }
    for piece in pieces.iter().filter(|piece| piece.count == 1 && piece.flags == 0) {
        // A CPU's slice also has its thread's id.
        let is_it = |(begin, end, name): &(i128, i128, &str)| {
            (*begin, *end) == (piece.times.begin, piece.times.end) && piece.name.starts_with(name)
        };
        let left = unused.iter_mut().find(|(span, left)| **left > 0 && is_it(span));
        *left.unwrap_or_else(|| panic!("{piece:?} is no span")).1 -= 1;
    }
}

/// Where a cell is less than a nanosecond, nothing is merged or rounded.
fn assert_pieces_are_just(pieces: &[Piece], spans: &[Span], window: Window) {
    let measured = pieces.iter().filter(|piece| piece.flags & UNMEASURED == 0);
    let mut got = Vec::new();
    for piece in measured {
        assert!(piece.flags == 0 && (piece.count == 1 || piece.times.begin == piece.times.end), "{piece:?}");
        got.push((piece.times.begin, piece.times.end));
    }
    let mut want: Vec<_> =
        spans.iter().filter(|span| window.overlaps(span)).map(|span| (span.ts, end_of(span))).collect();
    for times in [&mut got, &mut want] {
        times.retain(|(begin, end)| begin < end);
        times.sort_unstable();
    }
    assert_same(&got, &want, format_args!("{window:?}"));
}

/// `None` if some time is past the 292 years that a timeline has.
fn drawable_spans(path: &Path) -> Option<Vec<Span>> {
    let trace = Trace::open(path).unwrap();
    let spans = read(&trace, &SpanOptions::new());
    let mut events = trace.events();
    while let Some(event) = events.next().unwrap() {
        i64::try_from(event.time()).ok()?;
    }
    spans.iter().all(|span| i64::try_from(end_of(span)).is_ok()).then_some(spans)
}

fn many_chapters(rng: &mut Rng) -> Options {
    Options::new().threads(rng.usize(1..4)).piece_sizes(rng.usize(64..3000), rng.usize(2..40))
}

fn sorted_if_any(times: impl Iterator<Item = [u64; 3]>) -> Vec<[u64; 3]> {
    let mut times: Vec<_> = times.filter(|own| *own != [0; 3]).collect();
    times.sort_unstable();
    times
}

fn query_of(text: &str) -> Query {
    let pairs = text.split_terminator('&').map(|pair| pair.split_once('=').unwrap());
    Query(pairs.map(|(key, value)| (key.into(), value.into())).collect())
}

fn count_of(pieces: &[Piece]) -> u64 {
    pieces.iter().map(|piece| piece.count).sum()
}

fn end_of(span: &Span) -> i128 {
    span.ts + i128::from(span.dur)
}

fn time(text: &Value) -> i128 {
    text.as_str().unwrap().parse().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

impl Served {
    fn new(rng: &mut Rng, path: &Path) -> Self {
        let viewer = Viewer::new(&many_chapters(rng).open([path]).unwrap(), &SpanOptions::new()).unwrap();
        viewer.index().unwrap();
        Self(viewer)
    }

    fn ask(&self, name: &str, query: &str) -> Value {
        self.0.answer(name, &query_of(query), &JobControl::new()).unwrap().unwrap()
    }

    /// Those of all lanes of spans, and whether the answer says that it is coarse.
    fn pieces(&self, window: Window, cells: i128) -> (Vec<Piece>, bool) {
        let rows = self.ask("rows", "from=0");
        let lanes_of = |row: &Value| {
            let id = number(&row["id"]);
            (0..number(&row["depth"])).map(move |lane| format!("{id}:{lane}"))
        };
        let lanes: Vec<_> = rows["rows"].as_array().unwrap().iter().flat_map(lanes_of).collect();
        let mut pieces = Vec::new();
        let mut is_coarse = false;
        for lanes in lanes.chunks(LANES_AT_ONCE) {
            let answer = self.ask("window", &format!("{}&cells={cells}&lanes={}", window.query(), lanes.join(",")));
            is_coarse |= answer["isCoarse"] == true;
            for lane in answer["lanes"].as_array().unwrap() {
                for numbers in lane["pieces"].as_array().unwrap().chunks(6) {
                    let begin = window.begin + i128::from(numbers[0].as_i64().unwrap());
                    let row = rows["rows"].as_array().unwrap().iter().find(|row| row["id"] == lane["row"]).unwrap();
                    pieces.push(Piece {
                        thread: (row["kind"] == "thread").then(|| row["name"].as_str().unwrap().into()),
                        row: number(&lane["row"]),
                        lane: number(&lane["lane"]),
                        times: Window { begin, end: begin + i128::from(number(&numbers[1])) },
                        name: answer["labels"][number(&numbers[2]) as usize]["text"].as_str().unwrap().into(),
                        count: number(&numbers[3]),
                        flags: number(&numbers[5]),
                    });
                }
            }
        }
        (pieces, is_coarse)
    }

    /// The numbers of the events on all pages.
    fn listed(&self, direction: &str, from: u64, count: usize, filter: &str) -> Vec<u64> {
        let mut numbers = Vec::new();
        let mut next = Some(from);
        while let Some(from) = next {
            let page = self.ask("events", &format!("direction={direction}&from={from}&count={count}&where={filter}"));
            numbers.extend(page["events"].as_array().unwrap().iter().map(|event| number(&event["number"])));
            next = page["next"].as_u64();
        }
        numbers
    }
}

impl Window {
    fn of(answer: &Value) -> Self {
        Self { begin: time(&answer["begin"]), end: time(&answer["end"]) }
    }

    /// From an edge or the middle of a span to another, or of a few nanoseconds.
    fn any(rng: &mut Rng, spans: &[Span]) -> Option<Self> {
        let any_time = |rng: &mut Rng| {
            let span = spans.get(rng.usize(..spans.len().max(1)))?;
            Some(span.ts + i128::from(pick(rng, &[0, span.dur / 2, span.dur])))
        };
        let one = any_time(rng)?;
        let other = if rng.bool() { any_time(rng)? } else { (one + rng.i128(0..3000)).min(i64::MAX.into()) };
        Some(Self { begin: one.min(other), end: one.max(other) })
    }

    fn overlaps(self, span: &Span) -> bool {
        span.ts <= self.end && end_of(span) >= self.begin
    }

    fn covers(self, other: Self) -> bool {
        self.begin <= other.begin && other.end <= self.end
    }

    fn query(self) -> String {
        format!("begin={}&end={}", self.begin, self.end)
    }

    fn select(self, trace: &Trace) -> Trace {
        trace.select(&Selection::new().begin(format!("{}ns", self.begin)).end(format!("{}ns", self.end))).unwrap()
    }
}

impl Piece {
    fn place(&self) -> String {
        format!("row={}&lane={}&{}", self.row, self.lane, self.times.query())
    }
}
