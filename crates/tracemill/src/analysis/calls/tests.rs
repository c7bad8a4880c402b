//! The files behind descriptors, and requests to disks.

use crate::analysis::scenario;
use crate::{AccountOptions, SpanKind, SpanOptions, Trace};

/// The file of each `fsync` that follows the script's other calls. A line is a thread, a call, its arguments and its
/// results, or else an event.
fn files(calls: &str) -> Vec<String> {
    let mut script = "@kernel domain=kernel\n".to_owned();
    for (line, time) in calls.lines().map(str::trim).zip((10_u64..).step_by(10)) {
        let (tid, line) = line.split_once(' ').unwrap();
        let context = format!("tid={tid} pid={}", &tid[..1]);
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        script += &match rest.split_once("->") {
            Some((arguments, results)) => format!(
                "{time} 0 syscall_entry_{name} {context} | {arguments}\n{} 0 syscall_exit_{name} {context} | {results}\n",
                time + 1
            ),
            None => format!("{time} 0 {name} {context} | {rest}\n"),
        };
    }
    let folder = scenario::write(&script);
    let options = AccountOptions { then_by: vec!["ts".into(), "file".into()], ..Default::default() };
    let mut rows = Trace::open(folder.path()).unwrap().account(&options).unwrap().rows;
    rows.retain(|row| row.name == "syscall fsync");
    rows.sort_by_key(|row| row.groups[0].parse::<u64>().unwrap());
    rows.into_iter().map(|row| row.groups[1].clone()).collect()
}

#[test]
fn a_file_follows_its_descriptor_through_dup_fork_and_close() {
    let found = files(
        "1 openat filename=/data -> ret=3
        1 openat dfd=3 filename=log -> ret=4
        1 dup2 oldfd=4 newfd=9 -> ret=9
        1 fcntl fd=4 cmd=1030 -> ret=10
        1 fcntl fd=4 cmd=1 -> ret=3
        1 sched_process_fork child_tid=2 child_pid=2
        1 close fd=4 -> ret=0
        1 fsync fd=4 -> ret=0
        2 fsync fd=4 -> ret=0
        11 fsync fd=9 -> ret=0
        1 fsync fd=10 -> ret=0
        1 fsync fd=3 -> ret=0
        1 pipe2 -> ret=0 fildes=[4,5]
        1 fsync fd=5 -> ret=0
        1 fsync fd=0 -> ret=0
        1 openat filename=/missing -> ret=18446744073709551614
        1 close_range fd=5 max_fd=4294967295 -> ret=0
        1 fsync fd=9 -> ret=0",
    );
    assert_eq!(found, ["(none)", "/data/log", "/data/log", "/data/log", "/data", "pipe", "(none)", "(none)"]);
}

#[test]
fn exec_closes_the_descriptors_that_asked_for_it() {
    let found = files(
        "1 openat filename=/secret flags=524288 -> ret=3
        1 openat filename=/kept flags=0 -> ret=4
        1 dup fildes=3 -> ret=5
        1 fcntl fd=4 cmd=1030 -> ret=6
        1 sched_process_exec tid=1 old_tid=1 filename=/bin/next
        1 fsync fd=3 -> ret=0
        1 fsync fd=4 -> ret=0
        1 fsync fd=5 -> ret=0
        1 fsync fd=6 -> ret=0",
    );
    assert_eq!(found, ["(none)", "/kept", "/secret", "(none)"]);
}

#[test]
fn a_walk_through_folders_makes_no_endless_path() {
    let walk = "1 openat dfd=3 filename=.. -> ret=3\n".repeat(2000);
    let found = files(&format!("1 openat filename=/ -> ret=3\n{walk}1 fsync fd=3 -> ret=0"));
    assert!(found[0].ends_with("../..") && found[0].len() <= 4096);
}

#[test]
fn a_field_named_file_is_the_group_of_its_own_spans_alone() {
    assert_eq!(files("1 open filename=/log -> ret=3\n1 other file=/elsewhere\n1 fsync fd=3 -> ret=0"), ["/log"]);
}

#[test]
fn a_state_dump_names_files_until_a_loss() {
    let found = files(
        "9 lttng_statedump_process_state tid=1 pid=1 file_table_address=77
        9 lttng_statedump_file_descriptor file_table_address=77 fd=3 filename=/new
        9 lttng_statedump_file_descriptor pid=1 fd=4 filename=/old
        1 fsync fd=3 -> ret=0
        1 fsync fd=4 -> ret=0
        1 LOST
        1 fsync fd=3 -> ret=0",
    );
    assert_eq!(found, ["/new", "/old", "(none)"]);
}

#[test]
fn disks_and_interrupts_have_names() {
    let folder = scenario::write(
        "1 0 lttng_statedump_block_device | dev=8388608 diskname=sda
        10 0 block_rq_issue | dev=8388608 sector=64 nr_sector=8
        11 0 block_rq_issue | dev=8388624 sector=64 nr_sector=8
        12 0 block_rq_issue | dev=8388608 sector=0 nr_sector=0
        20 1 irq_handler_entry | irq=24 name=ahci
        21 1 block_rq_complete | dev=8388608 sector=18446744073709551615 nr_sector=0
        22 1 block_rq_complete | dev=8388608 sector=64 nr_sector=8
        22 1 block_rq_complete | dev=8388608 sector=64 nr_sector=0
        25 1 irq_handler_exit | irq=24
        30 1 irq_softirq_entry | vec=4
        31 1 block_rq_complete | dev=8388624 sector=64 nr_sector=8
        33 1 irq_softirq_exit | vec=4",
    );
    let mut spans = Trace::open(folder.path()).unwrap().spans(&SpanOptions::new()).unwrap();
    let found: Vec<_> = spans.by_ref().map(Result::unwrap).map(|span| (span.kind, span.name, span.dur)).collect();
    let want = [
        (SpanKind::Disk, "disk sda", 9),
        (SpanKind::Disk, "disk sda", 12),
        (SpanKind::Interrupt, "irq 24 (ahci)", 5),
        (SpanKind::Disk, "disk 8:16", 20),
        (SpanKind::Interrupt, "softirq 4 (BLOCK)", 3),
    ];
    assert_eq!(found, want.map(|(kind, name, duration)| (kind, name.to_owned(), duration)));
    assert!(spans.outcome().notes.is_empty());
}

#[test]
fn a_request_that_completes_in_parts_ends_with_the_last() {
    let folder = scenario::write(
        "40 0 block_rq_issue | dev=1 sector=64 nr_sector=16
        41 0 block_rq_complete | dev=1 sector=64 nr_sector=8
        48 0 block_rq_complete | dev=1 sector=72 nr_sector=8",
    );
    let spans = Trace::open(folder.path()).unwrap().spans(&SpanOptions::new()).unwrap();
    assert_eq!(spans.map(|span| span.unwrap().dur).collect::<Vec<_>>(), [8]);
}

#[test]
fn a_request_ends_though_its_disk_is_named_meanwhile() {
    let folder = scenario::write(
        "40 0 block_rq_issue | dev=8388608 sector=64 nr_sector=8
        41 0 lttng_statedump_block_device | dev=8388608 diskname=sda
        47 0 block_rq_complete | dev=8388608 sector=64 nr_sector=8",
    );
    let mut spans = Trace::open(folder.path()).unwrap().spans(&SpanOptions::new()).unwrap();
    assert_eq!(spans.by_ref().map(|span| span.unwrap().dur).collect::<Vec<_>>(), [7]);
    assert!(spans.outcome().notes.is_empty());
}
