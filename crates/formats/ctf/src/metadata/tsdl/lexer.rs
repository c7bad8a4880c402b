//! TSDL's tokens, and a cursor over them. Combinators are slower on a kernel trace's large metadata.

use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;

const MEANINGLESS: &str = "this character has no meaning in TSDL";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(&'a str),
    /// What stands between the quotes, with its escapes.
    Quoted(&'a str),
    Mark(&'a str),
    /// Text that is no token; the parser says so when it gets there.
    Bad(&'static str),
    End,
}

/// A cursor that stays at the end or at a bad token.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    text: &'a str,
    next: Token<'a>,
    /// The extent of `next`.
    start: usize,
    end: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, ledger: &mut Ledger) -> Self {
        if let Some(at) = memchr::memchr(0, text.as_bytes()) {
            ledger.quirk(at, "the metadata holds a NUL character");
        }
        let mut tokens = Self { text, next: Token::End, start: 0, end: 0 };
        tokens.advance();
        tokens
    }

    pub fn peek_at(&self, ahead: usize) -> Token<'a> {
        let mut further = *self;
        for _ in 0..ahead {
            further.advance();
        }
        further.next
    }

    pub fn peek(&self) -> Token<'a> {
        self.next
    }

    /// The offset of the next token.
    pub fn at(&self) -> usize {
        self.start
    }

    pub fn advance(&mut self) {
        self.start = self.end + blank(&self.text.as_bytes()[self.end..]);
        let (next, len) = token(&self.text[self.start..]);
        self.next = next;
        self.end = self.start + len;
    }

    /// The text of the block that is next, if it has no inner block, comment or string.
    pub fn flat_block(&self) -> Option<&'a str> {
        let inside = self.text[self.start..].strip_prefix('{')?.as_bytes();
        let len = inside.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"' | b'\''))?;
        (inside[len] == b'}').then(|| &self.text[self.start..][..len + 2])
    }

    /// Passes over what [`Tokens::flat_block`] gave.
    pub fn skip(&mut self, block: &str) {
        self.end = self.start + block.len();
        self.advance();
    }

    /// Whether at most one token is left, as when a file was cut.
    pub fn is_near_end(&self) -> bool {
        match self.peek_at(1) {
            Token::Bad(cause) => cause.ends_with("never ends"),
            second => second == Token::End,
        }
    }

    /// Whether the tokens from here on hold this sequence anywhere.
    pub fn contains(self, sequence: &[Token<'_>]) -> bool {
        self.after(sequence).is_some()
    }

    /// The tokens that follow the first place where this sequence stands.
    pub fn after(mut self, sequence: &[Token<'_>]) -> Option<Self> {
        while !sequence.iter().enumerate().all(|(ahead, token)| self.peek_at(ahead) == *token) {
            if matches!(self.next, Token::End | Token::Bad(_)) {
                return None;
            }
            self.advance();
        }
        for _ in sequence {
            self.advance();
        }
        Some(self)
    }

    /// Takes the next token if it is this mark or word.
    #[inline]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = matches!(self.peek(), Token::Mark(next) | Token::Word(next) if next == text);
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.peek() else { return None };
        self.advance();
        Some(word)
    }

    pub fn expected(&self, what: &str) -> Flaw {
        let cause = match self.peek() {
            Token::Bad(cause) => cause.into(),
            Token::End => format!("expected {what}, but the metadata ends"),
            Token::Quoted(_) => format!("expected {what}, found a string"),
            Token::Word(text) | Token::Number(text) | Token::Mark(text) => {
                format!("expected {what}, found `{text:.60}`")
            }
        };
        Flaw::new(self.at(), cause)
    }

    /// Whatever `inner` takes, in any number of parentheses.
    pub fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let mut depth = 0;
        while self.eat("(") {
            depth += 1;
        }
        let value = inner(self)?;
        for _ in 0..depth {
            self.expect(")")?;
        }
        Ok(value)
    }

    /// The next token that is no opening parenthesis, and those after it.
    pub fn inside_parentheses(mut self) -> Self {
        while self.eat("(") {}
        self
    }

    /// An integer or character constant, with any signs and parentheses.
    pub fn integer(&mut self) -> Parsed<i128> {
        let mut sign = 1;
        let mut depth = 0;
        loop {
            match self.peek() {
                Token::Mark("-") => sign = -sign,
                Token::Mark("+") => {}
                Token::Mark("(") => depth += 1,
                _ => break,
            }
            self.advance();
        }
        let size = self.constant()?;
        for _ in 0..depth {
            self.expect(")")?;
        }
        Ok(sign * i128::from(size))
    }

    fn constant(&mut self) -> Parsed<u64> {
        if let Token::Quoted(text) = self.peek()
            && self.text[..self.end].ends_with('\'')
        {
            let bytes = unescape_bytes(text);
            let value = match (&bytes[..], &String::from_utf8_lossy(&bytes).chars().collect::<Vec<_>>()[..]) {
                (&[byte], _) => byte.into(),
                (_, &[character]) => character.into(),
                _ => return Err(Flaw::new(self.at(), "a character constant must hold one character")),
            };
            self.advance();
            return Ok(value);
        }
        let Token::Number(text) = self.peek() else { return Err(self.expected("an integer")) };
        let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
        let parsed = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
            [b'0', ..] => u64::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        let size = parsed
            .map_err(|_| Flaw::new(self.at(), format_args!("`{text:.60}` is not an integer of at most 64 bits")))?;
        self.advance();
        Ok(size)
    }

    /// Words joined by `.` or `->`.
    pub fn path(&mut self) -> Parsed<Vec<&'a str>> {
        let mut path = Vec::new();
        loop {
            path.push(self.word().ok_or_else(|| self.expected("a name"))?);
            if !self.eat(".") && !self.eat("->") {
                return Ok(path);
            }
        }
    }
}

/// The text that a quoted token or a word stands for, up to any NUL.
pub fn unescape(token: &str) -> String {
    if memchr::memchr2(b'\\', 0, token.as_bytes()).is_none() {
        return token.into();
    }
    let bytes = unescape_bytes(token);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

fn unescape_bytes(token: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = token;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let length = put_escape(escape, &mut bytes);
        rest = &escape[length..];
    }
    bytes.extend_from_slice(rest.as_bytes());
    bytes
}

/// Appends what the text after a backslash stands for, and gives the length that it took.
fn put_escape(escape: &str, out: &mut Vec<u8>) -> usize {
    if let Some((character, length)) = universal_character(escape) {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        return length;
    }
    let (radix, start) = if escape.starts_with(['x', 'X']) { (16, 1) } else { (8, 0) };
    // As many digits as still make a byte, up to three.
    for end in (start + 1..=start + 3).rev() {
        if let Some(byte) = escape.get(start..end).and_then(|text| u8::try_from(digits(text, radix)?).ok()) {
            out.push(byte);
            return end;
        }
    }
    out.push(match escape.bytes().next() {
        Some(b'a') => 0x07,
        Some(b'b') => 0x08,
        Some(b'f') => 0x0C,
        Some(b'n') => b'\n',
        Some(b'r') => b'\r',
        Some(b't') => b'\t',
        Some(b'v') => 0x0B,
        Some(b'\\') => b'\\',
        // Any other character, such as a quote or `?`, stands for itself.
        _ => return 0,
    });
    1
}

/// The character that `uXXXX` or `UXXXXXXXX` at the start of `escape` names, and the length of that name.
fn universal_character(escape: &str) -> Option<(char, usize)> {
    let length = match escape.bytes().next()? {
        b'u' => 5,
        b'U' => 9,
        _ => return None,
    };
    let code = digits(escape.get(1..length)?, 16)?;
    Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length))
}

/// The value of at most eight digits, with no sign.
fn digits(text: &str, radix: u32) -> Option<u32> {
    text.chars().try_fold(0, |value, digit| Some(value * radix + digit.to_digit(radix)?))
}

/// The length of the word that `text` starts with. Letters beyond ASCII may be written as they are, or by name.
#[inline]
fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut end = 0;
    loop {
        end += bytes[end..].iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        let letter = match bytes.get(end) {
            Some(b'\\') => universal_character(&text[end + 1..]).map(|(_, length)| 1 + length),
            Some(0x80..) => text[end..].chars().next().filter(|c| c.is_alphanumeric()).map(char::len_utf8),
            _ => None,
        };
        match letter {
            Some(length) => end += length,
            None => return end,
        }
    }
}

/// The length of the spaces and comments that `text` starts with.
fn blank(text: &[u8]) -> usize {
    let mut rest = text;
    loop {
        rest = match rest {
            [b' ' | b'\t'..=b'\r' | 0, after @ ..] => after,
            // Editors leave DOS's end-of-file character, no-break spaces and stray byte-order marks.
            [0x1A, after @ ..] | [0xC2, 0xA0, after @ ..] | [0xEF, 0xBB, 0xBF, after @ ..] => after,
            [b'/', b'/', after @ ..] => &after[memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len())..],
            [b'/', b'*', after @ ..] => match memchr::memmem::find(after, b"*/") {
                Some(end) => &after[end + 2..],
                None => break,
            },
            _ => break,
        };
    }
    text.len() - rest.len()
}

/// The token that `text` starts with, and its length.
fn token(text: &str) -> (Token<'_>, usize) {
    let bytes = text.as_bytes();
    let word = || word_length(text);
    let take = |len: usize, kind: fn(_) -> _| (kind(&text[..len]), len);
    match bytes {
        [] => (Token::End, 0),
        [b'0'..=b'9', ..] => take(word(), Token::Number),
        // A wide string or character means the same as a narrow one.
        [b'L', b'"' | b'\'', ..] => match token(&text[1..]) {
            (quoted @ Token::Quoted(_), length) => (quoted, length + 1),
            bad => bad,
        },
        [b'\\' | 0x80.., ..] if word() > 0 => take(word(), Token::Word),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => take(word(), Token::Word),
        [b'.', b'.', b'.', ..] => take(3, Token::Mark),
        [b':', b'=', ..] | [b'-', b'>', ..] => take(2, Token::Mark),
        [b'{' | b'}' | b'[' | b']' | b'('..=b'.' | b':'..=b'>', ..] => take(1, Token::Mark),
        &[quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while let Some(&byte) = bytes.get(end) {
                if byte == quote {
                    return (Token::Quoted(&text[1..end]), end + 1);
                }
                end += 1 + usize::from(byte == b'\\');
            }
            (Token::Bad(if quote == b'"' { "this string never ends" } else { MEANINGLESS }), 0)
        }
        [b'/', b'*', ..] => (Token::Bad("this comment never ends"), 0),
        _ => (Token::Bad(MEANINGLESS), 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str) -> Tokens<'_> {
        Tokens::new(text, &mut Ledger::default())
    }

    #[test]
    fn escapes_follow_c() {
        assert_eq!(unescape(r#"a\"\\\n\x41\x0231\101\43\0gone"#), "a\"\\\nA#1A#");
        assert_eq!(unescape(r"\'\?\a\b\f\r\t\v"), "'?\x07\x08\x0c\r\t\x0b");
        assert_eq!(unescape(r"\u00e9\U0001F600\u20ACa\xc3\xa9\303\251"), "é😀€aéé");
        assert_eq!(unescape(r"\\u00e9\ud800\u00é\+1\x+1"), "\\u00e9\u{fffd}u00é+1x+1");
    }

    #[test]
    fn constants_have_their_values() {
        let constants = [
            ("0", 0),
            ("017", 15),
            ("0XfFuLL", 255),
            ("18446744073709551615U", u64::MAX.into()),
            ("-( +12 )", -12),
            ("(-(-3))", 3),
            ("'a'", 97),
            (r"'\0'", 0),
            (r"'\xff'", 255),
            (r"L'\u20ac'", 0x20AC),
        ];
        for (text, value) in constants {
            assert_eq!(tokens(text).integer().ok(), Some(value), "{text}");
        }
        for text in ["08", "0x", "18446744073709551616", "(1", "'ab'", "\"a\"", "1x"] {
            assert!(tokens(text).integer().is_err(), "{text}");
        }
    }

    #[test]
    fn text_is_cut_into_tokens() {
        use Token::*;
        let text = tokens("a_1/* ; */:= // \"\n L\"x\\\"\" 1...2 gr\\u00f6ße->L /* open");
        let expected = [
            Word("a_1"),
            Mark(":="),
            Quoted("x\\\""),
            Number("1"),
            Mark("..."),
            Number("2"),
            Word("gr\\u00f6ße"),
            Mark("->"),
            Word("L"),
            Bad("this comment never ends"),
        ];
        assert_eq!(std::array::from_fn(|ahead| text.peek_at(ahead)), expected);
    }
}
