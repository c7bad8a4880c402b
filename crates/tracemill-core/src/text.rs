//! Text for people, and text written by people.

use std::borrow::Cow;
use std::fmt::Write;

use crate::Nanos;

/// `text` with its control characters spelled out, safe for a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control() {
            let _ = write!(safe, "\\x{:02x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 byte`, `2 bytes`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A time as `SECONDS.NANOSECONDS`, the form that `--begin` takes.
pub fn seconds(time: Nanos) -> String {
    let size = time.unsigned_abs();
    format!("{}{}.{:09}", if time < 0 { "-" } else { "" }, size / 1_000_000_000, size % 1_000_000_000)
}

/// Whether `bytes` could be part of a text file.
pub fn is_text(bytes: &[u8]) -> bool {
    let chunk = bytes.utf8_chunks().next();
    chunk.is_some_and(|chunk| {
        chunk.valid().len() + 3 >= bytes.len().max(4)
            && chunk.valid().chars().all(|c| !c.is_control() || "\t\r\n\x1b".contains(c))
    })
}

/// Reads a text file however an editor saved it: UTF-8 or UTF-16, with or without a byte-order mark, or Latin-1.
/// Also says whether it had a mark.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16_lossy(&units)
    };
    let narrow =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|&b| b as char).collect(), Into::into);
    match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => (narrow(rest), true),
        [0xFF, 0xFE, rest @ ..] => (wide(rest, u16::from_le_bytes), true),
        [0xFE, 0xFF, rest @ ..] => (wide(rest, u16::from_be_bytes), true),
        _ => (narrow(bytes), false),
    }
}

/// The line and column, both from 1, of a byte of `text`.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text.as_bytes()[..offset.min(text.len())];
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
    (memchr::memchr_iter(b'\n', before).count() + 1, before.len() - line_start + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\u{9b}é"), "a\\x1b[2J\\x9bé");
    }

    #[test]
    fn numbers_read_well() {
        assert_eq!(counted(1_002_030, "byte"), "1,002,030 bytes");
        assert_eq!(seconds(-1), "-0.000000001");
    }

    #[test]
    fn every_usual_encoding_decodes() {
        assert_eq!(decode(b"\xff\xfea\0\xe9\0"), ("aé".into(), true));
        assert_eq!(decode(b"a\xe9"), ("aé".into(), false));
    }
}
