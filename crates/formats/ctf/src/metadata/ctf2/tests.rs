use serde_json::{Value, json};
use tracemill_core::Clock;

use crate::metadata::tests::{first_event, member, payload, refusal, sound};

fn metadata(fragments: &[Value]) -> String {
    let preamble = json!({"type": "preamble", "version": 2});
    [preamble].iter().chain(fragments).map(|fragment| format!("\x1e{fragment}\n")).collect()
}

fn with_event(mut event: Value) -> String {
    event["type"] = "event-record-class".into();
    metadata(&[json!({"type": "data-stream-class"}), event])
}

fn with_members(members: &[(&str, Value)]) -> String {
    let members: Value = members.iter().map(|(name, class)| json!({"name": name, "field-class": class})).collect();
    with_event(json!({"payload-field-class": {"type": "structure", "member-classes": members}}))
}

fn fixed(kind: &str, length: u32) -> Value {
    json!({"type": format!("fixed-length-{kind}"), "length": length, "byte-order": "little-endian"})
}

fn clock(mut properties: Value) -> Clock {
    properties["type"] = "clock-class".into();
    properties["id"] = "c".into();
    properties["frequency"] = 1000.into();
    let linked = sound(metadata(&[properties]));
    let written = sound(super::print::print(linked.class()));
    assert_eq!(written.class().clocks, linked.class().clocks);
    linked.class().clocks[0].clone()
}

#[test]
fn log_levels_are_read_from_both_namespaces() {
    for namespace in ["lttng.org,2009", "babeltrace.org,2020"] {
        for (level, number) in
            [(json!("warning"), Some(4)), (json!("debug:line"), Some(13)), (json!(6), Some(6)), (json!("loud"), None)]
        {
            let linked =
                sound(with_event(json!({"attributes": {namespace: {"log-level": level, "emf-uri": "urn:x"}}})));
            assert_eq!(first_event(&linked).log_level, number);
            assert_eq!(first_event(&linked).model_uri.as_deref(), Some("urn:x"));
        }
    }
}

#[test]
fn clocks_of_one_origin_or_identity_are_comparable() {
    let clocks = [
        json!({"origin": "unix-epoch"}),
        json!({"origin": {"name": "boot", "uid": "1"}}),
        json!({"origin": {"name": "boot", "uid": "2"}}),
        json!({"origin": {"namespace": "n", "name": "boot", "uid": "1"}}),
        json!({"name": "boot", "uid": "1"}),
        json!({"namespace": "n", "name": "boot", "uid": "1"}),
    ];
    for a in &clocks {
        for b in &clocks {
            assert_eq!(clock(a.clone()).shares_origin(&clock(b.clone())), a == b, "{a} and {b}");
        }
    }
    let nameless = clock(json!({"name": "only a name"}));
    assert!(!nameless.shares_origin(&nameless));
}

#[test]
fn a_clock_counts_from_its_offset() {
    let clock = clock(json!({"offset-from-origin": {"seconds": -2, "cycles": 500}}));
    assert_eq!(clock.scale().time(250), -1_250_000_000);
}

#[test]
fn field_classes_have_their_types_and_alignments() {
    let location = json!({"origin": "event-record-payload", "path": ["n"]});
    let linked = sound(with_members(&[
        ("n", json!({"type": "variable-length-unsigned-integer"})),
        ("_wide", fixed("signed-integer", 72)),
        ("half", fixed("floating-point-number", 16)),
        ("on", fixed("boolean", 1)),
        ("blob", json!({"type": "dynamic-length-blob", "length-field-location": location})),
        (
            "maybe",
            json!({"type": "optional", "selector-field-location": {"path": ["on"]}, "field-class": fixed("bit-array", 3)}),
        ),
        (
            "list",
            json!({"type": "static-length-array", "length": 2, "minimum-alignment": 32, "element-field-class": fixed("boolean", 8)}),
        ),
    ]));
    assert_eq!(payload(&linked), "n: u64, _wide: i72, half: f16, on: bool, blob: blob, maybe: u3?, list: bool[2]");
    assert_eq!([0, 1, 4, 5, 6].map(|index| member(&linked, index).align), [8, 1, 8, 1, 32]);
}

#[test]
fn mappings_and_flags_come_in_the_order_of_their_names() {
    let mut mapped = fixed("unsigned-integer", 8);
    mapped["mappings"] = json!({"z": [[0, 9]], "a": [[5, 5], [20, 30]]});
    let mut flags = fixed("bit-map", 8);
    flags["flags"] = json!({"low": [[0, 3]], "high": [[4, 7]], "first": [[0, 0]]});
    let linked = sound(with_members(&[("m", mapped), ("f", flags)]));
    let labels = |index, slot| member(&linked, index).int().unwrap().labels(slot).collect::<Vec<_>>();
    assert_eq!(labels(0, 5), ["a", "z"]);
    assert_eq!(labels(0, 10), [""; 0]);
    assert_eq!(labels(1, 0b1000_0110), ["high", "low"]);
}

#[test]
fn breaches_are_refused_by_name() {
    let sequence = json!({"type": "dynamic-length-string", "length-field-location": {"path": ["n"]}});
    assert!(refusal(with_members(&[("n", fixed("signed-integer", 8)), ("s", sequence)])).contains("must be unsigned"));
    assert!(refusal(with_members(&[("f", fixed("floating-point-number", 24))])).contains("must be 16, 32, 64"));
    assert!(refusal(with_event(json!({"extensions": {"ns": {"x": 1}}}))).contains("the extension `x` of `ns`"));
    assert!(refusal("\x1e{\"type\": \"trace-class\"}").contains("must be a preamble"));
}
