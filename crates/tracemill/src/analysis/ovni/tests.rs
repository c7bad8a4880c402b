//! The machine's rules, and the spans that follow it.

use super::script::write;
use crate::{AccountOptions, Options, Row, Selection, SpanOptions, Trace};

/// The task `work` runs on CPU 10, pauses with its thread, is pinned elsewhere meanwhile, and ends on CPU 11.
pub const MIGRATION: &str = "
    100 a.1 OHx 0
    100 a.2 OHx -1
    110 a.1 VYc 1 work
    110 a.1 VTc 7 1
    120 a.1 VTx 7 0
    150 a.1 VAp
    160 a.1 VTp 7 0
    170 a.1 OHp
    200 a.2 OAr 1 1
    270 a.1 OHr
    275 a.1 VTr 7 0
    280 a.1 VAP
    320 a.1 VTe 7 0
    330 a.1 VSh
    390 a.1 VSf
    400 a.1 OHe
    400 a.2 OHe";

/// Each row's name and group, sum and self time.
fn account(trace: &Trace, group_by: &[&str]) -> Vec<(String, u64, u64)> {
    let options =
        AccountOptions { then_by: group_by.iter().map(|&field| field.into()).collect(), ..Default::default() };
    let named = |row: Row| {
        let groups = if row.groups.is_empty() { row.group.into_iter().collect() } else { row.groups };
        ([vec![row.name], groups].concat().join(" @"), row.sum, row.self_time)
    };
    let mut rows: Vec<_> = trace.account(&options).unwrap().rows.into_iter().map(named).collect();
    rows.sort();
    rows
}

fn assert_has(rows: &[(String, u64, u64)], wanted: &[(&str, u64, u64)]) {
    for &(name, sum, own) in wanted {
        assert!(rows.contains(&(name.into(), sum, own)), "{name} has not {sum} and {own} in {rows:#?}");
    }
}

fn refusal(script: &str) -> String {
    let folder = write(script);
    let lenient = Trace::open(folder.path()).unwrap();
    assert!(!lenient.account(&AccountOptions::default()).unwrap().outcome.notes.is_empty());
    let strict = Options::new().strict(true).open([folder.path()]).unwrap();
    assert!(strict.account(&AccountOptions::default()).is_err());
    strict.check().unwrap_err().to_string()
}

#[test]
fn paused_time_does_not_count_and_hunger_does() {
    let folder = write(MIGRATION);
    let trace = Options::new().strict(true).open([folder.path()]).unwrap();
    let wanted = [
        ("work", 40 + 45, 30 + 40),
        ("VAp nosv_pause", 30, 30),
        ("task paused", 15, 0),
        ("VSh hungry for work", 60, 60),
        ("thread paused", 100, 100),
        ("nOS-V progressing", 200 + 300, 200 + 300),
    ];
    assert_has(&account(&trace, &[]), &wanted);
    assert_eq!(trace.check().unwrap().events, 17);
}

#[test]
fn time_goes_to_the_cpu_and_the_rank_that_had_it() {
    let folder = write(MIGRATION);
    let trace = Trace::open(folder.path()).unwrap();
    let wanted = [
        ("work @10", 40, 30),
        ("work @11", 45, 40),
        ("thread running @virtual", 300, 300),
        ("thread paused @(none)", 100, 100),
    ];
    assert_has(&account(&trace, &["cpu"]), &wanted);
    assert_has(&account(&trace, &["rank", "taskid"]), &[("work @0 @7", 85, 70)]);
}

#[test]
fn a_tasks_later_stretches_are_selected_with_its_first() {
    let folder = write(MIGRATION);
    let trace = Trace::open(folder.path()).unwrap();
    let of_task = trace.select(&Selection::new().event("VTx")).unwrap();
    assert_eq!(account(&of_task, &[]), [("task paused".into(), 15, 0), ("work".into(), 85, 70)]);
    let late = trace.select(&Selection::new().begin("155ns").end("300ns")).unwrap();
    assert_has(&account(&late, &[]), &[("work", 5 + 25, 20)]);
}

#[test]
fn an_outer_task_has_no_time_while_an_inner_one_runs() {
    let folder = write(
        "0 a.1 OHx 0
        0 a.1 6Yc 1 outer
        0 a.1 6Yc 2 inner
        0 a.1 6Tc 1 1
        0 a.1 6Tc 2 2
        10 a.1 6Tx 1
        20 a.1 6Wt
        21 a.1 6Tx 2
        51 a.1 6Te 2
        52 a.1 6WT
        60 a.1 6Te 1
        60 a.1 POc 1 loop
        60 a.1 POc 2 chunk
        60 a.1 PPc 1 2
        70 a.1 PQx 1
        75 a.1 PPx 1
        95 a.1 PPe 1
        99 a.1 PQe 1
        99 a.1 OHe",
    );
    let trace = Options::new().strict(true).open([folder.path()]).unwrap();
    assert_has(&account(&trace, &[]), &[("outer", 20, 18), ("inner", 30, 30), ("loop", 9, 9), ("chunk", 20, 20)]);
}

#[test]
fn a_breach_names_the_thread_the_time_the_event_and_the_rule() {
    let task = "1 a.1 VYc 1 work\n1 a.1 VTc 7 1";
    let cases = [
        ("5 a.1 VAS", "`VAS`: nOS-V subsystem 14 ends, but it has not begun"),
        ("2 a.1 VAs\n3 a.1 VAp\n5 a.1 VAS", "only the innermost can end, which is nOS-V subsystem `nosv_pause`"),
        ("2 a.1 MS[\n5 a.1 MS[", "`MS[`: MPI function `MPI_Send` is there already"),
        ("2 a.1 OHp\n5 a.1 VAs", "events of nOS-V need a running, cooling or warming thread, and it is paused"),
        ("2 a.1 KCO\n5 a.1 VAs", "while the kernel has taken its CPU"),
        ("5 a.1 OHr", "a thread that is running cannot become running"),
        ("2 a.2 OHx 1\n5 a.1 OAs 1\n9 a.2 OHe", "a CPU runs one thread at a time, and CPU 11 has 2"),
        ("5 a.1 OAs 2", "the loom has no CPU with the index 2"),
        ("5 a.1 OAr 0 9", "the loom has no living thread 9 to pin"),
        ("5 a.1 VTx 7 0", "the task 7 was not created"),
        (&format!("{task}\n5 a.1 VTc 7 1"), "the task 7 exists already"),
        (&format!("{task}\n2 a.1 VTx 7 0\n5 a.1 VTr 7 0"), "the task 7 is running already"),
        (
            &format!("{task}\n1 a.1 VTc 8 1\n2 a.1 VTx 7 0\n5 a.1 VTx 8 0"),
            "begins within the task 7, which is not paused",
        ),
        ("5 a.1 ZZZ", "no model has such an event"),
        ("4 a.1 VAs\n5 a.1 OHe", "the end of the trace: nOS-V subsystem `nosv_submit` has not ended"),
        ("5 a.1 OB.", "the end of the trace: a thread must be done by then, and it is running"),
    ];
    for (events, rule) in cases {
        let text = refusal(&format!("0 a.1 OHx 0\n{events}"));
        assert!(text.contains("thread 1 of process 1 on a, at 0.000000005, ") && text.contains(rule), "{text}");
    }
}

#[test]
fn a_span_whose_end_is_missing_is_not_measured() {
    let folder = write("0 a.1 OHx 0\n10 a.1 VAs\n20 a.1 VAp\n50 a.1 VAS\n60 a.1 OHe");
    let spans = Trace::open(folder.path()).unwrap().spans(&SpanOptions::new()).unwrap().map(Result::unwrap);
    let calls: Vec<_> = spans.filter(|span| span.name.starts_with("VA")).map(|span| (span.name, span.dur)).collect();
    assert_eq!(calls, [("VAs nosv_submit".to_owned(), 40)]);
}

#[test]
fn two_types_with_one_hash_stay_apart() {
    let folder = write(
        "0 a.1 OHx 0\n0 a.1 VYc 1 t33675\n0 a.1 VYc 2 t61351\n0 a.1 VTc 1 1\n0 a.1 VTc 2 2
        10 a.1 VTx 1 0\n20 a.1 VTe 1 0\n30 a.1 VTx 2 0\n130 a.1 VTe 2 0\n140 a.1 OHe",
    );
    assert_has(&account(&Trace::open(folder.path()).unwrap(), &[]), &[("t33675", 10, 10), ("t61351", 100, 100)]);
}
