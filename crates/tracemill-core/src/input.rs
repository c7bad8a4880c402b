//! Reading files by offset. Nothing is memory-mapped, so a file that shrinks gives an error and not a signal.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// How many inputs may keep their file open; the others open it for each read.
const KEPT_OPEN: usize = 96;
static OPEN: AtomicUsize = AtomicUsize::new(0);

/// A file of a trace, with the length it had when it was opened.
pub struct Input {
    path: PathBuf,
    id: FileId,
    size: u64,
    file: OnceLock<File>,
    /// The content, for an input that is not on disk.
    memory: Option<Vec<u8>>,
}

/// What a file is, whatever it is called.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(about: &Metadata) -> Self {
        Self { device: about.dev(), inode: about.ino() }
    }
}

/// The first bytes of a file, by which its format is told.
pub fn head_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(File::open(path)?, 512), &mut head)?;
    Ok(head)
}

impl Input {
    /// Every buffer that [`Input::fill`] fills has this many spare bytes, so that decoders can load whole words.
    pub const SLACK: usize = 96;

    pub fn open(path: &Path) -> io::Result<Arc<Self>> {
        let about = std::fs::metadata(path)?;
        let id = FileId::of(&about);
        Ok(Arc::new(Self { path: path.to_owned(), id, size: about.len(), file: OnceLock::new(), memory: None }))
    }

    pub fn in_memory(path: &Path, bytes: Vec<u8>) -> Arc<Self> {
        let (id, size) = (FileId::default(), bytes.len() as u64);
        Arc::new(Self { path: path.to_owned(), id, size, file: OnceLock::new(), memory: Some(bytes) })
    }

    /// For a file that has no name, and that messages call `path`.
    pub fn of_open_file(path: &Path, file: File, size: u64) -> Arc<Self> {
        OPEN.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { path: path.to_owned(), id: FileId::default(), size, file: file.into(), memory: None })
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Reads up to `most` bytes at `offset` into the start of `buffer`; fewer only at the end of the input.
    pub fn fill(&self, offset: u64, most: usize, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let count = self.size.saturating_sub(offset).min(most as u64) as usize;
        if buffer.len() < count + Self::SLACK {
            buffer.reserve_exact(count + Self::SLACK - buffer.len());
            buffer.resize(count + Self::SLACK, 0);
        }
        if count > 0 {
            self.read(offset, &mut buffer[..count])?;
        }
        Ok(count)
    }

    /// Up to `most` bytes at `offset`.
    pub fn bytes(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let count = self.fill(offset, most, &mut buffer)?;
        buffer.truncate(count);
        Ok(buffer)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if let Some(bytes) = &self.memory {
            buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
            return Ok(());
        }
        let read = |file: &File, buffer| {
            file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the file shrank while it was being read"),
                _ => error,
            })
        };
        if let Some(file) = self.file.get() {
            return read(file, buffer);
        }
        let file = File::open(&self.path)?;
        if FileId::of(&file.metadata()?) != self.id {
            return Err(io::Error::other("the file was replaced while it was being read"));
        }
        let result = read(&file, buffer);
        if OPEN.fetch_add(1, Ordering::Relaxed) >= KEPT_OPEN || self.file.set(file).is_err() {
            OPEN.fetch_sub(1, Ordering::Relaxed);
        }
        result
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if self.file.get().is_some() {
            OPEN.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// A buffered view of an [`Input`], for walking headers and searching.
pub struct Window {
    pub input: Arc<Input>,
    /// How much to read when more is needed.
    pub stride: usize,
    buffer: Vec<u8>,
    start: u64,
    count: usize,
}

impl Window {
    const SEARCH_STRIDE: usize = 64 << 10;

    pub fn new(input: Arc<Input>, stride: usize) -> Self {
        Self { input, stride, buffer: Vec::new(), start: 0, count: 0 }
    }

    /// The bytes from `offset` on: at least `least` of them, unless the input ends first.
    #[inline]
    pub fn at(&mut self, offset: u64, least: usize) -> io::Result<&[u8]> {
        let wanted = offset.saturating_add(least as u64).min(self.input.size).max(offset);
        if self.buffer.is_empty() || offset < self.start || wanted > self.start + self.count as u64 {
            (self.start, self.count) = (offset, 0);
            self.count = self.input.fill(offset, least.max(self.stride), &mut self.buffer)?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..self.count])
    }

    /// The first offset from `offset` on at which `needle` stands.
    pub fn find(&mut self, offset: u64, needle: &[u8]) -> io::Result<Option<u64>> {
        self.search(offset, needle.len(), |bytes| memchr::memmem::find(bytes, needle))
    }

    /// Like [`Window::at`], with [`Input::SLACK`] further bytes of no meaning; also gives the count without them.
    pub fn padded(&mut self, offset: u64, least: usize) -> io::Result<(&[u8], usize)> {
        let count = self.at(offset, least.max(1))?.len();
        Ok((&self.buffer[(offset - self.start) as usize..], count))
    }

    /// The end of the blank memory that starts at `offset`: a run of zeros, or of 0xFF as in erased flash.
    pub fn skip_blank(&mut self, offset: u64) -> io::Result<u64> {
        let Some(&fill @ (0 | 0xFF)) = self.at(offset, 1)?.first() else { return Ok(offset) };
        Ok(self.search(offset, 1, |bytes| bytes.iter().position(|&byte| byte != fill))?.unwrap_or(self.input.size))
    }

    /// The first match, from `offset` on, of a search for something `width` bytes long.
    pub fn search(
        &mut self,
        mut offset: u64,
        width: usize,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u64>> {
        self.stride = self.stride.max(Self::SEARCH_STRIDE);
        loop {
            let bytes = self.at(offset, width)?;
            if bytes.len() < width {
                return Ok(None);
            }
            match find(bytes) {
                Some(at) => return Ok(Some(offset + at as u64)),
                None => offset += (bytes.len() + 1 - width) as u64,
            }
        }
    }
}
