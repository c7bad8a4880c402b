//! Self time by call stack, from spans or from sampled call chains.
//!
//! Each thread of the job gathers a [`Tree`], and [`Stacks`] joins those.

mod calls;
mod folded;
mod reshape;
#[cfg(test)]
mod tests;
mod tree;

use tracemill_core::{Error, Note, Result};

pub(crate) use self::calls::Measure;
pub use self::calls::{Stacks, file_and_line};
pub use self::tree::Tree;
use super::index;
use crate::analysis::run::{Analysed, Study};
use crate::analysis::spans::SpanOptions;
use crate::analysis::symbols::samples::Samples;
use crate::engine::trace::Trace;

/// Settings for [`Trace::stacks_with`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StackOptions {
    /// How events pair into spans.
    pub spans: SpanOptions,
    /// Makes each stack's thread its first frame.
    pub by_thread: bool,
    /// Writes how many spans or samples have each stack, and not their time.
    pub by_count: bool,
    /// Takes the events' call chains, and no spans. That is also done unasked if only those can give stacks.
    pub samples: bool,
}

impl Trace {
    /// Sums up the spans' self time by call stack. A selected span keeps its whole stack.
    pub fn stacks(&self, options: &SpanOptions) -> Result<Stacks> {
        self.stacks_with(&StackOptions { spans: options.clone(), ..StackOptions::default() })
    }

    /// The same with further choices.
    pub fn stacks_with(&self, options: &StackOptions) -> Result<Stacks> {
        let study = Study::new(self, &options.spans)?;
        let tree = || Tree::new(options.by_thread);
        let samples = Samples::new(&study);
        if options.samples && samples.is_none() {
            let advice =
                "Record with `perf record -g`, or with LTTng's contexts `callstack-kernel` and `callstack-user`.";
            return Err(Error::new("no selected event has a call chain").advise(advice));
        }
        let has_samples = samples.is_some();
        let mut measure = Measure::SpanTime;
        let (mut analysed, mut verdict) = match samples.filter(|_| options.samples || has_only_samples(&study)) {
            Some(samples) => {
                measure = if samples.is_in_nanos { Measure::SampledTime } else { Measure::SampledEvents };
                study.run_with(samples, tree()).map(|(analysed, verdict)| (vec![analysed], verdict))?
            }
            None => {
                let (analysed, mut verdict) = index::run_apart(&study, tree)?;
                study.explain_emptiness(&mut verdict)?;
                if has_samples && options.spans.kinds.is_empty() && options.spans.rules.is_empty() {
                    let note =
                        Note::warning("".as_ref(), "these are the stacks of spans, and the trace has samples too");
                    verdict.outcome.record(&note.advise("For those, add --samples."), self.options())?;
                }
                (analysed, verdict)
            }
        };
        if analysed.iter().any(|analysed| analysed.results.is_cut) {
            let note =
                Note::warning("".as_ref(), "frames deeper than 1,000 are counted in their ancestor at that depth");
            verdict.outcome.record(&note, self.options())?;
        }
        for Analysed { results, scene } in &mut analysed {
            results.name_threads(scene);
        }
        let trees: Vec<_> = analysed.iter().map(|analysed| (&analysed.results, &analysed.scene)).collect();
        Ok(Stacks {
            measure,
            is_by_count: options.by_count,
            is_by_thread: options.by_thread,
            ..Stacks::new(&trees, verdict.outcome)
        })
    }
}

/// Whether the selected classes have call chains, and none of them begins a span.
fn has_only_samples(study: &Study) -> bool {
    let options = study.options();
    options.rules.is_empty() && options.kinds.is_empty() && !study.may_have_spans()
}
