//! The Common Trace Format, in four dialects, for tracemill. Programs use the `tracemill` crate instead.
//!
//! The crate is built in layers, and each imports only from those below it:
//!
//! - `read` opens a trace's folder, finds its packets, and gives their events in batches, whatever the damage.
//! - `decode` runs compiled steps over the bytes of a packet.
//! - `compile` turns a trace class into those steps, and into the event classes that sinks see.
//! - `metadata` parses any dialect to one trace class, and prints one in any dialect.
//!
//! `write` goes the other way. It stands on `metadata`, and knows nothing of reading. Both directions use `codec`,
//! which compresses, encrypts and checksums bytes.

mod codec;
mod compile;
mod decode;
mod format;
mod metadata;
mod read;
#[cfg(test)]
mod sample;
pub mod write;

use std::path::Path;

use tracemill_core::Result;

pub use codec::{Checksum, Compression};
pub use format::Ctf;
pub use metadata::model::Dialect;

/// The text of a metadata file, out of its packets.
pub fn metadata_text(path: &Path) -> Result<String> {
    Ok(metadata::text::read_text(path, &mut Vec::new())?.text)
}
