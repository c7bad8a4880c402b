//! Traces built byte by byte, read through the format's public face.

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};
use tracemill_core::{Batch, ByteOrder, Material, NoteKind, Reached, Scan, Sink};

use super::*;

const DAY: u64 = 86_400_000_000_000;

#[derive(Debug, Clone, PartialEq)]
struct Sample {
    code: String,
    clock: u64,
    payload: Vec<u8>,
}

#[derive(Debug, Default, PartialEq)]
struct Reading {
    events: Vec<Sample>,
    notes: Vec<Note>,
}

impl Reading {
    fn reasons(&self) -> Vec<&str> {
        self.notes.iter().map(|note| note.reason.as_str()).collect()
    }

    fn is_damaged(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Damage)
    }
}

fn sample(code: &str, clock: u64, payload: &[u8]) -> Sample {
    Sample { code: code.into(), clock, payload: payload.into() }
}

/// Events of several sizes at these times.
fn samples(clocks: impl Iterator<Item = u64>) -> Vec<Sample> {
    let make = |(index, clock): (usize, u64)| {
        let payload: Vec<_> = (0..[0, 4, 0, 16, 7][index % 5]).map(|at| (index * 31 + at * 7) as u8 | 0x80).collect();
        sample(["Xab", "Xcd", "Yef"][index % 3], clock, &payload)
    };
    clocks.enumerate().map(make).collect()
}

/// A version 1 file, and the place of each event in it.
fn encode(order: ByteOrder, events: &[Sample]) -> (Vec<u8>, Vec<Range<usize>>) {
    let mut bytes = Vec::new();
    let mut places = Vec::new();
    for event in events {
        let start = bytes.len();
        let is_jumbo = event.payload.len() > 16 || event.payload.len() == 1;
        bytes.push(if is_jumbo { 0x13 } else { event.payload.len().saturating_sub(1) as u8 });
        bytes.extend(event.code.bytes());
        order.write::<8>(&mut bytes, event.clock);
        if is_jumbo {
            order.write::<4>(&mut bytes, event.payload.len() as u64);
        }
        bytes.extend(&event.payload);
        places.push(start..bytes.len());
    }
    (bytes, places)
}

fn with_header(events: &[Sample]) -> Vec<u8> {
    [b"ovni\x01\0\0\0".to_vec(), encode(ByteOrder::Little, events).0].concat()
}

fn each_batch(source: &Source, opening: &Opening, scan: Scan, mut each: impl FnMut(&Batch)) {
    let scan = Arc::new(scan);
    for stream in &source.streams {
        for mut segment in stream.clone().segments(scan.clone()) {
            let mut batch = Batch::new(opening.catalog.clone(), stream.info().clone());
            let mut goes_on = true;
            while goes_on {
                batch.clear();
                goes_on = segment.read(&mut batch);
                each(&batch);
            }
        }
    }
}

fn read_source(source: &Source, opening: &Opening, scan: Scan) -> Reading {
    let mut reading = Reading { events: Vec::new(), notes: opening.notes.clone() };
    each_batch(source, opening, scan, |batch| {
        reading.notes.extend(batch.before.iter().chain(&batch.after).cloned());
        for event in batch.records.iter().map(|record| batch.event(record)) {
            reading.events.push(sample(event.name(), event.time() as u64, event.slots().bytes()));
        }
    });
    reading
}

fn read_with(bytes: &[u8], scan: Scan) -> Reading {
    let path = PathBuf::from("thread.1");
    let input = Input::in_memory(&path, bytes.to_vec());
    let start = order::start(&input).unwrap();
    let trace = Arc::new(TraceInfo::default());
    let clock = Some(Clock::nanoseconds("ovni"));
    let info = StreamInfo { name: String::new(), path: path.clone(), trace: trace.clone(), clock, group: 0, size: 0 };
    let thread = Thread {
        info: Arc::new(info),
        input,
        start: start.offset,
        order: start.order,
        classes: Arc::new(Classes::new(&trace)),
        found: ThreadFile { path, loom: "node".into(), pid: 1, tid: 1 },
    };
    let source = Source { info: trace, streams: vec![Arc::new(thread)], classes: None };
    read_source(&source, &Opening::default(), scan)
}

/// Also checks that the size of the window makes no difference.
fn read(bytes: &[u8]) -> Reading {
    let reading = read_with(bytes, Scan::whole());
    assert_eq!(read_with(bytes, Scan { window: 40, ..Scan::whole() }), reading);
    reading
}

fn put(root: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn put_stream(root: &Path, folder: &str, mut ovni: Value, events: &[Sample]) {
    ovni["finished"] = 1.into();
    put(root, &format!("{folder}/stream.json"), json!({"version": 3, "ovni": ovni}).to_string());
    put(root, &format!("{folder}/stream.obs"), with_header(events));
}

/// Opens these folders below `root`, as a search of `root` would find them.
fn open_all(root: &Path, folders: &[&str]) -> Opening {
    let found = |folder: &&str| Found { path: root.join(folder), relative: folder.into() };
    let mut opening = Opening::default();
    Ovni.open(&folders.iter().map(found).collect::<Vec<_>>(), &mut opening);
    opening
}

fn read_folders(root: &Path, folders: &[&str]) -> Reading {
    let opening = open_all(root, folders);
    assert_eq!(opening.sources.len(), 1);
    read_source(&opening.sources[0], &opening, Scan::whole())
}

#[test]
fn odd_times_are_no_damage() {
    type ClockOfEvent = fn(u64) -> u64;
    let kinds: [(ClockOfEvent, bool); 6] = [
        (|n| 1_611_178_002 + n * (DAY + 7919), false),
        (|n| 1_000_000_000 + n * 1000 + n / 50 * 3 * DAY, false),
        (|n| 1_000_000_000 + n * 1000 + n * 7919 % 3000, true),
        (|n| 5 * DAY + n % 100 * 1001, true),
        (|n| if n == 77 { u64::MAX } else { 1000 + n }, true),
        (|n| if n == 199 { 0 } else { DAY + n }, true),
    ];
    for (clock, steps_back) in kinds {
        for order in [ByteOrder::Little, ByteOrder::Big] {
            let events = samples((0..200).map(clock));
            let reading = read(&encode(order, &events).0);
            assert_eq!(reading.events, events);
            assert_eq!(reading.reasons(), ["the clock steps back"][..steps_back.into()]);
        }
    }
}

#[test]
fn events_of_any_size_and_code_are_read() {
    let sizes = [3 << 20, 0, 1, 2, 16, 17, 70_000, 0];
    let mut events: Vec<_> = sizes.iter().zip(0..).map(|(&size, n)| sample("Xab", n * DAY, &vec![7; size])).collect();
    events.push(sample("\x01\x02\x03", 7 * DAY + 1, b""));
    events.push(sample("Xab", 7 * DAY + 2, b""));
    for order in [ByteOrder::Little, ByteOrder::Big] {
        let reading = read(&encode(order, &events).0);
        assert_eq!(reading.notes, [], "{order:?}");
        assert!(reading.events == events);
    }
}

/// Replaces `removed` bytes with `inserted`, at each of many places. No event may be invented, and none lost that is
/// more than one event away.
fn assert_damage_is_contained(removed: usize, inserted: &[u8]) {
    for (first, step) in [(1_000_000_000, 1009), (5_000_000_000_000_000, 600_011), (1_611_178_002, DAY + 7919)] {
        let events = samples((0..120).map(|n| first + n * step));
        let (whole, places) = encode(ByteOrder::Little, &events);
        for at in places[30].start..places[35].start {
            let mut bytes = whole.clone();
            bytes.splice(at..at + removed, inserted.iter().copied());
            let reading = read(&bytes);
            assert!(reading.is_damaged(), "at {at}");
            for event in &reading.events {
                assert!(events.contains(event), "at {at}, {event:?} was invented");
            }
            for (event, place) in events.iter().zip(&places) {
                let is_far = place.end + 28 < at || place.start > at + removed + 28;
                assert!(!is_far || reading.events.contains(event), "at {at}, {event:?} was lost");
            }
        }
    }
}

#[test]
fn zeros_cost_only_their_own_events() {
    assert_damage_is_contained(600, &[0; 600]);
    assert_damage_is_contained(600, &[0xFF; 600]);
}

#[test]
fn lost_bytes_cost_only_their_own_events() {
    assert_damage_is_contained(1, b"");
    assert_damage_is_contained(5, b"");
}

#[test]
fn inserted_bytes_cost_only_their_own_events() {
    assert_damage_is_contained(0, &[0]);
    assert_damage_is_contained(0, &[0xC3, 0x91, 0xFE]);
}

#[test]
fn a_wrong_size_costs_one_event() {
    let events = samples((0..100).map(|n| DAY + n * 1009));
    let (whole, places) = encode(ByteOrder::Little, &events);
    for flags in [0x00, 0x07, 0x13, 0x83] {
        let mut bytes = whole.clone();
        bytes[places[31].start] = flags;
        let reading = read(&bytes);
        assert_eq!(reading.events, [&events[..31], &events[32..]].concat(), "{flags:#x}");
        assert!(reading.is_damaged());
    }
}

#[test]
fn an_overwritten_event_costs_no_other() {
    let events: Vec<_> = (0..30).map(|n| sample("Xab", DAY + n, &[1, 0, 0, 0][..n as usize % 2 * 4])).collect();
    let (whole, places) = encode(ByteOrder::Little, &events);
    for (index, fill) in [(10, 0), (10, 0xC7), (11, 0), (11, 0xC7)] {
        let mut bytes = whole.clone();
        bytes[places[index].clone()].fill(fill);
        assert_eq!(read(&bytes).events, [&events[..index], &events[index + 1..]].concat());
    }
}

#[test]
fn a_cut_file_gives_every_whole_event() {
    let events = samples((1..20).map(|n| n * (DAY + 7919)));
    let (bytes, places) = encode(ByteOrder::Little, &events);
    for end in places[10].start..bytes.len() {
        let whole = places.iter().take_while(|place| place.end <= end).count();
        let reading = read(&bytes[..end]);
        assert_eq!(reading.events, events[..whole]);
        assert_eq!(reading.is_damaged(), places[whole].start != end);
    }
}

#[test]
fn a_growing_file_gives_each_event_once() {
    let events = samples((1..40).map(|n| n % 20 * DAY + n));
    let bytes = with_header(&events);
    let marks = Arc::new(Reached::default());
    let mut seen = Vec::new();
    for end in 0..=bytes.len() {
        let reading = read_with(&bytes[..end], Scan { reached: Some(marks.clone()), ..Scan::whole() });
        assert!(!reading.is_damaged());
        seen.extend(reading.events);
    }
    assert_eq!(seen, events);
}

#[test]
fn unsorted_regions_are_sorted() {
    let events = [("Xab", 100), ("OU[", 300), ("KCO", 50), ("KCI", 200), ("OU]", 301)];
    let reading = read(&with_header(&events.map(|(code, clock)| sample(code, clock, b""))));
    assert_eq!(reading.events.iter().map(|event| event.clock).collect::<Vec<_>>(), [50, 100, 200, 300, 301]);
    assert_eq!(reading.notes, []);
}

#[test]
fn libovni_1_4_has_no_metadata_for_threads() {
    let root = tempfile::tempdir().unwrap();
    let events = [sample("OHe", 5, b"")];
    put(root.path(), "loom.a/proc.7/metadata.json", r#"{"version": 1, "app_id": 1}"#);
    put(root.path(), "loom.a/proc.7/thread.7.obs", with_header(&events));
    assert_eq!(read_folders(root.path(), &[""]), Reading { events: events.to_vec(), notes: Vec::new() });
}

#[test]
fn streams_in_any_folders_are_one_trace() {
    let root = tempfile::tempdir().unwrap();
    put_stream(root.path(), "x", json!({"loom": "a", "pid": 1, "tid": 1}), &[sample("Xab", 1000, b"")]);
    put_stream(root.path(), "y/z", json!({"loom": "b.1", "pid": 2, "tid": 2}), &[sample("Xab", 2000, b"")]);
    put_stream(root.path(), "w", json!({"pid": 2.0, "tid": 3.0}), &[sample("Xab", 3000, b"")]);
    let clocks = || {
        let reading = read_folders(root.path(), &["w", "x", "y/z"]);
        assert_eq!(reading.notes, []);
        reading.events.iter().map(|event| event.clock).collect::<Vec<_>>()
    };
    assert_eq!(clocks(), [1000, 2000, 3000]);
    put(root.path(), offsets::FILE, "rank hostname offset_median\n0 a 0\n1 b -900\n");
    assert_eq!(clocks(), [1000, 1100, 2100]);
}

#[test]
fn what_is_missing_is_named() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    put_stream(root, "loom.a/proc.1/thread.1", json!({"rank": 0, "nranks": 2}), &[]);
    put(root, "loom.a/proc.1/thread.2/stream.json", "{}");
    fs::create_dir(root.join("loom.a/proc.1/thread.3")).unwrap();
    put(root, "loom.a/proc.1/thread.4.json", "{}");
    std::os::unix::fs::symlink("gone", root.join("loom.a/proc.1/thread.5")).unwrap();
    put_stream(root, "loom.a/proc.1/thread.6", json!({}), &[]);
    put(root, "loom.a/proc.1/thread.6/stream.obs", "");
    put(root, "loom.a/proc.2/metadata.json", "{}");
    put(root, offsets::FILE, "0 a 0\n1 b 5\n");
    let notes = read_folders(root, &[""]).notes;
    let named: Vec<_> = notes.iter().map(|note| (note.path.strip_prefix(root).unwrap(), note.kind)).collect();
    let expected = [
        ("loom.a/proc.1/thread.2/stream.json", NoteKind::Damage),
        ("loom.a/proc.1/thread.3", NoteKind::Damage),
        ("loom.a/proc.1/thread.4.json", NoteKind::Damage),
        ("loom.a/proc.1/thread.5", NoteKind::Damage),
        ("loom.a/proc.1/thread.6/stream.obs", NoteKind::Damage),
        ("loom.a/proc.2", NoteKind::Warning),
        (offsets::FILE, NoteKind::Warning),
        ("", NoteKind::Warning),
    ];
    assert_eq!(named, expected.map(|(path, kind)| (Path::new(path), kind)));
    assert!(notes[7].reason.ends_with("rank 1 is missing"));
}

#[test]
fn written_metadata_declares_the_cpus_and_models_in_use() {
    let root = tempfile::tempdir().unwrap();
    let start = [2, 0, 0, 0, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0, 0, 0];
    let events = [sample("OHx", 1, &start), sample("MUi", 2, b""), sample("OHe", 3, b"")];
    let about = json!({"loom_cpus": [{"index": 0, "phyid": 8}]});
    put_stream(root.path(), "in/loom.a/proc.1/thread.1", about, &events);
    let opening = open_all(root.path(), &["in"]);
    let written = |version: u32, file: &str| {
        let out = root.path().join(version.to_string());
        let material = Material { catalog: &opening.catalog, sources: vec![(&opening.sources[0], 0)] };
        let mut writer = Box::new(Writer::new(&out, version, ByteOrder::Little, &material));
        each_batch(&opening.sources[0], &opening, Scan::whole(), |batch| {
            for record in &batch.records {
                writer.event(batch.event(record)).unwrap();
            }
        });
        writer.finish().unwrap();
        serde_json::from_slice::<Value>(&fs::read(out.join("loom.a/proc.1").join(file)).unwrap()).unwrap()
    };
    let cpus = json!([{"index": 0, "phyid": 8}, {"index": 1, "phyid": 9}, {"index": 2, "phyid": 10}]);
    let about = written(3, "thread.1/stream.json");
    assert_eq!(about["ovni"]["loom_cpus"], cpus);
    assert_eq!(about["ovni"]["require"], json!({"ovni": "1.1.0", "mpi": "1.0.0"}));
    assert_eq!(written(1, "metadata.json")["cpus"], cpus);
}
