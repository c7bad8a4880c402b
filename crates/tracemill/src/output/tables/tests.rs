//! Traces that would swell as tables: each gives its right values, or is refused at a limit.

use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, UInt64Type};
use arrow_array::{Array, RecordBatch, StringArray};
use tracemill_heph::packet;

use super::limits::{MAX_ADDED_COLUMNS, MAX_CLASSES, MAX_TABLES};
use super::*;
use crate::Options;
use crate::{Result, SpanOptions, Trace};

/// A Heph trace of `count` events. `names` gives each its name and that of its one field, whose value is its number.
pub(super) fn heph(folder: &Path, count: usize, names: impl Fn(usize) -> [String; 2]) -> PathBuf {
    let mut bytes = Vec::new();
    for number in 0..count {
        let [name, field] = names(number);
        let time = number as u64;
        packet::put_event(&mut bytes, (1, number as u32, 0), (time, time), name.as_bytes(), |out| {
            packet::put_text(out, field.as_bytes());
            out.push(packet::UNSIGNED);
            out.extend(time.to_be_bytes());
        });
    }
    let path = folder.join("trace");
    std::fs::write(&path, bytes).unwrap();
    path
}

/// A CTF trace with one class of event, `e`.
pub(super) fn ctf(folder: &Path, fields: &str, stream: &[u8]) -> Trace {
    let metadata = format!(
        "/* CTF 1.8 */ typealias integer {{ size = 8; }} := u8; trace {{ major = 1; minor = 8; byte_order = le; }};
        event {{ name = e; fields := struct {{ {fields} }}; }};"
    );
    std::fs::write(folder.join("metadata"), metadata).unwrap();
    std::fs::write(folder.join("stream"), stream).unwrap();
    Trace::open(folder).unwrap()
}

fn batches(trace: &Trace, name: &str) -> Result<Vec<RecordBatch>> {
    let mut reader =
        Tables::new(trace)?.reader(&[name.into()], &Projection::default(), &SpanOptions::new(), None, None)?;
    std::iter::from_fn(|| reader.next_batch().transpose()).map(|batch| Ok(batch?.1)).collect()
}

fn table(trace: &Trace, name: &str) -> RecordBatch {
    let batches = batches(trace, name).unwrap();
    arrow_select::concat::concat_batches(&batches[0].schema(), &batches).unwrap()
}

fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn one_name_too_many_is_refused_though_no_thread_sees_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = heph(folder.path(), MAX_CLASSES + 1, |number| [format!("n{number}"), "x".into()]);
    let trace = Options::new().threads(2).open([path]).unwrap();
    assert_refused(Tables::new(&trace).unwrap().names(), "over 100,000 event names");
}

#[test]
fn too_many_tables_at_once_are_refused_and_each_alone_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let trace = Trace::open(heph(folder.path(), MAX_TABLES + 1, |number| [format!("n{number}"), "x".into()])).unwrap();
    let tables = Tables::new(&trace).unwrap();
    assert_refused(
        tables.reader(&tables.names().unwrap(), &Projection::default(), &SpanOptions::new(), None, None),
        "over 10,000 event names",
    );
    assert_eq!(table(&trace, "n9999")["x"].as_primitive::<UInt64Type>().values(), &[9999]);
}

#[test]
fn layouts_of_one_name_share_a_table_up_to_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let layouts = MAX_ADDED_COLUMNS + 1;
    let trace = Trace::open(heph(folder.path(), 2 * layouts, |n| ["e".into(), format!("f{}", n % layouts)])).unwrap();
    let rows = table(&trace, "e");
    for layout in 0..layouts {
        let cells = rows[&format!("f{layout}")].as_primitive::<UInt64Type>().iter().enumerate();
        let filled: Vec<_> = cells.filter_map(|(row, cell)| Some((row, cell? as usize))).collect();
        assert_eq!(filled, [(layout, layout), (layout + layouts, layout + layouts)]);
    }

    let trace = Trace::open(heph(folder.path(), layouts + 1, |number| ["e".into(), format!("f{number}")])).unwrap();
    assert_refused(batches(&trace, "e"), "over 1,000 columns that further layouts add to the table of `e`");
    assert_eq!(table(&trace, EVENTS).num_rows(), layouts + 1);
}

#[test]
fn a_wide_event_keeps_each_value_in_its_column() {
    let folder = tempfile::tempdir().unwrap();
    let strings: String = (0..300).map(|number| format!("string s{number};")).collect();
    let event = |row: usize| (0..300).map(|number| format!("{row}.{number}\0")).collect::<String>() + "\x01";
    let fields = strings + "enum : u8 { off, on } state;";
    let rows = table(&ctf(folder.path(), &fields, (event(0) + &event(1)).as_bytes()), "e");
    let texts = |column: &str| rows[column].as_string::<i32>().iter().flatten().collect::<Vec<_>>();
    assert_eq!(texts("s0"), ["0.0", "1.0"]);
    assert_eq!(texts("s299"), ["0.299", "1.299"]);
    assert_eq!(texts("state_label"), ["on", "on"]);
}

#[test]
fn large_rows_come_fewer_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let trace = ctf(folder.path(), &format!("u8 {};", "x".repeat(60_000)), &[7; 3000]);
    let rows: Vec<_> = batches(&trace, EVENTS).unwrap().iter().map(RecordBatch::num_rows).collect();
    assert!(rows.iter().sum::<usize>() == 3000 && rows.iter().all(|&rows| rows < 1500), "{rows:?}");
}

#[test]
fn empty_elements_are_kept_up_to_a_limit() {
    let kinds = ["struct { } a[60000];", "struct { struct { } b[600]; } a[100];", "struct { u8 b[n]; } a[60000];"];
    for kind in kinds {
        let folder = tempfile::tempdir().unwrap();
        let fields = format!("u8 n; {kind}");
        let rows = table(&ctf(folder.path(), &fields, &[0; 2]), "e");
        let lists = rows["a"].as_list::<i32>();
        assert_eq!((lists.len(), lists.value(1).len()), (2, if kind.contains("[100]") { 100 } else { 60_000 }));

        let trace = ctf(folder.path(), &fields, &[0; 80]);
        for name in ["e", EVENTS] {
            assert_refused(batches(&trace, name), "over 4,194,304 empty elements");
        }
    }
}

#[test]
fn a_few_empty_elements_in_each_event_are_no_expansion() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(table(&ctf(folder.path(), "u8 n; struct { } a[n];", &[60; 80_000]), "e").num_rows(), 80_000);
}

#[test]
fn a_projection_has_its_columns_in_its_order() {
    let folder = tempfile::tempdir().unwrap();
    let trace = ctf(folder.path(), "u8 a; string s; enum : u8 { off, on } b;", b"\x07x\0\x01\x08yz\0\x00");
    let read = |name: &str, columns: &[&str]| {
        let columns = Some(columns.iter().map(|&column| column.into()).collect());
        let projection = Projection { columns, has_dictionaries: true };
        let mut reader = Tables::new(&trace)?.reader(&[name.into()], &projection, &SpanOptions::new(), None, None)?;
        Ok(reader.next_batch()?.unwrap().1)
    };
    let rows = read("e", &["b_label", "s"]).unwrap();
    let texts = |column: usize| rows.column(column).as_string::<i32>().iter().flatten().collect::<Vec<_>>();
    assert_eq!((rows.num_columns(), texts(0), texts(1)), (2, vec!["on", "off"], vec!["x", "yz"]));

    let rows = read(EVENTS, &["name", "host"]).unwrap();
    let names = rows["name"].as_dictionary::<Int32Type>().downcast_dict::<StringArray>().unwrap();
    assert_eq!(names.into_iter().collect::<Vec<_>>(), [Some("e"); 2]);
    assert_eq!(rows["host"].null_count(), 2);
    assert_refused(read("e", &["b_lable"]), "Did you mean `b_label`?");
}
