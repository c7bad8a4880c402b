//! The tables that analyses fill.

use arrow_schema::SchemaRef;
use tracemill_core::Result;

use super::causes::CauseRow;
use super::column::Rows;
use super::counters::{CounterRow, CounterTable};
use super::records::{Gathering, RecordTable, record_schema};
use super::schedule::{Content, ScheduleTable, StateRow, WakeupRow};
use super::spans::{SpanTable, span_schema};
use crate::analysis::calls::Calls;
use crate::analysis::counters::Counters;
use crate::analysis::ros::Ros;
use crate::analysis::run::Study;
use crate::analysis::states::States;
use crate::analysis::step::Analysis;
use crate::analysis::system::Setup;
use crate::engine::outcome::Outcome;
use crate::engine::scan::Needs;
use crate::output::explain::explain;
use crate::output::record::Record;
use crate::output::ros::{CallbackRow, FlatTopicRow, TopicRow};
use crate::output::threads::{ThreadOptions, ThreadRow, thread_times};

const ROWS_AT_ONCE: usize = 16 << 10;
/// The table of causes is of so many of the slowest spans.
const EXPLAINED: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Analysed {
    Spans,
    Threads,
    ThreadStates,
    Wakeups,
    Causes,
    Counters,
    Callbacks,
    Topics,
}

/// One of them, ready to be filled.
pub struct AnalysedTable {
    /// Among the tables that are read together.
    pub index: usize,
    pub table: Analysed,
    pub study: Study,
    pub schema: SchemaRef,
}

/// Takes the next rows, if there are any, and clears them. It fails once no one wants more.
pub type Give<'a> = &'a mut dyn FnMut(Option<&mut Rows>) -> Result<()>;

impl AnalysedTable {
    pub fn produce(&self, give: Give<'_>) -> Result<Outcome> {
        self.table.produce(&self.study, self.schema.clone(), give)
    }
}

impl Analysed {
    pub const ALL: [Self; 8] = [
        Self::Spans,
        Self::Threads,
        Self::ThreadStates,
        Self::Wakeups,
        Self::Causes,
        Self::Counters,
        Self::Callbacks,
        Self::Topics,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Spans => "spans",
            Self::Threads => "threads",
            Self::ThreadStates => "thread_states",
            Self::Wakeups => "wakeups",
            Self::Causes => "causes",
            Self::Counters => "counters",
            Self::Callbacks => "callbacks",
            Self::Topics => "topics",
        }
    }

    /// Whether a trace has what it is made of.
    pub fn applies(self, setup: &Setup) -> bool {
        match self {
            Self::Spans | Self::Counters => true,
            Self::Callbacks | Self::Topics => Ros::new(setup).is_some(),
            _ => setup.source_ids().any(|source| setup.has_switches(source)),
        }
    }

    pub fn schema(self, has_wide_times: bool) -> SchemaRef {
        match self {
            Self::Spans => span_schema(has_wide_times),
            Self::Threads => record_schema::<ThreadRow>(has_wide_times),
            Self::ThreadStates => record_schema::<StateRow<'_>>(has_wide_times),
            Self::Wakeups => record_schema::<WakeupRow<'_>>(has_wide_times),
            Self::Causes => record_schema::<CauseRow<'_>>(has_wide_times),
            Self::Counters => record_schema::<CounterRow<'_>>(has_wide_times),
            Self::Callbacks => record_schema::<CallbackRow>(has_wide_times),
            Self::Topics => record_schema::<FlatTopicRow>(has_wide_times),
        }
    }

    /// Refuses a table that cannot be made, before any is read.
    pub fn check(self, study: &Study) -> Result<()> {
        match self {
            Self::Spans => Ok(()),
            Self::Counters => Counters::new(study).map(drop),
            Self::Callbacks | Self::Topics => Ros::required(study.setup()).map(drop),
            _ => States::new(study).recorded().require_switches(),
        }
    }

    fn produce(self, study: &Study, schema: SchemaRef, give: Give<'_>) -> Result<Outcome> {
        let table = || RecordTable::new(schema.clone());
        match self {
            Self::Spans => stream(study, study.spans(), SpanTable::new(schema), give),
            Self::Counters => {
                // ovni's hardware counters come with its spans.
                let spans = (!study.topology().counters.is_empty()).then(|| study.spans());
                stream(study, (Counters::new(study)?, spans), CounterTable(table()), give)
            }
            Self::ThreadStates | Self::Wakeups => {
                let (calls, states) = States::picked_ahead(study, |states| (Calls::default(), states))?;
                let warnings = states.recorded().warnings_on_states();
                let content = if self == Self::Wakeups { Content::Wakeups } else { Content::States };
                let mut outcome = stream(study, (calls, states), ScheduleTable { table: table(), content }, give)?;
                warnings.iter().try_for_each(|note| outcome.record(note, study.trace().options()))?;
                Ok(outcome)
            }
            Self::Threads => {
                let times = thread_times(study, &ThreadOptions::default())?;
                give_all(times.rows, table(), give).map(|()| times.outcome)
            }
            Self::Causes => {
                let explained = explain(study, EXPLAINED, &[])?;
                give_all(CauseRow::all(&explained.explanations), table(), give).map(|()| explained.outcome)
            }
            Self::Callbacks => {
                let summary = study.trace().ros()?;
                give_all(summary.callbacks, table(), give).map(|()| summary.outcome)
            }
            Self::Topics => {
                let summary = study.trace().ros()?;
                give_all(summary.topics.iter().map(TopicRow::flat), table(), give).map(|()| summary.outcome)
            }
        }
    }
}

fn stream(study: &Study, analysis: impl Analysis, table: impl Gathering, give: Give<'_>) -> Result<Outcome> {
    // Rows are given between runs, and those are the pages of Parquet.
    let mut pass = study.start_with(Needs { steady_runs: true, ..Needs::ORDERED }, analysis, table)?;
    let mut goes_on = true;
    while goes_on {
        goes_on = pass.advance()?;
        give(at_least(if goes_on { ROWS_AT_ONCE } else { 1 }, pass.driver.results.rows()))?;
    }
    Ok(study.verdict(&pass)?.outcome)
}

fn give_all(rows: impl IntoIterator<Item = impl Record>, mut table: RecordTable, give: Give<'_>) -> Result<()> {
    for row in rows {
        table.add(&row);
        if table.rows.count >= ROWS_AT_ONCE {
            give(Some(&mut table.rows))?;
        }
    }
    give(at_least(1, &mut table.rows))
}

fn at_least(count: usize, rows: &mut Rows) -> Option<&mut Rows> {
    (rows.count >= count).then_some(rows)
}
