//! The `key = value;` and `key := type;` entries between a block's braces.

use tracemill_core::ByteOrder;

use super::Parser;
use super::lexer::{Token, Tokens, unescape};
use crate::metadata::model::{Field, MAX_ALIGN, Shape};
use crate::metadata::{Flaw, Parsed, parse_uuid};

#[derive(Clone)]
pub enum Value {
    Int(i128),
    Quoted(String),
    /// A bare word, or several joined by dots.
    Name(String),
    Type(Field),
}

pub struct Attribute {
    pub key: String,
    pub at: usize,
    pub value: Value,
}

pub struct Attributes {
    pub at: usize,
    pub entries: Vec<Attribute>,
}

impl Parser<'_, '_> {
    /// Parses `{ … }`, in a scope of its own.
    pub(super) fn attributes(&mut self) -> Parsed<Attributes> {
        let mut block = Attributes { at: self.tokens.at(), entries: Vec::new() };
        self.enter()?;
        while !self.tokens.eat("}") {
            if self.tokens.eat(";") {
                continue;
            }
            if !self.is_attribute() {
                self.declaration()?;
                continue;
            }
            let at = self.tokens.at();
            let key = self.tokens.path()?.join(".");
            if self.early && self.tokens.peek() == Token::Mark("{") {
                let inner = self.attributes()?.entries.into_iter();
                block.entries.extend(inner.map(|entry| Attribute { key: format!("{key}.{}", entry.key), ..entry }));
                continue;
            }
            let value = if self.tokens.eat(":=") {
                Value::Type(self.type_specifier(false)?)
            } else {
                self.tokens.expect("=")?;
                let takes_type = self.early && (key == "fields" || key.contains("_type"));
                if takes_type { Value::Type(self.type_specifier(false)?) } else { self.value()? }
            };
            self.tokens.expect(";")?;
            block.entries.push(Attribute { key, at, value });
        }
        self.leave();
        Ok(block)
    }

    /// Takes an attribute out of a block; if it is repeated, the last one counts.
    pub(super) fn take(&mut self, block: &mut Attributes, key: &str) -> Option<Attribute> {
        let mut found = block.entries.extract_if(.., |entry| entry.key == key);
        let first = found.next()?;
        let Some(last) = found.last() else { return Some(first) };
        self.ledger.quirk(last.at, format_args!("`{key}` is given twice; the last one counts"));
        Some(last)
    }

    /// Takes and converts an attribute that may be missing.
    pub(super) fn get<T>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        read: impl FnOnce(&Attribute) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.take(block, key).as_ref().map(read).transpose()
    }

    pub(super) fn need<T>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        read: impl FnOnce(&Attribute) -> Parsed<T>,
    ) -> Parsed<T> {
        self.get(block, key, read)?.ok_or_else(|| Flaw::new(block.at, format_args!("this block needs `{key}`")))
    }

    /// Takes and converts an attribute that must be a bare word; quotes around it are a quirk.
    pub(super) fn keyword<T: Copy>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        words: &[(&str, T)],
    ) -> Parsed<Option<T>> {
        let Some(attribute) = self.take(block, key) else { return Ok(None) };
        if matches!(attribute.value, Value::Quoted(_)) {
            self.ledger.quirk(attribute.at, format_args!("the value of `{key}` should not be in quotes"));
        }
        let text = if let Value::Int(number) = attribute.value { number.to_string() } else { attribute.text()? };
        let found =
            words.iter().find(|(spellings, _)| spellings.split(' ').any(|word| word.eq_ignore_ascii_case(&text)));
        let firsts = || words.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect::<Vec<_>>();
        found.map(|(_, value)| Some(*value)).ok_or_else(|| attribute.wrong(&format!("one of {}", firsts().join(", "))))
    }

    pub(super) fn flag(&mut self, block: &mut Attributes, key: &str) -> Parsed<bool> {
        Ok(self.keyword(block, key, &[("true 1", true), ("false 0", false)])?.unwrap_or(false))
    }

    /// `None` stands for the trace's own order.
    pub(super) fn byte_order(&mut self, block: &mut Attributes) -> Parsed<Option<ByteOrder>> {
        let orders = [("le", Some(ByteOrder::Little)), ("be network", Some(ByteOrder::Big)), ("native", None)];
        Ok(self.keyword(block, "byte_order", &orders)?.flatten())
    }

    /// Whether an attribute is next, and not the declaration of a type.
    fn is_attribute(&self) -> bool {
        matches!(self.tokens.peek_at(1), Token::Mark("=" | ":=" | "." | "->")) || !self.is_declaration()
    }

    fn value(&mut self) -> Parsed<Value> {
        match self.tokens.inside_parentheses().peek() {
            Token::Quoted(text) => self.tokens.parenthesized(|tokens| {
                tokens.advance();
                Ok(Value::Quoted(unescape(text)))
            }),
            Token::Word(_) => Ok(Value::Name(unescape(&self.tokens.parenthesized(Tokens::path)?.join(".")))),
            Token::Number(_) | Token::Mark("-" | "+") => Ok(Value::Int(self.tokens.integer()?)),
            _ => Err(self.tokens.expected("a value")),
        }
    }
}

impl Attribute {
    pub fn wrong(&self, wanted: &str) -> Flaw {
        Flaw::new(self.at, format_args!("`{}` must be {wanted}", self.key))
    }

    pub fn signed(&self) -> Parsed<i128> {
        if let Value::Int(number) = self.value { Ok(number) } else { Err(self.wrong("an integer")) }
    }

    pub fn unsigned(&self) -> Parsed<u64> {
        self.signed()?.try_into().map_err(|_| self.wrong("zero or more"))
    }

    pub fn positive(&self) -> Parsed<u64> {
        Some(self.unsigned()?).filter(|&number| number > 0).ok_or_else(|| self.wrong("more than zero"))
    }

    pub fn alignment(&self) -> Parsed<u64> {
        let valid = |align: &u64| align.is_power_of_two() && *align <= MAX_ALIGN;
        Some(self.unsigned()?).filter(valid).ok_or_else(|| self.wrong("a power of two, at most 2^31"))
    }

    pub fn text(&self) -> Parsed<String> {
        match &self.value {
            Value::Quoted(text) | Value::Name(text) => Ok(text.clone()),
            _ => Err(self.wrong("a name or a string")),
        }
    }

    pub fn uuid(&self) -> Parsed<[u8; 16]> {
        parse_uuid(&self.text()?).ok_or_else(|| self.wrong("a UUID such as \"2a6422d0-6cee-11e0-8c08-cb07d7b3a564\""))
    }

    pub fn field(&self) -> Parsed<Field> {
        if let Value::Type(field) = &self.value {
            Ok(field.clone())
        } else {
            Err(self.wrong("a type, given with `:=`"))
        }
    }

    pub fn structure(&self) -> Parsed<Field> {
        Some(self.field()?)
            .filter(|field| matches!(field.shape, Shape::Struct(_)))
            .ok_or_else(|| self.wrong("a structure"))
    }

    pub fn integer_type(&self) -> Parsed<Field> {
        Some(self.field()?).filter(|field| field.int().is_some()).ok_or_else(|| self.wrong("an integer type"))
    }
}
