//! The folder in which indexes are kept.
//!
//! An index's name comes from the paths of the program and the inputs, and from the options that change results. Its stamp comes from the
//! program and from the files as they were before it was built, so any change of those makes it stale.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, Metadata};
use std::hash::{BuildHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use walkdir::WalkDir;

use super::contents::Index;
use crate::analysis::spans::SpanOptions;
use crate::engine::paths::{absolute, is_stdin, parent};
use crate::engine::temporary::Folder;
use crate::engine::trace::Trace;

/// It rises when the file's layout changes.
const VERSION: u32 = 1;
const EXTENSION: &str = "index";
/// Past this, those that were not used for the longest are removed.
const MAX_BYTES: u64 = 4 << 30;
/// A draft that is not written for this long was left by a killed process.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Where one trace's index is, or would be.
pub struct Entry {
    path: PathBuf,
    pub stamp: u64,
}

/// The file of an index that is being built. Dropping it removes the file.
pub struct DraftFile(Folder);

impl Entry {
    /// `None` if the trace's index is not to be kept.
    pub fn of(trace: &Trace, spans: &SpanOptions) -> Option<Self> {
        let path = Self::path_of(trace, spans)?;
        Some(Self { path, stamp: stamp(trace) })
    }

    /// The same, if there is a file.
    pub fn existing(trace: &Trace, spans: &SpanOptions) -> Option<Self> {
        let path = Self::path_of(trace, spans).filter(|path| path.exists())?;
        Some(Self { path, stamp: stamp(trace) })
    }

    /// `None` if there is none, or it is damaged or stale.
    pub fn open(&self) -> Option<Index> {
        let file = File::open(&self.path).ok()?;
        let _ = file.set_modified(SystemTime::now());
        let index = Index::open(file, self.stamp).ok()?;
        let are_names_current = {
            let facts = &index.read().head.facts;
            stamp_of_files(&facts.symbol_files) == facts.symbol_stamp
        };
        are_names_current.then_some(index)
    }

    /// Only its owner can read it, since it tells as much as the trace.
    pub fn draft(&self) -> io::Result<(DraftFile, File)> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent(&self.path))?;
        let draft = DraftFile(Folder::hidden_in(parent(&self.path))?);
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(draft.path())?;
        Ok((draft, file))
    }

    /// Puts a sealed draft in its place. The file stays open, so it still serves if it is too large to be kept.
    pub fn keep(&self, draft: DraftFile) -> io::Result<()> {
        std::fs::rename(draft.path(), &self.path)?;
        trim(parent(&self.path), MAX_BYTES)
    }

    fn path_of(trace: &Trace, spans: &SpanOptions) -> Option<PathBuf> {
        let options = trace.options();
        let paths = &trace.opened.paths;
        let is_lasting = |path: &PathBuf| !is_stdin(path) && (path.is_file() || path.is_dir());
        // An index would give away the names in an encrypted trace.
        let is_secret = options.settings.iter().any(|(name, _)| name == "key-file");
        let folder = options.cache.as_ref().filter(|_| paths.iter().all(is_lasting) && !is_secret)?;

        let mut hasher = FixedState::default().build_hasher();
        std::env::current_exe().ok().hash(&mut hasher);
        paths.iter().map(|path| absolute(path)).collect::<Vec<_>>().hash(&mut hasher);
        for (name, value) in options.settings.iter() {
            (name, absolute(value.as_ref())).hash(&mut hasher);
        }
        (&options.thread_field, &options.switch_rules, &trace.opened.shifts, options.correlate).hash(&mut hasher);
        (&spans.rules, &spans.kinds, &spans.counters, options.strict).hash(&mut hasher);
        Some(folder.join(format!("{:016x}.{EXTENSION}", hasher.finish())))
    }
}

impl DraftFile {
    fn path(&self) -> PathBuf {
        self.0.path().join(EXTENSION)
    }
}

/// Differs if the program or any file that the trace is read from has changed.
pub fn stamp(trace: &Trace) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let mut add = |path: &Path| path.metadata().ok().as_ref().map(identity).hash(&mut hasher);
    // A checkpoint holds for one build. Of the Python package, whose program is the interpreter, the version tells.
    add(&std::env::current_exe().unwrap_or_default());
    for (_, value) in trace.options().settings.iter() {
        add(value.as_ref());
    }
    // Of an archive, the traces are in a temporary folder, and the archive stands for them.
    let shown = |path: &PathBuf| trace.opened.unpacked.shown(path);
    let sources = trace.opened.sources.iter().map(|source| shown(&source.info.path));
    for path in sources.chain(trace.opened.paths.iter().filter(|path| path.is_file()).cloned()) {
        let files = WalkDir::new(&path).follow_links(true).sort_by_file_name().into_iter().flatten();
        for file in files.filter(|entry| !entry.file_type().is_dir()) {
            add(file.path());
        }
        if let Some(archive) = path.ancestors().find(|ancestor| ancestor.is_file()) {
            add(archive);
        }
    }
    for stream in &trace.opened.streams {
        (&stream.info().name, stream.info().size).hash(&mut hasher);
    }
    (VERSION, env!("CARGO_PKG_VERSION")).hash(&mut hasher);
    hasher.finish()
}

/// Differs if any of them has changed, come or gone.
pub fn stamp_of_files(paths: &[OsString]) -> u64 {
    let identities: Vec<_> = paths.iter().map(|path| Path::new(path).metadata().ok().as_ref().map(identity)).collect();
    FixedState::default().hash_one(identities)
}

/// The time of a file's last change cannot be set back, as that of its contents can.
fn identity(file: &Metadata) -> impl Hash + use<> {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}

/// Removes abandoned drafts, and the indexes that were not used for the longest, until the rest fit.
fn trim(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut indexes = Vec::new();
    for path in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_index = name.strip_suffix(".index").is_some_and(|key| key.len() == 16);
        if is_index && let Ok(about) = path.metadata() {
            indexes.push((about.modified()?, about.len(), path));
        } else if name.starts_with(".tracemill-")
            && let Ok(about) = path.join(EXTENSION).metadata()
            && about.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
        {
            let _ = std::fs::remove_dir_all(&path);
        }
    }
    indexes.sort();
    let mut room = most_bytes;
    for (_, bytes, path) in indexes.into_iter().rev() {
        match room.checked_sub(bytes) {
            Some(left) => room = left,
            None => drop(std::fs::remove_file(path)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_indexes_that_were_used_last_stay_and_nothing_else_is_touched() {
        let folder = tempfile::tempdir().unwrap();
        let make = |name: &str, hours_ago: u64| {
            let path = folder.path().join(name);
            std::fs::create_dir_all(parent(&path)).unwrap();
            std::fs::write(&path, [0; 100]).unwrap();
            let then = SystemTime::now() - Duration::from_secs(3600 * hours_ago);
            File::open(&path).unwrap().set_modified(then).unwrap();
            path
        };
        let paths = [
            make("000000000000000a.index", 1),
            make("000000000000000b.index", 3),
            make("000000000000000c.index", 2),
            make("notes.index", 100),
            make(".tracemill-old/index", 100),
            make(".tracemill-new/index", 0),
        ];
        trim(folder.path(), 250).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, false, true, true, false, true]);
    }
}
