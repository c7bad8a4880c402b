//! Why a job was refused or stopped.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// The result of any fallible tracemill call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal: what went wrong, where, and on further lines what to do about it.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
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
        self.kind
    }
}

#[doc(hidden)]
impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { kind: ErrorKind::Refused, message: crate::text::printable(&message.to_string()).into_owned() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::new(message) }
    }

    pub fn cancelled() -> Self {
        Self { kind: ErrorKind::Cancelled, ..Self::new("interrupted") }
    }

    pub fn file(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }

    pub fn line(path: &Path, line: usize, column: usize, cause: impl Display) -> Self {
        Self::new(format_args!("{}, line {line}, column {column}: {cause}", path.display()))
    }

    pub fn replace(self, from: &str, to: &str) -> Self {
        Self { message: self.message.replace(from, &crate::text::printable(to)), ..self }
    }

    /// Adds a line on what to do.
    pub fn advise(mut self, advice: impl Display) -> Self {
        self.message = format!("{}\n  {}", self.message, crate::text::printable(&advice.to_string()));
        self
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Refused };
        Self { kind, ..Self::new(error) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
