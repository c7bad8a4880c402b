//! Numbers as bytes.

/// The order of the bytes of a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum ByteOrder {
    /// The least significant byte first.
    #[default]
    Little,
    /// The most significant byte first.
    Big,
}

#[doc(hidden)]
impl ByteOrder {
    /// The unsigned number of `N` bytes at `at`.
    #[inline(always)]
    pub fn read<const N: usize>(self, bytes: &[u8], at: usize) -> u64 {
        let mut word = [0; 8];
        word[..N].copy_from_slice(&bytes[at..at + N]);
        match self {
            Self::Little => u64::from_le_bytes(word),
            Self::Big => u64::from_be_bytes(word) >> (64 - 8 * N),
        }
    }

    /// Appends the low `N` bytes of `value`.
    #[inline(always)]
    pub fn write<const N: usize>(self, out: &mut Vec<u8>, value: u64) {
        match self {
            Self::Little => out.extend_from_slice(&value.to_le_bytes()[..N]),
            Self::Big => out.extend_from_slice(&value.to_be_bytes()[8 - N..]),
        }
    }
}
