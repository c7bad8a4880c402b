//! The stacks of all threads as one list.

use std::cmp::Reverse;

use super::tree::{Node, Tree};
use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::engine::outcome::Outcome;

/// Self time by call stack, or the weight of the samples that have each.
#[non_exhaustive]
pub struct Stacks {
    /// The loss and damage.
    pub outcome: Outcome,
    /// Each is followed by those that it calls, by name.
    pub(crate) calls: Vec<Call>,
    /// Sorted.
    pub(crate) names: Vec<String>,
    /// For each name, where its function begins.
    pub(crate) sources: Vec<Option<String>>,
    pub(crate) measure: Measure,
    pub(super) is_by_count: bool,
    /// Whether each stack's first frame is its thread.
    pub(super) is_by_thread: bool,
    pub(super) is_inverted: bool,
    pub(super) is_compared: bool,
}

/// What [`Call::own`] is of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    SpanTime,
    SampledTime,
    SampledEvents,
}

/// The innermost frame of a stack.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call {
    /// How many frames it has.
    pub depth: u16,
    /// An index of [`Stacks::names`].
    pub name: u32,
    pub own: u64,
    /// How many selected spans or samples have just this stack.
    pub count: u64,
    pub baseline_own: u64,
    pub baseline_count: u64,
}

/// A node of one of the trees that are being joined.
struct Waiting<'a> {
    depth: u16,
    name: u32,
    tree: usize,
    node: &'a Node,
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
            let mut call = Call { depth, name, ..Call::default() };
            while let Some(alike) = waiting.pop_if(|other| other.depth == depth && other.name == name) {
                call.own = call.own.saturating_add(alike.node.own);
                call.count += alike.node.count;
                children.extend(children_of(alike.tree, alike.node, depth + 1));
            }
            calls.push(call);
        }

        let mut sources = vec![None; names.len()];
        for (_, scene) in trees {
            for (text, id) in scene.names().all().zip(0..) {
                if let Some(source) = scene.names().source(NameId(id)) {
                    sources[place(text) as usize] = Some(source.into());
                }
            }
        }
        Self {
            outcome,
            calls,
            names: names.into_iter().map(String::from).collect(),
            sources,
            measure: Measure::SpanTime,
            is_by_count: false,
            is_by_thread: false,
            is_inverted: false,
            is_compared: false,
        }
    }

    /// Gives the names of each stack that counts, outermost first.
    pub(crate) fn each_stack<E>(&self, mut each: impl FnMut(&[u32], &Call) -> Result<(), E>) -> Result<(), E> {
        let mut frames = Vec::new();
        for call in &self.calls {
            frames.truncate(usize::from(call.depth) - 1);
            frames.push(call.name);
            if call.counts() {
                each(&frames, call)?;
            }
        }
        Ok(())
    }
}

impl Call {
    /// Whether it is more than the caller of others.
    pub(super) fn counts(&self) -> bool {
        self.count > 0 || self.baseline_count > 0
    }
}

/// The parts of a source.
pub fn file_and_line(source: &str) -> Option<(&str, u64)> {
    let (file, line) = source.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}
