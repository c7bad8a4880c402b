//! Strings between quotes, searched for special bytes sixteen at a time.

use tracemill_core::cpu::prefetch_after;
use wide::{CmpEq, CmpLt, i8x16};

use super::out::{Literal, Out, Pen, Put};

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// babeltrace2's: C escapes, and bytes past ASCII as they are.
    C,
    /// The same, but the control characters past ASCII are escaped too.
    Terminal,
    /// Bytes that are not UTF-8 become U+FFFD.
    Json,
    /// JSON in a cell of CSV, which has each quotation mark twice.
    JsonInCell,
}

/// How many bytes at the start of `chunk` no quoting escapes.
#[inline(always)]
fn plain_count(chunk: &[u8; 16]) -> usize {
    let bytes = i8x16::new(chunk.map(|byte| byte as i8));
    let is = |byte: u8| bytes.cmp_eq(i8x16::splat(byte as i8));
    // Plus one and as signed numbers, DEL and the bytes past ASCII are small, like the control characters.
    let special = (bytes + i8x16::splat(1)).cmp_lt(i8x16::splat(0x21)) | is(b'"') | is(b'\\') | is(b'\'') | is(b'?');
    (special.move_mask() | 1 << 16).trailing_zeros() as usize
}

impl Pen<'_> {
    /// Does what [`Out::escaped`] does if the text is short and has nothing to escape, and says whether it did.
    #[inline(always)]
    pub fn plain_text(&mut self, tail: &[u8], len: usize, padded: bool) -> bool {
        let (Some(window), start) = (tail.first_chunk::<{ Literal::SHORT }>(), self.len()) else { return false };
        let mut left = len;
        prefetch_after(window);
        for chunk in window.as_chunks().0 {
            let plain = plain_count(chunk);
            self.put(chunk, plain.min(left));
            if plain >= left || (padded && chunk.get(plain) == Some(&0)) {
                return true;
            } else if plain < 16 {
                break;
            }
            left -= 16;
        }
        self.truncate(start);
        false
    }
}

impl Out {
    /// Writes the first `len` bytes of `tail`, escaped. If `padded`, a NUL ends them.
    #[inline(always)]
    pub fn escaped(&mut self, tail: &[u8], len: usize, padded: bool, quoting: Quoting) {
        let mut at = 0;
        while at < len {
            let chunk = tail[at..].first_chunk::<16>().copied().unwrap_or_else(|| last_chunk(&tail[at..]));
            let plain = plain_count(&chunk).min(len - at);
            self.put(&chunk, plain);
            at += plain;
            if plain < 16 && at < len {
                if padded && tail[at] == 0 {
                    return;
                }
                at += self.special(&tail[at..len], quoting);
            }
        }
    }

    pub fn json_string(&mut self, text: &[u8]) {
        self.byte(b'"');
        self.escaped(text, text.len(), false, Quoting::Json);
        self.byte(b'"');
    }

    /// Writes the character that starts `rest`, and gives its length.
    #[inline(never)]
    fn special(&mut self, rest: &[u8], quoting: Quoting) -> usize {
        let (byte, is_json) = (rest[0], matches!(quoting, Quoting::Json | Quoting::JsonInCell));
        let (raw, escapes): (&[u8], &[u8]) = if is_json {
            (b"\"\\\n\r\t", b"\"\\nrt")
        } else {
            (b"\"\\'?\0\x07\x08\x1b\x0c\n\r\t\x0b", b"\"\\'?0abefnrtv")
        };
        if let Some(index) = raw.iter().position(|&known| known == byte) {
            self.text(&[b'\\', escapes[index]]);
            self.put(b"\"", usize::from(byte == b'"' && quoting == Quoting::JsonInCell));
            return 1;
        }
        if byte >= 0x80 && quoting == Quoting::C {
            self.byte(byte);
            return 1;
        }
        let decoded = rest[..rest.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        let bytes = &rest[..decoded.map_or(1, char::len_utf8)];
        match decoded {
            Some(c) if !c.is_control() => self.bytes(bytes),
            Some(c) if is_json => {
                self.text(b"\\u00");
                self.hex_bytes(&[c as u8], false);
            }
            None if is_json => self.bytes("\u{fffd}".as_bytes()),
            _ => bytes.iter().for_each(|&byte| {
                self.text(b"\\x");
                self.hex_bytes(&[byte], false);
            }),
        }
        bytes.len()
    }
}

#[inline(never)]
fn last_chunk(rest: &[u8]) -> [u8; 16] {
    let mut chunk = [0; 16];
    chunk[..rest.len()].copy_from_slice(rest);
    chunk
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_quoting_escapes_its_own() {
        let text = b"a long enough start: \"?'\\\n\x1b\x01\x7f \xc3\xa9 \xc2\x9b \xff\0rest";
        let escaped = |quoting| {
            let mut out = Out::default();
            out.escaped(text, text.len(), true, quoting);
            String::from_utf8_lossy(&out.as_bytes()[21..]).into_owned()
        };
        assert_eq!(escaped(Quoting::C), "\\\"\\?\\'\\\\\\n\\e\\x01\\x7f é \u{9b} \u{fffd}");
        assert_eq!(escaped(Quoting::Terminal), r#"\"\?\'\\\n\e\x01\x7f é \xc2\x9b \xff"#);
        assert_eq!(escaped(Quoting::Json), "\\\"?'\\\\\\n\\u001b\\u0001\\u007f é \\u009b \u{fffd}");
        assert_eq!(escaped(Quoting::JsonInCell), escaped(Quoting::Json).replace('"', "\"\""));
    }
}
