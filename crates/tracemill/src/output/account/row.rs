//! One row of an account.

use serde_json::{Value, json};
use tracemill_core::Nanos;

use super::durations::Durations;
use crate::analysis::kind::SpanKind;
use crate::output::text_table::json_time;

/// The spans of one name. Times are in nanoseconds, and percentiles are within 1%.
///
/// With a time range, `sum` and `self_time` count only the time inside it, and the rest is of whole durations.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Row {
    /// The spans' name.
    pub name: String,
    /// What they stand for.
    pub kind: SpanKind,
    /// Their thread or field value, if they are grouped. Several are joined by commas.
    pub group: Option<String>,
    /// The same values apart, if there are several.
    pub groups: Vec<String>,
    /// How many there are.
    pub count: u64,
    /// How many of them are calls with no exit of their own, as after an exception.
    pub unwound: u64,
    /// Their durations together. A recursive call counts at each level.
    pub sum: u64,
    /// The same, less what their children cover.
    pub self_time: u64,
    /// The shortest duration.
    pub min: u64,
    /// The median duration.
    pub median: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest duration.
    pub max: u64,
    /// The slowest ones: each one's duration, start and thread.
    pub slowest: Vec<(u64, Nanos, String)>,
    /// The same row of the run that this was compared with.
    pub baseline: Option<Box<Row>>,
    pub(crate) durations: Durations,
}

impl Row {
    /// Each column's key and value.
    pub(super) fn numbers(&self) -> [(&'static str, u64); 8] {
        [
            ("count", self.count),
            ("sum", self.sum),
            ("self", self.self_time),
            ("min", self.min),
            ("median", self.median),
            ("p90", self.p90),
            ("p99", self.p99),
            ("max", self.max),
        ]
    }

    pub(crate) fn json(&self) -> Value {
        let mut row = json!({"name": self.name});
        if let Some(group) = &self.group {
            row["group"] = group.as_str().into();
        }
        if !self.groups.is_empty() {
            row["groups"] = json!(self.groups);
        }
        for (key, number) in self.numbers() {
            row[key] = number.into();
        }
        row["kind"] = self.kind.as_str().into();
        row["unwound"] = self.unwound.into();
        let slowest = self
            .slowest
            .iter()
            .map(|(dur, start, thread)| json!({"dur": dur, "ts": json_time(*start), "thread": thread}));
        row["slowest"] = slowest.collect();
        if let Some(baseline) = &self.baseline {
            row["baseline"] = baseline.json();
        }
        row
    }
}
