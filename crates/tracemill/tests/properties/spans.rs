//! Spans are those that happened, and neither a selection, a checkpoint nor a conversion changes one.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use tracemill::internal::{Checkpoint, checkpoints};
use tracemill::{AccountOptions, ConvertOptions, Options, Selection, Span, SpanKind, SpanOptions, Target, Trace};

use crate::generate::{Demands, Generated, Machine, Runtime, TrueSpan};
use crate::observe::assert_same;
use crate::{any_options, for_seeds, pick};

/// All that a span has but its events.
#[derive(Debug, Clone, PartialEq)]
struct Seen {
    id: u64,
    parent: Option<u64>,
    name: String,
    kind: SpanKind,
    track: String,
    tid: Option<u64>,
    ts: i128,
    dur: u64,
    inside: u64,
    own: u64,
}

/// A selection, and the same in terms that the test can apply.
#[derive(Debug)]
struct Cut {
    begin: i128,
    end: i128,
    event: Option<String>,
    tid: Option<u64>,
    kind: Option<SpanKind>,
}

#[test]
fn the_spans_are_those_that_happened_and_loss_only_leaves_some_out() {
    for_seeds(150, |rng| {
        let machine = Machine::new(rng, true);
        let spans = read(&any_options(rng).open([machine.folder.path()]).unwrap(), &SpanOptions::new());
        let mut want = machine.spans;
        want.sort();
        if machine.has_loss {
            for span in spans {
                let is_it = |truth: &TrueSpan| {
                    (truth.ts, truth.dur, &truth.name) == (span.ts, span.dur, &span.name)
                        && span.tid.is_none_or(|tid| tid == truth.tid)
                };
                assert!(want.iter().any(is_it), "{span:?} did not happen");
            }
        } else {
            let as_truth =
                |span: Span| TrueSpan { ts: span.ts, dur: span.dur, name: span.name, tid: span.tid.unwrap() };
            let mut got: Vec<_> = spans.into_iter().map(as_truth).collect();
            got.sort();
            assert_same(&got, &want, "spans");
        }
    });
}

#[test]
fn a_selections_results_are_cut_from_the_whole_traces() {
    for_seeds(120, |rng| {
        with_any_trace(rng, |rng, path, shape| {
            let trace = any_options(rng).open([path]).unwrap();
            let whole = read(&trace, &SpanOptions::new());
            for _ in 0..3 {
                let Some(cut) = Cut::any(rng, &whole) else { return };
                let selected = trace.select(&cut.selection()).unwrap();
                let options = cut.kind.into_iter().fold(SpanOptions::new(), SpanOptions::kind);
                let mut got: Vec<_> = read(&selected, &options).iter().map(Seen::of).collect();
                assert_account_is_of(&selected, &options, &got);

                let mut want = cut.apply(&whole);
                if shape != Shape::Nested {
                    got.iter_mut().chain(&mut want).for_each(|span| span.own = 0);
                }
                assert_same(&got, &want, format_args!("{cut:?}"));
            }
        });
    });
}

#[test]
fn starting_from_a_checkpoint_equals_reading_from_the_start() {
    for_seeds(120, |rng| {
        with_any_trace(rng, |rng, path, _| {
            let options = SpanOptions::new();
            let saving = Options::new().threads(rng.usize(1..4)).piece_sizes(rng.usize(64..3000), rng.usize(5..90));
            let trace = saving.open([path]).unwrap();
            let every = trace.check().unwrap().events / 8 + 1;
            let saved = checkpoints(&trace, &options, every).unwrap();
            let trace = any_options(rng).open([path]).unwrap();
            let seen =
                |trace: &Trace, options: &SpanOptions| read(trace, options).iter().map(Seen::of).collect::<Vec<_>>();
            let whole = seen(&trace, &options);
            assert!(!saved.is_empty());
            for _ in 0..2 {
                let checkpoint = Checkpoint::from_bytes(&saved[rng.usize(..saved.len())].to_bytes().unwrap()).unwrap();
                let horizon = checkpoint.horizon();
                let resumed = options.clone().start_from(checkpoint);

                let rest = seen(&trace, &resumed);
                let (earlier, later) = whole.split_at(whole.len() - rest.len());
                assert_same(&rest, later, "the rest");
                assert!(earlier.iter().all(|span| span.ts + i128::from(span.dur) <= horizon), "the rest is not whole");

                let begin = horizon + rng.i128(1..3000);
                let window =
                    Selection::new().begin(format!("{begin}ns")).end(format!("{}ns", begin + rng.i128(0..9000)));
                let window = trace.select(&window).unwrap();
                assert_same(&seen(&window, &resumed), &seen(&window, &options), "a window");
            }
        });
    });
}

#[test]
fn a_copy_in_ctf_has_the_same_spans() {
    for_seeds(60, |rng| {
        with_any_trace(rng, |rng, path, shape| {
            // A stream whose clock steps back is split in the copy, with a warning.
            if shape == Shape::Disordered {
                return;
            }
            let trace = Trace::open(path).unwrap();
            let scratch = tempfile::tempdir().unwrap();
            // Proposal 1.6 lacks the contexts of classes, with the machine's thread ids, and the runtime's environment.
            let targets = [Target::Ctf1, Target::Ctf2, Target::Ctf2Prop, Target::Ctf16];
            let needs_more = matches!(shape, Shape::Nested | Shape::Stretched);
            let target = pick(rng, &targets[..if needs_more { 3 } else { 4 }]);
            trace.convert(scratch.path().join("copy"), &ConvertOptions::new(target)).unwrap();
            let figures = |trace: &Trace| {
                let mut all: Vec<_> =
                    read(trace, &SpanOptions::new()).into_iter().map(|s| (s.ts, s.dur, s.self_time, s.name)).collect();
                all.sort();
                all
            };
            assert_same(&figures(&Trace::open(scratch.path()).unwrap()), &figures(&trace), format_args!("{target:?}"));
        });
    });
}

#[test]
fn a_copy_in_xray_or_heph_has_the_same_spans_of_threads() {
    for_seeds(30, |rng| {
        let machine = Machine::new(rng, false);
        let trace = Trace::open(machine.folder.path()).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("copy");
        let target = pick(rng, &[Target::XRay, Target::Heph]);
        let outcome = trace.convert(&path, &ConvertOptions::new(target)).unwrap();
        let reading =
            if target == Target::XRay { Options::new().instr_map(path.with_extension("yaml")) } else { Options::new() };
        let copy = reading.open([path]).unwrap();
        assert_eq!(copy.check().unwrap().events, outcome.events);

        // In Heph, each other event is a span of no duration.
        let figures = |trace: &Trace| {
            let spans = read(trace, &SpanOptions::new()).into_iter();
            let spans = spans.filter(|span| span.dur > 0 && !matches!(span.kind, SpanKind::Cpu | SpanKind::Idle));
            let mut all: Vec<_> = spans.map(|span| (span.ts, span.dur, span.self_time, span.name)).collect();
            all.sort();
            all
        };
        assert_same(&figures(&copy), &figures(&trace), format_args!("{target:?}"));
        assert!(outcome.notes.iter().any(|note| note.reason.contains("a CPU's slices")));
    });
}

/// What the spans of a trace are like.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A simulated machine's, which nest well.
    Nested,
    /// A simulated runtime's, of which several may have the same beginning event.
    Stretched,
    /// They may cross each other.
    Tangled,
    /// Their clock steps back too.
    Disordered,
}

/// Gives `property` a simulated machine's traces, a simulated runtime's, or one of any format.
pub fn with_any_trace(rng: &mut Rng, property: impl Fn(&mut Rng, &Path, Shape)) {
    if rng.u8(..6) == 0 {
        let runtime = Runtime::new(rng);
        property(rng, runtime.folder.path(), Shape::Stretched);
    } else if rng.bool() {
        let machine = Machine::new(rng, true);
        property(rng, machine.folder.path(), Shape::Nested);
    } else {
        let generated = Generated::new(rng, Demands::LongStreams);
        let shape = if generated.times.steps_back() { Shape::Disordered } else { Shape::Tangled };
        property(rng, generated.path().as_ref(), shape);
    }
}

pub fn read(trace: &Trace, options: &SpanOptions) -> Vec<Span> {
    trace.spans(options).unwrap().map(Result::unwrap).collect()
}

fn assert_account_is_of(trace: &Trace, options: &SpanOptions, spans: &[Seen]) {
    let mut want = BTreeMap::<_, [u64; 4]>::new();
    for span in spans {
        let [count, sum, own, max] = want.entry((span.name.clone(), span.kind)).or_default();
        *count += 1;
        *sum = sum.saturating_add(span.inside);
        *own = own.saturating_add(span.own);
        *max = span.dur.max(*max);
    }
    let mut account = AccountOptions::default();
    account.spans = options.clone();
    let rows = trace.account(&account).unwrap().rows.into_iter();
    let got: BTreeMap<_, _> =
        rows.map(|row| ((row.name, row.kind), [row.count, row.sum, row.self_time, row.max])).collect();
    assert_eq!(got, want);

    let mut folded = Vec::new();
    trace.stacks(options).unwrap().write_folded(&mut folded).unwrap();
    let times = String::from_utf8(folded)
        .unwrap()
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .fold(0, u64::saturating_add);
    assert_eq!(times, spans.iter().map(|span| span.own).fold(0, u64::saturating_add));
}

impl Seen {
    fn of(span: &Span) -> Self {
        Self {
            id: span.id,
            parent: span.parent,
            name: span.name.clone(),
            kind: span.kind,
            track: span.track.clone(),
            tid: span.tid,
            ts: span.ts,
            dur: span.dur,
            inside: span.dur_in_range,
            own: span.self_time,
        }
    }
}

impl Cut {
    fn any(rng: &mut Rng, whole: &[Span]) -> Option<Self> {
        let any_span = |rng: &mut Rng| whole.get(rng.usize(..whole.len().max(1)));
        let any_time = |rng: &mut Rng| {
            let span = any_span(rng)?;
            Some(span.ts + pick(rng, &[0, 1, span.dur / 2, span.dur, span.dur + 1].map(i128::from)))
        };
        let mut bounds = [any_time(rng)?, any_time(rng)?];
        bounds.sort_unstable();
        let [begin, end] = if rng.u8(..4) == 0 { [0, u64::MAX.into()] } else { bounds };
        // A thread may be told only after its span has begun, which a filter cannot wait for.
        let recorded = any_span(rng).filter(|span| span.kind == SpanKind::Region && rng.u8(..3) == 0);
        Some(Self {
            begin,
            end,
            event: any_span(rng).and_then(Span::begin).map(|event| event.name().into()).filter(|_| rng.u8(..3) == 0),
            tid: recorded.and_then(|span| span.tid),
            kind: recorded.or(any_span(rng).filter(|_| rng.u8(..4) == 0)).map(|span| span.kind),
        })
    }

    fn selection(&self) -> Selection {
        let selection = Selection::new().begin(format!("{}ns", self.begin)).end(format!("{}ns", self.end));
        let selection = self.event.iter().fold(selection, Selection::event);
        self.tid.iter().fold(selection, |selection, tid| selection.filter(format!("thread.tid == {tid}")))
    }

    /// The spans that it leaves of all, with their time in its range.
    fn apply(&self, whole: &[Span]) -> Vec<Seen> {
        let end_of = |span: &Span| span.ts + i128::from(span.dur);
        let inside = |span: &Span| (end_of(span).min(self.end) - span.ts.max(self.begin)).max(0) as u64;
        let is_picked = |span: &&Span| {
            span.ts <= self.end
                && end_of(span) >= self.begin
                && self.event.as_ref().is_none_or(|name| span.begin().unwrap().name() == name)
                && self.tid.is_none_or(|tid| span.tid == Some(tid))
                && self.kind.is_none_or(|kind| span.kind == kind)
        };
        // Of the spans within it, each that begins after the last has ended is a child, or the child of an unmeasured one.
        let mut by_id: Vec<_> = whole.iter().collect();
        by_id.sort_by_key(|span| span.id);
        let cut = |span: &Span| {
            let later = by_id[by_id.partition_point(|other| other.id <= span.id)..]
                .iter()
                .take_while(|other| other.ts < end_of(span));
            let mut own = inside(span);
            let mut reached = span.ts;
            for other in later.filter(|other| other.track == span.track && end_of(other) <= end_of(span)) {
                if other.ts >= reached {
                    own -= inside(other);
                    reached = end_of(other);
                }
            }
            Seen { inside: inside(span), own, ..Seen::of(span) }
        };
        whole.iter().filter(is_picked).map(cut).collect()
    }
}
