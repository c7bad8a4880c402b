//! Stacks as they are written: folded, as JSON, and as a flame graph.

use std::io::{BufWriter, Write};

use serde_json::json;
use tracemill_core::text::printable;
use tracemill_core::{Error, Result};

use super::calls::{Call, Measure, Stacks};
use crate::output::print::out::{Literal, Out, Put};
use crate::output::text_table::json_line;

impl Stacks {
    /// Writes a line `a;b;c SELF_NS` for each stack; after a [comparison](Self::compare), `a;b;c BASELINE SELF_NS`. A `;`
    /// in a name becomes the full-width `；`.
    pub fn write_folded(&self, mut output: impl Write) -> Result<()> {
        let mut out = Out::default();
        self.each_folded(|stack, call| {
            out.bytes(stack);
            for value in self.values(call) {
                out.byte(b' ');
                out.unsigned(value);
            }
            out.byte(b'\n');
            if out.len() >= 64 << 10 {
                output.write_all(out.as_bytes())?;
                out.truncate(0);
            }
            Ok(())
        })?;
        output.write_all(out.as_bytes())?;
        Ok(output.flush()?)
    }

    /// Writes the list that `stacks --format json` prints.
    pub fn write_json(&self, output: impl Write) -> Result<()> {
        let mut output = BufWriter::new(output);
        let mut before = "[";
        self.each_stack(|frames, call| {
            let names: Vec<_> = frames.iter().map(|&frame| &self.names[frame as usize]).collect();
            let mut stack = json!({"stack": names, "self": call.own, "count": call.count});
            if let Some(source) = &self.sources[call.name as usize] {
                stack["source"] = source.as_str().into();
            }
            if self.is_compared {
                stack["baseline"] = json!({"self": call.baseline_own, "count": call.baseline_count});
            }
            write!(output, "{}\n  {}", std::mem::replace(&mut before, ","), json_line(&stack))
        })?;
        writeln!(output, "{}", if before == "[" { "[]" } else { "\n]" })?;
        Ok(output.flush()?)
    }

    /// Writes a flame graph as SVG. After a [comparison](Self::compare), what has grown is red and what has shrunk blue.
    pub fn write_svg(&self, mut output: impl Write) -> Result<()> {
        let mut lines = Vec::new();
        self.each_folded(|stack, call| {
            let stack = &*String::from_utf8_lossy(stack);
            let values: String = self.values(call).map(|value| format!(" {value}")).collect();
            // A number after a space at the end of a stack would be taken for a further value.
            lines.push(match stack.rsplit_once(' ') {
                Some((start, last)) if last.is_empty() || last.parse::<f64>().is_ok() => {
                    format!("{start}\u{a0}{last}{values}")
                }
                _ => format!("{stack}{values}"),
            });
            Ok(())
        })?;
        if self.calls.iter().all(|call| self.values(call).last() == Some(0)) {
            return Err(Error::new("there is no time in any span, so there is no flame graph to draw"));
        }
        let (what, unit) = match (self.measure, self.is_by_count) {
            (Measure::SpanTime, true) => ("Calls", "calls"),
            (_, true) => ("Samples", "samples"),
            (Measure::SampledEvents, false) => ("Events", "events"),
            (_, false) => ("Time", "ns"),
        };
        let mut options = inferno::flamegraph::Options::default();
        options.title = format!("{what} by call stack{}", if self.is_inverted { ", inverted" } else { "" });
        options.subtitle = self.is_compared.then(|| "Red has grown since the baseline, and blue has shrunk".into());
        options.count_name = unit.into();
        options.name_type = "Span:".into();
        options.deterministic = true;
        options.text_truncate_direction = inferno::flamegraph::TextTruncateDirection::Right;
        if self.is_inverted {
            options.direction = inferno::flamegraph::Direction::Inverted;
        }
        let mut svg = Vec::new();
        inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(Error::new)?;
        Ok(output.write_all(&svg)?)
    }

    /// The baseline's, if there is one, and then its own.
    #[inline]
    fn values(&self, call: &Call) -> impl Iterator<Item = u64> + use<> {
        let both = if self.is_by_count { [call.baseline_count, call.count] } else { [call.baseline_own, call.own] };
        both.into_iter().skip(usize::from(!self.is_compared))
    }

    fn each_folded(&self, mut each: impl FnMut(&[u8], &Call) -> std::io::Result<()>) -> Result<()> {
        let frame = |name| {
            let name = printable(name).replace(';', "；").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            Literal::new(format!(";{}", if name.is_empty() { "(unnamed)" } else { &name }))
        };
        let frames: Vec<_> = self.names.iter().map(String::as_str).map(frame).collect();
        let mut stack = Out::default();
        let mut ends = vec![0];
        for call in &self.calls {
            ends.truncate(call.depth.into());
            stack.truncate(ends[ends.len() - 1]);
            stack.literal(&frames[call.name as usize]);
            ends.push(stack.len());
            if call.counts() {
                each(&stack.as_bytes()[1..], call)?;
            }
        }
        Ok(())
    }
}
