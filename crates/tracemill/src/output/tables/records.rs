//! The tables whose rows are [`Record`]s: those of thread states, wake-ups, causes and counters, and the summaries.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use tracemill_core::{Nanos, Result};

use super::column::{Rows, schema, time_type};
use crate::analysis::names::NameId;
use crate::analysis::results::{Point, Results};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint, ThreadState, Waker};
use crate::analysis::system::{Role, ThreadId};
use crate::output::explain::{Cause, Explanation};
use crate::output::record::{Cell, Record, number};

/// An output that gathers rows.
pub trait Gathering: Results {
    /// The rows so far, if there are at least so many.
    fn take(&mut self, least: usize) -> Result<Option<RecordBatch>>;
}

pub struct RecordTable {
    rows: Rows,
    /// Whether it takes the scheduler's wake-ups, and not its stints.
    is_of_wakeups: bool,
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
pub struct CounterRow<'a> {
    ts: Nanos,
    name: &'a str,
    value: f64,
    host: Option<&'a str>,
    pid: Option<u64>,
}

#[derive(Default)]
pub struct CauseRow<'a> {
    explained: Option<&'a Explanation>,
    cause: Option<&'a Cause>,
    id: u64,
    parent: Option<u64>,
    depth: u64,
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

pub fn record_schema<R: Record>(has_wide_times: bool) -> SchemaRef {
    let ty = |cell| match cell {
        Cell::Time(_) => time_type(has_wide_times),
        Cell::Number(_) => DataType::UInt64,
        Cell::Real(_) => DataType::Float64,
        Cell::Text(_) => DataType::Utf8,
        Cell::Flag(_) => DataType::Boolean,
    };
    schema(R::default().cells().into_iter().map(|(key, cell)| (key.into(), ty(cell))))
}

impl RecordTable {
    pub fn new(schema: SchemaRef, is_of_wakeups: bool) -> Self {
        Self { rows: Rows::new(schema), is_of_wakeups }
    }

    pub fn add(&mut self, row: &impl Record) {
        for (column, (_, cell)) in self.rows.columns.iter_mut().zip(row.cells()) {
            match cell {
                Cell::Time(Some(time)) => column.time(time),
                Cell::Number(Some(number)) => column.word(number),
                Cell::Real(Some(number)) => column.word(number.to_bits()),
                Cell::Text(Some(text)) => column.bytes(text.as_bytes()),
                Cell::Flag(Some(flag)) => column.word(flag.into()),
                _ => column.null(),
            }
        }
        self.rows.count += 1;
    }
}

impl Gathering for RecordTable {
    fn take(&mut self, least: usize) -> Result<Option<RecordBatch>> {
        (self.rows.count >= least).then(|| self.rows.finish()).transpose()
    }
}

impl Results for RecordTable {
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        let Schedule::Ended(stint) = what else { return };
        if !stint.is_picked || matches!(scene.threads().get(stint.thread).role, Role::Idle(_)) {
            return;
        }
        let thread = ThreadCells::of(stint.thread, scene);
        let cpu = stint.cpu.and_then(|cpu| scene.system.cpu_number(cpu));
        let dur_in_range = scene.inside(stint.source, stint.start, stint.end);
        if self.is_of_wakeups {
            if let Some(latency) = stint.latency().filter(|_| scene.window(stint.source).contains(stint.end)) {
                let ts = stint.end - Nanos::from(latency);
                self.add(&WakeupRow { ts, latency, thread, cpu, waker: WakerCells::of(stint, scene) });
            }
        } else if dur_in_range > 0 && stint.state != ThreadState::Unstarted {
            let name = |id| scene.names().text(id);
            self.add(&StateRow {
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

    fn counter(&mut self, scene: &Scene, at: Point, name: NameId, value: f64) {
        let process = scene.process_of(at.track);
        let host = scene.threads().host_name(process);
        self.add(&CounterRow {
            ts: at.time,
            name: scene.names().text(name),
            value,
            host,
            pid: scene.threads().process(process).pid,
        });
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

impl<'a> CauseRow<'a> {
    /// Each cause before its own.
    pub fn all(explanations: &'a [Explanation]) -> Vec<Self> {
        let mut rows = Vec::new();
        for explained in explanations {
            Self::add_all(&mut rows, explained, &explained.causes, None);
        }
        rows
    }

    fn add_all(rows: &mut Vec<Self>, explained: &'a Explanation, causes: &'a [Cause], parent: Option<u64>) {
        let depth = parent.map_or(0, |parent| rows[parent as usize].depth + 1);
        for cause in causes {
            let id = rows.len() as u64;
            rows.push(Self { explained: Some(explained), cause: Some(cause), id, parent, depth });
            Self::add_all(rows, explained, &cause.causes, Some(id));
        }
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

impl Record for CounterRow<'_> {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        vec![
            ("ts", Cell::Time(Some(self.ts))),
            ("name", Cell::Text(Some(self.name))),
            ("value", Cell::Real(Some(self.value))),
            ("host", Cell::Text(self.host)),
            ("pid", Cell::Number(self.pid)),
        ]
    }
}

impl Record for CauseRow<'_> {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let Self { explained, cause, .. } = *self;
        let text = |part: fn(&Cause) -> &Option<String>| Cell::Text(cause.and_then(|cause| part(cause).as_deref()));
        vec![
            ("span_name", Cell::Text(explained.map(|span| &*span.name))),
            ("span_ts", Cell::Time(explained.map(|span| span.ts))),
            ("span_dur", Cell::Number(explained.map(|span| span.dur))),
            ("span_tid", Cell::Number(explained.and_then(|span| span.tid))),
            ("id", number(self.id)),
            ("parent", Cell::Number(self.parent)),
            ("depth", number(self.depth)),
            ("state", Cell::Text(cause.map(|cause| cause.state.as_str()))),
            ("dur", Cell::Number(cause.map(|cause| cause.dur))),
            ("count", Cell::Number(cause.map(|cause| cause.count))),
            ("syscall", text(|cause| &cause.syscall)),
            ("file", text(|cause| &cause.file)),
            ("interrupt", text(|cause| &cause.interrupt)),
            ("tid", Cell::Number(cause.and_then(|cause| cause.tid))),
            ("thread", text(|cause| &cause.thread)),
        ]
    }
}
