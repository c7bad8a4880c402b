//! Prints a trace class that the writer made as CTF2-PROP-1.0's array.

use serde_json::{Value, json};
use tracemill_core::{Form, Type};

use super::fields::ROOTS;
use super::names::{CLOCK_AFTER, CLOCK_NOW, STD, TAGS};
use crate::metadata::json::{environment_value, number, present};
use crate::metadata::model::{Field, Length, Register, Role, Root, Scalar, Shape, TraceClass};
use crate::metadata::uuids::uuid_text;

pub fn print(class: &TraceClass) -> String {
    let root = |root: &Option<Field>| root.as_ref().map(field);
    let mut fragments = vec![
        json!("CTF 2"),
        json!({
            "fragment": "trace-class",
            "default-byte-order": "le",
            "uuid": class.uuid.map(uuid_text),
            "user-attrs": {STD: {"env": environment_value(&class.env)}},
            "packet-header-field-type": root(&class.packet_header),
            "tags": tags(Root::PacketHeader, &class.packet_header),
        }),
    ];
    fragments.extend(class.clocks.iter().map(|clock| {
        json!({
            "fragment": "data-stream-clock-class",
            "name": clock.name,
            "uuid": clock.uuid.map(uuid_text),
            "freq": clock.frequency,
            "offset-seconds": clock.offset_seconds,
            "offset-cycles": integer(clock.offset_cycles.into()),
            "is-absolute": clock.unix_epoch,
        })
    }));
    for stream in &class.streams {
        let tags =
            [tags(Root::PacketContext, &stream.packet_context), tags(Root::EventHeader, &stream.event_header)].concat();
        fragments.push(json!({
            "fragment": "data-stream-class",
            "id": stream.id,
            "packet-context-field-type": root(&stream.packet_context),
            "event-record-header-field-type": root(&stream.event_header),
            "event-record-context-field-type": root(&stream.event_context),
            "tags": tags,
        }));
        fragments.extend(stream.events.iter().map(|event| {
            json!({
                "fragment": "event-record-class",
                "id": event.id,
                "parent-data-stream-class-id": stream.id,
                "user-attrs": {STD: present(json!({"name": event.name, "log-level": event.log_level, "emf-uri": event.model_uri}))},
                "context-field-type": root(&event.context),
                "payload-field-type": root(&event.payload),
            })
        }));
    }
    format!("{:#}\n", fragments.into_iter().map(present).collect::<Value>())
}

fn tags(root: Root, field: &Option<Field>) -> Vec<Value> {
    let roles =
        field.iter().flat_map(Field::parts).flat_map(|part| part.field.roles.iter().map(move |role| (part, role)));
    let tag = |(part, role): (&crate::metadata::model::Part, &Role)| {
        let (tag, clock) = match role {
            Role::Register(register) => (TAGS.iter().find(|(_, known)| known == register).map(|(name, _)| *name), None),
            Role::Clock(clock) => (Some(CLOCK_NOW), Some(clock)),
            Role::ClockEnd(clock) => (Some(CLOCK_AFTER), Some(clock)),
        };
        present(json!({
            "tag": tag,
            "data-stream-clock-class-name": clock,
            "reason": (*role == Role::Register(Register::Discarded)).then_some("legacy"),
            "path": {"scope": ROOTS[root as usize].0, "path": [part.name]},
        }))
    };
    roles.map(tag).collect()
}

fn field(field: &Field) -> Value {
    let parts = field.parts().iter().map(|part| json!({"name": part.name, "field-type": self::field(&part.field)}));
    match &field.shape {
        Shape::Null => json!({"field-type": "null"}),
        Shape::Scalar(scalar) => self::scalar(scalar),
        Shape::Text(Some(Length::Fixed(length)), _) => {
            json!({"field-type": "textarray", "alignment": 8, "length": length})
        }
        Shape::Text(..) => json!({"field-type": "string"}),
        Shape::Array(length, _) | Shape::Blob(length) => {
            let (kind, length) = match length {
                Length::Field(at) => ("sequence", json!(at.path)),
                Length::Fixed(count) => ("array", json!(count)),
                Length::Prefix(_) => ("array", Value::Null),
            };
            let element = self::field(field.children().next().unwrap_or(&Field::unsigned(8)));
            json!({"field-type": kind, "alignment": 8, "length": length, "element-field-type": element})
        }
        Shape::Variant(at, _) => json!({"field-type": "variant", "tag": at.path, "choices": parts.collect::<Value>()}),
        _ => json!({"field-type": "struct", "alignment": 8, "fields": parts.collect::<Value>()}),
    }
}

fn scalar(scalar: &Scalar) -> Value {
    let mut value = json!({"field-type": null, "size": scalar.bits, "alignment": 8});
    value["field-type"] = match &scalar.ty {
        Type::Int(int) | Type::Wide(int) if int.form == Form::Bits => "bitarray",
        Type::Int(int) | Type::Wide(int) => {
            value["signed"] = int.signed.into();
            value["user-attrs"] = (int.base != 10).then(|| json!({STD: {"base": int.base}})).into();
            if let Form::Enum(labels) = &int.form {
                let range = |&(low, high): &(i128, i128)| json!({"lower": integer(low), "upper": integer(high)});
                value["members"] = labels
                    .iter()
                    .map(|label| (label.name.clone(), label.ranges.iter().map(range).collect::<Value>()))
                    .collect();
            }
            if int.has_labels() { "enum" } else { "int" }
        }
        Type::Bool => "bool",
        _ => "float",
    }
    .into();
    present(value)
}

/// The proposal recommends an object for what does not fit a signed 64-bit number.
fn integer(value: i128) -> Value {
    if i64::try_from(value).is_ok() { number(value) } else { json!({"value": value.to_string()}) }
}
