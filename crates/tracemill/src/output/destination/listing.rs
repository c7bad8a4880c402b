//! Looking at what is in a folder.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use tracemill_core::head_of;

use crate::engine::registry::Registry;

/// All names in a folder, hidden ones too, in order.
pub fn names_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<OsString>>>()?;
    names.sort();
    Ok(names.into_iter().map(PathBuf::from).collect())
}

/// Whether a regular file is a whole trace, as XRay's and Heph's are.
pub fn is_trace_file(path: &Path, registry: &Registry) -> bool {
    head_of(path).is_ok_and(|head| registry.claimant_of_file(&head).is_some())
}
