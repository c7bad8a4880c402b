//! Streams are joined at every byte, and given in pieces between rounds that the tests make themselves.

use std::path::Path;

use fastrand::Rng;
use tracemill_core::Arrival;

use super::trim::keep_whole_events;
use crate::engine::follow::{Audience, Follower};
use crate::engine::spool::Spool;
use crate::output::follow::LinePrinter;
use crate::{Options, PrintFormat, PrintOptions, Selection};

const START: &str = "/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 8; align = 8; encoding = ASCII; } := letter;";
const BARE: &str = "trace { major = 1; minor = 8; byte_order = le; };
stream { event.header := struct { u32 timestamp; u8 id; }; };";
const PACKETS: &str = "trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
stream { packet.context := struct { u32 packet_size; }; event.header := struct { u32 timestamp; u8 id; }; };";
/// As Zephyr's are.
const EVENTS: &str = "event { name = switch; id = 0x10; fields := struct { u32 n; letter name[20]; }; };
event { name = give; id = 0x21; fields := struct { u32 n; }; };
event { name = take; id = 0x22; fields := struct { u32 n; u32 timeout; }; };";

struct Device {
    scratch: tempfile::TempDir,
    options: Options,
    /// What it sends without a pause: an event, or a packet of three. Events are numbered from 0.
    bursts: Vec<Vec<u8>>,
    events_in_burst: usize,
}

impl Device {
    fn new(rng: &mut Rng, has_packets: bool) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let metadata = scratch.path().join("metadata");
        std::fs::write(&metadata, [START, if has_packets { PACKETS } else { BARE }, EVENTS].concat()).unwrap();
        let mut time = rng.u32(1 << 20..1 << 31);
        let event = |number: u32| {
            time += rng.u32(1_000..200_000);
            let (id, rest): (u8, &[u8]) =
                [(0x10, &b"worker\0\0\0\0\0\0\0\0\0\0\0\0\0\0"[..]), (0x21, b""), (0x22, b"\xff\xff\xff\xff")]
                    [rng.usize(..3)];
            [&time.to_le_bytes()[..], &[id], &number.to_le_bytes(), rest].concat()
        };
        let mut bursts: Vec<_> = (0..30).map(event).collect();
        if has_packets {
            let packet = |events: &[Vec<u8>]| {
                let head = [0xC1FC_1FC1, 8 * (8 + events.concat().len() as u32)].map(u32::to_le_bytes);
                [head.concat(), events.concat()].concat()
            };
            bursts = bursts.chunks(3).map(packet).collect();
        }
        let options = Options::new().setting("metadata", metadata);
        Self { scratch, options, bursts, events_in_burst: if has_packets { 3 } else { 1 } }
    }

    /// The numbers of the events that are printed, and the count of gaps.
    fn watch(&self, steps: &[(&[u8], Arrival)]) -> (Vec<u64>, u64) {
        let spool = Spool::new(Path::new("port")).unwrap();
        let print = PrintOptions { format: PrintFormat::JsonLines, ..PrintOptions::default() };
        let mut output = Vec::new();
        let mut follower =
            Follower::new(&self.options, &Selection::new(), |limit| LinePrinter::new(&print, &mut output, limit))
                .unwrap();
        for &(bytes, arrival) in steps {
            spool.append(bytes).unwrap();
            follower.set_arrival(arrival);
            follower.round(&[spool.path().into()], Clone::clone).unwrap();
            follower.audience.release(std::time::Duration::ZERO, 0).unwrap();
        }
        let gaps = follower.finish().unwrap().gaps;
        let events = serde_json::Deserializer::from_slice(&output).into_iter::<serde_json::Value>();
        (events.map(|event| event.unwrap()["fields"]["n"].as_u64().unwrap()).collect(), gaps)
    }

    fn numbers(&self, bursts: std::ops::Range<usize>) -> Vec<u64> {
        (bursts.start * self.events_in_burst..bursts.end * self.events_in_burst).map(|number| number as u64).collect()
    }
}

fn for_devices(test: impl Fn(&Device, &mut Rng)) {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        test(&Device::new(rng, seed % 4 == 0), rng);
    }
}

#[test]
fn the_very_first_event_is_printed_once_the_sender_pauses() {
    for_devices(|device, _| {
        assert_eq!(device.watch(&[(&device.bursts[0], Arrival::Paused)]), (device.numbers(0..1), 0));
    });
}

#[test]
fn a_stream_that_is_joined_at_any_byte_gives_just_the_whole_events() {
    for_devices(|device, rng| {
        for skipped in 0..device.bursts[0].len() {
            let want = (device.numbers(usize::from(skipped > 0)..device.bursts.len()), u64::from(skipped > 0));
            let mut steps: Vec<_> = device.bursts.iter().map(|burst| (&burst[..], Arrival::Paused)).collect();
            steps[0].0 = &steps[0].0[skipped..];
            assert_eq!(device.watch(&steps), want, "with pauses, after {skipped} bytes");

            let bytes = device.bursts.concat();
            let mut steps: Vec<_> =
                bytes[skipped..].chunks(rng.usize(5..90)).map(|piece| (piece, Arrival::Flowing)).collect();
            steps.push((&[], Arrival::Paused));
            assert_eq!(device.watch(&steps), want, "without pauses, after {skipped} bytes");
        }
    });
}

#[test]
fn the_end_gives_all_that_is_whole_and_names_the_rest() {
    for_devices(|device, _| {
        let bytes = device.bursts.concat();
        let steps = [(&bytes[..bytes.len() - 2], Arrival::Flowing), (&[][..], Arrival::Ended)];
        assert_eq!(device.watch(&steps), ((0..29).collect(), 1));
    });
}

#[test]
fn early_damage_is_not_taken_for_joining() {
    for_devices(|device, _| {
        let file = device.scratch.path().join("stream");
        let mut bursts = device.bursts.clone();
        let torn = bursts.len() * 2 / 5;
        bursts[torn].remove(2);
        std::fs::write(&file, bursts.concat()).unwrap();
        keep_whole_events(&file, Path::new("port"), &device.options, &device.options).unwrap();
        assert_eq!(std::fs::read(&file).unwrap(), bursts.concat());
    });
}

#[test]
fn a_stored_stream_is_cut_to_its_whole_events() {
    for_devices(|device, _| {
        let file = device.scratch.path().join("stream");
        let bytes = device.bursts.concat();
        std::fs::write(&file, [&bytes[3..], &bytes[..2]].concat()).unwrap();
        keep_whole_events(&file, Path::new("port"), &device.options, &device.options).unwrap();
        assert_eq!(std::fs::read(&file).unwrap(), device.bursts[1..].concat());
    });
}
