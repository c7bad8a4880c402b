//! The types of events and their fields, for programs.

use std::ops::RangeInclusive;

use tracemill_core::{Form, Kind, Member, Result, Scope, Type};

use crate::engine::survey::Survey;
use crate::engine::trace::Trace;

/// What all events of one name and layout have.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct EventType {
    /// The events' name.
    pub name: String,
    /// Whether they are moments, halves of spans or whole ones.
    pub kind: Kind,
    /// The members of the merged context.
    pub context: Vec<NamedType>,
    /// The members of the payload.
    pub fields: Vec<NamedType>,
}

/// A field of an event, a member of a structure, or a choice of a variant.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct NamedType {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: FieldType,
}

/// The type of a field's [`Value`](crate::Value)s.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum FieldType {
    /// It has no value.
    Null,
    /// A boolean.
    Bool,
    /// An unsigned integer or a bit array, of so many bits.
    Unsigned(u32),
    /// A signed integer of so many bits.
    Signed(u32),
    /// A floating-point number of so many bits.
    Float(u32),
    /// An integer of this type, and the labels that name ranges of its values.
    Enum(Box<FieldType>, Vec<(String, RangeInclusive<i128>)>),
    /// An unsigned integer of so many bits, and the labels that name ranges of those.
    Flags(u32, Vec<(String, RangeInclusive<i128>)>),
    /// Text.
    Text,
    /// Opaque bytes.
    Blob,
    /// Elements of this type, and how many there are if that is fixed.
    Array(Box<FieldType>, Option<u64>),
    /// All of these.
    Struct(Vec<NamedType>),
    /// One of these.
    Variant(Vec<NamedType>),
    /// This, or null.
    Optional(Box<FieldType>),
}

impl Trace {
    /// The types of the events whose names are selected, sorted by name. A format that declares none is read through.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    /// use tracemill::{FieldType, Trace};
    ///
    /// let schema = Trace::open("examples/shop")?.schema()?;
    /// let begin = schema.iter().find(|event| event.name == "shop:order_begin").unwrap();
    /// assert!(begin.fields.iter().any(|field| field.name == "till" && field.ty == FieldType::Text));
    /// # Ok::<(), tracemill::Error>(())
    /// ```
    pub fn schema(&self) -> Result<Vec<EventType>> {
        let classes = Survey::of(self)?.classes.into_iter().flatten().collect::<crate::engine::survey::Classes>();
        let selected = classes.into_values().filter(|class| self.criteria.is_named(&class.name));
        let types = selected.map(|class| EventType {
            context: class.layout.merged_context().map(NamedType::of).collect(),
            fields: class.layout.members(Scope::Payload).iter().map(NamedType::of).collect(),
            name: class.name,
            kind: class.kind,
        });
        Ok(types.collect())
    }
}

impl EventType {
    /// A type with no fields yet, for a [`TraceWriter`](crate::TraceWriter).
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, context: Vec::new(), fields: Vec::new() }
    }

    /// Adds a field.
    pub fn field(mut self, name: impl Into<String>, ty: FieldType) -> Self {
        self.fields.push(NamedType::new(name, ty));
        self
    }
}

impl NamedType {
    /// A member of this name and type.
    pub fn new(name: impl Into<String>, ty: FieldType) -> Self {
        Self { name: name.into(), ty }
    }

    fn of(member: &Member) -> Self {
        Self::new(&member.name, FieldType::of(&member.ty))
    }
}

impl FieldType {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Null => Self::Null,
            Type::Bool => Self::Bool,
            Type::Int(int) | Type::Wide(int) => {
                let plain = if int.signed { Self::Signed(int.bits) } else { Self::Unsigned(int.bits) };
                match &int.form {
                    Form::Enum(labels) => Self::Enum(Box::new(plain), ranges(labels)),
                    Form::Flags(labels) => Self::Flags(int.bits, ranges(labels)),
                    Form::Number | Form::Bits => plain,
                }
            }
            Type::Float(bits) => Self::Float(*bits),
            Type::Text { .. } => Self::Text,
            Type::Blob => Self::Blob,
            Type::Struct(members) => Self::Struct(members.iter().map(NamedType::of).collect()),
            Type::Array(array) => Self::Array(Box::new(Self::of(&array.element)), array.length),
            Type::Variant(variant) => Self::Variant(
                variant.choices.iter().map(|choice| NamedType::new(&choice.label.name, Self::of(&choice.ty))).collect(),
            ),
            Type::Optional(content) => Self::Optional(Box::new(Self::of(content))),
        }
    }
}

fn ranges(labels: &[tracemill_core::Label]) -> Vec<(String, RangeInclusive<i128>)> {
    labels.iter().flat_map(|label| label.ranges.iter().map(|&(low, high)| (label.name.clone(), low..=high))).collect()
}
