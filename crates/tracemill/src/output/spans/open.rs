//! The spans that have no end. After a crash, they say what each thread was doing.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};
use tracemill_core::text::{counted, grouped, seconds};
use tracemill_core::{Note, Result};

use super::collector::Collector;
use super::span::Span;
use crate::analysis::results::Ending;
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;
use crate::output::account::AccountFormat;
use crate::output::print::cell::cell;
use crate::output::print::json::fields_text;
use crate::output::text_table::{duration, json_time, write_json_list, write_twice_made};

const MAX_LISTED: usize = 1_000_000;
/// A table indents no deeper.
const MAX_INDENT: usize = 32;

/// The spans that have no end, from [`Trace::open_spans`].
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenSpans {
    /// By track, and then in the order in which they begin.
    pub spans: Vec<Span>,
    /// The loss and damage.
    pub outcome: Outcome,
}

struct Text<'a> {
    spans: &'a [Span],
    format: AccountFormat,
}

impl Trace {
    /// The selected spans that are still open where their trace or their thread ends; at most a million.
    pub fn open_spans(&self, options: &SpanOptions) -> Result<OpenSpans> {
        let collector = Collector::new(|ending| matches!(ending, Ending::Open | Ending::Unended), MAX_LISTED);
        let (analysed, verdict) = Study::new(self, options)?.run(collector)?;
        let Collector { spans, left_out, .. } = analysed.results;
        let mut outcome = verdict.outcome;
        if left_out > 0 {
            let reason =
                format!("not listed, past the first {}: {}", grouped(MAX_LISTED as u64), counted(left_out, "span"));
            outcome.record(&Note::warning("".as_ref(), reason), self.options())?;
        }
        let mut spans = Vec::from(spans);
        spans.sort_by(|a, b| (&a.track, a.id).cmp(&(&b.track, b.id)));
        Ok(OpenSpans { spans, outcome })
    }
}

impl OpenSpans {
    /// What `tracemill account --open` prints, of the first `top` spans.
    pub fn text(&self, format: AccountFormat, top: Option<usize>) -> impl Display {
        Text { spans: &self.spans[..self.spans.len().min(top.unwrap_or(usize::MAX))], format }
    }
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.format {
            AccountFormat::Table => write_twice_made(f, "", || self.table_rows()),
            AccountFormat::Json => write_json_list(f, self.spans.iter().map(json)),
            AccountFormat::Csv => {
                writeln!(f, "name,kind,ts,open_for,ending,thread,depth,fields")?;
                for span in self.spans {
                    write!(f, "{},{},{},{},{}", cell(&span.name), span.kind, span.ts, span.dur, ending(span))?;
                    writeln!(f, ",{},{},{}", cell(&span.track), span.depth, cell(&fields(span)))?;
                }
                Ok(())
            }
        }
    }
}

impl Text<'_> {
    fn table_rows(&self) -> impl Iterator<Item = [String; 3]> {
        let titles = ["begins at", "open for", "thread and span"].map(String::from);
        let of_track = self.spans.chunk_by(|a, b| a.track == b.track).flat_map(|spans| {
            let heading = [String::new(), String::new(), spans[0].track.clone()];
            std::iter::once(heading).chain(spans.iter().map(|span| {
                let indent = "  ".repeat(1 + span.depth.min(MAX_INDENT));
                let values = span.begin().into_iter().flat_map(|event| event.fields());
                let values: String = values.map(|(name, value)| format!(" {name}={value}")).collect();
                [seconds(span.ts), duration(span.dur.into()), format!("{indent}{}{values:.200}", span.name)]
            }))
        });
        std::iter::once(titles).chain(of_track)
    }
}

fn json(span: &Span) -> Value {
    json!({
        "name": span.name,
        "kind": span.kind.as_str(),
        "ts": json_time(span.ts),
        "open_for": span.dur,
        "ending": ending(span),
        "thread": span.track,
        "pid": span.pid,
        "tid": span.tid,
        "depth": span.depth,
        "fields": serde_json::from_str::<Value>(&fields(span)).unwrap_or_default(),
    })
}

fn ending(span: &Span) -> &'static str {
    if span.ending == Ending::Open { "open" } else { "unended" }
}

fn fields(span: &Span) -> String {
    span.begin().map_or_else(|| "{}".into(), fields_text)
}
