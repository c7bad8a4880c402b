//! A process has one session at a time, so these run one after another.

use tracemill::{AccountOptions, ConvertOptions, Span, SpanKind, SpanOptions, Target, Trace};
use tracemill_tracer::{Class, Config, FieldType, Format, Value, counter, event, span};

event!(fn sample(level: i8, ratio: f32, text: &str));
span!(fn work(id: u64));
counter!(fn depth(jobs: u32); fn pool(idle: u8, load: f64));

fn spans(folder: &std::path::Path) -> Vec<Span> {
    Trace::open(folder).unwrap().spans(&SpanOptions::new()).unwrap().map(Result::unwrap).collect()
}

fn lines(folder: &std::path::Path) -> Vec<String> {
    let (mut events, mut lines) = (Trace::open(folder).unwrap().events(), Vec::new());
    while let Some(event) = events.next().unwrap() {
        lines.push(format!("{} {}", event.name(), tracemill::Value::Struct(event.fields())));
    }
    lines
}

fn every_format_holds_events_spans_and_late_classes() {
    for format in [Format::Ctf1, Format::Ctf2, Format::Heph] {
        let folder = tempfile::tempdir().unwrap();
        sample(0, 0.0, "before the session");
        let session = Config::folder(folder.path()).format(format).start().unwrap();
        assert!(Config::flight_recorder().start().is_err());
        let span = work(7);
        sample(-3, 0.5, "cut\0here");
        session.flush();
        Class::event("late class", &[("n", FieldType::U16), ("s", FieldType::Str)]).record(&[Value::Signed(9)]);
        drop(span);
        assert_eq!(session.finish().dropped, 0);
        assert_eq!(
            lines(folder.path())[..3],
            ["work {id: 7}", "sample {level: -3, ratio: 0.5, text: cut}", "late class {n: 9, s: }"]
        );
        let rows = Trace::open(folder.path()).unwrap().account(&AccountOptions::default()).unwrap().rows;
        assert_eq!((rows[0].name.as_str(), rows[0].count), ("work", 1));
    }
}

fn a_flight_recorder_keeps_the_newest_events_for_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let (asked, panicked) = (folder.path().join("asked"), folder.path().join("panicked"));
    let session = Config::flight_recorder().buffer_bytes(4096).snapshot_on_panic(&panicked).start().unwrap();
    (0..1000).for_each(|number| sample(0, number as f32, ""));
    session.snapshot(&asked).unwrap();
    assert!(std::thread::spawn(|| panic!("on purpose: {:?}", sample(1, 0.0, "last"))).join().is_err());
    let (asked, panicked) = (lines(&asked), lines(&panicked));
    assert!((150..220).contains(&asked.len()) && asked[asked.len() - 1].contains("999"));
    assert_eq!(panicked, [asked, vec!["sample {level: 1, ratio: 0, text: last}".into()]].concat());
}

fn the_layer_records_the_tracing_crate() {
    use tracing_subscriber::layer::SubscriberExt;
    let folder = tempfile::tempdir().unwrap();
    let session = Config::folder(folder.path()).start().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(tracemill_tracer::Layer::new()), || {
        tracing::info_span!("request", id = 4).in_scope(|| tracing::warn!(target: "db", rows = 2u64, "slow {}", 1));
    });
    drop(session);
    let event = "db {level: WARN, message: slow 1, rows: 2}";
    assert_eq!(
        lines(folder.path()),
        ["request {id: 4}", "tracemill:enter {}", event, "tracemill:exit {}", "request {}"]
    );
    let spans = spans(folder.path());
    assert_eq!((spans.len(), spans[0].kind, spans[0].tid.is_some()), (1, SpanKind::Region, true));
}

fn guards_that_cross_end_their_own_spans() {
    for format in [Format::Ctf1, Format::Ctf2, Format::Heph] {
        let folder = tempfile::tempdir().unwrap();
        let session = Config::folder(folder.path()).format(format).start().unwrap();
        let mut guards: Vec<_> = (0..6).map(|id| Some(work(id))).collect();
        let order = [1, 5, 0, 4, 2, 3];
        for id in order {
            guards[id] = None;
        }
        assert_eq!(session.finish().dropped, 0);
        let mut spans = spans(folder.path());
        spans.sort_by_key(|span| span.ts + i128::from(span.dur));
        let ids: Vec<_> =
            spans.iter().map(|span| span.begin().unwrap().field("id").unwrap().as_u64().unwrap()).collect();
        assert_eq!(ids, order.map(|id| id as u64), "{format:?}");
    }
}

fn threads_have_their_last_names_and_counters_their_series() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("trace");
    let session = Config::folder(&folder).start().unwrap();
    let record = || {
        let _span = work(1);
        depth(3);
        session.flush();
        rustix::thread::set_name(c"renamed").unwrap();
        pool(1, 2.5);
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().name("first".into()).spawn_scoped(scope, record).unwrap().join()
    })
    .unwrap();
    drop(session);
    assert_eq!(spans(&folder)[0].thread_name.as_deref(), Some("renamed"));

    let timeline = scratch.path().join("timeline");
    Trace::open(&folder).unwrap().convert(&timeline, &ConvertOptions::new(Target::Chrome)).unwrap();
    let timeline: serde_json::Value = serde_json::from_slice(&std::fs::read(timeline).unwrap()).unwrap();
    let events = || timeline["traceEvents"].as_array().unwrap().iter();
    let series: Vec<_> =
        events().filter(|event| event["ph"] == "C").map(|event| event["name"].as_str().unwrap()).collect();
    assert_eq!(series, ["depth", "pool.idle", "pool.load"]);
    let process = std::fs::read_to_string("/proc/self/comm").unwrap();
    assert!(events().any(|event| event["name"] == "process_name" && event["args"]["name"] == process.trim()));
}

fn times_are_those_of_the_monotonic_clock() {
    let now = || {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let folder = tempfile::tempdir().unwrap();
    let session = Config::folder(folder.path()).start().unwrap();
    let mut readings = vec![now()];
    for _ in 0..50_000 {
        depth(0);
        readings.push(now());
    }
    assert_eq!(session.finish().dropped, 0);
    let mut events = Trace::open(folder.path()).unwrap().events();
    for around in readings.windows(2) {
        let time = events.next().unwrap().unwrap().cycles().unwrap();
        assert!((around[0] - 20_000..around[1] + 20_000).contains(&time), "{time} is not within {around:?}");
    }
}

fn odd_names_are_read_back() {
    for (format, fields) in [(Format::Ctf1, "a_b: 1, a_b_: 2, struct: 3"), (Format::Ctf2, "a.b: 1, a_b: 2, struct: 3")]
    {
        let folder = tempfile::tempdir().unwrap();
        let session = Config::flight_recorder_in(folder.path()).format(format).start().unwrap();
        let class = Class::event("é \"\\\n", &["a.b", "a\"b", "struct"].map(|name| (name, FieldType::U8)));
        class.record(&[1, 2, 3].map(Value::Unsigned));
        drop(session);
        assert_eq!(lines(folder.path()), [format!("é \"\\\n {{{fields}}}")]);
    }
}

#[test]
fn sessions() {
    every_format_holds_events_spans_and_late_classes();
    a_flight_recorder_keeps_the_newest_events_for_a_panic();
    the_layer_records_the_tracing_crate();
    guards_that_cross_end_their_own_spans();
    threads_have_their_last_names_and_counters_their_series();
    times_are_those_of_the_monotonic_clock();
    odd_names_are_read_back();
}
