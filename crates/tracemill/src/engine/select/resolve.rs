//! From a selection's words to its criteria.

use std::sync::Arc;

use tracemill_core::{Note, Result};

use super::criteria::{Criteria, Pattern};
use super::expression::{self, Expression};
use super::selection::Selection;
use super::time;
use crate::engine::trace::Trace;

/// Parses a selection, and finds its times in a trace. Its names are not checked.
pub fn resolve(selection: &Selection, trace: &Trace) -> Result<Criteria> {
    let mut criteria = check_syntax(selection)?;
    criteria.ranges = time::ranges(selection, &trace.whole())?;
    let timeless = trace.opened.streams.iter().map(|stream| stream.info()).find(|stream| stream.clock.is_none());
    if let Some(stream) = timeless.filter(|_| !criteria.ranges.is_empty()) {
        let note = Note::warning(&stream.path, "the stream has no clock, so no time range selects its events");
        criteria.notes.push(note);
    }
    Ok(criteria)
}

/// The criteria that need no trace: all but the times.
pub fn check_syntax(selection: &Selection) -> Result<Criteria> {
    let filters = selection.filters.iter().map(|text| expression::parse(text)).collect::<Result<Vec<_>>>()?;
    Ok(Criteria {
        patterns: selection.events.iter().map(|text| Pattern::new(text)).collect(),
        excluded: selection.excluded.iter().map(|text| Pattern::new(text)).collect(),
        filter: (!filters.is_empty()).then(|| Arc::new(Expression::All(filters))),
        limit: selection.limit,
        selection: selection.clone(),
        ..Criteria::default()
    })
}
