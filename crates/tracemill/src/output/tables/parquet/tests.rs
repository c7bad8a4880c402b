//! The files hold what was generated, as the `parquet` crate's own reader finds.

use std::fs::File;

use fastrand::Rng;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::record::Field;

use super::*;
use crate::Options;
use crate::output::tables::tests::{ctf, heph};

fn open(folder: &Path, name: &str) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(folder.join(format!("{name}.parquet"))).unwrap()).unwrap()
}

/// Each row, from the column `first` on.
fn rows(folder: &Path, name: &str, first: &str) -> Vec<String> {
    let rows = open(folder, name).into_iter().map(Result::unwrap);
    rows.map(|row| joined(row.get_column_iter().skip_while(|(name, _)| *name != first).map(|(_, field)| field)))
        .collect()
}

fn joined<'a>(fields: impl Iterator<Item = &'a Field>) -> String {
    fields.map(shown).collect::<Vec<_>>().join(" ")
}

fn shown(field: &Field) -> String {
    match field {
        Field::Group(members) => format!("({})", joined(members.get_column_iter().map(|(_, field)| field))),
        Field::ListInternal(list) => format!("[{}]", joined(list.elements().iter())),
        Field::Float(number) => number.to_bits().to_string(),
        Field::Double(number) => number.to_bits().to_string(),
        other => other.to_string(),
    }
}

fn first_chunk(folder: &Path, name: &str, column: &str) -> ColumnChunkMetaData {
    let file = open(folder, name);
    file.metadata().row_group(0).columns().iter().find(|chunk| chunk.column_descr().name() == column).unwrap().clone()
}

/// Numbers that stay, take a few values, rise, or are anything; and that change their way now and then.
struct Series {
    rng: Rng,
    way: u8,
    last: u64,
}

impl Series {
    fn next(&mut self) -> u64 {
        if self.rng.u32(..6000) == 0 {
            self.way = self.rng.u8(..5);
        }
        self.last = match self.way {
            0 => self.last,
            1 => [0, 1, u64::MAX, 1 << 63, 1 << 31][self.rng.usize(..5)],
            2 => self.last.wrapping_add(self.rng.u64(..300)),
            3 => self.rng.u64(..) >> self.rng.u32(6..12),
            _ => self.rng.u64(..),
        };
        self.last
    }
}

#[test]
fn every_type_and_encoding_reads_back() {
    let fields = "integer { size = 64; } a; integer { size = 64; signed = true; } b; integer { size = 32; } c;
        integer { size = 32; signed = true; } d; integer { size = 16; signed = true; } e; u8 f;
        floating_point { exp_dig = 8; mant_dig = 24; align = 8; } g;
        floating_point { exp_dig = 11; mant_dig = 53; align = 8; } h;
        string text; struct { } nothing; u8 n; struct { u8 m; u8 inner[m]; } lists[n];
        enum : u8 { one, two } tag; variant <tag> { string one; struct { u8 k; u8 items[k]; } two; } choice;";
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut series: [_; 13] = std::array::from_fn(|_| Series { rng: rng.fork(), way: rng.u8(..5), last: 0 });
        let mut stream = Vec::new();
        let mut want = Vec::new();
        for _ in 0..[1, 9, 130, 8192, 8200, 20_000][seed as usize] {
            let [a, b, c, d, e, f, g, h, text, lists, inner, tag, items] = series.each_mut().map(Series::next);
            for (number, bytes) in [a, b, c, d, e, f, g, h].iter().zip([8, 8, 4, 4, 2, 1, 4, 8]) {
                stream.extend(&number.to_le_bytes()[..bytes]);
            }
            let mut row =
                format!("{a} {} {} {} {} {} {} {h}", b as i64, c as u32, d as i32, e as i16, f as u8, g as u32);

            // Many of these are no UTF-8.
            let text: Vec<_> = text.to_le_bytes().into_iter().take_while(|&byte| byte != 0).chain([0]).collect();
            let shown_text = format!("\"{}\"", String::from_utf8_lossy(&text[..text.len() - 1]));
            stream.extend(&text);
            row += &format!(" {shown_text} null");

            let list = |length: u64| [&[0][..], &[1, 5], &[2, 5, 6]][length as usize % 3];
            let shown_list = |length: u64| ["(0 [])", "(1 [5])", "(2 [5 6])"][length as usize % 3];
            let lengths = (0..lists % 3).map(|nth| inner >> nth);
            stream.push((lists % 3) as u8);
            stream.extend(lengths.clone().flat_map(list));
            row += &format!(" {} [{}]", lists % 3, lengths.map(shown_list).collect::<Vec<_>>().join(" "));

            stream.push(tag as u8 % 2);
            if tag % 2 == 0 {
                stream.extend(text);
                row += &format!(" 0 \"one\" ({shown_text} null)");
            } else {
                stream.extend(list(items));
                row += &format!(" 1 \"two\" (null {})", shown_list(items));
            }
            want.push(row);
        }
        let (folder, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        assert!(!write(&ctf(folder.path(), fields, &stream), output.path(), &SpanOptions::new()).unwrap().is_damaged());
        let got = rows(output.path(), "e", "a");
        assert_eq!(got.len(), want.len());
        got.iter().zip(&want).for_each(|(got, want)| assert_eq!(got, want, "seed {seed}"));
    }
}

#[test]
fn a_column_has_the_encoding_that_suits_it_and_true_bounds() {
    let event = |number: i32| {
        let text = if number % 2 == 0 { b"b\0" } else { b"a\0" };
        [&(number - 500).to_le_bytes()[..], &(number % 2 - 1).to_le_bytes(), text, format!("{number}\0").as_bytes()]
            .concat()
    };
    let fields = "integer { size = 32; signed = true; } rising; integer { size = 32; } few; string word; string own;";
    let (folder, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let trace = ctf(folder.path(), fields, &(0..2000).flat_map(event).collect::<Vec<_>>());
    write(&trace, output.path(), &SpanOptions::new()).unwrap();
    let check = |column: &str, encoding: Encoding, bounds: Statistics| {
        let chunk = first_chunk(output.path(), "e", column);
        let found = chunk.statistics().unwrap();
        assert!(chunk.encodings().contains(&encoding), "{column}: {:?}", chunk.encodings());
        assert_eq!(found.min_bytes_opt(), bounds.min_bytes_opt(), "{column}");
        assert_eq!(found.max_bytes_opt(), bounds.max_bytes_opt(), "{column}");
    };
    let integers = |least, greatest| Statistics::int32(Some(least), Some(greatest), None, None, false);
    let texts = |least, greatest| Statistics::byte_array(least, greatest, None, None, false);
    check("rising", Encoding::DELTA_BINARY_PACKED, integers(-500, 1499));
    check("few", Encoding::RLE_DICTIONARY, integers(0, u32::MAX as i32));
    check("word", Encoding::RLE_DICTIONARY, texts(Some("a".into()), Some("b".into())));
    check("own", Encoding::DELTA_LENGTH_BYTE_ARRAY, texts(None, None));
    assert_eq!(first_chunk(output.path(), EVENTS, "tid").statistics().unwrap().null_count_opt(), Some(2000));
}

#[test]
fn rare_and_frequent_rows_keep_their_order_and_any_threads_give_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    // `a` is rare in the first and the last run, and `b` in those between.
    let name = |number: usize| if number.is_multiple_of(100) == (12_288..36_864).contains(&number) { "b" } else { "a" };
    let path = heph(folder.path(), 48_000, |number| [name(number).into(), "x".into()]);
    let outputs = [1, 3].map(|threads| {
        let output = folder.path().join(threads.to_string());
        let trace = Options::new().threads(threads).piece_sizes(4096, 256).open([&path]).unwrap();
        write(&trace, &output, &SpanOptions::new()).unwrap();
        output
    });
    for table in ["a", "b"] {
        let numbers = (0..48_000).filter(|&number| name(number) == table).map(|number| number.to_string());
        assert!(rows(&outputs[0], table, "x").into_iter().eq(numbers), "{table}");
        assert!(open(&outputs[0], table).metadata().num_row_groups() > 2);
    }
    for table in ["a", "b", EVENTS, SPANS] {
        let [one, three] = outputs.each_ref().map(|output| std::fs::read(output.join(format!("{table}.parquet"))));
        assert!(one.unwrap() == three.unwrap(), "{table}");
    }
}

#[test]
fn where_row_groups_end_does_not_depend_on_what_buffers_held_before() {
    // A batch that once had one of the large events keeps its memory.
    let event = |number: u32| {
        let length = if number % 500 == 499 { 60_000_u32 } else { 3 };
        length.to_le_bytes().into_iter().chain((0..length).map(|_| 7))
    };
    let folder = tempfile::tempdir().unwrap();
    ctf(folder.path(), "integer { size = 32; } n; u8 a[n];", &(0..60_000).flat_map(event).collect::<Vec<_>>());
    let files = [1, 2, 3].map(|threads| {
        let output = tempfile::tempdir().unwrap();
        let trace = Options::new().threads(threads).piece_sizes(256, 4096).open([folder.path()]).unwrap();
        write(&trace, output.path(), &SpanOptions::new()).unwrap();
        assert!(open(output.path(), "e").metadata().num_row_groups() > 1);
        std::fs::read(output.path().join("e.parquet")).unwrap()
    });
    assert!(files[0] == files[1] && files[0] == files[2]);
}

#[test]
fn tables_that_take_several_passes_have_every_row() {
    let folder = tempfile::tempdir().unwrap();
    let trace = Trace::open(heph(folder.path(), 30, |number| [format!("n{}", number % 10), "x".into()])).unwrap();
    let output = folder.path().join("tables");
    let outcome = write_in_passes(&trace, &output, &SpanOptions::new(), 40).unwrap();
    assert_eq!((outcome.events, rows(&output, EVENTS, "ts").len(), rows(&output, SPANS, "ts").len()), (30, 30, 30));
    for number in 0..10 {
        let values = [number, number + 10, number + 20];
        assert_eq!(rows(&output, &format!("n{number}"), "x"), values.map(|value| value.to_string()));
    }
}
