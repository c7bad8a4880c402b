//! From the types that sinks see to a dialect's field types, with the steps that encode them.

use foldhash::HashSet;
use tracemill_core::{Choice, Form, Int, Label, Member, Shown, Type, Variant};

use super::encode::{Put, SHORT_TEXT};
use crate::metadata::model::{
    BLOB_LENGTH, Dialect, Encoding, Field, IMPLIED, Length, Location, Part, Role, Scalar, Shape, WRAPPED,
};
use crate::metadata::tsdl::is_keyword;

pub struct Lifter<'a> {
    pub dialect: Dialect,
    pub clock: Option<&'a str>,
    /// What the dialect cannot hold of the types so far.
    pub omitted: Vec<String>,
}

/// A structure that is being built.
#[derive(Default)]
pub struct Lifted<'m> {
    pub parts: Vec<Part>,
    pub steps: Vec<Put>,
    names: HashSet<String>,
    /// Its members so far, each with the name that it got.
    members: Vec<(&'m Member, String)>,
}

/// `name` with only what TSDL allows in an identifier.
pub fn identifier(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) && !is_keyword(&name) { name } else { format!("_{name}") }
}

pub fn byte_aligned(ty: Type, bits: u32) -> Field {
    Field::new(8, Shape::Scalar(Scalar::new(ty, Some(bits))))
}

impl Lifted<'_> {
    /// Adds a member that only the decoder needs. In TSDL its name is its role, so no other member may have it.
    pub fn reserve(&mut self, field: Field, name: &str) {
        self.names.insert(name.into());
        self.parts.push(field.named(name));
    }

    fn unique(&mut self, mut name: String) -> String {
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// The name and integer type of an earlier member.
    fn sibling(&self, name: &Option<String>) -> Option<(&String, &Int)> {
        let (_, given) = self
            .members
            .iter()
            .find(|(member, _)| Some(&member.name) == name.as_ref() && member.shown != Shown::NotInText)?;
        Some((given, self.parts.iter().find(|part| part.name == *given)?.field.int()?))
    }
}

impl Lifter<'_> {
    pub fn members<'m>(&mut self, members: &'m [Member], into: &mut Lifted<'m>) {
        if members.first().is_none_or(|first| first.ty.slots() != Some(1)) {
            into.steps.push(Put::Align);
        }
        for member in members {
            let wanted = match self.dialect {
                Dialect::Ctf1 => identifier(&format!("_{}", member.name)).split_off(1),
                Dialect::Early if is_keyword(&member.name) => member.name.clone(),
                Dialect::Early => identifier(&member.name),
                Dialect::Ctf2 | Dialect::Prop => member.name.clone(),
            };
            let mut name = into.unique(if wanted.starts_with(IMPLIED) { format!("_{wanted}") } else { wanted });
            if name != member.name {
                self.omitted.push(format!("the name of `{}`, which becomes `{name}`", member.name));
            }
            let mut field = self.field(&member.ty, &name, into);
            if let (Shown::NotInText, Dialect::Ctf1, Some(clock)) = (member.shown, self.dialect, self.clock) {
                field.roles.push(Role::Clock(clock.into()));
            }
            // Trace Compass knows the CPU by this exact name.
            if self.dialect == Dialect::Ctf1 && name != "cpu_id" {
                name.insert(0, '_');
            }
            into.parts.push(field.named(&name));
            into.members.push((member, name));
        }
    }

    /// Lifts a member's type; any length or selector that it needs is added to the structure first.
    fn field(&mut self, ty: &Type, name: &str, into: &mut Lifted<'_>) -> Field {
        let dialect = self.dialect;
        let is_tsdl = matches!(self.dialect, Dialect::Ctf1 | Dialect::Early);
        let mut change = |what: &str| self.omitted.push(format!("the type of `{name}`: {what}"));
        let (field, step) = match ty {
            Type::Null if dialect == Dialect::Prop => return Field::new(1, Shape::Null),
            Type::Null if dialect == Dialect::Ctf2 => {
                let selector = implied(into, "tag_", name, byte_aligned(Type::Bool, 8));
                (
                    Field::new(1, Shape::Optional(selector, Vec::new(), Box::new(Field::structure(8, Vec::new())))),
                    Put::Constant(0),
                )
            }
            Type::Null => {
                change("null becomes an empty structure");
                (Field::structure(8, Vec::new()), Put::Align)
            }
            Type::Bool if is_tsdl => {
                change("a boolean becomes an enumeration");
                (enumeration(8, ["false", "true"].into_iter().map(Into::into)), Put::Bool)
            }
            Type::Bool => (byte_aligned(Type::Bool, 8), Put::Bool),
            Type::Int(int) | Type::Wide(int) => {
                let form = match &int.form {
                    Form::Flags(_) if dialect == Dialect::Ctf2 => int.form.clone(),
                    Form::Flags(_) => {
                        change("a bit map loses its flags' names");
                        if is_tsdl { Form::Number } else { Form::Bits }
                    }
                    Form::Bits if is_tsdl => Form::Number,
                    Form::Enum(labels) => held_labels(int, labels),
                    form => form.clone(),
                };
                let bytes = int.bits.div_ceil(8) as usize;
                let spare = (int.bits.wrapping_neg() % 8) as u8;
                let step = if int.bits > 64 {
                    Put::Wide(spare)
                } else if spare > 0 {
                    Put::Partial(bytes, spare)
                } else {
                    Put::Number(bytes)
                };
                (byte_aligned(Scalar::int_type(Int { form, ..int.clone() }), int.bits), step)
            }
            Type::Float(16) if is_tsdl => (byte_aligned(Type::Float(32), 32), Put::Half),
            Type::Float(bits) => (byte_aligned(ty.clone(), *bits), Put::Number(*bits as usize / 8)),
            // Such as a thread's name. With it as it was, events keep their fixed size and are quicker to read.
            &Type::Text { width: Some(width @ 1..), .. } if width <= SHORT_TEXT as u64 && dialect != Dialect::Early => {
                (Field::new(8, Shape::Text(Some(Length::Fixed(width)), Encoding::Utf8)), Put::ShortText(width as usize))
            }
            Type::Text { padded, .. } => {
                (Field::new(8, Shape::Text(None, Encoding::Utf8)), Put::Text { padded: *padded })
            }
            Type::Blob if dialect == Dialect::Early => {
                change("a BLOB becomes a sequence of bytes");
                (Field::array(prefix(), Field::unsigned(8)), Put::Blob)
            }
            Type::Blob => {
                let length = implied(into, &BLOB_LENGTH[IMPLIED.len()..], name, Field::unsigned(32));
                (Field::new(8, Shape::Blob(Length::Field(length))), Put::Blob)
            }
            Type::Struct(members) => {
                let mut inner = Lifted::default();
                self.members(members, &mut inner);
                into.steps.append(&mut inner.steps);
                return Field::structure(8, inner.parts);
            }
            Type::Array(array) => {
                let sibling = into
                    .sibling(&array.counted_by)
                    .filter(|(_, int)| !int.signed)
                    .map(|(name, _)| Location::sibling(name));
                let (length, counted) = match (array.length, sibling) {
                    (Some(count), _) => (Length::Fixed(count), false),
                    _ if dialect == Dialect::Early => (prefix(), true),
                    (_, Some(sibling)) => (Length::Field(sibling), false),
                    _ => (Length::Field(implied(into, "length_", name, Field::unsigned(32))), true),
                };
                let (element, body) = self.alone(&array.element, name);
                (
                    Field { align: 8, ..Field::array(length, element) },
                    Put::Array { length: array.length, counted, body },
                )
            }
            Type::Optional(content) if dialect == Dialect::Ctf2 => {
                let selector = implied(into, "tag_", name, byte_aligned(Type::Bool, 8));
                let (content, body) = self.alone(content, name);
                (
                    Field::new(1, Shape::Optional(selector, Vec::new(), Box::new(content))),
                    Put::Choice { tag: 1, bodies: vec![Vec::new(), body] },
                )
            }
            Type::Optional(content) => {
                let choice = |name: &str, ty: &Type| Choice {
                    label: Label { name: name.into(), ranges: Vec::new() },
                    ty: ty.clone(),
                };
                self.variant(
                    &Variant { choices: vec![choice("none", &Type::Null), choice("some", content)], selected_by: None },
                    name,
                    into,
                )
            }
            Type::Variant(variant) => self.variant(variant, name, into),
        };
        into.steps.push(step);
        field
    }

    /// Lifts a type that is no member. If it needs a length or selector, a structure is put around both.
    fn alone(&mut self, ty: &Type, name: &str) -> (Field, Vec<Put>) {
        let mut wrapper = Lifted::default();
        let field = self.field(ty, name, &mut wrapper);
        if wrapper.parts.is_empty() {
            return (field, wrapper.steps);
        }
        wrapper.parts.push(field.named(WRAPPED));
        (Field::structure(8, wrapper.parts), wrapper.steps)
    }

    fn variant(&mut self, variant: &Variant, name: &str, into: &mut Lifted<'_>) -> (Field, Put) {
        let (fields, bodies): (Vec<_>, Vec<_>) =
            variant.choices.iter().map(|choice| self.alone(&choice.ty, name)).unzip();
        let mut names = Lifted::default();
        let names: Vec<_> = variant.choices.iter().map(|choice| names.unique(identifier(&choice.label.name))).collect();
        if self.dialect == Dialect::Early {
            self.omitted
                .push(format!("the type of `{name}`: a variant becomes sequences, of which one has an element"));
            let parts = fields.into_iter().zip(names).map(|(field, name)| Field::array(prefix(), field).named(name));
            return (Field::structure(8, parts.collect()), Put::Exclusive(bodies));
        }
        let selects = |int: &Int, (choice, name): (&Choice, &String)| match (&int.form, self.dialect) {
            (_, Dialect::Ctf2) => !choice.label.ranges.is_empty(),
            (Form::Enum(labels), Dialect::Prop) => labels.named(&choice.label.name) == Some(&choice.label),
            (Form::Enum(labels), _) => labels.named(name) == Some(&choice.label),
            _ => false,
        };
        let sibling = into
            .sibling(&variant.selected_by)
            .filter(|(_, int)| variant.choices.iter().zip(&names).all(|pair| selects(int, pair)));
        let (selector, labels, tag): (_, Vec<_>, _) = match sibling.map(|(name, _)| Location::sibling(name)) {
            Some(selector) if self.dialect == Dialect::Prop => {
                (selector, variant.choices.iter().map(|c| c.label.clone()).collect(), 0)
            }
            Some(selector) => (
                selector,
                variant.choices.iter().zip(names).map(|(c, name)| Label { name, ..c.label.clone() }).collect(),
                0,
            ),
            None => {
                let tag = if names.len() <= 256 { 1 } else { 4 };
                let selector = implied(into, "tag_", name, enumeration(8 * tag as u32, names.iter().cloned()));
                (selector, (0..).zip(&names).map(|(index, name)| Label::single(name, index)).collect(), tag)
            }
        };
        let options =
            fields.into_iter().zip(labels).map(|(field, Label { name, ranges })| Part { name, field, ranges });
        (Field::new(1, Shape::Variant(selector, options.collect())), Put::Choice { tag, bodies })
    }
}

/// Adds a length or selector that the source does not have as a member.
fn implied(into: &mut Lifted<'_>, role: &str, owner: &str, field: Field) -> Location {
    let name = into.unique(identifier(&format!("{IMPLIED}{role}{owner}")));
    into.parts.push(field.named(&name));
    Location::sibling(&name)
}

fn prefix() -> Length {
    Length::Prefix(Box::new(Field::unsigned(32)))
}

pub fn enumeration(bits: u32, names: impl Iterator<Item = String>) -> Field {
    let labels = (0..).zip(names).map(|(value, name)| Label::single(&name, value)).collect();
    Field::integer(Int { form: Form::Enum(labels), ..Int::new(bits, false) })
}

/// The labels' ranges as far as the integer can reach them, since stricter readers refuse the rest.
fn held_labels(int: &Int, labels: &[Label]) -> Form {
    let least = if int.signed { -1i128 << (int.bits.min(64) - 1) } else { 0 };
    let most = least + (1 << int.bits.min(64)) - 1;
    let held = |label: &Label| {
        let ranges =
            label.ranges.iter().map(|&(low, high)| (low.max(least), high.min(most))).filter(|(low, high)| low <= high);
        Some(Label { name: label.name.clone(), ranges: ranges.collect() }).filter(|label| !label.ranges.is_empty())
    };
    let labels: Vec<_> = labels.iter().filter_map(held).collect();
    if labels.is_empty() || int.bits > 64 { Form::Number } else { Form::Enum(labels.into()) }
}
