//! How much spans may grow from one run to the next.

use std::fmt::{self, Display, Formatter};

use tracemill_core::text::{grouped, printable};
use tracemill_core::{Error, Result};

use super::row::Row;
use crate::output::text_table::duration;

/// What [`Account::regressions`](crate::Account::regressions) holds spans to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GrowthLimits {
    /// A row's times are judged only if it has so many spans in both runs, and its count if it has so many now.
    pub min_count: u64,
    /// A time that is now shorter than this, in nanoseconds, is not judged.
    pub min_duration: u64,
    /// Each column's key, and the percentage by which it may grow.
    percents: Vec<(&'static str, f64)>,
}

/// A figure of a row that has grown past its limit. It displays as a sentence.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Regression {
    /// The row's name, with its group.
    pub name: String,
    /// The figure's key in the JSON, such as `median`.
    pub column: &'static str,
    /// Its value in the baseline.
    pub was: u64,
    /// Its value now.
    pub now: u64,
    /// The percentage by which it may grow.
    pub limit: f64,
    /// Whether the spans are too few or too short to judge by. It is then no failure.
    pub is_below_floor: bool,
}

impl Default for GrowthLimits {
    fn default() -> Self {
        Self { min_count: 3, min_duration: 1000, percents: Vec::new() }
    }
}

impl GrowthLimits {
    /// Adds a limit, written as `COLUMN=PERCENT`: `median=10%`.
    pub fn limit(mut self, rule: &str) -> Result<Self> {
        let columns = Row::default().numbers().map(|(key, _)| key);
        let parsed = rule.split_once('=').and_then(|(column, percent)| {
            let column = columns.into_iter().find(|known| *known == column.trim())?;
            let percent: f64 = percent.trim().trim_end_matches('%').trim().parse().ok()?;
            (percent.is_finite() && percent >= 0.0).then_some((column, percent))
        });
        self.percents.push(parsed.ok_or_else(|| {
            Error::usage(format_args!("`{rule}` is no limit; write COLUMN=PERCENT, such as median=10%"))
                .advise(format_args!("The columns are {}.", columns.join(", ")))
        })?);
        Ok(self)
    }

    pub(super) fn judge<'a>(&'a self, row: &'a Row, old: &'a Row) -> impl Iterator<Item = Regression> + 'a {
        self.percents.iter().filter_map(move |&(column, limit)| {
            let value = |row: &Row| row.numbers().into_iter().find(|(key, _)| *key == column).map(|(_, value)| value);
            let (was, now) = value(old).zip(value(row))?;
            let is_below_floor = match column {
                "count" => now < self.min_count,
                _ => row.count.min(old.count) < self.min_count || now < self.min_duration,
            };
            let has_grown = now.saturating_sub(was) as f64 * 100.0 > was as f64 * limit;
            let group = row.group.as_ref().map(|group| format!(" [{group}]")).unwrap_or_default();
            has_grown.then(|| Regression { name: row.name.clone() + &group, column, was, now, limit, is_below_floor })
        })
    }
}

impl Display for Regression {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let spell = |value: u64| if self.column == "count" { grouped(value) } else { duration(value.into()) };
        write!(f, "`{}`: {} grew from {} to {}", printable(&self.name), self.column, spell(self.was), spell(self.now))?;
        if self.was > 0 {
            write!(f, ", by {:.1}%", 100.0 * (self.now - self.was) as f64 / self.was as f64)?;
        }
        write!(f, "; the limit is {}%", self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each regression, whether it is below the floor.
    fn judge(rule: &str, was: (u64, u64), now: (u64, u64)) -> Vec<bool> {
        let row = |(count, median)| Row { count, median, ..Row::default() };
        let limits = GrowthLimits::default().limit(rule).unwrap();
        limits.judge(&row(now), &row(was)).map(|regression| regression.is_below_floor).collect()
    }

    #[test]
    fn a_figure_may_reach_its_limit_but_not_pass_it() {
        assert!(judge("median=10%", (9, 5000), (9, 5500)).is_empty());
        assert_eq!(judge("median=10%", (9, 5000), (9, 5501)), [false]);
        assert!(judge("median = 0", (9, 5000), (9, 4000)).is_empty());
        assert_eq!(judge("count=50%", (1, 10), (3, 10)), [false]);
    }

    #[test]
    fn few_or_short_spans_are_no_failure() {
        assert_eq!(judge("median=10%", (2, 5000), (9, 9000)), [true]);
        assert_eq!(judge("median=10%", (9, 100), (9, 999)), [true]);
    }

    #[test]
    fn a_wrong_limit_is_refused() {
        for rule in ["median", "mean=5%", "median=-1%", "median=NaN", "median=5ms"] {
            assert!(GrowthLimits::default().limit(rule).is_err(), "{rule}");
        }
    }
}
