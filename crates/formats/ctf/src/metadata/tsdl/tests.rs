use tracemill_core::{ByteOrder, Form};

use crate::compile::links::Linked;
use crate::metadata::model::{Dialect, Field, Shape};
use crate::metadata::tests::{member, payload, refusal, sound};

fn modern(types: &str, fields: &str) -> String {
    format!(
        "/* CTF 1.8 */ typealias integer {{ size = 8; }} := u8; typealias integer {{ size = 16; }} := unsigned short;
        {types} trace {{ major = 1; minor = 8; byte_order = le; }}; event {{ name = e; fields := struct {{ {fields} }}; }};"
    )
}

fn early(types: &str, fields: &str) -> String {
    format!(
        "{types} trace {{ major = 1; minor = 6; word_size = 32; }};
        stream {{
            event {{ header_type = event_header_2; header_type_ext = event_header_2_ext; }};
            packet {{ context_type = struct {{ uint32_t content_size; uint32_t packet_size; }}; }};
        }};
        event {{ name = e; stream = 0; fields = struct {{ {fields} }}; }};"
    )
}

fn labels(field: &Field) -> Vec<(&str, &[(i128, i128)])> {
    let Form::Enum(labels) = &field.int().unwrap().form else { panic!("this is no enumeration") };
    labels.iter().map(|label| (label.name.as_str(), &label.ranges[..])).collect()
}

fn event_header(linked: &Linked) -> &Field {
    linked.class().streams[0].event_header.as_ref().unwrap()
}

#[test]
fn typedef_stands_anywhere_among_the_specifiers() {
    let declarations = [
        ("typedef u8 t;", "u8"),
        ("u8 typedef t;", "u8"),
        ("const typedef u8 const t;", "u8"),
        ("unsigned short typedef t;", "u16"),
        ("unsigned short const typedef const other, t[2];", "u16[2]"),
        ("integer { size = 4; } typedef t;", "u4"),
        ("string typedef t;", "string"),
        ("struct { u8 x; } typedef t;", "{x: u8}"),
        ("struct s { u8 x; }; struct s const typedef t;", "{x: u8}"),
        ("enum : u8 { A } typedef t;", "enum u8"),
        ("typealias u8 [3] := other, t;", "u8[3]"),
    ];
    for (declaration, ty) in declarations {
        let at_top = modern(declaration, "t a;");
        let in_structure = modern("", &format!("{declaration} t a;"));
        let in_block = modern("", "t a;").replace("name = e;", &format!("name = e; {declaration}"));
        for text in [at_top, in_structure, in_block] {
            assert_eq!(payload(&sound(&text)), format!("a: {ty}"), "{text}");
        }
    }
}

#[test]
fn declarators_follow_c() {
    let fields = [
        ("u8 a, _b[2][3];", "a: u8, b: u8[3][2]"),
        ("u8 (a), ((b)[2])[3];", "a: u8, b: u8[3][2]"),
        ("u8 n; u8 a[(n)], b[(+2)];", "n: u8, a: u8[], b: u8[2]"),
        ("const u8 const a; integer { size = (3); } const b;", "a: u8, b: u3"),
        ("u8 a:3, :2, b:1, :0; u8 :1;", "a: u3, b: u1"),
        ("u8 gr\\u00f6ße; u8 a[größe];", "größe: u8, a: u8[]"),
        ("integer { size = 8; encoding = UTF8; } a[4];", "a: string"),
    ];
    for (text, expected) in fields {
        assert_eq!(payload(&sound(modern("", text))), expected);
    }
}

#[test]
fn layout_has_the_specified_defaults() {
    let fields = "integer { size = 5; } a; integer { size = 24; byte_order = network; } b;
        struct { u8 x; integer { size = 8; align = 32; } y; } c; struct { u8 x; } align(64) d;
        floating_point { exp_dig = 8; mant_dig = 24; } e; struct { unsigned short x:12; } f;";
    let linked = sound(modern("", fields));
    assert_eq!([0, 1, 2, 3, 4, 5].map(|index| member(&linked, index).align), [1, 8, 32, 64, 8, 16]);
    assert_eq!([0, 1].map(|index| member(&linked, index).scalar().unwrap().order), [None, Some(ByteOrder::Big)]);
}

#[test]
fn enumerations_count_on_from_the_last_value() {
    let linked = sound(modern("", r#"enum : u8 { A, "\u00e9" = 5 ... (7), C, A = 'a', L"w", } a;"#));
    let expected: [(_, &[_]); 4] = [("A", &[(0, 0), (97, 97)]), ("é", &[(5, 7)]), ("C", &[(8, 8)]), ("w", &[(98, 98)])];
    assert_eq!(labels(member(&linked, 0)), expected);
}

#[test]
fn variants_take_their_ranges_from_the_tag() {
    let linked = sound(modern("variant v { u8 B; u8 _A; };", "enum : u8 { A = 1 ... 3, B } t; variant v <t> a;"));
    assert_eq!(linked.link(member(&linked, 1)).choices, [[(4, 4)], [(1, 3)]]);
}

#[test]
fn mistakes_are_named_with_their_place() {
    assert!(refusal(modern("", "\n  u9 a;")).contains("line 3, column 3: the type `u9` is not declared"));
    assert!(refusal(modern("", "u8 a[n]; u8 n;")).contains("`n` is not declared before"));
    assert!(refusal(modern("integer { size = 8; } x;", "")).contains("is `typedef` missing?"));
    assert!(refusal(modern("", "u8 (a;")).contains("expected `)`"));
    assert!(refusal(modern("", "integer { size = 8; align = 3; } a;")).contains("a power of two"));
    assert!(refusal(modern("", &"struct { ".repeat(200))).contains("nest deeper"));
}

#[test]
fn early_type_names_may_have_spaces() {
    let declarations = [
        ("typedef integer { size = 24; } unsigned short;", "unsigned short a;", "a: u24"),
        ("typedef uint8_t my small type;", "my small type a;", "a: u8"),
        ("typedef unsigned short port number; typedef port number two ports[2];", "two ports a;", "a: u16[2]"),
        ("typedef integer { size = 8; } small count;", "long a[small count];", "a: i32[]"),
    ];
    for (types, fields, expected) in declarations {
        assert_eq!(payload(&sound(early(types, fields))), expected);
    }
}

#[test]
fn early_types_are_known_by_their_bare_names() {
    let linked = sound(early("struct pair { long x; }; enum <uint8_t> mode { ON };", "pair a; mode b; struct pair c;"));
    assert_eq!(linked.class().dialect, Dialect::Early);
    assert_eq!(payload(&linked), "a: {x: i32}, b: enum u8, c: {x: i32}");
}

#[test]
fn a_declared_early_header_replaces_the_predefined_one() {
    assert_eq!(event_header(&sound(early("", ""))).align, 8);
    let types = "typedef integer { size = 32; align = 32; } uint32_t;
        struct event_header_2 { uint32_t timestamp; uint8_t id; };";
    let linked = sound(early(types, ""));
    assert_eq!(event_header(&linked).align, 32);
    assert_eq!(event_header(&linked).parts()[2].field.parts()[1].ranges, [(255, 255)]);
}

#[test]
fn nr_fields_is_the_length_of_the_bitmap_only() {
    for bitmap in
        ["uint1_t missing_fields[NR_FIELDS]", "array { length = NR_FIELDS; elem_type = uint1_t; } missing_fields"]
    {
        let linked = sound(early(&format!("struct event_header_2_ext {{ uint16_t id; {bitmap}; }};"), ""));
        let Shape::Variant(_, options) = &event_header(&linked).parts()[2].field.shape else { panic!() };
        assert_eq!(options[1].field.least_bits(), 16);
    }
    assert!(refusal(early("", "uint8_t a[NR_FIELDS];")).contains("`NR_FIELDS` is not declared"));
}
