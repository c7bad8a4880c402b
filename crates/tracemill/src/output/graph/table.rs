//! A graph as a table for people.

use std::fmt::{self, Formatter};

use tracemill_core::text::grouped;

use crate::output::account::Row;
use crate::output::short_names::ShortNames;
use crate::output::text_table::{self, duration};

pub struct Table<'a> {
    pub nodes: &'a [Row],
    pub edges: Vec<([usize; 2], &'a Row)>,
    pub names: ShortNames,
    pub is_compared: bool,
}

impl Table<'_> {
    pub fn write_edges(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |([caller, callee], calls): &([usize; 2], &Row)| {
            self.cells(calls, format!("{} > {}", self.name(*caller), self.name(*callee)))
        };
        let rows: Vec<_> = [self.titles("caller > callee")].into_iter().chain(self.edges.iter().map(row)).collect();
        text_table::write(f, "", &rows)
    }

    /// For each of these nodes: its calls from each caller, all of them, and its own calls to each callee.
    pub fn write_neighbours(&self, f: &mut Formatter<'_>, focus: &[usize]) -> fmt::Result {
        for &node in focus {
            let mut rows = vec![self.titles("function")];
            for ([caller, _], calls) in self.edges.iter().filter(|([_, callee], _)| *callee == node) {
                rows.push(self.cells(calls, format!("  from {}", self.name(*caller))));
            }
            let source = self.nodes[node].source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
            rows.push(self.cells(&self.nodes[node], self.name(node) + &source));
            for ([_, callee], calls) in self.edges.iter().filter(|([caller, _], _)| *caller == node) {
                rows.push(self.cells(calls, format!("  to {}", self.name(*callee))));
            }
            if node != focus[0] {
                writeln!(f)?;
            }
            text_table::write(f, "", &rows)?;
        }
        Ok(())
    }

    fn name(&self, node: usize) -> String {
        self.names.of(self.nodes[node].kind, &self.nodes[node].name)
    }

    fn titles(&self, last: &str) -> Vec<String> {
        let titles =
            if self.is_compared { "count,was,sum,was,change,median,was,change" } else { "count,sum,self,median,max" };
        titles.split(',').chain([last]).map(String::from).collect()
    }

    fn cells(&self, row: &Row, last: String) -> Vec<String> {
        let time = |nanos: u64| duration(nanos.into());
        let mut cells = vec![grouped(row.count)];
        if self.is_compared {
            cells.extend(row.comparison_cells());
        } else {
            cells.extend([row.sum, row.self_time, row.median, row.max].map(time));
        }
        cells.push(last);
        cells
    }
}
