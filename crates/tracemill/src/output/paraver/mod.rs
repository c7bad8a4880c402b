//! Paraver traces: a folder with three files for each sort of row.
//!
//! An ovni trace is [`emulated`], with the numbers that ovni's own views expect. Any other has its [`spans`].

mod breakdown;
mod emulated;
mod files;
mod sheet;
mod spans;
#[cfg(test)]
mod tests;

use std::path::Path;

use tracemill_core::{Error, Note, Result};

pub use self::files::is_ours;
use crate::analysis::ovni::Topology;
use crate::analysis::run::Study;
use crate::engine::outcome::Outcome;

pub fn write(study: &Study, folder: &Path, with_breakdown: bool) -> Result<Outcome> {
    let trace = study.trace();
    let options = study.options();
    let natives = study.setup().source_ids().filter(|&source| Topology::is_native(&trace.opened, source)).count();
    let picks_spans = trace.criteria.is_by_class()
        || trace.criteria.limit.is_some()
        || !(options.rules.is_empty() && options.kinds.is_empty());
    if natives == trace.opened.sources.len() && !picks_spans {
        return emulated::write(trace, study.topology(), folder, with_breakdown);
    }
    let needs = "traces in ovni's own format alone, of which at most a time range is selected";
    if with_breakdown {
        return Err(Error::usage(format_args!("--breakdown needs {needs}")));
    }
    let mut outcome = spans::write(study, folder)?;
    if !study.topology().is_empty() {
        let note = Note::warning("".as_ref(), "the output has spans, and not the event types of ovni's views");
        outcome.record(&note.advise(format_args!("Those need {needs}.")), trace.options())?;
    }
    Ok(outcome)
}
