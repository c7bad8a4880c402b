//! A selection as it applies to results.

use std::sync::Arc;

use tracemill_core::{Event, PerClass, TimeRange};

use super::criteria::Criteria;
use super::predicate::Predicate;
use crate::engine::field::ThreadFacts;

/// Judges the events of a job that reads them all, in their order.
pub struct Picker {
    criteria: Arc<Criteria>,
    predicates: PerClass<Predicate>,
    /// How many events have been selected.
    pub selected: u64,
}

/// What a selection makes of an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    /// The event is selected, and so is a span that it begins.
    Yes,
    /// It matches, but is before the time range. A span that it begins is selected if it reaches the range.
    Early,
    No,
}

impl Picker {
    pub fn new(criteria: &Arc<Criteria>) -> Self {
        Self { criteria: criteria.clone(), predicates: PerClass::default(), selected: 0 }
    }

    /// Judges an event, and counts it toward the limit.
    pub fn take(&mut self, event: Event<'_>, thread: &ThreadFacts<'_>) -> Pick {
        let pick = self.judge(event, thread);
        self.selected += u64::from(pick == Pick::Yes);
        pick
    }

    pub fn judge(&mut self, event: Event<'_>, thread: &ThreadFacts<'_>) -> Pick {
        let range = self.criteria.range(event.batch().source_id);
        let pick = match event.ts() {
            _ if self.is_exhausted() => return Pick::No,
            _ if range == TimeRange::ALL => Pick::Yes,
            Some(time) if range.contains(time) => Pick::Yes,
            Some(time) if time < range.begin && range.begin <= range.end => Pick::Early,
            _ => return Pick::No,
        };
        let predicate = self.predicates.get(event, |class| self.criteria.predicate(class));
        if predicate.holds(event, thread) { pick } else { Pick::No }
    }

    /// Whether the limit is reached.
    pub fn is_exhausted(&self) -> bool {
        self.criteria.limit.is_some_and(|limit| self.selected >= limit)
    }
}
