//! How a field of fixed size is taken out of the bytes of a run.

use tracemill_core::ByteOrder;

use crate::metadata::model::Scalar;

/// A run's loads start within this many bytes, so that one bounds check covers them all.
pub const RUN_BYTES: usize = 64;

/// The bytes that a run's loads may touch.
pub type RunBytes = [u8; RUN_BYTES + 16];

pub enum RunExtra {
    Save(usize, Load),
    /// The slot at this index refers to bytes, as if the run started at byte zero.
    Reference(usize, u64),
}

/// How to take a scalar out of the word at some byte of a run.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub mask: u64,
    pub sign: u64,
    pub shift: u8,
    byte: u8,
    /// The byte with the highest bits of a scalar that spans nine.
    ninth: u8,
    big: bool,
}

impl Load {
    /// `None` if the scalar at `bit` needs more than a shift and a mask.
    pub fn new(scalar: &Scalar, order: ByteOrder, bit: u64) -> Option<Self> {
        let bits = u64::from(scalar.bits?);
        let phase = bit % 8;
        let byte = bit / 8;
        let big = scalar.order.unwrap_or(order) == ByteOrder::Big;
        let (byte, ninth, shift) = match (big, phase + bits > 64) {
            (false, _) => (byte, byte + 8, phase),
            (true, false) => (byte, byte, 64 - bits - phase),
            (true, true) => (byte + 1, byte, 72u64.checked_sub(bits + phase)?),
        };
        (bits <= 64 && !scalar.reversed && byte < RUN_BYTES as u64).then(|| Self {
            mask: u64::MAX >> (64 - bits),
            sign: u64::from(scalar.is_signed()) << (bits - 1),
            shift: shift as u8,
            byte: byte as u8,
            ninth: ninth as u8,
            big,
        })
    }

    /// The bytes of the run that hold its bits, from the least significant.
    pub fn sources(&self) -> [Option<u8>; 9] {
        let used = u128::from(self.mask) << self.shift;
        let source =
            |index: u8| if index == 8 { self.ninth } else { self.byte + if self.big { 7 - index } else { index } };
        std::array::from_fn(|index| ((used >> (8 * index)) as u8 != 0).then(|| source(index as u8)))
    }

    /// Whether it is unsigned and lies within one word.
    pub fn is_plain(&self) -> bool {
        self.sign == 0 && self.sources()[8].is_none()
    }

    /// Reads a scalar that [is plain](Self::is_plain).
    #[inline(always)]
    pub fn read_plain(&self, run: &RunBytes) -> u64 {
        self.shifted(ByteOrder::Little.read::<8>(run, usize::from(self.byte) % RUN_BYTES)) & self.mask
    }

    /// Its byte order, unless it is a blank that reads as zero.
    pub fn is_big(&self) -> Option<bool> {
        (self.mask != 0).then_some(self.big)
    }

    /// [`Load::read_plain`], for a loop that knows the byte order.
    #[inline(always)]
    pub fn read_plain_as<const BIG: bool>(&self, run: &RunBytes) -> u64 {
        Self { big: BIG, ..*self }.read_plain(run)
    }

    #[inline(always)]
    pub fn read(&self, run: &RunBytes) -> u64 {
        let ninth = u64::from(run[usize::from(self.ninth).min(RUN_BYTES + 8)]) << 1 << (63 - self.shift);
        self.extended(self.read_plain(run) | ninth)
    }

    /// Takes a scalar out of a word that holds all of it.
    #[inline(always)]
    pub fn extract(&self, word: u64) -> u64 {
        self.extended(self.shifted(word))
    }

    #[inline(always)]
    fn shifted(&self, word: u64) -> u64 {
        (if self.big { word.swap_bytes() } else { word }) >> self.shift
    }

    #[inline(always)]
    pub fn extended(&self, bits: u64) -> u64 {
        ((bits & self.mask) ^ self.sign).wrapping_sub(self.sign)
    }
}
