//! The names and types of columns.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};
use tracemill_core::Type;

/// The type of times when some do not fit 64 bits.
pub const WIDE_TIME: DataType = DataType::Decimal128(38, 0);

/// Gives out column names that differ in more than case, since SQL ignores it.
#[derive(Default)]
pub struct Namer {
    /// In lower case.
    taken: HashSet<String>,
    /// For each name that was numbered, in lower case, the last number that was tried.
    numbers: HashMap<String, u64>,
}

impl Namer {
    /// `name`, or else that after `prefix`, or else that with a number.
    pub fn name(&mut self, name: &str, prefix: &str) -> String {
        for plain in [name.into(), format!("{prefix}{name}")] {
            if !plain.is_empty() && self.taken.insert(plain.to_lowercase()) {
                return plain;
            }
        }
        let number = self.numbers.entry(name.to_lowercase()).or_insert(1);
        loop {
            *number += 1;
            let numbered = format!("{name}_{number}");
            if self.taken.insert(numbered.to_lowercase()) {
                return numbered;
            }
        }
    }
}

pub fn time_type(is_wide: bool) -> DataType {
    if is_wide { WIDE_TIME } else { DataType::Int64 }
}

/// The type of a column of threads.
pub fn thread_type() -> DataType {
    use DataType::{UInt64, Utf8};
    let members = [("tid", UInt64), ("pid", UInt64), ("name", Utf8), ("process", Utf8)];
    DataType::Struct(members.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect())
}

pub fn is_labelled(ty: &Type) -> bool {
    matches!(ty, Type::Int(int) if int.has_labels())
}

/// A member's type. An enumeration is its integer here, and its label is the next member.
pub fn member_type(ty: &Type) -> DataType {
    use DataType::*;
    let structure = |members: &mut dyn Iterator<Item = (&str, DataType)>| {
        let mut namer = Namer::default();
        Struct(members.map(|(name, ty)| Field::new(namer.name(name, ""), ty, true)).collect())
    };
    let alone = |ty: &Type| {
        if is_labelled(ty) {
            structure(&mut [("value", member_type(ty)), ("label", Utf8)].into_iter())
        } else {
            member_type(ty)
        }
    };
    match ty {
        Type::Null => Null,
        Type::Bool => Boolean,
        Type::Int(int) => {
            let sizes = if int.signed { [Int8, Int16, Int32, Int64] } else { [UInt8, UInt16, UInt32, UInt64] };
            sizes[int.bits.max(8).next_power_of_two().ilog2() as usize - 3].clone()
        }
        Type::Float(bits) => {
            if *bits == 64 {
                Float64
            } else {
                Float32
            }
        }
        Type::Wide(_) | Type::Text { .. } => Utf8,
        Type::Blob => Binary,
        Type::Struct(members) if members.is_empty() => Null,
        Type::Struct(members) => {
            let label = |name: &str, ty| is_labelled(ty).then(|| (format!("{name}_label"), Utf8));
            let all: Vec<_> = members
                .iter()
                .flat_map(|m| [Some((m.name.clone(), member_type(&m.ty))), label(&m.name, &m.ty)])
                .flatten()
                .collect();
            structure(&mut all.iter().map(|(name, ty)| (name.as_str(), ty.clone())))
        }
        Type::Array(array) => DataType::new_list(alone(&array.element), true),
        Type::Variant(variant) => {
            structure(&mut variant.choices.iter().map(|choice| (choice.label.name.as_str(), alone(&choice.ty))))
        }
        Type::Optional(content) => alone(content),
    }
}

pub fn schema(fields: impl Iterator<Item = (String, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(fields.map(|(name, ty)| Field::new(name, ty, true)).collect::<Vec<_>>()))
}
