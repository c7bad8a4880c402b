//! Where a command's data goes: standard output, or a file that appears whole or not at all.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use tracemill::{Error, Options, Result};

/// A place that was found to be no input.
pub struct Output<'a> {
    /// `None` for standard output.
    path: Option<&'a Path>,
}

impl<'a> Output<'a> {
    /// Refuses a file that a job which reads `inputs` with `reading` must not write.
    pub fn new(path: Option<&'a Path>, reading: &Options, inputs: &[PathBuf]) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        if let Some(path) = path {
            reading.check_output(inputs, path)?;
        }
        Ok(Self { path })
    }

    /// Calls `fill` with the open output.
    pub fn write<T>(self, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        let Some(path) = self.path else {
            // Rust's own `Stdout` would search every piece for its last line.
            return fill(&mut std::io::stdout().as_fd().try_clone_to_owned()?.into());
        };
        let failed = |error: std::io::Error| Error::file(path, error);
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return fill(&mut File::options().write(true).open(path).map_err(failed)?);
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let stage = tracemill::temporary::Folder::hidden_in(folder).map_err(failed)?;
        let draft = stage.path().join("new");
        let result = fill(&mut File::create_new(&draft).map_err(failed)?)?;
        std::fs::rename(draft, &target).map_err(failed)?;
        Ok(result)
    }
}

/// The fastest way to write much to `file`, which may be a pipe.
pub fn in_bulk(file: &mut File) -> impl Write + Send {
    #[cfg(target_os = "linux")]
    let file = crate::pipe::Writer::new(file);
    file
}

pub fn print(text: impl std::fmt::Display) -> Result<()> {
    Output { path: None }.write(|stdout| {
        let mut buffered = BufWriter::with_capacity(64 << 10, stdout);
        write!(buffered, "{text}")?;
        Ok(buffered.flush()?)
    })
}
