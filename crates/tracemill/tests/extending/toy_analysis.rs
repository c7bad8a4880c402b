//! A whole analysis of a queue: how long it is, whether it is empty, and who takes whose item.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracemill::internal::{
    Analysis, Begun, Point, Results, Scene, Step, Track, TrackId, checkpoints_with, decode, encode, write_timeline_with,
};
use tracemill::{
    ConvertOptions, Event, EventType, Kind, Nanos, NewEvent, Options, Result, Selection, SpanKind, Target, Trace,
    TraceWriter,
};

#[derive(Default, Serialize, Deserialize)]
struct Queue {
    /// Where and when each item was put in.
    items: VecDeque<(TrackId, Nanos)>,
    /// While it has items: its own track, and that state.
    busy: Option<(TrackId, Begun)>,
}

#[derive(Clone, Copy)]
enum Operation {
    Put,
    Take,
}

impl Analysis for Queue {
    type Plan = Operation;

    fn plan(&mut self, _: &mut Scene, event: Event<'_>) -> Option<Operation> {
        match event.name() {
            "put" => Some(Operation::Put),
            "take" => Some(Operation::Take),
            _ => None,
        }
    }

    fn event(&mut self, step: &mut Step<'_>, operation: &Operation, _: Event<'_>, results: &mut impl Results) -> bool {
        let host = step.scene.system.host_process(step.source);
        let tables = &mut step.scene.tables;
        let name = tables.names.label("queue");
        let busy = tables.names.id(SpanKind::State, "busy");
        let own_track = tables.tracks.id(Track::Across { host, name, row: 0 }).unwrap();
        let thread = tables.tracks.id(Track::Thread(step.thread)).unwrap();
        match operation {
            Operation::Put => {
                self.items.push_back((thread, step.time));
                self.busy.get_or_insert_with(|| (own_track, step.begin(busy, true)));
            }
            Operation::Take => {
                let (track, time) = self.items.pop_front().unwrap();
                step.flow(Point { track, time }, thread, name, results);
                if let Some((track, begun)) = self.busy.take_if(|_| self.items.is_empty()) {
                    step.end_state(track, begun, results);
                }
            }
        }
        step.counter(own_track, name, self.items.len() as f64, results);
        true
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    fn restore(&mut self, saved: &[u8], _: &mut Scene, _: &mut dyn Results) -> Result<()> {
        *self = decode(saved)?;
        Ok(())
    }
}

/// Each slice of a Chrome timeline: its phase, its name, its time in ns, and its value or duration.
fn slices(trace: &Trace, options: &ConvertOptions) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("timeline");
    write_timeline_with(trace, Queue::default(), &path, options).unwrap();
    let written: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let nanos = |micros: &Value| micros.as_f64().map(|micros| (micros * 1000.0).round() as u64);
    let slice = |slice: &Value| {
        let detail = match (slice["ph"].as_str(), slice.get("bind_id")) {
            (Some("C"), _) => slice["args"]["value"].clone(),
            (_, Some(_)) => {
                json!(format!("{} in {}", if slice["flow_out"] == true { "leaves" } else { "arrives" }, slice["tid"]))
            }
            _ => json!(nanos(&slice["dur"])),
        };
        json!([slice["ph"], slice["name"], nanos(&slice["ts"]), detail])
    };
    written["traceEvents"].as_array().unwrap().iter().filter(|slice| slice["ph"] != "M").map(slice).collect()
}

#[test]
fn an_analysis_gives_states_counters_and_flows_from_the_start_or_from_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    let mut writer = TraceWriter::new(&path, ConvertOptions::new(Target::Ctf1)).unwrap();
    let [put, take, other] =
        ["put", "take", "other"].map(|name| writer.declare(&EventType::new(name, Kind::Instant)).unwrap());
    for (kind, time, tid) in [(put, 10, 1), (put, 20, 2), (other, 25, 2), (take, 30, 3), (take, 50, 3)] {
        writer.write(kind, NewEvent::at(time).thread(1, tid), &[]).unwrap();
    }
    writer.finish().unwrap();
    let trace = Options::new().piece_sizes(64, 1).open([path]).unwrap();

    let mut options = ConvertOptions::new(Target::Chrome);
    let want = [
        json!(["C", "queue", 10, 1.0]),
        json!(["C", "queue", 20, 2.0]),
        json!(["i", "other", 25, null]),
        json!(["X", "queue", 10, "leaves in 1"]),
        json!(["X", "queue", 30, "arrives in 3"]),
        json!(["C", "queue", 30, 1.0]),
        json!(["X", "queue", 20, "leaves in 2"]),
        json!(["X", "queue", 50, "arrives in 3"]),
        json!(["X", "busy", 10, 40]),
        json!(["C", "queue", 50, 0.0]),
    ];
    assert_eq!(slices(&trace, &options), want);
    let window = trace.select(&Selection::new().begin("40ns")).unwrap();
    assert_eq!(slices(&window, &options), want[6..]);

    let checkpoint = checkpoints_with(&trace, Queue::default(), 3).unwrap().remove(0);
    options.spans = options.spans.start_from(checkpoint);
    assert_eq!(slices(&trace, &options), want[3..]);
    assert_eq!(slices(&window, &options), want[6..]);
}
