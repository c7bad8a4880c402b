//! TSDL's tokens, and a cursor over them.

use winnow::ascii::multispace1;
use winnow::combinator::{alt, delimited, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take_till, take_until, take_while};

use crate::metadata::{Flaw, Ledger, Parsed};

type Lexed<T> = Result<T, EmptyError>;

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

pub struct Tokens<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, ledger: &mut Ledger) -> Self {
        if let Some(at) = text.find('\0') {
            ledger.quirk(at, "the metadata holds a NUL character");
        }
        let (mut rest, mut tokens) = (text, Vec::new());
        loop {
            let _ = blank(&mut rest);
            let (at, before) = (text.len() - rest.len(), rest);
            let found = token(&mut rest).unwrap_or_else(|_| match before.bytes().next() {
                None => Token::End,
                Some(b'"') => Token::Bad("this string never ends"),
                Some(_) if before.starts_with("/*") => Token::Bad("this comment never ends"),
                Some(_) => Token::Bad("this character has no meaning in TSDL"),
            });
            tokens.push((at, found));
            if matches!(found, Token::End | Token::Bad(_)) {
                return Self { tokens, next: 0 };
            }
        }
    }

    pub fn peek_at(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.next + ahead).min(self.tokens.len() - 1)].1
    }

    pub fn peek(&self) -> Token<'a> {
        self.peek_at(0)
    }

    /// The offset of the next token.
    pub fn at(&self) -> usize {
        self.tokens[self.next].0
    }

    pub fn advance(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    /// Whether at most one token is left, as when a file was cut.
    pub fn is_near_end(&self) -> bool {
        self.next + 2 >= self.tokens.len()
            && self.tokens.last().is_some_and(|(_, last)| match last {
                Token::Bad(cause) => cause.ends_with("never ends"),
                _ => true,
            })
    }

    /// Whether the tokens hold this sequence anywhere.
    pub fn contains(&self, sequence: &[Token<'_>]) -> bool {
        self.tokens.windows(sequence.len()).any(|window| window.iter().map(|(_, token)| token).eq(sequence))
    }

    /// Takes the next token if it is this mark or word.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = matches!(self.peek(), Token::Mark(next) | Token::Word(next) if next == text);
        if found {
            self.advance();
        }
        found
    }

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

fn blank(rest: &mut &str) -> Lexed<()> {
    let comment = alt((("/*", take_until(0.., "*/"), "*/").void(), ("//", take_till(0.., ['\n', '\r'])).void()));
    // Editors leave no-break spaces, stray byte-order marks and DOS's end-of-file character.
    let space = one_of(['\0', '\x0b', '\x0c', '\x1a', '\u{a0}', '\u{feff}']);
    repeat(0.., alt((multispace1.void(), space.void(), comment))).parse_next(rest)
}

fn token<'a>(rest: &mut &'a str) -> Lexed<Token<'a>> {
    let letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let quoted = |quote: char| {
        let character = alt((('\\', any).void(), none_of(['\\', quote]).void()));
        delimited(quote, repeat::<_, _, (), _, _>(0.., character).take(), quote).map(Token::Quoted)
    };
    alt((
        take_while(1.., letter).map(|text: &str| {
            if text.as_bytes()[0].is_ascii_digit() { Token::Number(text) } else { Token::Word(text) }
        }),
        alt((":=", "...", "->", one_of(|c| "{}[]()<>;,.:=+-*".contains(c)).take())).map(Token::Mark),
        quoted('"'),
        quoted('\''),
    ))
    .parse_next(rest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_follow_c() {
        assert_eq!(super::unescape(r#"a\"\\\n\x41\x0231\101\43\0gone"#), "a\"\\\nA#1A#");
    }
}
