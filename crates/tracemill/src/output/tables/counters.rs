//! The table of counters.

use tracemill_core::Nanos;

use super::column::Rows;
use super::records::{Gathering, RecordTable};
use crate::analysis::names::NameId;
use crate::analysis::results::{Point, Results};
use crate::analysis::scene::Scene;
use crate::output::record::{Cell, Record};

pub struct CounterTable(pub RecordTable);

#[derive(Default)]
pub struct CounterRow<'a> {
    ts: Nanos,
    name: &'a str,
    value: f64,
    host: Option<&'a str>,
    pid: Option<u64>,
    tid: Option<u64>,
}

impl Gathering for CounterTable {
    fn rows(&mut self) -> &mut Rows {
        &mut self.0.rows
    }
}

impl Results for CounterTable {
    fn counter(&mut self, scene: &Scene, at: Point, name: NameId, value: f64) {
        let process = scene.process_of(at.track);
        let host = scene.threads().host_name(process);
        self.0.add(&CounterRow {
            ts: at.time,
            name: scene.names().text(name),
            value,
            host,
            pid: scene.threads().process(process).pid,
            tid: scene.track(at.track).thread().and_then(|thread| scene.threads().get(thread).tid),
        });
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
            ("tid", Cell::Number(self.tid)),
        ]
    }
}
