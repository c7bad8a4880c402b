use super::*;
use crate::metadata::tests::{first_event, sound};

/// The steps for a payload with these TSDL fields. `store` is asked about each.
fn compile(order: &str, fields: &str, known: Known, store: impl Fn(usize) -> bool) -> Steps {
    let linked = sound(format!(
        "/* CTF 1.8 */ typealias integer {{ size = 8; }} := u8; typealias integer {{ size = 16; }} := u16;
        typealias integer {{ size = 32; align = 32; }} := u32;
        trace {{ major = 1; minor = 8; byte_order = {order}; }};
        event {{ name = e; fields := struct {{ {fields} }}; }};"
    ));
    Compiler::new(&linked, &[], known).root(&first_event(&linked).payload, Root::Payload, store).finish()
}

fn plan(fields: &str) -> Steps {
    compile("le", fields, Known::BYTE, |_| true)
}

#[track_caller]
fn run(step: &Step) -> &Run {
    let Step::Run(run) = step else { panic!("this step is no run") };
    run
}

/// The values that a run takes out of these bytes.
fn values(run: &Run, bytes: &[u8]) -> Vec<u64> {
    let mut padded: RunBytes = [0xAA; RUN_BYTES + 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    run.loads.iter().map(|load| load.read(&padded)).collect()
}

#[test]
fn fixed_fields_and_their_padding_are_one_run() {
    let steps = plan("u8 a; u32 b; u16 c[2];");
    assert_eq!(steps.len(), 1);
    let run = run(&steps[0]);
    assert_eq!((run.mask, run.bits), (31, 96));
    assert_eq!(values(run, &[1, 9, 9, 9, 2, 0, 0, 0x80, 3, 0, 0, 4]), [1, 0x8000_0002, 3, 0x400]);
}

#[test]
fn bits_fill_a_byte_from_the_end_that_its_order_names() {
    let fields = "integer { size = 3; } a; integer { size = 9; signed = true; } b; integer { size = 4; } c;";
    let read = |order| values(run(&compile(order, fields, Known::BYTE, |_| true)[0]), &[0b1010_0110, 0b0101_1100]);
    assert_eq!(read("le"), [0b110, (0b1_1001_0100 - 512i64) as u64, 0b0101]);
    assert_eq!(read("be"), [0b101, 0b0_0110_0101, 0b1100]);
}

#[test]
fn a_word_may_span_nine_bytes() {
    let fields = "integer { size = 4; } a; integer { size = 64; align = 1; } b;";
    let bytes = [0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE, 0x5F];
    let read = |order| values(run(&compile(order, fields, Known::BYTE, |_| true)[0]), &bytes);
    assert_eq!(read("le"), [0, 0xFFED_CBA9_8765_4321]);
    assert_eq!(read("be"), [1, 0x0325_4769_8BAD_CFE5]);
}

#[test]
fn alignment_after_a_string_is_found_at_run_time() {
    let steps = plan("string a; u32 b; u8 c;");
    let [_, Step::Text { store: true }, last] = &steps[..] else { panic!() };
    assert_eq!((run(last).mask, run(last).bits), (31, 40));
}

#[test]
fn a_long_run_is_split_and_loses_no_field() {
    let steps = plan("u32 a[16]; u32 b[16]; u8 c;");
    assert_eq!(steps.iter().map(|step| run(step).bits).collect::<Vec<_>>(), [512, 512, 8]);
    assert_eq!(steps.iter().map(|step| run(step).loads.len()).sum::<usize>(), 33);
}

#[test]
fn an_unwanted_length_is_kept_in_a_register_only() {
    let steps = compile("le", "u8 a; u8 n; u16 b[n];", Known::BYTE, |index| index == 2);
    let [first, Step::Numbers { count: Count::Register(register), bytes: 2, store: true, .. }] = &steps[..] else {
        panic!()
    };
    assert!(run(first).loads.is_empty());
    let mut registers = vec![0; register + 1];
    run(first).save(&std::array::from_fn(|index| index as u8 + 6), &mut registers);
    assert_eq!(registers[*register], 7);
}

#[test]
fn what_no_run_can_take_is_a_step_of_its_own() {
    let alone = |fields, known| matches!(compile("le", fields, known, |_| true).last(), Some(Step::Scalar { .. }));
    assert!(alone("integer { size = 3; } a;", Known::NOTHING));
    assert!(alone("integer { size = 128; } a;", Known::BYTE));
    assert!(alone("u16 a:12;", Known::BYTE));
    assert!(!alone("integer { size = 3; } a;", Known::BYTE));
}

#[test]
fn a_change_of_order_inside_a_byte_is_checked() {
    let is_checked = |fields| plan(fields).iter().any(|step| matches!(step, Step::Boundary));
    assert!(is_checked("integer { size = 3; } a; integer { size = 5; byte_order = be; } b;"));
    assert!(!is_checked("u8 a; integer { size = 5; byte_order = be; } b;"));
}

#[test]
fn a_variant_of_any_size_takes_the_first_option_that_fits() {
    for count in [3, 500] {
        let labels: String = (0..count).map(|n| format!("L{n} = {} ... {},", 10 * n, 10 * n + 10)).collect();
        let options: String = (0..count).map(|n| format!("u8 L{n};")).collect();
        let steps = plan(&format!("enum : u16 {{ {labels} }} t; variant <t> {{ {options} }} v;"));
        let Step::Select { branches, otherwise: None, .. } = &steps[1] else { panic!() };
        let chosen = [0, 10, 11, 10 * count, 10 * count + 1].map(|value| Some(branches.select(value)?.slot));
        assert_eq!(chosen, [Some(0), Some(0), Some(1), Some(count as u64 - 1), None]);
    }
}

#[test]
fn only_what_holds_on_all_paths_is_known() {
    let at = |modulus, remainder| Known { modulus, remainder, order: None };
    let met = at(64, 8).meet(at(32, 24));
    assert_eq!((met.modulus, met.remainder), (16, 8));
    assert_eq!(at(8, 3).meet(at(8, 4)).phase(), None);
}
