//! The metadata of the generated CTF streams, in each dialect.

use serde_json::{Value, json};

use super::ctf::{Ctf, Dialect, Files, Header, NAMES};

const PAYLOADS: [&str; 4] =
    ["", "uint32_t n;", "uint32_t n; string text;", "uint32_t n; uint32_t len; uint64_t items[len];"];
const CONTEXT: &str = "uint64_t timestamp_begin; uint64_t timestamp_end; uint32_t content_size; uint32_t packet_size;";

pub fn text(ctf: Ctf) -> String {
    match ctf.dialect {
        Dialect::Ctf1 => tsdl(ctf),
        Dialect::Early => early(ctf),
        Dialect::Ctf2 => ctf2(ctf).iter().map(|fragment| format!("\x1e{fragment}\n")).collect(),
        Dialect::Prop => Value::Array(proposal(ctf)).to_string(),
    }
}

fn tsdl(ctf: Ctf) -> String {
    let mut text = String::from("/* CTF 1.8 */\n");
    for (bits, align) in [(5, 1), (27, 1), (8, 8), (16, 8), (32, 8), (64, 8)] {
        text += &format!("typealias integer {{ size = {bits}; align = {align}; }} := uint{bits}_t;\n");
    }
    let (mut packet_header, mut packet_context) = Default::default();
    if ctf.files != Files::Bare {
        packet_header = "packet.header := struct { uint32_t magic; uint32_t stream_instance_id; };";
        packet_context = format!("packet.context := struct {{ {CONTEXT} uint32_t packet_seq_num; }};");
    }
    let order = if ctf.is_big_endian { "be" } else { "le" };
    text += &format!("trace {{ major = 1; minor = 8; byte_order = {order}; {packet_header} }};\n");
    if ctf.is_lttng {
        text += "env { tracer_name = \"lttng-ust\"; tracer_major = 2; tracer_minor = 13; };\n";
    }
    let header = match ctf.header {
        Header::Plain(bits) => format!("struct {{ uint{bits}_t timestamp; uint8_t id; }}"),
        Header::Compact => "struct { enum : uint5_t { compact = 0 ... 30, extended = 31 } id; variant <id> {
            struct { uint27_t timestamp; } compact; struct { uint32_t id; uint64_t timestamp; } extended; } v; } align(8)"
            .into(),
    };
    text += &format!("stream {{ {packet_context} event.header := {header}; }};\n");
    for ((name, payload), id) in NAMES.iter().zip(PAYLOADS).zip(ctf.first_id..) {
        text += &format!("event {{ name = {name}; id = {id}; fields := struct {{ {payload} }}; }};\n");
    }
    text
}

fn early(ctf: Ctf) -> String {
    let mut text = format!(
        "trace {{ major = 1; minor = 6; word_size = 64; }};
        stream {{ id = 0; event {{ header_type = event_header_2; header_type_ext = event_header_2_ext; }};
          packet {{ context_type = struct {{ {CONTEXT} uint32_t stream_packet_count; }}; }}; }};\n"
    );
    for ((name, payload), id) in NAMES.iter().zip(PAYLOADS).zip(ctf.first_id..) {
        // A sequence has its own length, which is no field.
        let payload = payload.replace("uint32_t len; uint64_t items[len]", "uint64_t items[uint32_t]");
        text += &format!("event {{ name = {name}; id = {id}; stream = 0; fields = struct {{ {payload} }}; }};\n");
    }
    text
}

fn ctf2(ctf: Ctf) -> Vec<Value> {
    let order = if ctf.is_big_endian { "big-endian" } else { "little-endian" };
    let int = |bits: u32| json!({"type": "fixed-length-unsigned-integer", "length": bits, "byte-order": order, "alignment": 8});
    let role = |bits, role: &str| with(int(bits), "roles", json!([role]));
    let structure = |members: &[(&str, Value)]| {
        let members: Vec<_> = members.iter().map(|(name, class)| json!({"name": name, "field-class": class})).collect();
        json!({"type": "structure", "member-classes": members})
    };
    let header = structure(&[
        ("time", role(ctf.time_bits(), "default-clock-timestamp")),
        ("id", role(8, "event-record-class-id")),
    ]);
    let mut trace = json!({"type": "trace-class"});
    let mut stream =
        json!({"type": "data-stream-class", "default-clock-class-id": "c", "event-record-header-field-class": header});
    if ctf.files != Files::Bare {
        trace["packet-header-field-class"] =
            structure(&[("magic", role(32, "packet-magic-number")), ("stream", role(32, "data-stream-id"))]);
        stream["packet-context-field-class"] = structure(&[
            ("begin", role(64, "default-clock-timestamp")),
            ("end", role(64, "packet-end-default-clock-timestamp")),
            ("content", role(32, "packet-content-length")),
            ("total", role(32, "packet-total-length")),
            ("number", role(32, "packet-sequence-number")),
        ]);
    }
    let items = json!({
        "type": "dynamic-length-array",
        "length-field-location": {"origin": "event-record-payload", "path": ["len"]},
        "element-field-class": int(64),
    });
    let clock = json!({"type": "clock-class", "id": "c", "frequency": 1_000_000_000});
    let mut fragments = vec![json!({"type": "preamble", "version": 2}), trace, clock, stream];
    let payloads = payloads(int(32), json!({"type": "null-terminated-string"}), items);
    for ((name, payload), id) in NAMES.iter().zip(payloads).zip(ctf.first_id..) {
        let payload = structure(&payload);
        fragments.push(json!({"type": "event-record-class", "id": id, "name": name, "payload-field-class": payload}));
    }
    fragments
}

fn proposal(ctf: Ctf) -> Vec<Value> {
    let int = |bits: u32| json!({"field-type": "int", "size": bits, "alignment": 8});
    let structure = |members: &[(&str, Value)]| {
        let members: Vec<_> = members.iter().map(|(name, ty)| json!({"name": name, "field-type": ty})).collect();
        json!({"field-type": "struct", "fields": members})
    };
    let tag = |tag: &str, scope: &str, member: &str| json!({"tag": tag, "path": {"scope": scope, "path": [member]}});
    let clock_tag = |when: &str, scope, member| {
        with(
            tag(&format!("update-data-stream-clock-{when}"), scope, member),
            "data-stream-clock-class-name",
            "c".into(),
        )
    };
    let (header, context) = ("data-stream-event-record-header", "data-stream-packet-context");
    let mut trace =
        json!({"fragment": "trace-class", "default-byte-order": if ctf.is_big_endian { "be" } else { "le" }});
    let mut stream = json!({
        "fragment": "data-stream-class",
        "event-record-header-field-type": structure(&[("time", int(ctf.time_bits())), ("id", int(8))]),
    });
    let mut tags = vec![clock_tag("now", header, "time"), tag("event-record-class-id", header, "id")];
    if ctf.files != Files::Bare {
        trace["packet-header-field-type"] = structure(&[("magic", int(32)), ("stream", int(32))]);
        trace["tags"] = json!([
            tag("magic", "trace-packet-header", "magic"),
            tag("data-stream-id", "trace-packet-header", "stream")
        ]);
        let members = [("begin", 64), ("end", 64), ("content", 32), ("total", 32), ("number", 32)];
        stream["packet-context-field-type"] = structure(&members.map(|(name, bits)| (name, int(bits))));
        tags.extend([
            clock_tag("now", context, "begin"),
            clock_tag("after-packet", context, "end"),
            tag("packet-content-size", context, "content"),
            tag("packet-total-size", context, "total"),
            tag("packet-sequence-number", context, "number"),
        ]);
    }
    let items = json!({"field-type": "sequence", "length": ["len"], "element-field-type": int(64)});
    let clock = json!({"fragment": "data-stream-clock-class", "name": "c", "freq": 1_000_000_000});
    let mut fragments = vec!["CTF 2".into(), trace, clock, with(stream, "tags", tags.into())];
    let payloads = payloads(int(32), json!({"field-type": "string"}), items);
    for ((name, payload), id) in NAMES.iter().zip(payloads).zip(ctf.first_id..) {
        fragments.push(json!({
            "fragment": "event-record-class",
            "id": id,
            "user-attrs": {"diamon.org/ctf/ns/std": {"name": name}},
            "payload-field-type": structure(&payload),
        }));
    }
    fragments
}

/// The members of each class's payload, from a dialect's own types.
fn payloads(number: Value, text: Value, items: Value) -> [Vec<(&'static str, Value)>; 4] {
    let n = || ("n", number.clone());
    [vec![], vec![n()], vec![n(), ("text", text)], vec![n(), ("len", number.clone()), ("items", items)]]
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
