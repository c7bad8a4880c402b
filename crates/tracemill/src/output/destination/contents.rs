//! Whether a folder may be replaced: only if it is empty, or holds nothing but one trace or one output of ours.
//!
//! Every entry must be accounted for, at any depth, hidden ones too. Reading is lenient about what lies in a trace's
//! folder, and this is not: whatever cannot be shown to be part of the trace is taken to be the user's.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use tracemill_core::{Error, ErrorKind, Format, NoteKind, Ownership, Result, head_of};

use super::inputs::Inputs;
use super::listing::{is_trace_file, names_in};
use crate::engine::options::Options;
use crate::output::paraver;

/// The key that the footer of each of our Parquet files has.
const PARQUET_KEY: &[u8] = b"tracemill.table";
const MAX_PARQUET_FOOTER_BYTES: u64 = 256 << 20;

pub fn check_replaceable(folder: &Path, inputs: &Inputs, options: &Options) -> Result<()> {
    Inspection { root: folder, inputs, options }.folder(folder)
}

/// One look through `root`. Each method refuses at the first entry that it cannot account for.
struct Inspection<'a> {
    root: &'a Path,
    inputs: &'a Inputs,
    options: &'a Options,
}

/// What a folder holds, by path.
#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Inspection<'_> {
    fn folder(&self, folder: &Path) -> Result<()> {
        let listing = self.list(folder)?;
        let entries = listing.files.iter().chain(&listing.folders);
        let names: Vec<PathBuf> = entries.filter_map(|entry| Some(entry.file_name()?.into())).collect();
        if let Some(format) = self.options.registry.formats().iter().find(|format| format.claims_folder(folder, &names))
        {
            return self.trace(folder, *format);
        }
        match (&listing.files[..], &listing.folders[..]) {
            ([], []) if folder == self.root => Ok(()),
            ([], []) => Err(self.foreign(folder)),
            // One trace may lie deep, as LTTng's does in `ust/uid/1000/64-bit`.
            ([], [only]) => self.folder(only),
            ([], several) if are_numbered_as_ours(several) => several.iter().try_for_each(|inner| self.folder(inner)),
            ([], _) => Err(self.refusal("it holds several folders")),
            (files, []) => self.files(files),
            ([first, ..], _) => Err(self.foreign(first)),
        }
    }

    /// Files alone: a trace in one file, perhaps with the map that we write beside an XRay log; or our outputs.
    fn files(&self, files: &[PathBuf]) -> Result<()> {
        let is_trace_file = |file: &Path| is_trace_file(file, &self.options.registry);
        match files {
            [trace] if is_trace_file(trace) => Ok(()),
            [trace, map] if is_trace_file(trace) && is_map_of(map, trace) => Ok(()),
            _ if files.iter().all(|file| is_trace_file(file)) => Err(self.refusal("it holds several traces")),
            _ => {
                let others = || files.iter().filter(|file| !is_our_table(file) && !paraver::is_ours(file));
                match others().find(|file| !is_trace_file(file)).or(others().next()) {
                    Some(file) => Err(self.foreign(file)),
                    None => Ok(()),
                }
            }
        }
    }

    /// A folder that a format has claimed.
    fn trace(&self, folder: &Path, format: &dyn Format) -> Result<()> {
        let mut must_open = false;
        let mut must_decode = Vec::new();
        let mut pending = vec![folder.to_owned()];
        while let Some(next) = pending.pop() {
            let listing = self.list(&next)?;
            for entry in listing.folders.iter().chain(&listing.files) {
                match format.ownership(folder, entry.strip_prefix(folder).unwrap_or(entry)) {
                    Ownership::Own => {}
                    Ownership::IfItOpens => must_open = true,
                    Ownership::IfItDecodes => must_decode.push(entry.clone()),
                    Ownership::Foreign => return Err(self.foreign(entry)),
                }
            }
            pending.extend(listing.folders);
        }
        let mut options = Options::of_formats(self.options.registry.clone()).cancel_flag(self.options.cancel.clone());
        options.control.clone_from(&self.options.control);
        if must_open && !options.open([folder]).is_ok_and(|trace| !trace.opened.streams.is_empty()) {
            return Err(self.refusal("it is named like a trace, and is none"));
        }
        self.streams(folder, &must_decode, &options)
    }

    /// Where packets have no magic number, only decoding tells a stream from any other file.
    fn streams(&self, folder: &Path, files: &[PathBuf], options: &Options) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let refuse = |error: Error| if error.kind() == ErrorKind::Cancelled { error } else { self.foreign(first) };
        let trace = options.open([folder]).map_err(refuse)?;
        let readers = trace.opened.streams.iter().map(|stream| &stream.reader);
        let streams: HashSet<PathBuf> = readers.flat_map(|reader| reader.files()).map(|(path, _)| path).collect();
        if let Some(other) = files.iter().find(|file| !streams.contains(*file)) {
            return Err(self.foreign(other));
        }
        let outcome = trace.decode_all().map_err(refuse)?;
        match outcome.notes.iter().find(|note| note.kind == NoteKind::Damage && files.contains(&note.path)) {
            Some(note) => Err(self.foreign(&note.path)),
            None => Ok(()),
        }
    }

    /// We write no links, devices or pipes, so a listing has none.
    fn list(&self, folder: &Path) -> Result<Listing> {
        self.options.check_cancelled()?;
        let unreadable = |error| self.refusal(format_args!("{} cannot be looked through: {error}", folder.display()));
        let mut listing = Listing::default();
        for name in names_in(folder).map_err(unreadable)? {
            let path = folder.join(name);
            let about = path.symlink_metadata().map_err(unreadable)?;
            if about.is_dir() {
                listing.folders.push(path);
            } else if about.is_file() {
                self.inputs.check_inside(self.root, &about)?;
                listing.files.push(path);
            } else {
                return Err(self.foreign(&path));
            }
        }
        Ok(listing)
    }

    fn foreign(&self, entry: &Path) -> Error {
        let entry = entry.strip_prefix(self.root).unwrap_or(entry);
        self.refusal(format_args!("it holds `{}`", entry.display()))
    }

    fn refusal(&self, cause: impl Display) -> Error {
        Error::file(self.root, format_args!("this folder is not replaced: {cause}")).advise(
            "Only a folder with nothing but one trace or one output of tracemill can be. Choose another output.",
        )
    }
}

/// Whether these are named as the CTF writer names the traces of several inputs: `0-NAME`, `1-NAME` and so on.
fn are_numbered_as_ours(folders: &[PathBuf]) -> bool {
    let width = folders.len().ilog10() as usize + 1;
    folders.iter().enumerate().all(|(index, folder)| name(folder).starts_with(&format!("{index:0width$}-")))
}

fn is_map_of(map: &Path, trace: &Path) -> bool {
    name(map).strip_suffix(".yaml") == Some(name(trace))
        && head_of(map).is_ok_and(|head| head.starts_with(b"---\n- { id: "))
}

fn is_our_table(file: &Path) -> bool {
    // A Parquet file ends with its footer, the footer's size, and a magic number.
    let footer = || -> Option<Vec<u8>> {
        let file = File::open(file).ok()?;
        let end = file.metadata().ok()?.len().checked_sub(8)?;
        let mut tail = [0; 8];
        file.read_exact_at(&mut tail, end).ok()?;
        let size = u64::from(u32::from_le_bytes(tail.strip_suffix(b"PAR1")?.try_into().ok()?));
        let start = end.checked_sub(size).filter(|_| size <= MAX_PARQUET_FOOTER_BYTES)?;
        let mut footer = vec![0; size as usize];
        file.read_exact_at(&mut footer, start).ok()?;
        Some(footer)
    };
    footer().is_some_and(|footer| memchr::memmem::find(&footer, PARQUET_KEY).is_some())
}

/// The last part of a path; empty if it is not UTF-8, as none of the names that are looked for is.
fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
