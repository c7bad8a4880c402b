//! One row of an account.

use serde_json::{Value, json};
use tracemill_core::Nanos;
use tracemill_core::text::grouped;

use super::options::SortBy;
use super::tally::Sums;
use crate::analysis::kind::SpanKind;
use crate::output::text_table::{change, duration, json_time};

/// The spans of one name. Times are in nanoseconds, and percentiles are within 1%.
///
/// With a time range, `sum` and `self_time` count only the time inside it, and the rest is of whole durations.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Row {
    /// The spans' name.
    pub name: String,
    /// Of a function, where it begins, as `FILE:LINE`.
    pub source: Option<String>,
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
}

impl Row {
    /// With no name, and without its slowest spans.
    pub(crate) fn of(sums: Sums) -> Self {
        let min = sums.min.min(sums.max);
        let [median, p90, p99] = sums.durations.percentiles([50, 90, 99]).map(|duration| duration.clamp(min, sums.max));
        Self {
            count: sums.count,
            unwound: sums.unwound,
            sum: sums.sum,
            self_time: sums.own,
            min,
            median,
            p90,
            p99,
            max: sums.max,
            ..Self::default()
        }
    }

    /// The column that rows can be sorted by. For their names, the count.
    pub(crate) fn figure(&self, column: SortBy) -> u64 {
        match column {
            SortBy::Name | SortBy::Count => self.count,
            SortBy::Sum => self.sum,
            SortBy::SelfTime => self.self_time,
            SortBy::Min => self.min,
            SortBy::Median => self.median,
            SortBy::P90 => self.p90,
            SortBy::P99 => self.p99,
            SortBy::Max => self.max,
        }
    }

    /// For a table: the baseline's count, and then for the sum and the median, both runs' and the change.
    pub(crate) fn comparison_cells(&self) -> Vec<String> {
        let none = Self::default();
        let old = self.baseline.as_deref().unwrap_or(&none);
        let mut cells = vec![grouped(old.count)];
        for (now, was) in [(self.sum, old.sum), (self.median, old.median)] {
            cells.extend([duration(now.into()), duration(was.into()), change(was, now)]);
        }
        cells
    }

    /// Each column's key and value.
    pub(crate) fn numbers(&self) -> [(&'static str, u64); 8] {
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
        if let Some(source) = &self.source {
            row["source"] = source.as_str().into();
        }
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
