//! An executable or a shared object, with its debug file. Addresses are those of the file, not of a process.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use addr2line::Context;
use foldhash::HashMap;
use tracemill_core::held;

use crate::dwarf::{self, Reader};
use crate::frames::Frames;
use crate::functions::Functions;
use crate::object_file::ObjectFile;

/// Mappings begin at a multiple of this.
const PAGE: u64 = 4096;

pub struct Binary {
    pub file: Arc<ObjectFile>,
    debug_file: Option<Arc<ObjectFile>>,
    functions: OnceLock<Functions>,
    dwarf: OnceLock<Option<Mutex<Context<Reader>>>>,
    /// By address, what DWARF has said.
    frames: Mutex<HashMap<u64, Arc<Frames>>>,
    has_broken_dwarf: AtomicBool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Function {
    /// Demangled, and numbered if the binary has namesakes.
    pub name: String,
    /// Where it begins, as `FILE:LINE`.
    pub source: Option<String>,
}

impl Binary {
    pub(crate) fn new(file: Arc<ObjectFile>, debug_file: Option<Arc<ObjectFile>>) -> Self {
        Self {
            file,
            debug_file,
            functions: OnceLock::new(),
            dwarf: OnceLock::new(),
            frames: Mutex::default(),
            has_broken_dwarf: AtomicBool::new(false),
        }
    }

    /// The mangled symbol of the function that starts at this address.
    pub fn symbol(&self, address: u64) -> Option<&str> {
        let (index, _) = self.functions().at(address).filter(|&(_, start)| start == address)?;
        self.functions().symbols.mangled(index)
    }

    /// The name that DWARF has for the function at this address. A compiler's own helpers may have no other.
    pub fn name_in_dwarf(&self, address: u64) -> Option<String> {
        self.frames(address).names.first()?.clone()
    }

    /// Whether it has a function of the name that the other has at this address.
    pub fn has_namesake_of(&self, other: &Self, address: u64) -> bool {
        other.symbol(address).is_some_and(|symbol| self.functions().symbols.has_namesake_of(symbol))
    }

    /// The function whose code has this address.
    pub fn function(&self, address: u64) -> Option<Function> {
        let functions = self.functions();
        match functions.at(address) {
            Some((index, start)) => {
                Some(Function { name: functions.symbols.distinct_name(index)?, source: self.source(start) })
            }
            None => Some(Function { name: self.name_in_dwarf(address)?, source: None }),
        }
    }

    /// The names of the functions that are inlined at this address, outermost first.
    pub fn inlined(&self, address: u64) -> Vec<String> {
        self.frames(address).names.iter().skip(1).flatten().cloned().collect()
    }

    /// The file and line of the function that starts at this address.
    pub fn source(&self, address: u64) -> Option<String> {
        self.frames(address).source.clone()
    }

    /// The address of the byte that is so far into a mapping of its code.
    pub fn address_in_code(&self, distance: u64) -> Option<u64> {
        let code = self.file.segments.iter().find(|segment| segment.is_code)?;
        let address = (code.address / PAGE * PAGE).checked_add(distance)?;
        (address.checked_sub(code.address)? < code.size).then_some(address)
    }

    /// The address of the byte of code at this offset of its file.
    pub fn address_of_offset(&self, offset: u64) -> Option<u64> {
        let mut code = self.file.segments.iter().filter(|segment| segment.is_code);
        code.find_map(|code| {
            code.address.checked_add(offset.checked_sub(code.offset).filter(|&into| into < code.size)?)
        })
    }

    /// Whether it has no symbols but those that other objects link to.
    pub fn is_stripped(&self) -> bool {
        !self.files().any(|file| file.has_symbols)
    }

    /// If its DWARF has turned out to be broken, the file that has that.
    pub fn broken_dwarf(&self) -> Option<&Path> {
        self.dwarf_file().filter(|_| self.has_broken_dwarf.load(Ordering::Relaxed)).map(|file| &*file.path)
    }

    fn files(&self) -> impl Iterator<Item = &Arc<ObjectFile>> {
        std::iter::once(&self.file).chain(&self.debug_file)
    }

    fn dwarf_file(&self) -> Option<&Arc<ObjectFile>> {
        self.files().find(|file| file.has_dwarf)
    }

    fn functions(&self) -> &Functions {
        // Where symbols have no size, what follows one may be a function that has none.
        self.functions.get_or_init(|| {
            Functions::new(self.files().flat_map(|file| file.functions().unwrap_or_default()).collect(), 1)
        })
    }

    fn frames(&self, address: u64) -> Arc<Frames> {
        let Some(file) = self.dwarf_file() else { return Arc::default() };
        let look_up = || {
            let context = self.dwarf.get_or_init(|| Context::from_dwarf(dwarf::load(file)?).ok().map(Mutex::new));
            let context = context.as_ref().map(|context| held(context.lock()));
            let frames = context.and_then(|context| Frames::at(&context, address).ok());
            self.has_broken_dwarf.fetch_or(frames.is_none(), Ordering::Relaxed);
            frames.unwrap_or_default().into()
        };
        held(self.frames.lock()).entry(address).or_insert_with(look_up).clone()
    }
}
