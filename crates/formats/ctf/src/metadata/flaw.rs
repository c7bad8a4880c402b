//! What is wrong in a metadata text, and where.

use std::fmt::Display;
use std::path::Path;

use tracemill_core::Error;
use tracemill_core::text::line_and_column;

/// Why metadata was refused, and at which byte of its text.
pub struct Flaw {
    pub at: usize,
    pub cause: String,
}

pub type Parsed<T> = std::result::Result<T, Flaw>;

impl Flaw {
    pub fn new(at: usize, cause: impl Display) -> Self {
        Self { at, cause: cause.to_string() }
    }

    /// The error that refuses the file at `path`, which has this text.
    pub fn into_error(self, path: &Path, text: &str) -> Error {
        let (line, column) = line_and_column(text, self.at);
        Error::line(path, line, column, self.cause)
    }
}
