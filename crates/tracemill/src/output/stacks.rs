//! Self time by call stack: folded, or as a flame graph.

use std::io::Write;

use foldhash::HashMap;
use tracemill_core::text::printable;
use tracemill_core::{Error, Event, Note, Result};

use crate::analysis::spans::SpanOptions;
use crate::analysis::spans::builder::{NameId, Scene, Span, Watcher};
use crate::analysis::spans::rules::Names;
use crate::analysis::spans::tracks::{Frame, TrackId};
use crate::output::print::out::{Literal, Out, Put};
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
    /// Each is followed by those that it calls, by name.
    pub(crate) calls: Vec<Call>,
    pub(crate) names: Names,
}

/// The innermost frame of a stack.
pub(crate) struct Call {
    /// How many frames it has.
    pub depth: u16,
    pub name: NameId,
    pub own: u64,
    is_closed: bool,
}

/// Node 0 is the root.
pub(crate) struct Tree {
    nodes: Vec<Node>,
    further: HashMap<(u32, NameId), u32>,
    titles: Vec<&'static str>,
    is_cut: bool,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The names and nodes of its first children, which spare a second cache miss in [`Tree::further`].
    first: [(NameId, u32); 4],
    /// Its newest child and the next older one of its parent; 0 is none.
    child: u32,
    sibling: u32,
    name: NameId,
    /// Whether any of its spans closed.
    is_closed: bool,
    own: u64,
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
        Self { nodes: vec![Node::default()], further: HashMap::default(), titles: Vec::new(), is_cut: false }
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, name: NameId) -> u32 {
        let first = &self.nodes[parent as usize].first;
        match first.iter().fold(0, |found, &(other, node)| found | (node * u32::from(other == name))) {
            0 => self.further_child(parent, name),
            node => node,
        }
    }

    #[inline(never)]
    fn further_child(&mut self, parent: u32, name: NameId) -> u32 {
        let new = self.nodes.len() as u32;
        let node = &mut self.nodes[parent as usize];
        let index = match node.first.iter_mut().find(|(_, node)| *node == 0) {
            Some(free) => {
                *free = (name, new);
                new
            }
            None => *self.further.entry((parent, name)).or_insert(new),
        };
        if index == new {
            let sibling = std::mem::replace(&mut node.child, new);
            self.nodes.push(Node { sibling, name, ..Node::default() });
        }
        index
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
        (node.own, node.is_closed) = (node.own.saturating_add(span.own), true);
    }
}

impl Stacks {
    pub(crate) fn new<'a>(trees: impl Iterator<Item = (&'a Tree, &'a Scene)>, outcome: Outcome) -> Self {
        let trees: Vec<_> = trees.collect();
        let titles: Vec<Vec<_>> =
            trees.iter().map(|(tree, _)| tree.titles.iter().map(|title| format!("[{title}]")).collect()).collect();
        let texts = |tree: usize| titles[tree].iter().map(String::as_str).chain(trees[tree].1.names.all());
        // The shared ids are given in the order of their texts.
        let (mut sorted, mut names): (Vec<_>, _) = ((0..trees.len()).flat_map(texts).collect(), Names::default());
        sorted.sort_unstable();
        sorted.into_iter().for_each(|text| _ = names.id(text));
        let ids: Vec<Vec<_>> = (0..trees.len()).map(|tree| texts(tree).map(|text| names.id(text)).collect()).collect();

        // All trees are walked together. Nodes of one stack wait side by side, and the first name is on top.
        let mut waiting: Vec<(u16, NameId, usize, &Node)> = Vec::new();
        let push_children = |waiting: &mut Vec<_>, depth, tree: usize, parent: &Node| {
            let (nodes, mut next) = (&trees[tree].0.nodes, parent.child);
            while let Some(node) = nodes.get(next as usize).filter(|_| next != 0) {
                let index = node.name.checked_sub(TITLE).unwrap_or(node.name + titles[tree].len() as u32);
                waiting.push((depth, ids[tree][index as usize], tree, node));
                next = node.sibling;
            }
        };
        (0..trees.len()).for_each(|tree| push_children(&mut waiting, 1, tree, &trees[tree].0.nodes[0]));
        let (mut calls, mut children) = (Vec::new(), std::mem::take(&mut waiting));
        loop {
            children.sort_unstable_by_key(|&(_, name, ..)| std::cmp::Reverse(name));
            waiting.append(&mut children);
            let Some(&(depth, name, ..)) = waiting.last() else { return Self { outcome, calls, names } };
            let mut call = Call { depth, name, own: 0, is_closed: false };
            while let Some((.., tree, node)) = waiting.pop_if(|other| (other.0, other.1) == (depth, name)) {
                (call.own, call.is_closed) = (call.own.saturating_add(node.own), call.is_closed | node.is_closed);
                push_children(&mut children, depth + 1, tree, node);
            }
            calls.push(call);
        }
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
            let (start, last) = stack
                .rsplit_once(' ')
                .filter(|(_, last)| last.is_empty() || last.parse::<f64>().is_ok())
                .unwrap_or((stack, "\0"));
            lines.push(if last == "\0" { format!("{stack} {own}") } else { format!("{start}\u{a0}{last} {own}") });
            Ok(())
        })?;
        if self.calls.iter().all(|call| call.own == 0) {
            return Err(Error::new("there is no time in any span, so there is no flame graph to draw"));
        }
        let (mut options, mut svg) = (inferno::flamegraph::Options::default(), Vec::new());
        (options.title, options.count_name, options.name_type, options.deterministic) =
            ("Time by call stack".into(), "ns".into(), "Span:".into(), true);
        inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(Error::new)?;
        Ok(output.write_all(&svg)?)
    }

    fn each_stack(&self, mut each: impl FnMut(&[u8], u64) -> std::io::Result<()>) -> Result<()> {
        let frame = |name| {
            let name = printable(name).replace(';', "；").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            Literal::new(format!(";{}", if name.is_empty() { "(unnamed)" } else { &name }))
        };
        let (frames, mut stack, mut ends): (Vec<_>, _, _) =
            (self.names.all().map(frame).collect(), Out::default(), vec![0]);
        for call in &self.calls {
            ends.truncate(call.depth.into());
            stack.truncate(ends[ends.len() - 1]);
            stack.literal(&frames[call.name as usize]);
            ends.push(stack.len());
            if call.is_closed {
                each(&stack.as_bytes()[1..], call.own)?;
            }
        }
        Ok(())
    }
}
