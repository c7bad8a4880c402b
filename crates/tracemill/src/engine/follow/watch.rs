//! Notices files that change, come and go under the followed paths.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracemill_core::FileId;

/// The files that changed last are kept open, so that their last events can be read after they are moved or deleted.
const OPEN_FILES: usize = 128;

pub struct Watch {
    roots: Vec<PathBuf>,
    files: HashMap<FileId, Listed>,
    /// The one that changed longest ago comes first.
    open: VecDeque<OpenFile>,
}

#[derive(Default)]
pub struct Changes {
    /// Whether any file under the paths is new, changed or gone.
    pub any: bool,
    /// Open files that are no longer under the paths, and have just left or have grown since.
    pub departed: Vec<OpenFile>,
    /// Files that will not be looked at again.
    pub gone: Vec<FileId>,
}

#[derive(Clone)]
pub struct OpenFile {
    pub id: FileId,
    pub file: Arc<File>,
    /// Where it last was, and the same from the followed path on.
    pub path: PathBuf,
    pub relative: PathBuf,
    /// Its size when it was last given as departed.
    pub departed_size: Option<u64>,
}

#[derive(PartialEq)]
struct Listed {
    root: usize,
    path: PathBuf,
    size: u64,
    modified: (i64, i64),
}

impl Watch {
    pub fn new(roots: &[PathBuf]) -> Self {
        Self { roots: roots.to_vec(), files: HashMap::default(), open: VecDeque::new() }
    }

    /// What has happened since the last look.
    pub fn look(&mut self) -> Changes {
        let earlier = std::mem::take(&mut self.files);
        self.files = self.list(earlier.len());
        let mut changed: Vec<_> = self.files.iter().filter(|(id, now)| earlier.get(id) != Some(now)).collect();
        changed.sort_by_key(|(_, listed)| listed.modified);
        let mut changes =
            Changes { any: !changed.is_empty() || earlier.len() != self.files.len(), ..Changes::default() };
        let mut closed: Vec<_> = earlier.keys().copied().filter(|id| !self.files.contains_key(id)).collect();

        self.open.retain_mut(|open| {
            if self.files.contains_key(&open.id) {
                return true;
            }
            let about = open.file.metadata().ok();
            let size = about.as_ref().map(Metadata::len);
            if size != open.departed_size {
                open.departed_size = size;
                changes.departed.push(open.clone());
            }
            // Its writer may go on with a file that has only moved.
            let has_a_name = about.is_some_and(|about| about.nlink() > 0);
            closed.extend((!has_a_name).then_some(open.id));
            has_a_name
        });
        for &(&id, listed) in &changed[changed.len().saturating_sub(OPEN_FILES)..] {
            self.open.retain(|open| open.id != id);
            self.open.extend(OpenFile::new(id, listed, &self.roots[listed.root]));
        }
        closed.extend(self.open.drain(..self.open.len().saturating_sub(OPEN_FILES)).map(|open| open.id));
        closed.retain(|id| !self.files.contains_key(id) && self.open.iter().all(|open| open.id != *id));
        changes.gone = closed;
        changes
    }

    fn list(&self, expected: usize) -> HashMap<FileId, Listed> {
        let mut files = HashMap::with_capacity_and_hasher(expected, Default::default());
        // Links may lead in circles.
        let mut folders = HashSet::default();
        for (root, path) in self.roots.iter().enumerate() {
            let mut pending: Vec<_> = path.metadata().map(|about| (path.clone(), about)).into_iter().collect();
            while let Some((path, about)) = pending.pop() {
                let id = FileId::of(&about);
                if about.is_file() {
                    let modified = (about.mtime(), about.mtime_nsec());
                    files.entry(id).or_insert(Listed { root, path, size: about.len(), modified });
                } else if about.is_dir() && folders.insert(id) {
                    pending.extend(entries(&path));
                }
            }
        }
        files
    }
}

impl OpenFile {
    fn new(id: FileId, listed: &Listed, root: &Path) -> Option<Self> {
        let file = File::open(&listed.path).ok()?;
        let below = listed.path.strip_prefix(root).ok().filter(|below| *below != Path::new(""));
        let relative = below.or(listed.path.file_name().map(Path::new))?.to_owned();
        let is_same = FileId::of(&file.metadata().ok()?) == id;
        is_same.then(|| Self { id, file: Arc::new(file), path: listed.path.clone(), relative, departed_size: None })
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    // No trace is looked for under a hidden name, so a file that goes there has left.
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).filter_map(|entry| {
        let (path, about) = (entry.path(), entry.metadata().ok()?);
        let about = if about.is_symlink() { path.metadata().ok()? } else { about };
        Some((path, about))
    })
}
