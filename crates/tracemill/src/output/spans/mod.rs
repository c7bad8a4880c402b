//! Spans one at a time: all of them for a program, and those with no end for a person.

mod collector;
mod open;
mod span;

use tracemill_core::Result;

use self::collector::Collector;
pub use self::open::OpenSpans;
pub use self::span::Span;
use crate::analysis::run::{Pass, Study};
use crate::analysis::spans::{self, SpanOptions};
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// An iterator over a trace's spans, from [`Trace::spans`]. It ends after an error.
pub struct Spans {
    study: Study,
    pass: Pass<spans::Spans, Collector>,
    /// `None` while the pass goes on.
    last_outcome: Option<Outcome>,
}

impl Trace {
    /// The selected spans that can be measured, in the order in which they close: children before their parent.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    /// use tracemill::{Selection, SpanOptions, Trace};
    ///
    /// let trace = Trace::open("examples/shop")?.select(&Selection::new().event("shop:order_begin"))?;
    /// let orders = trace.spans(&SpanOptions::new())?.collect::<Result<Vec<_>, _>>()?;
    /// let slowest = orders.iter().max_by_key(|span| span.dur).unwrap();
    /// let cents = slowest.end().and_then(|end| end.field("cents")?.as_u64());
    /// assert!(orders.len() == 24 && slowest.name == "shop:order" && cents.is_some());
    /// # Ok::<(), tracemill::Error>(())
    /// ```
    pub fn spans(&self, options: &SpanOptions) -> Result<Spans> {
        let study = Study::new(self, options)?;
        let pass = study.start(study.spans(), Collector::new(|ending| ending.is_measured(), usize::MAX))?;
        Ok(Spans { study, pass, last_outcome: None })
    }
}

impl Spans {
    /// The loss and damage met so far. At the end it also has the warnings on what could not be measured.
    pub fn outcome(&self) -> &Outcome {
        self.last_outcome.as_ref().unwrap_or(self.pass.outcome())
    }

    fn advance(&mut self) -> Result<()> {
        if !self.pass.advance()? {
            self.last_outcome = Some(self.study.verdict(&self.pass)?.outcome);
        }
        Ok(())
    }
}

impl Iterator for Spans {
    type Item = Result<Span>;

    fn next(&mut self) -> Option<Result<Span>> {
        while self.pass.driver.results.spans.is_empty() && self.last_outcome.is_none() {
            if let Err(error) = self.advance() {
                self.last_outcome = Some(self.pass.outcome().clone());
                return Some(Err(error));
            }
        }
        self.pass.driver.results.spans.pop_front().map(Ok)
    }
}
