use super::*;
use crate::{AccountOptions, FieldType, NamedType, Options, Target};

#[test]
fn values_of_every_type_read_back_with_their_schema() {
    let state = FieldType::Enum(Box::new(FieldType::Signed(8)), vec![("bad".into(), -3..=-1), ("good".into(), 0..=0)]);
    let point =
        FieldType::Struct(vec![NamedType::new("x", FieldType::Float(32)), NamedType::new("on", FieldType::Bool)]);
    let sample = EventType::new("sample", Kind::Instant)
        .field("state", state)
        .field("points", FieldType::Array(Box::new(point), None))
        .field("note", FieldType::Optional(Box::new(FieldType::Text)))
        .field("raw", FieldType::Blob)
        .field("big", FieldType::Unsigned(64));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    let mut writer = TraceWriter::new(&path, ConvertOptions::new(Target::Ctf2)).unwrap();
    let id = writer.declare(&sample).unwrap();
    let points = Datum::List(vec![Datum::List(vec![1.5.into(), true.into()])]);
    writer
        .write(id, NewEvent::at(9), &[(-2).into(), points, "é".into(), [1, 255][..].into(), u64::MAX.into()])
        .unwrap();
    writer
        .write(id, NewEvent::at(3).thread(4, 5), &[0.into(), Datum::List(vec![]), Datum::Null, [][..].into(), 0.into()])
        .unwrap();
    assert!(!path.exists());
    writer.finish().unwrap();

    let trace = Options::new().strict(true).open([&path]).unwrap();
    assert_eq!(trace.schema().unwrap()[0].fields, sample.fields);
    let mut events = trace.events();
    let mut lines = Vec::new();
    while let Some(event) = events.next().unwrap() {
        let values: Vec<_> = event.fields().map(|(_, value)| value.to_string()).collect();
        lines.push(format!("{} {} {}", event.time(), event.tid().unwrap(), values.join("|")));
    }
    assert_eq!(lines, ["3 5 good|[]|null||0", "9 1 bad|[{x: 1.5, on: true}]|é|01ff|18446744073709551615"]);
}

#[test]
fn spans_keep_their_durations_in_every_format_that_has_spans() {
    for target in [Target::Ctf1, Target::Ctf2, Target::Ctf2Prop, Target::Ctf16, Target::XRay, Target::Heph] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace");
        let mut writer = TraceWriter::new(&path, ConvertOptions::new(target)).unwrap();
        let types = [("job", Kind::Begin), ("job", Kind::End), ("step", Kind::Span)];
        let [begin, end, whole] = types.map(|(name, kind)| writer.declare(&EventType::new(name, kind)).unwrap());
        writer.write(end, NewEvent::at(100), &[]).unwrap();
        writer.write(whole, NewEvent::at(20).lasting(30), &[]).unwrap();
        writer.write(begin, NewEvent::at(10), &[]).unwrap();
        writer.finish().unwrap();

        let options =
            if target == Target::XRay { Options::new().instr_map(path.with_extension("yaml")) } else { Options::new() };
        let rows = options.open([path]).unwrap().account(&AccountOptions::default()).unwrap().rows;
        let rows: Vec<_> = rows.iter().map(|row| (&*row.name, row.sum, row.self_time)).collect();
        assert_eq!(rows, [("job", 90, 60), ("step", 30, 30)], "{target:?}");
    }
}

#[test]
fn a_value_that_does_not_fit_its_type_is_refused() {
    let mut writer = TraceWriter::new("unwritten", ConvertOptions::new(Target::Ctf1)).unwrap();
    let id = writer.declare(&EventType::new("e", Kind::Instant).field("n", FieldType::Unsigned(8))).unwrap();
    let mut cause = |values: &[Datum<'_>]| writer.write(id, NewEvent::at(0), values).unwrap_err().to_string();
    assert_eq!(cause(&[256.into()]), "an event `e` cannot be written: in `n`, Integer(256) is no u8");
    assert!(cause(&["1".into()]).contains("is no u8") && cause(&[]).contains("1 values are needed, and 0"));
    assert!(TraceWriter::new("unwritten", ConvertOptions::to("ctf3")).is_err());
}
