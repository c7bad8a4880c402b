//! What can be chosen about an account.

use crate::analysis::spans::SpanOptions;

/// Settings for [`Trace::account`](crate::Trace::account).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AccountOptions {
    /// How events pair into spans.
    pub spans: SpanOptions,
    /// Splits each name by `thread`, ROS 2's `node` or `topic`, a system call's `file`, or a key or field of the event
    /// that begins the span.
    pub group_by: Option<String>,
    /// Splits each of those groups further, by each of these.
    pub then_by: Vec<String>,
    /// The order of the rows.
    pub sort: SortBy,
    /// How many of each row's slowest spans to keep.
    pub slowest: usize,
}

/// What rows are sorted by: names rising, and numbers falling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum SortBy {
    Name,
    Count,
    Sum,
    SelfTime,
    Min,
    Median,
    P90,
    P99,
    Max,
}

/// How an account is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccountFormat {
    /// For people: a table for each kind of span.
    Table,
    /// One list of objects.
    Json,
    /// A line for each row.
    Csv,
}

impl Default for AccountOptions {
    fn default() -> Self {
        Self { spans: SpanOptions::new(), group_by: None, then_by: Vec::new(), sort: SortBy::Sum, slowest: 3 }
    }
}

impl AccountOptions {
    pub(super) fn groupings(&self) -> impl Iterator<Item = &str> {
        self.group_by.iter().chain(&self.then_by).map(String::as_str)
    }
}
