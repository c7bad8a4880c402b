//! From a `metadata` file to a trace class, whatever its dialect and wrapping.
//!
//! `model` is the trace class. `tsdl`, `ctf2` and `prop` each parse a language to it and print it again, so the layers
//! above need no dialect's syntax. This is the lowest layer: it knows nothing of how data streams are decoded.

pub mod ctf2;
pub mod flaw;
mod json;
mod ledger;
pub mod model;
pub mod prop;
#[cfg(test)]
pub mod tests;
pub mod text;
pub mod tsdl;
mod uuids;

use std::path::Path;

use tracemill_core::Note;
use tracemill_core::text::line_and_column;

use self::flaw::{Flaw, Parsed};
use self::ledger::Ledger;
use self::model::{Dialect, TraceClass};
use self::text::Text;

/// Parses a text in whichever dialect it is. Gives the notes on what was tolerated too.
pub fn parse(path: &Path, source: &Text) -> Parsed<(TraceClass, Vec<Note>)> {
    let text = &source.text[..];
    let mut ledger = Ledger::default();
    let class = match text.trim_start().bytes().next() {
        None => Err(Flaw::new(0, "the metadata is empty")),
        Some(0x1E | b'{') => ctf2::parse(source, &mut ledger),
        Some(b'[') => prop::parse(text, &mut ledger),
        Some(_) => tsdl::parse(source, &mut ledger),
    }?;
    let mut notes = Vec::new();
    for flaw in ledger.quirks {
        let (line, column) = line_and_column(text, flaw.at);
        notes.push(Note::quirk(path, format_args!("line {line}, column {column}: {}", flaw.cause)));
    }
    if let Some(at) = replaced_character(text, class.dialect) {
        let (line, column) = line_and_column(text, at);
        let reason = format!("line {line}, column {column}: a byte that is not UTF-8 is shown as U+FFFD");
        notes.push(Note::warning(path, reason).advise("Save the metadata as UTF-8."));
    }
    if let Some(at) = ledger.cut {
        notes.push(Note::cut(path, at as u64, (text.len() - at) as u64, "a declaration"));
    }
    Ok((class, notes))
}

/// Where the first character that could not be decoded stands, outside of comments.
fn replaced_character(text: &str, dialect: Dialect) -> Option<usize> {
    let first = memchr::memmem::find(text.as_bytes(), "\u{FFFD}".as_bytes())?;
    match dialect {
        Dialect::Ctf1 | Dialect::Early => tsdl::string_with(text, char::REPLACEMENT_CHARACTER),
        Dialect::Ctf2 | Dialect::Prop => Some(first),
    }
}
