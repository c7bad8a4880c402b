//! CTF 2's field classes.

use foldhash::HashSet;
use serde_json::Value;
use tracemill_core::{ByteOrder, Form, Int, Label, Type};

use super::parser::Parser;
use crate::metadata::json::{self, Checked, Object};
use crate::metadata::model::{Encoding, Field, Length, Location, Origin, Part, Register, Role, Root, Scalar, Shape};

/// The final names, then the drafts'.
pub const ROLES: [(&str, Role); 15] = [
    ("packet-magic-number", Role::Register(Register::Magic)),
    ("metadata-stream-uuid", Role::Register(Register::Uuid)),
    ("data-stream-class-id", Role::Register(Register::StreamClassId)),
    ("data-stream-id", Role::Register(Register::StreamId)),
    ("packet-total-length", Role::Register(Register::TotalSize)),
    ("packet-content-length", Role::Register(Register::ContentSize)),
    ("discarded-event-record-counter-snapshot", Role::Register(Register::Discarded)),
    ("packet-sequence-number", Role::Register(Register::Sequence)),
    ("event-record-class-id", Role::Register(Register::EventId)),
    ("default-clock-timestamp", Role::Clock(String::new())),
    ("packet-end-default-clock-timestamp", Role::ClockEnd(String::new())),
    ("trace-class-uuid", Role::Register(Register::Uuid)),
    ("packet-total-size", Role::Register(Register::TotalSize)),
    ("packet-content-size", Role::Register(Register::ContentSize)),
    ("packet-beginning-default-clock-timestamp", Role::Clock(String::new())),
];
const ROOTS: [(&str, Root); 6] = [
    ("packet-header", Root::PacketHeader),
    ("packet-context", Root::PacketContext),
    ("event-record-header", Root::EventHeader),
    ("event-record-common-context", Root::CommonContext),
    ("event-record-specific-context", Root::SpecificContext),
    ("event-record-payload", Root::Payload),
];
const ENCODINGS: [(&str, Encoding); 5] = [
    ("utf-8", Encoding::Utf8),
    ("utf-16le", Encoding::Utf16(ByteOrder::Little)),
    ("utf-16be", Encoding::Utf16(ByteOrder::Big)),
    ("utf-32le", Encoding::Utf32(ByteOrder::Little)),
    ("utf-32be", Encoding::Utf32(ByteOrder::Big)),
];

impl Parser<'_> {
    pub(super) fn field(&mut self, value: &Value, depth: usize) -> Checked<Field> {
        if let Some(name) = value.as_str() {
            let field = self.aliases.get(name).ok_or_else(|| format!("the alias `{name:.60}` is not declared"))?;
            return self.ledger.expand(field, depth);
        }
        self.ledger.spend(1, depth)?;
        let object = &Object::new(value)?;
        let kind = object.need("type", json::text)?;
        let encoding =
            || Ok::<_, String>(object.get("encoding", |v| json::one_of(v, &ENCODINGS))?.unwrap_or(Encoding::Utf8));
        let least_align = || Ok::<_, String>(object.get("minimum-alignment", json::alignment)?.unwrap_or(1));
        let mut field = match kind {
            "null-terminated-string" => Field::new(8, Shape::Text(None, encoding()?)),
            "static-length-string" | "dynamic-length-string" => {
                Field::new(8, Shape::Text(Some(self.length(object, kind)?), encoding()?))
            }
            "static-length-blob" | "dynamic-length-blob" => {
                object.get("media-type", json::text)?;
                Field::new(8, Shape::Blob(self.length(object, kind)?))
            }
            "static-length-array" | "dynamic-length-array" => {
                let element = object.need("element-field-class", |v| self.field(v, depth + 1))?;
                let array = Field::array(self.length(object, kind)?, element);
                Field { align: array.align.max(least_align()?), ..array }
            }
            "structure" => {
                let key = if object.has("members") { "members" } else { "member-classes" };
                Field::structure(least_align()?, object.get(key, |v| self.parts(v, depth, false))?.unwrap_or_default())
            }
            "variant" => {
                let options = object.need("options", |v| json::filled(self.parts(v, depth, true)?))?;
                Field::new(1, Shape::Variant(object.need("selector-field-location", |v| self.location(v))?, options))
            }
            "optional" => {
                let content = Box::new(object.need("field-class", |v| self.field(v, depth + 1))?);
                let ranges = object.get("selector-field-ranges", ranges)?.unwrap_or_default();
                Field::new(
                    1,
                    Shape::Optional(object.need("selector-field-location", |v| self.location(v))?, ranges, content),
                )
            }
            _ => self.scalar(object, kind)?,
        };
        let is_uuid = field.shape == Shape::Blob(Length::Fixed(16));
        if is_uuid || field.int().is_some_and(|int| !int.signed) {
            field.roles =
                object.get("roles", |v| json::list(v, |role| json::one_of(role, &ROLES)))?.unwrap_or_default();
            if field.roles.iter().any(|role| (*role == Role::Register(Register::Uuid)) != is_uuid) {
                return Err("`roles`: a role does not suit this field class".into());
            }
        }
        self.close(object).map(|()| field)
    }

    fn scalar(&mut self, object: &Object<'_>, kind: &str) -> Checked<Field> {
        let unknown = || format!("the field class type `{kind:.60}` is unknown");
        let (family, name) = kind.split_once("-length-").ok_or_else(unknown)?;
        let bits = match family {
            "fixed" => Some(object.need("length", json::bits)?),
            "variable" => None,
            _ => return Err(unknown()),
        };
        let mut int = Int::new(bits.unwrap_or(64), name.starts_with("signed"));
        let mut scalar = match (name, bits) {
            ("boolean", Some(_)) => Scalar::new(Type::Bool, bits),
            ("floating-point-number", Some(bits)) => {
                Scalar::float(bits.into()).ok_or("`length`: must be 16, 32, 64, or a multiple of 32 from 128")?
            }
            ("bit-array", _) => Scalar::new(Scalar::int_type(Int { form: Form::Bits, base: 16, ..int }), bits),
            ("bit-map", Some(_)) => {
                let flags = object.need("flags", |v| json::filled(labels(v, false)?))?;
                if flags.iter().flat_map(|flag| &flag.ranges).any(|&(_, high)| high >= int.bits.into()) {
                    self.quirk("a flag of a bit map is past its last bit");
                }
                Scalar::new(Scalar::int_type(Int { form: Form::Flags(flags.into()), base: 16, ..int }), bits)
            }
            ("unsigned-integer" | "signed-integer" | "unsigned-enumeration" | "signed-enumeration", _) => {
                if name.ends_with("enumeration") {
                    self.draft();
                }
                int.base = object.get("preferred-display-base", json::base)?.unwrap_or(10);
                let mappings = object.get("mappings", |v| labels(v, int.signed))?.filter(|labels| !labels.is_empty());
                int.form = mappings.map_or(Form::Number, |labels| Form::Enum(labels.into()));
                Scalar::new(Scalar::int_type(int), bits)
            }
            _ => return Err(unknown()),
        };
        if bits.is_none() {
            return Ok(Field::new(8, Shape::Scalar(scalar)));
        }
        let orders = [("little-endian", ByteOrder::Little), ("big-endian", ByteOrder::Big)];
        let order = object.need("byte-order", |v| json::one_of(v, &orders))?;
        let usual = [("first-to-last", ByteOrder::Little), ("last-to-first", ByteOrder::Big)];
        scalar.order = Some(order);
        scalar.reversed = object.get("bit-order", |v| json::one_of(v, &usual))?.is_some_and(|usual| usual != order);
        Ok(Field::new(object.get("alignment", json::alignment)?.unwrap_or(1), Shape::Scalar(scalar)))
    }

    fn length(&mut self, object: &Object<'_>, kind: &str) -> Checked<Length> {
        if kind.starts_with("static") {
            object.need("length", json::unsigned).map(Length::Fixed)
        } else {
            object.need("length-field-location", |v| self.location(v)).map(Length::Field)
        }
    }

    fn parts(&mut self, value: &Value, depth: usize, options: bool) -> Checked<Vec<Part>> {
        let mut names = HashSet::default();
        let parts = json::list(value, |part| {
            let object = Object::new(part)?;
            let name = if options { object.get("name", json::text)? } else { Some(object.need("name", json::text)?) };
            if name.is_some_and(|name| !names.insert(name)) {
                self.quirk(format_args!("two fields are named `{}`", name.unwrap_or_default()));
            }
            let field = object.need("field-class", |v| self.field(v, depth + 1))?;
            let ranges = if options { object.need("selector-field-ranges", ranges)? } else { Vec::new() };
            self.close(&object)?;
            Ok(Part { name: name.unwrap_or_default().into(), field, ranges })
        })?;
        let mut all: Vec<_> =
            parts.iter().enumerate().flat_map(|(i, part)| part.ranges.iter().map(move |r| (*r, i))).collect();
        all.sort_unstable();
        if all.windows(2).any(|pair| pair[0].1 != pair[1].1 && pair[1].0.0 <= pair[0].0.1) {
            self.quirk("the ranges of a variant's options overlap; the first option that fits is taken");
        }
        Ok(parts)
    }

    fn location(&mut self, value: &Value) -> Checked<Location> {
        if let Some([root, path @ ..]) = value.as_array().map(Vec::as_slice) {
            self.draft();
            let path = json::filled(path.iter().map(json::owned).collect::<Checked<_>>()?)?;
            return Ok(Location::new(Origin::Root(json::one_of(root, &ROOTS)?), path, self.at));
        }
        let object = Object::new(value)?;
        let root = object.get("origin", |v| json::one_of(v, &ROOTS))?;
        let steps =
            object.need("path", |v| json::list(v, |step| (!step.is_null()).then(|| json::owned(step)).transpose()))?;
        if !matches!(steps.last(), Some(Some(_))) {
            return Err("`path`: must end with a name".into());
        }
        let mut up = 0;
        let mut path = Vec::new();
        for step in steps {
            match step {
                Some(name) => path.push(name),
                None => up += usize::from(path.pop().is_none()),
            }
        }
        if let Some(key) = object.unknown() {
            self.quirk(format_args!("the property `{key:.60}` is unknown, and is ignored"));
        }
        match root {
            Some(_) if up > 0 => Err("`path`: leaves its origin".into()),
            _ => Ok(Location::new(root.map_or(Origin::Up(up), Origin::Root), path, self.at)),
        }
    }
}

fn ranges(value: &Value) -> Checked<Vec<(i128, i128)>> {
    json::filled(json::list(value, |range| match json::list(range, json::integer)?[..] {
        [low, high] if low <= high => Ok((low, high)),
        _ => Err("a range must be two integers, the lower first".into()),
    })?)
}

/// In the order of their names, which is how babeltrace2 prints them.
fn labels(value: &Value, signed: bool) -> Checked<Vec<Label>> {
    let mut labels = Vec::new();
    for (name, value) in json::map(value)? {
        let ranges = ranges(value)?;
        if ranges.iter().any(|&(low, high)| if signed { high > i64::MAX.into() } else { low < 0 }) {
            return Err(format!("the values of `{name}` do not fit the field's signedness"));
        }
        labels.push(Label { name: name.clone(), ranges });
    }
    labels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(labels)
}
