//! What is explained, and in which words.

use crate::analysis::scenario;
use crate::{ExplainOptions, Explanations, Selection, ThreadState, Trace};

const BOOT: &str = "@kernel domain=kernel
    0 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1 next_comm=worker
    0 1 sched_switch | prev_tid=0 prev_state=0 next_tid=2 next_comm=holder\n";

fn explain_with(script: &str, selection: Selection, options: ExplainOptions) -> Explanations {
    let folder = scenario::write(script);
    Trace::open(folder.path()).unwrap().select(&selection).unwrap().explain(&options).unwrap()
}

fn explain(script: &str) -> Explanations {
    explain_with(script, Selection::new(), ExplainOptions::default())
}

/// The worker blocks from 20 to 80, and the lines are what wakes it.
fn with_wakeup(lines: &str) -> String {
    format!(
        "{BOOT}19 0 syscall_entry_futex
        20 0 sched_switch | prev_tid=1 prev_state=1 next_tid=0 next_comm=swapper
        {lines}
        85 0 sched_switch | prev_tid=0 prev_state=0 next_tid=1 next_comm=worker
        86 0 syscall_exit_futex
        200 0 tick\n"
    )
}

const REQUEST: &str = "@program domain=ust\n10 0 request_begin vtid=1 | id=3\n110 0 request_end vtid=1";

#[test]
fn a_wait_leads_to_its_waker_and_what_that_waited_for() {
    let script = with_wakeup(
        "24 1 syscall_entry_clock_nanosleep
        25 1 sched_switch | prev_tid=2 prev_state=1 next_tid=0 next_comm=swapper
        74 1 timer_hrtimer_expire_entry
        75 1 sched_wakeup | tid=2 target_cpu=1
        75 1 timer_hrtimer_expire_exit
        76 1 sched_switch | prev_tid=0 prev_state=0 next_tid=2 next_comm=holder
        80 1 sched_wakeup | tid=1 target_cpu=0",
    );
    let want = "\
request id=3, 100 ns in worker 1: ran 35 ns, waited for a CPU 5 ns, blocked 60 ns
  60 ns  blocked in futex, until holder 2 woke it
    50 ns  holder 2 slept in clock_nanosleep
    9 ns  holder 2 ran (2 times)
  5 ns  waited for an idle CPU to take it
  from 0.000000010 to 0.000000110
  its longest parts:
    67 ns  syscall futex
    33 ns  its own time
";
    assert_eq!(explain(&(script + REQUEST)).to_string(), want);
}

#[test]
fn a_packet_over_loopback_is_its_senders_doing_and_one_from_a_device_is_not() {
    let softirq = "79 1 irq_softirq_entry | vec=3\n80 1 sched_wakeup | tid=1\n81 1 irq_softirq_exit | vec=3";
    let waker = |raise: &str| {
        let cause =
            explain(&(with_wakeup(&format!("{raise}\n{softirq}")) + REQUEST)).explanations.remove(0).causes.remove(0);
        (cause.tid, cause.interrupt)
    };
    assert_eq!(waker("70 1 irq_softirq_raise | vec=3"), (Some(2), None));
    let by_device = "69 1 irq_handler_entry | irq=9\n70 1 irq_softirq_raise | vec=3\n71 1 irq_handler_exit | irq=9";
    assert_eq!(waker(by_device), (None, Some("softirq 3 (NET_RX)".into())));
}

#[test]
fn perfs_flags_tell_an_interrupt_and_its_numbers_a_call() {
    let script = "@kernel domain=kernel machine=x86_64
        0 0 sched:sched_switch | prev_pid=0 prev_state=0 next_pid=1
        5 0 raw_syscalls:sys_enter | id=17 args=[3,0]
        10 0 sched:sched_switch | prev_pid=1 prev_state=2 next_pid=2
        90 0 sched:sched_waking | common_flags=9 pid=1
        95 0 sched:sched_switch | prev_pid=2 prev_state=1 next_pid=1";
    let options = ExplainOptions { tids: vec![1], ..Default::default() };
    let cause = explain_with(script, Selection::new(), options).explanations.remove(0).causes.remove(0);
    assert_eq!((cause.dur, cause.tid, cause.is_uninterruptible), (80, None, true));
    assert_eq!((cause.syscall.as_deref(), cause.interrupt.as_deref()), (Some("pread64"), Some("interrupt")));
}

#[test]
fn with_no_program_a_thread_is_explained_over_the_range_unless_spans_are_named() {
    let script = with_wakeup("80 1 sched_wakeup | tid=1");
    let selection = || Selection::new().filter("thread.tid == 1").begin("50ns").end("100ns");
    let thread = explain_with(&script, selection(), ExplainOptions::default()).explanations.remove(0);
    assert_eq!(
        (&*thread.name, thread.ts, thread.dur, thread.time_in(ThreadState::Blocked)),
        ("worker", 50, 50, Some(30))
    );
    let call = explain_with(&script, selection().event("syscall_*"), ExplainOptions::default()).explanations.remove(0);
    assert_eq!((&*call.name, call.dur, call.time_in(ThreadState::Blocked)), ("syscall futex", 67, Some(60)));
}

#[test]
fn threads_that_wake_each_other_or_themselves_end_the_chain() {
    // No kernel records this: each wakes the other while it is blocked.
    let script = with_wakeup(
        "21 1 sched_switch | prev_tid=2 prev_state=1 next_tid=0 next_comm=swapper
        79 1 sched_wakeup tid=1 | tid=2
        80 1 sched_wakeup tid=2 | tid=1
        81 1 sched_wakeup tid=1 | tid=1",
    );
    let causes = explain(&(script + REQUEST)).explanations.remove(0).causes;
    assert_eq!((causes[0].tid, causes[0].causes[0].tid), (Some(2), Some(1)));
    assert!(causes[0].causes[0].causes.iter().all(|cause| cause.causes.is_empty()));
}

#[test]
fn any_span_is_compared_with_all_of_its_name_whatever_is_selected() {
    let job = |start: u64, id: u64, child: &str, length: u64| {
        let end = start + length;
        format!("{start} - job_begin | id={id}\n{start} - {child}_begin\n{end} - {child}_end\n{} - job_end\n", end + 5)
    };
    let jobs = [job(10, 1, "hit", 10), job(100, 2, "hit", 12), job(200, 3, "miss", 400), job(700, 4, "hit", 14)];
    let script = format!("0 - main_begin\n{}900 - main_end", jobs.concat());
    let found = explain_with(&script, Selection::new().filter("id == 3"), ExplainOptions::default());
    let [span] = &found.explanations[..] else { panic!("{found:?}") };
    assert_eq!(
        (span.stack.join(";"), span.count, span.typical, span.typical_self),
        ("main;job".into(), 4, Some(17), Some(5))
    );
    let children: Vec<_> = span.children.iter().map(|child| (&*child.name, child.sum, child.typical)).collect();
    assert_eq!(children, [("miss", 400, Some(0)), ("hit", 0, Some(10))]);
    assert!(span.causes.is_empty() && found.outcome.notes.is_empty());
}

#[test]
fn what_the_trace_lacks_or_contradicts_is_said() {
    let warnings = |script: &str| explain(script).outcome.notes.iter().map(|note| note.to_string()).collect::<String>();
    assert!(warnings(REQUEST).contains("lttng enable-event -k 'sched_switch"));
    let script = with_wakeup("80 1 sched_wakeup | tid=1");
    assert!(warnings(&(script.clone() + REQUEST)).contains("the trace has no interrupts"));
    assert!(
        warnings(&(script + &REQUEST.replace("110", "50")))
            .contains("the clocks of the program and the kernel disagree")
    );
}

#[test]
fn a_name_cannot_write_to_the_terminal() {
    let text = explain(&(with_wakeup("80 1 sched_wakeup | tid=1").replace("holder", "\x1b[2J") + REQUEST)).to_string();
    assert!(text.contains("until \\x1b[2J 2 woke it") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_span_of_a_thread_that_the_kernel_does_not_know_is_unknown_time() {
    let explained = explain(&(with_wakeup("") + &REQUEST.replace("vtid=1", "vtid=77")));
    assert_eq!(explained.explanations[0].time_in(ThreadState::Unknown), Some(100));
    assert!(explained.outcome.notes.iter().any(|note| note.reason.contains("the state of thread 77")));
}

#[test]
fn no_thread_blocks_in_the_return_from_a_signal() {
    let script = with_wakeup("80 1 sched_wakeup | tid=1").replace("entry_futex", "entry_rt_sigreturn");
    let cause = &explain(&(script + REQUEST)).explanations[0].causes[0];
    assert_eq!((cause.state, cause.syscall.as_deref()), (ThreadState::Blocked, None));
}

#[test]
fn interrupts_without_timers_get_a_warning() {
    let script =
        with_wakeup("70 1 irq_softirq_entry | vec=3\n71 1 irq_softirq_exit | vec=3\n80 1 sched_wakeup | tid=1");
    assert!(explain(&(script + REQUEST)).outcome.notes.iter().any(|note| note.reason.contains("no timers")));
}
