//! Archives, compressed files and pipes as inputs. They are unpacked to a temporary folder that goes with the trace.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;
use tracemill_core::{Error, Note, Result};

use crate::Options;

/// An archive may unpack to this many bytes, or to `MAX_RATIO` times its own size if that is more.
const LEAST_ALLOWANCE: u64 = 512 << 20;
const MAX_RATIO: u64 = 500;
const MAX_ENTRIES: usize = 1_000_000;
const TAR_MAGIC_AT: usize = 257;

/// The temporary copies of a trace's inputs.
#[derive(Default)]
pub struct Unpacked {
    folder: Option<TempDir>,
    /// Each copy, and the path that it stands for in messages.
    copies: Vec<(PathBuf, PathBuf)>,
}

struct Unpacker<'a> {
    archive: &'a Path,
    options: &'a Options,
    notes: &'a mut Vec<Note>,
    allowance: u64,
    written: u64,
    entries: usize,
}

/// Why unpacking stopped early.
enum Stop {
    /// What was unpacked until then is still worth reading.
    Damaged(io::Error),
    Refused(Error),
}

impl Unpacked {
    /// Copies standard input, or a pipe, to a file.
    pub fn spool(&mut self, given: &Path, options: &Options) -> Result<PathBuf> {
        let is_stdin = given == Path::new("-");
        let copy = self.place(if is_stdin { Path::new("stdin") } else { given })?;
        let mut from: Box<dyn Read> = if is_stdin {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(given).map_err(|error| Error::file(given, error))?)
        };
        let mut unpacker =
            Unpacker { archive: given, options, notes: &mut Vec::new(), allowance: u64::MAX, written: 0, entries: 0 };
        match unpacker.file(&mut from, &copy) {
            Ok(()) => Ok(copy),
            Err(Stop::Damaged(error)) => Err(Error::file(given, error)),
            Err(Stop::Refused(error)) => Err(error),
        }
    }

    /// Unpacks `path` if it is an archive or is compressed, and gives the copy.
    pub fn unpack(&mut self, path: &Path, options: &Options, notes: &mut Vec<Note>) -> Result<Option<PathBuf>> {
        let failed = |error: io::Error| Error::file(path, error);
        let (file, size) =
            File::open(path).and_then(|file| file.metadata().map(|about| (file, about.len()))).map_err(failed)?;
        let (head, plain) = peek(Box::new(BufReader::new(file)));
        let (is_zip, is_tar) = (head.starts_with(b"PK\x03\x04"), is_tar(&head));
        let reader: Box<dyn Read> = match head[..] {
            _ if is_zip || is_tar => plain,
            [0x1F, 0x8B, 8, ..] => Box::new(flate2::read::MultiGzDecoder::new(plain)),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(liblzma::read::XzDecoder::new_multi_decoder(plain)),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd::Decoder::new(plain).map_err(failed)?),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] => Box::new(bzip2::read::MultiBzDecoder::new(plain)),
            _ => return Ok(None),
        };
        let shown = self.shown(path);
        let copy = self.place(&shown)?;
        let allowance = LEAST_ALLOWANCE.max(size.saturating_mul(MAX_RATIO));
        let mut unpacker = Unpacker { archive: &shown, options, notes, allowance, written: 0, entries: 0 };
        let (head, mut reader) = peek(reader);
        let unpacked = match is_zip {
            true => unpacker.zip(path, &copy),
            false if self::is_tar(&head) => unpacker.tar(reader, &copy),
            false => unpacker.file(&mut reader, &copy),
        };
        match unpacked {
            Err(Stop::Refused(error)) => return Err(error),
            Err(Stop::Damaged(error)) if unpacker.written == 0 => {
                return Err(Error::file(&shown, format_args!("cannot be unpacked: {error}")));
            }
            Err(Stop::Damaged(error)) => unpacker.damaged(&error),
            Ok(()) => {}
        }
        Ok(Some(copy))
    }

    /// The path that people know: for a file of an archive, the archive's path and then the entry's name.
    pub fn shown(&self, path: &Path) -> PathBuf {
        let inside =
            |(copy, given): &(PathBuf, PathBuf)| Some(given.iter().chain(path.strip_prefix(copy).ok()?).collect());
        self.copies.iter().find_map(inside).unwrap_or_else(|| path.to_owned())
    }

    /// The error with its paths as people know them.
    pub fn reword(&self, error: Error) -> Error {
        self.copies
            .iter()
            .fold(error, |error, (copy, given)| error.replace(&copy.to_string_lossy(), &given.to_string_lossy()))
    }

    fn place(&mut self, given: &Path) -> Result<PathBuf> {
        let failed = |error| {
            Error::file(&std::env::temp_dir(), error).advise("Set TMPDIR to a folder with room for the unpacked trace.")
        };
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(tempfile::Builder::new().prefix("tracemill-").tempdir().map_err(failed)?),
        };
        let copy =
            folder.path().join(self.copies.len().to_string()).join(given.file_name().unwrap_or("input".as_ref()));
        self.copies.push((copy.clone(), given.to_owned()));
        Ok(copy)
    }
}

impl Unpacker<'_> {
    fn damaged(&mut self, error: &io::Error) {
        let note = Note::damage(self.archive, 0, 0, format_args!("part of the archive cannot be unpacked: {error}"));
        self.notes
            .push(note.advise("What could be unpacked is read. Copy the archive again if the original is whole."));
    }

    fn tar(&mut self, reader: impl Read, folder: &Path) -> Result<(), Stop> {
        // The allowance also bounds what is unpacked only to be skipped.
        let mut archive = tar::Archive::new(reader.take(self.allowance.saturating_add(1 << 20)));
        for entry in archive.entries().map_err(Stop::Damaged)? {
            let mut entry = entry.map_err(Stop::Damaged)?;
            let (kind, name) = (entry.header().entry_type(), entry.path().map_err(Stop::Damaged)?.into_owned());
            if kind.is_file() || kind.is_gnu_sparse() {
                self.entry(&mut entry, folder, &name)?;
            } else if let Some(target) = entry.link_name().ok().flatten().filter(|_| kind.is_hard_link()) {
                if let Some(mut original) = inside(folder, &target).and_then(|path| File::open(path).ok()) {
                    self.entry(&mut original, folder, &name)?;
                }
            } else if kind.is_symlink() {
                self.notes
                    .push(Note::warning(self.archive, format_args!("the link `{}` is not followed", name.display())));
            }
        }
        // A compressed stream's checksum is at its very end.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(Stop::Damaged)
    }

    fn zip(&mut self, path: &Path, folder: &Path) -> Result<(), Stop> {
        let open = || File::open(path).map(BufReader::new).map_err(Stop::Damaged);
        let Ok(mut archive) = zip::ZipArchive::new(open()?) else {
            // A cut archive has no directory, but each entry also has a header of its own.
            let mut reader = open()?;
            while let Some(mut entry) =
                zip::read::read_zipfile_from_stream(&mut reader).map_err(|e| Stop::Damaged(e.into()))?
            {
                self.zip_entry(&mut entry, folder)?;
            }
            return Ok(());
        };
        for index in 0..archive.len() {
            match archive
                .by_index(index)
                .map_err(|e| Stop::Damaged(e.into()))
                .and_then(|mut entry| self.zip_entry(&mut entry, folder))
            {
                Err(Stop::Damaged(error)) => self.damaged(&error),
                other => other?,
            }
        }
        Ok(())
    }

    fn zip_entry(&mut self, entry: &mut zip::read::ZipFile<'_, impl Read>, folder: &Path) -> Result<(), Stop> {
        let name = PathBuf::from(entry.name().replace('\\', "/"));
        if entry.is_file() { self.entry(entry, folder, &name) } else { Ok(()) }
    }

    fn entry(&mut self, from: &mut dyn Read, folder: &Path, name: &Path) -> Result<(), Stop> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(Stop::Refused(Error::file(self.archive, "the archive is over the limit of 1,000,000 files")));
        }
        match inside(folder, name) {
            Some(path) if !path.is_dir() && !path.ancestors().skip(1).any(Path::is_file) => self.file(from, &path),
            _ => {
                self.notes
                    .push(Note::quirk(self.archive, format_args!("the entry `{}` has no usable name", name.display())));
                Ok(())
            }
        }
    }

    fn file(&mut self, from: &mut dyn Read, path: &Path) -> Result<(), Stop> {
        let failed = |error: io::Error| {
            let error = Error::file(
                self.archive,
                format_args!("cannot be unpacked to {}: {error}", std::env::temp_dir().display()),
            );
            Stop::Refused(error.advise("Set TMPDIR to a folder with room for the unpacked trace."))
        };
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        let (mut file, mut buffer) = (File::create(path).map_err(failed)?, vec![0; 64 << 10]);
        loop {
            self.options.check_cancelled().map_err(Stop::Refused)?;
            let count = match from.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map_err(Stop::Damaged)?,
            };
            self.written += count as u64;
            if self.written > self.allowance {
                let limit =
                    format!("unpacks past the limit of 512 MiB or {MAX_RATIO} times its size, whichever is more");
                return Err(Stop::Refused(
                    Error::file(self.archive, limit).advise("If you trust it, unpack it yourself."),
                ));
            }
            file.write_all(&buffer[..count]).map_err(failed)?;
        }
    }
}

/// Where an entry goes. Only the plain parts of its name count, so that it cannot leave `folder`.
fn inside(folder: &Path, name: &Path) -> Option<PathBuf> {
    let plain: PathBuf = name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let usable = (1..2048).contains(&plain.as_os_str().len())
        && plain.iter().all(|part| part.len() < 256 && !part.as_encoded_bytes().contains(&0));
    usable.then(|| folder.join(plain))
}

fn is_tar(head: &[u8]) -> bool {
    head.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar"))
}

/// The first bytes, and a reader that still has them. An error will show again when it is read.
fn peek(mut reader: Box<dyn Read>) -> (Vec<u8>, Box<dyn Read>) {
    let mut head = Vec::new();
    let _ = reader.by_ref().take(512).read_to_end(&mut head);
    (head.clone(), Box::new(io::Cursor::new(head).chain(reader)))
}
