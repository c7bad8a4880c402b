//! Async spans under tokio, against the program's own measures. A process has one session at a time.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tracemill::{
    AccountOptions, ConvertOptions, ExplainOptions, Options, Selection, Span, SpanKind, SpanOptions, Target, Trace,
};
use tracemill_tracer::{Config, Format, Layer, span};
use tracing::{Instrument, field, info_span};
use tracing_subscriber::layer::SubscriberExt;

const REQUESTS: u64 = 20;

span!(fn held(id: u64));

/// In nanoseconds: the least and the most that the program's own clock allows.
#[derive(Debug)]
struct Measure {
    least: u64,
    most: u64,
}

async fn query(millis: u64) {
    sleep(Duration::from_millis(millis)).instrument(info_span!("query", millis)).await;
}

async fn request(id: u64) -> Measure {
    let before = Instant::now();
    let span = info_span!("request", id, status = field::Empty);
    let within = Instant::now();
    let work = async {
        info_span!("parse").in_scope(|| std::thread::sleep(Duration::from_micros(300)));
        tokio::join!(query(20 + 3 * id), query(10));
        sleep(Duration::from_millis(30)).await;
        tracing::Span::current().record("status", if id.is_multiple_of(4) { 500 } else { 200 });
        within.elapsed()
    };
    let least = work.instrument(span).await;
    Measure { least: least.as_nanos() as u64, most: before.elapsed().as_nanos() as u64 }
}

fn serve(folder: &Path, format: Format) -> Vec<Measure> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).enable_time().build().unwrap();
    let session = Config::folder(folder).format(format).start().unwrap();
    let requests: Vec<_> = (0..REQUESTS).map(|id| runtime.spawn(request(id))).collect();
    let measures = requests.into_iter().map(|request| runtime.block_on(request).unwrap()).collect();
    assert_eq!(session.finish().dropped, 0);
    measures
}

fn spans(trace: &Trace) -> Vec<Span> {
    let mut spans = trace.spans(&SpanOptions::new()).unwrap();
    let all = spans.by_ref().map(Result::unwrap).collect();
    assert!(spans.outcome().notes.is_empty(), "{:?}", spans.outcome().notes);
    all
}

fn field(span: &Span, name: &str) -> u64 {
    span.end().and_then(|end| end.field(name)).or(span.begin().unwrap().field(name)).unwrap().as_u64().unwrap()
}

fn end(span: &Span) -> i128 {
    span.ts + i128::from(span.dur)
}

/// By the text of the group, the count and the sum of the requests.
fn requests_by(trace: &Trace, key: &str) -> BTreeMap<String, (u64, u64)> {
    let mut options = AccountOptions::default();
    options.group_by = Some(key.into());
    let rows = trace.account(&options).unwrap().rows.into_iter().filter(|row| row.name == "request");
    rows.map(|row| (row.group.unwrap(), (row.count, row.sum))).collect()
}

fn account_has_each_requests_lifetime(trace: &Trace, measures: &[Measure]) {
    let by_id = requests_by(trace, "id");
    assert_eq!(by_id.len(), measures.len());
    for (id, measure) in measures.iter().enumerate() {
        let (count, lifetime) = by_id[&id.to_string()];
        let allowed = measure.least - measure.least / 1000..=measure.most + measure.most / 1000;
        assert!(count == 1 && allowed.contains(&lifetime), "{lifetime} for {measure:?}");
    }
    let by_status = requests_by(trace, "status");
    assert_eq!((by_status["200"].0, by_status["500"].0), (15, 5));
}

fn a_task_has_its_children_and_its_polls(trace: &Trace) {
    let spans = spans(trace);
    let named = |name| spans.iter().filter(move |span| span.name == name);
    for request in named("request") {
        let children: Vec<_> = spans.iter().filter(|span| span.parent == Some(request.id)).collect();
        let [parse, first, second] = children[..] else { panic!("{children:?}") };
        assert_eq!([parse, first, second].map(|child| child.kind), [SpanKind::Region, SpanKind::Task, SpanKind::Task]);
        // The queries overlap.
        let covered = parse.dur + (end(second) - first.ts.min(second.ts)) as u64;
        assert_eq!(request.self_time, request.dur - covered);
        assert!(field(request, "busy") >= parse.dur);
        assert_eq!(field(request, "busy") + field(request, "idle"), request.dur);
    }
    let busy: u64 = named("request").map(|request| field(request, "busy")).sum();
    assert_eq!(named("poll request").map(|poll| poll.dur).sum::<u64>(), busy);

    let slowest = named("request").max_by_key(|request| request.dur).unwrap();
    let explained = trace.explain(&ExplainOptions::default()).unwrap();
    let first = &explained.explanations[0];
    assert_eq!((first.dur, first.self_time), (slowest.dur, Some(slowest.self_time)));
    assert_eq!(first.busy, Some(field(slowest, "busy")));
    assert!(explained.to_string().starts_with(&format!("request id={} status=", field(slowest, "id"))));
}

/// The same from a checkpoint, as the viewer reads.
fn a_time_range_needs_no_earlier_event(folder: &Path) {
    let whole = Options::new().piece_sizes(256, 8).open([folder]).unwrap();
    let checkpoints = tracemill::internal::checkpoints(&whole, &SpanOptions::new(), 40).unwrap();
    assert!(checkpoints.len() > 5);
    for checkpoint in checkpoints {
        let trace = whole.select(&Selection::new().begin(format!("{}ns", checkpoint.horizon() + 1))).unwrap();
        let figures = |options: &SpanOptions| {
            let spans = trace.spans(options).unwrap().map(Result::unwrap);
            let mut stacks = Vec::new();
            trace.stacks(options).unwrap().write_folded(&mut stacks).unwrap();
            (spans.map(|span| (span.id, span.parent, span.dur, span.self_time)).collect::<Vec<_>>(), stacks)
        };
        assert_eq!(figures(&SpanOptions::new().start_from(checkpoint)), figures(&SpanOptions::new()));
    }
}

fn guards_held_across_an_await_stay_with_their_tasks(folder: &Path) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let session = Config::folder(folder).start().unwrap();
    let hold = |id: u64| async move {
        let _guard = held(id);
        sleep(Duration::from_millis(10 * id)).await;
    };
    let task = |id| hold(id).instrument(info_span!("holder", id));
    runtime.block_on(async { tokio::join!(hold(1), task(2), hold(4), task(3), hold(5)) });
    drop(session);
    let spans = spans(&Trace::open(folder).unwrap());
    let guards: Vec<_> = spans.iter().filter(|span| span.name == "held").collect();
    assert_eq!(guards.len(), 5);
    for guard in guards {
        let id = field(guard, "id");
        let task = spans.iter().find(|span| span.name == "holder" && field(span, "id") == id);
        assert!(guard.dur >= id * 10_000_000, "{guard:?}");
        assert!(task.is_none_or(|task| guard.parent == Some(task.id)), "{guard:?}");
    }
}

fn spans_from_before_the_session_are_whole_and_linked(folder: &Path) {
    let before = Instant::now();
    let server = info_span!("server", port = 80);
    let accepted = std::thread::spawn(|| info_span!("accepted")).join().unwrap();
    std::thread::sleep(Duration::from_millis(20));
    let session = Config::folder(folder.join("trace")).start().unwrap();
    let job = info_span!(parent: &server, "job");
    job.follows_from(&accepted);
    std::thread::spawn(move || job.in_scope(|| ())).join().unwrap();
    drop((accepted, server));
    let most = before.elapsed().as_nanos() as u64;
    drop(session);

    let trace = Trace::open(folder.join("trace")).unwrap();
    let spans = spans(&trace);
    let [server, job, accepted] =
        ["server", "job", "accepted"].map(|name| spans.iter().find(|span| span.name == name).unwrap());
    assert!([server, accepted].iter().all(|span| (20_000_000..most).contains(&span.dur)));
    assert_eq!((field(server, "port"), job.parent), (80, Some(server.id)));
    trace.convert(folder.join("timeline"), &ConvertOptions::new(Target::Chrome)).unwrap();
    let timeline = std::fs::read_to_string(folder.join("timeline")).unwrap();
    assert_eq!(["\"follows from\"", "\"starts\""].map(|arrow| timeline.matches(arrow).count()), [2, 2]);
}

#[test]
fn tasks() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Layer::new())).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    for format in [Format::Ctf1, Format::Ctf2, Format::Heph] {
        let folder = scratch.path().join(format!("{format:?}"));
        let measures = serve(&folder, format);
        let trace = Trace::open(&folder).unwrap();
        account_has_each_requests_lifetime(&trace, &measures);
        if format != Format::Heph {
            a_task_has_its_children_and_its_polls(&trace);
            a_time_range_needs_no_earlier_event(&folder);
            let copy = folder.with_extension("copy");
            trace.convert(&copy, &ConvertOptions::new(Target::Ctf16)).unwrap();
            account_has_each_requests_lifetime(&Trace::open(copy).unwrap(), &measures);
        }
    }
    guards_held_across_an_await_stay_with_their_tasks(&scratch.path().join("guards"));
    spans_from_before_the_session_are_whole_and_linked(&scratch.path().join("before"));
}
