//! Functions and lines from DWARF, as far as babeltrace2 finds them.
//!
//! It sees only the functions at the top level of a unit, so none that clang puts in a namespace. An address has a line
//! only if a row of the line table starts there, or if it is in an inlined call, and then that is the call's.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, Dwarf, Unit, UnitOffset, UnitRef, constants};

use crate::dwarf::{self, Entry, MAX_REFERENCES, Reader, attribute_text, file_name};
use crate::object_file::ObjectFile;

pub struct Units {
    dwarf: Dwarf<Reader>,
    /// In the order of the file.
    all: Vec<Compiled>,
}

struct Compiled {
    unit: Unit<Reader>,
    code: Vec<Range<u64>>,
    /// Made when an address first falls in it.
    index: Option<Index>,
}

#[derive(Default)]
struct Index {
    functions: Vec<(Range<u64>, UnitOffset)>,
    /// By address, the file and line of the last row that starts there.
    rows: HashMap<u64, (u64, u64)>,
}

impl Units {
    /// `None` if there is no unit.
    pub fn read(file: &ObjectFile) -> Option<Self> {
        let dwarf = dwarf::load(file)?;
        let compile = |unit: Unit<Reader>| {
            let ranges = dwarf.unit_ranges(&unit).into_iter().flatten().map_while(Result::ok);
            Compiled { code: ranges.map(|range| range.begin..range.end).collect(), unit, index: None }
        };
        let units = dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok());
        let all: Vec<_> = units.map(compile).collect();
        (!all.is_empty()).then_some(Self { dwarf, all })
    }

    /// Its name and start.
    pub fn function(&mut self, address: u64) -> Option<(String, u64)> {
        self.index(address);
        let (unit, function) = self.around(address).find_map(|(unit, index)| Some((unit, index.function(address)?)))?;
        let entry = unit.entry(function).ok()?;
        let start = unit.attr_address(entry.attr_value(constants::DW_AT_low_pc)?).ok()??;
        Some((self.name(unit, entry)?, start))
    }

    /// The file and the line.
    pub fn line(&mut self, address: u64) -> Option<(String, u64)> {
        self.index(address);
        for (unit, index) in self.around(address) {
            if let Some(function) = index.function(address)
                && let Some(call) = inlined_call(unit, function, address).ok()?
            {
                let number = |name| call.attr(name)?.udata_value();
                return Some((
                    file_name(unit, number(constants::DW_AT_call_file)?)?,
                    number(constants::DW_AT_call_line)?,
                ));
            }
            if let Some(&(file, line)) = index.rows.get(&address) {
                return Some((file_name(unit, file)?, line));
            }
        }
        None
    }

    fn index(&mut self, address: u64) {
        for compiled in self.all.iter_mut().filter(|compiled| compiled.index.is_none() && compiled.has(address)) {
            compiled.index = Some(Index::new(compiled.unit.unit_ref(&self.dwarf)).unwrap_or_default());
        }
    }

    fn around(&self, address: u64) -> impl Iterator<Item = (UnitRef<'_, Reader>, &Index)> {
        let having = self.all.iter().filter(move |compiled| compiled.has(address));
        having.filter_map(|compiled| Some((compiled.unit.unit_ref(&self.dwarf), compiled.index.as_ref()?)))
    }

    /// An entry's own name, or that of the one which it is an instance or the definition of.
    fn name<'a>(&'a self, mut unit: UnitRef<'a, Reader>, mut entry: Entry) -> Option<String> {
        for _ in 0..MAX_REFERENCES {
            if let Some(name) = entry.attr_value(constants::DW_AT_name) {
                return attribute_text(unit, name);
            }
            let offset = match dwarf::origin(&entry)? {
                AttributeValue::UnitRef(offset) => offset,
                AttributeValue::DebugInfoRef(place) => {
                    let (other, offset) =
                        self.all.iter().find_map(|other| Some((other, place.to_unit_offset(&other.unit.header)?)))?;
                    unit = other.unit.unit_ref(&self.dwarf);
                    offset
                }
                _ => return None,
            };
            entry = unit.entry(offset).ok()?;
        }
        None
    }
}

impl Compiled {
    fn has(&self, address: u64) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }
}

impl Index {
    fn new(unit: UnitRef<'_, Reader>) -> gimli::Result<Self> {
        let mut index = Self::default();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if entry.depth() == 1 && entry.tag() == constants::DW_TAG_subprogram {
                for range in unit.die_ranges(entry)? {
                    let range = range?;
                    index.functions.push((range.begin..range.end, entry.offset()));
                }
            }
        }
        let Some(program) = unit.line_program.clone() else { return Ok(index) };
        let mut rows = program.rows();
        while let Some((_, row)) = rows.next_row()? {
            if !row.end_sequence() {
                index.rows.insert(row.address(), (row.file_index(), row.line().map_or(0, u64::from)));
            }
        }
        Ok(index)
    }

    fn function(&self, address: u64) -> Option<UnitOffset> {
        self.functions.iter().find(|(range, _)| range.contains(&address)).map(|&(_, offset)| offset)
    }
}

/// The entry that babeltrace2 takes for the inlined call at an address. It gives up on a function with no children,
/// passes over the first child of each block that it enters, and may end on an entry that is no call.
fn inlined_call(unit: UnitRef<'_, Reader>, function: UnitOffset, address: u64) -> gimli::Result<Option<Entry>> {
    let mut entries = unit.entries_at_offset(function)?;
    let has_children = entries.next_dfs()?.is_some_and(Entry::has_children);
    let mut entry = entries.next_dfs()?.filter(|_| has_children).ok_or(gimli::Error::MissingUnitDie)?.clone();
    loop {
        let mut ranges = unit.die_ranges(&entry)?.map_while(Result::ok);
        let has_address = ranges.any(|range| (range.begin..range.end).contains(&address));
        if has_address && entry.tag() == constants::DW_TAG_inlined_subroutine {
            return Ok(Some(entry));
        }
        if has_address && entry.has_children() {
            entry = entries.next_dfs()?.ok_or(gimli::Error::MissingUnitDie)?.clone();
        }
        match entries.next_sibling()? {
            Some(sibling) => entry = sibling.clone(),
            None => return Ok(has_address.then_some(entry)),
        }
    }
}
