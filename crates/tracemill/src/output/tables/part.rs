//! A piece of a trace that another process can read on its own.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tracemill_core::{Error, Position, Result, StreamId};

use crate::engine::scan::{Job, Needs};
use crate::engine::trace::Trace;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub(super) stream: StreamId,
    pub(super) range: Range<Position>,
}

impl Part {
    /// Pieces of about `bytes` each. There are none if the selection needs all streams together.
    pub(super) fn split(trace: &Trace, bytes: u64) -> Vec<Self> {
        if trace.criteria.needs_merge() {
            return Vec::new();
        }
        let job = Job::new(&trace.quiet(), Needs::ORDERED);
        let mut parts = Vec::new();
        for &stream in &trace.opened.merge_order {
            let starts: Vec<_> = job.segments(stream).map(|segment| segment.start()).collect();
            if starts.is_empty() {
                continue;
            }
            let count =
                (trace.opened.stream(stream).info().size.div_ceil(bytes.max(1)) as usize).clamp(1, starts.len());
            let cuts = (1..count).filter_map(|part| starts[part * starts.len() / count]);
            let edges: Vec<_> = [Position::START].into_iter().chain(cuts).chain([Position::END]).collect();
            parts.extend(edges.windows(2).map(|pair| Self { stream, range: pair[0]..pair[1] }));
        }
        parts
    }

    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::new)
    }

    pub fn from_text(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| Error::usage(format_args!("this is no part of a trace: {error}")))
    }
}
