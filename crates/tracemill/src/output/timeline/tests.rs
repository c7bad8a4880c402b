//! Slices are whole wherever they can nest.

use std::collections::HashMap;

use serde_json::Value;

use crate::analysis::scenario;
use crate::{ConvertOptions, Selection, Target, Trace};

/// Each slice's name, times and mark, in the order in which they end.
fn slices(script: &str, selection: Selection) -> Vec<String> {
    let folder = scenario::write(script);
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("trace.json");
    let trace = Trace::open(folder.path()).unwrap().select(&selection).unwrap();
    trace.convert(&path, &ConvertOptions::new(Target::Chrome)).unwrap();
    let written: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();

    let nanos = |event: &Value| (event["ts"].as_f64().unwrap() * 1000.0).round();
    let mut open = HashMap::<_, Vec<&Value>>::new();
    let mut slices = Vec::new();
    for event in written["traceEvents"].as_array().unwrap() {
        let row = open.entry((event["pid"].as_u64(), event["tid"].as_u64())).or_default();
        if event["ph"] == "B" {
            row.push(event);
        } else if event["ph"] == "E" {
            let begin = row.pop().unwrap();
            let mark = ["continues", "unmatched"].into_iter().find(|&mark| event["args"][mark] == true);
            let text =
                format!("{} {}-{} {}", begin["name"].as_str().unwrap(), nanos(begin), nanos(event), mark.unwrap_or(""));
            slices.push(text.trim_end().into());
        }
    }
    assert!(open.values().all(Vec::is_empty));
    slices
}

#[test]
fn a_slice_is_cut_only_by_a_measured_one_that_is_drawn() {
    let script = "100 - a_begin\n200 - b_begin\n300 - a_end\n900 - b_end";
    assert_eq!(slices(script, Selection::new()), ["b 200-300 continues", "a 100-300", "b 300-900"]);
    assert_eq!(slices(script, Selection::new().event("b_*")), ["b 200-900"]);
    assert_eq!(slices(script, Selection::new().begin("500ns")), ["b 200-900"]);
}

#[test]
fn a_span_that_is_not_measured_cuts_none() {
    let script = "@kernel domain=kernel
        10 0 syscall_entry_read tid=1
        40 0 syscall_entry_write tid=1
        50 0 syscall_exit_write tid=1
        @program
        20 0 job_begin vtid=1
        90 0 job_end vtid=1";
    assert_eq!(slices(script, Selection::new()), ["syscall write 40-50", "job 20-90", "syscall read 10-90 unmatched"]);
}

#[test]
fn a_span_stays_whole_when_its_thread_becomes_known() {
    let script = "10 0 syscall_entry_read
        20 0 sched_switch | prev_tid=1 next_tid=2
        30 0 sched_switch | prev_tid=2 next_tid=1
        70 0 syscall_exit_read";
    assert_eq!(slices(script, Selection::new().event("syscall_*")), ["syscall read 10-70"]);
}
