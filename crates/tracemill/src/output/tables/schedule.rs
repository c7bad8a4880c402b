//! The tables of thread states and of wake-ups.

use tracemill_core::Nanos;

use super::column::Rows;
use super::records::{Gathering, RecordTable};
use crate::analysis::results::Results;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint, ThreadState, Waker};
use crate::analysis::system::ThreadId;
use crate::output::record::{Cell, Record, number};

pub struct ScheduleTable {
    pub table: RecordTable,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    States,
    Wakeups,
}

#[derive(Default)]
pub struct StateRow<'a> {
    ts: Nanos,
    dur: u64,
    dur_in_range: u64,
    state: ThreadState,
    thread: ThreadCells<'a>,
    cpu: Option<u64>,
    syscall: Option<&'a str>,
    file: Option<&'a str>,
    is_uninterruptible: bool,
    waker: WakerCells<'a>,
}

#[derive(Default)]
pub struct WakeupRow<'a> {
    ts: Nanos,
    latency: u64,
    thread: ThreadCells<'a>,
    cpu: Option<u64>,
    waker: WakerCells<'a>,
}

#[derive(Default)]
struct ThreadCells<'a> {
    host: Option<&'a str>,
    pid: Option<u64>,
    tid: Option<u64>,
    name: Option<&'a str>,
}

#[derive(Default)]
struct WakerCells<'a> {
    thread: ThreadCells<'a>,
    interrupt: Option<&'a str>,
}

impl Gathering for ScheduleTable {
    fn rows(&mut self) -> &mut Rows {
        &mut self.table.rows
    }
}

impl Results for ScheduleTable {
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        let Schedule::Ended(stint) = what else { return };
        if !stint.is_picked || scene.threads().get(stint.thread).is_idle_task() {
            return;
        }
        let thread = ThreadCells::of(stint.thread, scene);
        let cpu = stint.cpu.and_then(|cpu| scene.system.cpu_number(cpu));
        let dur_in_range = scene.inside(stint.source, stint.start, stint.end);
        if self.content == Content::Wakeups {
            if let Some(latency) = stint.latency().filter(|_| scene.window(stint.source).contains(stint.end)) {
                let ts = stint.end - Nanos::from(latency);
                self.table.add(&WakeupRow { ts, latency, thread, cpu, waker: WakerCells::of(stint, scene) });
            }
        } else if dur_in_range > 0 && stint.state != ThreadState::Unstarted {
            let name = |id| scene.names().text(id);
            self.table.add(&StateRow {
                ts: stint.start,
                dur: (stint.end - stint.start) as u64,
                dur_in_range,
                state: stint.state,
                thread,
                cpu,
                syscall: stint.wait.call.syscall.map(name),
                file: stint.wait.call.file.map(name),
                is_uninterruptible: stint.wait.is_uninterruptible,
                waker: if stint.state == ThreadState::Runnable {
                    WakerCells::default()
                } else {
                    WakerCells::of(stint, scene)
                },
            });
        }
    }
}

impl<'a> ThreadCells<'a> {
    fn of(thread: ThreadId, scene: &'a Scene) -> Self {
        let threads = scene.threads();
        let facts = threads.facts(thread);
        Self { host: threads.name_of_host(threads.host_of(thread)), pid: facts.pid, tid: facts.tid, name: facts.name }
    }

    fn cells(&self) -> [(&'static str, Cell<'_>); 4] {
        [
            ("host", Cell::Text(self.host)),
            ("pid", Cell::Number(self.pid)),
            ("tid", Cell::Number(self.tid)),
            ("name", Cell::Text(self.name)),
        ]
    }
}

impl<'a> WakerCells<'a> {
    fn of(stint: &Stint, scene: &'a Scene) -> Self {
        let waker = stint.wakeup.map_or(Waker::Unknown, |wakeup| wakeup.waker);
        let thread = waker.thread().map(|thread| ThreadCells::of(thread, scene));
        Self { thread: thread.unwrap_or_default(), interrupt: waker.interrupt(scene.names()) }
    }

    fn cells(&self) -> [(&'static str, Cell<'_>); 3] {
        [
            ("waker_tid", Cell::Number(self.thread.tid)),
            ("waker_name", Cell::Text(self.thread.name)),
            ("interrupt", Cell::Text(self.interrupt)),
        ]
    }
}

impl Record for StateRow<'_> {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let mut cells = vec![
            ("ts", Cell::Time(Some(self.ts))),
            ("dur", number(self.dur)),
            ("dur_in_range", number(self.dur_in_range)),
            ("state", Cell::Text(Some(self.state.as_str()))),
        ];
        cells.extend(self.thread.cells());
        cells.extend([
            ("cpu", Cell::Number(self.cpu)),
            ("syscall", Cell::Text(self.syscall)),
            ("file", Cell::Text(self.file)),
            ("uninterruptible", Cell::Flag(Some(self.is_uninterruptible))),
        ]);
        cells.extend(self.waker.cells());
        cells
    }
}

impl Record for WakeupRow<'_> {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let mut cells = vec![("ts", Cell::Time(Some(self.ts))), ("latency", number(self.latency))];
        cells.extend(self.thread.cells());
        cells.push(("cpu", Cell::Number(self.cpu)));
        cells.extend(self.waker.cells());
        cells
    }
}
