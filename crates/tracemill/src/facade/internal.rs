//! What the command, the Python package and the tests need beyond the stable API. Any release may change it.
#![allow(missing_docs)]

use std::path::Path;

use tracemill_core::{Event, Result};
pub use tracemill_core::{Setting, Takes};

use super::convert::{self, ConvertOptions};
use super::formats::registry;
pub use super::live::LiveInput;
#[cfg(feature = "viewer")]
pub use super::viewer::Export;
pub use crate::analysis::checkpoint::{Checkpoint, decode, encode};
pub use crate::analysis::names::NameId;
pub use crate::analysis::results::{Begun, Point, Results};
use crate::analysis::run::Study;
pub use crate::analysis::scene::Scene;
pub use crate::analysis::step::{Analysis, Step};
pub use crate::analysis::tracks::{Track, TrackId};
pub use crate::output::messages::count_messages;
#[cfg(feature = "viewer")]
pub use crate::output::view::{Query, Viewer, page};
use crate::{Outcome, SpanOptions, Trace};

/// Every format's settings. A name comes once for each format that has it.
pub fn settings() -> Vec<&'static Setting> {
    registry().settings().collect()
}

/// What `convert --to` takes.
pub fn targets() -> Vec<&'static str> {
    convert::targets(&registry()).collect()
}

/// An event's payload, as JSON Lines have it.
pub fn fields_json(event: Event<'_>) -> String {
    crate::output::print::json::fields_text(event)
}

/// The state of the spans, about every `events` events, for [`SpanOptions::start_from`].
pub fn checkpoints(trace: &Trace, options: &SpanOptions, events: u64) -> Result<Vec<Checkpoint>> {
    let study = Study::new(trace, options)?;
    study.checkpoints(study.spans(), events)
}

/// The same for the spans and one more analysis.
pub fn checkpoints_with(trace: &Trace, analysis: impl Analysis, events: u64) -> Result<Vec<Checkpoint>> {
    let study = Study::new(trace, &SpanOptions::new())?;
    study.checkpoints((study.spans(), analysis), events)
}

/// Writes a timeline with the spans and the results of one more analysis.
pub fn write_timeline_with(
    trace: &Trace,
    analysis: impl Analysis,
    path: &Path,
    options: &ConvertOptions,
) -> Result<Outcome> {
    let study = Study::new(trace, &options.spans)?;
    trace.publish(path, options.force, |draft| {
        convert::write_results(&study, (study.spans(), analysis), options, draft, path)
    })
}
