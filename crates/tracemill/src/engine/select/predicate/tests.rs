use std::sync::Arc;

use tracemill_core::{Batch, Catalog, Int, Kind, Layout, Member, Record, StreamInfo, TraceInfo};

use super::*;
use crate::engine::select::expression::parse;

/// Whether `filter` holds of an event whose one field, `x`, has this type and these slots. They may refer to `bytes`.
fn holds(filter: &str, ty: Type, slots: &[u64], bytes: &[u8]) -> bool {
    let trace = Arc::new(TraceInfo::default());
    let layout = Layout::new([None, None, None, Some([Member::new("x", ty)].into())]);
    let catalog = Arc::new(Catalog::default());
    let class = catalog.add(EventClass::new(&trace, "event", Kind::Instant, Arc::new(layout)));
    let stream = StreamInfo { name: String::new(), path: "".into(), trace, clock: None, group: 0, size: 0 };
    let mut batch = Batch::new(catalog.clone(), Arc::new(stream));
    batch.slots = slots.into();
    batch.bytes = bytes.into();
    let record = Record { nanos: 0, cycles: 0, class, slot: 0, shared: 0 };
    Predicate::new(&parse(filter).unwrap(), catalog.get(class)).holds(batch.event(&record), &ThreadFacts::UNKNOWN)
}

/// How the field compares with `constant`, as `<`, `=` or `>`. All six operators must agree, on either side.
fn order(field: &str, constant: &str, ty: Type, slots: &[u64], bytes: &[u8]) -> char {
    let holds = |filter: String| holds(&filter, ty.clone(), slots, bytes);
    let results = ["<", "<=", "==", "!=", ">=", ">"].map(|operator| holds(format!("{field} {operator} {constant}")));
    let mirrored = [">", ">=", "==", "!=", "<=", "<"].map(|operator| holds(format!("{constant} {operator} {field}")));
    assert_eq!(results, mirrored);
    match results {
        [true, true, false, true, false, false] => '<',
        [false, true, true, false, true, false] => '=',
        [false, false, false, true, true, true] => '>',
        _ => panic!("the operators disagree on {constant}: {results:?}"),
    }
}

#[test]
fn a_constant_is_rounded_as_the_float_field_was() {
    let single = |value: f32, constant| order("x", constant, Type::Float(32), &[value.to_bits().into()], &[]);
    assert_eq!(["0.1", "0.10000000149011612", "0.1000001", "0.0999999"].map(|c| single(0.1, c)), ['=', '=', '<', '>']);
    assert_eq!(single(1e30, "1000000000000000000000000000000"), '=');
    assert_eq!([single(0.0, "1e-60"), single(f32::INFINITY, "1e60")], ['<', '>']);

    let half = |bits: u64, constant| order("x", constant, Type::Float(16), &[bits], &[]);
    assert_eq!(["0.1", "0.0999756", "0.1001", "0.0999"].map(|c| half(0x2E66, c)), ['=', '=', '<', '>']);
    assert_eq!(
        [half(1, "6e-8"), half(0x7BFF, "65504"), half(0x7BFF, "65520"), half(0xAE66, "-0.1")],
        ['=', '=', '<', '=']
    );

    assert_eq!(order("x", "0.1", Type::Float(64), &[f64::from(0.1f32).to_bits()], &[]), '>');
}

#[test]
fn a_nested_float_keeps_its_width() {
    let element = Type::Struct([Member::new("n", Type::unsigned(8)), Member::new("f", Type::Float(32))].into());
    let ty = Type::Optional(Arc::new(Type::array(element, None, None)));
    let slots = [1, 2, 0, 0, 0, 0.1f32.to_bits().into()];
    assert_eq!(order("x[1].f", "0.1", ty.clone(), &slots, &[]), '=');
    assert!(!holds("x[2].f == 0.1", ty.clone(), &slots, &[]));
    assert!(holds("x == null", ty, &[0], &[]));
}

#[test]
fn wide_integers_are_compared_exactly() {
    let wide = |signed, bytes: &[u8], constant: &str| {
        let ty = Type::Wide(Int::new(8 * bytes.len() as u32, signed));
        order("x", constant, ty, &[Batch::reference(0, bytes.len())], bytes)
    };
    let largest = [u128::MAX.to_string(), (u128::MAX - 1).to_string(), format!("{:#x}0", u128::MAX), "5".into()];
    assert_eq!(largest.map(|constant| wide(false, &[0xFF; 16], &constant)), ['=', '>', '<', '>']);
    assert_eq!(wide(true, &[0xFF; 32], "-1"), '=');
    assert_eq!(wide(true, &i128::MIN.to_le_bytes(), &i128::MIN.to_string()), '=');
    assert_eq!(["1e77", "2e77"].map(|constant| wide(false, &[0xFF; 32], constant)), ['>', '<']);
    assert_eq!(order("x", &u128::MAX.to_string(), Type::unsigned(64), &[u64::MAX], &[]), '<');
}

#[test]
fn a_mask_keeps_bits_and_binds_before_a_comparison() {
    let of_0x35 = |filter| holds(filter, Type::unsigned(32), &[0x35], &[]);
    for filter in ["x & 4", "x&0xF==5", "(x & 0xF0) == 0x30", "(x & 1 && x & 4)", "!(x & 2)", "x & 3 in (0, 1)"] {
        assert!(of_0x35(filter), "{filter}");
    }
    for filter in ["x & 2", "x & 0xF == 0x35", "(x & 1) && x & 8", "y & 1", "name & 1"] {
        assert!(!of_0x35(filter), "{filter}");
    }
    assert!(holds("x & 0xFF == 0xFE", Type::Int(Int::new(8, true)), &[-2i64 as u64], &[]));
    assert!(holds("x & 6 == 6", Type::Wide(Int::new(256, false)), &[Batch::reference(0, 32)], &[0xFF; 32]));
    assert!(!holds("x & 1", Type::Float(64), &[1f64.to_bits()], &[]));
}

#[test]
fn a_list_is_a_comparison_with_each_member() {
    let of_7 = |filter| holds(filter, Type::unsigned(32), &[7], &[]);
    for filter in ["x in (1, 7)", "x IN [7]", "x not in (1,2)", "name in ('other', 'ev*')", "not y in (7)"] {
        assert!(of_7(filter), "{filter}");
    }
    for filter in ["x in (1, 2)", "x not in (1, 7)", "y in (7)", "y not in (7)"] {
        assert!(!of_7(filter), "{filter}");
    }
}
