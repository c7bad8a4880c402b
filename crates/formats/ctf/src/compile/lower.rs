//! From CTF's field types, which have a layout, to the types that sinks see, which have none.

use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::{Choice, Label, Member, Shown, Type, Variant};

use crate::compile::links::Linked;
use crate::metadata::model::{Dialect, Encoding, Field, IMPLIED, Length, PADDING, Part, Root, Shape, WRAPPED};

impl Linked {
    /// Whether a member's value is kept. Those that only serve the decoder are not.
    pub fn is_stored(&self, part: &Part, root: Root) -> bool {
        let Part { name, field, .. } = part;
        let is_source = !self.saves(field).is_empty();
        match (&field.shape, root) {
            (_, Root::PacketHeader | Root::EventHeader) => false,
            _ if name == PADDING && matches!(self.class().dialect, Dialect::Ctf1 | Dialect::Early) => false,
            _ if is_source => !self.class().dialect.display(name).starts_with(IMPLIED),
            (Shape::Struct(parts), Root::PacketContext) => {
                parts.is_empty() || parts.iter().any(|p| self.is_stored(p, root))
            }
            (_, Root::PacketContext) => field.roles.is_empty(),
            _ => true,
        }
    }

    /// A root's members; `None` if it is absent, or if none of its members is kept.
    pub fn lower_root(&self, field: &Option<Field>, root: Root) -> Option<Vec<Member>> {
        let parts = field.as_ref()?.parts();
        let mut members = self.members(parts, root);
        for member in members.iter_mut().filter(|member| root == Root::PacketContext && member.name == "cpu_id") {
            member.shown = if matches!(member.ty, Type::Int(_)) { Shown::AsKey } else { Shown::Always };
        }
        (parts.is_empty() || !members.is_empty()).then_some(members)
    }

    fn members(&self, parts: &[Part], root: Root) -> Vec<Member> {
        let dialect = self.class().dialect;
        let mut names = HashSet::default();
        let member = |part: &Part| {
            let mut name = dialect.display(&part.name).to_owned();
            while !names.insert(name.clone()) {
                name = if names.contains(&part.name) { format!("{name}_{}", names.len()) } else { part.name.clone() };
            }
            let is_time =
                dialect == Dialect::Ctf1 && !part.field.roles.is_empty() && self.saves(&part.field).is_empty();
            Member {
                name,
                ty: self.lower(&part.field, root),
                shown: if is_time { Shown::NotInText } else { Shown::Always },
            }
        };
        parts.iter().filter(|part| self.is_stored(part, root)).map(member).collect()
    }

    fn lower(&self, field: &Field, root: Root) -> Type {
        let sibling = || self.link(field).sibling.clone().filter(|name| !name.starts_with(IMPLIED));
        match &field.shape {
            Shape::Null | Shape::Unknown(_) => Type::Null,
            Shape::Scalar(scalar) => scalar.ty.clone(),
            &Shape::Text(Some(Length::Fixed(width)), Encoding::Utf8) => Type::Text { padded: true, width: Some(width) },
            Shape::Text(length, _) => Type::Text { padded: length.is_some(), width: None },
            Shape::Blob(_) => Type::Blob,
            Shape::Struct(parts) | Shape::Union(parts) => match &self.members(parts, root)[..] {
                [only] if only.name == WRAPPED => only.ty.clone(),
                members => Type::Struct(members.into()),
            },
            Shape::Array(Length::Fixed(count), element) => Type::array(self.lower(element, root), Some(*count), None),
            Shape::Array(Length::Field(_), element) => Type::array(self.lower(element, root), None, sibling()),
            Shape::Array(Length::Prefix(_), element) => Type::array(self.lower(element, root), None, None),
            Shape::Variant(_, options) => {
                let choice = |(option, ranges): (&Part, &Vec<_>)| Choice {
                    label: Label { name: option.name.clone(), ranges: ranges.clone() },
                    ty: self.lower(&option.field, root),
                };
                let choices = options.iter().zip(&self.link(field).choices).map(choice).collect();
                Type::Variant(Arc::new(Variant { choices, selected_by: sibling() }))
            }
            Shape::Optional(_, _, content) => Type::Optional(Arc::new(self.lower(content, root))),
        }
    }
}
