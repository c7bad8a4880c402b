//! Where records are copied to: memory, and once they are many a temporary file that has no name.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use tracemill_core::Input;

const MEMORY_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Spool {
    /// What is not in the file yet.
    latest: Vec<u8>,
    file: Option<File>,
    size: u64,
}

impl Spool {
    /// Gives their offset.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        if self.latest.len() + bytes.len() > MEMORY_BYTES {
            self.flush()?;
        }
        self.latest.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
        Ok(self.size - bytes.len() as u64)
    }

    /// `path` is that of the recording.
    pub fn into_input(mut self, path: &Path) -> io::Result<Arc<Input>> {
        if self.file.is_some() {
            self.flush()?;
        }
        Ok(match self.file {
            Some(file) => Input::of_open_file(path, file, self.size),
            None => Input::in_memory(path, self.latest),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut write = || match &mut self.file {
            Some(file) => file.write_all(&self.latest),
            None => self.file.insert(tempfile::tempfile()?).write_all(&self.latest),
        };
        write().map_err(|error| {
            io::Error::new(error.kind(), format!("its records cannot be copied to TMPDIR: {error}"))
        })?;
        self.latest.clear();
        Ok(())
    }
}
