//! The stacks of each thread as a profile, for pprof and speedscope.

mod pprof;
mod speedscope;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use tracemill_core::{Error, Result};

pub use self::pprof::pprof;
pub use self::speedscope::speedscope;
use super::stacks::{StackOptions, Stacks};
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// Writes stacks whose outermost frames are their threads.
pub type Encoder = fn(&Stacks, &mut dyn Write) -> std::io::Result<()>;

pub fn write(trace: &Trace, spans: &SpanOptions, encode: Encoder, path: &Path) -> Result<Outcome> {
    let stacks =
        trace.stacks_with(&StackOptions { spans: spans.clone(), by_thread: true, ..StackOptions::default() })?;
    let written = File::create_new(path).map(BufWriter::new).and_then(|mut file| {
        encode(&stacks, &mut file)?;
        file.flush()
    });
    written.map_err(|error| Error::file(path, error))?;
    Ok(stacks.outcome)
}
