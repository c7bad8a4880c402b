//! Finds the traces at the paths that the user gave. Formats are told by content.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tracemill_core::{Error, Found, Nanos, Note, Result};

use crate::Options;
use crate::archive::Unpacked;
use crate::formats::FORMATS;

/// How deep folders are searched.
const MAX_DEPTH: usize = 64;

pub struct Discovery<'a> {
    options: &'a Options,
    /// Each trace: the index of its format, the shift of its clock, and where it is.
    pub found: Vec<(usize, Nanos, Found)>,
    pub notes: Vec<Note>,
    pub unpacked: Unpacked,
    /// Folders and files already seen, so that links and repeated arguments give no event twice.
    seen: HashSet<(u64, u64)>,
    /// How many traces were met, counting those met again.
    met: usize,
    shifts: Vec<(PathBuf, Nanos, bool)>,
}

impl<'a> Discovery<'a> {
    pub fn run(options: &'a Options, paths: &[PathBuf]) -> Result<Self> {
        let shifts = options.shifts.iter().map(|(path, by)| (absolute(path), *by, false)).collect();
        let (found, notes, unpacked, seen) = Default::default();
        let mut discovery = Self { options, found, notes, unpacked, seen, met: 0, shifts };
        for path in paths {
            discovery.input(path)?;
        }
        match discovery.shifts.iter().find(|(.., used)| !used) {
            Some((path, ..)) => Err(Error::usage(format_args!("the shift for {} applies to no input", path.display()))),
            None => Ok(discovery),
        }
    }

    fn input(&mut self, given: &Path) -> Result<()> {
        let is_stdin = given == Path::new("-");
        let about = if is_stdin { None } else { Some(given.metadata().map_err(|error| Error::file(given, error))?) };
        let mut path = given.to_owned();
        if about.is_none_or(|about| !about.is_file() && !about.is_dir()) {
            path = self.unpacked.spool(given, self.options)?;
        }
        if path.is_file() && self.format_of_file(&path).is_none() {
            path = self.unpacked.unpack(&path, self.options, &mut self.notes)?.unwrap_or(path);
        }
        if self.options.metadata.is_some() {
            self.add(0, given, &path, Path::new(""));
            return Ok(());
        }
        if path.is_file() && path.ends_with("metadata") && self.format_of_file(&path).is_none() {
            path = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")).to_owned();
        }
        let before = self.met;
        self.search(given, &path, Path::new(""), 0)?;
        if self.met > before {
            return Ok(());
        }
        let looked_for: Vec<_> = FORMATS.iter().map(|format| format.looks_like()).collect();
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
        let Ok(about) = path.metadata() else { return Ok(()) };
        if !self.seen.insert((about.dev(), about.ino())) {
            self.met += usize::from(depth == 0);
            return Ok(());
        }
        if about.is_file() {
            self.format_of_file(path).into_iter().for_each(|format| self.add(format, given, path, relative));
            return Ok(());
        }
        if !about.is_dir() || depth > MAX_DEPTH {
            return Ok(());
        }
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name().into())).collect());
        let mut names: Vec<PathBuf> = match entries {
            Ok(names) => names,
            Err(error) if depth == 0 => return Err(Error::file(path, error)),
            Err(error) => {
                self.notes.push(Note::unreadable(path, 0, 0, &error));
                return Ok(());
            }
        };
        names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b".") && name != Path::new("__MACOSX"));
        names.sort();
        if let Some(format) = FORMATS.iter().position(|format| format.claims_folder(path, &names)) {
            self.add(format, given, path, relative);
            names.retain(|name| {
                let inner = path.join(name);
                if inner.is_dir() { !FORMATS[format].owns_folder(name) } else { self.stands_apart(&inner) }
            });
        }
        names.iter().try_for_each(|name| self.search(given, &path.join(name), &relative.join(name), depth + 1))
    }

    /// Whether a file in a trace's folder is a trace of its own. A stream's bytes may look like anything, so only a
    /// file that is named as no stream is gets asked.
    fn stands_apart(&self, path: &Path) -> bool {
        path.extension().is_some() && self.format_of_file(path).is_some()
    }

    fn format_of_file(&self, path: &Path) -> Option<usize> {
        let mut head = Vec::new();
        path.is_file().then(|| std::fs::File::open(path).ok()?.take(512).read_to_end(&mut head).ok())??;
        FORMATS.iter().position(|format| format.claims_file(&head))
    }

    fn add(&mut self, format: usize, given: &Path, path: &Path, relative: &Path) {
        let mut shift = self.options.offset;
        for (prefix, by, used) in &mut self.shifts {
            if absolute(given).join(relative).starts_with(prefix) {
                (shift, *used) = (shift + *by, true);
            }
        }
        self.met += 1;
        self.found.push((format, shift, Found { path: path.to_owned(), relative: relative.to_owned() }));
    }
}

fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}
