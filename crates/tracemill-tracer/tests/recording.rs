//! A process has one session at a time, so these run one after another.

use tracemill::{AccountOptions, Trace};
use tracemill_tracer::{Class, Config, FieldType, Format, Value, event, span};

event!(fn sample(level: i8, ratio: f32, text: &str));
span!(fn work(id: u64));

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
    assert_eq!(lines(folder.path()), ["request {id: 4}", "db {level: WARN, message: slow 1, rows: 2}", "request {}"]);
}

#[test]
fn sessions() {
    every_format_holds_events_spans_and_late_classes();
    a_flight_recorder_keeps_the_newest_events_for_a_panic();
    the_layer_records_the_tracing_crate();
}
