use serde_json::{Value, json};
use tracemill_core::{ByteOrder, NoteKind};

use crate::metadata::model::{Register, Role};
use crate::metadata::tests::{first_event, member, payload, read, refusal, sound};

fn metadata(fragments: &[Value]) -> String {
    let start = [json!("CTF 2"), json!({"fragment": "trace-class", "default-byte-order": "be"})];
    start.iter().chain(fragments).cloned().collect::<Value>().to_string()
}

fn structure(members: &[(&str, Value)]) -> Value {
    let fields: Value = members.iter().map(|(name, ty)| json!({"name": name, "field-type": ty})).collect();
    json!({"field-type": "struct", "fields": fields})
}

fn with_members(members: &[(&str, Value)]) -> String {
    let event = json!({"fragment": "event-record-class", "payload-field-type": structure(members)});
    metadata(&[json!({"fragment": "data-stream-class"}), event])
}

fn int(size: u32) -> Value {
    json!({"field-type": "int", "size": size})
}

#[test]
fn only_structures_take_alignment_from_their_members() {
    let aligned = json!({"field-type": "int", "size": 8, "alignment": 32});
    let linked = sound(with_members(&[
        ("a", int(16)),
        ("b", structure(&[("x", aligned.clone())])),
        ("c", json!({"field-type": "array", "length": 2, "element-field-type": aligned})),
        ("d", json!({"field-type": "varint", "signed": true})),
        ("e", json!({"field-type": "textsequence", "length": ["a"]})),
    ]));
    assert_eq!(payload(&linked), "a: u16, b: {x: u8}, c: u8[2], d: i64, e: string");
    assert_eq!([0, 1, 2, 3].map(|index| member(&linked, index).align), [1, 32, 1, 8]);
    assert_eq!(linked.class().order, ByteOrder::Big);
}

#[test]
fn a_variant_is_selected_by_label() {
    let members = json!({"A": [1, {"lower": 5, "upper": {"base": 16, "value": "ff"}}], "B": [0]});
    let choices = json!([{"name": "B", "field-type": {"field-type": "null"}}, {"name": "A", "field-type": int(8)}]);
    let linked = sound(with_members(&[
        ("t", json!({"field-type": "enum", "size": 8, "members": members})),
        ("v", json!({"field-type": "variant", "tag": ["t"], "choices": choices})),
    ]));
    assert_eq!(linked.link(member(&linked, 1)).choices, [vec![(0, 0)], vec![(1, 1), (5, 255)]]);
}

#[test]
fn tags_give_roles_and_the_clock() {
    let path = |name: &str| json!({"scope": "data-stream-event-record-header", "path": [name]});
    let linked = sound(metadata(&[
        json!({"fragment": "data-stream-clock-class", "name": "c", "freq": 3, "offset-seconds": 10, "offset-cycles": 1}),
        json!({
            "fragment": "data-stream-class",
            "event-record-header-field-type": structure(&[("i", int(8)), ("t", int(32))]),
            "tags": [
                {"tag": "event-record-class-id", "path": path("i")},
                {"tag": "update-data-stream-clock-now", "data-stream-clock-class-name": "c", "path": path("t")},
            ],
        }),
    ]));
    let stream = &linked.class().streams[0];
    let roles: Vec<_> =
        stream.event_header.as_ref().unwrap().parts().iter().map(|part| &part.field.roles[..]).collect();
    assert_eq!(roles, [[Role::Register(Register::EventId)], [Role::Clock("c".into())]]);
    assert_eq!(stream.clock.as_deref(), Some("c"));
    assert_eq!(linked.class().clocks[0].scale().time(1), 10_666_666_666);
}

#[test]
fn an_unknown_type_spoils_its_event_unless_it_is_in_a_union() {
    let unknown = json!({"field-type": "future"});
    assert!(first_event(&sound(with_members(&[("a", unknown.clone())]))).unknown().is_some());
    let mut union = structure(&[("old", int(8)), ("new", unknown)]);
    union["field-type"] = "union".into();
    assert_eq!(payload(&sound(with_members(&[("a", union)]))), "a: {old: u8}");
}

#[test]
fn the_slips_of_the_proposal_are_quirks() {
    let text = with_members(&[("a", json!({"field-type": "int", "size": 8, "align": 16}))]).replace("16}", "16,}");
    let (linked, notes) = read(text).unwrap();
    assert_eq!(member(&linked, 0).align, 16);
    assert_eq!(notes.iter().map(|note| note.kind).collect::<Vec<_>>(), [NoteKind::Quirk; 2]);
}

#[test]
fn breaches_are_refused_by_name() {
    assert!(refusal("[\"CTF 3\"]").contains("must start with \"CTF 2\""));
    assert!(refusal(with_members(&[("a", json!("u8"))])).contains("the alias `u8` is not declared"));
    let orderless = with_members(&[("a", int(16))]).replace(",\"default-byte-order\":\"be\"", "");
    assert!(refusal(orderless).contains("no `default-byte-order`"));
}
