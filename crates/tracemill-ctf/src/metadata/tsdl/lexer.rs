//! TSDL's tokens, and a cursor over them. Combinators are slower on a kernel trace's large metadata.

use crate::metadata::{Flaw, Ledger, Parsed};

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
        (0..ahead).for_each(|_| further.advance());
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
        (self.next, self.end) = (next, self.start + len);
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
    pub fn contains(mut self, sequence: &[Token<'_>]) -> bool {
        while !sequence.iter().enumerate().all(|(ahead, token)| self.peek_at(ahead) == *token) {
            if matches!(self.next, Token::End | Token::Bad(_)) {
                return false;
            }
            self.advance();
        }
        true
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

    /// An integer constant, with any sign.
    pub fn integer(&mut self) -> Parsed<i128> {
        let negative = self.eat("-");
        if !negative {
            self.eat("+");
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
        Ok(if negative { -i128::from(size) } else { size.into() })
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

/// The text that a quoted token stands for, up to any NUL.
pub fn unescape(quoted: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), quoted);
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let (radix, digits) = escape.strip_prefix(['x', 'X']).map_or((8, escape), |digits| (16, digits));
        // As many digits as still make a byte, up to three.
        let code = (1..=3).rev().find_map(|count| Some((u8::from_str_radix(digits.get(..count)?, radix).ok()?, count)));
        rest = match (code, "abfnrtv".find(escape.chars().next().unwrap_or(' '))) {
            (Some((byte, count)), _) => (bytes.push(byte), &digits[count..]).1,
            (_, Some(index)) => (bytes.push(b"\x07\x08\x0c\n\r\t\x0b"[index]), &escape[1..]).1,
            _ if escape.starts_with('\\') => (bytes.push(b'\\'), &escape[1..]).1,
            _ => escape,
        };
    }
    bytes.extend_from_slice(rest.as_bytes());
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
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
    let word = || bytes.iter().position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').unwrap_or(bytes.len());
    let take = |len: usize, kind: fn(_) -> _| (kind(&text[..len]), len);
    match bytes {
        [] => (Token::End, 0),
        [b'0'..=b'9', ..] => take(word(), Token::Number),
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
    #[test]
    fn escapes_follow_c() {
        assert_eq!(super::unescape(r#"a\"\\\n\x41\x0231\101\43\0gone"#), "a\"\\\nA#1A#");
    }
}
