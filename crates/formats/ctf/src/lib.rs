//! The Common Trace Format, in four dialects, for tracemill. Programs use the `tracemill` crate instead.
//!
//! `metadata` parses any dialect to one trace class (`model`). `links` ties each length and selector to its source,
//! `lower` gives the event classes that sinks see, and `plan` compiles each class to steps that `machine` runs.
//! `walk` finds a file's packets and `shares` tells whose they are. `chain` joins a stream's files, `stream` cuts
//! segments, and `reader` decodes a segment, with `salvage` to judge what looks wrong. `write` goes the other way.

mod chain;
mod codec;
mod decoder;
mod gather;
mod index;
mod links;
mod lower;
mod machine;
mod metadata;
mod model;
mod packet;
mod plan;
mod quirks;
mod reader;
mod salvage;
#[cfg(test)]
mod sample;
mod schema;
mod shares;
mod stream;
mod trace;
mod walk;
pub mod write;

use std::path::Path;

use tracemill_core::Result;

pub use codec::{Checksum, Compression};
pub use model::Dialect;
pub use trace::Ctf;

/// The text of a metadata file, out of its packets.
pub fn metadata_text(path: &Path) -> Result<String> {
    Ok(metadata::read_text(path, &mut Vec::new())?.text)
}

/// Whether a file is a trace's metadata, in any dialect.
pub fn is_metadata(path: &Path) -> bool {
    metadata::read(path, || None, &mut Vec::new()).is_ok()
}
