//! From a metadata file to its trace class with links, which is where compiling starts.

use std::path::Path;

use tracemill_core::{ByteOrder, Note, Result};

use super::links::Linked;
use crate::metadata;
use crate::metadata::model::Dialect;
use crate::metadata::text::{Text, read_text};

/// Reads and parses a metadata file.
///
/// In proposal 1.6 the packets' magic number gives the byte order. Plain text has none, so `order_of_streams` is asked.
pub fn read(
    path: &Path,
    order_of_streams: impl FnOnce() -> Option<ByteOrder>,
    notes: &mut Vec<Note>,
) -> Result<Linked> {
    let text = read_text(path, notes)?;
    let linked = parse(path, &text, notes)?;
    let is_open = linked.class().dialect == Dialect::Early && text.packets.is_none();
    match is_open.then(order_of_streams).flatten() {
        Some(order) if order != linked.class().order => {
            parse(path, &Text { packets: Some((order, [0; 16])), ..text }, &mut Vec::new())
        }
        _ => Ok(linked),
    }
}

/// Parses and links a text. One that is refused adds no notes.
pub fn parse(path: &Path, source: &Text, notes: &mut Vec<Note>) -> Result<Linked> {
    let (class, tolerated) = metadata::parse(path, source).map_err(|flaw| flaw.into_error(path, &source.text))?;
    let linked = Linked::new(class).map_err(|flaw| flaw.into_error(path, &source.text))?;
    notes.extend(tolerated);
    Ok(linked)
}
