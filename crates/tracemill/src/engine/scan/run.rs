//! A stretch of the merged timeline, which one thread prints or tabulates at a time.

use std::sync::Arc;

use tracemill_core::{Event, Nanos, Note};

use super::Loan;

/// Consecutive events of the timeline, and the notes among them.
#[derive(Default)]
pub struct Run {
    /// The batches that hold its events.
    pub(super) parts: Vec<Arc<Loan>>,
    pub(super) order: Vec<Place>,
    /// For each note, how many of the run's events come before it, and its lane.
    pub notes: Vec<(usize, usize, Note)>,
    /// The time and cycles of the last event before this run that had any.
    pub previous: Option<(Nanos, u64)>,
}

/// Where one of a run's events is.
#[derive(Clone, Copy)]
pub struct Place {
    pub part: u32,
    pub record: u32,
}

impl Run {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    #[inline(always)]
    pub fn event(&self, index: usize) -> Event<'_> {
        self.locate(self.order[index])
    }

    #[inline(always)]
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Clone {
        self.order.iter().map(|&place| self.locate(place))
    }

    #[inline(always)]
    fn locate(&self, place: Place) -> Event<'_> {
        let batch = &self.parts[place.part as usize];
        let event = batch.event(&batch.records[place.record as usize]);
        event.prefetch_next();
        event
    }
}
