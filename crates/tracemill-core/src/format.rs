//! The trait through which a format joins the registry.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Catalog, Error, Material, Note, Result, Setting, Settings, Sink, Source};

/// A trace format: how it is told, opened and written, and what can be set for that. The registry has one of each.
pub trait Format: Sync {
    /// What a trace of this format looks like, for the message that says none was found.
    fn looks_like(&self) -> &'static str;

    /// Its settings. Each becomes an option of the command and of the library.
    fn settings(&self) -> &'static [Setting] {
        &[]
    }

    /// Whether these settings say that every input is of this format, whatever it looks like.
    fn claims_all(&self, _settings: &Settings) -> bool {
        false
    }

    /// Whether this folder, which holds `names`, is a trace.
    fn claims_folder(&self, _path: &Path, _names: &[PathBuf]) -> bool {
        false
    }

    /// Whether a folder of this name, within one that it claimed, is part of that trace.
    fn owns_folder(&self, _name: &Path) -> bool {
        false
    }

    /// Whether the file or folder at `relative`, below a `root` that it claimed, is beyond doubt part of that trace. A
    /// folder is replaced by an output only if all in it is.
    fn ownership(&self, _root: &Path, _relative: &Path) -> Ownership {
        Ownership::Foreign
    }

    /// Whether its files are written from start to end, so that the events of one can be shown as its bytes come.
    fn is_sequential(&self) -> bool {
        false
    }

    /// Whether a file that starts with `head` is a trace.
    fn claims_file(&self, _head: &[u8]) -> bool {
        false
    }

    /// If a file that starts with `head` is part of a trace that needs more than it: what is missing beside it.
    fn misses(&self, _head: &[u8]) -> Option<&'static str> {
        None
    }

    /// Opens what it claimed, all at once, since several folders may be parts of one trace.
    fn open(&self, found: &[Found], opening: &mut Opening);

    /// The names that `convert --to` has for what it writes.
    fn targets(&self) -> &'static [&'static str] {
        &[]
    }

    /// A writer for one of its [targets](Self::targets).
    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        Err(Error::usage(format_args!("{} cannot be written", writing.target)))
    }
}

/// What a format says of an entry in a trace's folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Own,
    /// It is named as a part of the trace, and is one if the folder opens and has a stream.
    IfItOpens,
    /// Only decoding it without damage would show that it is a stream.
    IfItDecodes,
    Foreign,
}

/// What a writer is asked for.
pub struct Writing<'a> {
    pub target: &'a str,
    /// The file or folder to make. It does not exist, and is moved to its place once the writer has finished.
    pub path: &'a Path,
    pub settings: &'a Settings,
    pub material: &'a Material<'a>,
}

/// A path that a format claimed.
#[derive(Debug, Clone)]
pub struct Found {
    pub path: PathBuf,
    /// The path from the folder that was searched.
    pub relative: PathBuf,
}

/// What formats need to open traces, and what they give back.
#[derive(Default)]
pub struct Opening {
    pub catalog: Arc<Catalog>,
    /// Whether the traces are still being written.
    pub growing: bool,
    pub settings: Settings,
    /// How many threads opening may use.
    pub threads: usize,
    pub sources: Vec<Source>,
    pub notes: Vec<Note>,
    /// Traces that could not be opened, which must not hide the others.
    pub failures: Vec<(PathBuf, Error)>,
}

impl Opening {
    /// Keeps the outcome of opening the trace at `path`.
    pub fn add(&mut self, path: &Path, opened: Result<Source>) {
        match opened {
            Ok(source) => self.sources.push(source),
            Err(error) => self.failures.push((path.to_owned(), error)),
        }
    }
}
