//! The `key = value;` and `key := type;` entries between a block's braces.

use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::model::{Field, MAX_ALIGN, Shape};
use crate::metadata::uuids::parse_uuid;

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
