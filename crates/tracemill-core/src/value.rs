//! A field's value, read lazily from its slots.

use std::fmt::{self, Debug, Display};

use num_bigint::{BigInt, Sign};

use crate::{Int, Member, Slots, Type};

/// The value of a field. A variant is its selected value, and a union is a structure of all its readings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A null, disabled or missing field.
    Null,
    /// A boolean.
    Bool(bool),
    /// An unsigned integer or a bit array.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// An integer of more than 64 bits.
    Wide(WideInt<'a>),
    /// A floating-point number.
    Float(f64),
    /// An enumeration or a bit map.
    Enum(Enumerated<'a>),
    /// Text: meant to be UTF-8, but a trace may hold any bytes.
    Text(&'a [u8]),
    /// Opaque bytes.
    Blob(&'a [u8]),
    /// An array's elements.
    Array(Items<'a>),
    /// A structure's members.
    Struct(Fields<'a>),
}

impl<'a> Value<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn read(ty: &'a Type, mut slots: Slots<'a>) -> Self {
        match ty {
            Type::Null => Self::Null,
            Type::Bool => Self::Bool(slots.take() != 0),
            Type::Int(int) if int.has_labels() => Self::Enum(Enumerated { int, slot: slots.take() }),
            Type::Int(int) if int.signed => Self::Signed(slots.take() as i64),
            Type::Int(_) => Self::Unsigned(slots.take()),
            Type::Wide(int) => Self::Wide(WideInt { bytes: slots.bytes(), signed: int.signed }),
            Type::Float(bits) => Self::Float(Type::float(*bits, slots.take())),
            Type::Text { padded, .. } => Self::Text(slots.text(*padded)),
            Type::Blob => Self::Blob(slots.bytes()),
            Type::Struct(members) => Self::Struct(Fields::new(members, slots)),
            Type::Array(array) => {
                let left = array.length.unwrap_or_else(|| slots.take()) as usize;
                Self::Array(Items { element: &array.element, left, slots })
            }
            Type::Variant(variant) => Self::read(&variant.choices[slots.take() as usize].ty, slots),
            Type::Optional(content) if slots.take() != 0 => Self::read(content, slots),
            Type::Optional(_) => Self::Null,
        }
    }

    /// The value of an integer, enumeration or boolean, if it fits.
    pub fn as_i128(&self) -> Option<i128> {
        match self {
            Self::Bool(flag) => Some((*flag).into()),
            Self::Unsigned(number) => Some((*number).into()),
            Self::Signed(number) => Some((*number).into()),
            Self::Wide(wide) => wide.big().try_into().ok(),
            Self::Enum(enumerated) => Some(enumerated.value()),
            _ => None,
        }
    }

    /// The value of an integer, enumeration or boolean, if it fits.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    /// The value of an integer, enumeration or boolean, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// The value of any number, rounded if need be.
    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Float(number) = self { Some(*number) } else { self.as_i128().map(|number| number as f64) }
    }

    /// The text, if this is text and is valid UTF-8.
    pub fn as_str(&self) -> Option<&'a str> {
        if let Self::Text(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }
}

/// A short form for people: text is bare, and an enumeration is its labels if it has any.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Signed(number) => write!(f, "{number}"),
            Self::Wide(wide) => write!(f, "{wide}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::Enum(enumerated) => match enumerated.labels().join("|") {
                none if none.is_empty() => write!(f, "{}", enumerated.value()),
                labels => f.write_str(&labels),
            },
            Self::Text(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Self::Blob(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Self::Array(items) => {
                write!(f, "[{}]", items.clone().map(|v| v.to_string()).collect::<Vec<_>>().join(", "))
            }
            Self::Struct(fields) => {
                write!(f, "{{{}}}", fields.clone().map(|(k, v)| format!("{k}: {v}")).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// An integer of more than 64 bits. It displays in decimal.
#[derive(Debug, Clone, Copy)]
pub struct WideInt<'a> {
    bytes: &'a [u8],
    signed: bool,
}

impl WideInt<'_> {
    #[doc(hidden)]
    pub fn big(&self) -> BigInt {
        if self.signed {
            BigInt::from_signed_bytes_le(self.bytes)
        } else {
            BigInt::from_bytes_le(Sign::Plus, self.bytes)
        }
    }
}

impl Display for WideInt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.big(), f)
    }
}

/// An integer with the labels that apply to it.
#[derive(Debug, Clone, Copy)]
pub struct Enumerated<'a> {
    int: &'a Int,
    slot: u64,
}

impl<'a> Enumerated<'a> {
    /// The integer.
    pub fn value(&self) -> i128 {
        self.int.number(self.slot)
    }

    /// The labels, sorted.
    pub fn labels(&self) -> Vec<&'a str> {
        let mut labels: Vec<_> = self.int.labels(self.slot).collect();
        labels.sort_unstable();
        labels
    }
}

/// An iterator over an array's elements.
#[derive(Clone)]
pub struct Items<'a> {
    element: &'a Type,
    left: usize,
    slots: Slots<'a>,
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        let value = Value::read(self.element, self.slots);
        self.slots.skip(self.element);
        Some(value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

impl Debug for Items<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// An iterator over a structure's names and values.
#[derive(Clone)]
pub struct Fields<'a> {
    members: &'a [Member],
    slots: Slots<'a>,
}

impl<'a> Fields<'a> {
    pub(crate) fn new(members: &'a [Member], slots: Slots<'a>) -> Self {
        Self { members, slots }
    }

    /// The member of this name.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        let index = self.members.iter().position(|member| member.name == name)?;
        let mut slots = self.slots;
        self.members[..index].iter().for_each(|member| slots.skip(&member.ty));
        Some(Value::read(&self.members[index].ty, slots))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a str, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let member = self.members.split_off_first()?;
        let value = Value::read(&member.ty, self.slots);
        self.slots.skip(&member.ty);
        Some((&member.name, value))
    }
}

impl Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.clone()).finish()
    }
}
