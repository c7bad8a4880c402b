//! Takes each span into the tally of its name and its parent's.

use foldhash::HashMap;
use tracemill_core::{Error, Event, Nanos, Result};

use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Results, Seat};
use crate::analysis::scene::Scene;
use crate::output::account::{Sample, Tally};

const MAX_EDGES: usize = 4_000_000;
const MAX_BYTES: usize = 2 << 30;

/// A span's token is its edge.
#[derive(Default)]
pub struct Edges {
    pub all: Vec<Edge>,
    /// By caller and callee, in one word.
    places: HashMap<u64, u32>,
    heap_bytes: usize,
}

pub struct Edge {
    /// `None` for the outermost spans.
    pub caller: Option<NameId>,
    pub callee: NameId,
    pub tally: Tally,
}

impl Edges {
    #[inline(always)]
    fn edge_of(&mut self, begun: &Begun, seat: Seat<'_>) -> u32 {
        let caller = seat.parent.map(|parent| parent.name);
        let key = u64::from(caller.map_or(u32::MAX, |caller| caller.0)) << 32 | u64::from(begun.name.0);
        match self.places.get(&key) {
            Some(&edge) => edge,
            None => self.new_edge(key, caller, begun.name),
        }
    }

    #[inline(never)]
    fn new_edge(&mut self, key: u64, caller: Option<NameId>, callee: NameId) -> u32 {
        let edge = self.all.len() as u32;
        self.all.push(Edge { caller, callee, tally: Tally::default() });
        self.places.insert(key, edge);
        edge
    }

    #[inline(never)]
    fn add(&mut self, edge: usize, sample: Sample) {
        self.heap_bytes += self.all[edge].tally.add(sample, 0);
    }
}

impl Results for Edges {
    #[inline(always)]
    fn open(&mut self, _: &Scene, begun: &Begun, seat: Seat<'_>, _: Option<u64>, _: Option<Event<'_>>) -> u32 {
        self.edge_of(begun, seat)
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Closed<'_>, _: Option<Event<'_>>) {
        if !span.counts() {
            return;
        }
        let edge = span.begun.token as usize;
        if let Tally::Many(sums) = &mut self.all[edge].tally
            && sums.add_quickly(Sample::of(span))
        {
            return;
        }
        self.add(edge, Sample::of(span));
    }

    fn settle(&mut self, _: &Scene, begun: &Begun, seat: Seat<'_>, _: Nanos) -> u32 {
        self.edge_of(begun, seat)
    }

    fn flush(&mut self) -> Result<()> {
        if self.all.len() <= MAX_EDGES && self.heap_bytes <= MAX_BYTES {
            return Ok(());
        }
        let cause = format!(
            "the graph would have more than {} million edges, or take more than {} GiB",
            MAX_EDGES / 1_000_000,
            MAX_BYTES >> 30
        );
        Err(Error::new(cause).advise("Cut the trace first, or query the `spans` table."))
    }
}
