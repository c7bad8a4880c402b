//! What DWARF says of an address.

use std::path::PathBuf;

use addr2line::Context;
use gimli::{AttributeValue, UnitOffset, UnitRef, constants};

use crate::demangle::demangle;
use crate::dwarf::{self, MAX_REFERENCES, Reader};

/// A function with no declaration begins at the first line within so many bytes.
const PROLOGUE_BYTES: u64 = 256;

#[derive(Default)]
pub struct Frames {
    /// The function that has the address, and then those inlined there, outermost first.
    pub names: Vec<Option<String>>,
    /// Where the first of them is declared; failing that, its first line from the address on.
    pub source: Option<String>,
}

impl Frames {
    pub fn at(context: &Context<Reader>, address: u64) -> gimli::Result<Self> {
        let mut frames = Self::default();
        let mut found = context.find_frames(address).skip_all_loads()?;
        let mut outermost = None;
        while let Some(frame) = found.next()? {
            let name = frame.function.map(|function| function.raw_name().map(|symbol| demangle(&symbol)));
            frames.names.push(name.transpose()?);
            outermost = frame.dw_die_offset;
        }
        frames.names.reverse();
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        frames.source = match unit.zip(outermost).and_then(|(unit, entry)| declaration(unit, entry)) {
            None if !frames.names.is_empty() => first_line(context, address)?,
            declared => declared,
        };
        Ok(frames)
    }
}

/// A definition may leave its file, or its line too, to the entry that it refers to.
fn declaration(unit: UnitRef<'_, Reader>, offset: UnitOffset) -> Option<String> {
    let referred = |entry: &dwarf::Entry| match dwarf::origin(entry)? {
        AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
        _ => None,
    };
    let entries: Vec<_> = std::iter::successors(unit.entry(offset).ok(), referred).take(MAX_REFERENCES).collect();
    let number = |name| entries.iter().find_map(|entry| entry.attr(name)?.udata_value());
    let line = number(constants::DW_AT_decl_line)?;
    let file = dwarf::file_name(unit, number(constants::DW_AT_decl_file)?)?;
    let folder = unit.comp_dir.as_ref().and_then(dwarf::text).filter(|folder| !file.starts_with(folder));
    Some(format!("{}:{line}", PathBuf::from(folder.unwrap_or_default()).join(file).display()))
}

/// In an inlined function, the line is that of its call.
fn first_line(context: &Context<Reader>, start: u64) -> gimli::Result<Option<String>> {
    for (address, ..) in context.find_location_range(start, start.saturating_add(PROLOGUE_BYTES))? {
        let mut frames = context.find_frames(address.max(start)).skip_all_loads()?;
        let mut place = None;
        while let Some(frame) = frames.next()? {
            place = frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
        }
        if place.is_some() {
            return Ok(place);
        }
    }
    Ok(None)
}
