//! CTF2-PROP-1.0's field types.

use serde_json::Value;
use tracemill_core::{ByteOrder, Form, Int, Label, Type};

use super::names::{SOLE_MEMBER, STD};
use super::parser::Parser;
use crate::metadata::json::{self, Checked, Object};
use crate::metadata::model::{Encoding, Field, Length, Location, Origin, Part, Root, Scalar, Shape};

pub const ROOTS: [(&str, Root); 6] = [
    ("trace-packet-header", Root::PacketHeader),
    ("data-stream-packet-context", Root::PacketContext),
    ("data-stream-event-record-header", Root::EventHeader),
    ("data-stream-event-record-context", Root::CommonContext),
    ("event-record-context", Root::SpecificContext),
    ("event-record-payload", Root::Payload),
];

impl Parser<'_> {
    pub(super) fn field(&mut self, value: &Value, depth: usize) -> Checked<Field> {
        if let Some(name) = value.as_str() {
            let field = self.aliases.get(name).ok_or_else(|| format!("the alias `{name:.60}` is not declared"))?;
            return self.ledger.expand(field, depth);
        }
        self.ledger.spend(1, depth)?;
        let object = &Object::new(value)?;
        let mut align = object.get("alignment", json::alignment)?;
        if align.is_none() && object.has("align") {
            self.quirk("`align` is read as `alignment`");
            align = object.get("align", json::alignment)?;
        }
        let align = align.unwrap_or(1);
        let shape = match self.kind(object)? {
            "null" => Shape::Null,
            "string" => return Ok(Field::new(align.max(8), Shape::Text(None, Encoding::Utf8))),
            "textarray" | "textsequence" => Shape::Text(Some(self.length(object)?), Encoding::Utf8),
            "array" | "sequence" => {
                let key = if object.has("element-field-type") || !self.is_alias(object) {
                    "element-field-type"
                } else {
                    "field-type"
                };
                let length = self.length(object)?;
                let element = object.need(key, |v| self.field(v, depth + 1))?;
                if length.is_of_blob() && element == Field::unsigned(8) {
                    Shape::Blob(length)
                } else {
                    Shape::Array(length, Box::new(element))
                }
            }
            "struct" => {
                return Ok(Field::structure(
                    align,
                    object.get("fields", |v| self.parts(v, depth))?.unwrap_or_default(),
                ));
            }
            "union" => {
                let mut parts = object.need("fields", |v| json::filled(self.parts(v, depth)?))?;
                parts.retain(|part| part.field.unknown().is_none());
                if parts.is_empty() {
                    Shape::Unknown("a union has no known field type".into())
                } else {
                    Shape::Union(parts)
                }
            }
            "variant" => {
                let choices = object.need("choices", |v| json::filled(self.parts(v, depth)?))?;
                Shape::Variant(object.need("tag", |v| self.location(v))?, choices)
            }
            kind @ ("bitarray" | "bool" | "int" | "enum" | "float") => {
                Shape::Scalar(self.scalar(object, value, kind, true)?)
            }
            kind @ ("varbitarray" | "varbool" | "varint" | "varenum") => {
                return Ok(Field::new(align.max(8), Shape::Scalar(self.scalar(object, value, &kind[3..], false)?)));
            }
            other => Shape::Unknown(format!("the field type `{other:.60}` is unknown")),
        };
        Ok(Field::new(align, shape))
    }

    fn is_alias(&self, object: &Object<'_>) -> bool {
        object.need("field-type", json::text).map_or(true, |name| self.aliases.contains_key(name))
    }

    /// The field type's name, with the proposal's own slips put right.
    fn kind<'a>(&mut self, object: &Object<'a>) -> Checked<&'a str> {
        let given = object.need("field-type", Ok)?;
        let meant = match given.as_str() {
            Some("textarray" | "textsequence" | "array" | "sequence") if !object.has("choices") => {
                return json::text(given);
            }
            // Of two `field-type` keys JSON keeps the second, which was meant as `element-field-type`.
            _ if object.has("length") && !object.has("fields") && self.is_alias(object) => "array",
            Some("textsequence") => "variant",
            Some("varint") if object.has("members") => "varenum",
            Some("integer") => "int",
            _ => return object.need("field-type", json::text),
        };
        self.quirk(format_args!("this `field-type` is read as `{meant}`, as the proposal meant it"));
        Ok(meant)
    }

    fn scalar(&mut self, object: &Object<'_>, value: &Value, kind: &str, fixed: bool) -> Checked<Scalar> {
        let bits = if fixed { Some(object.need("size", json::bits)?) } else { None };
        let signed = kind != "bitarray" && object.get("signed", json::boolean)?.unwrap_or(false);
        let base = json::base(&value["user-attrs"][STD]["base"]).unwrap_or(10);
        let int = Int { base, ..Int::new(bits.unwrap_or(64), signed) };
        let with = |int| Scalar::new(Scalar::int_type(int), bits);
        let mut scalar = match kind {
            "bool" => Scalar::new(Type::Bool, bits),
            "float" => {
                Scalar::float(int.bits.into()).ok_or("`size`: must be 16, 32, 64, or a multiple of 32 from 128")?
            }
            "bitarray" => with(Int { form: Form::Bits, base: 16, ..int }),
            "enum" => with(Int { form: Form::Enum(object.need("members", members)?.into()), ..int }),
            _ => with(int),
        };
        let orders = [("default", None), ("le", Some(ByteOrder::Little)), ("be", Some(ByteOrder::Big))];
        scalar.order = object.get("byte-order", |v| json::one_of(v, &orders))?.flatten();
        self.uses_default_order |= scalar.order.is_none() && bits.is_some_and(|bits| bits != 8);
        Ok(scalar)
    }

    fn length(&self, object: &Object<'_>) -> Checked<Length> {
        object.need("length", |length| {
            let is_path = length.is_array() || length.get("scope").is_some();
            if is_path { self.location(length).map(Length::Field) } else { json::unsigned(length).map(Length::Fixed) }
        })
    }

    fn parts(&mut self, value: &Value, depth: usize) -> Checked<Vec<Part>> {
        json::list(value, |part| {
            let object = Object::new(part)?;
            Ok(object.need("field-type", |v| self.field(v, depth + 1))?.named(object.need("name", json::text)?))
        })
    }

    pub(super) fn location(&self, value: &Value) -> Checked<Location> {
        let names = |path: &Value| json::owned(path).map(|name| vec![name]).or_else(|_| json::list(path, json::owned));
        if value.is_array() {
            return Ok(Location::new(Origin::Nearest, json::filled(names(value)?)?, self.at));
        }
        let object = Object::new(value)?;
        let root = object.need("scope", |v| json::one_of(v, &ROOTS))?;
        let mut path = object.need("path", names)?;
        if self.wrapped[root as usize] {
            path.insert(0, SOLE_MEMBER.into());
        }
        Ok(Location::new(Origin::Root(root), path, self.at))
    }
}

fn members(value: &Value) -> Checked<Vec<Label>> {
    let range = |member: &Value| match member.get("lower") {
        Some(lower) => Ok((json::integer(lower)?, Object::new(member)?.need("upper", json::integer)?)),
        None => json::integer(member).map(|single| (single, single)),
    };
    json::map(value)?
        .iter()
        .map(|(name, ranges)| Ok(Label { name: name.clone(), ranges: json::list(ranges, range)? }))
        .collect()
}
