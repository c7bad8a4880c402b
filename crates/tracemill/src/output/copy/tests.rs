//! A copy has the spans of its original, or a warning says which it has not.

use std::collections::BTreeMap;

use crate::analysis::scenario;
use crate::{ConvertOptions, Options, Selection, SpanOptions, Target, Trace};

struct Copy {
    /// The name, duration and self time of each span that lasts.
    spans: Vec<String>,
    threads: Vec<Option<u64>>,
    warnings: String,
}

fn copy_with(script: &str, selection: Selection, options: &ConvertOptions) -> Copy {
    let folder = scenario::write(script);
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("copy");
    let outcome = Trace::open(folder.path()).unwrap().select(&selection).unwrap().convert(&path, options).unwrap();
    let map = Some(path.with_extension("yaml")).filter(|map| map.exists());
    let copy = map.into_iter().fold(Options::new(), Options::instr_map).open([path]).unwrap();
    let spans: Vec<_> =
        copy.spans(&SpanOptions::new()).unwrap().map(Result::unwrap).filter(|span| span.dur > 0).collect();
    Copy {
        spans: spans.iter().map(|span| format!("{} {} {}", span.name, span.dur, span.self_time)).collect(),
        threads: spans.iter().map(|span| span.tid).collect(),
        warnings: outcome.notes.iter().map(|note| format!("{note}\n")).collect(),
    }
}

fn copy(script: &str, target: Target) -> Copy {
    copy_with(script, Selection::new(), &ConvertOptions::new(target))
}

#[test]
fn a_span_stays_whole_when_its_process_becomes_known() {
    let script = "0 0 sched_switch | prev_tid=0 next_tid=7
        10 0 syscall_entry_write
        20 1 lttng_statedump_process_state | tid=7 pid=5 name=a
        50 0 syscall_exit_write";
    for target in [Target::Heph, Target::XRay] {
        assert_eq!(copy(script, target).spans, ["syscall write 40 40"], "{target:?}");
    }
}

#[test]
fn a_containers_system_calls_stay_within_its_requests() {
    let script = "@kernel domain=kernel
        1 0 lttng_statedump_process_state tid=9 pid=9 | tid=501 pid=500 name=a vtid=2 vpid=1
        20 0 syscall_entry_read tid=501 pid=500
        50 0 syscall_exit_read tid=501 pid=500
        @program
        10 0 job_begin vtid=2 vpid=1
        110 0 job_end vtid=2 vpid=1";
    for target in [Target::Heph, Target::XRay] {
        assert_eq!(copy(script, target).spans, ["syscall read 30 30", "job 100 70"], "{target:?}");
    }
}

#[test]
fn idle_tasks_stay_apart() {
    let script =
        "0 0 a_begin | perf_tid=0\n90 1 a_begin | perf_tid=0\n100 0 a_end | perf_tid=0\n190 1 a_end | perf_tid=0";
    for target in [Target::Heph, Target::XRay] {
        assert_eq!(copy(script, target).spans, ["a 100 100", "a 100 100"], "{target:?}");
    }
}

#[test]
fn what_a_format_changes_is_named() {
    let crossing = "0 - a_begin\n10 - b_begin\n20 - a_end\n1000 - b_end";
    assert!(copy(crossing, Target::XRay).warnings.contains("outlive the one they begin in (1)"));
    let kept = copy(crossing, Target::Heph);
    assert_eq!(kept.spans, ["a 20 20", "b 990 990"]);
    assert!(!kept.warnings.contains("outlive"));

    let thrown = "0 - func_entry | addr=0x1\n10 - func_entry | addr=0x2\n100 - func_exit | addr=0x1";
    assert!(copy(thrown, Target::Heph).warnings.contains("as after an exception (1)"));
    assert_eq!(copy(thrown, Target::XRay).spans, ["0x2 90 90", "0x1 100 10"]);

    let lossy = "0 0 a_begin\n5 0 LOST\n9 0 a_end";
    assert!(copy(lossy, Target::Heph).warnings.contains("cannot be measured"));
}

#[test]
fn a_cut_with_context_has_each_cpus_last_switch_before_it() {
    let script = "1 0 sched_switch | prev_tid=0 next_tid=1
        5 0 sched_switch | prev_tid=1 next_tid=2
        6 1 sched_switch | prev_tid=0 next_tid=3
        20 0 syscall_entry_read
        30 0 syscall_exit_read
        40 1 syscall_entry_read
        60 1 syscall_exit_read";
    let mut options = ConvertOptions::new(Target::Ctf2);
    options.keep_context = true;
    let cut = copy_with(script, Selection::new().begin("10ns"), &options);
    assert_eq!(cut.spans, ["syscall read 10 10", "syscall read 20 20"]);
    assert_eq!(cut.threads, [Some(2), Some(3)]);
}

#[test]
fn parquet_names_the_damage_that_cost_it_a_span() {
    let folder = scenario::write("1 - job_begin\n2 - tick\n8 - PACKET\n9 - job_end");
    let stream = folder.path().join("trace/stream_0");
    let bytes = std::fs::read(&stream).unwrap();
    std::fs::write(stream, &bytes[..bytes.len() - 3]).unwrap();
    let trace = Trace::open(folder.path()).unwrap().select(&Selection::new().end("5ns")).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let outcome = trace.convert(scratch.path().join("tables"), &ConvertOptions::new(Target::Parquet)).unwrap();
    assert!(outcome.is_damaged());
    assert_eq!(outcome.events, 2);
}

#[test]
fn a_cut_with_its_context_has_only_the_losses_that_may_be_in_it() {
    let packets = (0..6)
        .map(|step| format!("{} 0 LOST\n{} 0 tick\n{} 0 tick\n", 100 * step + 100, 100 * step + 110, 100 * step + 150));
    let folder = scenario::write(&format!("10 0 tick\n{}", packets.collect::<String>()));
    let mut options = ConvertOptions::new(Target::Ctf1);
    options.keep_context = true;
    let lost_between = |begin: &str, end: &str| {
        let scratch = tempfile::tempdir().unwrap();
        let cut = Trace::open(folder.path()).unwrap().select(&Selection::new().begin(begin).end(end)).unwrap();
        cut.convert(scratch.path().join("cut"), &options).unwrap();
        Trace::open(scratch.path()).unwrap().check().unwrap().lost_events
    };
    assert_eq!(lost_between("305ns", "320ns"), 1);
    // That of the packet before may end here, and that of the next may begin here.
    assert_eq!(lost_between("290ns", "360ns"), 3);
    assert_eq!(lost_between("1ns", "1000ns"), 6);
}

#[test]
fn one_stream_on_several_threads_gives_the_bytes_that_one_event_at_a_time_gives() {
    let event = |number: u64| {
        // Its clock steps back once, which splits the stream.
        let time = 1000 * (number % 30_000) + 1;
        let loss = if number % 7001 == 7000 { format!("{time} 0 LOST\n") } else { String::new() };
        format!("{loss}{time} 0 e{} | n={number} text=t{}\n", number % 3, "x".repeat(number as usize % 9))
    };
    let folder = scenario::write(&(0..32_000).map(event).collect::<String>());
    let trace = Options::new().threads(3).piece_sizes(3000, 100).open([folder.path()]).unwrap();
    assert!(super::spread::is_worthwhile(&trace));
    for target in [Target::Ctf1, Target::Ctf2Prop, Target::Ctf16] {
        // A limit needs the merge, which gives the writer one event at a time.
        let [spread, merged] = [Selection::new(), Selection::new().limit(u64::MAX)].map(|selection| {
            let scratch = tempfile::tempdir().unwrap();
            let path = scratch.path().join("copy");
            let outcome = trace.select(&selection).unwrap().convert(&path, &ConvertOptions::new(target)).unwrap();
            let files = std::fs::read_dir(path).unwrap().map(Result::unwrap);
            let files: BTreeMap<_, _> =
                files.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())).collect();
            let omissions = outcome.notes.iter().filter(|note| note.reason.starts_with("not kept"));
            (outcome.events, omissions.map(|note| note.reason.clone()).collect::<Vec<_>>(), files)
        });
        assert_eq!((spread.0, &spread.1), (32_000, &merged.1), "{target:?}");
        assert!(spread.2 == merged.2, "{target:?}");
    }
}
