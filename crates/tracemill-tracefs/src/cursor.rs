//! Reads the numbers and texts of a header, one after another. No size that it reads makes it allocate more than is there.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, Read};

use tracemill_core::ByteOrder;
use tracemill_core::text::grouped;

/// The most bytes of a text that a NUL ends.
const MAX_NAME: u64 = 4096;

pub struct Cursor<R> {
    bytes: R,
    pub order: ByteOrder,
    /// How many bytes it has taken.
    pub taken: u64,
}

/// The error for bytes that are not what the format has there.
pub fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

impl<R: BufRead> Cursor<R> {
    pub fn new(bytes: R, order: ByteOrder) -> Self {
        Self { bytes, order, taken: 0 }
    }

    /// An unsigned number of `N` bytes.
    pub fn number<const N: usize>(&mut self) -> io::Result<u64> {
        let mut word = [0; N];
        self.bytes
            .read_exact(&mut word)
            .map_err(|error| if error.kind() == ErrorKind::UnexpectedEof { cut() } else { error })?;
        self.taken += N as u64;
        Ok(self.order.read::<N>(&word, 0))
    }

    pub fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.taken += self.bytes.by_ref().take(count).read_to_end(&mut bytes)? as u64;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(cut()) }
    }

    /// Bytes that follow their count, which has `N` bytes itself and is at most `most`.
    pub fn block<const N: usize>(&mut self, most: u64) -> io::Result<Vec<u8>> {
        let count = self.number::<N>()?;
        if count > most {
            return Err(invalid(format_args!(
                "a part has {} bytes, and the limit is {}",
                grouped(count),
                grouped(most)
            )));
        }
        self.bytes(count)
    }

    /// A text that a NUL ends.
    pub fn name(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.taken += self.bytes.by_ref().take(MAX_NAME).read_until(0, &mut bytes)? as u64;
        match bytes.pop() {
            Some(0) => Ok(String::from_utf8_lossy(&bytes).into()),
            _ => Err(invalid("a name has no end")),
        }
    }
}

fn cut() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it ends too early")
}
