//! Finds the traces at the paths that the user gave. Formats are told by content.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use tracemill_core::{Error, FileId, Found, Nanos, Note, NoteKind, Result, head_of};

use super::archive::Unpacked;
use super::options::Options;
use super::paths::{absolute, is_stdin, parent};

/// How deep folders are searched.
const MAX_DEPTH: usize = 64;

pub struct Discovery<'a> {
    options: &'a Options,
    pub claims: Vec<Claim>,
    pub notes: Vec<Note>,
    pub unpacked: Unpacked,
    /// Folders and files already seen, so that links and repeated arguments give no event twice.
    seen: HashSet<FileId>,
    /// The folders that have parts of a trace and not the rest.
    orphaned: HashSet<PathBuf>,
    /// How many traces were met, counting those met again.
    met: usize,
    shifts: Vec<Shift>,
}

/// A trace that a format has taken for its own.
pub struct Claim {
    /// The format's index in the registry.
    pub format: usize,
    /// What is added to the trace's times.
    pub shift: Nanos,
    pub found: Found,
}

struct Shift {
    below: PathBuf,
    by: Nanos,
    is_used: bool,
}

impl<'a> Discovery<'a> {
    pub fn run(options: &'a Options, paths: &[PathBuf]) -> Result<Self> {
        let shifts =
            options.shifts.iter().map(|(path, by)| Shift { below: absolute(path), by: *by, is_used: false }).collect();
        let mut discovery = Self {
            options,
            claims: Vec::new(),
            notes: Vec::new(),
            unpacked: Unpacked::default(),
            seen: HashSet::new(),
            orphaned: HashSet::new(),
            met: 0,
            shifts,
        };
        for path in paths {
            discovery.input(path)?;
        }
        match discovery.shifts.iter().find(|shift| !shift.is_used) {
            Some(shift) => {
                Err(Error::usage(format_args!("the shift for {} applies to no input", shift.below.display())))
            }
            None => Ok(discovery),
        }
    }

    fn input(&mut self, given: &Path) -> Result<()> {
        let is_stdin = is_stdin(given);
        let about = if is_stdin { None } else { Some(given.metadata().map_err(|error| Error::file(given, error))?) };
        let mut path = given.to_owned();
        if about.is_none_or(|about| !about.is_file() && !about.is_dir()) {
            path = self.unpacked.spool(given, self.options)?;
        }
        if path.is_file() && self.format_of_file(&path).is_none() {
            path = self.unpacked.unpack(&path, self.options, &mut self.notes)?.unwrap_or(path);
        }
        if let Some(format) = self.options.registry.claimant_of_all(&self.options.settings) {
            self.add(format, given, &path, Path::new(""));
            return Ok(());
        }
        if path.is_file() && path.ends_with("metadata") && self.format_of_file(&path).is_none() {
            path = parent(&path).to_owned();
        }
        let before = self.met;
        let notes_before = self.notes.len();
        self.search(given, &path, Path::new(""), 0)?;
        if self.met > before {
            return Ok(());
        }
        let obstacle = self.notes[notes_before..].iter().find(|note| note.kind == NoteKind::Damage);
        if let Some(note) = obstacle.filter(|_| path.is_dir()) {
            let cause = format!("{}: {}", self.unpacked.shown(&note.path).display(), note.reason);
            return Err(Error::file(given, "no trace found").advise(cause).advise(&note.advice));
        }
        let looked_for: Vec<_> = self.options.registry.formats().iter().map(|format| format.looks_like()).collect();
        let error = Error::file(given, "no trace found")
            .advise(format_args!("Looked for {}, or an archive of one.", looked_for.join(", ")));
        Err(if path.with_file_name("metadata").is_file() {
            error.advise("There is a `metadata` file beside it: give the folder, or add --metadata FILE.")
        } else {
            error.advise("For bare CTF stream files, add --metadata FILE.")
        })
    }

    fn search(&mut self, given: &Path, path: &Path, relative: &Path, depth: usize) -> Result<()> {
        self.options.check_cancelled()?;
        let about = match path.metadata() {
            Ok(about) => about,
            Err(error) => {
                self.notes.extend(unreachable(path, &error));
                return Ok(());
            }
        };
        if !self.seen.insert(FileId::of(&about)) {
            self.met += usize::from(depth == 0);
            return Ok(());
        }
        if about.is_file() {
            self.search_file(given, path, relative);
            return Ok(());
        }
        if !about.is_dir() {
            return Ok(());
        }
        if depth > MAX_DEPTH {
            let note = Note::warning(path, format_args!("folders are searched only {MAX_DEPTH} deep"));
            self.notes.push(note.advise("If this one holds a trace, give its path."));
            return Ok(());
        }
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name().into())).collect());
        let mut names: Vec<PathBuf> = match entries {
            Ok(names) => names,
            Err(error) if depth == 0 => return Err(Error::file(path, error)),
            Err(error) => {
                self.notes.extend(unreachable(path, &error));
                return Ok(());
            }
        };
        names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b".") && name != Path::new("__MACOSX"));
        names.sort();
        if let Some(format) =
            self.options.registry.formats().iter().position(|format| format.claims_folder(path, &names))
        {
            self.add(format, given, path, relative);
            names.retain(|name| {
                let inner = path.join(name);
                if inner.is_dir() {
                    !self.options.registry.formats()[format].owns_folder(name)
                } else {
                    self.stands_apart(&inner)
                }
            });
        }
        names.iter().try_for_each(|name| self.search(given, &path.join(name), &relative.join(name), depth + 1))
    }

    fn search_file(&mut self, given: &Path, path: &Path, relative: &Path) {
        let head = match head_of(path) {
            Ok(head) => head,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(error) => {
                let reason = format!("cannot be read, so it is left out if it is a trace: {error}");
                return self.notes.push(Note::warning(path, reason));
            }
        };
        if let Some(format) = self.options.registry.claimant_of_file(&head) {
            return self.add(format, given, path, relative);
        }
        if let Some(missing) = self.options.registry.formats().iter().find_map(|format| format.misses(&head))
            && let Some(folder) = path.parent().filter(|folder| self.orphaned.insert(folder.to_path_buf()))
        {
            let note = Note::damage(folder, 0, 0, format_args!("this trace lacks {missing}, and is left out"));
            self.notes.push(note.advise("Copy the trace again, or read this folder alone with --metadata FILE."));
        }
    }

    /// Whether a file in a trace's folder is a trace of its own. A stream's bytes may look like anything, so only a
    /// file that is named as no stream is gets asked.
    fn stands_apart(&self, path: &Path) -> bool {
        path.extension().is_some() && self.format_of_file(path).is_some()
    }

    fn format_of_file(&self, path: &Path) -> Option<usize> {
        let head = path.is_file().then(|| head_of(path).ok())??;
        self.options.registry.claimant_of_file(&head)
    }

    fn add(&mut self, format: usize, given: &Path, path: &Path, relative: &Path) {
        let mut shift = self.options.offset;
        for given_shift in &mut self.shifts {
            if absolute(given).join(relative).starts_with(&given_shift.below) {
                shift += given_shift.by;
                given_shift.is_used = true;
            }
        }
        self.met += 1;
        self.claims.push(Claim {
            format,
            shift,
            found: Found { path: path.to_owned(), relative: relative.to_owned() },
        });
    }
}

/// The note for a place that the search cannot get into, unless it has only just been deleted.
fn unreachable(path: &Path, error: &io::Error) -> Option<Note> {
    if path.is_symlink() && error.kind() != io::ErrorKind::PermissionDenied {
        return Some(Note::warning(path, format_args!("the link leads nowhere, so no trace is read there: {error}")));
    }
    let note = Note::damage(path, 0, 0, format_args!("cannot be entered, so any trace in it is left out: {error}"));
    (error.kind() != io::ErrorKind::NotFound).then(|| note.advise("Check the permissions of it and its folder."))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Trace;

    const METADATA: &str = "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };
        event { name = e; fields := struct { integer { size = 8; } n; }; };";

    /// A folder that holds a sound trace of two events, and an empty folder `other`.
    fn session() -> tempfile::TempDir {
        let scratch = tempfile::tempdir().unwrap();
        for name in ["sound", "other"] {
            fs::create_dir(scratch.path().join(name)).unwrap();
        }
        fs::write(scratch.path().join("sound/metadata"), METADATA).unwrap();
        fs::write(scratch.path().join("sound/stream"), [1, 2]).unwrap();
        scratch
    }

    #[test]
    fn a_sibling_with_streams_and_no_metadata_is_one_gap() {
        let scratch = session();
        let other = scratch.path().join("other");
        for name in ["chan_0", "chan_1"] {
            fs::write(other.join(name), 0xC1FC_1FC1_u32.to_le_bytes()).unwrap();
        }
        let outcome = Trace::open(scratch.path()).unwrap().check().unwrap();
        assert_eq!((outcome.events, outcome.gaps), (2, 1));
        assert_eq!(outcome.notes[0].path, other);
        assert!(Trace::open(&other).unwrap_err().to_string().contains("lacks its `metadata` file"));
    }

    #[test]
    fn a_sibling_behind_a_broken_link_is_named() {
        let scratch = session();
        std::os::unix::fs::symlink("unmounted", scratch.path().join("kernel")).unwrap();
        let outcome = Trace::open(scratch.path()).unwrap().check().unwrap();
        assert_eq!((outcome.events, outcome.gaps), (2, 0));
        assert_eq!(outcome.notes[0].path, scratch.path().join("kernel"));
    }

    /// Permissions do not stop root, so the error is made by hand.
    #[test]
    fn a_sibling_that_cannot_be_entered_is_a_gap() {
        let note = |kind: io::ErrorKind| unreachable(Path::new("session/kernel"), &kind.into()).map(|note| note.kind);
        assert_eq!(note(io::ErrorKind::PermissionDenied), Some(NoteKind::Damage));
        assert_eq!(note(io::ErrorKind::NotFound), None);
    }
}
