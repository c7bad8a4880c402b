//! What the files say, against what the scripts have happen.

use std::collections::BTreeMap;
use std::path::Path;

use crate::analysis::ovni::script::write;
use crate::analysis::ovni::tests::MIGRATION;
use crate::analysis::scenario;
use crate::{ConvertOptions, Outcome, Selection, Target, Trace};

const WORK: i64 = 1_107_063_517;

struct Output {
    folder: tempfile::TempDir,
    outcome: Outcome,
}

impl Output {
    fn of(path: &Path, selection: &Selection, breakdown: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let options = ConvertOptions { breakdown, force: true, ..ConvertOptions::new(Target::Paraver) };
        let trace = Trace::open(path).unwrap().select(selection).unwrap();
        // The second replaces the first.
        trace.convert(folder.path().join("out"), &options).unwrap();
        Self { outcome: trace.convert(folder.path().join("out"), &options).unwrap(), folder }
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    /// The times and values of one type in the row of this name.
    fn steps(&self, stem: &str, row: &str, number: i64) -> Vec<(i64, i64)> {
        let rows = self.text(&format!("{stem}.row"));
        let row = 1 + rows.lines().skip(4).position(|name| name.trim() == row).expect(&rows) as i64;
        let mut steps = BTreeMap::new();
        let mut last_time = 0;
        for line in self.text(&format!("{stem}.prv")).lines().skip(1) {
            let numbers: Vec<i64> = line.split(':').map(|part| part.parse().unwrap()).collect();
            assert!(std::mem::replace(&mut last_time, numbers[5]) <= numbers[5]);
            let own = numbers[6..].chunks(2).filter(|pair| numbers[4] == row && pair[0] == number);
            steps.extend(own.map(|pair| (numbers[5], pair[1])));
        }
        steps.into_iter().collect()
    }

    fn duration(&self) -> u64 {
        self.text("thread.prv").split("):").nth(1).unwrap()[..20].parse().unwrap()
    }
}

#[test]
fn a_thread_that_another_pins_goes_on_at_the_new_cpu() {
    let output = Output::of(write(MIGRATION).path(), &Selection::new(), false);
    assert_eq!(output.steps("thread", "TH 1.1", 6), [(0, 1), (100, 2), (300, 0)]);
    assert_eq!(output.steps("cpu", "CPU 0.10", 11), [(20, WORK), (60, 0)]);
    assert_eq!(output.steps("cpu", "CPU 0.11", 11), [(175, WORK), (220, 0)]);
    assert_eq!(output.steps("cpu", "CPU 0.11", 13), [(170, 15), (180, 11), (220, 0), (230, 6), (290, 0)]);
    assert_eq!(output.steps("cpu", "CPU 0.10", 16), [(0, 100), (70, 101)]);
    assert_eq!(output.steps("cpu", "vCPU 0.*", 2), [(0, 2), (300, 0)]);
    assert!(output.text("cpu.pcf").contains(&format!("\n{WORK} work\n")) && output.outcome.notes.is_empty());
    assert_eq!(output.duration(), 300);
}

#[test]
fn a_running_thread_that_another_pins_takes_its_task_along() {
    let script = "0 a.1 OHx 0\n0 a.2 OHx -1\n1 a.1 VYc 1 work\n1 a.1 VTc 7 1\n2 a.1 VTx 7 0\n5 a.2 OAr -1 1
        7 a.2 OHe\n9 a.1 VTe 7 0\n9 a.1 OHe";
    let output = Output::of(write(script).path(), &Selection::new(), false);
    assert_eq!(output.steps("cpu", "CPU 0.10", 10), [(2, 7), (5, 0)]);
    // While it has two threads, the virtual CPU shows neither.
    assert_eq!(output.steps("cpu", "vCPU 0.*", 3), [(0, 1), (5, 2), (7, 1), (9, 0)]);
    assert_eq!(output.steps("cpu", "vCPU 0.*", 10), [(7, 7), (9, 0)]);
}

#[test]
fn clock_offsets_line_the_nodes_up() {
    let folder = write("5000 a.1 OHx 0\n5100 a.1 OHe\n9000000000030 b.2 OHx 1\n9000000000250 b.2 OHe");
    let unaligned = Output::of(folder.path(), &Selection::new(), false);
    assert!(unaligned.outcome.notes[0].reason.contains("clock-offsets.txt"));

    let table = "rank hostname offset_median offset_mean offset_std\n0 a 0 0.0 0.0\n1 b -8999999995050 0.0 0.0\n";
    std::fs::write(folder.path().join("clock-offsets.txt"), table).unwrap();
    let output = Output::of(folder.path(), &Selection::new(), false);
    assert_eq!(output.steps("thread", "TH 1.2", 4), [(0, 1), (220, 3)]);
    assert_eq!(output.steps("thread", "TH 1.1", 4), [(20, 1), (120, 3)]);
    assert_eq!(output.steps("cpu", "CPU 1.11", 2), [(0, 2), (220, 0)]);
    assert!(output.outcome.notes.is_empty());
}

#[test]
fn a_time_range_begins_with_what_holds_then() {
    let folder = write(MIGRATION);
    let between = |begin: &str, end: &str| Output::of(folder.path(), &Selection::new().begin(begin).end(end), false);
    let output = between("130ns", "277ns");
    assert_eq!(output.steps("thread", "TH 1.1", 11), [(30, WORK), (60, 0), (175, WORK)]);
    assert_eq!(output.duration(), 177);
    assert_eq!(between("130ns", "140ns").steps("cpu", "CPU 0.10", 10), [(30, 7)]);
    assert!(between("900ns", "950ns").outcome.notes[0].reason.contains("outside the trace"));
}

#[test]
fn a_breakdown_sorts_what_the_cpus_do() {
    let output = Output::of(write(MIGRATION).path(), &Selection::new(), true);
    let upper = [(0, 2), (20, WORK), (50, 15), (70, 101)];
    assert_eq!(output.steps("nosv-breakdown", "~CPU    1", 17)[..4], upper);
    assert_eq!(output.steps("nosv-breakdown", "~CPU    2", 17)[..2], [(170, 15), (180, 101)]);
}

#[test]
fn each_reading_of_a_counter_is_an_event() {
    let output =
        Output::of(write("0 a.1 OHx 0\n4 a.1 VWC 50\n6 a.1 VWC 50\n9 a.1 OHe").path(), &Selection::new(), false);
    assert_eq!(output.steps("thread", "TH 1.1", 200), [(4, 50), (6, 50), (9, 0)]);
    assert!(output.text("thread.pcf").contains("0 200 CYCLES\n"));
}

#[test]
fn another_format_has_its_innermost_spans_and_its_threads_states() {
    let folder = scenario::write(
        "@kernel domain=kernel
        100 0 sched_switch | prev_comm=swapper prev_tid=0 prev_state=0 next_comm=w next_tid=5
        110 0 syscall_entry_read | fd=3
        130 0 sched_switch | prev_comm=w prev_tid=5 prev_state=0 next_comm=swapper next_tid=0
        170 0 sched_switch | prev_comm=swapper prev_tid=0 prev_state=0 next_comm=w next_tid=5
        180 0 syscall_exit_read | ret=0
        200 0 sched_switch | prev_comm=w prev_tid=5 prev_state=1 next_comm=swapper next_tid=0
        @ust
        105 0 job_begin vtid=5
        190 0 job_end vtid=5",
    );
    let output = Output::of(folder.path(), &Selection::new(), false);
    let labelled = |stem: &str, row: &str, number: i64| {
        let labels = output.text(&format!("{stem}.pcf"));
        let own =
            labels.split(&format!("\n0 {number} ")).nth(1).unwrap().lines().skip(2).take_while(|line| !line.is_empty());
        let label = |value: i64| own.clone().find_map(|line| line.strip_prefix(&format!("{value} "))).unwrap_or("-");
        let steps = output.steps(stem, row, number).into_iter().map(|(time, value)| format!("{time} {}", label(value)));
        steps.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(labelled("thread", "w 5", 1000), "0 running, 30 runnable, 70 running, 100 -");
    assert_eq!(labelled("thread", "w 5", 1001), "5 job, 10 syscall read, 80 job, 90 -");
    assert_eq!(labelled("cpu", "CPU 0", 1002), "0 w, 30 swapper, 70 w, 100 -");
}

#[test]
fn a_time_range_has_only_its_own_readings() {
    let folder = write("0 a.1 OHx 0\n4 a.1 VWC 50\n6 a.1 VWC 60\n9 a.1 OHe");
    let output = Output::of(folder.path(), &Selection::new().begin("5ns").end("7ns"), false);
    assert_eq!(output.steps("thread", "TH 1.1", 200), [(5, 0), (6, 60)]);
}

#[test]
fn a_thread_that_has_crashed_gives_way_on_its_cpu() {
    let output = Output::of(write("0 a.1 OHx 0\n5 a.1 VAs\n20 a.2 OHx 0\n30 a.2 OHe").path(), &Selection::new(), false);
    assert_eq!(output.steps("cpu", "CPU 0.10", 2), [(0, 1), (20, 2), (30, 0)]);
    assert_eq!(output.steps("thread", "TH 1.1", 13), [(5, 14)]);
}

#[test]
fn after_damage_a_thread_is_in_nothing_and_no_other_is_blamed() {
    let ticks = |from: u64| (from..from + 20).map(|time| format!("{time} a.1 OB.\n")).collect::<String>();
    let before = "1 a.1 OHx 0\n2 a.1 VYc 1 work\n3 a.1 VTc 7 1\n4 a.1 VTx 7 0\n5 a.1 VWC 55";
    let after = "200 a.1 VAs\n210 a.1 VAS\n220 a.1 OHe\n230 a.2 OHx 1\n231 a.2 VTx 7 0\n232 a.2 VTe 7 0\n233 a.2 OHe";
    let folder = write(&format!("{before}\n{}50 a.1 VTe 7 0\n{}{after}", ticks(10), ticks(100)));
    let stream = folder.path().join("loom.a/proc.1/thread.1/stream.obs");
    let mut bytes = std::fs::read(&stream).unwrap();
    let end = memchr::memmem::find(&bytes, b"VTe").unwrap() - 1;
    bytes[end..end + 20].fill(0xff);
    std::fs::write(&stream, bytes).unwrap();

    let output = Output::of(folder.path(), &Selection::new(), true);
    assert_eq!((output.outcome.gaps, output.outcome.notes.len()), (1, 1), "{:?}", output.outcome.notes);
    assert_eq!(output.steps("thread", "TH 1.1", 13), [(3, 11), (99, 0), (199, 14), (209, 0)]);
    assert_eq!(output.steps("thread", "TH 1.1", 200), [(4, 55), (219, 0)]);
    assert!(output.steps("nosv-breakdown", "~CPU    1", 17).contains(&(199, 14)));
}
