//! One ELF or Mach-O file. Its headers are read at once, and its tables when they are first needed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::{Architecture, BinaryFormat, FileKind, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use tracemill_core::{Error, Result};

use crate::functions::Listed;

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

pub struct ObjectFile {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    pub debug_link: Option<DebugLink>,
    pub(crate) has_dwarf: bool,
    /// Whether it has more symbols than the dynamic linker needs.
    pub(crate) has_symbols: bool,
    pub(crate) segments: Vec<Segment>,
    checksum: OnceLock<Option<u32>>,
}

/// The name and CRC-32 of a separate debug file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DebugLink {
    pub name: String,
    pub checksum: u32,
}

pub(crate) struct Segment {
    pub address: u64,
    pub size: u64,
    /// Where it is in the file.
    pub offset: u64,
    pub is_code: bool,
}

/// Whether this is a regular file that starts like an ELF or Mach-O file.
pub fn is_object(path: &Path) -> bool {
    let kind = open_regular(path).ok().and_then(|file| FileKind::parse(&ReadCache::new(file)).ok());
    matches!(kind, Some(FileKind::Elf32 | FileKind::Elf64 | FileKind::MachO32 | FileKind::MachO64))
}

/// Opening a FIFO or a device could block, or have effects.
pub(crate) fn open_regular(path: &Path) -> Result<File> {
    let failed = |error| Error::file(path, error);
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::file(path, "this is no regular file"));
    }
    File::open(path).map_err(failed)
}

impl ObjectFile {
    pub fn open(path: &Path) -> Result<Self> {
        parse(path, |file| {
            let segments = file.segments().map(|segment| Segment {
                address: segment.address(),
                size: segment.size(),
                offset: segment.file_range().0,
                is_code: segment.permissions().executable(),
            });
            let link = file.gnu_debuglink().ok().flatten();
            Ok(Self {
                path: path.into(),
                build_id: file.build_id().ok().flatten().map(Vec::from),
                debug_link: link
                    .map(|(name, checksum)| DebugLink { name: String::from_utf8_lossy(name).into(), checksum }),
                has_dwarf: file.has_debug_symbols(),
                has_symbols: file.symbols().next().is_some(),
                segments: segments.collect(),
                checksum: OnceLock::new(),
            })
        })
    }

    /// Opens it anew, since a trace may speak of more files than can be open at once.
    pub fn read<T>(&self, read: impl FnOnce(&Parsed<'_>) -> object::Result<T>) -> Result<T> {
        parse(&self.path, read)
    }

    pub(crate) fn functions(&self) -> Result<Vec<Listed>> {
        self.read(|file| {
            // The lowest bit of an address on 32-bit Arm only says which instructions are used.
            let mask = if file.architecture() == Architecture::Arm { !1 } else { u64::MAX };
            let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
            // An executable that takes the address of a library's function gives it that of a stub of its own.
            let linked = file.dynamic_symbols().filter(|symbol| symbol.is_definition() || symbol.address() != 0);
            let symbols = file.symbols().filter(|symbol| symbol.is_definition()).chain(linked);
            let functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text);
            let listed = functions.filter_map(|symbol| {
                let name = String::from_utf8_lossy(symbol.name_bytes().ok().filter(|name| !name.is_empty())?);
                Some(Listed {
                    address: symbol.address() & mask,
                    size: symbol.size(),
                    symbol: name.strip_prefix(prefix).unwrap_or(&name).into(),
                    is_global: symbol.is_global(),
                })
            });
            Ok(listed.collect())
        })
    }

    /// Whether it was built with `-finstrument-functions`.
    pub fn is_instrumented(&self) -> bool {
        let calls_hook = |file: &Parsed<'_>| {
            let mut imported = file.dynamic_symbols().chain(file.symbols()).filter(|symbol| symbol.is_undefined());
            Ok(imported.any(|symbol| symbol.name().is_ok_and(|name| name.starts_with("__cyg_profile_func_enter"))))
        };
        self.read(calls_hook).unwrap_or(false)
    }

    /// From the start of its first segment to the end of its last.
    pub(crate) fn size_in_memory(&self) -> Option<u64> {
        let start = self.segments.iter().map(|segment| segment.address).min()?;
        let end = self.segments.iter().map(|segment| segment.address.saturating_add(segment.size)).max()?;
        Some(end - start)
    }

    /// Whether it is the file that a debug link means.
    pub(crate) fn is_linked_by(&self, link: &DebugLink) -> bool {
        let checksum = self.checksum.get_or_init(|| {
            let mut file = open_regular(&self.path).ok()?;
            let mut hasher = crc32fast::Hasher::new();
            let mut piece = vec![0; 1 << 16];
            loop {
                match file.read(&mut piece).ok()? {
                    0 => return Some(hasher.finalize()),
                    count => hasher.update(&piece[..count]),
                }
            }
        });
        *checksum == Some(link.checksum)
    }
}

fn parse<T>(path: &Path, read: impl FnOnce(&Parsed<'_>) -> object::Result<T>) -> Result<T> {
    let cache = ReadCache::new(open_regular(path)?);
    let parsed = object::File::parse(&cache).and_then(|file| read(&file));
    parsed.map_err(|error| Error::file(path, format_args!("this cannot be read as an ELF or Mach-O file: {error}")))
}
