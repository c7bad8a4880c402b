//! Prints a trace class that the writer made as CTF 2's fragments.

use serde_json::{Value, json};
use tracemill_core::{Clock, Form, Identity, Label, Type};

use super::fields::ROLES;
use super::names::{BABELTRACE, LOG_LEVELS};
use crate::metadata::json::{environment_value, number, present};
use crate::metadata::model::{Field, Length, Role, Scalar, Shape, TraceClass};
use crate::metadata::uuids::uuid_text;

pub fn print(class: &TraceClass) -> String {
    let root = |root: &Option<Field>| root.as_ref().map(field);
    let mut fragments = vec![
        json!({"type": "preamble", "version": 2, "uuid": class.uuid}),
        json!({
            "type": "trace-class",
            "uid": class.uuid.map(uuid_text),
            "environment": environment_value(&class.env),
            "packet-header-field-class": root(&class.packet_header),
        }),
    ];
    fragments.extend(class.clocks.iter().map(clock));
    for stream in &class.streams {
        fragments.push(json!({
            "type": "data-stream-class",
            "id": stream.id,
            "default-clock-class-id": stream.clock,
            "packet-context-field-class": root(&stream.packet_context),
            "event-record-header-field-class": root(&stream.event_header),
            "event-record-common-context-field-class": root(&stream.event_context),
        }));
        fragments.extend(stream.events.iter().map(|event| {
            let level = event.log_level.and_then(|level| LOG_LEVELS.get(usize::try_from(level).ok()?));
            let attributes = present(json!({"log-level": level, "emf-uri": event.model_uri}));
            json!({
                "type": "event-record-class",
                "id": event.id,
                "data-stream-class-id": stream.id,
                "name": event.name,
                "attributes": (attributes != json!({})).then(|| json!({BABELTRACE: attributes})),
                "specific-context-field-class": root(&event.context),
                "payload-field-class": root(&event.payload),
            })
        }));
    }
    fragments.into_iter().map(|fragment| format!("\x1e{:#}\n", present(fragment))).collect()
}

fn clock(clock: &Clock) -> Value {
    let named =
        |identity: &Identity| json!({"namespace": identity.namespace, "name": identity.name, "uid": identity.uid});
    let origin = match &clock.origin {
        _ if clock.unix_epoch => "unix-epoch".into(),
        Some(origin) => present(named(origin)),
        None => Value::Null,
    };
    let identity = match &clock.identity {
        Some(identity) => named(identity),
        None => json!({"name": clock.name, "uid": clock.uuid.map(uuid_text)}),
    };
    json!({
        "type": "clock-class",
        "id": clock.name,
        "namespace": identity["namespace"],
        "name": identity["name"],
        "uid": identity["uid"],
        "frequency": clock.frequency,
        "origin": origin,
        "offset-from-origin": {"seconds": clock.offset_seconds, "cycles": clock.offset_cycles},
    })
}

fn field(field: &Field) -> Value {
    let sized = |kind: &str, length: &Length| match length {
        Length::Fixed(count) => json!({"type": format!("static-length-{kind}"), "length": count}),
        Length::Field(at) => {
            json!({"type": format!("dynamic-length-{kind}"), "length-field-location": {"path": at.path}})
        }
        Length::Prefix(_) => Value::Null,
    };
    let parts = field.parts().iter().map(|part| {
        let ranges = (!part.ranges.is_empty()).then(|| ranges(&part.ranges));
        present(json!({"name": part.name, "selector-field-ranges": ranges, "field-class": self::field(&part.field)}))
    });
    let mut value = match &field.shape {
        Shape::Scalar(scalar) => self::scalar(scalar),
        Shape::Text(None, _) => json!({"type": "null-terminated-string"}),
        Shape::Text(Some(length), _) => sized("string", length),
        Shape::Blob(length) => sized("blob", length),
        Shape::Array(length, element) => {
            let mut array = sized("array", length);
            array["minimum-alignment"] = 8.into();
            array["element-field-class"] = self::field(element);
            array
        }
        Shape::Variant(at, _) => {
            json!({"type": "variant", "selector-field-location": {"path": at.path}, "options": parts.collect::<Value>()})
        }
        Shape::Optional(at, _, content) => {
            json!({"type": "optional", "selector-field-location": {"path": at.path}, "field-class": self::field(content)})
        }
        _ => json!({"type": "structure", "minimum-alignment": 8, "member-classes": parts.collect::<Value>()}),
    };
    let is_same = |a: &Role, b: &Role| {
        a == b || matches!((a, b), (Role::Clock(_), Role::Clock(_)) | (Role::ClockEnd(_), Role::ClockEnd(_)))
    };
    let roles = field.roles.iter().filter_map(|role| Some(ROLES.iter().find(|(_, known)| is_same(known, role))?.0));
    value["roles"] = (!field.roles.is_empty()).then(|| roles.collect::<Value>()).into();
    present(value)
}

fn scalar(scalar: &Scalar) -> Value {
    let labels =
        |labels: &[Label]| labels.iter().map(|label| (label.name.clone(), ranges(&label.ranges))).collect::<Value>();
    let mut value = json!({"type": null, "length": scalar.bits, "byte-order": "little-endian", "alignment": 8});
    let kind = match &scalar.ty {
        Type::Int(int) | Type::Wide(int) => match &int.form {
            Form::Bits => "bit-array",
            Form::Flags(flags) => {
                value["flags"] = labels(flags);
                "bit-map"
            }
            form => {
                value["preferred-display-base"] = (int.base != 10).then_some(int.base).into();
                value["mappings"] = if let Form::Enum(mappings) = form { labels(mappings) } else { Value::Null };
                if int.signed { "signed-integer" } else { "unsigned-integer" }
            }
        },
        Type::Bool => "boolean",
        _ => "floating-point-number",
    };
    value["type"] = format!("fixed-length-{kind}").into();
    value
}

fn ranges(ranges: &[(i128, i128)]) -> Value {
    ranges.iter().map(|&(low, high)| json!([number(low), number(high)])).collect()
}
