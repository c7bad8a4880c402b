//! Stacks turned round, and set beside another run's.

use foldhash::HashMap;
use tracemill_core::{Error, Result};

use super::calls::{Call, Stacks};

/// Turned round, stacks share far fewer of their frames.
const MAX_FRAMES: usize = 20_000_000;

/// Gathers stacks that come in any order. The first node is the root.
struct Trie {
    /// Each with its parent.
    nodes: Vec<(u32, Call)>,
    /// By parent and name.
    children: HashMap<(u32, u32), u32>,
}

impl Stacks {
    /// Each stack from its innermost frame outward, so that a function's callers are above it. A thread stays first.
    pub fn inverted(mut self) -> Result<Self> {
        let mut trie = Trie::new();
        let added = self.each_stack(|frames, call| {
            let (thread, frames) = frames.split_at(usize::from(self.is_by_thread));
            let node = thread.iter().chain(frames.iter().rev()).fold(0, |parent, &name| trie.child(parent, name));
            let own = &mut trie.nodes[node as usize].1;
            *own = Call { depth: own.depth, name: own.name, ..*call };
            if trie.nodes.len() > MAX_FRAMES { Err(()) } else { Ok(()) }
        });
        added.map_err(|()| {
            Error::new(format_args!(
                "the inverted stacks would have more than {} million frames",
                MAX_FRAMES / 1_000_000
            ))
            .advise("Select fewer spans, or ask `graph` for a function's callers.")
        })?;
        self.calls = trie.into_calls();
        self.is_inverted = !self.is_inverted;
        Ok(self)
    }

    /// Puts another run's figures beside these. A stack that only one run has is zero in the other.
    pub fn compare(mut self, baseline: Self) -> Result<Self> {
        if self.measure != baseline.measure {
            let advice = "Compare spans with spans, or samples with samples of the same event.";
            return Err(Error::new("the two runs' stacks measure different things").advise(advice));
        }
        // Of two sources of one name, this run's comes first and stays.
        let mut named: Vec<_> =
            [&self, &baseline].into_iter().flat_map(|run| run.names.iter().zip(&run.sources)).collect();
        named.sort_by_key(|(name, _)| *name);
        named.dedup_by_key(|(name, _)| *name);

        let mut trie = Trie::new();
        for (run, is_baseline) in [(&self, false), (&baseline, true)] {
            let places: Vec<_> =
                run.names.iter().map(|name| named.partition_point(|(other, _)| *other < name) as u32).collect();
            let mut path = vec![0];
            for call in &run.calls {
                path.truncate(call.depth.into());
                let node = trie.child(path[path.len() - 1], places[call.name as usize]);
                path.push(node);
                let own = &mut trie.nodes[node as usize].1;
                if is_baseline {
                    own.baseline_own = call.own;
                    own.baseline_count = call.count;
                } else {
                    own.own = call.own;
                    own.count = call.count;
                }
            }
        }
        let (names, sources) = named.into_iter().map(|(name, source)| (name.clone(), source.clone())).unzip();
        self.outcome.gaps += baseline.outcome.gaps;
        Ok(Self { calls: trie.into_calls(), names, sources, is_compared: true, ..self })
    }
}

impl Trie {
    fn new() -> Self {
        Self { nodes: vec![(0, Call::default())], children: HashMap::default() }
    }

    fn child(&mut self, parent: u32, name: u32) -> u32 {
        *self.children.entry((parent, name)).or_insert_with(|| {
            let depth = self.nodes[parent as usize].1.depth + 1;
            self.nodes.push((parent, Call { depth, name, ..Call::default() }));
            self.nodes.len() as u32 - 1
        })
    }

    /// In the order of [`Stacks::calls`].
    fn into_calls(self) -> Vec<Call> {
        let Self { nodes, .. } = self;
        let mut sorted: Vec<_> = (1..nodes.len() as u32).collect();
        sorted.sort_unstable_by_key(|&node| (nodes[node as usize].0, nodes[node as usize].1.name));
        let children = |parent: u32| {
            let place = |parent| sorted.partition_point(|&node| nodes[node as usize].0 < parent);
            sorted[place(parent)..place(parent + 1)].iter().rev().copied()
        };
        let mut calls = Vec::with_capacity(sorted.len());
        let mut waiting: Vec<_> = children(0).collect();
        while let Some(node) = waiting.pop() {
            calls.push(nodes[node as usize].1);
            waiting.extend(children(node));
        }
        calls
    }
}
