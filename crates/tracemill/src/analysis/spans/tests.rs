//! How events pair, and what is not measured.

use crate::analysis::scenario;
use crate::{AccountOptions, Ending, Selection, SpanKind, SpanOptions, Trace};

/// What a script gives.
struct Found {
    /// Each measured span's name, duration and self time.
    spans: Vec<String>,
    warnings: String,
    open: Vec<String>,
}

fn find_with(script: &str, selection: Selection, options: SpanOptions) -> Found {
    let folder = scenario::write(script);
    let trace = Trace::open(folder.path()).unwrap().select(&selection).unwrap();
    let mut all = trace.spans(&options).unwrap();
    let describe = |span: crate::Span| {
        let mark = if span.ending == Ending::Unwound { " unwound" } else { "" };
        format!("{} {} {}{mark}", span.name, span.dur, span.self_time)
    };
    Found {
        spans: all.by_ref().map(|span| describe(span.unwrap())).collect(),
        warnings: all.outcome().notes.iter().map(|note| format!("{note}\n")).collect(),
        open: trace.open_spans(&options).unwrap().spans.into_iter().map(|span| span.name).collect(),
    }
}

fn find(script: &str) -> Found {
    find_with(script, Selection::new(), SpanOptions::new())
}

fn by_rule(script: &str, rule: &str) -> Vec<String> {
    find_with(script, Selection::new(), SpanOptions::new().pair(rule).unwrap()).spans
}

#[test]
fn the_usual_spellings_of_halves_pair() {
    for (begin, end, name) in [
        ("fooBegin", "fooEnd", "foo"),
        ("FOO_START", "FOO_STOP", "FOO"),
        ("probe:f", "probe:f__return", "probe:f"),
        ("isr_enter", "isr_exit_to_scheduler", "isr"),
        ("app:func_entry", "app:func_exit", "app:func"),
    ] {
        assert_eq!(find(&format!("1 - {begin}\n8 - {end}")).spans, [format!("{name} 7 7")]);
    }
    assert!(find("1 - restart\n8 - reend").spans.is_empty());
}

#[test]
fn calls_that_an_exception_ends_count_until_their_callers_exit() {
    let found = find(
        "0 - func_entry | addr=0x1\n10 - func_entry | addr=0x2\n30 - func_entry | addr=0x3\n100 - func_exit | addr=0x1",
    );
    assert_eq!(found.spans, ["0x3 70 70 unwound", "0x2 90 20 unwound", "0x1 100 10"]);
    assert!(found.warnings.contains("as after an exception: 2 calls"));
}

#[test]
fn a_span_that_outlives_a_function_is_not_its_child() {
    let found = find(
        "0 - job_begin
        10 - func_entry | addr=0x1
        15 - txn_begin
        16 - step_begin
        18 - step_end
        20 - func_exit
        50 - txn_end
        100 - job_end",
    );
    assert_eq!(found.spans, ["step 2 2", "0x1 10 8", "txn 35 33", "job 100 60"]);
}

#[test]
fn a_begin_with_no_end_takes_no_time_and_hides_no_child() {
    let found = find("0 - job_begin\n5 - leak_begin\n10 - step_begin\n30 - step_end\n100 - job_end\n@other\n1 - tick");
    assert_eq!(found.spans, ["step 20 20", "job 100 80"]);
    let found = find(
        "0 - leak_end\n1 - job_begin\n5 - leak_begin\n6 - leak_begin\n10 - step_begin\n30 - step_end\n101 - job_end",
    );
    assert_eq!(found.spans, ["step 20 20", "job 100 80"]);
    assert_eq!(found.open, ["leak", "leak"]);
    assert!(found.warnings.contains("With no end: `leak` (2). With no begin: `leak` (1)."), "{}", found.warnings);
}

#[test]
fn a_system_call_that_another_follows_is_not_measured() {
    let found = find(
        "10 0 syscall_entry_read tid=1
        20 0 syscall_entry_write tid=1
        25 0 syscall_exit_write tid=1
        90 0 syscall_exit_read tid=1",
    );
    assert_eq!(found.spans, ["syscall write 5 5"]);
    assert!(found.warnings.contains("contradict them: 1 span\n  Mostly `syscall read` (1)."), "{}", found.warnings);
}

#[test]
fn a_slice_that_the_next_switch_contradicts_is_not_measured() {
    let found = find(
        "10 0 sched_switch | prev_tid=0 next_tid=1 next_comm=a
        50 0 sched_switch | prev_tid=2 next_tid=3 next_comm=c
        70 0 sched_switch | prev_tid=3 next_tid=1 next_comm=a",
    );
    assert_eq!(found.spans, ["c 20 20"]);
    assert!(found.warnings.contains("gave it to: 1 time\n  Mostly `a` (1)."), "{}", found.warnings);
}

#[test]
fn no_span_crosses_either_edge_of_a_packet_that_counts_loss() {
    let found = find(
        "@kernel hostname=a
        10 0 a_begin tid=1
        11 1 blocked_begin tid=2
        20 0 LOST
        21 0 a_end tid=1
        22 0 b_begin tid=1
        25 0 b_end tid=1
        26 0 c_begin tid=1
        30 0 PACKET
        31 0 c_end tid=1
        32 0 d_begin tid=1
        40 0 PACKET
        41 0 d_end tid=1
        50 1 blocked_end tid=2
        @ust hostname=a
        1 0 job_begin vtid=3
        99 0 job_end vtid=3",
    );
    assert_eq!(found.spans, ["b 3 3", "d 9 9", "job 98 98"]);
    assert!(found.warnings.contains("events are missing within: 3 spans"), "{}", found.warnings);
}

#[test]
fn spans_are_still_open_where_a_trace_is_cut() {
    let folder = scenario::write("1 - job_end\n2 - job_begin | id=7\n3 - step_begin\n4 - step_end");
    let stream = folder.path().join("trace/stream_0");
    let bytes = std::fs::read(&stream).unwrap();
    std::fs::write(stream, &bytes[..bytes.len() - 3]).unwrap();
    let open = Trace::open(folder.path()).unwrap().open_spans(&SpanOptions::new()).unwrap();
    assert!(open.outcome.is_damaged());
    assert_eq!(open.spans.iter().map(|span| (&*span.name, span.depth)).collect::<Vec<_>>(), [("job", 0), ("step", 1)]);
    assert_eq!(open.spans[0].begin().unwrap().field("id").unwrap().as_u64(), Some(7));
}

#[test]
fn overlapping_spans_of_one_name_pair_by_their_correlation_id() {
    let script = "0 - copyBegin correlation_id=1\n5 - copyBegin correlation_id=2\n10 - copyEnd correlation_id=1\n15 - copyEnd correlation_id=2";
    assert_eq!(find(script).spans, ["copy 10 10", "copy 10 10"]);
}

#[test]
fn a_rule_may_have_several_keys_with_other_names_at_its_end() {
    let script = "0 0 issue tid=1 | dev=1 sector=8
        1 0 issue tid=1 | dev=2 sector=8
        10 1 done tid=2 | dev=1 block=8
        31 1 done tid=2 | dev=2 block=8";
    assert_eq!(by_rule(script, "issue,done,dev,sector=fields.block"), ["issue..done 10 10", "issue..done 30 30"]);
    // A rule's bare name is the field, not the key.
    assert_eq!(by_rule("0 0 wake tid=1 | tid=9\n4 0 run tid=2 | tid=9", "wake,run,tid"), ["wake..run 4 4"]);

    let folder = scenario::write(script);
    let lacking = Trace::open(folder.path()).unwrap().spans(&SpanOptions::new().pair("issue,done,sector").unwrap());
    assert!(lacking.err().unwrap().to_string().contains("no event `done` has a field or key `sector`"));
}

#[test]
fn a_selection_picks_spans_and_changes_none() {
    let script = "0 0 job_begin tid=1 | id=1
        10 0 syscall_entry_read tid=1
        40 0 syscall_exit_read tid=1
        100 0 job_end tid=1";
    let picked = |selection| find_with(script, selection, SpanOptions::new()).spans;
    assert_eq!(picked(Selection::new().filter("id == 1")), ["job 100 70"]);
    assert_eq!(picked(Selection::new().limit(1)), ["job 100 70"]);
    assert_eq!(picked(Selection::new().begin("30ns").end("50ns")), ["syscall read 30 10", "job 100 10"]);
    assert_eq!(picked(Selection::new().begin("60ns").end("70ns")), ["job 100 10"]);
    assert_eq!(find_with(script, Selection::new(), SpanOptions::new().kind(SpanKind::Region)).spans, ["job 100 70"]);
}

#[test]
fn an_account_splits_by_several_fields_and_keeps_kinds_apart() {
    let folder = scenario::write(
        "0 0 sched_switch | prev_tid=0 next_tid=1 next_comm=job
        1 0 job_begin | size=4 mode=r
        3 0 job_end
        4 0 job_begin | size=4 mode=w
        9 0 job_end
        20 0 sched_switch | prev_tid=1 next_tid=0 next_comm=swapper",
    );
    let options = AccountOptions {
        group_by: Some("fields.size".into()),
        then_by: vec!["mode".into(), "thread.tid".into()],
        ..Default::default()
    };
    let account = Trace::open(folder.path()).unwrap().account(&options).unwrap();
    let rows: Vec<_> = account.rows.iter().map(|row| (row.kind, row.group.as_deref().unwrap(), row.sum)).collect();
    assert_eq!(
        rows,
        [(SpanKind::Cpu, "(none), (none), 1", 20), (SpanKind::Region, "4, w, 1", 5), (SpanKind::Region, "4, r, 1", 2)]
    );
    let csv = account.text(crate::AccountFormat::Csv, None).to_string();
    assert!(csv.contains(",group_1,group_2,group_3\n") && csv.ends_with(",region,0,,4,r,1\n"), "{csv}");
    let text = account.to_string();
    assert!(
        text.starts_with("Regions (--kind region)\n") && text.contains("\n\nTime on a CPU (--kind cpu)\n"),
        "{text}"
    );
}

#[test]
fn many_spans_may_outlive_one_but_not_without_bound() {
    let account = |script: String| {
        let folder = scenario::write(&script);
        Trace::open(folder.path())?.account(&Default::default())
    };
    let inner =
        |half: &str, from: usize| (from..from + 300).map(|time| format!("{time} - io_{half}\n")).collect::<String>();
    let few = account(format!("0 - job_begin\n{}400 - job_end\n{}", inner("begin", 1), inner("end", 500))).unwrap();
    assert_eq!(few.rows.iter().map(|row| (&*row.name, row.count)).collect::<Vec<_>>(), [("io", 300), ("job", 1)]);

    const COUNT: usize = 5_000;
    let names = ["a_begin", "b_begin", "a_end", "c_end", "b_end", "c_begin"];
    let many = account((0..names.len() * COUNT).map(|time| format!("{time} - {}\n", names[time / COUNT])).collect());
    let many = many.unwrap();
    let counts: Vec<_> = many.rows.iter().map(|row| (&*row.name, row.count as usize)).collect();
    assert_eq!(counts, [("a", COUNT), ("b", super::stacks::MAX_SURVIVORS)]);
    assert!(many.outcome.notes.iter().any(|note| note.reason.contains("past the limits")));
}

#[test]
fn a_system_call_that_perf_records_twice_counts_once() {
    let found = find(
        "10 0 raw_syscalls:sys_enter | perf_tid=1 id=0
        11 0 syscalls:sys_enter_read | perf_tid=1
        50 0 raw_syscalls:sys_exit | perf_tid=1 id=0
        51 0 syscalls:sys_exit_read | perf_tid=1",
    );
    assert_eq!((found.spans, found.warnings), (vec!["syscall 0 40 40".into()], String::new()));
}

#[test]
fn a_programs_event_named_like_the_schedulers_leaves_it_a_program() {
    let found = find(
        "@kernel domain=kernel
        10 0 syscall_entry_read tid=1
        40 0 syscall_exit_read tid=1
        @program
        0 0 job_begin vtid=1
        5 0 app:sched_tick vtid=1
        100 0 job_end vtid=1",
    );
    assert_eq!(found.spans, ["syscall read 30 30", "job 100 70"]);
}

#[test]
fn only_an_rtos_tells_its_idle_thread_by_name() {
    let idle = |script| find_with(script, Selection::new(), SpanOptions::new().kind(SpanKind::Idle)).spans;
    assert!(
        idle("0 0 sched_switch | next_tid=7 next_comm=idle3\n9 0 sched_switch | next_tid=8 next_comm=a").is_empty()
    );
    let zephyr = "0 - thread_switched_in | thread_id=7 name=idle\n9 - thread_switched_in | thread_id=8 name=a";
    assert_eq!(idle(zephyr), ["idle 9 9"]);
}

#[test]
fn a_gap_in_the_switches_gives_up_the_spans_whose_thread_they_tell() {
    // The end at 30 and the begin at 40 are on CPU 1, where it is lost who runs.
    let found = find_with(
        "@kernel domain=kernel
        1 0 sched_switch | prev_tid=0 next_tid=1
        2 1 sched_switch | prev_tid=0 next_tid=2
        15 0 sched_switch | prev_tid=1 next_tid=0
        20 1 LOST
        50 1 sched_switch | prev_tid=1 next_tid=0
        51 1 PACKET
        52 1 sched_switch | prev_tid=0 next_tid=0
        60 0 sched_switch | prev_tid=0 next_tid=1
        99 0 sched_switch | prev_tid=1 next_tid=0
        @inferred
        10 0 job_begin
        30 1 job_end
        31 1 step_begin
        32 1 step_end
        33 1 step_begin
        34 1 step_end
        40 1 job_begin
        70 0 job_end
        80 0 job_begin
        85 0 job_end
        @recorded
        5 0 long_begin vtid=9
        95 0 long_end vtid=9",
        Selection::new(),
        SpanOptions::new().kind(SpanKind::Region),
    );
    assert_eq!(found.spans, ["job 5 5", "long 90 90"]);
}

#[test]
fn a_missing_switch_gives_up_the_spans_of_the_thread_that_had_the_cpu() {
    let script = "1 0 sched_switch | prev_tid=0 next_tid=1
        10 0 syscall_entry_read
        11 0 sched_switch | prev_tid=1 next_tid=2
        20 0 syscall_exit_read
        30 0 syscall_entry_read
        31 0 sched_switch | prev_tid=1 next_tid=3
        60 0 sched_switch | prev_tid=3 next_tid=1
        70 0 syscall_exit_read
        80 0 syscall_entry_read
        85 0 syscall_exit_read";
    let found = find_with(script, Selection::new(), SpanOptions::new().kind(SpanKind::Syscall));
    assert_eq!(found.spans, ["syscall read 5 5"]);
}

#[test]
fn a_gap_finds_the_spans_that_have_lived_through_those_of_other_traces() {
    let found = find(
        "@first
        1 0 outer_begin vtid=1
        30 0 moved_begin vtid=1
        50 0 outer_end vtid=1
        70 0 LOST
        71 0 moved_end vtid=1
        @second
        2 0 tick vtid=2
        10 0 LOST
        11 0 tick vtid=2
        40 0 LOST
        41 0 tick vtid=2",
    );
    assert_eq!(found.spans, ["outer 49 49"]);
    assert!(found.warnings.contains("missing within: 1 span\n  Mostly `moved`"), "{}", found.warnings);
}
