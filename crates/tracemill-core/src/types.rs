//! Field types: what a value means, with no word on how a format lays it out.
//!
//! A value is stored as 64-bit slots, in pre-order:
//!
//! | type | slots |
//! |---|---|
//! | null | none |
//! | boolean, integer, float | one: the bits, sign-extended if signed |
//! | text, BLOB, wide integer | one: where its bytes are in the batch |
//! | structure | its members' |
//! | array | the count unless it is fixed, then the elements' |
//! | variant | the index of the choice, then the choice's |
//! | optional | 0, or 1 and then the content's |

use std::sync::Arc;

use crate::{Label, Labels};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Type {
    Null,
    Bool,
    Int(Int),
    /// An integer of more than 64 bits, as little-endian bytes.
    Wide(Int),
    /// An IEEE 754 number of 16, 32 or 64 bits.
    Float(u32),
    /// UTF-8, unchecked. `padded` text ends at its first NUL, and has a `width` if its field always has that many bytes.
    Text {
        padded: bool,
        width: Option<u64>,
    },
    Blob,
    Struct(Arc<[Member]>),
    Array(Arc<Array>),
    Variant(Arc<Variant>),
    Optional(Arc<Type>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Int {
    pub bits: u32,
    pub signed: bool,
    /// The base in which people like to read it: 2, 8, 10 or 16.
    pub base: u8,
    pub form: Form,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Form {
    Number,
    /// Labels name ranges of values.
    Enum(Labels),
    /// Bits with no numeric meaning.
    Bits,
    /// Labels name ranges of bit positions.
    Flags(Labels),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub shown: Shown,
}

/// Where a member appears.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shown {
    Always,
    /// Not in the text output, since babeltrace2 leaves it out.
    NotInText,
    /// In the text output; elsewhere one of the event's keys (`cpu`, `tid`, …) already gives it.
    AsKey,
    /// A number that says what the event's name does. A timeline leaves it out unless other fields say more.
    AsName,
    /// A BLOB that often holds text, and is then shown as such where people read it.
    AsTextIfAny,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Array {
    pub element: Type,
    /// The number of elements, if it is fixed.
    pub length: Option<u64>,
    /// The earlier member of the same structure that holds the count, if there is one.
    pub counted_by: Option<String>,
    element_slots: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    pub choices: Vec<Choice>,
    /// The earlier member of the same structure whose value selects the choice, if there is one.
    pub selected_by: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Choice {
    /// Its name, and the selector's values that pick it.
    pub label: Label,
    pub ty: Type,
}

impl Int {
    pub fn new(bits: u32, signed: bool) -> Self {
        Self { bits, signed, base: 10, form: Form::Number }
    }

    /// The number that a slot holds.
    pub fn number(&self, slot: u64) -> i128 {
        if self.signed { i128::from(slot as i64) } else { i128::from(slot) }
    }

    /// Whether the two have the very same labels, which is quicker to tell than whether they are equal.
    pub fn is(&self, other: &Self) -> bool {
        matches!((&self.form, &other.form), (Form::Enum(a), Form::Enum(b)) | (Form::Flags(a), Form::Flags(b)) if a.is(b))
    }

    pub fn has_labels(&self) -> bool {
        matches!(self.form, Form::Enum(_) | Form::Flags(_))
    }

    /// The labels that apply to a slot, in the order of their declaration.
    pub fn labels(&self, slot: u64) -> impl Iterator<Item = &str> {
        let labels = match &self.form {
            Form::Enum(labels) => labels.covering([self.number(slot)]),
            Form::Flags(labels) => labels.covering((0..64).filter(|bit| slot >> bit & 1 == 1)),
            Form::Number | Form::Bits => Vec::new(),
        };
        labels.into_iter().map(|label| label.name.as_str())
    }
}

impl Member {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, shown: Shown::Always }
    }

    /// A member that stands for one of the event's keys.
    pub fn key(name: &str, ty: Type) -> Self {
        Self { shown: Shown::AsKey, ..Self::new(name, ty) }
    }
}

impl Type {
    pub const TEXT: Self = Self::Text { padded: false, width: None };

    pub fn unsigned(bits: u32) -> Self {
        Self::Int(Int::new(bits, false))
    }

    pub fn signed(bits: u32) -> Self {
        Self::Int(Int::new(bits, true))
    }

    pub fn array(element: Self, length: Option<u64>, counted_by: Option<String>) -> Self {
        Self::Array(Arc::new(Array { element_slots: element.slots(), element, length, counted_by }))
    }

    /// How many slots a value takes, if that never varies.
    pub fn slots(&self) -> Option<usize> {
        match self {
            Self::Null => Some(0),
            Self::Struct(members) => members.iter().try_fold(0usize, |sum, m| sum.checked_add(m.ty.slots()?)),
            Self::Array(array) => array.element_slots?.checked_mul(array.length?.try_into().ok()?),
            Self::Variant(_) | Self::Optional(_) => None,
            _ => Some(1),
        }
    }

    /// The index of the slot after the value that starts at `at`.
    pub fn skip(&self, slots: &[u64], at: usize) -> usize {
        match self {
            Self::Null => at,
            Self::Struct(members) => members.iter().fold(at, |at, member| member.ty.skip(slots, at)),
            Self::Array(array) => {
                let (count, at) = array.length.map_or_else(|| (slots[at], at + 1), |length| (length, at));
                match array.element_slots {
                    Some(each) => at + each * count as usize,
                    None => (0..count).fold(at, |at, _| array.element.skip(slots, at)),
                }
            }
            Self::Variant(variant) => variant.choices[slots[at] as usize].ty.skip(slots, at + 1),
            Self::Optional(content) if slots[at] != 0 => content.skip(slots, at + 1),
            _ => at + 1,
        }
    }

    /// The number in the slot of a float of `bits` bits.
    #[inline]
    pub fn float(bits: u32, slot: u64) -> f64 {
        match bits {
            64 => f64::from_bits(slot),
            32 => f32::from_bits(slot as u32).into(),
            _ => {
                let (exponent, fraction) = ((slot >> 10 & 31) as i32, (slot & 1023) as f64);
                let size = match exponent {
                    0 => fraction * 2f64.powi(-24),
                    31 if fraction == 0.0 => f64::INFINITY,
                    31 => f64::NAN,
                    _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
                };
                if slot >> 15 & 1 == 1 { -size } else { size }
            }
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list = |items: Vec<(&String, &Self)>| {
            items.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool => f.write_str("bool"),
            Self::Int(int) | Self::Wide(int) => {
                let form = if int.has_labels() { "enum " } else { "" };
                write!(f, "{form}{}{}", if int.signed { 'i' } else { 'u' }, int.bits)
            }
            Self::Float(bits) => write!(f, "f{bits}"),
            Self::Text { .. } => f.write_str("string"),
            Self::Blob => f.write_str("blob"),
            Self::Struct(members) => write!(f, "{{{}}}", list(members.iter().map(|m| (&m.name, &m.ty)).collect())),
            Self::Array(array) => {
                write!(f, "{}[{}]", array.element, array.length.map_or(String::new(), |n| n.to_string()))
            }
            Self::Variant(variant) => {
                write!(f, "variant {{{}}}", list(variant.choices.iter().map(|c| (&c.label.name, &c.ty)).collect()))
            }
            Self::Optional(content) => write!(f, "{content}?"),
        }
    }
}
