//! A graph in Graphviz's language.

use std::fmt::{self, Display, Formatter};

use tracemill_core::text::{counted, grouped, printable};

use crate::output::account::{Row, SortBy};
use crate::output::short_names::ShortNames;
use crate::output::text_table::{change, duration};

/// A label has at most so many letters of a name.
const MAX_NAME: usize = 80;
const MAX_EXTRA_WIDTH: f64 = 5.0;

pub struct Dot<'a> {
    pub nodes: &'a [Row],
    pub edges: Vec<([usize; 2], &'a Row)>,
    pub names: ShortNames,
    pub figure: SortBy,
    pub is_compared: bool,
}

impl Display for Dot<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph calls {{")?;
        writeln!(f, "  node [shape=box, style=filled, fontname=\"sans-serif\", fontsize=11];")?;
        writeln!(f, "  edge [fontname=\"sans-serif\", fontsize=9];")?;
        let heaviest = self.nodes.iter().map(|node| self.weight(node, SortBy::SelfTime).abs()).fold(1.0, f64::max);
        for (index, node) in self.nodes.iter().enumerate() {
            let name = self.names.of(node.kind, &node.name);
            let cut = if name.chars().count() > MAX_NAME { "…" } else { "" };
            let label = [
                format!("{name:.MAX_NAME$}{cut}"),
                format!("{}, {}", self.calls(node), self.spelled(node, SortBy::Sum)),
                format!("self {}", self.spelled(node, SortBy::SelfTime)),
            ];
            let tooltip: Vec<_> = std::iter::once(&node.name).chain(&node.source).cloned().collect();
            let color = color(self.weight(node, SortBy::SelfTime) / heaviest);
            writeln!(f, "  n{index} [label={}, tooltip={}, fillcolor=\"{color}\"];", quoted(&label), quoted(&tooltip))?;
        }
        let heaviest = self.edges.iter().map(|(_, calls)| self.weight(calls, self.figure).abs()).fold(1.0, f64::max);
        for ([caller, callee], calls) in &self.edges {
            let mut label = vec![self.calls(calls)];
            if !matches!(self.figure, SortBy::Count | SortBy::Name) {
                label.push(self.spelled(calls, self.figure));
            }
            let width = 1.0 + MAX_EXTRA_WIDTH * self.weight(calls, self.figure).abs() / heaviest;
            let style = if calls.count == 0 { ", style=dashed" } else { "" };
            writeln!(f, "  n{caller} -> n{callee} [label={}, penwidth={width:.1}{style}];", quoted(&label))?;
        }
        writeln!(f, "}}")
    }
}

impl Dot<'_> {
    /// A figure, or in a comparison by how much it has grown.
    fn weight(&self, row: &Row, figure: SortBy) -> f64 {
        row.figure(figure) as f64 - was(row, figure) as f64
    }

    fn calls(&self, row: &Row) -> String {
        let calls = counted(row.count, "call");
        let before = was(row, SortBy::Count);
        if self.is_compared && before != row.count { format!("{calls} (was {})", grouped(before)) } else { calls }
    }

    fn spelled(&self, row: &Row, figure: SortBy) -> String {
        let now = row.figure(figure);
        let time = duration(now.into());
        if self.is_compared && now > 0 { format!("{time} ({})", change(was(row, figure), now)) } else { time }
    }
}

fn was(row: &Row, figure: SortBy) -> u64 {
    row.baseline.as_ref().map_or(0, |old| old.figure(figure))
}

/// From blue at -1 through white to red at 1, and always light enough for black text.
fn color(share: f64) -> String {
    let pale = (255.0 - 130.0 * share.abs().sqrt()) as u8;
    if share < 0.0 { format!("#{pale:02x}{pale:02x}ff") } else { format!("#ff{pale:02x}{pale:02x}") }
}

/// Lines as one string, in which Graphviz takes nothing for an escape or an entity.
fn quoted(lines: &[String]) -> String {
    let escape = |line: &String| printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
}
