//! A program's values, checked against their types and laid out as slots.

use serde::{Deserialize, Serialize};
use tracemill_core::{Batch, Form, Int, Label, MAX_EVENT_BYTES, Member, Type};

use crate::facade::schema::{FieldType, NamedType};

/// A value to write. Numbers, booleans, strings and byte slices convert to one with `into`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Datum<'a> {
    /// For a null field, or an optional one that is absent.
    Null,
    /// A boolean.
    Bool(bool),
    /// For an integer or an enumeration.
    Integer(i128),
    /// A floating-point number.
    Float(f64),
    /// Text, with no NUL in it.
    Text(&'a str),
    /// Opaque bytes.
    Blob(&'a [u8]),
    /// An array's elements, or a structure's members in their order.
    List(Vec<Datum<'a>>),
}

/// One event's slots, and the bytes that they refer to.
#[derive(Serialize, Deserialize)]
pub struct Values {
    pub slots: Vec<u64>,
    pub bytes: Vec<u8>,
}

macro_rules! datum_from {
    ($variant:ident: $($ty:ty),*) => {$(
        impl<'a> From<$ty> for Datum<'a> {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

datum_from!(Bool: bool);
datum_from!(Integer: u8, u16, u32, u64, i8, i16, i32, i64);
datum_from!(Float: f32, f64);
datum_from!(Text: &'a str);
datum_from!(Blob: &'a [u8]);

impl Values {
    /// An error is its cause, in words.
    pub fn add_members(&mut self, members: &[&Member], values: &[Datum<'_>]) -> Result<(), String> {
        if members.len() != values.len() {
            return Err(format!("{} values are needed, and {} were given", members.len(), values.len()));
        }
        for (member, value) in members.iter().zip(values) {
            self.add(&member.ty, value).map_err(|cause| format!("in `{}`, {cause}", member.name))?;
        }
        Ok(())
    }

    fn add(&mut self, ty: &Type, value: &Datum<'_>) -> Result<(), String> {
        match (ty, value) {
            (Type::Null, Datum::Null) => {}
            (Type::Bool, Datum::Bool(flag)) => self.slots.push((*flag).into()),
            (Type::Int(int), Datum::Integer(number)) if fits(int, *number) => self.slots.push(*number as u64),
            (Type::Float(64), Datum::Float(number)) => self.slots.push(number.to_bits()),
            (Type::Float(32), Datum::Float(number)) => self.slots.push((*number as f32).to_bits().into()),
            (Type::Text { .. }, Datum::Text(text)) if !text.contains('\0') => self.add_bytes(text.as_bytes())?,
            (Type::Blob, Datum::Blob(bytes)) => self.add_bytes(bytes)?,
            (Type::Struct(members), Datum::List(values)) => {
                self.add_members(&members.iter().collect::<Vec<_>>(), values)?
            }
            (Type::Array(array), Datum::List(items))
                if array.length.is_none_or(|length| length == items.len() as u64) =>
            {
                if array.length.is_none() {
                    self.slots.push(items.len() as u64);
                }
                items.iter().try_for_each(|item| self.add(&array.element, item))?;
            }
            (Type::Optional(_), Datum::Null) => self.slots.push(0),
            (Type::Optional(content), _) => {
                self.slots.push(1);
                self.add(content, value)?;
            }
            _ => return Err(format!("{:.100} is no {ty}", format!("{value:?}"))),
        }
        Ok(())
    }

    fn add_bytes(&mut self, bytes: &[u8]) -> Result<(), String> {
        if self.bytes.len() + bytes.len() > MAX_EVENT_BYTES / 2 {
            return Err(format!("the event grows past {} MiB", MAX_EVENT_BYTES >> 21));
        }
        self.slots.push(Batch::reference(self.bytes.len(), bytes.len()));
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

/// The members that these describe, or why they cannot be written.
pub fn members(fields: &[NamedType]) -> Result<Vec<Member>, String> {
    let mut members = Vec::<Member>::new();
    for NamedType { name, ty } in fields {
        if members.iter().any(|member| member.name == *name) {
            return Err(format!("two members are named `{name}`"));
        }
        members.push(Member::new(name, lower(ty)?));
    }
    Ok(members)
}

fn lower(ty: &FieldType) -> Result<Type, String> {
    let labelled = |base: &FieldType, form: fn(_) -> Form, ranges: &[(String, std::ops::RangeInclusive<i128>)]| {
        let Type::Int(int) = lower(base)? else { return Err(format!("{base:?} can have no labels")) };
        let mut labels = Vec::<Label>::new();
        for (name, range) in ranges {
            let range = (*range.start(), *range.end());
            match labels.iter_mut().find(|label| label.name == *name) {
                Some(label) => label.ranges.push(range),
                None => labels.push(Label { name: name.clone(), ranges: vec![range] }),
            }
        }
        Ok(Type::Int(Int { form: form(labels.into()), ..int }))
    };
    Ok(match ty {
        FieldType::Null => Type::Null,
        FieldType::Bool => Type::Bool,
        &FieldType::Unsigned(bits @ 1..=64) => Type::unsigned(bits),
        &FieldType::Signed(bits @ 1..=64) => Type::signed(bits),
        &FieldType::Float(bits @ (32 | 64)) => Type::Float(bits),
        FieldType::Enum(base, ranges) => labelled(base, Form::Enum, ranges)?,
        FieldType::Flags(bits, ranges) => labelled(&FieldType::Unsigned(*bits), Form::Flags, ranges)?,
        FieldType::Text => Type::TEXT,
        FieldType::Blob => Type::Blob,
        FieldType::Array(element, length) => Type::array(lower(element)?, *length, None),
        FieldType::Struct(fields) => Type::Struct(members(fields)?.into()),
        FieldType::Optional(content) => Type::Optional(lower(content)?.into()),
        other => return Err(format!("{other:?} cannot be written")),
    })
}

fn fits(int: &Int, number: i128) -> bool {
    let least = if int.signed { -1 << (int.bits - 1) } else { 0 };
    (least..least + (1 << int.bits)).contains(&number)
}
