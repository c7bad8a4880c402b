//! Traces built packet by packet, read through the format's public face.

use tracemill_core::{Batch, NoteKind};

use super::*;

/// Its start and its one attribute.
type Span = (u64, String);

/// A packet with a string attribute, or if `text` is empty, a number.
fn packet(counter: u32, start: u64, text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    packet::put_event(&mut out, (1, counter, 0), (start, start.saturating_add(5)), b"sixty-four", |out| {
        packet::put_text(out, b"a");
        if text.is_empty() {
            out.push(packet::UNSIGNED);
            out.extend((0x0102_0304_0506_0700 | start).to_be_bytes());
        } else {
            out.push(packet::STRING);
            packet::put_text(out, text.as_bytes());
        }
    });
    out
}

/// 200 packets of 64 bytes.
fn uniform() -> Vec<u8> {
    (0..200).flat_map(|index| packet(index, u64::from(index) + 1, "")).collect()
}

fn read_with(bytes: &[u8], scan: Scan) -> (Vec<Span>, bool) {
    let stream = open_input(Input::in_memory(Path::new("trace"), bytes.into())).streams.remove(0);
    let mut batch = Batch::new(Arc::default(), stream.info().clone());
    let mut spans = Vec::new();
    let mut is_damaged = false;
    for mut segment in stream.segments(Arc::new(scan)) {
        let mut goes_on = true;
        while goes_on {
            batch.clear();
            goes_on = segment.read(&mut batch);
            is_damaged |= batch.before.iter().chain(&batch.after).any(|note| note.kind == NoteKind::Damage);
            for event in batch.records.iter().map(|record| batch.event(record)) {
                spans.push((event.time() as u64, event.field("a").map(|value| value.to_string()).unwrap_or_default()));
            }
        }
    }
    spans.sort_by_key(|span| span.0);
    (spans, is_damaged)
}

/// The spans, and whether there was damage. Also checks that all ways of reading agree.
fn read(bytes: &[u8]) -> (Vec<Span>, bool) {
    let reading = read_with(bytes, Scan::whole());
    assert!(read_with(bytes, Scan { window: 50, ..Scan::whole() }) == reading);
    assert!(read_with(bytes, Scan { window: 700, sorted: false, ..Scan::whole() }) == reading);
    reading
}

#[test]
fn text_is_cut_between_characters() {
    let mut out = Vec::new();
    assert!(!packet::put_text(&mut out, "é".repeat(40_000).as_bytes()));
    assert_eq!(out[..2], 65_534u16.to_be_bytes());
    assert_eq!(str::from_utf8(&out[2..]), Ok("é".repeat(32_767).as_str()));
}

#[test]
fn any_times_and_sizes_are_read() {
    let spans = [(1 << 60, 1), (0, 600), (u64::MAX, 65_535), (7, 65_535), (8, 3), (1 << 46, 513)];
    let mut spans = spans.map(|(start, size)| (start, "x".repeat(size)));
    let bytes: Vec<_> =
        spans.iter().zip(0..).flat_map(|((start, text), counter)| packet(counter, *start, text)).collect();
    spans.sort();
    assert!(read(&bytes) == (spans.to_vec(), false));
}

#[test]
fn a_wrong_size_that_leads_to_a_later_packet_hides_none() {
    let mut bytes = uniform();
    let (whole, _) = read(&bytes);
    bytes[64 * 10 + 6] ^= 0x10;
    assert_eq!(read(&bytes), ([&whole[..10], &whole[11..]].concat(), true));
}

#[test]
fn a_packet_that_damage_reaches_into_is_given_up() {
    let (whole, _) = read(&uniform());
    for at in 64 * 10..64 * 11 - 3 {
        let mut bytes = uniform();
        bytes.drain(at..at + 3);
        let (spans, is_damaged) = read(&bytes);
        assert!(is_damaged && spans.len() >= 198 && spans.iter().all(|span| whole.contains(span)), "at {at}");
        assert!(spans.contains(&whole[11]), "at {at}");

        let mut bytes = uniform();
        bytes[at..64 * 20].fill(0);
        assert_eq!(read(&bytes), ([&whole[..10], &whole[20..]].concat(), true), "at {at}");
    }
}

#[test]
fn a_huge_last_packet_is_found_after_noise() {
    let mut huge = Vec::new();
    packet::put_event(&mut huge, (1, 1, 0), (9, 9), b"huge", |out| {
        packet::put_text(out, b"b");
        out.extend([packet::ARRAY | packet::UNSIGNED, 0xFF, 0xFF]);
        out.extend(vec![1; 8 * 0xFFFF]);
    });
    let (spans, is_damaged) = read(&[packet(0, 1, "x"), b"noise".to_vec(), huge].concat());
    assert_eq!((spans, is_damaged), (vec![(1, "x".into()), (9, String::new())], true));
}
