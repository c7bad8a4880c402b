//! Self time by call stack: folded, or as a flame graph.

use std::io::{BufWriter, Write};

use foldhash::HashMap;
use tracemill_core::text::printable;
use tracemill_core::{Error, Event, Note, Result};

use super::SpanOptions;
use super::builder::{NameId, Scene, Span, Watcher};
use super::rules::Names;
use super::tracks::{Frame, TrackId};
use crate::{Outcome, Trace};

/// Deeper frames are counted in their ancestor at this depth: a folded stack repeats all its callers.
const MAX_DEPTH: usize = 1000;
/// Marks the name of a root that stands for a kind of track.
const TITLE: NameId = 1 << 31;

/// Self time by call stack.
#[non_exhaustive]
pub struct Stacks {
    /// The loss and damage.
    pub outcome: Outcome,
    pub(super) tree: Tree,
    pub(super) names: Names,
}

/// Node 0 is the root, and a child comes after its parent.
pub(super) struct Tree {
    pub nodes: Vec<Node>,
    children: HashMap<(u32, NameId), u32>,
    titles: Vec<&'static str>,
    is_cut: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    pub parent: u32,
    pub name: NameId,
    pub own: u64,
    /// How many of its spans closed.
    spans: u64,
}

impl Trace {
    /// Sums up the spans' self time by call stack.
    pub fn stacks(&self, options: &SpanOptions) -> Result<Stacks> {
        let (builders, _, mut outcome) = self.spans(options, true, Tree::new)?;
        if builders.iter().any(|builder| builder.state.watcher.is_cut) {
            let note =
                Note::warning("".as_ref(), "frames deeper than 1,000 are counted in their ancestor at that depth");
            outcome.record(&note, self.options())?;
        }
        Ok(Stacks::new(builders.iter().map(|builder| (&builder.state.watcher, &builder.state.scene)), outcome))
    }
}

impl Tree {
    pub fn new() -> Self {
        Self { nodes: vec![Node::default()], children: HashMap::default(), titles: Vec::new(), is_cut: false }
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, name: NameId) -> u32 {
        self.children.get(&(parent, name)).copied().unwrap_or_else(|| {
            self.nodes.push(Node { parent, name, ..Node::default() });
            *self.children.entry((parent, name)).or_insert(self.nodes.len() as u32 - 1)
        })
    }

    /// Tracks other than call stacks cover the same time again, so each kind gets a root of its own.
    #[inline(never)]
    fn root(&mut self, title: &'static str) -> u32 {
        let index = self.titles.iter().position(|known| *known == title).unwrap_or(self.titles.len());
        self.titles.extend((index == self.titles.len()).then_some(title));
        self.child(0, TITLE + index as u32)
    }
}

impl Watcher for Tree {
    #[inline(always)]
    fn open(&mut self, scene: &Scene, track: TrackId, frame: &Frame, _: Event<'_>) -> u32 {
        let track = &scene.tracks.all[track as usize];
        let parent = track
            .stack
            .last()
            .map(|parent| parent.token)
            .unwrap_or_else(|| track.title.map_or(0, |title| self.root(title)));
        self.is_cut |= track.stack.len() >= MAX_DEPTH;
        if track.stack.len() >= MAX_DEPTH { parent } else { self.child(parent, frame.name) }
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Span, _: Option<Event<'_>>) {
        let node = &mut self.nodes[span.frame.token as usize];
        (node.own, node.spans) = (node.own.saturating_add(span.own), node.spans + 1);
    }
}

impl Stacks {
    pub(super) fn new<'a>(trees: impl Iterator<Item = (&'a Tree, &'a Scene)>, outcome: Outcome) -> Self {
        let (mut all, mut names) = (Tree::new(), Names::default());
        for (tree, scene) in trees {
            let mut places = vec![0];
            for node in &tree.nodes[1..] {
                let title = node.name.checked_sub(TITLE).map(|index| format!("[{}]", tree.titles[index as usize]));
                let place = all.child(
                    places[node.parent as usize],
                    names.id(title.as_deref().unwrap_or_else(|| scene.names.text(node.name))),
                );
                let sum = &mut all.nodes[place as usize];
                (sum.own, sum.spans) = (sum.own.saturating_add(node.own), sum.spans + node.spans);
                places.push(place);
            }
        }
        Self { outcome, tree: all, names }
    }

    /// Writes a line `a;b;c SELF_NS` for each stack. A `;` in a name becomes the full-width `；`.
    pub fn write_folded(&self, output: impl Write) -> Result<()> {
        let mut output = BufWriter::new(output);
        self.each_stack(|stack, own| writeln!(output, "{stack} {own}"))?;
        Ok(output.flush()?)
    }

    /// Writes a flame graph as SVG.
    pub fn write_svg(&self, mut output: impl Write) -> Result<()> {
        let mut lines = Vec::new();
        // A number after a space at the end of a stack would be taken for a second count.
        self.each_stack(|stack, own| {
            let (start, last) = stack
                .rsplit_once(' ')
                .filter(|(_, last)| last.is_empty() || last.parse::<f64>().is_ok())
                .unwrap_or((stack, "\0"));
            lines.push(if last == "\0" { format!("{stack} {own}") } else { format!("{start}\u{a0}{last} {own}") });
            Ok(())
        })?;
        if self.tree.nodes.iter().all(|node| node.own == 0) {
            return Err(Error::new("there is no time in any span, so there is no flame graph to draw"));
        }
        let (mut options, mut svg) = (inferno::flamegraph::Options::default(), Vec::new());
        (options.title, options.count_name, options.name_type, options.deterministic) =
            ("Time by call stack".into(), "ns".into(), "Span:".into(), true);
        inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(Error::new)?;
        Ok(output.write_all(&svg)?)
    }

    /// Each node's children, by name.
    pub(super) fn children(&self) -> Vec<Vec<usize>> {
        let (nodes, mut children) = (&self.tree.nodes, vec![Vec::new(); self.tree.nodes.len()]);
        (1..nodes.len()).for_each(|node| children[nodes[node].parent as usize].push(node));
        children.iter_mut().for_each(|children| children.sort_by_key(|&node| self.names.text(nodes[node].name)));
        children
    }

    fn each_stack(&self, mut each: impl FnMut(&str, u64) -> std::io::Result<()>) -> Result<()> {
        let (children, mut stack) = (self.children(), String::new());
        let mut waiting: Vec<_> = children[0].iter().rev().map(|&node| (node, 0)).collect();
        while let Some((index, length)) = waiting.pop() {
            let node = &self.tree.nodes[index];
            let name =
                printable(self.names.text(node.name)).replace(';', "；").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            stack.truncate(length);
            stack.extend([if length > 0 { ";" } else { "" }, if name.is_empty() { "(unnamed)" } else { &name }]);
            if node.spans > 0 {
                each(&stack, node.own)?;
            }
            waiting.extend(children[index].iter().rev().map(|&child| (child, stack.len())));
        }
        Ok(())
    }
}
