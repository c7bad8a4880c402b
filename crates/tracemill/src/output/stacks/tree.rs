//! Self time by call stack, as one thread gathers it.

use foldhash::HashMap;
use tracemill_core::{Event, Nanos};

use crate::analysis::results::{Begun, Closed, Results, Sample, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::tracks::{Track, TrackId};

/// Deeper frames are counted in their ancestor at this depth: a folded stack repeats all its callers.
const MAX_DEPTH: usize = 1000;
/// A node's label is a span's name, or from here on a title.
const FIRST_TITLE: u32 = 1 << 31;

/// A span's token is its node. Node 0 is the root.
pub struct Tree {
    nodes: Vec<Node>,
    /// By parent and label, the children that are not among a node's first.
    further: HashMap<(u32, u32), u32>,
    /// Tracks other than call stacks cover the same time again, so each sort gets a root of its own.
    titles: Vec<String>,
    /// By title, its index.
    asides: HashMap<String, u32>,
    /// If each thread has a root: by track, the index of its title.
    threads: Option<HashMap<TrackId, u32>>,
    pub is_cut: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Node {
    /// The labels and nodes of its first children, which spare a second cache miss in [`Tree::further`].
    first: [(u32, u32); 4],
    /// Its newest child and the next older one of its parent; 0 is none.
    child: u32,
    sibling: u32,
    label: u32,
    /// How many of its spans are selected and measured.
    pub count: u64,
    pub own: u64,
}

impl Tree {
    pub fn new(is_by_thread: bool) -> Self {
        Self {
            nodes: vec![Node::default()],
            further: HashMap::default(),
            titles: Vec::new(),
            asides: HashMap::default(),
            threads: is_by_thread.then(HashMap::default),
            is_cut: false,
        }
    }

    /// That is left to the end, since threads are renamed.
    pub fn name_threads(&mut self, scene: &Scene) {
        for (&track, &title) in self.threads.iter().flatten() {
            self.titles[title as usize] = scene.track_label(track);
        }
    }

    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn children<'a>(&'a self, parent: &Node) -> impl Iterator<Item = &'a Node> + use<'a> {
        let node = |index: u32| (index != 0).then(|| &self.nodes[index as usize]);
        std::iter::successors(node(parent.child), move |child| node(child.sibling))
    }

    /// The texts of the labels, to which [`Tree::text_index`] refers.
    pub fn texts<'a>(&'a self, scene: &'a Scene) -> impl Iterator<Item = &'a str> {
        self.titles.iter().map(String::as_str).chain(scene.names().all())
    }

    pub fn text_index(&self, node: &Node) -> usize {
        node.label.checked_sub(FIRST_TITLE).unwrap_or(node.label + self.titles.len() as u32) as usize
    }

    #[inline(always)]
    fn node_of(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>) -> u32 {
        let parent = match seat.parent {
            Some(parent) => parent.token,
            None if self.threads.is_none() && matches!(scene.track(seat.track), Track::Thread(_)) => 0,
            None => self.root_of(scene, seat.track),
        };
        if seat.depth >= MAX_DEPTH {
            self.is_cut = true;
            return parent;
        }
        self.child(parent, begun.name.0)
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, label: u32) -> u32 {
        let first = &self.nodes[parent as usize].first;
        match first.iter().fold(0, |found, &(other, node)| found | (node * u32::from(other == label))) {
            0 => self.further_child(parent, label),
            node => node,
        }
    }

    #[inline(never)]
    fn further_child(&mut self, parent: u32, label: u32) -> u32 {
        let new = self.nodes.len() as u32;
        let node = &mut self.nodes[parent as usize];
        let index = match node.first.iter_mut().find(|(_, node)| *node == 0) {
            Some(free) => {
                *free = (label, new);
                new
            }
            None => *self.further.entry((parent, label)).or_insert(new),
        };
        if index == new {
            let sibling = std::mem::replace(&mut node.child, new);
            self.nodes.push(Node { sibling, label, ..Node::default() });
        }
        index
    }

    #[inline(never)]
    fn root_of(&mut self, scene: &Scene, track: TrackId) -> u32 {
        let titles = &mut self.titles;
        let mut add = |title| {
            titles.push(title);
            titles.len() as u32 - 1
        };
        let index = match (&mut self.threads, scene.title_of(track)) {
            (Some(threads), _) => *threads.entry(track).or_insert_with(|| add(String::new())),
            (None, Some(title)) => match self.asides.get(title) {
                Some(&index) => index,
                None => *self.asides.entry(title.into()).or_insert(add(format!("[{title}]"))),
            },
            (None, None) => return 0,
        };
        self.child(0, FIRST_TITLE + index)
    }
}

impl Results for Tree {
    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, _: Option<Event<'_>>) -> u32 {
        self.node_of(scene, begun, seat)
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Closed<'_>, _: Option<Event<'_>>) {
        if span.counts() {
            let node = &mut self.nodes[span.begun.token as usize];
            node.own = node.own.saturating_add(span.own);
            node.count += 1;
        }
    }

    fn sample(&mut self, scene: &Scene, sample: &Sample<'_>) {
        self.is_cut |= sample.frames.len() > MAX_DEPTH;
        let root = self.root_of(scene, sample.track);
        let leaf = sample.frames.iter().rev().take(MAX_DEPTH).fold(root, |parent, name| self.child(parent, name.0));
        let node = &mut self.nodes[leaf as usize];
        node.own = node.own.saturating_add(sample.weight);
        node.count += 1;
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, _: Nanos) -> u32 {
        self.node_of(scene, begun, seat)
    }
}
