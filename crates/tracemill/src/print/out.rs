//! An output buffer that takes numbers and literals a word at a time.
//!
//! Each method stores a fixed number of bytes and then advances by as many as count, so that lengths never branch.

pub const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);
const ONES: u64 = u64::from_ne_bytes([1; 8]);
const E8: u64 = 100_000_000;

#[derive(Default)]
pub struct Out {
    /// Initialised beyond `len`.
    bytes: Vec<u8>,
    len: usize,
}

/// Room in an [`Out`] that needs no further checks.
pub struct Pen<'a> {
    room: &'a mut [u8; Pen::ROOM + 2 * Literal::SHORT],
    len: usize,
}

/// For each number below 1,000: its three digits, and a zero byte.
static THREES: [[u8; 4]; 1024] = {
    let (mut threes, mut n) = ([[0; 4]; 1024], 0);
    while n < 1000 {
        threes[n] = [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8, 0];
        n += 1;
    }
    threes
};

/// For each number below 1,000: its digits, and in the last byte how many they are.
static SMALL: [[u8; 4]; 1000] = {
    let (mut small, mut n) = ([[0; 4]; 1000], 0);
    while n < 1000 {
        let count = 1 + (n > 9) as u32 + (n > 99) as u32;
        small[n] = (u32::from_le_bytes(THREES[n]) >> (24 - 8 * count) | count << 24).to_le_bytes();
        n += 1;
    }
    small
};

/// Text that is copied often.
#[derive(Clone)]
pub struct Literal {
    short: [u8; Self::SHORT],
    len: usize,
    /// The text, if it does not fit `short`.
    long: Box<[u8]>,
}

impl Literal {
    pub const SHORT: usize = 64;

    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let (text, mut short) = (text.as_ref(), [0; Self::SHORT]);
        let fits = short.get_mut(..text.len()).map(|start| start.copy_from_slice(text)).is_some();
        Self { short, len: text.len(), long: if fits { [].into() } else { text.into() } }
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.len <= Self::SHORT
    }
}

/// The eight digits of `number`, as values, the first in the lowest byte.
#[inline(always)]
pub fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let pairs = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((pairs - tens * 10) << 8)
}

/// Writes a number below 10^9, with leading zeros.
#[inline(always)]
pub fn nine_digits(number: u32, digits: &mut [u8; 9]) {
    let (high, thousands) = (number / 1_000_000, number / 1000);
    let three = |index: u32| &THREES[index as usize % 1024];
    digits[..4].copy_from_slice(three(high));
    digits[3..7].copy_from_slice(three(thousands - high * 1000));
    digits[6..].copy_from_slice(&three(number - thousands * 1000)[..3]);
}

/// Writes a number below 10^6, with leading zeros.
#[inline(always)]
pub fn six_digits(number: u32, digits: &mut [u8; 6]) {
    digits[..4].copy_from_slice(&THREES[(number / 1000) as usize % 1024]);
    digits[3..].copy_from_slice(&THREES[(number % 1000) as usize][..3]);
}

/// The eight hex digits of `number`, as values, the first in the lowest byte.
#[inline(always)]
fn eight_nibbles(number: u32) -> u64 {
    let halves = (u64::from(number) | u64::from(number) << 16) & 0x0000_FFFF_0000_FFFF;
    let bytes = (halves | halves << 8) & 0x00FF_00FF_00FF_00FF;
    ((bytes | bytes << 4) & (0x0F * ONES)).swap_bytes()
}

/// Hex digits' values as text whose letters start at `a`.
#[inline(always)]
fn hex_text(nibbles: u64, a: u8) -> u64 {
    nibbles + ZEROS + (((nibbles + 6 * ONES) >> 4) & ONES) * u64::from(a - b'9' - 1)
}

/// A place that takes bytes.
pub trait Put {
    /// Stores `bytes`, of which the first `count` are kept.
    fn put<const N: usize>(&mut self, bytes: &[u8; N], count: usize);

    /// A literal of at most [`Literal::SHORT`] bytes.
    #[inline(always)]
    fn short_literal(&mut self, literal: &Literal) {
        let (halves, _) = literal.short.as_chunks::<{ Literal::SHORT / 2 }>();
        if literal.len <= Literal::SHORT / 2 {
            self.put(&halves[0], literal.len)
        } else {
            self.put(&literal.short, literal.len)
        }
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.put(&[byte], 1);
    }

    #[inline(always)]
    fn text<const N: usize>(&mut self, text: &[u8; N]) {
        self.put(text, N);
    }

    /// Eight digits less their leading zeros, given their values and their text.
    #[inline(always)]
    fn trimmed(&mut self, values: u64, text: u64) {
        let zeros = (values | 1 << 56).trailing_zeros() & !7;
        self.put(&(text >> zeros).to_le_bytes(), 8 - zeros as usize / 8);
    }

    #[inline(always)]
    fn short(&mut self, number: u64) {
        let digits = eight_digits(number);
        self.trimmed(digits, digits + ZEROS);
    }

    /// The last `count` of a number's eight digits.
    #[inline(always)]
    fn padded(&mut self, number: u64, count: usize) {
        self.put(&((eight_digits(number) + ZEROS) >> (64 - 8 * count)).to_le_bytes(), count);
    }

    /// Exactly nine digits.
    #[inline(always)]
    fn nine(&mut self, number: u32) {
        let mut digits = [0; 9];
        nine_digits(number, &mut digits);
        self.text(&digits);
    }

    /// A number that is most likely below 1,000.
    #[inline(always)]
    fn small(&mut self, number: u64) {
        match SMALL.get(number as usize) {
            Some(text) => self.put(text, text[3].into()),
            None => self.unsigned(number),
        }
    }

    #[inline(always)]
    fn unsigned(&mut self, number: u64) {
        let three = |index: u32| u64::from(u32::from_le_bytes(THREES[index as usize % 1024]));
        if number < 1_000_000 {
            let digits = three(number as u32 / 1000) | three(number as u32 % 1000) << 24;
            let zeros = ((digits ^ ZEROS) | 1 << 40).trailing_zeros() & !7;
            return self.put(&(digits >> zeros).to_le_bytes(), 6 - zeros as usize / 8);
        }
        if number < 1_000_000_000 {
            let (millions, thousands) = (number as u32 / 1_000_000, number as u32 / 1000);
            let first = &SMALL[millions as usize];
            let six = three(thousands - millions * 1000) | three(number as u32 - thousands * 1000) << 24;
            self.put(first, first[3].into());
            return self.put(&six.to_le_bytes(), 6);
        }
        if number < E8 * E8 {
            self.short(number / E8);
        } else {
            self.short(number / (E8 * E8));
            self.padded(number / E8 % E8, 8);
        }
        self.padded(number % E8, 8);
    }

    #[inline(always)]
    fn signed(&mut self, number: i64) {
        self.put(b"-", usize::from(number < 0));
        self.unsigned(number.unsigned_abs());
    }

    /// In capitals, with no leading zeros.
    #[inline(always)]
    fn hex(&mut self, number: u64) {
        let low = eight_nibbles(number as u32);
        if number >> 32 == 0 {
            return self.trimmed(low, hex_text(low, b'A'));
        }
        let high = eight_nibbles((number >> 32) as u32);
        self.trimmed(high, hex_text(high, b'A'));
        self.text(&hex_text(low, b'A').to_le_bytes());
    }

    #[inline(always)]
    fn hex_byte(&mut self, byte: u8) {
        static BYTES: [[u8; 4]; 256] = {
            let (mut bytes, mut n, digits) = ([[0; 4]; 256], 0, b"0123456789ABCDEF");
            while n < 256 {
                bytes[n] = if n < 16 { [digits[n], 0, 0, 1] } else { [digits[n / 16], digits[n % 16], 0, 2] };
                n += 1;
            }
            bytes
        };
        let text = &BYTES[usize::from(byte)];
        self.put(text, text[3].into());
    }

    /// The low `bits` bits.
    #[inline(always)]
    fn binary(&mut self, number: u64, bits: u32) {
        for done in (0..bits).step_by(8) {
            let byte = number << (64 - bits + done) >> 56;
            let digits = (byte.wrapping_mul(0x8040_2010_0804_0201) >> 7) & ONES;
            self.put(&(digits + ZEROS).to_le_bytes(), (bits - done).min(8) as usize);
        }
    }

    /// Nanoseconds as a JSON number of microseconds.
    #[inline(always)]
    fn micros(&mut self, nanos: u64) {
        let (seconds, rest) = (nanos / 1_000_000_000, (nanos % 1_000_000_000) as u32);
        let three = |number: u32| &THREES[(number % 1000) as usize];
        if seconds > 0 {
            self.small(seconds);
            self.put(three(rest / 1_000_000), 3);
            self.put(three(rest / 1000), 3);
        } else {
            self.unsigned((rest / 1000).into());
        }
        self.text(&(u32::from_le_bytes(*three(rest)) << 8 | u32::from(b'.')).to_le_bytes());
    }
}

impl Put for Out {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.with_pen(
            #[inline(always)]
            |pen| pen.put(bytes, count),
        );
    }
}

impl Pen<'_> {
    pub const ROOM: usize = 4096;

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = len;
    }

    /// The next bytes, to be written in any order; the first `count` are kept.
    #[inline(always)]
    pub fn claim(&mut self, count: usize) -> &mut [u8] {
        let start = self.len % Self::ROOM;
        self.len += count;
        &mut self.room[start..][..2 * Literal::SHORT]
    }
}

impl Put for Pen<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        debug_assert!(self.len < Self::ROOM);
        self.room[self.len % Self::ROOM..][..N].copy_from_slice(bytes);
        self.len += count;
    }
}

impl Out {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = len;
    }

    /// Lets `write` add at most [`Pen::ROOM`] bytes, with one check for room.
    #[inline(always)]
    pub fn with_pen<T>(&mut self, write: impl FnOnce(&mut Pen<'_>) -> T) -> T {
        loop {
            if let Some(room) = self.bytes.get_mut(self.len..).and_then(<[u8]>::first_chunk_mut) {
                let mut pen = Pen { room, len: 0 };
                let result = write(&mut pen);
                self.len += pen.len;
                return result;
            }
            self.grow(0);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, more: usize) {
        self.bytes.resize((self.len + more) / 2 * 3 + 2 * Pen::ROOM, 0);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        let end = self.len + bytes.len();
        if self.bytes.len() < end {
            self.grow(bytes.len());
        }
        self.bytes[self.len..end].copy_from_slice(bytes);
        self.len = end;
    }

    #[inline(always)]
    pub fn literal(&mut self, literal: &Literal) {
        if literal.len <= Literal::SHORT { self.short_literal(literal) } else { self.bytes(&literal.long) }
    }

    #[inline(always)]
    pub fn wide(&mut self, number: i128) {
        match u64::try_from(number) {
            Ok(number) => self.unsigned(number),
            Err(_) => self.display(number),
        }
    }

    /// Bytes in small hex digits, each after a space if `spaced`.
    #[inline]
    pub fn hex_bytes(&mut self, bytes: &[u8], spaced: bool) {
        let (words, rest) = if spaced { (&[][..], bytes) } else { bytes.as_chunks() };
        for word in words {
            self.text(&hex_text(eight_nibbles(u32::from_be_bytes(*word)), b'a').to_le_bytes());
        }
        for byte in rest {
            self.put(b" ", spaced.into());
            self.text(&[byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]));
        }
    }

    #[cold]
    pub fn display(&mut self, value: impl std::fmt::Display) {
        self.bytes(value.to_string().as_bytes());
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn written(write: impl FnOnce(&mut Out)) -> String {
        let mut out = Out::default();
        write(&mut out);
        String::from_utf8(out.as_bytes().to_vec()).unwrap()
    }

    #[test]
    fn integers_match_the_standard_library() {
        let powers = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
        for n in (0..20_000u64)
            .map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (n % 64))
            .chain(powers)
            .chain([u64::MAX, 1 << 63])
        {
            assert_eq!(written(|out| out.unsigned(n)), n.to_string());
            assert_eq!(written(|out| out.small(n)), n.to_string());
            assert_eq!(written(|out| out.nine(n as u32 % 1_000_000_000)), format!("{:09}", n as u32 % 1_000_000_000));
            assert_eq!(written(|out| out.hex_byte(n as u8)), format!("{:X}", n as u8));
            assert_eq!(written(|out| out.signed(n as i64)), (n as i64).to_string());
            assert_eq!(written(|out| out.micros(n)), format!("{}.{:03}", n / 1000, n % 1000));
            assert_eq!(written(|out| out.hex(n)), format!("{n:X}"));
            assert_eq!(written(|out| out.binary(n, 13)), format!("{:013b}", n & 0x1FFF));
            assert_eq!(written(|out| out.hex_bytes(&n.to_be_bytes()[1..], false)), format!("{:014x}", n << 8 >> 8));
        }
    }
}
