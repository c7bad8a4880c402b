//! Everything that a job reads, known by device and inode so that no link or other spelling hides it.
//!
//! This looks at the files and not at the open trace, since a trace that fails to open is an input all the same, and
//! one that is followed may not open until later.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use tracemill_core::{Error, FileId, Result};

use super::listing::{is_trace_file, names_in};
use crate::engine::options::Options;
use crate::engine::paths::{is_stdin, parent};
use crate::engine::registry::Registry;

pub struct Inputs {
    registry: Registry,
    /// The files that were named, and those in the folders of traces.
    files: HashSet<FileId>,
    /// The other files in searched folders. Each is an input only if it turns out to be a trace.
    searched_files: HashMap<FileId, PathBuf>,
    /// The folders of traces. Anything that is put in one becomes part of the trace.
    trace_folders: HashSet<FileId>,
    /// The folders that were named, and those that hold an input at any depth.
    holders: HashSet<FileId>,
}

/// A folder that is still to be looked through.
struct Pending {
    path: PathBuf,
    is_in_trace: bool,
}

impl Inputs {
    /// The inputs of a job that opens `paths` with `options`.
    pub fn of(options: &Options, paths: &[PathBuf]) -> Self {
        let mut inputs = Self {
            registry: options.registry.clone(),
            files: HashSet::default(),
            searched_files: HashMap::default(),
            trace_folders: HashSet::default(),
            holders: HashSet::default(),
        };
        for file in options.registry.files(&options.settings) {
            inputs.add_file(file);
        }
        // Under --metadata, every file of a folder is a stream.
        let is_in_trace = options.registry.claimant_of_all(&options.settings).is_some();
        for path in paths {
            if is_stdin(path) {
                inputs.add_file(Path::new("/dev/stdin"));
            } else if path.is_dir() {
                inputs.add_folder(Pending { path: path.clone(), is_in_trace });
            } else if path.ends_with("metadata") {
                // A trace's metadata file stands for its folder.
                inputs.add_folder(Pending { path: parent(path).to_owned(), is_in_trace });
            } else {
                inputs.add_file(path);
            }
        }
        inputs
    }

    pub fn add_file(&mut self, path: &Path) {
        if let Some(about) = path.metadata().ok().filter(Metadata::is_file) {
            self.files.insert(FileId::of(&about));
            self.add_holders(path);
        }
    }

    /// Refuses `target` as an output if it is, holds or lies in an input.
    pub fn check(&self, target: &Path) -> Result<()> {
        if let Ok(about) = target.metadata() {
            if self.has_file(&about) {
                return Err(refusal(target, "is an input"));
            }
            if self.holders.contains(&FileId::of(&about)) {
                return Err(refusal(target, "is or holds an input"));
            }
        }
        let is_in_trace = |path: PathBuf| folder_ids(&path).any(|folder| self.trace_folders.contains(&folder));
        // A link's own place counts, and so does the place that it leads to.
        if [parent(target), target].into_iter().filter_map(|path| path.canonicalize().ok()).any(is_in_trace) {
            return Err(refusal(target, "lies in an input"));
        }
        Ok(())
    }

    /// Refuses to replace `folder` if a file in it is an input under another name.
    pub(super) fn check_inside(&self, folder: &Path, file: &Metadata) -> Result<()> {
        if self.has_file(file) { Err(refusal(folder, "holds an input")) } else { Ok(()) }
    }

    fn has_file(&self, about: &Metadata) -> bool {
        let id = FileId::of(about);
        self.files.contains(&id) || self.searched_files.get(&id).is_some_and(|path| is_trace_file(path, &self.registry))
    }

    /// Looks through a folder as discovery does: following links, and passing over hidden names.
    fn add_folder(&mut self, root: Pending) {
        self.add_holders(&root.path);
        let mut seen = HashSet::default();
        let mut pending = vec![root];
        while let Some(folder) = pending.pop() {
            let Ok(about) = folder.path.metadata() else { continue };
            if !seen.insert(FileId::of(&about)) {
                continue;
            }
            let mut names = names_in(&folder.path).unwrap_or_default();
            names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."));
            let is_trace = folder.is_in_trace
                || self.registry.formats().iter().any(|format| format.claims_folder(&folder.path, &names));
            if is_trace {
                self.trace_folders.insert(FileId::of(&about));
                self.add_holders(&folder.path);
            }
            for path in names.iter().map(|name| folder.path.join(name)) {
                let Ok(about) = path.metadata() else { continue };
                if about.is_dir() {
                    pending.push(Pending { path, is_in_trace: is_trace });
                } else if about.is_file() && is_trace {
                    self.files.insert(FileId::of(&about));
                } else if about.is_file() {
                    self.searched_files.insert(FileId::of(&about), path);
                }
            }
        }
    }

    fn add_holders(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.holders.extend(folder_ids(&real));
        }
    }
}

/// The folders above a canonical path, and the path itself if it is one.
fn folder_ids(path: &Path) -> impl Iterator<Item = FileId> {
    let folders = path.ancestors().filter_map(|folder| folder.metadata().ok()).filter(Metadata::is_dir);
    folders.map(|about| FileId::of(&about))
}

fn refusal(target: &Path, relation: &str) -> Error {
    Error::usage(format_args!("{} {relation}, and inputs are never changed", target.display()))
        .advise("Choose another output.")
}
