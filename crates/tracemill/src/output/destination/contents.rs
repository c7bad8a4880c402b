//! Whether a folder may be replaced: only if it is empty, or holds nothing but one trace or one output of ours.
//!
//! Every entry must be accounted for, at any depth, hidden ones too. Reading is lenient about what lies in a trace's
//! folder, and this is not: whatever cannot be shown to be part of the trace is taken to be the user's.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use tracemill_core::{Error, ErrorKind, Format, NoteKind, Result};
use tracemill_ovni::Ovni;

use super::{Inputs, head, is_trace_file, names_in};
use crate::Options;

const CTF_PACKET_MAGIC: u32 = 0xC1FC_1FC1;
const CTF_INDEX_MAGIC: u32 = 0xC1F1_DCC1;
/// The files of an ovni trace, beside those that are named after a thread.
const OVNI_FILES: [&str; 4] = ["stream.obs", "stream.json", "metadata.json", "clock-offsets.txt"];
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
        if listing.files.iter().any(|file| file.ends_with("metadata")) {
            return self.ctf(folder, &listing);
        }
        if listing.folders.iter().any(|inner| is_ovni_folder(inner)) {
            self.ovni(&listing)?;
            let opens = Options::new().open([folder]).is_ok_and(|trace| !trace.opened.lanes.is_empty());
            return if opens { Ok(()) } else { Err(self.refusal("it is named like an ovni trace, and is none")) };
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

    /// Files alone: a trace in one file, perhaps with the map that we write beside an XRay log; or our tables.
    fn files(&self, files: &[PathBuf]) -> Result<()> {
        match files {
            [trace] if is_trace_file(trace) => Ok(()),
            [trace, map] if is_trace_file(trace) && is_map_of(map, trace) => Ok(()),
            _ if files.iter().all(|file| is_trace_file(file)) => Err(self.refusal("it holds several traces")),
            _ => {
                let others = || files.iter().filter(|file| !is_our_table(file));
                match others().find(|file| !is_trace_file(file)).or(others().next()) {
                    Some(file) => Err(self.foreign(file)),
                    None => Ok(()),
                }
            }
        }
    }

    fn ctf(&self, folder: &Path, listing: &Listing) -> Result<()> {
        if !tracemill_ctf::is_metadata(&folder.join("metadata")) {
            return Err(self.foreign(&folder.join("metadata")));
        }
        for inner in &listing.folders {
            if !inner.ends_with("index") {
                return Err(self.foreign(inner));
            }
            let index = self.list(inner)?;
            let is_index = |file: &Path| {
                let has_extension = file.extension().is_some_and(|extension| extension == "idx");
                has_extension && (starts_with_magic(file, CTF_INDEX_MAGIC) || head(file).is_empty())
            };
            if let Some(other) = index.files.iter().find(|file| !is_index(file)).or(index.folders.first()) {
                return Err(self.foreign(other));
            }
        }
        let candidates = listing.files.iter().filter(|file| !file.ends_with("metadata") && !is_unused_stream(file));
        let (streams, unmarked): (Vec<_>, Vec<_>) =
            candidates.partition(|file| starts_with_magic(file, CTF_PACKET_MAGIC));
        match unmarked.first() {
            _ if streams.is_empty() => self.ctf_without_magic(folder, &unmarked),
            Some(file) => Err(self.foreign(file)),
            None => Ok(()),
        }
    }

    /// Where packets have no magic number, only decoding tells a stream from any other file.
    fn ctf_without_magic(&self, folder: &Path, files: &[&PathBuf]) -> Result<()> {
        let options = Options::new().cancel_flag(self.options.cancel.clone());
        let (outcome, trace) = match options.open([folder]).and_then(|trace| Ok((trace.check()?, trace))) {
            Ok(checked) => checked,
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) => return Err(self.foreign(&folder.join("metadata"))),
        };
        let streams = trace.opened.sources.iter().flat_map(|source| &source.streams);
        let mut sound: HashSet<PathBuf> = streams.flat_map(|stream| stream.files()).map(|(path, _)| path).collect();
        for note in outcome.notes.iter().filter(|note| note.kind == NoteKind::Damage) {
            sound.remove(&note.path);
        }
        match files.iter().find(|file| !sound.contains(**file)) {
            Some(file) => Err(self.foreign(file)),
            None => Ok(()),
        }
    }

    fn ovni(&self, listing: &Listing) -> Result<()> {
        if let Some(file) = listing.files.iter().find(|file| !is_ovni_file(file)) {
            return Err(self.foreign(file));
        }
        for inner in &listing.folders {
            if !is_ovni_folder(inner) {
                return Err(self.foreign(inner));
            }
            self.ovni(&self.list(inner)?)?;
        }
        Ok(())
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
    name(map).strip_suffix(".yaml") == Some(name(trace)) && head(map).starts_with(b"---\n- { id: ")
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

/// LTTng leaves an empty file, such as `channel0_3`, for a CPU that had nothing to say.
fn is_unused_stream(file: &Path) -> bool {
    let is_numbered = name(file).rsplit_once('_').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    is_numbered && file.metadata().is_ok_and(|about| about.len() == 0)
}

fn starts_with_magic(file: &Path, magic: u32) -> bool {
    let head = head(file);
    head.starts_with(&magic.to_le_bytes()) || head.starts_with(&magic.to_be_bytes())
}

fn is_ovni_folder(folder: &Path) -> bool {
    Ovni.owns_folder(Path::new(name(folder)))
}

fn is_ovni_file(file: &Path) -> bool {
    let name = name(file);
    let stem = name.strip_suffix(".obs").or(name.strip_suffix(".json")).unwrap_or(name);
    let is_thread = stem.strip_prefix("thread.").is_some_and(|tid| tid.parse::<u64>().is_ok());
    let fits_extension = !name.ends_with(".json") || head(file).trim_ascii_start().starts_with(b"{");
    (OVNI_FILES.contains(&name) || is_thread) && fits_extension
}

/// The last part of a path; empty if it is not UTF-8, as none of the names that are looked for is.
fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
