//! speedscope's JSON, with a profile of weighted stacks for each thread.

use std::io::{Result, Write};

use serde_json::json;

use crate::output::stacks::{Measure, Stacks, file_and_line};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

/// A thread's profile, whose stacks have been written.
struct Open {
    thread: u32,
    weights: Vec<u64>,
}

pub fn speedscope(stacks: &Stacks, output: &mut dyn Write) -> Result<()> {
    write!(output, "{{\"$schema\":\"{SCHEMA}\",\"exporter\":\"tracemill\",\"profiles\":[")?;
    // By name, its index among the frames; and the names in that order.
    let mut indexes = vec![None; stacks.names.len()];
    let mut used = Vec::new();
    let mut open = None::<Open>;
    stacks.each_stack(|frames, call| -> Result<()> {
        let Some((&thread, frames)) = frames.split_first().filter(|_| call.own > 0) else { return Ok(()) };
        if let Some(earlier) = open.take_if(|open| open.thread != thread) {
            earlier.close(stacks, output)?;
            writeln!(output, ",")?;
        }
        write!(output, "{}", if open.is_some() { "," } else { "{\"type\":\"sampled\",\"samples\":[" })?;
        let index = |&name: &u32| {
            *indexes[name as usize].get_or_insert_with(|| {
                used.push(name as usize);
                used.len() - 1
            })
        };
        serde_json::to_writer(&mut *output, &frames.iter().map(index).collect::<Vec<_>>())?;
        open.get_or_insert(Open { thread, weights: Vec::new() }).weights.push(call.own);
        Ok(())
    })?;
    if let Some(last) = open {
        last.close(stacks, output)?;
    }
    let frame = |name: usize| match stacks.sources[name].as_deref().and_then(file_and_line) {
        Some((file, line)) => json!({"name": stacks.names[name], "file": file, "line": line}),
        None => json!({"name": stacks.names[name]}),
    };
    writeln!(output, "],\"shared\":{}}}", json!({"frames": used.into_iter().map(frame).collect::<Vec<_>>()}))
}

impl Open {
    fn close(self, stacks: &Stacks, output: &mut dyn Write) -> Result<()> {
        let unit = if stacks.measure == Measure::SampledEvents { "none" } else { "nanoseconds" };
        let end = self.weights.iter().copied().fold(0, u64::saturating_add);
        let name = json!(stacks.names[self.thread as usize]);
        let weights = json!(self.weights);
        write!(
            output,
            "],\"weights\":{weights},\"name\":{name},\"unit\":\"{unit}\",\"startValue\":0,\"endValue\":{end}}}"
        )
    }
}
