//! Files change between rounds that the tests make themselves, so nothing depends on timing.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tracemill_core::Note;

use super::LinePrinter;
use crate::engine::follow::{Follower, Watch};
use crate::{Options, Outcome, PrintFormat, PrintOptions, Selection};

const METADATA: &str = "/* CTF 1.8 */
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; u32 stream_instance_id; }; };
stream {
  packet.context := struct { u64 timestamp_begin; u64 timestamp_end; u32 packet_size; u32 packet_seq_num; };
  event.header := struct { u64 timestamp; };
};
event { name = e; fields := struct { u32 n; }; };";

/// Packets of one stream, each with one event whose time is 100 more than the packet's number.
fn packets(numbers: std::ops::Range<u32>) -> Vec<u8> {
    let packet = |number: u32| {
        let time = (100 + u64::from(number)).to_le_bytes();
        let [magic, size, number] = [0xC1FC_1FC1, 8 * 44, number].map(u32::to_le_bytes);
        [&magic[..], &[0; 4], &time, &time, &size, &number, &time, &number].concat()
    };
    numbers.flat_map(packet).collect()
}

/// Heph spans with the same times.
fn spans(numbers: std::ops::Range<u32>) -> Vec<u8> {
    let span = |number: u32| {
        let time = (100 + u64::from(number)).to_be_bytes();
        let [magic, size, counter] = [0xC1FC_1FB7, 43, number].map(u32::to_be_bytes);
        [&magic[..], &size, &[0; 4], &counter, &[0; 8], &time, &time, b"\0\x01e"].concat()
    };
    numbers.flat_map(span).collect()
}

fn append(path: &Path, bytes: &[u8]) {
    fs::OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(bytes).unwrap();
}

/// Follows `path` with a round after each step, and gives the numbers of the printed events.
fn follow(path: &Path, steps: &[&dyn Fn()]) -> (Vec<u32>, Outcome) {
    let options = Options::new();
    let print = PrintOptions { format: PrintFormat::JsonLines, ..PrintOptions::default() };
    let mut output = Vec::new();
    let mut follower =
        Follower::new(&options, &Selection::new(), |limit| LinePrinter::new(&print, &mut output, limit)).unwrap();
    let paths = [path.to_owned()];
    let mut watch = Watch::new(&paths);
    for step in steps {
        step();
        let changes = watch.look();
        follower.see_off(&changes).unwrap();
        follower.round(&paths, Note::clone).unwrap();
    }
    let outcome = follower.finish().unwrap();
    let events = serde_json::Deserializer::from_slice(&output).into_iter::<serde_json::Value>();
    (events.map(|event| event.unwrap()["ts"].as_u64().unwrap() as u32 - 100).collect(), outcome)
}

/// Runs a test on a CTF folder and on a Heph file, with the followed path, the stream's file and its encoder.
fn in_both_formats(test: impl Fn(&Path, &Path, fn(std::ops::Range<u32>) -> Vec<u8>)) {
    let (_scratch, folder) = ctf_folder();
    test(&folder, &folder.join("stream"), packets);
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("spans");
    test(&file, &file, spans);
}

fn ctf_folder() -> (tempfile::TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("trace");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("metadata"), METADATA).unwrap();
    (scratch, folder)
}

fn up_to(count: u32) -> Vec<u32> {
    (0..count).collect()
}

#[test]
fn a_file_that_is_written_anew_is_read_from_its_start_whatever_its_size() {
    for more in [1, 5, 9] {
        in_both_formats(|path, file, encode| {
            let first = || append(file, &encode(0..5));
            let (numbers, outcome) = follow(path, &[&first, &|| fs::write(file, encode(5..5 + more)).unwrap()]);
            assert_eq!(numbers, up_to(5 + more));
            assert!(outcome.notes.iter().any(|note| note.reason.contains("truncated or replaced")));
        });
    }
}

#[test]
fn a_file_that_is_cut_in_the_middle_repeats_nothing() {
    in_both_formats(|path, file, encode| {
        let cut = || fs::write(file, encode(0..3)).unwrap();
        let (numbers, _) = follow(path, &[&|| append(file, &encode(0..5)), &cut, &|| append(file, &encode(5..9))]);
        assert_eq!(numbers, up_to(9));
    });
}

#[test]
fn a_file_that_loses_its_beginning_repeats_nothing() {
    in_both_formats(|path, file, encode| {
        let (numbers, _) = follow(path, &[&|| append(file, &encode(0..5)), &|| fs::write(file, encode(2..9)).unwrap()]);
        assert_eq!(numbers, up_to(9));
    });
}

#[test]
fn a_streams_second_file_that_is_cut_repeats_nothing() {
    let (_scratch, folder) = ctf_folder();
    let write = |name: &str, numbers| fs::write(folder.join(name), packets(numbers)).unwrap();
    let steps: [&dyn Fn(); 4] =
        [&|| write("a", 0..2), &|| write("b", 2..6), &|| write("b", 2..3), &|| write("b", 2..9)];
    assert_eq!(follow(&folder, &steps).0, up_to(9));
}

#[test]
fn a_file_that_is_slowly_copied_again_and_again_repeats_nothing() {
    in_both_formats(|path, file, encode| {
        let steps = [4, 2, 8, 5, 12, 9, 16].map(|count| move || fs::write(file, encode(0..count)).unwrap());
        assert_eq!(follow(path, &steps.each_ref().map(|step| step as &dyn Fn())).0, up_to(16));
    });
}

#[test]
fn a_folder_that_is_rotated_through_a_hidden_name_loses_nothing() {
    let (scratch, folder) = ctf_folder();
    // LTTng's chunks are one trace by their UUID.
    let metadata = METADATA.replace("major = 1;", "major = 1; uuid = \"2a6422d0-6cee-11e0-8c08-cb07d7b3a564\";");
    let start_chunk = |numbers| {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("metadata"), &metadata).unwrap();
        append(&folder.join("stream"), &packets(numbers));
    };
    let hidden = scratch.path().join(".old");
    let rotate = || {
        append(&folder.join("stream"), &packets(3..4));
        fs::rename(&folder, &hidden).unwrap();
        start_chunk(4..6);
    };
    let archive = || fs::rename(&hidden, scratch.path().join("archive")).unwrap();
    let (numbers, outcome) = follow(scratch.path(), &[&|| start_chunk(0..3), &rotate, &archive]);
    assert_eq!((numbers, outcome.lost_packets), (up_to(6), 0));
}

#[test]
fn a_file_that_is_renamed_gives_its_last_events_once() {
    in_both_formats(|path, file, encode| {
        let old = file.with_file_name("old_1");
        let rotate = || {
            append(file, &encode(3..5));
            fs::rename(file, &old).unwrap();
        };
        let late = || append(&old, &encode(5..6));
        let (numbers, outcome) =
            follow(path, &[&|| append(file, &encode(0..3)), &rotate, &late, &|| append(file, &encode(6..9))]);
        assert_eq!(numbers, up_to(9));
        assert_eq!((outcome.lost_packets, outcome.gaps), (0, 0));
    });
}

#[test]
fn a_file_that_is_deleted_gives_its_last_events() {
    in_both_formats(|path, file, encode| {
        let reuse = || {
            append(file, &encode(3..5));
            fs::remove_file(file).unwrap();
            append(file, &encode(5..9));
        };
        let (numbers, outcome) = follow(path, &[&|| append(file, &encode(0..3)), &reuse]);
        assert_eq!(numbers, up_to(9));
        assert_eq!((outcome.lost_packets, outcome.gaps), (0, 0));
    });
}

#[test]
fn a_copy_goes_on_where_its_original_was() {
    let (_scratch, folder) = ctf_folder();
    let file = folder.join("stream");
    let copy_and_truncate = || {
        append(&file, &packets(3..5));
        fs::copy(&file, folder.join("stream_1")).unwrap();
        fs::write(&file, packets(5..9)).unwrap();
    };
    assert_eq!(follow(&folder, &[&|| append(&file, &packets(0..3)), &copy_and_truncate]).0, up_to(9));
}

#[test]
fn packets_that_a_ring_of_files_overwrites_unread_are_loss() {
    let (_scratch, folder) = ctf_folder();
    let write = |name: &str, numbers| fs::write(folder.join(name), packets(numbers)).unwrap();
    let lap = || {
        write("chan_0", 8..10);
        write("chan_1", 6..8);
    };
    let (numbers, outcome) = follow(&folder, &[&|| write("chan_0", 0..2), &|| write("chan_1", 2..4), &lap]);
    assert_eq!(numbers, [0, 1, 2, 3, 6, 7, 8, 9]);
    assert_eq!(outcome.lost_packets, 2);
}

#[test]
fn an_idle_folder_needs_no_round() {
    let (_scratch, folder) = ctf_folder();
    let mut watch = Watch::new(std::slice::from_ref(&folder));
    assert!(watch.look().any);
    assert!(!watch.look().any);
    append(&folder.join("stream"), &packets(0..1));
    assert!(watch.look().any);
}
