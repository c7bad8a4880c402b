//! A temporary file that takes what a pipe or a device gives, since readers need a file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use tracemill_core::{Error, Result};

use super::temporary;

pub struct Spool {
    file: File,
    path: PathBuf,
    given: PathBuf,
    _folder: temporary::Folder,
}

impl Spool {
    /// It has the name of the input, which is the name of its stream.
    pub fn new(given: &Path) -> Result<Self> {
        let folder = temporary::Folder::new()?;
        let name = given.file_name().filter(|name| *name != "-").unwrap_or("stdin".as_ref());
        let path = folder.path().join(name);
        let file = File::create_new(&path).map_err(|error| Error::file(&path, error))?;
        Ok(Self { file, path, given: given.into(), _folder: folder })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |about| about.len())
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        (&self.file).write_all(bytes).map_err(|error| {
            let cause = format!("cannot be kept in {}: {error}", std::env::temp_dir().display());
            Error::file(&self.given, cause).advise("Set TMPDIR to a folder with room for all that arrives.")
        })
    }
}
