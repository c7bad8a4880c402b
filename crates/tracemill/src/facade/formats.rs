//! The formats. A new one is a line in [`FORMATS`]: its settings become options, and its writers targets.

use std::path::{Path, PathBuf};

use tracemill_core::{Format, Result};

use crate::engine::options::Options;
use crate::engine::registry::Registry;
use crate::engine::trace::Trace;

const FORMATS: &[&dyn Format] = &[
    &tracemill_ctf::Ctf,
    &tracemill_xray::XRay,
    &tracemill_ovni::Ovni,
    &tracemill_heph::Heph,
    &tracemill_perf::Perf,
    &tracemill_ftrace::Ftrace,
];

pub fn registry() -> Registry {
    Registry::new(FORMATS)
}

impl Default for Options {
    fn default() -> Self {
        Self::of_formats(registry())
    }
}

impl Options {
    /// Lenient reading on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes XRay's function names from this executable, shared object or YAML map, in place of any given before.
    /// [`add_setting`](Self::add_setting) gives further ones.
    pub fn instr_map(self, path: impl Into<PathBuf>) -> Self {
        self.setting("instr-map", path.into())
    }

    /// Adds a root under which binaries, debug files and a kernel's `kallsyms` are found, or one such file.
    pub fn symbols(self, path: impl Into<PathBuf>) -> Self {
        self.add_setting("symbols", path.into())
    }

    /// Decrypts CTF 1.6 packets with the key in this file: 32 raw bytes or 64 hex digits.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        self.setting("key-file", path.into())
    }

    /// Reads the inputs as CTF stream files, or folders of them, under this metadata file.
    pub fn metadata(self, path: impl Into<PathBuf>) -> Self {
        self.setting("metadata", path.into())
    }
}

impl Trace {
    /// Opens a trace, a folder to search for traces, or an archive, with the default [`Options`].
    ///
    /// ```
    /// use std::error::Error;
    /// use std::io;
    ///
    /// let error = tracemill::Trace::open("no/such/trace").unwrap_err();
    /// assert_eq!(error.path(), Some("no/such/trace".as_ref()));
    /// let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    /// assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open([path])
    }

    /// The text of each CTF trace's metadata, out of its packets.
    pub fn metadata_text(&self) -> Result<String> {
        let files = self.opened.sources.iter().filter_map(|source| source.info.metadata.as_deref());
        files.map(tracemill_ctf::metadata_text).collect()
    }
}
