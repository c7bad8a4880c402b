//! Gives the selected events to a format's writer.

mod placer;
mod spread;
#[cfg(test)]
mod tests;

use std::path::Path;

use tracemill_core::text::grouped;
use tracemill_core::{Error, Note, Omissions, Result, Sink};

use self::placer::{Placer, tell};
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::engine::options::Options;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Events, Job, Needs};
use crate::engine::trace::Trace;

/// Writes the events, and reports what the format could not keep. Messages call the output `shown`.
pub fn copy(trace: &Trace, mut sink: Box<dyn Sink>, spans: &SpanOptions, shown: &Path) -> Result<Outcome> {
    let job = Job::new(trace, Needs::ORDERED);
    let mut changed_spans = Omissions::default();
    let mut outcome = if sink.needs_placements() {
        let (analysed, verdict) = Study::new(trace, spans)?.of_selected_events().run(Placer::new(sink))?;
        sink = analysed.results.sink;
        changed_spans = analysed.results.omissions;
        verdict.outcome
    } else if let Some(sink) = sink.by_stream().filter(|_| !trace.criteria.needs_merge()) {
        if spread::is_worthwhile(trace) {
            spread::copy(trace, sink)?
        } else {
            job.fold(|| (), |(), batch, _| sink.batch(batch))?.1
        }
    } else {
        let mut events = Events::new(job);
        while let Some(event) = events.next_with(&mut |stream, note| tell(&mut *sink, stream, note))? {
            sink.event(event)?;
        }
        events.outcome().clone()
    };
    let mut omissions = sink.finish()?;
    for (what, count) in changed_spans.iter() {
        omissions.add(what, count);
    }
    report_omissions(&omissions, shown, trace.options(), &mut outcome)?;
    Ok(outcome)
}

/// What an output could not hold is a warning, and in strict reading an error.
pub fn report_omissions(omissions: &Omissions, shown: &Path, options: &Options, outcome: &mut Outcome) -> Result<()> {
    for (what, count) in omissions.iter() {
        let note = Note::warning(shown, format_args!("not kept: {what} ({})", grouped(count)));
        if options.strict {
            return Err(Error::new(note).about(shown).advise("Without --strict, this is a warning."));
        }
        outcome.record(&note, options)?;
    }
    omissions.remarks.iter().try_for_each(|note| outcome.record(note, options))
}
