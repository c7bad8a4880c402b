//! Who calls whom, how often and for how long.

mod dot;
mod edges;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};
use tracemill_core::{Error, Result};
use tracemill_symbols::short_name;

use self::edges::Edges;
use super::account::{Row, SortBy, Tally};
use super::short_names::ShortNames;
use super::text_table::json_text;
use crate::analysis::kind::SpanKind;
use crate::analysis::run::{Analysed, Study};
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::select::Pattern;
use crate::engine::select::names::nearest_name;
use crate::engine::trace::Trace;

/// The spans by name, and by the name of the span that each is directly within. It displays as a table of its edges.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Graph {
    /// The spans of each name, the most time first. A caller that is itself never measured has a count of zero.
    pub nodes: Vec<Row>,
    /// The most time first.
    pub edges: Vec<GraphEdge>,
    /// The loss and damage.
    pub outcome: Outcome,
    is_compared: bool,
    /// The nodes that it was narrowed to the neighbours of.
    focus: BTreeSet<Key>,
}

/// The spans of one name directly within those of another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GraphEdge {
    /// The name of the outer spans.
    pub caller: String,
    /// Their kind.
    pub caller_kind: SpanKind,
    /// The inner spans, with their name.
    pub calls: Row,
}

/// What tells a node from the others.
type Key = (String, SpanKind);

impl Trace {
    /// Sums up the selected spans by caller and callee. Unless kinds are given, it leaves out those that never nest
    /// (the time of CPUs, requests to disks, and states), and polls, which repeat their tasks.
    pub fn graph(&self, options: &SpanOptions) -> Result<Graph> {
        let mut options = options.clone();
        if options.kinds.is_empty() {
            let left_out = [SpanKind::Cpu, SpanKind::Idle, SpanKind::Disk, SpanKind::State, SpanKind::Poll];
            options.kinds.extend(SpanKind::ALL.iter().copied().filter(|kind| !left_out.contains(kind)));
        }
        let study = Study::new(self, &options)?;
        let (analysed, mut verdict) = super::index::run_apart(&study, Edges::default)?;
        study.explain_emptiness(&mut verdict)?;
        Ok(Graph::new(analysed, verdict.outcome))
    }
}

impl Graph {
    fn new(analysed: Vec<Analysed<Edges>>, outcome: Outcome) -> Self {
        let mut nodes = BTreeMap::<Key, (Tally, Option<String>)>::new();
        let mut edges = BTreeMap::<(Key, Key), Tally>::new();
        for Analysed { results, scene } in analysed {
            let names = scene.names();
            let key = |id| (names.text(id).to_owned(), names.kind(id));
            let node = |id| (Tally::default(), names.source(id).map(String::from));
            for edge in results.all.into_iter().filter(|edge| !matches!(edge.tally, Tally::Empty)) {
                nodes.entry(key(edge.callee)).or_insert_with(|| node(edge.callee)).0.merge(edge.tally.clone(), 0);
                if let Some(caller) = edge.caller {
                    nodes.entry(key(caller)).or_insert_with(|| node(caller));
                    edges.entry((key(caller), key(edge.callee))).or_default().merge(edge.tally, 0);
                }
            }
        }
        let row = |(name, kind): Key, tally: &Tally| Row { name, kind, ..Row::of(tally.to_sums(0)) };
        let edge =
            |(((caller, caller_kind), callee), tally)| GraphEdge { caller, caller_kind, calls: row(callee, &tally) };
        let mut graph = Self {
            nodes: nodes.into_iter().map(|(key, (tally, source))| Row { source, ..row(key, &tally) }).collect(),
            edges: edges.into_iter().map(edge).collect(),
            outcome,
            is_compared: false,
            focus: BTreeSet::new(),
        };
        graph.sort();
        graph
    }

    /// Puts another run's figures beside these. What only the other run has gets a row with no spans.
    pub fn compare(mut self, baseline: Self) -> Self {
        let absent =
            |old: Row| Row { name: old.name.clone(), kind: old.kind, baseline: Some(Box::new(old)), ..Row::default() };
        let mut nodes: BTreeMap<_, _> = baseline.nodes.into_iter().map(|node| (key(&node), node)).collect();
        for node in &mut self.nodes {
            node.baseline = nodes.remove(&key(node)).map(Box::new);
        }
        self.nodes.extend(nodes.into_values().map(absent));

        let mut edges: BTreeMap<_, _> = baseline.edges.into_iter().map(|edge| (edge.ends(), edge)).collect();
        for edge in &mut self.edges {
            edge.calls.baseline = edges.remove(&edge.ends()).map(|old| Box::new(old.calls));
        }
        self.edges.extend(edges.into_values().map(|old| GraphEdge { calls: absent(old.calls), ..old }));
        self.outcome.gaps += baseline.outcome.gaps;
        self.is_compared = true;
        self.sort();
        self
    }

    /// Keeps the nodes whose whole or short name matches, with their callers and callees. `*` and `?` are wildcards.
    pub fn around(mut self, name: &str) -> Result<Self> {
        let pattern = Pattern::new(name);
        let matching =
            self.nodes.iter().filter(|node| pattern.matches(&node.name) || pattern.matches(&short_name(&node.name)));
        self.focus = matching.map(key).collect();
        if self.focus.is_empty() {
            let error = Error::usage(format_args!("no selected span is named `{name}`"));
            return Err(match nearest_name(name, self.nodes.iter().map(|node| short_name(&node.name)).collect()) {
                Some(nearest) => {
                    error.advise(format_args!("Did you mean `{nearest}`? `tracemill account` lists them."))
                }
                None => error,
            });
        }
        self.edges.retain(|edge| edge.ends().iter().any(|end| self.focus.contains(end)));
        let kept: BTreeSet<_> = self.edges.iter().flat_map(GraphEdge::ends).collect();
        self.nodes.retain(|node| kept.contains(&key(node)) || self.focus.contains(&key(node)));
        Ok(self)
    }

    /// Keeps so many nodes with the most time, besides those that it is [around](Self::around), and the edges among them.
    pub fn top(mut self, count: usize) -> Self {
        let mut others = 0;
        self.nodes.retain(|node| {
            let is_focus = self.focus.contains(&key(node));
            others += usize::from(!is_focus);
            is_focus || others <= count
        });
        let kept: BTreeSet<_> = self.nodes.iter().map(key).collect();
        self.edges.retain(|edge| edge.ends().iter().all(|end| kept.contains(end)));
        self
    }

    /// The object that `graph --format json` prints.
    pub fn to_json(&self) -> String {
        let edge = |edge: &GraphEdge| {
            let mut object = json!({"caller": edge.caller, "callee": edge.calls.name});
            add_figures(&mut object, &edge.calls);
            object
        };
        let node = |node: &Row| {
            let mut object = json!({"name": node.name, "kind": node.kind.as_str()});
            if let Some(source) = &node.source {
                object["source"] = source.as_str().into();
            }
            add_figures(&mut object, node);
            object
        };
        json_text(&json!({
            "nodes": self.nodes.iter().map(node).collect::<Value>(),
            "edges": self.edges.iter().map(edge).collect::<Value>(),
        }))
    }

    /// The graph for Graphviz. Edges show their count and this figure, and are as thick as that is large.
    pub fn dot(&self, figure: SortBy) -> impl Display {
        dot::Dot {
            nodes: &self.nodes,
            edges: self.ends_and_calls(),
            names: self.short_names(),
            figure,
            is_compared: self.is_compared,
        }
    }

    /// Each edge's caller and callee as indexes of the nodes, with its calls.
    fn ends_and_calls(&self) -> Vec<([usize; 2], &Row)> {
        let places: BTreeMap<_, _> = self.nodes.iter().map(key).zip(0..).collect();
        let placed = |edge: &GraphEdge| {
            let [caller, callee] = edge.ends().map(|end| places.get(&end).copied());
            Some([caller?, callee?])
        };
        self.edges.iter().filter_map(|edge| Some((placed(edge)?, &edge.calls))).collect()
    }

    fn short_names(&self) -> ShortNames {
        let mut names = ShortNames::default();
        for node in &self.nodes {
            names.add(node.kind, &node.name);
        }
        names
    }

    /// In a comparison, what has most time in either run comes first.
    fn sort(&mut self) {
        let weight = |row: &Row| std::cmp::Reverse(row.sum.max(row.baseline.as_ref().map_or(0, |old| old.sum)));
        self.nodes.sort_by_key(weight);
        self.edges.sort_by_key(|edge| weight(&edge.calls));
    }
}

impl GraphEdge {
    fn ends(&self) -> [Key; 2] {
        [(self.caller.clone(), self.caller_kind), key(&self.calls)]
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let table = table::Table {
            nodes: &self.nodes,
            edges: self.ends_and_calls(),
            names: self.short_names(),
            is_compared: self.is_compared,
        };
        let focus: Vec<_> =
            (0..self.nodes.len()).filter(|&index| self.focus.contains(&key(&self.nodes[index]))).collect();
        if self.focus.is_empty() { table.write_edges(f) } else { table.write_neighbours(f, &focus) }
    }
}

fn key(row: &Row) -> Key {
    (row.name.clone(), row.kind)
}

fn add_figures(object: &mut Value, row: &Row) {
    for (key, number) in row.numbers() {
        object[key] = number.into();
    }
    if let Some(old) = &row.baseline {
        object["baseline"] = json!({});
        add_figures(&mut object["baseline"], old);
    }
}
