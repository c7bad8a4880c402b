//! Why a job was refused or stopped.

use std::fmt::{self, Display};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::text::printable;

/// The result of any fallible tracemill call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal: what went wrong, where, and on further lines what to do about it.
///
/// If the operating system refused, the [`source`](std::error::Error::source) is its [`io::Error`].
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    /// It is only ever read.
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

/// What went wrong with a file: words, or the operating system's error.
pub trait Cause: Display + Sized {
    fn into_source(self) -> Option<io::Error> {
        None
    }
}

impl Cause for &str {}
impl Cause for String {}
impl Cause for fmt::Arguments<'_> {}

impl Cause for io::Error {
    fn into_source(self) -> Option<io::Error> {
        Some(self)
    }
}

/// The kinds of [`Error`] that a caller may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is unusable, or reading or writing failed.
    Refused,
    /// The request itself is wrong, such as a malformed filter.
    Usage,
    /// The reader of the output went away.
    ClosedPipe,
    /// The job was cancelled.
    Cancelled,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file or folder concerned, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }
}

#[doc(hidden)]
impl Error {
    pub fn new(message: impl Display) -> Self {
        Self::of_kind(ErrorKind::Refused, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::of_kind(ErrorKind::Usage, message)
    }

    pub fn cancelled() -> Self {
        Self::of_kind(ErrorKind::Cancelled, "interrupted")
    }

    pub fn file(path: &Path, cause: impl Cause) -> Self {
        Self::new(format_args!("{}: {cause}", path.display())).about(path).caused_by(cause)
    }

    pub fn line(path: &Path, line: usize, column: usize, cause: impl Display) -> Self {
        Self::new(format_args!("{}, line {line}, column {column}: {cause}", path.display())).about(path)
    }

    /// Records the path that the message names already.
    pub fn about(mut self, path: &Path) -> Self {
        self.0.path = Some(path.to_owned()).filter(|path| !path.as_os_str().is_empty());
        self
    }

    /// Shows a temporary place, `from`, as the one that the user knows.
    pub fn replace(mut self, from: &str, to: &str) -> Self {
        self.0.message = self.0.message.replace(from, &printable(to));
        if let Some(path) = self.path().and_then(Path::to_str) {
            self.0.path = Some(path.replace(from, to).into());
        }
        self
    }

    /// Adds a line on what to do.
    pub fn advise(mut self, advice: impl Display) -> Self {
        self.0.message = format!("{}\n  {}", self.0.message, printable(&advice.to_string()));
        self
    }

    fn of_kind(kind: ErrorKind, message: impl Display) -> Self {
        let message = printable(&message.to_string()).into_owned();
        Self(Box::new(Parts { kind, message, path: None, source: None }))
    }

    fn caused_by(mut self, cause: impl Cause) -> Self {
        self.0.source = cause.into_source().map(|source| Arc::new(AssertUnwindSafe(source)));
        self
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Refused };
        Self::of_kind(kind, &error).caused_by(error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| &source.0 as _)
    }
}
