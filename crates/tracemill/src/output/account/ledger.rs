//! Takes spans into the tallies of their names or groups.

use std::sync::Arc;

use tracemill_core::text::grouped;
use tracemill_core::{Error, Event, Result};

use super::grouping::{Grouper, Groupings};
use super::tally::{Sample, Tally};
use crate::analysis::interner::Interner;
use crate::analysis::results::{Begun, Closed, Results, Seat};
use crate::analysis::scene::Scene;
use crate::output::slab::{NOTHING, Slab};

const MAX_GROUPS: usize = 10_000_000;
/// For the groups' texts and the distributions together.
const MAX_BYTES: usize = 2 << 30;

pub struct Ledger {
    /// By name, or when grouping by the number in `groups`.
    pub(super) tallies: Vec<Tally>,
    /// Each group's text, under its name.
    pub(super) groups: Interner,
    grouping: Option<Grouping>,
    slowest: usize,
    heap_bytes: usize,
}

struct Grouping {
    grouper: Grouper,
    /// What the beginning of each open span told.
    open: Slab<String>,
    text: String,
}

impl Ledger {
    /// It keeps the `slowest` spans of each row.
    pub fn new(groupings: Option<&Arc<Groupings>>, slowest: usize) -> Self {
        let grouping =
            groupings.map(|all| Grouping { grouper: Grouper::new(all), open: Slab::default(), text: String::new() });
        Self { tallies: Vec::new(), groups: Interner::default(), grouping, slowest, heap_bytes: 0 }
    }

    #[inline(never)]
    fn open_grouped(&mut self, scene: &Scene, begun: &Begun, event: Option<Event<'_>>) -> u32 {
        let Some(grouping) = self.grouping.as_mut().filter(|_| begun.is_picked) else { return NOTHING };
        let (token, text) = grouping.open.take(String::new);
        text.clear();
        grouping.grouper.write_fields(text, scene, begun, event);
        token
    }

    #[inline(never)]
    fn close_grouped(&mut self, span: &Closed<'_>, event: Option<Event<'_>>) {
        let Some(Grouping { grouper, open, text }) = &mut self.grouping else { return };
        if let Some(fields) = open.give_back(span.begun.token).filter(|_| span.counts()) {
            text.clear();
            grouper.write_group(text, fields, span.seat.track, event);
            let index = self.groups.intern(span.begun.name.0, text);
            self.add(index as usize, Sample::of(span));
        }
    }

    #[inline(never)]
    fn add(&mut self, index: usize, sample: Sample) {
        if self.tallies.len() <= index {
            self.tallies.resize_with(index + 1, Tally::default);
        }
        self.heap_bytes += self.tallies[index].add(sample, self.slowest);
    }
}

impl Results for Ledger {
    #[inline(always)]
    fn open(&mut self, scene: &Scene, begun: &Begun, _: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        if self.grouping.is_some() { self.open_grouped(scene, &{ *begun }, event) } else { NOTHING }
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        if self.grouping.is_some() {
            // Copies, so that in the usual case the span can stay in registers.
            return self.close_grouped(&Closed { ..*span }, event);
        }
        if !span.counts() {
            return;
        }
        let index = span.begun.name.index();
        if let Some(Tally::Many(sums)) = self.tallies.get_mut(index)
            && sums.add_quickly(Sample::of(span))
        {
            return;
        }
        self.add(index, Sample::of(span));
    }

    fn flush(&mut self) -> Result<()> {
        let cause = if self.groups.len() > MAX_GROUPS {
            format!("there are more than {} groups", grouped(MAX_GROUPS as u64))
        } else if self.heap_bytes + self.groups.text_bytes() > MAX_BYTES {
            format!("the rows would take more than {} GiB", MAX_BYTES >> 30)
        } else {
            return Ok(());
        };
        Err(Error::new(cause).advise("Group by less, select fewer spans, or query the `spans` table."))
    }
}
