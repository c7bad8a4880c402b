//! Durations by span name.
//!
//! Each thread's [`Ledger`] takes spans, and the [`Summary`] joins those. Both are compact, since there may be millions
//! of groups; a [`Row`] is made only when it is asked for.

mod durations;
mod grouping;
mod ledger;
mod limits;
mod options;
mod row;
mod summary;
mod tally;
mod text;

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use tracemill_core::{Error, Result};

pub use self::durations::Durations;
use self::grouping::{Groupings, Subject};
pub use self::ledger::Ledger;
pub use self::limits::{GrowthLimits, Regression};
pub use self::options::{AccountFormat, AccountOptions, SortBy};
pub use self::row::Row;
pub use self::summary::Summary;
pub use self::tally::{Sample, Tally};
use self::text::Text;
use super::index;
use crate::analysis::calls::Calls;
use crate::analysis::findings::Problem;
use crate::analysis::kind::SpanKind;
use crate::analysis::ros::Ros;
use crate::analysis::run::{Study, Verdict};
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// Durations by span name. It displays as the tables of `tracemill account`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Account {
    /// One for each name, or each name and group.
    pub rows: Vec<Row>,
    /// Begins that had no end, and ends that had no begin.
    pub unmatched: (u64, u64),
    /// The loss and damage.
    pub outcome: Outcome,
    is_compared: bool,
}

/// An account whose rows are made one at a time, in a fraction of the memory.
pub struct CompactAccount {
    summary: Summary,
    verdict: Verdict,
}

impl Trace {
    /// Sums up the spans by name.
    pub fn account(&self, options: &AccountOptions) -> Result<Account> {
        let compact = self.compact_account(options)?;
        let Verdict { census, outcome } = &compact.verdict;
        let unmatched = (census.total(Problem::Unended), census.total(Problem::Unbegun));
        Ok(Account { rows: compact.rows().collect(), unmatched, outcome: outcome.clone(), is_compared: false })
    }

    /// The same for millions of groups.
    pub fn compact_account(&self, options: &AccountOptions) -> Result<CompactAccount> {
        let study = Study::new(self, &options.spans)?;
        let groupings = Groupings::new(&study, options)?;
        let ledger = || Ledger::new(groupings.as_ref(), options.slowest);
        // Groups by a field may be so many that there is room for one ledger only.
        let (analysed, mut verdict) = if groupings.as_ref().is_none_or(|groupings| groupings.are_threads()) {
            index::run_apart(&study, ledger)?
        } else {
            let wants = |subject| groupings.as_ref().is_some_and(|groupings| groupings.has_subject(subject));
            let ros = Ros::new(study.setup()).filter(|_| wants(Subject::Node) || wants(Subject::Topic));
            let analyses = ((wants(Subject::File).then(Calls::naming_all_files), ros), study.spans());
            study.run_with(analyses, ledger()).map(|(analysed, verdict)| (vec![analysed], verdict))?
        };
        study.explain_emptiness(&mut verdict)?;
        let ledgers = analysed.into_iter().map(|analysed| (analysed.results, analysed.scene)).collect();
        Ok(CompactAccount { summary: Summary::new(ledgers, groupings.as_deref(), options), verdict })
    }
}

impl CompactAccount {
    /// The rows, in their order.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.summary.rows(None)
    }

    /// The loss and damage.
    pub fn outcome(&self) -> &Outcome {
        &self.verdict.outcome
    }

    /// As [`Account::text`].
    pub fn text(&self, format: AccountFormat, top: Option<usize>) -> impl Display {
        Text { rows: |kind| self.summary.rows(kind), format, top: top.unwrap_or(usize::MAX), is_compared: false }
    }
}

impl Account {
    /// Puts another run's rows beside these. A name that only the other run has gets a row with no spans.
    pub fn compare(mut self, baseline: Self) -> Self {
        let key = |row: &Row| (row.name.clone(), row.group.clone(), row.groups.clone(), row.kind);
        let mut others: BTreeMap<_, _> = baseline.rows.into_iter().map(|row| (key(&row), row)).collect();
        for row in &mut self.rows {
            row.baseline = others.remove(&key(row)).map(Box::new);
        }
        for ((name, group, groups, kind), row) in others {
            let source = row.source.clone();
            self.rows.push(Row { name, source, kind, group, groups, baseline: Some(Box::new(row)), ..Row::default() });
        }
        self.outcome.gaps += baseline.outcome.gaps;
        Self { is_compared: true, ..self }
    }

    /// After a [comparison](Self::compare): the figures that have grown past their limits, in rows that both runs have.
    /// If there is no such row at all, nothing could fail, which is an error.
    pub fn regressions(&self, limits: &GrowthLimits) -> Result<Vec<Regression>> {
        let paired =
            self.rows.iter().filter(|row| row.count > 0).filter_map(|row| Some((row, row.baseline.as_deref()?)));
        let mut paired = paired.peekable();
        if paired.peek().is_none() {
            let advice = "Give both the same names: with --baseline-map, or with --symbols and --baseline-symbols.";
            return Err(Error::new("the two runs have no span in common, so there is nothing to judge").advise(advice));
        }
        Ok(paired.flat_map(|(row, old)| limits.judge(row, old)).collect())
    }

    /// What `tracemill account` prints. `top` limits the rows of each table, or else of the whole list.
    pub fn text(&self, format: AccountFormat, top: Option<usize>) -> impl Display {
        let rows =
            |kind: Option<SpanKind>| self.rows.iter().filter(move |row| kind.is_none_or(|kind| row.kind == kind));
        Text { rows, format, top: top.unwrap_or(usize::MAX), is_compared: self.is_compared }
    }

    /// The list that `account --format json` prints.
    pub fn to_json(&self) -> String {
        self.text(AccountFormat::Json, None).to_string()
    }

    /// The rows as CSV.
    pub fn to_csv(&self) -> String {
        self.text(AccountFormat::Csv, None).to_string()
    }
}

impl Display for Account {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.text(AccountFormat::Table, None).fmt(f)
    }
}
