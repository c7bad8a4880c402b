//! One instrumentation map, which gives the function ids of one object their names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use object::{BinaryFormat, Object, ObjectKind, ObjectSection};
use tracemill_core::text::counted;
use tracemill_core::{ByteOrder, Error, Input, Note, Result};
use tracemill_symbols::{Binary, Finder, Parsed, Symbols, is_object};
use yaml_rust2::parser::{Event, Parser};

const MAX_YAML_BYTES: u64 = 1 << 30;
/// Since LLVM 20, the bits of an id above these say which shared object has the function.
pub const FUNCTION_BITS: u32 = 24;
pub const OWN_BITS: u32 = (1 << FUNCTION_BITS) - 1;

pub struct Map {
    pub path: PathBuf,
    pub is_shared_object: bool,
    /// `None` for a YAML map.
    pub binary: Option<Arc<Binary>>,
    /// By rising id.
    pub functions: Vec<Instrumented>,
    /// In the same order.
    pub symbols: Symbols,
}

#[derive(Default)]
pub struct Instrumented {
    pub id: u32,
    /// In the binary.
    pub address: u64,
    /// How many places in it can be patched.
    pub sleds: u32,
}

impl Map {
    pub fn read(path: &Path, finder: &Finder) -> Result<Self> {
        let map = if is_object(path) { Self::of_binary(finder.open(path)?)? } else { Self::of_yaml(path)? };
        if map.functions.is_empty() {
            let advice =
                "Give a program built with -fxray-instrument, or the output of `llvm-xray extract --symbolize`.";
            return Err(Error::file(path, "this holds no XRay instrumentation map").advise(advice));
        }
        Ok(map)
    }

    /// The function's place in `functions` and `symbols`.
    pub fn index(&self, id: u32) -> Option<usize> {
        self.functions.binary_search_by_key(&id, |function| function.id).ok()
    }

    /// Where a function begins, as `FILE:LINE`.
    pub fn source(&self, index: usize) -> Option<String> {
        self.binary.as_ref()?.source(self.functions[index].address)
    }

    pub fn warning_on_names(&self, finder: &Finder) -> Option<Note> {
        let binary = self.binary.as_ref().filter(|binary| binary.is_stripped())?;
        let unnamed = (0..self.functions.len()).filter(|&index| self.symbols.mangled(index).is_none()).count();
        let reason = format!("it is stripped, so {} can only be shown by id", counted(unnamed as u64, "function"));
        (unnamed > 0).then(|| Note::warning(&self.path, reason).advise(finder.advice_on_stripped(binary)))
    }

    fn of_binary(binary: Arc<Binary>) -> Result<Self> {
        let (functions, is_shared_object) = binary.file.read(|file| Ok((read_sleds(file)?, is_shared_object(file))))?;
        let symbol = |&Instrumented { address, .. }: &Instrumented| {
            binary.symbol(address).map(String::from).or_else(|| binary.name_in_dwarf(address)).unwrap_or_default()
        };
        let symbols = Symbols::new(functions.iter().map(symbol).collect());
        Ok(Self { path: binary.file.path.clone(), is_shared_object, binary: Some(binary), functions, symbols })
    }

    fn of_yaml(path: &Path) -> Result<Self> {
        let failed = |error| Error::file(path, error);
        let input = Input::open(path).map_err(failed)?;
        let mut names = BTreeMap::new();
        if input.size() <= MAX_YAML_BYTES {
            let bytes = input.bytes(0, MAX_YAML_BYTES as usize).map_err(failed)?;
            names = read_yaml(path, &encoding_rs::UTF_8.decode(&bytes).0)?;
        }
        let functions = names.keys().map(|&id| Instrumented { id, ..Instrumented::default() }).collect();
        let symbols = Symbols::new(names.into_values().collect());
        Ok(Self { path: path.into(), is_shared_object: false, binary: None, functions, symbols })
    }
}

/// An executable may be position-independent too. It then has an interpreter, or the runtime's start-up code.
fn is_shared_object(file: &Parsed<'_>) -> bool {
    file.format() == BinaryFormat::Elf
        && file.kind() == ObjectKind::Dynamic
        && [".interp", ".preinit_array"].iter().all(|name| file.section_by_name(name).is_none())
}

fn read_sleds(file: &Parsed<'_>) -> object::Result<Vec<Instrumented>> {
    let Some(section) = file.section_by_name("xray_instr_map") else { return Ok(Vec::new()) };
    let order = if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
    let word = if file.is_64() { 8 } else { 4 };
    let relocated: HashMap<_, _> =
        file.dynamic_relocations().into_iter().flatten().map(|(at, to)| (at, to.addend() as u64)).collect();
    let mut functions = Vec::<Instrumented>::new();
    // A sled is its own address, its function's, its kind, a flag and its version.
    for (sled, index) in section.data()?.chunks_exact(4 * word).zip(0u64..) {
        let place = section.address().wrapping_add((4 * index + 1) * word as u64);
        let stored = if word == 8 { order.read::<8>(sled, 8) } else { order.read::<4>(sled, 4) as i32 as u64 };
        let address = match (sled[2 * word + 2], stored) {
            (2.., relative) => place.wrapping_add(relative),
            (_, 0) => relocated.get(&place).copied().unwrap_or(0),
            (_, absolute) => absolute,
        };
        let address = address & u64::MAX >> (64 - 8 * word);
        // Each run of sleds of one function takes the next id.
        match functions.last_mut().filter(|last| last.address == address) {
            Some(last) => last.sleds += 1,
            None => functions.push(Instrumented { id: functions.len() as u32 + 1, address, sleds: 1 }),
        }
    }
    Ok(functions)
}

fn read_yaml(path: &Path, text: &str) -> Result<BTreeMap<u32, String>> {
    let mut names = BTreeMap::<u32, String>::new();
    let mut parser = Parser::new_from_str(text);
    let mut key = None::<String>;
    let mut id = None;
    let mut name = String::new();
    loop {
        let (event, place) = parser.next_token().map_err(|error| {
            let cause = format!("this is neither a binary nor llvm-xray's YAML map: {}", error.info());
            Error::line(path, error.marker().line(), error.marker().col() + 1, cause)
        })?;
        match event {
            Event::StreamEnd => return Ok(names),
            Event::MappingStart(..) => {
                key = None;
                id = None;
                name = String::new();
            }
            Event::MappingEnd => {
                if let Some(id) = id.take() {
                    let known = names.entry(id).or_default();
                    if known.is_empty() {
                        *known = std::mem::take(&mut name);
                    }
                }
            }
            Event::Scalar(value, ..) => match key.take().as_deref() {
                None => key = Some(value),
                Some("id") => {
                    id = Some(
                        value
                            .parse()
                            .map_err(|_| Error::line(path, place.line(), place.col() + 1, "an id must be a number"))?,
                    )
                }
                Some("function-name") => name = value,
                Some(_) => {}
            },
            _ => key = None,
        }
    }
}
