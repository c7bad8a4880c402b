//! A trace's folder that threads write to themselves, through mappings. Nothing here allocates once it is made.
//!
//! It keeps no file open, since programs close descriptors that they do not know.

use std::ffi::CString;
use std::fmt::{self, Arguments};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;

use crate::config::Format;
use crate::lock::lock;
use crate::memory::Memory;
use crate::metadata::{self, Origin};
use crate::packet::{HEAD, Head};
use crate::registry;

static BLANK: [u8; 64 << 10] = [0; _];

pub struct Folder {
    root: CString,
    /// The name of the trace's own folder in the root, unless the root is that.
    own: Option<String>,
    format: Format,
    origin: Origin,
    /// Held while the folder or its metadata is made.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Once its own folder is made: how many had that name before.
    namesakes: Option<u32>,
    /// How many classes the metadata has, once there is any.
    described: Option<usize>,
}

/// An open folder.
pub struct Directory(OwnedFd);

/// A short text on the stack.
struct Name {
    bytes: [u8; 96],
    length: usize,
}

/// Text on its way to a file.
struct Buffered {
    file: File,
    bytes: [u8; 1024],
    length: usize,
    failure: Option<io::Error>,
}

impl Folder {
    /// `root` exists. A folder of its own is made only when something is written.
    pub fn new(root: &Path, own: Option<String>, format: Format, origin: &Origin) -> Self {
        // A path with a NUL in it does not exist.
        let root = CString::new(root.as_os_str().to_owned().into_vec()).unwrap_or_default();
        Self { root, own, format, origin: origin.clone(), progress: Mutex::default() }
    }

    /// Opens it, with metadata that has every class so far.
    pub fn open(&self) -> io::Result<Directory> {
        let mut progress = lock(&self.progress);
        let directory = self.enter(&mut progress)?;
        let classes = registry::count();
        if progress.described != Some(classes) {
            directory.replace(format_args!(".metadata"), format_args!("metadata"), |file| {
                let mut out = Buffered { file, bytes: [0; _], length: 0, failure: None };
                let written = metadata::write(&mut out, self.format, &self.origin, classes).and_then(|()| out.flush());
                written.map_err(|_| out.failure.unwrap_or(io::ErrorKind::Other.into()))
            })?;
            progress.described = Some(classes);
        }
        Ok(directory)
    }

    /// Brings the metadata up to date, if there is any.
    pub fn describe(&self) -> io::Result<()> {
        let is_written = lock(&self.progress).described.is_some();
        if is_written { self.open().map(drop) } else { Ok(()) }
    }

    fn enter(&self, progress: &mut Progress) -> io::Result<Directory> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::open(&*self.root, flags, Mode::empty())?;
        let Some(own) = &self.own else { return Ok(Directory(root)) };
        // A process keeps its id when it runs another program, and ids are used again.
        let name = |namesakes: u32| match namesakes {
            0 => Name::of(format_args!("{own}")),
            _ => Name::of(format_args!("{own}_{}", namesakes + 1)),
        };
        let mut namesakes = progress.namesakes.unwrap_or(0);
        while progress.namesakes.is_none() {
            match mkdirat(&root, name(namesakes).as_bytes(), Mode::from_raw_mode(0o777)) {
                Err(Errno::EXIST) => namesakes += 1,
                made => progress.namesakes = Some(made.map(|()| namesakes)?),
            }
        }
        Ok(Directory(openat(&root, name(namesakes).as_bytes(), flags, Mode::empty())?))
    }
}

impl Directory {
    /// Makes the file of a ring's slot, which appears whole or not at all.
    pub fn add_slot(&self, slot: u64, head: &Head) -> io::Result<Memory> {
        let stream = head.owner.stream;
        self.replace(format_args!(".draft-{stream}"), format_args!("thread_{stream}_{slot}"), |file| {
            append_packet(&file, 0, head)
        })
    }

    pub fn remove_slot(&self, stream: u64, slot: u64) {
        let _ = unlinkat(&self.0, Name::of(format_args!("thread_{stream}_{slot}")).as_bytes(), AtFlags::empty());
    }

    /// Adds a packet to its stream's file, which has `length` bytes so far.
    pub fn add_packet(&self, length: u64, head: &Head) -> io::Result<Memory> {
        let file = self.file(&Name::of(format_args!("thread_{}", head.owner.stream)), OFlags::empty())?;
        if file.metadata()?.len() != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        append_packet(&file, length, head).inspect_err(|_| _ = file.set_len(length))
    }

    fn replace<T>(
        &self,
        draft: Arguments<'_>,
        name: Arguments<'_>,
        fill: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<T> {
        let draft = Name::of(draft);
        let filled = fill(self.file(&draft, OFlags::TRUNC)?).and_then(|result| {
            renameat(&self.0, draft.as_bytes(), &self.0, Name::of(name).as_bytes())?;
            Ok(result)
        });
        filled.inspect_err(|_| _ = unlinkat(&self.0, draft.as_bytes(), AtFlags::empty()))
    }

    fn file(&self, name: &Name, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(openat(&self.0, name.as_bytes(), flags, Mode::from_raw_mode(0o666))?.into())
    }
}

/// If the process dies meanwhile, the file ends with a whole packet or with blank bytes.
fn append_packet(file: &File, offset: u64, head: &Head) -> io::Result<Memory> {
    let size = head.total_bytes;
    file.set_len(offset + size as u64)?;
    file.write_all_at(&head.to_bytes(), offset)?;
    // Writing every byte now means that a full disk fails here, and not later as a signal.
    for start in (HEAD..size).step_by(BLANK.len()) {
        file.write_all_at(&BLANK[..BLANK.len().min(size - start)], offset + start as u64)?;
    }
    Memory::of_file(file, offset, size)
}

impl Name {
    /// Our names are short: two numbers, and at most the name of a process.
    fn of(text: Arguments<'_>) -> Self {
        let mut bytes = [0; _];
        let mut cursor = io::Cursor::new(&mut bytes[..]);
        let _ = cursor.write_fmt(text);
        let length = cursor.position() as usize;
        Self { bytes, length }
    }

    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Buffered {
    fn flush(&mut self) -> fmt::Result {
        self.failure = self.file.write_all(&self.bytes[..std::mem::take(&mut self.length)]).err();
        if self.failure.is_some() { Err(fmt::Error) } else { Ok(()) }
    }
}

impl fmt::Write for Buffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for piece in text.as_bytes().chunks(self.bytes.len()) {
            if self.length + piece.len() > self.bytes.len() {
                self.flush()?;
            }
            self.bytes[self.length..][..piece.len()].copy_from_slice(piece);
            self.length += piece.len();
        }
        Ok(())
    }
}
