//! The rows of the table of causes.

use crate::output::explain::{Cause, Explanation};
use crate::output::record::{Cell, Record, number};

#[derive(Default)]
pub struct CauseRow<'a> {
    explained: Option<&'a Explanation>,
    cause: Option<&'a Cause>,
    id: u64,
    parent: Option<u64>,
    depth: u64,
}

impl<'a> CauseRow<'a> {
    /// Each cause before its own.
    pub fn all(explanations: &'a [Explanation]) -> Vec<Self> {
        let mut rows = Vec::new();
        for explained in explanations {
            Self::add_all(&mut rows, explained, &explained.causes, None);
        }
        rows
    }

    fn add_all(rows: &mut Vec<Self>, explained: &'a Explanation, causes: &'a [Cause], parent: Option<u64>) {
        let depth = parent.map_or(0, |parent| rows[parent as usize].depth + 1);
        for cause in causes {
            let id = rows.len() as u64;
            rows.push(Self { explained: Some(explained), cause: Some(cause), id, parent, depth });
            Self::add_all(rows, explained, &cause.causes, Some(id));
        }
    }
}

impl Record for CauseRow<'_> {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let Self { explained, cause, .. } = *self;
        let text = |part: fn(&Cause) -> &Option<String>| Cell::Text(cause.and_then(|cause| part(cause).as_deref()));
        vec![
            ("span_name", Cell::Text(explained.map(|span| &*span.name))),
            ("span_ts", Cell::Time(explained.map(|span| span.ts))),
            ("span_dur", Cell::Number(explained.map(|span| span.dur))),
            ("span_tid", Cell::Number(explained.and_then(|span| span.tid))),
            ("id", number(self.id)),
            ("parent", Cell::Number(self.parent)),
            ("depth", number(self.depth)),
            ("state", Cell::Text(cause.map(|cause| cause.state.as_str()))),
            ("dur", Cell::Number(cause.map(|cause| cause.dur))),
            ("count", Cell::Number(cause.map(|cause| cause.count))),
            ("syscall", text(|cause| &cause.syscall)),
            ("file", text(|cause| &cause.file)),
            ("interrupt", text(|cause| &cause.interrupt)),
            ("tid", Cell::Number(cause.and_then(|cause| cause.tid))),
            ("thread", text(|cause| &cause.thread)),
        ]
    }
}
