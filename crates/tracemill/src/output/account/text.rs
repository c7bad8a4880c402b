//! An account as a table, JSON or CSV, a row at a time.

use std::borrow::Borrow;
use std::fmt::{self, Display, Formatter};

use tracemill_core::text::{grouped, seconds};

use super::options::AccountFormat;
use super::row::Row;
use crate::analysis::kind::SpanKind;
use crate::output::print::cell::cell;
use crate::output::short_names::{ShortNames, is_function};
use crate::output::text_table::{duration, write_json_list, write_twice_made};

pub struct Text<F> {
    /// Gives all rows, or those of one kind.
    pub rows: F,
    pub format: AccountFormat,
    /// The most rows: of each kind in a table, and otherwise of all.
    pub top: usize,
    pub is_compared: bool,
}

impl<F: Fn(Option<SpanKind>) -> I, I: Iterator<Item: Borrow<Row>>> Display for Text<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.format {
            AccountFormat::Table => self.tables(f),
            AccountFormat::Json => write_json_list(f, self.first(None).map(|row| row.borrow().json())),
            AccountFormat::Csv => self.csv(f),
        }
    }
}

impl<F: Fn(Option<SpanKind>) -> I, I: Iterator<Item: Borrow<Row>>> Text<F> {
    fn first(&self, kind: Option<SpanKind>) -> impl Iterator<Item = I::Item> {
        (self.rows)(kind).take(self.top)
    }

    fn tables(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut kinds: Vec<_> =
            SpanKind::ALL.iter().copied().filter(|&kind| self.first(Some(kind)).next().is_some()).collect();
        if kinds.is_empty() {
            kinds.push(SpanKind::default());
        }
        let titles = match self.is_compared {
            true => "count,was,sum,was,change,median,was,change,name",
            false => "count,sum,self,min,median,p90,p99,max,slowest at,name",
        };
        for &kind in &kinds {
            if kinds.len() > 1 {
                writeln!(f, "{}{} (--kind {kind})", if kind == kinds[0] { "" } else { "\n" }, heading(kind))?;
            }
            let titles = || std::iter::once(titles.split(',').map(String::from).collect());
            let mut names = ShortNames::default();
            if is_function(kind) {
                self.first(Some(kind)).for_each(|row| names.add(kind, &row.borrow().name));
            }
            write_twice_made(f, "", || {
                titles().chain(self.first(Some(kind)).map(|row| self.cells(row.borrow(), &names)))
            })?;
        }
        Ok(())
    }

    fn cells(&self, row: &Row, names: &ShortNames) -> Vec<String> {
        let time = |nanos: u64| duration(nanos.into());
        let mut cells = vec![grouped(row.count)];
        if self.is_compared {
            cells.extend(row.comparison_cells());
        } else {
            cells.extend([row.sum, row.self_time, row.min, row.median, row.p90, row.p99, row.max].map(time));
            cells.push(row.slowest.first().map_or(String::new(), |(_, start, _)| seconds(*start)));
        }
        let mut name = names.of(row.kind, &row.name);
        if let Some(group) = &row.group {
            name += &format!(" [{group}]");
        }
        if row.unwound > 0 {
            name += &format!(" ({} unwound)", grouped(row.unwound));
        }
        cells.push(name);
        cells
    }

    fn csv(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let none = Row::default();
        let is_grouped = self.first(None).next().is_some_and(|row| row.borrow().group.is_some());
        f.write_str(if is_grouped { "name,group" } else { "name" })?;
        for prefix in if self.is_compared { &["", "baseline_"][..] } else { &[""] } {
            none.numbers().iter().try_for_each(|(key, _)| write!(f, ",{prefix}{key}"))?;
        }
        f.write_str(",kind,unwound,source")?;
        let groupings = self.first(None).next().map_or(0, |row| row.borrow().groups.len());
        (1..=groupings).try_for_each(|number| write!(f, ",group_{number}"))?;
        writeln!(f)?;
        for row in self.first(None) {
            let row = row.borrow();
            f.write_str(&cell(&row.name))?;
            if is_grouped {
                write!(f, ",{}", cell(row.group.as_deref().unwrap_or_default()))?;
            }
            let baseline = self.is_compared.then(|| row.baseline.as_deref().unwrap_or(&none));
            for numbers in [row].into_iter().chain(baseline).map(Row::numbers) {
                numbers.iter().try_for_each(|(_, number)| write!(f, ",{number}"))?;
            }
            write!(f, ",{},{},{}", row.kind, row.unwound, cell(row.source.as_deref().unwrap_or_default()))?;
            row.groups.iter().try_for_each(|group| write!(f, ",{}", cell(group)))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

fn heading(kind: SpanKind) -> &'static str {
    match kind {
        SpanKind::Region => "Regions",
        SpanKind::Call => "Calls",
        SpanKind::Callback => "Callbacks",
        SpanKind::Task => "Tasks",
        SpanKind::Poll => "Polls of tasks",
        SpanKind::Mark => "Marks",
        SpanKind::Syscall => "System calls",
        SpanKind::Interrupt => "Interrupts",
        SpanKind::State => "Thread states",
        SpanKind::Cpu => "Time on a CPU",
        SpanKind::Idle => "Idle CPUs",
        SpanKind::Disk => "Requests to disks",
    }
}
