//! Text for people.

use std::borrow::Cow;
use std::fmt::Write;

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

/// A time in nanoseconds as `SECONDS.NANOSECONDS`, the form that `--begin` takes.
pub fn seconds(time: i128) -> String {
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

/// The text that a BLOB holds, if it is all UTF-8 with no control characters but white space, and perhaps NULs after.
pub fn text_in(blob: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(blob).ok()?.trim_end_matches('\0');
    // A small number with NULs after it looks like a letter.
    let is_number = text.len() <= 2 && blob.len() > text.len() + 1;
    let is_plain = text.chars().all(|letter| !letter.is_control() || "\t\r\n".contains(letter));
    (is_plain && !is_number && !text.is_empty()).then_some(text)
}

/// At most the first `most` bytes of `text`, and no part of a UTF-8 character without the rest.
pub fn prefix(text: &[u8], most: usize) -> &[u8] {
    if text.len() <= most {
        return text;
    }
    let starts_character = |&at: &usize| text[at] & 0xC0 != 0x80;
    &text[..(most.saturating_sub(3)..=most).rfind(starts_character).unwrap_or(most)]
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
    fn a_blob_is_text_only_if_all_of_it_is() {
        let blobs: [&[u8]; 6] = [b"query=3", b"ok\0", b"A\0\0\0", b"a\0b", b"\xff", b""];
        assert_eq!(blobs.map(text_in), [Some("query=3"), Some("ok"), None, None, None, None]);
    }

    #[test]
    fn numbers_read_well() {
        assert_eq!(counted(1_002_030, "byte"), "1,002,030 bytes");
        assert_eq!(seconds(-1), "-0.000000001");
    }

    #[test]
    fn a_prefix_ends_with_a_whole_character() {
        let text = "aé😀".as_bytes();
        assert_eq!([0, 1, 2, 3, 4, 5, 6, 7, 8].map(|most| prefix(text, most).len()), [0, 1, 1, 3, 3, 3, 3, 7, 7]);
        assert_eq!(prefix(&[0x80; 9], 5).len(), 5);
    }
}
