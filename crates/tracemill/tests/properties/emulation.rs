//! An ovni trace's tasks have the time that they ran for, and its spans have the totals of its Paraver trace.

use std::collections::BTreeMap;
use std::path::Path;

use tracemill::{AccountOptions, ConvertOptions, Row, Selection, SpanKind, Target, Trace};

use crate::generate::Runtime;
use crate::{any_options, for_seeds};

const STATE: u64 = 4;
const AFFINITY: u64 = 6;
const TASK_TYPE: u64 = 11;
const SUBSYSTEM: u64 = 13;
const PROGRESS: u64 = 16;
const MPI: u64 = 25;
const NANOS6_PROGRESS: u64 = 40;

#[test]
fn each_type_of_task_has_the_time_that_it_ran_on_each_cpu() {
    for_seeds(100, |rng| {
        let truth = Runtime::new(rng);
        let trace = any_options(rng).strict(true).open([truth.folder.path()]).unwrap();
        trace.check().unwrap();
        let rows = account(&trace, &["rank", "cpu"]).into_iter().filter(|row| row.kind == SpanKind::Task);
        let got: BTreeMap<_, _> =
            rows.map(|row| ([row.name, row.groups[0].clone(), row.groups[1].clone()], row.sum)).collect();
        assert_eq!(got, truth.times);
    });
}

#[test]
fn the_totals_of_any_time_range_are_paravers() {
    for_seeds(100, |rng| {
        let truth = Runtime::new(rng);
        let trace = any_options(rng).open([truth.folder.path()]).unwrap();
        let begin = rng.u64(..2000);
        let range = Selection::new().begin(format!("{begin}ns")).end(format!("{}ns", begin + rng.u64(..20_000)));
        let trace = if rng.bool() { trace.select(&range).unwrap() } else { trace };
        let scratch = tempfile::tempdir().unwrap();
        trace.convert(scratch.path().join("out"), &ConvertOptions::new(Target::Paraver)).unwrap();

        let mut got = BTreeMap::<_, u64>::new();
        for row in account(&trace, &[]) {
            let mut add =
                |number: u64, label: &str, time: u64| *got.entry((number, label.to_owned())).or_default() += time;
            match (row.kind, row.name.split_once(' ')) {
                (SpanKind::Task, _) => {
                    add(TASK_TYPE, &row.name, row.sum);
                    add(SUBSYSTEM, "task body", row.self_time);
                }
                (SpanKind::State, Some(("task", "paused"))) => add(SUBSYSTEM, "task body", row.self_time),
                (SpanKind::State, Some(("thread", state))) => add(STATE, state, row.sum),
                (SpanKind::State, Some(("nOS-V", state))) => add(PROGRESS, state, row.sum),
                (SpanKind::State, Some(("Nanos6", state))) => add(NANOS6_PROGRESS, state, row.sum),
                (SpanKind::Region, Some(("MS[", label))) => add(MPI, label, row.self_time),
                (SpanKind::Region, Some((_, label))) => add(SUBSYSTEM, label, row.self_time),
                _ => panic!("{row:?} is of no channel"),
            }
        }
        got.retain(|_, time| *time > 0);
        let mut want = totals(&scratch.path().join("out/thread"));
        want.retain(|(number, label), time| *number != AFFINITY && label != "done" && *time > 0);
        assert_eq!(got, want);
    });
}

fn account(trace: &Trace, group_by: &[&str]) -> Vec<Row> {
    let mut options = AccountOptions::default();
    options.then_by = group_by.iter().map(|&field| field.into()).collect();
    trace.account(&options).unwrap().rows
}

/// By type and label, the time in all rows of a Paraver trace.
fn totals(stem: &Path) -> BTreeMap<(u64, String), u64> {
    let [events, labels] = ["prv", "pcf"].map(|end| std::fs::read_to_string(stem.with_extension(end)).unwrap());
    let label = |number: u64, value: u64| {
        let own = labels.split(&format!("EVENT_TYPE\n0 {number} ")).nth(1)?.split("\n\n").next()?;
        own.lines().find_map(|line| line.strip_prefix(&format!("{value} ")))
    };
    let mut totals = BTreeMap::new();
    let mut add = |number: u64, (since, value): (u64, u64), until: u64| {
        if let Some(label) = label(number, value).filter(|_| value != 0) {
            *totals.entry((number, label.to_owned())).or_default() += until - since;
        }
    };
    let mut current = BTreeMap::new();
    for line in events.lines().skip(1) {
        let numbers: Vec<u64> = line.split(':').map(|part| part.parse().unwrap()).collect();
        let (row, time) = (numbers[4], numbers[5]);
        for pair in numbers[6..].chunks(2) {
            if let Some(last) = current.insert((row, pair[0]), (time, pair[1])) {
                add(pair[0], last, time);
            }
        }
    }
    let end = events.split("):").nth(1).unwrap()[..20].parse().unwrap();
    for ((_, number), last) in current {
        add(number, last, end);
    }
    totals
}
