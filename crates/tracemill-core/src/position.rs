//! A place in a stream from which reading can start.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A place in a stream, as the stream's own format gave it. It holds in any process, for as long as the bytes before it
/// stay the same. Positions are only equal or not: a stream need not take its files, or a file's bytes, in order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Which of the stream's files, if it has several.
    pub file: u32,
    /// The offset in that file of the first byte that is not wholly read.
    pub offset: u64,
    /// How many bits of that byte are.
    pub bit: u8,
    /// The stream's clock there, in a format whose times depend on earlier ones.
    pub clock: u64,
}

impl Position {
    /// Before all of a stream.
    pub const START: Self = Self::at(0);
    /// After all of a stream.
    pub const END: Self = Self::at(u64::MAX);
    pub const WHOLE: Range<Self> = Self::START..Self::END;

    pub const fn at(offset: u64) -> Self {
        Self { file: 0, offset, bit: 0, clock: 0 }
    }
}
