//! The texts of babeltrace2's `--debug-info`.
//!
//! They must equal its own, so they follow its rules and not those of [`Binary`](crate::Binary): a binary is only at
//! its own path, names are DWARF's short ones or else mangled, and `units` misses what it misses.

mod units;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use object::{Object, ObjectSymbol, SymbolFlags};

use self::units::Units;
use crate::finder::{Finder, SYSTEM_DEBUG_FOLDER, linked_places, place_by_id};
use crate::object_file::{DebugLink, ObjectFile};

#[derive(Default)]
pub struct Describer {
    /// `--debug-info-dir`.
    debug_folder: Option<PathBuf>,
    /// `--debug-info-target-prefix`.
    prefix: Option<String>,
    /// `--debug-info-full-path`.
    has_full_paths: bool,
    finder: Finder,
    /// By the path of the file; `None` if it has no DWARF that can be read.
    units: HashMap<PathBuf, Option<Units>>,
    /// By the same: the address and name of each function, by address.
    symbols: HashMap<PathBuf, Vec<(u64, String)>>,
}

/// A binary in a process, as far as the trace has told of it.
#[derive(Default)]
pub struct Loaded {
    pub path: String,
    pub base: u64,
    pub size: u64,
    pub is_relocated: bool,
    pub build_id: Option<Vec<u8>>,
    pub debug_link: Option<DebugLink>,
    /// Whether its file has turned out to be missing or of another build.
    pub is_refused: bool,
}

/// The members of `debug_info`. What is not known is empty.
#[derive(Default)]
pub struct Description {
    pub bin: String,
    pub func: String,
    pub src: String,
}

impl Describer {
    pub fn new(debug_folder: Option<PathBuf>, prefix: Option<String>, has_full_paths: bool) -> Self {
        Self { debug_folder, prefix, has_full_paths, ..Self::default() }
    }

    /// Where the binary is looked for.
    pub fn path_of(&self, loaded: &Loaded) -> String {
        match self.prefix.as_deref().filter(|prefix| !prefix.is_empty()) {
            Some(prefix) => format!("{}/{}", prefix.trim_end_matches('/'), loaded.path.trim_start_matches('/')),
            None => loaded.path.clone(),
        }
    }

    /// `None` if the trace has a build id, and the file is missing or has another.
    pub fn describe(&mut self, loaded: &Loaded, address: u64) -> Option<Description> {
        let path = self.path_of(loaded);
        let file = self.finder.object(Path::new(&path)).ok();
        if let Some(wanted) = &loaded.build_id {
            file.as_ref()?.build_id.as_ref().filter(|own| !wanted.is_empty() && own.starts_with(wanted))?;
        }
        let (sign, address) = if loaded.is_relocated { ('+', address - loaded.base) } else { ('@', address) };
        let mut description =
            Description { bin: format!("{}{sign}{}", self.shown(&path), hex(address)), ..Default::default() };

        let (function, line) = match self.units_of(loaded, Path::new(&path)) {
            Some(units) => (units.function(address), units.line(address)),
            None => (file.and_then(|file| self.nearest_symbol(&file, address)), None),
        };
        if let Some((name, start)) = function {
            description.func = format!("{name}+{}", hex(address.wrapping_sub(start)));
        }
        if let Some((source, line)) = line {
            description.src = format!("{}:{line}", self.shown(&source));
        }
        Some(description)
    }

    fn shown<'a>(&self, path: &'a str) -> &'a str {
        if self.has_full_paths || path.ends_with('/') { path } else { path.rsplit('/').next().unwrap_or(path) }
    }

    /// The binary's own DWARF, or that which its build id or its debug link leads to.
    fn units_of(&mut self, loaded: &Loaded, path: &Path) -> Option<&mut Units> {
        let folder = self.debug_folder.as_deref().unwrap_or(Path::new(SYSTEM_DEBUG_FOLDER));
        let open = |path: PathBuf| self.finder.object(&path).ok();
        let by_id = loaded.build_id.iter().filter_map(|id| open(place_by_id(folder, id)?));
        let by_link = loaded.debug_link.iter().filter_map(|link| {
            linked_places(path, link, folder).into_iter().filter_map(open).find(|file| file.is_linked_by(link))
        });
        let has_units = |file: &Arc<ObjectFile>| {
            file.has_dwarf && self.units.entry(file.path.clone()).or_insert_with(|| Units::read(file)).is_some()
        };
        let file = open(path.into()).into_iter().chain(by_id).chain(by_link).find(has_units)?;
        self.units.get_mut(&file.path)?.as_mut()
    }

    /// The last function that starts at or before the address, whatever its size, and even if it is undefined.
    fn nearest_symbol(&mut self, file: &ObjectFile, address: u64) -> Option<(String, u64)> {
        let symbols = self.symbols.entry(file.path.clone()).or_insert_with(|| function_symbols(file));
        let (start, name) = symbols[..symbols.partition_point(|(start, _)| *start <= address)].last()?;
        Some((name.clone(), *start))
    }
}

fn function_symbols(file: &ObjectFile) -> Vec<(u64, String)> {
    let listed = file.read(|parsed| {
        let functions = parsed.symbols().filter(|symbol| {
            matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == object::elf::STT_FUNC)
        });
        functions.map(|symbol| Ok((symbol.address(), String::from_utf8_lossy(symbol.name_bytes()?).into()))).collect()
    });
    let mut symbols: Vec<(u64, String)> = listed.unwrap_or_default();
    symbols.sort_by_key(|(start, _)| *start);
    symbols.dedup_by_key(|(start, _)| *start);
    symbols
}

/// As C's `%#x`, which gives zero no prefix.
fn hex(number: u64) -> String {
    if number == 0 { "0".into() } else { format!("{number:#x}") }
}
