//! A selection that is parsed, and whose times are resolved.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracemill_core::{Batch, EventClass, Note, PerClass, Position, SourceId, StreamId, TimeRange};
use wildmatch::WildMatch;

use super::expression::Expression;
use super::predicate::Predicate;
use super::selection::Selection;
use crate::engine::field::{FieldPath, ThreadFacts};
use crate::engine::scan::gate::GateMaker;

#[derive(Clone, Default)]
pub struct Criteria {
    /// For each source, or one for all; empty for all times.
    pub ranges: Vec<TimeRange>,
    pub patterns: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
    pub filter: Option<Arc<Expression>>,
    pub limit: Option<u64>,
    /// What it was made from.
    pub selection: Selection,
    /// What resolving found.
    pub notes: Vec<Note>,
    /// If not all is to be read: the streams that are, each with its part.
    pub parts: Option<HashMap<StreamId, Range<Position>>>,
    /// If not all are wanted, the exact names that are.
    pub only: Option<HashSet<String>>,
    /// If it takes an analysis to tell which events are selected, what does so. All else here is then left to it.
    pub gate: Option<GateMaker>,
    /// Whether the job is for an analysis, which also reads the records that are no events. A gate then gives none.
    pub with_side_band: bool,
}

/// An event's name, perhaps with wildcards.
#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    glob: WildMatch,
}

/// One thread's compiled form of the [`Criteria`].
#[derive(Default)]
pub struct Sieve(PerClass<Predicate>);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), glob: WildMatch::new(text) }
    }

    pub fn has_wildcards(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.matches(name)
    }
}

impl Criteria {
    /// The selected times of a source.
    pub fn range(&self, source: SourceId) -> TimeRange {
        self.ranges.get(source.index()).or(self.ranges.last()).copied().unwrap_or(TimeRange::ALL)
    }

    /// The keys and fields that the filter uses.
    pub fn fields(&self) -> Vec<&FieldPath> {
        let mut fields = Vec::new();
        if let Some(filter) = &self.filter {
            filter.names(&mut fields);
        }
        fields
    }

    pub fn asks_about_threads(&self) -> bool {
        self.fields().into_iter().any(FieldPath::is_of_thread)
    }

    /// Whether any event of a class can be selected.
    pub fn wants(&self, class: &EventClass) -> bool {
        !matches!(self.predicate(class), Predicate::Constant(false))
    }

    pub fn is_named(&self, name: &str) -> bool {
        (self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.matches(name)))
            && !self.excluded.iter().any(|pattern| pattern.matches(name))
            && self.only.as_ref().is_none_or(|only| only.contains(name))
    }

    pub fn is_whole(&self) -> bool {
        !self.is_by_class() && self.ranges.is_empty() && self.limit.is_none() && self.parts.is_none()
    }

    pub fn is_by_class(&self) -> bool {
        !self.patterns.is_empty() || !self.excluded.is_empty() || self.filter.is_some() || self.only.is_some()
    }

    /// Whether only the merged order tells which events are selected.
    pub fn needs_merge(&self) -> bool {
        self.limit.is_some() || self.gate.is_some()
    }

    /// Drops a batch's events that are not selected.
    pub fn apply(&self, batch: &mut Batch, sieve: &mut Sieve) {
        let range = self.range(batch.source_id);
        if range != TimeRange::ALL {
            batch.retain(|event| event.ts().is_some_and(|time| range.contains(time)));
        }
        if self.is_by_class() {
            batch.retain(|event| sieve.0.get(event, |class| self.predicate(class)).holds(event, &ThreadFacts::UNKNOWN));
        }
    }

    pub(super) fn predicate(&self, class: &EventClass) -> Predicate {
        match &self.filter {
            _ if !self.is_named(&class.name) => Predicate::Constant(false),
            Some(filter) => Predicate::new(filter, class),
            None => Predicate::Constant(true),
        }
    }
}
