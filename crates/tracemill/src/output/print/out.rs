//! An output buffer that takes numbers and literals a word at a time.
//!
//! Each method stores a fixed number of bytes and then advances by as many as count, so that lengths never branch.

use bytemuck::cast;
use wide::{CmpGt, i8x16, u8x16, u16x8, u32x4, u64x2};

pub const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);
const ONES: u64 = u64::from_ne_bytes([1; 8]);
pub const E8: u64 = 100_000_000;

#[derive(Default)]
pub struct Out {
    /// Initialised beyond `len`.
    bytes: Vec<u8>,
    len: usize,
    /// Text that is in no slot of the event at hand, for its template to put in.
    pub insertion: Vec<u8>,
}

/// Room in an [`Out`] that needs no further checks.
pub struct Pen<'a> {
    room: &'a mut [u8; Pen::BYTES],
    /// Always taken modulo [`Pen::ROOM`], which it never reaches, so that the compiler needs no bounds checks.
    len: usize,
}

/// The digits of each number below 1,000, in one place so that one register finds them all.
struct Digits {
    /// With no leading zeros, and in the last byte how many they are.
    counted: [[u8; 4]; 1000],
    /// Three, and a zero byte.
    padded: [[u8; 4]; 1024],
}

static DIGITS: Digits = {
    let (mut digits, mut n) = (Digits { counted: [[0; 4]; 1000], padded: [[0; 4]; 1024] }, 0);
    while n < 1000 {
        let values = u32::from_le_bytes([(n / 100) as u8, (n / 10 % 10) as u8, (n % 10) as u8, 0]);
        let (text, count) = (values | ZEROS as u32 >> 8, 1 + (n > 9) as u32 + (n > 99) as u32);
        digits.counted[n] = (text >> (24 - 8 * count) | count << 24).to_le_bytes();
        digits.padded[n] = text.to_le_bytes();
        n += 1;
    }
    digits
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

/// The eight digits of two numbers below 10^8, the first in the lowest byte.
#[inline(always)]
pub fn eight_digits(numbers: [u32; 2]) -> [u64; 2] {
    let numbers = u32x4::from([numbers[0], 0, numbers[1], 0]);
    let high: u64x2 = cast::<u32x4, _>(numbers.mul_keep_high(u32x4::splat(0xD1B7_1759)) >> 13);
    let fours: u16x8 = cast(high | (cast::<_, u64x2>(numbers) - high * u64x2::splat(10_000)) << 32);
    let hundreds: u16x8 = fours.mul_keep_high(u16x8::splat(5243)) >> 3;
    let pairs: u16x8 = hundreds | cast::<_, u16x8>(cast::<_, u64x2>(fours - hundreds * u16x8::splat(100)) << 16);
    let tens = pairs.mul_keep_high(u16x8::splat(6554));
    cast((pairs << 8) - tens * u16x8::splat(10 * 256 - 1) + u16x8::splat(0x3030))
}

/// The three groups of three digits of a number below 10^9.
#[inline(always)]
fn thousands(number: u64) -> [usize; 3] {
    // In fixed point, each group in turn is the ten bits before the point.
    const POINT: u32 = 54;
    let mut scaled = number * (1u64 << POINT).div_ceil(1_000_000);
    std::array::from_fn(|_| {
        let group = scaled >> POINT;
        scaled = scaled % (1 << POINT) * 1000;
        group as usize
    })
}

/// The two hex digits of each byte, with letters that start at `a`.
#[inline(always)]
fn hex_text(bytes: [u8; 8], a: u8) -> [u8; 16] {
    let bytes: u64x2 = [u64::from_ne_bytes(bytes), 0].into();
    let nibbles: i8x16 = cast(u8x16::unpack_low(cast(bytes >> 4), cast(bytes)) & u8x16::splat(15));
    let letters = nibbles.cmp_gt(i8x16::splat(9)) & i8x16::splat((a - b'9' - 1) as i8);
    cast(nibbles + letters + i8x16::splat(b'0' as i8))
}

/// A place that takes bytes.
pub trait Put {
    /// Stores `bytes`, of which the first `count` are kept.
    fn put<const N: usize>(&mut self, bytes: &[u8; N], count: usize);

    /// Calls `write` out of line, which leaves the caller's registers to its usual work.
    fn apart(&mut self, write: impl FnOnce(&mut Pen<'_>));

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

    /// The last `count` of a number's eight digits.
    #[inline(always)]
    fn padded(&mut self, number: u64, count: usize) {
        self.put(&(eight_digits([number as u32, 0])[0] >> (64 - 8 * count)).to_le_bytes(), count);
    }

    /// Eight digits less their leading zeros.
    #[inline(always)]
    fn trimmed(&mut self, digits: u64) {
        let zeros = ((digits ^ ZEROS) | 1 << 56).trailing_zeros() & !7;
        self.put(&(digits >> zeros).to_le_bytes(), 8 - zeros as usize / 8);
    }

    /// Exactly nine digits.
    #[inline(always)]
    fn nine(&mut self, number: u32) {
        thousands(number.into()).into_iter().for_each(|group| self.three(group));
    }

    /// Exactly three digits.
    #[inline(always)]
    fn three(&mut self, number: usize) {
        self.put(&DIGITS.padded[number], 3);
    }

    /// Up to three bytes, of which the fourth has the count.
    #[inline(always)]
    fn counted(&mut self, text: &[u8; 4]) {
        self.put(text, text[3].into());
    }

    /// A number that is most likely below 1,000.
    #[inline(always)]
    fn small(&mut self, number: u64) {
        if number < 1000 { self.counted(&DIGITS.counted[number as usize]) } else { self.unsigned(number) }
    }

    #[inline(always)]
    fn unsigned(&mut self, number: u64) {
        if number < 1_000_000 {
            let three = |half: u32| u64::from(u32::from_le_bytes(DIGITS.padded[half as usize]));
            let digits = three(number as u32 / 1000) | three(number as u32 % 1000) << 24;
            // The sixth digit keeps its high bits, so that zero has a digit too.
            let zeros = (digits ^ ZEROS >> 24).trailing_zeros() & 56;
            return self.put(&(digits >> zeros).to_le_bytes(), 6 - zeros as usize / 8);
        }
        if number < 1_000_000_000 {
            let [_, middle, low] = thousands(number);
            self.counted(&DIGITS.counted[number as usize / 1_000_000]);
            self.three(middle);
            return self.three(low);
        }
        self.apart(move |place| {
            let [high, low] = eight_digits([number / E8 % E8, number % E8].map(|half| half as u32));
            if number < E8 * E8 {
                place.trimmed(high);
            } else {
                place.trimmed(eight_digits([(number / (E8 * E8)) as u32, 0])[0]);
                place.text(&high.to_le_bytes());
            }
            place.text(&low.to_le_bytes());
        });
    }

    #[inline(always)]
    fn signed(&mut self, number: i64) {
        self.put(b"-", usize::from(number < 0));
        self.unsigned(number.unsigned_abs());
    }

    /// In capitals, with no leading zeros.
    #[inline(always)]
    fn hex(&mut self, number: u64) {
        let zeros = (number | 1).leading_zeros() & !3;
        self.put(&hex_text((number << zeros).to_be_bytes(), b'A'), 16 - zeros as usize / 4);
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
        self.counted(&BYTES[usize::from(byte)]);
    }

    /// The first `count` bytes in small hex digits, each after a space if `spaced`.
    #[inline(always)]
    fn hex_word(&mut self, bytes: &[u8; 8], count: usize, spaced: bool) {
        let digits = hex_text(*bytes, b'a');
        if spaced {
            let text: [u8; 24] = std::array::from_fn(|at| if at % 3 == 0 { b' ' } else { digits[at - at / 3 - 1] });
            self.put(&text, 3 * count);
        } else {
            self.put(&digits, 2 * count);
        }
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
        let (seconds, rest) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
        let [millis, micros, nanos] = thousands(rest);
        if seconds > 0 {
            self.small(seconds);
            self.three(millis);
            self.three(micros);
        } else {
            self.unsigned(rest / 1000);
        }
        self.text(&(u32::from_le_bytes(DIGITS.padded[nanos]) << 8 | u32::from(b'.')).to_le_bytes());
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

    #[inline(always)]
    fn apart(&mut self, write: impl FnOnce(&mut Pen<'_>)) {
        self.with_pen(write);
    }
}

impl Pen<'_> {
    pub const ROOM: usize = 4096;
    const BYTES: usize = Self::ROOM + 2 * Literal::SHORT;

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        debug_assert!(len < Self::ROOM);
        self.len = len % Self::ROOM;
    }

    /// The next bytes, to be written in any order; the first `count` are kept.
    #[inline(always)]
    pub fn claim(&mut self, count: usize) -> &mut [u8] {
        let start = self.len;
        self.truncate(start + count);
        &mut self.room[start..][..2 * Literal::SHORT]
    }
}

impl Put for Pen<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.claim(count)[..N].copy_from_slice(bytes);
    }

    #[inline(always)]
    fn apart(&mut self, write: impl FnOnce(&mut Pen<'_>)) {
        #[cold]
        #[inline(never)]
        fn call(mut pen: Pen<'_>, write: impl FnOnce(&mut Pen<'_>)) -> usize {
            // This changes no length, and shows the compiler its bound again.
            pen.truncate(pen.len);
            write(&mut pen);
            pen.len
        }
        let len = call(Pen { room: self.room, len: self.len }, write);
        self.truncate(len);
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

    /// Lets `write` add fewer than [`Pen::ROOM`] bytes, with one check for room.
    #[inline(always)]
    pub fn with_pen<T>(&mut self, write: impl FnOnce(&mut Pen<'_>) -> T) -> T {
        // The mask changes no length, and shows that the sum cannot wrap.
        let start = self.len & isize::MAX as usize;
        while self.bytes.len() < start + Pen::BYTES {
            self.grow(0);
        }
        let mut pen = Pen { room: self.bytes[start..start + Pen::BYTES].first_chunk_mut().expect("just made"), len: 0 };
        let result = write(&mut pen);
        self.len = start + pen.len;
        result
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

    #[inline]
    pub fn hex_bytes(&mut self, bytes: &[u8], spaced: bool) {
        let ((words, rest), mut last) = (bytes.as_chunks(), [0; 8]);
        words.iter().for_each(|word| self.hex_word(word, 8, spaced));
        last[..rest.len()].copy_from_slice(rest);
        self.hex_word(&last, rest.len(), spaced);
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
            let bytes = &n.to_be_bytes().repeat(3)[..n as usize % 25];
            assert_eq!(
                written(|out| out.hex_bytes(bytes, true)),
                bytes.iter().map(|b| format!(" {b:02x}")).collect::<String>()
            );
        }
    }
}
