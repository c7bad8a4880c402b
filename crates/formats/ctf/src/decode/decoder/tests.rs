//! Bytes, and the events that the specifications say they hold.

use std::sync::Arc;

use serde_json::{Value, json};
use tracemill_core::{NoteKind, Scan};

use crate::sample::{Sample, tsdl};

fn byte(role: Option<&str>) -> Value {
    json!({"type": "fixed-length-unsigned-integer", "length": 8, "byte-order": "little-endian", "roles": role.as_slice()})
}

fn structure(members: &[(&str, Value)]) -> Value {
    let members: Vec<_> = members.iter().map(|(name, class)| json!({"name": name, "field-class": class})).collect();
    json!({"type": "structure", "member-classes": members})
}

/// CTF 2 metadata with a clock, these properties of the stream class, and an event of one field.
fn ctf2(mut stream: Value, field: Value) -> String {
    stream["type"] = "data-stream-class".into();
    stream["default-clock-class-id"] = "c".into();
    let fragments = [
        json!({"type": "preamble", "version": 2}),
        json!({"type": "clock-class", "id": "c", "frequency": 1_000_000_000}),
        stream,
        json!({"type": "event-record-class", "name": "e", "payload-field-class": structure(&[("a", field)])}),
    ];
    fragments.iter().map(|fragment| format!("\x1e{fragment}\n")).collect()
}

#[test]
fn a_time_of_variable_length_gives_seven_bits_for_each_byte() {
    let time = json!({"type": "variable-length-unsigned-integer", "roles": ["default-clock-timestamp"]});
    let metadata = ctf2(json!({"event-record-header-field-class": structure(&[("t", time)])}), byte(None));
    let bytes = [100, 1, 5, 2, 0x80 | 20, 2, 3, 0x80, 0, 4];
    assert_eq!(Sample::new(&metadata, &bytes).read().times, [100, 128 + 5, 256 + 20, 1 << 14]);
}

#[test]
fn an_integer_of_variable_length_may_be_padded() {
    let read = |kind: &str, bytes: &[u8], strict| {
        let sample = Sample::new(&ctf2(json!({}), json!({"type": kind})), bytes);
        let reading = sample.scan(Scan { strict, ..Scan::whole() });
        (reading.values.join(" "), reading.said(NoteKind::Damage).len())
    };
    let (unsigned, signed) = ("variable-length-unsigned-integer", "variable-length-signed-integer");
    let five = [&[0x85][..], &[0x80; 14], &[0, 7]].concat();
    assert_eq!(read(unsigned, &five, false), ("5 7".into(), 0));
    assert_eq!(read(signed, &[&[0xFE][..], &[0xFF; 14], &[0x7F]].concat(), false), ("-2".into(), 0));
    assert_eq!(read(unsigned, &five, true), (String::new(), 1));
    assert_eq!(read(unsigned, &[&[0x85][..], &[0x80; 14], &[1]].concat(), false), (String::new(), 1));
    assert_eq!(read(signed, &[&[0xFF; 12][..], &[0]].concat(), false), (String::new(), 1));
}

#[test]
fn a_role_in_an_absent_field_has_no_value() {
    let flag = json!({"type": "fixed-length-boolean", "length": 8, "byte-order": "little-endian"});
    let optional = |role| json!({"type": "optional", "selector-field-location": {"path": ["has"]}, "field-class": byte(Some(role))});
    let context = structure(&[
        ("total", byte(Some("packet-total-length"))),
        ("has", flag),
        ("content", optional("packet-content-length")),
        ("number", optional("packet-sequence-number")),
    ]);
    let metadata = ctf2(json!({"packet-context-field-class": context}), byte(None));
    let reading = Sample::new(&metadata, &[48, 1, 40, 9, 1, 0xEE, 48, 0, 2, 3, 4, 5]).read();
    assert_eq!(reading.values, ["1", "2", "3", "4", "5"]);
    assert_eq!(reading.notes, []);
}

#[test]
fn times_count_from_the_last_packets_end_if_packets_have_no_begin() {
    let metadata = tsdl(
        "stream { packet.context := struct { u8 packet_size; u16 timestamp_end; };
          event.header := struct { u8 timestamp; }; }; event { name = e; fields := struct { u8 a; }; };",
    );
    let bytes = [56, 0x00, 0x04, 10, 1, 20, 2, 40, 0x00, 0x09, 30, 3];
    assert_eq!(Sample::new(&metadata, &bytes).read().times, [10, 20, 0x400 + 30]);
}

#[test]
fn plain_text_of_proposal_1_6_takes_its_byte_order_from_the_packets() {
    let metadata = "trace { major = 1; minor = 6; word_size = 64; };
        stream { id = 0; event { header_type = event_header_2; header_type_ext = event_header_2_ext; };
          packet { context_type = struct { uint32_t content_size; uint32_t packet_size; }; }; };
        event { name = e; id = 1; stream = 0; fields = struct { uint16_t a; }; };";
    let head = [&[0xC1, 0xFC, 0x1F, 0xC1][..], &[0; 20], &[0, 0, 0, 40, 0, 0, 0, 40]].concat();
    let reading = Sample::new(metadata, &[&head[..], &[0, 0, 0, 9, 0, 1, 1, 2]].concat()).read();
    assert_eq!((reading.times, reading.values, reading.notes), (vec![9], vec!["258".into()], vec![]));
}

/// Runs of one class, of several of fixed size, and of varying size each have a loop of their own.
#[test]
fn every_loop_gives_the_same_events() {
    let metadata = tsdl(
        "stream { event.header := struct { u8 id; u16 timestamp; }; };
        event { name = a; id = 1; fields := struct { u8 n; }; };
        event { name = b; id = 2; fields := struct { u16 n; integer { size = 8; signed = true; } m; }; };
        event { name = c; id = 3; fields := struct { string text; u8 n; }; };",
    );
    let ids = [[1; 300], std::array::from_fn(|n| 1 + n as u8 % 2), std::array::from_fn(|n| 1 + n as u8 % 3)].concat();
    let (mut bytes, mut times, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for (id, n) in ids.into_iter().zip((0..=250).cycle()) {
        let time = 1 + 777 * times.len() as u64;
        bytes.push(id);
        bytes.extend((time as u16).to_le_bytes());
        let (payload, text) = match id {
            1 => (vec![n], format!("{n}")),
            2 => (vec![n, 1, 0xFF], format!("{} -1", 256 + u32::from(n))),
            _ => (vec![b'h', b'i', 0, n], format!("hi {n}")),
        };
        bytes.extend(payload);
        times.push(time);
        values.push(text);
    }
    let reading = Sample::new(&metadata, &bytes).read();
    assert_eq!((reading.times, reading.values, reading.notes), (times, values, vec![]));
}

#[test]
fn strings_and_sequences_among_fixed_events_are_read_in_any_window() {
    let metadata = tsdl(
        "typealias integer { size = 8; align = 8; encoding = UTF8; } := char;
        typealias integer { size = 8; align = 8; signed = true; } := i8;
        stream { event.header := struct { u32 timestamp; u8 id; }; };
        event { name = fixed; id = 0; fields := struct { u16 a; }; };
        event { name = texts; id = 1; fields := struct { string a; string b; u8 n; char c[n]; u32 d; }; };
        event { name = lists; id = 2; fields := struct { u8 n; i8 a[n]; u8 m; u16 b[m]; }; };
        event { name = apart; id = 3; fields := struct { u8 n; string a; u8 b[n]; }; };
        event { name = bare; id = 4; fields := struct { }; };",
    );
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bytes = Vec::new();
    let mut want = Vec::new();
    let mut id = 0;
    for time in 1..=5000_u32 {
        // Some classes come in long streaks.
        id = if rng.u8(..if id == 0 { 20 } else { 2 }) == 0 { rng.u8(..5) } else { id };
        bytes.extend(time.to_le_bytes().into_iter().chain([id]));
        let count = rng.u8(..40);
        let text = "x".repeat(count.into());
        let list = |first: i32| format!("{:?}", (first..first + i32::from(count)).collect::<Vec<_>>());
        let (values, fields) = match id {
            0 => (count.to_string(), vec![count, 0]),
            1 => {
                let fields = [text.as_bytes(), b"\0y\0", &[count], text.as_bytes(), &[7, 0, 0, 0]].concat();
                (format!("{text} y {count} {text} 7"), fields)
            }
            2 => {
                let narrow = (0..count).map(|item| item.wrapping_sub(5));
                let wide = (0..count).flat_map(|item| [item, 1]);
                let fields = [count].into_iter().chain(narrow).chain([count]).chain(wide).collect();
                (format!("{count} {} {count} {}", list(-5), list(256)), fields)
            }
            3 => (format!("{count} z {}", list(0)), [count, b'z', 0].into_iter().chain(0..count).collect()),
            _ => (String::new(), Vec::new()),
        };
        bytes.extend(fields);
        want.push(values);
    }
    let sample = Sample::new(&metadata, &bytes);
    for window in [64, 1000, 64 << 10] {
        let reading = sample.scan(Scan { window, ..Scan::whole() });
        assert_eq!(reading.notes, []);
        assert!(reading.times.iter().copied().eq(1..=5000));
        assert!(reading.values == want, "in windows of {window}");

        let texts = sample.scan(Scan { window, wants: Arc::new(|class| class.name == "texts"), ..Scan::whole() });
        assert!(texts.values.iter().eq(want.iter().filter(|values| values.contains(" y "))));
    }

    // A further event, whose sequence claims more bytes than there are.
    bytes.extend(5001_u32.to_le_bytes().into_iter().chain([2, 200, 1, 2, 3]));
    let reading = Sample::new(&metadata, &bytes).read();
    assert!(reading.values == want && reading.said(NoteKind::Damage).len() == 1);
}
