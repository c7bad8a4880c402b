//! A real sender's datagrams, given to the receiver with some left out. What readers make of the files is tested
//! with them, beside `Trace::send`.

use std::sync::Arc;

use tracemill_heph::packet::{self, Lost};
use tracemill_wire::frame::METADATA;
use tracemill_wire::tally::Tally;
use tracemill_wire::{Endpoint, Packet, Sender};

use super::*;
use crate::Collected;

/// A test packet is seven words: begin, end, content bits, total bits, sequence, discarded, and two events in one.
const HEAD_WORDS: usize = 6;

/// A packet as it was stored.
#[derive(Debug, PartialEq)]
struct Stored {
    begin: u64,
    sequence: u64,
    discarded: u64,
    has_events: bool,
}

fn capture(send: impl FnOnce(&mut Sender)) -> Vec<Vec<u8>> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let endpoint = Endpoint::parse(&format!("udp://{}", socket.local_addr().unwrap())).unwrap();
    let mut sender = Sender::connect(&endpoint, u64::MAX, PATIENCE, Arc::default()).unwrap();
    send(&mut sender);
    sender.finish().unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut buffer = [0; 2048];
    std::iter::from_fn(|| socket.recv(&mut buffer).ok().map(|size| buffer[..size].to_vec())).collect()
}

/// Five packets of two events, which begin at 10, 20 and so on, and take 5.
fn ctf_datagrams() -> Vec<Vec<u8>> {
    capture(|sender| {
        sender.metadata(0, b"metadata".to_vec()).unwrap();
        for sequence in 0..5u64 {
            let begin = 10 * (sequence + 1);
            let bytes = [begin, begin + 5, 448, 448, sequence, 0, 77].map(u64::to_le_bytes).concat();
            let packet = Packet { bytes: &bytes, events: 2, discarded_at: 40, head_bits: 384, is_timed: true };
            sender.packet(0, 0, packet).unwrap();
        }
    })
}

/// Five events, whose counters start at 100.
fn heph_datagrams() -> Vec<Vec<u8>> {
    capture(|sender| {
        for counter in 100..105 {
            let mut event = Vec::new();
            packet::put_event(&mut event, (1, counter, 0), (0, 1), b"tick", |_| {});
            assert!(sender.heph(&event).unwrap());
        }
    })
}

/// The content of `file` after the datagrams, and the collector's counts.
fn collect<'a>(datagrams: impl IntoIterator<Item = &'a Vec<u8>>, file: &str) -> (Vec<u8>, Collected) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 1 << 20).unwrap();
    let mut receiver = Receiver::new(&store);
    for datagram in datagrams {
        receiver.take(datagram, "127.0.0.1:1".parse().unwrap());
        receiver.write(Urgency::Usual);
    }
    receiver.write(Urgency::Last);
    (std::fs::read(folder.path().join(file)).unwrap(), store.counts.into_inner().unwrap())
}

fn collect_ctf<'a>(datagrams: impl IntoIterator<Item = &'a Vec<u8>>) -> (Vec<Stored>, Collected) {
    let (bytes, counts) = collect(datagrams, "0001/stream_000000");
    let words: Vec<_> = bytes.chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect();
    let mut rest = &words[..];
    let packets = std::iter::from_fn(|| {
        let packet = rest.split_off(..*rest.get(3)? as usize / 64)?;
        let has_events = packet.len() > HEAD_WORDS;
        Some(Stored { begin: packet[0], sequence: packet[4], discarded: packet[5], has_events })
    });
    (packets.collect(), counts)
}

fn is_packet(datagram: &[u8], numbers: &[u64]) -> bool {
    Frame::parse(datagram).is_some_and(|frame| frame.stream != METADATA && numbers.contains(&frame.sequence))
}

fn is_tally(datagram: &[u8]) -> bool {
    Frame::parse(datagram).is_some_and(|frame| Tally::from_frame(&frame, &datagram[HEADER..]).is_some())
}

fn full(begin: u64, sequence: u64, discarded: u64) -> Stored {
    Stored { begin, sequence, discarded, has_events: true }
}

fn blank(begin: u64, sequence: u64, discarded: u64) -> Stored {
    Stored { begin, sequence, discarded, has_events: false }
}

#[test]
fn late_and_repeated_packets_are_no_loss() {
    let datagrams = ctf_datagrams();
    let (packets, counts) = collect_ctf(datagrams.iter().rev().chain(&datagrams));
    assert_eq!(packets, (0..5).map(|n| full(10 * (n + 1), n, 0)).collect::<Vec<_>>());
    assert_eq!((counts.repeated, counts.noise, counts.lost_events, counts.lost_packets), (5, 0, 0, 0));
}

#[test]
fn lost_first_middle_and_last_packets_all_show() {
    let (packets, counts) = collect_ctf(ctf_datagrams().iter().filter(|datagram| !is_packet(datagram, &[0, 2, 4])));
    assert_eq!(packets, [blank(20, 0, 0), full(20, 2, 2), full(40, 4, 4), blank(55, 6, 6)]);
    assert_eq!((counts.lost_events, counts.lost_packets), (6, 3));
}

#[test]
fn a_stream_of_which_nothing_came_shows_its_loss() {
    let (packets, _) = collect_ctf(ctf_datagrams().iter().filter(|datagram| !is_packet(datagram, &[0, 1, 2, 3, 4])));
    assert_eq!(packets, [blank(55, 0, 0), blank(55, 6, 10)]);
}

#[test]
fn an_end_that_never_came_is_a_lost_packet() {
    let (packets, counts) = collect_ctf(ctf_datagrams().iter().take_while(|datagram| !is_packet(datagram, &[2])));
    assert_eq!(packets, [full(10, 0, 0), full(20, 1, 0), blank(25, 3, 0)]);
    assert_eq!((counts.lost_events, counts.lost_packets), (0, 1));
}

#[test]
fn a_sender_with_no_tallies_has_its_lost_start_shown_in_a_packet_numbered_zero() {
    let datagrams = ctf_datagrams();
    let kept = datagrams.iter().filter(|datagram| !is_tally(datagram) && !is_packet(datagram, &[0, 1]));
    assert_eq!(collect_ctf(kept).0, [full(30, 0, 4), full(40, 3, 4), full(50, 4, 4)]);
}

#[test]
fn noise_is_counted_and_harms_nothing() {
    let datagrams = ctf_datagrams();
    let noise = [Vec::new(), b"hello".to_vec(), datagrams[0][..HEADER + 1].to_vec()];
    let (packets, counts) = collect_ctf(noise.iter().chain(&datagrams));
    assert_eq!((packets.len(), counts.noise, counts.traces), (5, 3, 1));
}

#[test]
fn a_whole_heph_trace_is_stored_as_it_was_sent() {
    let datagrams = heph_datagrams();
    let events: Vec<_> = datagrams.iter().filter(|datagram| packet::is_event(datagram)).cloned().collect();
    assert_eq!(collect(datagrams.iter().chain(&datagrams), "0001.heph").0, events.concat());
    assert_eq!(collect(&events, "0001.heph").0, events.concat());
}

#[test]
fn a_heph_trace_is_told_the_loss_that_its_counters_cannot_show() {
    let datagrams = heph_datagrams();
    let is_event = |datagram: &[u8], counters: &[u32]| {
        packet::is_event(datagram) && counters.contains(&tracemill_wire::tally::heph_place(datagram).1)
    };
    let last_option = |file: &[u8]| Lost::parse(&file[file.len() - 40..]);

    let (file, counts) = collect(datagrams.iter().filter(|event| !is_event(event, &[100, 102, 104])), "0001.heph");
    assert_eq!((last_option(&file), counts.lost_events), (Some(Lost { events: 2, packets: 0 }), 3));
    let (file, _) = collect(datagrams.iter().filter(|datagram| !packet::is_event(datagram)), "0001.heph");
    assert_eq!(last_option(&file), Some(Lost { events: 5, packets: 0 }));
    let (file, _) = collect(datagrams.iter().take_while(|event| !is_event(event, &[103])), "0001.heph");
    assert_eq!(last_option(&file), Some(Lost { events: 0, packets: 1 }));
}
