//! Linux's perf.data, for tracemill. Programs use the `tracemill` crate instead.
//!
//! The `header` and its `features` give a `description` of the recording, with an `attribute` for each kind of sample.
//! The `record`s of all CPUs share the file, in the order in which perf fetched them. So a `survey` walks them once, helped by `scouts`, and
//! sorts them into `lanes`, each in time order, with a `spool` for those that cannot be read where they are. A lane is a
//! `stream`, of `samples` or of the `side_band`, and `source` puts it all together.

mod attribute;
mod description;
mod features;
mod header;
mod lanes;
mod record;
mod samples;
mod scouts;
mod side_band;
mod source;
mod spool;
mod stream;
mod survey;
mod unpacker;
mod unread;

use tracemill_core::{Error, Format, Found, Opening};

pub struct Perf;

impl Format for Perf {
    fn looks_like(&self) -> &'static str {
        "a perf.data"
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        header::byte_order(head).is_some()
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        for Found { path, .. } in found {
            let opened = if opening.growing {
                Err(Error::file(path, "a perf.data cannot be followed").advise("Read it once perf has ended."))
            } else {
                source::open(path, opening)
            };
            opening.add(path, opened);
        }
    }
}
