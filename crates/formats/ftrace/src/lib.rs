//! ftrace's trace.dat, versions 6 and 7, for tracemill. Programs use the `tracemill` crate instead.
//!
//! The `header` lists *instances* of the kernel's ring buffer, each with a run of pages for each CPU, and has `options`
//! on their `clock`. A CPU's pages are a `stream`. `chunks` finds and unpacks them, and `page` walks their records.
//! `orphans` finds the pages of a file that has lost its list, and `sources` puts it all together.

mod chunks;
mod clock;
mod codec;
mod header;
mod instance;
mod options;
mod orphans;
mod page;
mod sources;
mod stream;
mod thread_names;

use tracemill_core::{Error, Format, Found, Opening};
use tracemill_tracefs::Preamble;

pub struct Ftrace;

impl Format for Ftrace {
    fn looks_like(&self) -> &'static str {
        "a trace.dat"
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        head.starts_with(Preamble::MAGIC)
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        for Found { path, .. } in found {
            let opened = if opening.growing {
                Err(Error::file(path, "a trace.dat cannot be followed").advise("Read it once trace-cmd has ended."))
            } else {
                sources::open(path, opening)
            };
            match opened {
                Ok(sources) => opening.sources.extend(sources),
                Err(error) => opening.add(path, Err(error)),
            }
        }
    }
}
