//! Self time by call stack: folded, or as a flame graph.

mod tree;

use std::cmp::Reverse;
use std::io::Write;

use tracemill_core::text::printable;
use tracemill_core::{Error, Note, Result};

use self::tree::Node;
pub use self::tree::Tree;
use super::print::out::{Literal, Out, Put};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// Self time by call stack.
#[non_exhaustive]
pub struct Stacks {
    /// The loss and damage.
    pub outcome: Outcome,
    /// Each is followed by those that it calls, by name.
    pub(crate) calls: Vec<Call>,
    /// Sorted.
    pub(crate) names: Vec<String>,
}

/// The innermost frame of a stack.
pub(crate) struct Call {
    /// How many frames it has.
    pub depth: u16,
    /// An index of [`Stacks::names`].
    pub name: u32,
    pub own: u64,
    counts: bool,
}

/// A node of one of the trees that are being joined.
struct Waiting<'a> {
    depth: u16,
    name: u32,
    tree: usize,
    node: &'a Node,
}

impl Trace {
    /// Sums up the spans' self time by call stack. A selected span keeps its whole stack.
    pub fn stacks(&self, options: &SpanOptions) -> Result<Stacks> {
        let study = Study::new(self, options)?;
        let (analysed, mut verdict) = study.run_apart(Tree::new)?;
        study.explain_emptiness(&mut verdict)?;
        if analysed.iter().any(|analysed| analysed.results.is_cut) {
            let note =
                Note::warning("".as_ref(), "frames deeper than 1,000 are counted in their ancestor at that depth");
            verdict.outcome.record(&note, self.options())?;
        }
        let trees: Vec<_> = analysed.iter().map(|analysed| (&analysed.results, &analysed.scene)).collect();
        Ok(Stacks::new(&trees, verdict.outcome))
    }
}

impl Stacks {
    pub(crate) fn new(trees: &[(&Tree, &Scene)], outcome: Outcome) -> Self {
        let mut names: Vec<_> = trees.iter().flat_map(|(tree, scene)| tree.texts(scene)).collect();
        names.sort_unstable();
        names.dedup();
        let place = |text| names.partition_point(|&name| name < text) as u32;
        let places: Vec<Vec<_>> = trees.iter().map(|(tree, scene)| tree.texts(scene).map(place).collect()).collect();
        let children_of = |index: usize, parent: &Node, depth: u16| {
            let tree = trees[index].0;
            let places = &places[index];
            tree.children(parent).map(move |node| Waiting {
                depth,
                name: places[tree.text_index(node)],
                tree: index,
                node,
            })
        };

        // All trees are walked together. Nodes of one stack wait side by side, and the first name is on top.
        let mut calls = Vec::new();
        let mut waiting = Vec::new();
        let mut children: Vec<_> =
            (0..trees.len()).flat_map(|index| children_of(index, trees[index].0.root(), 1)).collect();
        loop {
            children.sort_unstable_by_key(|child| Reverse(child.name));
            waiting.append(&mut children);
            let Some(&Waiting { depth, name, .. }) = waiting.last() else { break };
            let mut call = Call { depth, name, own: 0, counts: false };
            while let Some(alike) = waiting.pop_if(|other| other.depth == depth && other.name == name) {
                call.own = call.own.saturating_add(alike.node.own);
                call.counts |= alike.node.counts;
                children.extend(children_of(alike.tree, alike.node, depth + 1));
            }
            calls.push(call);
        }
        Self { outcome, calls, names: names.into_iter().map(String::from).collect() }
    }

    /// Writes a line `a;b;c SELF_NS` for each stack. A `;` in a name becomes the full-width `；`.
    pub fn write_folded(&self, mut output: impl Write) -> Result<()> {
        let mut out = Out::default();
        self.each_stack(|stack, own| {
            out.bytes(stack);
            out.byte(b' ');
            out.unsigned(own);
            out.byte(b'\n');
            if out.len() >= 64 << 10 {
                output.write_all(out.as_bytes())?;
                out.truncate(0);
            }
            Ok(())
        })?;
        output.write_all(out.as_bytes())?;
        Ok(output.flush()?)
    }

    /// Writes a flame graph as SVG.
    pub fn write_svg(&self, mut output: impl Write) -> Result<()> {
        let mut lines = Vec::new();
        // A number after a space at the end of a stack would be taken for a second count.
        self.each_stack(|stack, own| {
            let stack = &*String::from_utf8_lossy(stack);
            lines.push(match stack.rsplit_once(' ') {
                Some((start, last)) if last.is_empty() || last.parse::<f64>().is_ok() => {
                    format!("{start}\u{a0}{last} {own}")
                }
                _ => format!("{stack} {own}"),
            });
            Ok(())
        })?;
        if self.calls.iter().all(|call| call.own == 0) {
            return Err(Error::new("there is no time in any span, so there is no flame graph to draw"));
        }
        let mut options = inferno::flamegraph::Options::default();
        options.title = "Time by call stack".into();
        options.count_name = "ns".into();
        options.name_type = "Span:".into();
        options.deterministic = true;
        let mut svg = Vec::new();
        inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(Error::new)?;
        Ok(output.write_all(&svg)?)
    }

    fn each_stack(&self, mut each: impl FnMut(&[u8], u64) -> std::io::Result<()>) -> Result<()> {
        let frame = |name| {
            let name = printable(name).replace(';', "；").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            Literal::new(format!(";{}", if name.is_empty() { "(unnamed)" } else { &name }))
        };
        let frames: Vec<_> = self.names.iter().map(String::as_str).map(frame).collect();
        let mut stack = Out::default();
        let mut ends = vec![0];
        for call in &self.calls {
            ends.truncate(call.depth.into());
            stack.truncate(ends[ends.len() - 1]);
            stack.literal(&frames[call.name as usize]);
            ends.push(stack.len());
            if call.counts {
                each(&stack.as_bytes()[1..], call.own)?;
            }
        }
        Ok(())
    }
}
