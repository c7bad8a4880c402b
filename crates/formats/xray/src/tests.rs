//! Logs built byte by byte, read through the format's public face.

use tracemill_core::{ByteOrder, Material, NoteKind, Sink, TimeRange};

use tracemill_core::{Batch, Scan};

use super::*;
use crate::header::{action, kind};

#[derive(Debug, Default, PartialEq)]
struct Reading {
    /// Each event as its thread, its cycles and its fields.
    events: Vec<(u64, u64, String)>,
    notes: Vec<(NoteKind, String)>,
}

impl Reading {
    fn cycles(&self) -> Vec<u64> {
        self.events.iter().map(|event| event.1).collect()
    }

    fn fields(&self) -> Vec<&str> {
        self.events.iter().map(|event| event.2.as_str()).collect()
    }

    fn kinds(&self) -> Vec<NoteKind> {
        self.notes.iter().map(|note| note.0).collect()
    }
}

fn each_batch(bytes: &[u8], scan: Scan, mut each: impl FnMut(&Opening, &Batch)) -> Vec<Note> {
    let input = Input::in_memory(Path::new("log"), bytes.into());
    let mut opening = Opening::default();
    let source = open_input(input, &Default::default(), &mut opening).unwrap();
    let streams = source.streams.clone();
    opening.sources.push(source);
    let scan = Arc::new(scan);
    for stream in streams {
        for mut segment in stream.clone().segments(scan.clone()) {
            let mut batch = Batch::new(opening.catalog.clone(), stream.info().clone());
            let mut goes_on = true;
            while goes_on {
                batch.clear();
                goes_on = segment.read(&mut batch);
                each(&opening, &batch);
            }
        }
    }
    opening.notes
}

fn read_with(bytes: &[u8], scan: Scan) -> Reading {
    let mut reading = Reading::default();
    let mut notes = Vec::new();
    let opening_notes = each_batch(bytes, scan, |_, batch| {
        notes.extend(batch.before.iter().chain(&batch.after).cloned());
        for event in batch.records.iter().map(|record| batch.event(record)) {
            let fields: Vec<_> = event.fields().map(|(_, value)| value.to_string()).collect();
            reading.events.push((event.tid().unwrap(), event.cycles().unwrap(), fields.join(" ")));
        }
    });
    notes.extend(opening_notes.into_iter().filter(|note| !note.reason.contains("--instr-map")));
    reading.notes = notes.into_iter().map(|note| (note.kind, note.reason)).collect();
    reading
}

/// Also checks that the size of the window makes no difference.
fn read(bytes: &[u8]) -> Reading {
    let reading = read_with(bytes, Scan::whole());
    for window in [8, 100] {
        assert!(read_with(bytes, Scan { window, ..Scan::whole() }) == reading, "a window of {window} differs");
    }
    reading
}

fn file_header(version: u8, mode: u8) -> Vec<u8> {
    [&[version, 0, mode, 0, 3, 0, 0, 0][..], &1_000_000_000u64.to_le_bytes(), &4096u64.to_le_bytes(), &[0; 8]].concat()
}

fn metadata(kind: u8, body: &[u8]) -> Vec<u8> {
    let mut record = [&[kind << 1 | 1], body].concat();
    record.resize(16, 0);
    record
}

fn new_cpu(tsc: u64) -> Vec<u8> {
    metadata(kind::NEW_CPU, &[&[1, 0][..], &tsc.to_le_bytes()].concat())
}

fn call(action: u32, id: u32, delta: u32) -> Vec<u8> {
    [(id << 4 | action << 1).to_le_bytes(), delta.to_le_bytes()].concat()
}

fn data(kind: u8, delta: u32, data: &[u8]) -> Vec<u8> {
    let body = [(data.len() as u32).to_le_bytes(), delta.to_le_bytes(), 7u32.to_le_bytes()].concat();
    [&metadata(kind, &body), data].concat()
}

/// A buffer of thread 9, begun at a wall time of `seconds`.
fn buffer(seconds: u8, tsc: u64, records: &[u8]) -> Vec<u8> {
    let start = [metadata(kind::NEW_BUFFER, &[9]), metadata(kind::WALL_TIME, &[seconds]), metadata(kind::PID, &[8])];
    let content = [&start.concat(), &new_cpu(tsc), records].concat();
    [metadata(kind::EXTENTS, &(content.len() as u64).to_le_bytes()), content].concat()
}

fn fdr(buffers: &[Vec<u8>]) -> Vec<u8> {
    [file_header(5, 1), buffers.concat()].concat()
}

/// Entries and exits, with a record of the CPU before every hundredth.
fn calls(tsc: u64, count: u32) -> Vec<u8> {
    let mut tsc = tsc;
    let mut records = Vec::new();
    for index in 0..count {
        if index % 100 == 99 {
            records.extend(new_cpu(tsc));
        }
        let delta = 301 + index * 7919 % 1000;
        records.extend(call(index % 2, 1 + index / 2 % 5, delta));
        tsc += u64::from(delta);
    }
    records
}

fn basic_record(action: u32, id: u32, tsc: u64, tid: u32) -> Vec<u8> {
    let ids = [tid.to_le_bytes(), 18_358u32.to_le_bytes()].concat();
    [&[0, 0, 0, action as u8][..], &id.to_le_bytes(), &tsc.to_le_bytes(), &ids, &[0; 8]].concat()
}

fn basic_argument(id: u32, value: u64, tid: u32) -> Vec<u8> {
    let ids = [id.to_le_bytes(), tid.to_le_bytes(), 18_358u32.to_le_bytes()].concat();
    [&[1, 0, 0, 0][..], &ids, &value.to_le_bytes(), &[0; 8]].concat()
}

/// 300 events, of which the second half is another thread's.
fn basic_log() -> Vec<u8> {
    let mut log = file_header(3, 0);
    for index in 0..300 {
        let (id, tid) = (1 + index / 2 % 5, 18_359 + index / 150);
        let action = if index % 8 == 0 { action::ENTRY_WITH_ARGS } else { index % 2 };
        log.extend(basic_record(action, id, 0x18F4_683E_C6E7_15F9 + u64::from(index) * 2311, tid));
        if action == action::ENTRY_WITH_ARGS {
            log.extend(basic_argument(id, 0x1122_3344_5566_7700 + u64::from(index), tid));
        }
    }
    log
}

fn noise(count: usize) -> Vec<u8> {
    (1..=count as u64).map(|n| (n.wrapping_mul(n).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}

/// Replaces `removed` bytes with `inserted` at each of `places`. No event may be invented, and at most `most` lost.
fn assert_damage_is_contained(
    log: &[u8],
    places: std::ops::Range<usize>,
    removed: usize,
    inserted: &[u8],
    most: usize,
) {
    let whole = read(log);
    assert_eq!(whole.notes, []);
    for at in places {
        let mut bytes = log.to_vec();
        bytes.splice(at..at + removed, inserted.iter().copied());
        let reading = read(&bytes);
        assert!(reading.kinds().contains(&NoteKind::Damage), "at {at}");
        let mut expected = whole.events.iter();
        for event in &reading.events {
            assert!(expected.any(|known| known == event), "at {at}, {event:?} was invented");
        }
        assert!(reading.events.len() + most >= whole.events.len(), "at {at}, {} are left", reading.events.len());
    }
}

#[test]
fn arguments_may_follow_a_plain_entry() {
    let mut records = Vec::new();
    for value in 0..30 {
        records.extend(
            [call(action::ENTRY, 1, 10), metadata(kind::ARGUMENT, &[value]), call(action::EXIT, 1, 40)].concat(),
        );
    }
    let reading = read(&fdr(&[buffer(1, 1000, &records)]));
    assert_eq!(reading.notes, []);
    assert_eq!(reading.fields()[56..], ["1 [28]", "1 false", "1 [29]", "1 false"]);
    assert_eq!(reading.cycles()[58..], [2460, 2500]);

    let records =
        [basic_record(action::ENTRY, 4, 10, 1), basic_argument(4, 77, 1), basic_record(action::TAIL_EXIT, 4, 20, 1)];
    let reading = read(&[file_header(3, 0), records.concat()].concat());
    assert_eq!(reading.notes, []);
    assert_eq!(reading.fields(), ["4 [77]", "4 true"]);
}

#[test]
fn typed_events_are_said_to_cut_their_buffer() {
    let records = [data(kind::TYPED, 5, b"ab"), data(kind::TYPED, 5, b"cd")].concat();
    for (kept, events, seriousness) in [(18, 1, NoteKind::Warning), (20, 1, NoteKind::Damage)] {
        let reading = read(&fdr(&[buffer(1, 1000, &records[..kept]), buffer(2, 2000, &calls(2000, 2))]));
        assert_eq!(reading.events.len(), events + 2);
        assert_eq!(reading.fields()[0], "7 6162");
        assert_eq!(reading.kinds(), [seriousness]);
        assert!(reading.notes[0].1.contains("typed events"));
    }
}

#[test]
fn events_of_any_size_are_read() {
    let sizes = [0, 1, 1 << 20, 0, 70_000];
    let records: Vec<_> = sizes.iter().flat_map(|&size| data(kind::CUSTOM, 1, &vec![0xAB; size])).collect();
    let reading = read(&fdr(&[buffer(1, 0, &records)]));
    assert_eq!(reading.notes, []);
    assert!(reading.fields() == sizes.map(|size| "ab".repeat(size)));
}

#[test]
fn a_range_finds_a_time_that_any_buffer_steps_back_to() {
    let mut buffers: Vec<_> = (1..9).map(|n| buffer(n, u64::from(n) << 50, &call(action::ENTRY, 1, 0))).collect();
    buffers.push(buffer(9, 9 << 50, &[new_cpu(500), call(action::EXIT, 1, 5)].concat()));
    let reading = read_with(&fdr(&buffers), Scan { range: TimeRange { begin: 0, end: 1000 }, ..Scan::whole() });
    assert!(reading.cycles().contains(&505));
    assert_eq!(reading.kinds(), [NoteKind::Quirk]);
}

#[test]
fn a_wrapped_ring_is_sorted_and_a_step_back_is_not() {
    let log = |wall_times: [u8; 2]| {
        let entry = call(action::ENTRY, 1, 1);
        read(&fdr(&[buffer(wall_times[0], 2000, &entry), buffer(wall_times[1], 1000, &entry)]))
    };
    assert_eq!((log([2, 1]).cycles(), log([2, 1]).kinds()), (vec![1001, 2001], vec![]));
    assert_eq!((log([1, 2]).cycles(), log([1, 2]).kinds()), (vec![2001, 1001], vec![NoteKind::Quirk]));
}

#[test]
fn a_damaged_buffer_resumes_where_it_gives_the_time_again() {
    let log = fdr(&[buffer(1, 1 << 44, &calls(1 << 44, 400)), buffer(2, 1 << 45, &calls(1 << 45, 50))]);
    assert_damage_is_contained(&log, 1100..1130, 200, &[0; 200], 100);
    assert_damage_is_contained(&log, 1100..1130, 200, &noise(200), 100);
}

#[test]
fn a_buffer_that_lost_or_gained_bytes_costs_only_its_rest() {
    let log = fdr(&[buffer(1, 1 << 44, &calls(1 << 44, 90)), buffer(2, 1 << 45, &calls(1 << 45, 50))]);
    for count in 1..8 {
        assert_damage_is_contained(&log, 530..546, count, b"", 48);
        assert_damage_is_contained(&log, 530..546, 0, &noise(count), 48);
    }
}

#[test]
fn times_that_lack_the_deltas_of_lost_records_are_not_delivered() {
    let log = fdr(&[buffer(1, 1 << 44, &calls(1 << 44, 90)), buffer(2, 1 << 45, &calls(1 << 45, 50))]);
    // The exit of one function and the entry of the next.
    assert_damage_is_contained(&log, 520..521, 16, b"", 40);
}

#[test]
fn a_zeroed_page_of_a_basic_log_costs_its_own_records() {
    let log = basic_log();
    assert_damage_is_contained(&log, 4096..4097, 4096, &[0; 4096], 114);
    assert_damage_is_contained(&log, 4000..4100, 4096, &[0; 4096], 117);
}

#[test]
fn a_basic_log_resumes_on_the_edge_of_a_record() {
    let log = basic_log();
    for places in [1150..1250, 5380..5480] {
        assert_damage_is_contained(&log, places.clone(), 13, b"", 3);
        assert_damage_is_contained(&log, places.clone(), 0, &[0; 4], 3);
        assert_damage_is_contained(&log, places, 100, &noise(100), 6);
    }
}

#[test]
fn a_cut_log_gives_no_entry_without_its_argument() {
    let log = basic_log();
    assert_eq!(read(&log[..32 + 9 * 32 + 40]).events, read(&log).events[..8]);
    let records = [call(action::ENTRY, 1, 1), call(action::ENTRY_WITH_ARGS, 2, 1), metadata(kind::ARGUMENT, &[5])];
    let log = fdr(&[buffer(1, 0, &records.concat())]);
    for cut in [3, 16] {
        assert_eq!(read(&log[..log.len() - cut]).fields(), ["1 []"]);
    }
}

#[test]
fn recursion_before_a_cut_is_not_taken_for_shifted_records() {
    let records = [call(action::ENTRY, 16, 1), call(action::EXIT, 16, 1), call(action::ENTRY, 16, 1).repeat(6)];
    let log = fdr(&[buffer(1, 0, &records.concat())]);
    assert_eq!(read(&log[..log.len() - 3]).cycles(), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn the_writer_keeps_the_order_of_a_clock_that_steps_back() {
    let log = fdr(&[buffer(1, 1 << 45, &calls(1 << 45, 9000)), buffer(2, 1 << 44, &calls(1 << 44, 9000))]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy");
    let mut writer = None;
    each_batch(&log, Scan::whole(), |opening, batch| {
        let material = Material { catalog: &opening.catalog, sources: vec![(&opening.sources[0], 0)] };
        let writer = writer.get_or_insert_with(|| Box::new(Writer::new(&path, 5, ByteOrder::Big, &material)));
        for record in &batch.records {
            writer.event(batch.event(record)).unwrap();
        }
    });
    writer.unwrap().finish().unwrap();
    assert!(read_with(&std::fs::read(path).unwrap(), Scan::whole()) == read_with(&log, Scan::whole()));
}
