//! Archives, compressed files and pipes as inputs. They are unpacked to a temporary folder that goes with the trace.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

use tracemill_core::{Error, Note, Result};

use super::options::Options;
use super::paths::{is_stdin, parent};
use super::temporary;

/// An archive may unpack to this many bytes, or to `MAX_RATIO` times its own size if that is more.
const LEAST_ALLOWANCE: u64 = 512 << 20;
const MAX_RATIO: u64 = 500;
/// Files, folders and links together.
const MAX_ENTRIES: u64 = 100_000;
/// Making a file takes far longer than reading its header. So once an archive has shown this many entries, all are
/// counted before more are unpacked, and one with too many is refused early.
const UNCOUNTED_ENTRIES: u64 = 2_000;
const TAR_MAGIC_AT: usize = 257;

/// The temporary copies of a trace's inputs.
#[derive(Default)]
pub struct Unpacked {
    folder: Option<temporary::Folder>,
    /// Each copy, and the path that it stands for in messages.
    copies: Vec<(PathBuf, PathBuf)>,
}

struct Unpacker<'a> {
    /// The archive as people know it, and the file that is read.
    archive: &'a Path,
    file: &'a Path,
    options: &'a Options,
    notes: &'a mut Vec<Note>,
    allowance: u64,
    written: u64,
    buffer: Vec<u8>,
}

/// What a file holds, once any compression is taken off.
enum Content {
    Zip,
    Tar(Box<dyn Read>),
    Single(Box<dyn Read>),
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
        let is_stdin = is_stdin(given);
        let copy = self.place(if is_stdin { Path::new("stdin") } else { given })?;
        if let Some(spool) = &options.received {
            let link = || std::fs::create_dir_all(parent(&copy)).and_then(|()| std::fs::hard_link(spool.path(), &copy));
            temporary::undisturbed(link).map_err(|error| Error::file(given, error))?;
            return Ok(copy);
        }
        let mut from: Box<dyn Read> = if is_stdin {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(given).map_err(|error| Error::file(given, error))?)
        };
        let mut notes = Vec::new();
        let mut unpacker = Unpacker::new(given, given, options, &mut notes, u64::MAX);
        match unpacker.file(&mut from, &copy) {
            Ok(()) => Ok(copy),
            Err(Stop::Damaged(error)) => Err(Error::file(given, error)),
            Err(Stop::Refused(error)) => Err(error),
        }
    }

    /// Unpacks `path` if it is an archive or is compressed, and gives the copy.
    pub fn unpack(&mut self, path: &Path, options: &Options, notes: &mut Vec<Note>) -> Result<Option<PathBuf>> {
        let failed = |error: io::Error| Error::file(path, error);
        let Some(content) = Content::open(path).map_err(failed)? else { return Ok(None) };
        let shown = self.shown(path);
        let copy = self.place(&shown)?;
        let allowance = LEAST_ALLOWANCE.max(path.metadata().map_err(failed)?.len().saturating_mul(MAX_RATIO));
        let mut unpacker = Unpacker::new(&shown, path, options, notes, allowance);
        let unpacked = match content {
            Content::Zip => unpacker.zip(&copy),
            Content::Tar(reader) => unpacker.tar(reader, &copy),
            Content::Single(mut reader) => unpacker.file(&mut reader, &copy),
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
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(temporary::Folder::new()?),
        };
        let copy =
            folder.path().join(self.copies.len().to_string()).join(given.file_name().unwrap_or("input".as_ref()));
        self.copies.push((copy.clone(), given.to_owned()));
        Ok(copy)
    }
}

/// Whether a file is an archive or is compressed.
pub fn is_packed(path: &Path) -> bool {
    Content::open(path).is_ok_and(|content| content.is_some())
}

impl Content {
    /// `None` for a file that is neither an archive nor compressed.
    fn open(path: &Path) -> io::Result<Option<Self>> {
        let (head, plain) = peek(Box::new(BufReader::new(File::open(path)?)));
        let is_xz = head.starts_with(b"\xFD7zXZ\0");
        let is_bzip2 = matches!(head[..], [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..]);
        let unpacked: Box<dyn Read> = match head[..] {
            [b'P', b'K', 3, 4, ..] => return Ok(Some(Self::Zip)),
            _ if is_tar(&head) => return Ok(Some(Self::Tar(plain))),
            [0x1F, 0x8B, 8, ..] => Box::new(flate2::read::MultiGzDecoder::new(plain)),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd::Decoder::new(plain)?),
            #[cfg(feature = "codecs")]
            _ if is_xz => Box::new(liblzma::read::XzDecoder::new_multi_decoder(plain)),
            #[cfg(feature = "codecs")]
            _ if is_bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(plain)),
            #[cfg(not(feature = "codecs"))]
            _ if is_xz || is_bzip2 => {
                return Err(io::Error::other("this build lacks the `codecs` feature, which xz and bzip2 need"));
            }
            _ => return Ok(None),
        };
        let (head, reader) = peek(unpacked);
        Ok(Some(if is_tar(&head) { Self::Tar(reader) } else { Self::Single(reader) }))
    }
}

impl<'a> Unpacker<'a> {
    fn new(archive: &'a Path, file: &'a Path, options: &'a Options, notes: &'a mut Vec<Note>, allowance: u64) -> Self {
        Self { archive, file, options, notes, allowance, written: 0, buffer: vec![0; 64 << 10] }
    }

    fn damaged(&mut self, error: &io::Error) {
        let note = Note::damage(self.archive, 0, 0, format_args!("part of the archive cannot be unpacked: {error}"));
        self.notes
            .push(note.advise("What could be unpacked is read. Copy the archive again if the original is whole."));
    }

    fn tar(&mut self, reader: impl Read, folder: &Path) -> Result<(), Stop> {
        let mut archive = self.open_tar(reader);
        for (entry, seen) in archive.entries().map_err(Stop::Damaged)?.zip(1..) {
            if seen == UNCOUNTED_ENTRIES {
                self.count_tar()?;
            }
            self.check_count(seen)?;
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

    fn open_tar<R: Read>(&self, reader: R) -> tar::Archive<io::Take<R>> {
        // The allowance also bounds what is unpacked only to be skipped.
        tar::Archive::new(reader.take(self.allowance.saturating_add(1 << 20)))
    }

    /// Reads the archive anew, only to count. Damage ends the count, and is reported when unpacking gets there.
    fn count_tar(&self) -> Result<(), Stop> {
        let Ok(Some(Content::Tar(reader))) = Content::open(self.file) else { return Ok(()) };
        let mut archive = self.open_tar(BufReader::with_capacity(self.buffer.len(), reader));
        for (_, seen) in archive.entries().into_iter().flatten().map_while(Result::ok).zip(1..) {
            self.check_count(seen)?;
        }
        Ok(())
    }

    fn check_count(&self, entries: u64) -> Result<(), Stop> {
        self.options.check_cancelled().map_err(Stop::Refused)?;
        if entries <= MAX_ENTRIES {
            return Ok(());
        }
        let error = Error::file(self.archive, "the archive is over the limit of 100,000 files and folders");
        Err(Stop::Refused(error.advise("If you trust it, unpack it yourself.")))
    }

    fn open_zip(&self) -> Result<BufReader<File>, Stop> {
        File::open(self.file).map(BufReader::new).map_err(Stop::Damaged)
    }

    /// A cut archive has no directory, but each entry also has a header of its own.
    fn cut_zip(&mut self, folder: &Path) -> Result<(), Stop> {
        let mut reader = self.open_zip()?;
        for seen in 1.. {
            let entry =
                zip::read::read_zipfile_from_stream(&mut reader).map_err(|error| Stop::Damaged(error.into()))?;
            let Some(mut entry) = entry else { break };
            if seen == UNCOUNTED_ENTRIES {
                self.count_cut_zip()?;
            }
            self.check_count(seen)?;
            self.zip_entry(&mut entry, folder)?;
        }
        Ok(())
    }

    fn count_cut_zip(&self) -> Result<(), Stop> {
        let mut reader = self.open_zip()?;
        let mut seen = 0;
        while let Ok(Some(_)) = zip::read::read_zipfile_from_stream(&mut reader) {
            seen += 1;
            self.check_count(seen)?;
        }
        Ok(())
    }

    fn zip(&mut self, folder: &Path) -> Result<(), Stop> {
        // The library would first read the whole directory into memory.
        self.check_count(declared_zip64_entries(self.file).unwrap_or(0))?;
        let Ok(mut archive) = zip::ZipArchive::new(self.open_zip()?) else { return self.cut_zip(folder) };
        self.check_count(archive.len() as u64)?;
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
        // This would make the temporary folder again, if a signal has just had it removed.
        let create = || path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(path));
        let mut file = temporary::undisturbed(create).map_err(failed)?;
        loop {
            self.options.check_cancelled().map_err(Stop::Refused)?;
            let count = match from.read(&mut self.buffer) {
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
            file.write_all(&self.buffer[..count]).map_err(failed)?;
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

/// The count in the end record that a zip archive has if its entries are more than 16 bits can number.
fn declared_zip64_entries(path: &Path) -> Option<u64> {
    /// The record is followed by two short ones and a comment of up to 64 KiB.
    const TAIL_BYTES: usize = 65 << 10;
    const COUNT_AT: usize = 32;
    let input = tracemill_core::Input::open(path).ok()?;
    let tail = input.bytes(input.size().saturating_sub(TAIL_BYTES as u64), TAIL_BYTES).ok()?;
    // The record's magic number, and its usual size.
    let record = memchr::memmem::rfind(&tail, b"PK\x06\x06\x2C\0\0\0\0\0\0\0")?;
    Some(u64::from_le_bytes(*tail.get(record + COUNT_AT..)?.first_chunk()?))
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

#[cfg(test)]
mod tests {
    use super::*;

    /// How many files were unpacked, or the refusal and how many were until then.
    fn unpack(archive: &[u8]) -> (Result<()>, u64) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(archive).unwrap();
        let mut unpacked = Unpacked::default();
        let result = unpacked.unpack(file.path(), &Options::new(), &mut Vec::new()).map(drop);
        (result, unpacked.copies[0].0.read_dir().map_or(0, |entries| entries.count() as u64))
    }

    fn assert_refused_early(archive: &[u8]) {
        let (result, files) = unpack(archive);
        assert!(result.unwrap_err().to_string().contains("over the limit of 100,000 files"));
        assert!(files < UNCOUNTED_ENTRIES, "{files}");
    }

    fn tar_entry(name: &str, kind: tar::EntryType) -> Vec<u8> {
        let mut header = tar::Header::new_ustar();
        header.set_path(name).unwrap();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        header.as_bytes().to_vec()
    }

    /// Empty files, some more than are unpacked uncounted, and then folders.
    fn tar(folders: u64) -> Vec<u8> {
        let files =
            (0..UNCOUNTED_ENTRIES + 10).flat_map(|number| tar_entry(&number.to_string(), tar::EntryType::Regular));
        [files.collect(), tar_entry("folder", tar::EntryType::Directory).repeat(folders as usize)].concat()
    }

    /// The header of an empty stored file, whose name is a number of six digits.
    fn zip_entry(number: u64) -> Vec<u8> {
        [&b"PK\x03\x04\x0A"[..], &[0; 21], &[6, 0, 0, 0], format!("{number:06}").as_bytes()].concat()
    }

    #[test]
    fn counting_a_tar_loses_none_of_its_files() {
        let (result, files) = unpack(&tar(3));
        result.unwrap();
        assert_eq!(files, UNCOUNTED_ENTRIES + 10);
    }

    #[test]
    fn a_compressed_tar_with_one_entry_too_many_is_refused_early() {
        assert_refused_early(&zstd::encode_all(&tar(MAX_ENTRIES + 1 - (UNCOUNTED_ENTRIES + 10))[..], 1).unwrap());
    }

    #[test]
    fn a_zip_with_too_many_entries_is_refused_early_with_or_without_its_end() {
        assert_refused_early(&(0..=MAX_ENTRIES).flat_map(zip_entry).collect::<Vec<_>>());
        let end = [&b"PK\x06\x06\x2C"[..], &[0; 27], &(MAX_ENTRIES + 1).to_le_bytes(), &[0; 16]].concat();
        assert_refused_early(&[zip_entry(0), end].concat());
    }
}
