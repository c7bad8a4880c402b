//! States in the cases that the simulated scheduler lacks.

use crate::analysis::scenario;
use crate::{Result, Selection, ThreadOptions, ThreadRow, ThreadTimes, ThreadsBy, Trace};

fn times_with(script: &str, selection: Selection, by: ThreadsBy) -> Result<ThreadTimes> {
    let folder = scenario::write(script);
    Trace::open(folder.path())?.select(&selection)?.thread_times(&ThreadOptions { by, ..Default::default() })
}

/// A thread's running, runnable, blocked and unknown time.
fn states(script: &str, tid: u64) -> [u64; 4] {
    let times = times_with(script, Selection::new(), ThreadsBy::Thread).unwrap();
    let row = times.rows.iter().find(|row| row.tid == Some(tid)).unwrap();
    [row.running, row.runnable, row.blocked, row.unknown]
}

#[test]
fn a_waker_may_begin_before_its_thread_has_left_the_cpu() {
    let start = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        10 1 sched_waking | tid=1
        12 0 sched_switch | prev_tid=1 prev_state=1 next_tid=0\n";
    let end = "20 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1\n30 0 tick";
    assert_eq!(states(&format!("{start}15 1 sched_wakeup | tid=1\n{end}"), 1), [22, 5, 3, 0]);
    assert_eq!(states(&format!("{start}{end}"), 1), [22, 8, 0, 0]);
}

#[test]
fn a_wake_up_of_a_thread_that_goes_on_running_is_spent() {
    let script = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        2 1 sched_waking | tid=1
        50 0 sched_switch | prev_tid=1 prev_state=1 next_tid=0
        1000 0 tick";
    assert_eq!(states(script, 1), [50, 0, 950, 0]);
}

#[test]
fn a_cpu_with_no_switch_and_its_thread_are_unknown() {
    let script = "0 0 sched_switch tid=0 | prev_tid=0 prev_state=0 next_tid=1\n5 1 tick tid=2\n100 0 tick tid=1";
    assert_eq!(states(script, 2), [0, 0, 0, 100]);
    let times = times_with(script, Selection::new(), ThreadsBy::Cpu).unwrap();
    let found: Vec<_> = times.rows.iter().map(|row| (row.cpu, row.running, row.unknown)).collect();
    assert_eq!(found, [(Some(0), 100, 0), (Some(1), 0, 100)]);
    assert!(times.outcome.notes.iter().any(|note| note.reason.starts_with("no switch is recorded on CPU 1")));
}

#[test]
fn a_cpus_row_has_a_picked_threads_time_before_its_matching_event() {
    let script = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        10 0 sched_switch | prev_tid=1 prev_state=0 next_tid=2
        30 0 sched_switch | prev_tid=2 prev_state=0 next_tid=1
        35 0 rare";
    assert_eq!(times_with(script, Selection::new().event("rare"), ThreadsBy::Cpu).unwrap().rows[0].running, 15);
}

#[test]
fn a_thread_has_no_time_before_its_fork_or_after_its_death() {
    let script = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        10 0 sched_process_fork | child_tid=2 child_pid=2
        12 0 sched_wakeup_new | tid=2 target_cpu=0
        20 0 sched_switch | prev_tid=1 prev_state=1 next_tid=2
        25 0 sched_process_exit | tid=2
        30 0 sched_switch | prev_tid=2 prev_state=64 next_tid=0
        99 0 tick";
    assert_eq!(states(script, 2), [10, 8, 0, 0]);
}

#[test]
fn a_last_slice_counts_though_perf_has_no_thread_for_its_switch() {
    let script = "0 0 sched:sched_switch | perf_tid=0 prev_pid=0 prev_state=0 next_pid=7
        40 0 sched:sched_switch | perf_tid=4294967295 prev_pid=7 prev_state=16 next_pid=0
        50 0 tick";
    assert_eq!(states(script, 7), [40, 0, 0, 0]);
}

#[test]
fn time_is_unknown_from_a_loss_until_the_next_change() {
    let script = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        1 1 sched_switch | prev_tid=0 prev_state=0 next_tid=2
        10 0 sched_switch | prev_tid=1 prev_state=1 next_tid=3
        20 1 tick
        40 1 LOST
        40 1 tick
        41 1 PACKET
        41 1 tick
        60 0 sched_wakeup | tid=1 target_cpu=0
        100 0 tick";
    assert_eq!(states(script, 1), [10, 40, 10, 40]);
    assert_eq!(states(script, 2), [19, 0, 0, 81]);
    assert_eq!(states(script, 3), [90, 0, 0, 10]);
}

#[test]
fn a_missing_switch_makes_both_threads_times_unknown() {
    let script = "0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=2
        10 0 sched_switch | prev_tid=2 prev_state=1 next_tid=1
        50 0 sched_switch | prev_tid=2 prev_state=1 next_tid=0
        60 0 tick";
    assert_eq!(states(script, 1), [0, 0, 0, 60]);
    assert_eq!(states(script, 2), [10, 0, 10, 40]);
    let notes = times_with(script, Selection::new(), ThreadsBy::Thread).unwrap().outcome.notes;
    assert!(notes.iter().any(|note| note.reason.starts_with("another thread left the CPU")));
    assert!(
        notes.iter().any(|note| note.to_string().contains("no wake-ups") && note.to_string().contains("sched_wak*"))
    );
}

#[test]
fn rows_may_be_of_processes_and_cpus_and_a_filter_picks_whole_threads() {
    let script = "0 0 lttng_statedump_process_state | tid=1 pid=1 name=main
        0 0 lttng_statedump_process_state | tid=2 pid=1 name=helper
        0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1
        0 1 sched_switch | prev_tid=0 prev_state=0 next_tid=2
        30 1 sched_switch | prev_tid=2 prev_state=1 next_tid=0
        90 0 rare
        100 0 tick";
    let rows = |selection, by| times_with(script, selection, by).unwrap().rows;
    let figures = |row: &ThreadRow| (row.name.clone(), row.running, row.idle, row.share);
    let all = |selection, by| rows(selection, by).iter().map(figures).collect::<Vec<_>>();
    assert_eq!(all(Selection::new(), ThreadsBy::Process), [(Some("main".into()), 130, None, 0.65)]);
    assert_eq!(all(Selection::new(), ThreadsBy::Cpu), [(None, 100, Some(0), 1.0), (None, 30, Some(70), 0.3)]);
    assert_eq!(all(Selection::new().event("rare"), ThreadsBy::Thread), [(Some("main".into()), 100, None, 0.5)]);
    let by_name = Selection::new().filter("thread.name == \"helper\"");
    assert_eq!(all(by_name, ThreadsBy::Thread), [(Some("helper".into()), 30, None, 0.15)]);
}

#[test]
fn a_trace_with_no_switches_is_told_what_to_record() {
    let error = times_with("1 0 tick", Selection::new(), ThreadsBy::Thread).unwrap_err().to_string();
    assert!(error.contains("lttng enable-event -k 'sched_switch") && error.contains("perf sched record"), "{error}");
}

#[test]
fn hosts_that_never_overlap_get_a_warning() {
    let host = |name: &str, from: u64| {
        format!("@{name} hostname={name}\n{from} 0 sched_switch | prev_tid=0 next_tid=1\n{} 0 tick\n", from + 50)
    };
    let warns = |second| {
        let times = times_with(&(host("a", 0) + &host("b", second)), Selection::new(), ThreadsBy::Thread).unwrap();
        times.outcome.notes.iter().any(|note| note.reason.contains("`b` begins 0.000000950 s after `a` ends"))
    };
    assert!(warns(1000) && !warns(20));
}
