//! The values of one chunk, in the encoding that suits them.
//!
//! A chunk starts with a dictionary, and keeps it for as long as its values mostly repeat. The first page for which that
//! fails closes it, and from there on integers are differences, texts are lengths and bytes, and floats are plain.

use std::borrow::Cow;

use arrow_schema::DataType;
use foldhash::HashMap;
use parquet::basic::{Encoding, Type as Physical};
use serde::{Deserialize, Serialize};
use tracemill_core::cpu::accelerated;

use super::encodings::{bits_for, deltas, hybrid};
use super::schema::physical;
use crate::output::tables::column::{Column, Form};
use crate::output::tables::dictionary::Dictionary;

/// The most that a dictionary holds.
const MAX_ENTRIES: usize = 16 << 10;
const MAX_TEXT_BYTES: usize = 256 << 10;
/// Beyond so many entries, it is given up unless each stands for several values.
const FREE_ENTRIES: usize = 256;
const VALUES_PER_ENTRY: usize = 4;
/// The longest text that is kept as a chunk's least or greatest.
const MAX_BOUND_BYTES: usize = 64;
/// So many equal numbers get their codes in one step.
const STRIDE: usize = 16;

pub struct Values {
    physical: Physical,
    is_text: bool,
    /// The bit to flip for a signed integer to compare as an unsigned one.
    sign: u64,
    numbers: Vec<u64>,
    number_codes: HashMap<u64, u16>,
    texts: Dictionary,
    /// How many of those entries the pages so far use. A page that failed may have left more.
    entries: usize,
    is_dictionary_open: bool,
    /// Of those that are not null.
    pub count: usize,
    /// Of integers, with their signs flipped.
    least: u64,
    greatest: u64,
}

/// Memory for one page's values.
#[derive(Default)]
pub struct Scratch {
    words: Vec<u64>,
    codes: Vec<u16>,
}

/// The least and the greatest of a chunk's values.
#[derive(Serialize, Deserialize)]
pub enum Bounds {
    Unknown,
    Integers { least: u64, greatest: u64 },
    Texts { least: Box<[u8]>, greatest: Box<[u8]> },
}

impl Values {
    pub fn new(ty: &DataType) -> Self {
        Self {
            physical: physical(ty),
            is_text: *ty == DataType::Utf8,
            sign: u64::from(ty.is_signed_integer()) << 63,
            numbers: Vec::new(),
            number_codes: HashMap::default(),
            texts: Dictionary::default(),
            entries: 0,
            is_dictionary_open: true,
            count: 0,
            least: u64::MAX,
            greatest: 0,
        }
    }

    /// Appends those of a column that are not null to a page, and says how.
    pub fn write(&mut self, column: &Column, scratch: &mut Scratch, page: &mut Vec<u8>) -> Encoding {
        let present = || column.nulls.between(column.len);
        let count: usize = present().map(|rows| rows.len()).sum();
        let Scratch { words, codes } = scratch;
        words.clear();
        codes.clear();
        let encoding = match column.form {
            _ if count == 0 => Encoding::PLAIN,
            Form::Words if column.nulls.is_empty() => self.write_numbers(&column.words, codes, page),
            Form::Words => {
                present().for_each(|rows| words.extend_from_slice(&column.words[rows]));
                self.write_numbers(words, codes, page)
            }
            Form::WideTimes => {
                let halves = present().flat_map(|rows| &column.words[2 * rows.start..2 * rows.end]);
                page.extend(halves.flat_map(|half| half.to_be_bytes()));
                Encoding::PLAIN
            }
            _ => self.write_texts(column, scratch, page),
        };
        self.count += count;
        encoding
    }

    /// Appends the dictionary's entries to a page, and gives their count.
    pub fn write_dictionary(&self, page: &mut Vec<u8>) -> usize {
        if self.physical == Physical::BYTE_ARRAY {
            for text in self.dictionary_texts() {
                page.extend((text.len() as u32).to_le_bytes());
                page.extend_from_slice(&text);
            }
        } else {
            self.write_plain(&self.numbers[..self.entries], page);
        }
        self.entries
    }

    /// Texts have bounds only if all are in the dictionary. Others are too many to compare, and mostly JSON.
    pub fn bounds(&self) -> Bounds {
        match self.physical {
            _ if self.count == 0 => Bounds::Unknown,
            Physical::INT32 | Physical::INT64 => {
                let used = self.numbers[..self.entries].iter().map(|number| number ^ self.sign);
                let least = used.clone().fold(self.least, u64::min) ^ self.sign;
                Bounds::Integers { least, greatest: used.fold(self.greatest, u64::max) ^ self.sign }
            }
            Physical::BYTE_ARRAY if self.is_dictionary_open => {
                match (self.dictionary_texts().min(), self.dictionary_texts().max()) {
                    (Some(least), Some(greatest)) if least.len().max(greatest.len()) <= MAX_BOUND_BYTES => {
                        Bounds::Texts { least: least.into(), greatest: greatest.into() }
                    }
                    _ => Bounds::Unknown,
                }
            }
            _ => Bounds::Unknown,
        }
    }

    /// About how much memory the dictionary takes.
    pub fn bytes(&self) -> usize {
        32 * self.numbers.len() + 48 * self.texts.texts().len() + self.texts.bytes
    }

    fn write_numbers(&mut self, numbers: &[u64], codes: &mut Vec<u16>, page: &mut Vec<u8>) -> Encoding {
        if self.physical == Physical::BOOLEAN {
            page.extend(
                numbers.chunks(8).map(|flags| flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag != 0))),
            );
            return Encoding::PLAIN;
        }
        self.is_dictionary_open = self.is_dictionary_open && self.code_numbers(numbers, codes).is_some();
        if self.is_dictionary_open {
            return self.write_codes(self.numbers.len(), codes, page);
        }
        match self.physical {
            Physical::INT32 => deltas::<true>(numbers, page),
            Physical::INT64 => deltas::<false>(numbers, page),
            _ => {
                self.write_plain(numbers, page);
                return Encoding::PLAIN;
            }
        }
        accelerated(
            #[inline(always)]
            |_| {
                // Vectors compare signed numbers only.
                let flip = self.sign ^ 1 << 63;
                let (mut least, mut greatest) = (i64::MAX, i64::MIN);
                for number in numbers {
                    least = least.min((number ^ flip) as i64);
                    greatest = greatest.max((number ^ flip) as i64);
                }
                self.least = self.least.min(least as u64 ^ 1 << 63);
                self.greatest = self.greatest.max(greatest as u64 ^ 1 << 63);
            },
        );
        Encoding::DELTA_BINARY_PACKED
    }

    fn write_plain(&self, numbers: &[u64], page: &mut Vec<u8>) {
        match self.physical {
            Physical::INT32 | Physical::FLOAT => {
                page.extend(numbers.iter().flat_map(|&number| (number as u32).to_le_bytes()));
            }
            _ => page.extend(numbers.iter().flat_map(|number| number.to_le_bytes())),
        }
    }

    /// `None` if the dictionary does not pay.
    fn code_numbers(&mut self, numbers: &[u64], codes: &mut Vec<u16>) -> Option<()> {
        let mut last = numbers[0];
        let mut code = self.number_code(last, 0)?;
        let mut rest = numbers;
        while !rest.is_empty() {
            let unchanged = |stride: &&[u64; STRIDE]| stride.iter().fold(0, |bits, number| bits | (number ^ last)) == 0;
            let same = STRIDE * rest.as_chunks().0.iter().take_while(unchanged).count();
            codes.resize(codes.len() + same, code);
            let mixed;
            (mixed, rest) = rest[same..].split_at(STRIDE.min(rest.len() - same));
            for &number in mixed {
                if number != last {
                    last = number;
                    code = self.number_code(number, codes.len())?;
                }
                codes.push(code);
            }
        }
        // A short page of times is within the free entries, and is still smaller as differences.
        (self.numbers.len() <= STRIDE.max((self.count + numbers.len()) / 2)).then_some(())
    }

    /// `coded` is how many of the page's values come before this one.
    #[inline]
    fn number_code(&mut self, number: u64, coded: usize) -> Option<u16> {
        let code = *self.number_codes.entry(number).or_insert_with(|| {
            self.numbers.push(number);
            (self.numbers.len() - 1) as u16
        });
        self.pays(code.into(), coded).then_some(code)
    }

    fn pays(&self, code: usize, coded: usize) -> bool {
        code < MAX_ENTRIES.min(FREE_ENTRIES + (self.count + coded) / VALUES_PER_ENTRY)
    }

    fn write_texts(&mut self, column: &Column, scratch: &mut Scratch, page: &mut Vec<u8>) -> Encoding {
        let Scratch { words: lengths, codes } = scratch;
        let present = || column.nulls.between(column.len);
        let text = |row: usize| match column.form {
            Form::Codes => &column.dictionary.texts()[column.words[row] as usize][..],
            _ => &column.bytes[column.ends[row] as usize..column.ends[row + 1] as usize],
        };
        if self.is_dictionary_open {
            let coded = match column.form {
                Form::Codes => self.translate_codes(column, codes),
                _ => self.code_texts(present().flatten().map(text), codes),
            };
            self.is_dictionary_open = coded.is_some();
        }
        if self.is_dictionary_open {
            return self.write_codes(self.texts.texts().len(), codes, page);
        }
        if column.form == Form::Bytes && (!self.is_text || column.bytes.is_ascii()) {
            for rows in present() {
                lengths.extend(column.ends[rows.start..=rows.end].windows(2).map(|ends| (ends[1] - ends[0]) as u64));
            }
            deltas::<true>(lengths, page);
            page.extend_from_slice(&column.bytes);
        } else {
            let texts: Vec<_> = present().flatten().map(|row| self.valid(text(row))).collect();
            lengths.extend(texts.iter().map(|text| text.len() as u64));
            deltas::<true>(lengths, page);
            texts.iter().for_each(|text| page.extend_from_slice(text));
        }
        Encoding::DELTA_LENGTH_BYTE_ARRAY
    }

    /// `None` if the dictionary does not pay.
    fn code_texts<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>, codes: &mut Vec<u16>) -> Option<()> {
        let mut last = None;
        let mut code = 0;
        for text in texts {
            if last != Some(text) {
                last = Some(text);
                code = self.text_code(text, codes.len())?;
            }
            codes.push(code);
        }
        Some(())
    }

    /// The same for a column that has codes of its own.
    fn translate_codes(&mut self, column: &Column, codes: &mut Vec<u16>) -> Option<()> {
        let own_codes = column.dictionary.texts().iter().map(|text| self.text_code(text, column.len));
        let own_codes: Vec<_> = own_codes.collect::<Option<_>>()?;
        for rows in column.nulls.between(column.len) {
            codes.extend(column.words[rows].iter().map(|&code| own_codes[code as usize]));
        }
        Some(())
    }

    fn text_code(&mut self, text: &[u8], coded: usize) -> Option<u16> {
        let code = (text.len() <= MAX_TEXT_BYTES).then(|| self.texts.code(text))?;
        (self.pays(code, coded) && self.texts.bytes <= MAX_TEXT_BYTES).then_some(code as u16)
    }

    fn write_codes(&mut self, entries: usize, codes: &[u16], page: &mut Vec<u8>) -> Encoding {
        self.entries = entries;
        let bits = bits_for(entries as u64 - 1).max(1);
        page.push(bits as u8);
        hybrid(codes, bits, page);
        Encoding::RLE_DICTIONARY
    }

    fn dictionary_texts(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.texts.texts()[..self.entries].iter().map(|text| self.valid(text))
    }

    /// A string of Parquet is UTF-8.
    fn valid<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        match self.is_text.then(|| String::from_utf8_lossy(text)) {
            Some(Cow::Owned(mended)) => mended.into_bytes().into(),
            _ => text.into(),
        }
    }
}
