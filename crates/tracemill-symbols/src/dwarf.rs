//! Loads a file's DWARF into memory, and reads the texts in it.

use std::path::Path;
use std::sync::Arc;

use gimli::{AttributeValue, Dwarf, EndianArcSlice, Reader as _, RunTimeEndian, SectionId, UnitRef, constants};
use object::{Object, ObjectSection};

use crate::object_file::ObjectFile;

pub type Reader = EndianArcSlice<RunTimeEndian>;
pub type Entry = gimli::DebuggingInformationEntry<Reader>;

/// An attribute is looked for through so many references.
pub const MAX_REFERENCES: usize = 16;
/// A section may unpack to no more than this, nor to more than so many times its size.
const MAX_SECTION_BYTES: u64 = 4 << 30;
const MAX_EXPANSION: u64 = 200;
/// These tell nothing of functions and lines, and are large.
const UNNEEDED: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugTypes,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

/// With the file that `dwz` has moved shared entries to, if that is there. `None` if it cannot be read.
pub fn load(file: &ObjectFile) -> Option<Dwarf<Reader>> {
    let mut dwarf = sections(file)?;
    if let Some(shared) = supplement(file).and_then(|shared| sections(&shared)) {
        dwarf.set_sup(shared);
    }
    Some(dwarf)
}

/// With its folder from the line table, which may be a relative one.
pub fn file_name(unit: UnitRef<'_, Reader>, number: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(number)?;
    let name = attribute_text(unit, file.path_name())?;
    match file.directory(header).filter(|_| !name.starts_with('/')) {
        Some(folder) => Some(format!("{}/{name}", attribute_text(unit, folder)?)),
        None => Some(name),
    }
}

/// The entry that this one is an instance or the definition of.
pub fn origin(entry: &Entry) -> Option<AttributeValue<Reader>> {
    entry.attr_value(constants::DW_AT_abstract_origin).or_else(|| entry.attr_value(constants::DW_AT_specification))
}

pub fn attribute_text(unit: UnitRef<'_, Reader>, value: AttributeValue<Reader>) -> Option<String> {
    text(&unit.attr_string(value).ok()?)
}

pub fn text(bytes: &Reader) -> Option<String> {
    Some(bytes.to_string_lossy().ok()?.into())
}

fn sections(file: &ObjectFile) -> Option<Dwarf<Reader>> {
    let loaded = file.read(|parsed| {
        let order = if parsed.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Dwarf::load(|id| {
            let Some(section) = parsed.section_by_name(id.name()).filter(|_| !UNNEEDED.contains(&id)) else {
                return Ok(Reader::new(Arc::from([]), order));
            };
            let packed = section.compressed_data().map_err(drop)?;
            if packed.uncompressed_size > MAX_SECTION_BYTES.min(MAX_EXPANSION * packed.data.len() as u64) {
                return Err(());
            }
            Ok(Reader::new(Arc::from(&*packed.decompress().map_err(drop)?), order))
        }))
    });
    loaded.ok()?.ok()
}

fn supplement(file: &ObjectFile) -> Option<ObjectFile> {
    let link = file.read(|parsed| {
        Ok(parsed.gnu_debugaltlink()?.map(|(name, id)| (String::from_utf8_lossy(name).into_owned(), id.to_vec())))
    });
    let (name, build_id) = link.ok()??;
    let path = file.path.parent().unwrap_or(Path::new("")).join(name);
    ObjectFile::open(&path).ok().filter(|shared| shared.build_id == Some(build_id))
}
