//! Instrumentation maps, which give function ids their names.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use tracemill_core::{ByteOrder, Error, Input, Result, held};
use yaml_rust2::parser::{Event, Parser};

const MAX_YAML_BYTES: u64 = 1 << 30;
/// Since LLVM 20, the bits of an id above these say which shared object has the function.
pub const FUNCTION_BITS: u32 = 24;

pub struct Map {
    path: PathBuf,
    /// Mangled; empty for a function with no symbol.
    names: HashMap<u32, String>,
    is_shared_object: bool,
    /// The ids, rising, by the [`outline`] of their names.
    alike: OnceLock<HashMap<String, Vec<u32>>>,
    /// Of the functions that have been compared with others: the place of each among its namesakes, if it has any.
    places: Mutex<HashMap<u32, Option<usize>>>,
}

impl Map {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |error| Error::file(path, error);
        let input = Input::open(path).map_err(failed)?;
        let mut map = Self {
            path: path.into(),
            names: HashMap::default(),
            is_shared_object: false,
            alike: OnceLock::new(),
            places: Mutex::default(),
        };
        if input.bytes(0, 4).map_err(failed)? == b"\x7fELF" {
            map.read_elf(File::open(path).map_err(failed)?)
                .map_err(|error| Error::file(path, format_args!("the ELF file cannot be read: {error}")))?;
        } else if input.size() <= MAX_YAML_BYTES {
            let bytes = input.bytes(0, MAX_YAML_BYTES as usize).map_err(failed)?;
            map.read_yaml(&encoding_rs::UTF_8.decode(&bytes).0)?;
        }
        let advice = "Give a program built with -fxray-instrument, or the output of `llvm-xray extract --symbolize`.";
        if map.names.is_empty() {
            Err(Error::file(path, "this holds no XRay instrumentation map").advise(advice))
        } else {
            Ok(map)
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether the id is one that this map should have, and does not.
    pub fn lacks(&self, id: u32) -> bool {
        id >> FUNCTION_BITS == 0 && !self.is_shared_object && !self.names.contains_key(&id)
    }

    /// The demangled name.
    pub fn name(&self, id: u32) -> Option<String> {
        let own = || self.names.get(&(id & ((1 << FUNCTION_BITS) - 1))).filter(|_| self.is_shared_object);
        let name = self.names.get(&id).or_else(own).filter(|name| !name.is_empty())?;
        // Rust's older symbols are valid C++ ones too, and end in a hash.
        let rust = rustc_demangle::try_demangle(name).ok().map(|rust| (format!("{rust:#}"), rust.to_string()));
        let rust = rust.filter(|(short, long)| short != long || name.starts_with("_R")).map(|(short, _)| short);
        let cpp = || {
            cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?.demangle(&Default::default()).ok()
        };
        Some(rust.or_else(cpp).unwrap_or_else(|| name.clone()))
    }

    /// If other functions have the same name, as static ones can, which of them this is, from 1.
    pub fn place_among_namesakes(&self, id: u32) -> Option<usize> {
        let id =
            if self.names.contains_key(&id) || !self.is_shared_object { id } else { id & ((1 << FUNCTION_BITS) - 1) };
        let alike = self.alike.get_or_init(|| {
            let mut alike = HashMap::<_, Vec<_>>::default();
            for (&id, name) in self.names.iter().filter(|(_, name)| !name.is_empty()) {
                alike.entry(outline(name)).or_default().push(id);
            }
            alike.retain(|_, ids| ids.len() > 1);
            alike.values_mut().for_each(|ids| ids.sort_unstable());
            alike
        });
        let candidates = alike.get(&outline(self.names.get(&id)?))?;
        let mut places = held(self.places.lock());
        if !places.contains_key(&id) {
            let mut namesakes = HashMap::<_, Vec<_>>::default();
            for &other in candidates {
                namesakes.entry(self.name(other)).or_default().push(other);
            }
            for ids in namesakes.into_values() {
                places.extend(ids.iter().zip(1..).map(|(&id, place)| (id, (ids.len() > 1).then_some(place))));
            }
        }
        places.get(&id).copied().flatten()
    }

    fn read_elf(&mut self, file: File) -> object::Result<()> {
        let cache = ReadCache::new(file);
        let elf = object::File::parse(&cache)?;
        let Some(section) = elf.section_by_name("xray_instr_map") else { return Ok(()) };
        self.is_shared_object = elf.kind() == object::ObjectKind::Dynamic && elf.section_by_name(".interp").is_none();
        let order = if elf.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
        let word = if elf.is_64() { 8 } else { 4 };
        let relocated: HashMap<_, _> =
            elf.dynamic_relocations().into_iter().flatten().map(|(at, to)| (at, to.addend() as u64)).collect();
        let mut ids: HashMap<u64, Vec<u32>> = HashMap::default();
        let mut last = None;
        // A sled is its own address, its function's, its kind, a flag and its version.
        for (sled, index) in section.data()?.chunks_exact(4 * word).zip(0u64..) {
            let place = section.address().wrapping_add((4 * index + 1) * word as u64);
            let stored = if word == 8 { order.read::<8>(sled, 8) } else { order.read::<4>(sled, 4) as i32 as u64 };
            let function = match (sled[2 * word + 2], stored) {
                (2.., relative) => place.wrapping_add(relative),
                (_, 0) => relocated.get(&place).copied().unwrap_or(0),
                (_, absolute) => absolute,
            };
            // Each run of sleds of one function takes the next id.
            if last.replace(function) != Some(function) {
                let id = self.names.len() as u32 + 1;
                self.names.insert(id, String::new());
                ids.entry(function & u64::MAX >> (64 - 8 * word)).or_default().push(id);
            }
        }
        for symbol in elf
            .dynamic_symbols()
            .chain(elf.symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
        {
            for id in ids.get(&symbol.address()).into_iter().flatten() {
                self.names.insert(*id, String::from_utf8_lossy(symbol.name_bytes()?).into());
            }
        }
        Ok(())
    }

    fn read_yaml(&mut self, text: &str) -> Result<()> {
        let mut parser = Parser::new_from_str(text);
        let mut key = None::<String>;
        let mut id = None;
        let mut name = String::new();
        loop {
            let (event, place) = parser.next_token().map_err(|error| {
                let cause = format!("this is neither an ELF file nor llvm-xray's YAML map: {}", error.info());
                Error::line(&self.path, error.marker().line(), error.marker().col() + 1, cause)
            })?;
            match event {
                Event::StreamEnd => return Ok(()),
                Event::MappingStart(..) => {
                    key = None;
                    id = None;
                    name = String::new();
                }
                Event::MappingEnd => {
                    if let Some(id) = id.take() {
                        let known = self.names.entry(id).or_default();
                        if known.is_empty() {
                            *known = std::mem::take(&mut name);
                        }
                    }
                }
                Event::Scalar(value, ..) => match key.take().as_deref() {
                    None => key = Some(value),
                    Some("id") => {
                        id = Some(value.parse().map_err(|_| {
                            Error::line(&self.path, place.line(), place.col() + 1, "an id must be a number")
                        })?)
                    }
                    Some("function-name") => name = value,
                    Some(_) => {}
                },
                _ => key = None,
            }
        }
    }
}

/// What is the same in all symbols that may demangle to one name. Demangling every one would take seconds.
fn outline(symbol: &str) -> String {
    // Rust's older symbols end in a hash, and its newer ones have such in many places.
    let symbol = symbol.rsplit_once("17h").filter(|(_, hash)| hash.len() == 17).map_or(symbol, |(name, _)| name);
    if symbol.starts_with("_R") {
        return rustc_demangle::try_demangle(symbol).map_or_else(|_| symbol.into(), |name| format!("{name:#}"));
    }
    // `L` marks a static function, and a digit after `C` or `D` tells which constructor or destructor it is.
    let mut outline = String::new();
    for letter in symbol.chars().filter(|&letter| letter != 'L') {
        if !(letter.is_ascii_digit() && outline.ends_with(['C', 'D'])) {
            outline.push(letter);
        }
    }
    outline
}
