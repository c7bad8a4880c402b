//! What perf.data and trace.dat have beside events: their side bands, losses, clocks and ways of being cut.

use std::path::PathBuf;

use tempfile::TempDir;
use tracemill::{ConvertOptions, Options, Outcome, SpanKind, SpanOptions, Target, ThreadOptions, Trace};

use crate::generate::ftrace::{self, Pages, TraceDat};
use crate::generate::perf::{self, PerfData, Stamp};
use crate::generate::tracefs::{EventFormat, Kernel, Tracing};
use crate::observe;

const KERNEL: Kernel = Kernel::USUAL;
const LAYOUTS: [ftrace::Layout; 4] =
    [ftrace::Layout::Six, ftrace::Layout::Seven, ftrace::Layout::Zstd, ftrace::Layout::Zlib];
const TICK: u16 = 300;
const LEAVES: u64 = 1 << 13;
const IS_PREEMPTED: u64 = 1 << 14;

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn save(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn open(&self, bytes: &[u8]) -> Trace {
        Trace::open(self.save("recording", bytes)).unwrap()
    }
}

fn at(time: u64, cpu: u64, tid: u64) -> Stamp {
    Stamp { time, cpu, pid: if tid == 0 { 0 } else { 10 }, tid }
}

fn profile(parts: u64) -> PerfData {
    let events = vec![("cpu-clock".into(), 1, 0), ("page-faults".into(), 1, 2)];
    PerfData { tracing: Tracing::new(KERNEL, Vec::new()), layout: perf::Layout::File, events, parts }
}

/// Each event's time and CPU.
fn places(trace: &Trace) -> (Vec<(i128, Option<u64>)>, Outcome) {
    let mut events = trace.events();
    let places =
        std::iter::from_fn(|| events.next().unwrap().map(|event| (event.ts().unwrap(), event.cpu()))).collect();
    (places, events.outcome().clone())
}

/// Each thread's id, its name, and the times for which it ran, was runnable and was blocked.
fn states(trace: &Trace) -> Vec<String> {
    let threads = trace.thread_times(&ThreadOptions::default()).unwrap();
    let line = |row: &tracemill::ThreadRow| {
        format!(
            "{} {} {} {} {}",
            row.tid.unwrap(),
            row.name.as_deref().unwrap_or("?"),
            row.running,
            row.runnable,
            row.blocked
        )
    };
    let mut lines: Vec<_> = threads.rows.iter().map(line).collect();
    lines.sort();
    lines
}

fn spans(trace: &Trace, kind: SpanKind) -> Vec<String> {
    let spans = trace.spans(&SpanOptions::new()).unwrap().map(Result::unwrap).filter(|span| span.kind == kind);
    spans.map(|span| format!("{} {} {}", span.name, span.dur, span.self_time)).collect()
}

fn ticks(tracing: &Tracing, times: impl Iterator<Item = u64>) -> Pages {
    let mut pages = Pages::new(tracing);
    times.for_each(|time| _ = pages.add(time, &KERNEL.record(TICK, 77, &[])));
    pages
}

#[test]
fn switch_records_give_states_and_are_no_events() {
    let perf = profile(perf::CPU);
    let ids = |ids: &[u64]| ids.iter().flat_map(|&id| KERNEL.pack(&[(id, 4)])).collect::<Vec<_>>();
    let start =
        [perf.comm(at(0, 0, 10), "app"), perf.other(7, 0, at(90, 0, 10), &ids(&[10, 10, 11, 10, 0, 0]))].concat();
    let end =
        [perf.other(4, 0, at(500, 1, 11), &ids(&[10, 10, 11, 10, 0, 0])), perf.sample(0, at(600, 1, 10), &[])].concat();
    let mut of_cpus = Vec::new();
    let mut of_threads = Vec::new();
    for (time, from, flags, to) in
        [(100, 0, IS_PREEMPTED, 10), (130, 10, IS_PREEMPTED, 11), (200, 11, 0, 10), (450, 10, 0, 11), (500, 11, 0, 10)]
    {
        of_cpus.extend(perf.other(15, LEAVES | flags, at(time, 1, from), &ids(&[10, to])));
        if from != 0 && time < 500 {
            of_threads.extend(perf.other(14, LEAVES | flags, at(time, 1, from), &[]));
        }
        of_threads.extend(perf.other(14, 0, at(time + u64::from(time == 500), 1, to), &[]));
    }
    let scratch = Scratch::new();
    for (switches, first) in [(of_threads, "10 app 379 70 51"), (of_cpus, "10 app 380 70 50")] {
        let trace = scratch.open(&perf.file(&[&start[..], &switches, &end].concat()));
        assert_eq!(places(&trace).0, [(600, Some(1))]);
        assert_eq!(states(&trace), [first, "11 app 120 0 250"]);

        let mut options = ConvertOptions::new(Target::Ctf1);
        options.keep_context = true;
        options.force = true;
        trace.convert(scratch.0.path().join("copy"), &options).unwrap();
        assert_eq!(states(&Trace::open(scratch.0.path().join("copy")).unwrap()), states(&trace));
    }
}

#[test]
fn perfs_losses_are_counted_once_and_what_is_not_read_is_named() {
    let perf = profile(perf::CPU | perf::STACK_USER);
    let sample = |time| perf.sample(0, at(time, 2, 10), &perf.words(&[8, 0xABC, 8]));
    let lost = perf.other(2, 0, at(20, 2, 10), &perf.words(&[PerfData::id(0), 5]));
    let in_all = perf.other(13, 0, at(0, 0, 0), &perf.words(&[7]));
    let (got, outcome) = places(&Scratch::new().open(&perf.file(&[sample(10), lost, sample(30), in_all].concat())));
    assert_eq!((got, outcome.lost_events, outcome.gaps), (vec![(10, Some(2)), (30, Some(2))], 7, 0));
    assert!(outcome.notes.iter().any(|note| note.reason.contains("--call-graph dwarf")));
}

#[test]
fn each_counter_of_a_group_that_rises_is_an_event() {
    let perf = profile(perf::READ);
    let sample = |time, tid, clock, faults| {
        perf.sample(0, at(time, 0, tid), &perf.words(&[2, clock, PerfData::id(0), faults, PerfData::id(1)]))
    };
    let scratch = Scratch::new();
    let (got, _) = observe::by_iterator(
        &scratch.open(&perf.file(&[sample(1, 10, 100, 3), sample(2, 10, 250, 3), sample(3, 11, 40, 0)].concat())),
    );
    let want = [(1, "cpu-clock", 100), (1, "page-faults", 3), (2, "cpu-clock", 150), (3, "cpu-clock", 40)];
    assert_eq!(
        got,
        want.map(|(ts, name, period)| observe::Fact::new(ts, name, &format!(r#""ip":4660,"period":{period}"#)))
    );
}

#[test]
fn large_rounds_of_samples_with_no_cpu_are_sorted() {
    const EACH: u64 = 9000;
    let perf = profile(0);
    let rings =
        (0..2).flat_map(|round| (0..3).flat_map(move |ring| (0..EACH).map(move |n| 1 + 3 * (round * EACH + n) + ring)));
    let records: Vec<_> = rings.flat_map(|time| perf.sample(0, at(time, 0, 10), &[])).collect();
    let (got, outcome) = places(&Scratch::new().open(&perf.file(&records)));
    assert!(got.into_iter().map(|(time, _)| time).eq(1..=6 * i128::from(EACH)) && outcome.notes.is_empty());
}

#[test]
fn a_cut_or_unfinished_perf_data_has_its_whole_samples() {
    let perf = profile(perf::CPU);
    let records: Vec<_> = (1..=5).flat_map(|time| perf.sample(0, at(time, time % 2, 10), &[])).collect();
    let file = perf.file(&records);
    let start = file.windows(records.len()).position(|bytes| bytes == records).unwrap();
    let scratch = Scratch::new();
    for length in start..file.len() {
        let mut cut = file[..length].to_vec();
        // Until perf ends, the size of the records is zero.
        if length % 2 == 0 && length <= start + records.len() {
            cut[48..56].fill(0);
        }
        let (got, outcome) = places(&scratch.open(&cut));
        assert_eq!(got.len(), ((length - start) / (records.len() / 5)).min(5), "at {length}");
        assert!(outcome.is_damaged(), "at {length}");
    }
}

#[test]
fn a_cut_trace_dat_has_its_whole_events_on_their_cpus() {
    let scratch = Scratch::new();
    for layout in LAYOUTS {
        let tracing = Tracing::new(KERNEL, KERNEL.formats());
        let cpus =
            vec![ticks(&tracing, (10..3000).step_by(2)), Pages::new(&tracing), ticks(&tracing, (11..3000).step_by(2))];
        let (file, starts) = TraceDat::new(tracing, layout, cpus).file();
        let mut last_count = 0;
        for length in (starts[0]..file.len() - 1).step_by(199).chain([file.len() - 1]) {
            let (got, outcome) = places(&scratch.open(&file[..length]));
            assert!(got.iter().all(|&(time, cpu)| cpu == Some(2 * (time as u64 % 2))), "{layout:?} at {length}");
            assert!(outcome.is_damaged() && got.len() >= last_count, "{layout:?} at {length}");
            last_count = got.len();
        }
        assert_eq!(last_count, 2990, "{layout:?}");
    }
}

#[test]
fn instances_and_missed_events_are_read() {
    let scratch = Scratch::new();
    for layout in LAYOUTS {
        let tracing = Tracing::new(KERNEL, KERNEL.formats());
        let mut lossy = ticks(&tracing, 1..2);
        for (time, missed) in [(5, 40), (9, 0)] {
            lossy.turn(time, Some(missed));
            lossy.add(time, &KERNEL.record(TICK, 77, &[]));
        }
        let instances = vec![("", vec![lossy]), ("other", vec![ticks(&tracing, 3..4)])];
        let (got, outcome) =
            places(&scratch.open(&TraceDat { instances, ..TraceDat::new(tracing, layout, Vec::new()) }.file().0));
        assert_eq!(got, [1, 3, 5, 9].map(|time| (time, Some(0))));
        assert_eq!((outcome.lost_events, outcome.lost_packets, outcome.notes.len()), (40, 1, 2), "{:?}", outcome.notes);
    }
}

#[test]
fn functions_and_markers_are_spans() {
    let format = |name, id, fields: &[_]| EventFormat { system: "ftrace", name, id, fields: fields.into() };
    let formats = vec![
        format("function", 1, &[("unsigned long ip", 8), ("unsigned long parent_ip", 8)]),
        format("print", 5, &[("unsigned long ip", 8), ("char buf[]", 0)]),
        format("funcgraph_exit", 10, &[("unsigned long func", 8)]),
        format("funcgraph_entry", 11, &[("unsigned long func", 8)]),
    ];
    let tracing =
        Tracing { kallsyms: "1000 T outer\n2000 t inner\n", thread_names: "77 app\n", ..Tracing::new(KERNEL, formats) };
    let call = |id, address| KERNEL.record(id, 77, &KERNEL.pack(&[(address, 8), (0x1010, 8)]));
    let marker = |tid, text: &str| KERNEL.record(5, tid, &[&[0; 8], text.as_bytes(), b"\n\0"].concat());
    let mut pages = Pages::new(&tracing);
    for (time, record) in [
        (10, marker(77, "B|70|frame")),
        (12, marker(77, "S|70|load|4")),
        (14, marker(79, "S|71|load|4")),
        (20, call(11, 0x1000)),
        (23, call(11, 0x2004)),
        (27, call(10, 0x2004)),
        (30, call(10, 0x1000)),
        (35, call(1, 0x2004)),
        (40, marker(77, "hello")),
        (50, marker(77, "E|70")),
        (72, marker(78, "F|70|load|4")),
        (80, marker(79, "F|71|load|4")),
    ] {
        pages.add(time, &record);
    }
    let scratch = Scratch::new();
    let trace = scratch.open(&TraceDat::new(tracing, ftrace::Layout::Zstd, vec![pages]).file().0);
    assert_eq!(spans(&trace, SpanKind::Call), ["inner 4 4", "outer 10 6", "inner 0 0"]);
    assert_eq!(spans(&trace, SpanKind::Mark), ["frame 40 30", "load 60 60", "load 66 66"]);
    let named = trace.select(&tracemill::Selection::new().filter(r#"thread.name == "app""#)).unwrap();
    assert_eq!(named.check().unwrap().events, 9);
}

#[test]
fn a_monotonic_recording_takes_the_times_of_the_programs_trace() {
    const METADATA: &str = "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };
        clock { name = monotonic; freq = 1000000000; offset_s = 1700000000; absolute = true; };
        stream { event.header := struct { integer { size = 64; map = clock.monotonic.value; } timestamp; }; };
        event { name = e; };";
    let scratch = Scratch::new();
    let perf = profile(perf::CPU);
    let tracing = Tracing::new(KERNEL, KERNEL.formats());
    let cpus = vec![ticks(&tracing, 5100..5101)];
    let mut dat = TraceDat::new(tracing, ftrace::Layout::Six, cpus);
    let kernel = [
        scratch.save("perf.data", &perf.file(&perf.sample(0, at(5300, 0, 10), &[]))),
        scratch.save("trace.dat", &dat.file().0),
    ];
    scratch.save("ctf/stream", &5200_u64.to_le_bytes());
    let ctf = scratch.save("ctf/metadata", METADATA.as_bytes());
    // An FDR buffer that was begun at 5 µs of the monotonic clock, and one entry 200 cycles later.
    let record = |kind: u8, numbers: &[(u64, usize)]| {
        [vec![kind << 1 | 1], KERNEL.pack(numbers), vec![0; 15]].concat()[..16].to_vec()
    };
    let buffer = [
        record(0, &[(9, 4)]),
        record(4, &[(0, 8), (5, 4)]),
        record(9, &[(9, 4)]),
        record(2, &[(0, 2), (777_000, 8)]),
        KERNEL.pack(&[(1 << 4, 4), (200, 4)]),
    ]
    .concat();
    let header = KERNEL.pack(&[(5, 2), (1, 2), (3, 4), (1_000_000_000, 8), (4096, 8), (0, 8)]);
    let xray = scratch.save("xray", &[header, record(7, &[(buffer.len() as u64, 8)]), buffer].concat());

    let is_doubted = |outcome: &Outcome| outcome.notes.iter().any(|note| note.reason.contains("cannot be compared"));
    for (program, zero) in [(&ctf, 1_700_000_000_000_000_000), (&xray, 772_000)] {
        let (got, outcome) = places(&Options::new().open(kernel.iter().chain([program])).unwrap());
        assert_eq!(got.iter().map(|(time, _)| time - zero).collect::<Vec<_>>(), [5100, 5200, 5300]);
        assert!(!is_doubted(&outcome));
    }
    dat.clock = "local";
    let first = |dat: &TraceDat| {
        let (got, outcome) = places(&Options::new().open([&scratch.save("trace.dat", &dat.file().0), &ctf]).unwrap());
        (got[0].0, is_doubted(&outcome))
    };
    assert_eq!(first(&dat), (5100, true));
    // Of another host, only the date counts.
    dat.clock = "mono";
    scratch.save("ctf/metadata", format!(r#"{METADATA} env {{ hostname = "other"; }};"#).as_bytes());
    assert_eq!(first(&dat), (5100, true));
    dat.options.push((1, b"0x10\0".into()));
    assert_eq!(first(&dat), (16_000 + 5100, false));
}

#[test]
fn a_trace_dats_offset_and_rate_are_applied() {
    let tracing = Tracing::new(KERNEL, KERNEL.formats());
    let cpus = vec![ticks(&tracing, 3000..3001)];
    let options = vec![(7, b"-70\0".into()), (14, KERNEL.pack(&[(3, 4), (2, 4), (0, 8)]))];
    let dat = TraceDat { clock: "x86-tsc", options, ..TraceDat::new(tracing, ftrace::Layout::Seven, cpus) };
    let (got, outcome) = places(&Scratch::new().open(&dat.file().0));
    assert_eq!((got, outcome.notes), (vec![(3000 * 3 / 4 - 70, Some(0))], Vec::new()));
}

#[test]
fn aux_data_is_passed_over_even_where_it_looks_like_samples() {
    let perf = profile(perf::CPU);
    let samples =
        |times: std::ops::Range<u64>| times.flat_map(|time| perf.sample(0, at(time, 0, 10), &[])).collect::<Vec<_>>();
    let data = samples(500..60_000);
    let aux = perf.record(71, 0, &perf.words(&[data.len() as u64, 0, 0, 0, 0]));
    let (got, outcome) =
        places(&Scratch::new().open(&perf.file(&[samples(1..100), aux, data, samples(100..40_000)].concat())));
    assert!(got.into_iter().map(|(time, _)| time).eq(1..40_000));
    assert!(matches!(&outcome.notes[..], [note] if note.reason.starts_with("AUX data")));
}

#[test]
fn only_a_folder_of_perfs_own_has_further_files() {
    let perf = profile(perf::CPU);
    let sample = |time| perf.sample(0, at(time, time, 10), &[]);
    let scratch = Scratch::new();
    let mut head = perf.file(&sample(1));
    scratch.save("data.0", &sample(2));
    assert_eq!(places(&Trace::open(scratch.save("data", &head)).unwrap()).0.len(), 1);
    // The last feature becomes the one that says so.
    head[72..80].copy_from_slice(&perf.words(&[1 << 1 | 1 << 3 | 1 << 6 | 1 << 24]));
    scratch.save("data", &head);
    scratch.save("data.2", &sample(3));
    let (got, outcome) = places(&Trace::open(scratch.0.path()).unwrap());
    assert!(got.len() == 3 && outcome.gaps == 1 && outcome.notes[0].reason.contains("`data.1` is missing"));
}

#[test]
fn a_sample_with_an_empty_chain_has_its_own_address() {
    let perf = profile(perf::CPU | perf::CALLCHAIN);
    let body = [KERNEL.pack(&[(10, 4), (10, 4)]), perf.words(&[0x1000, 0x1000, 0]), b"[code]\0\0".into()].concat();
    let switch = perf.other(15, LEAVES, at(2, 0, 0), &KERNEL.pack(&[(10, 4), (10, 4)]));
    let records = [perf.other(1, 0, at(1, 0, 10), &body), switch, perf.sample(0, at(3, 0, 10), &perf.words(&[0]))];
    let mut folded = Vec::new();
    Scratch::new()
        .open(&perf.file(&records.concat()))
        .stacks(&SpanOptions::new())
        .unwrap()
        .write_folded(&mut folded)
        .unwrap();
    assert_eq!(folded, b"[cpu-clock];[code] 1000\n");
}

#[test]
fn the_switches_of_some_threads_give_no_states() {
    let fields = vec![("int prev_pid", 4), ("int next_pid", 4)];
    let format = EventFormat { system: "sched", name: "sched_switch", id: 9, fields };
    let perf = PerfData::of_tracepoints(Tracing::new(KERNEL, vec![format]), perf::Layout::File);
    let switch =
        |tid| perf.sample(0, at(5, 0, tid), &perf.raw(&KERNEL.record(9, 10, &KERNEL.pack(&[(10, 4), (11, 4)]))));
    let scratch = Scratch::new();
    let threads = |followed, tid| {
        let map = perf.record(73, 0, &perf.words(&[1, followed, 0, 0]));
        scratch.open(&perf.file(&[map, switch(tid)].concat())).thread_times(&ThreadOptions::default())
    };
    let is_in_container =
        |tid| threads(u64::MAX, tid).unwrap().outcome.notes.iter().any(|note| note.reason.contains("container"));
    assert!(threads(10, 10).is_err() && !is_in_container(10) && is_in_container(2));
}
