//! Which thread each event is taken to have run in.

use crate::analysis::scenario;
use crate::{Options, Selection, SpanKind, SpanOptions, Trace};

/// Each span that is no CPU's slice: its name, its duration, its depth and its track.
fn spans_with(options: Options, script: &str) -> Vec<String> {
    let folder = scenario::write(script);
    let spans = options.open([folder.path()]).unwrap().spans(&SpanOptions::new()).unwrap().map(Result::unwrap);
    let spans = spans.filter(|span| !matches!(span.kind, SpanKind::Cpu | SpanKind::Idle));
    spans.map(|span| format!("{} {} at {} in {}", span.name, span.dur, span.depth, span.track)).collect()
}

fn spans(script: &str) -> Vec<String> {
    spans_with(Options::new(), script)
}

fn times_where(trace: &Trace, filter: &str) -> Vec<i128> {
    let mut events = trace.select(&Selection::new().event("tick").filter(filter)).unwrap().events();
    std::iter::from_fn(|| events.next().unwrap()?.ts()).collect()
}

#[test]
fn a_thread_is_one_in_the_traces_of_its_host_and_no_other() {
    let script = |host: &str| {
        format!(
            "@kernel hostname=a
            10 0 sched_switch | prev_tid=0 prev_comm=swapper next_tid=7 next_comm=worker
            30 0 syscall_entry_read
            40 0 syscall_exit_read
            @ust {host}
            20 0 job_begin vpid=5 vtid=7
            50 0 job_end vpid=5 vtid=7"
        )
    };
    let nested = ["syscall read 10 at 1 in worker 7 of process 5 on a", "job 30 at 0 in worker 7 of process 5 on a"];
    assert_eq!(spans(&script("hostname=a")), nested);
    assert_eq!(spans(&script("")), nested);
    assert_eq!(
        spans(&script("hostname=b")),
        ["syscall read 10 at 0 in worker 7 on a", "job 30 at 0 in thread 7 of process 5 on b"]
    );
}

#[test]
fn the_state_dump_and_forks_tell_containers_apart() {
    let got = spans(
        "@kernel hostname=a
        1 0 lttng_statedump_process_state | tid=500 pid=500 name=one
        2 0 lttng_statedump_process_pid_ns | tid=500 vtid=1 vpid=1 ns_level=1 ns_inum=11
        3 0 lttng_statedump_process_pid_ns | tid=500 vtid=500 vpid=500 ns_level=0 ns_inum=10
        4 0 sched_process_fork | child_comm=two child_tid=600 vtids=[600,1] child_pid=600 child_ns_inum=12
        10 0 sched_switch | prev_tid=0 next_tid=500
        11 1 sched_switch | prev_tid=0 next_tid=600
        30 0 syscall_entry_read
        40 0 syscall_exit_read
        99 1 sched_switch | prev_tid=600 next_tid=0
        @ust hostname=a
        20 0 job_begin vpid=1 vtid=1
        21 1 job_begin vpid=1 vtid=1
        50 0 job_end vpid=1 vtid=1
        71 1 job_end vpid=1 vtid=1",
    );
    let want = [
        "syscall read 10 at 1 in one 500 of process 500 on a",
        "job 30 at 0 in one 500 of process 500 on a",
        "job 50 at 0 in two 600 of process 600 on a",
    ];
    assert_eq!(got, want);
}

#[test]
fn a_reused_id_is_a_new_thread() {
    let got = spans(
        "10 0 sched_switch | prev_tid=0 next_tid=7 next_comm=old
        20 0 syscall_entry_clone
        30 0 sched_switch | prev_tid=7 next_tid=1 next_comm=init
        40 0 sched_process_fork | child_comm=new child_tid=7 child_pid=7
        45 0 sched_process_free | tid=7
        50 0 sched_switch | prev_tid=1 next_tid=7 next_comm=new
        60 0 syscall_exit_clone
        70 0 syscall_entry_read
        75 0 syscall_exit_read",
    );
    assert_eq!(got, ["syscall read 5 at 0 in new 7 #2 of process 7"]);
}

#[test]
fn exec_renames_a_thread_and_gives_it_the_leaders_id() {
    let got = spans(
        "10 0 sched_switch | prev_tid=0 next_tid=8 next_comm=shell
        15 0 job_begin
        20 0 syscall_entry_execve
        30 0 sched_process_exec | filename=/bin/a-name-that-is-too-long tid=7 old_tid=8
        45 0 syscall_exit_execve
        50 0 job_end",
    );
    assert_eq!(got, ["syscall execve 25 at 0 in a-name-that-is- 7 of process 7"]);
}

#[test]
fn the_first_switch_tells_whose_open_spans_those_before_it_were() {
    let got = spans(
        "1 0 syscall_entry_write
        2 0 syscall_exit_write
        10 0 syscall_entry_read
        20 0 sched_switch | prev_tid=7 prev_comm=reader next_tid=0
        30 1 sched_switch | prev_tid=0 prev_comm=swapper next_tid=7
        40 1 syscall_exit_read",
    );
    assert_eq!(got, ["syscall write 1 at 0 in on CPU 0", "syscall read 30 at 0 in reader 7"]);
}

#[test]
fn each_cpu_has_an_idle_task() {
    let got = spans(
        "100 0 x_entry | perf_tid=0
        190 1 x_entry | perf_tid=0
        200 0 x_exit | perf_tid=0
        290 1 x_exit | perf_tid=0",
    );
    assert_eq!(got, ["x 100 at 0 in idle on CPU 0", "x 100 at 0 in idle on CPU 1"]);
}

#[test]
fn an_rtos_core_runs_the_thread_that_was_switched_in() {
    let script = |switch: &str, id: &str| {
        format!(
            "0 - {switch} | {id}=1 name=a
            10 - take_enter
            12 - {switch} | {id}=2 name=b
            20 - take_enter
            22 - {switch} | {id}=1 name=a
            110 - take_exit
            112 - {switch} | {id}=2 name=b
            120 - take_exit"
        )
    };
    let want = ["take 100 at 0 in a 1", "take 100 at 0 in b 2"];
    assert_eq!(spans(&script("thread_switched_in", "thread_id")), want);
    assert_eq!(spans_with(Options::new().switch_event("dispatch,tcb,name"), &script("dispatch", "tcb")), want);
}

#[test]
fn a_field_of_any_type_can_be_named_as_the_thread() {
    let script = "1 - x_begin | who=ant\n2 - x_begin | who=bee\n11 - x_end | who=ant\n12 - x_end | who=bee";
    assert_eq!(spans_with(Options::new().thread_field("who"), script), ["x 10 at 0 in ant", "x 10 at 0 in bee"]);
    let folder = scenario::write(script);
    let misspelt = Options::new().thread_field("whom").open([folder.path()]).unwrap().account(&Default::default());
    assert!(misspelt.unwrap_err().to_string().contains("Did you mean `who`?"));
}

#[test]
fn events_are_selected_by_a_thread_that_is_known_and_never_by_a_guess() {
    let folder = scenario::write(
        "1 0 tick
        2 0 lttng_statedump_process_state | tid=5 pid=5 name=server
        3 0 lttng_statedump_process_state | tid=7 pid=5 name=server
        10 0 sched_switch | prev_tid=0 next_tid=7
        20 0 tick
        25 0 task_rename | tid=7 newcomm=worker
        30 0 tick
        35 0 LOST
        40 0 tick",
    );
    let trace = Trace::open(folder.path()).unwrap();
    assert_eq!(times_where(&trace, "thread.tid == 7 && thread.pid == 5 && thread.process == 'server'"), [20, 30]);
    assert_eq!(times_where(&trace, "thread.name == 'work*'"), [30]);
    assert_eq!(times_where(&trace, "!thread.tid"), [1, 40]);
}
