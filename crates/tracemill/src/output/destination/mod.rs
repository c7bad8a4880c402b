//! Where an output may go, and how it gets there whole or not at all.
//!
//! Two rules protect the user's files. No output is, holds or lies in anything that the job reads (`inputs`). And
//! `--force` replaces a folder only if it holds nothing but a trace or an output of ours (`contents`).

mod contents;
mod inputs;
mod listing;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use tracemill_core::{Error, Result};

pub(crate) use self::inputs::Inputs;
use self::listing::names_in;
use crate::engine::paths::parent;
use crate::engine::temporary;
use crate::{Options, Trace};

/// A path to write, with what decides whether it may be written.
pub(crate) struct Destination<'a> {
    pub path: &'a Path,
    /// Whether what exists there may be replaced.
    pub force: bool,
    pub inputs: Inputs,
}

impl Options {
    /// Refuses a file as the output of a job that reads `paths` with these options, if writing it would alter them.
    #[doc(hidden)]
    pub fn check_output(&self, paths: &[PathBuf], output: &Path) -> Result<()> {
        // A file that is not there yet is no input, wherever it is put.
        if output.exists() { Inputs::of(self, paths).check(output) } else { Ok(()) }
    }
}

impl Trace {
    /// Everything that this trace is read from.
    pub(crate) fn inputs(&self) -> Inputs {
        Inputs::of(self.options(), &self.opened.paths)
    }

    /// [`Destination::publish`], for a job that reads nothing but this trace.
    pub(crate) fn publish<T>(&self, path: &Path, force: bool, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        Destination { path, force, inputs: self.inputs() }.publish(self.options(), write)
    }
}

impl Destination<'_> {
    /// Has `write` make a file or folder in a temporary place, then moves it here, with any files beside it.
    pub fn publish<T>(&self, options: &Options, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let failed = |error: io::Error| Error::file(self.path, error);
        let Some(name) = self.path.file_name() else {
            let error = Error::usage(format_args!("{} cannot be an output", self.path.display()));
            return Err(error.advise("Give the name of a new file or folder."));
        };
        let folder = parent(self.path).canonicalize().map_err(failed)?;
        self.check(&folder.join(name), options)?;

        // Dropping the stage removes the drafts that were not moved, and what was replaced.
        let stage = temporary::Folder::hidden_in(&folder).map_err(failed)?;
        let drafts = stage.path().join("new");
        let replaced = stage.path().join("old");
        std::fs::create_dir(&drafts).map_err(failed)?;
        std::fs::create_dir(&replaced).map_err(failed)?;
        let result = write(&drafts.join(name))
            .map_err(|error| error.replace(&drafts.to_string_lossy(), &folder.to_string_lossy()))?;
        options.check_cancelled()?;

        // Only now are all names known, and the user may have put something there while we wrote.
        let names = names_in(&drafts).map_err(failed)?;
        for name in &names {
            self.check(&folder.join(name), options)?;
        }
        for name in &names {
            temporary::undisturbed(|| replace(&folder.join(name), &drafts.join(name), &replaced.join(name)))
                .map_err(failed)?;
        }
        Ok(result)
    }

    /// What `--force` would not mend is refused first, so that it is advised only where it helps.
    fn check(&self, target: &Path, options: &Options) -> Result<()> {
        self.inputs.check(target)?;
        if target.symlink_metadata().is_err() {
            return Ok(());
        }
        // A link is judged by what it leads to, though only the link itself is replaced. One that leads nowhere has
        // nothing to lose. Those in /dev, such as /dev/stdout, are the system's.
        if let Ok(about) = target.metadata() {
            if about.is_dir() {
                contents::check_replaceable(target, &self.inputs, options)?;
            } else if !about.is_file() || parent(target) == Path::new("/dev") {
                return Err(Error::file(target, "is no file or folder"));
            }
        }
        if self.force {
            Ok(())
        } else {
            Err(Error::file(target, "exists already").advise("Add --force to replace it."))
        }
    }
}

/// Puts `draft` at `target`. A file replaces a file in one step; anything else must first be moved `aside`.
fn replace(target: &Path, draft: &Path, aside: &Path) -> io::Result<()> {
    if std::fs::rename(draft, target).is_ok() {
        return Ok(());
    }
    std::fs::rename(target, aside)?;
    let moved = std::fs::rename(draft, target);
    if moved.is_err() {
        std::fs::rename(aside, target)?;
    }
    moved
}
