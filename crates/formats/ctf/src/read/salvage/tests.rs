//! Each test tries one of the salvager's rules on times that the test itself has written.

use fastrand::Rng;
use tracemill_core::NoteKind::{Damage, Quirk, Warning};

use crate::sample::{HEAD, Head, Reading, Sample, bare, events, packet, packet_of, tsdl, with_packets};

const DAY: u64 = 86_400_000_000_000;
const WRAP: u64 = 1 << 32;

/// Times from 3 s on, about `step` apart.
fn steady(count: usize, step: u64) -> Vec<u64> {
    let mut rng = Rng::with_seed(1);
    let mut time = 3_000_000_000;
    let next = || {
        time += rng.u64(step / 2..step * 3 / 2);
        time
    };
    std::iter::repeat_with(next).take(count).collect()
}

/// Reads events with these times, with no packets and in one packet that ends at `end`.
fn in_both_forms(bits: u32, times: &[u64], end: u64) -> [Reading; 2] {
    let bytes = events(bits, times);
    let head = Head { begin: times[0], end, ..Head::default() };
    [Sample::new(&bare(bits), &bytes).read(), Sample::new(&with_packets(bits), &packet(head, &bytes)).read()]
}

#[test]
fn odd_times_are_delivered_with_a_warning() {
    let base = steady(300, 1000);
    let changed = |change: fn(u64, u64) -> u64| base.iter().zip(0..).map(|(&time, n)| change(time, n)).collect();
    let shapes: [(Vec<u64>, _); 5] = [
        (changed(|time, n| time + n * DAY), "jumps ahead by 24 h"),
        (changed(|time, n| time + n % 2 * 1500), "steps back"),
        (changed(|time, n| if n < 100 { time } else { time - 3_000_000_000 }), "steps back"),
        (changed(|time, n| if n == 100 { time | 1 << 62 } else { time }), "steps back"),
        (changed(|time, n| if n == 299 { time + 400 * DAY } else { time }), "jumps ahead by 9,600 h"),
    ];
    for (times, warning) in shapes {
        for reading in in_both_forms(64, &times, *times.iter().max().unwrap()) {
            assert_eq!(reading.times, times);
            assert_eq!(reading.said(Damage), [""; 0]);
            assert!(reading.notes.iter().any(|note| note.reason.contains(warning)), "{:?}", reading.notes);
        }
    }
}

#[test]
fn bursts_under_a_narrow_clock_keep_their_wraps() {
    let times: Vec<_> = steady(500, 1000).into_iter().zip(0..).map(|(time, n)| time + n / 10 * 3_900_000_000).collect();
    for reading in in_both_forms(32, &times, times[499]) {
        assert_eq!((reading.times, reading.notes), (times.clone(), vec![]));
    }
}

#[test]
fn a_flipped_bit_in_a_narrow_time_moves_no_other() {
    let times = steady(200, 1000);
    for bit in 14..32 {
        let mut written = times.clone();
        written[100] ^= 1 << bit;
        // The end time is the last event's, or so late that it leaves room for a wrap.
        let loose = in_both_forms(32, &written, times[199] + 3 * WRAP);
        for reading in in_both_forms(32, &written, times[199]).into_iter().chain(loose) {
            assert_eq!((&reading.times[..100], &reading.times[101..]), (&times[..100], &times[101..]), "bit {bit}");
            assert!(reading.said(Quirk).contains(&"a time is out of line with those around it"), "bit {bit}");
        }
    }
}

#[test]
fn a_slight_fall_is_a_wrap_unless_the_end_time_says_otherwise() {
    let mut times = steady(200, 1000);
    times[100] = times[99] - 700;
    let [without_end, with_end] = in_both_forms(32, &times, times[199]);
    assert_eq!(with_end.times, times);
    assert_eq!(without_end.times[100..], times[100..].iter().map(|time| time + WRAP).collect::<Vec<_>>());
    assert_eq!(without_end.said(Warning), ["the 32-bit time comes back to where it was, which reads as 4.29 s later"]);
}

#[test]
fn two_pauses_that_add_up_to_a_wrap_are_sound_if_the_end_time_agrees() {
    for pause in [1_234_567_891, 1 << 31] {
        let mut times = steady(200, 1000);
        times[100] += pause;
        times[101..].iter_mut().for_each(|time| *time += WRAP);
        let [_, with_end] = in_both_forms(32, &times, times[199]);
        assert_eq!((with_end.times, with_end.notes), (times, vec![]));
    }
}

#[test]
fn among_many_pauses_some_add_up_to_a_wrap_by_chance() {
    let mut rng = Rng::with_seed(2);
    let mut paused = 0;
    let mut pause = |time: u64| {
        paused += if rng.u8(..10) == 0 { rng.u64(..WRAP - 200_000) } else { 0 };
        time + paused
    };
    let random: Vec<_> = steady(50_000, 100_000).into_iter().map(&mut pause).collect();
    let rhythm: Vec<_> = (1..3000).map(|n| 5 * n + (n / 30 * 4 + (n % 30).min(4)) * (1 << 30)).collect();
    let ticks = |step: u64| (1..2000).map(|n| 7 + n * step).collect::<Vec<_>>();
    for (bits, times) in [(32, random), (32, rhythm), (32, ticks(1 << 30)), (32, ticks(1 << 31)), (16, ticks(1 << 14))]
    {
        let reading = Sample::new(&bare(bits), &events(bits, &times)).read();
        assert!(reading.times == times && reading.said(Damage).is_empty(), "{:?}", reading.notes);
    }
}

#[test]
fn a_zeroed_page_costs_a_large_packet_only_its_own_events() {
    // Under the narrowest clock the page hides several wraps, which the packet's end time shows.
    for bits in [64, 32, 16] {
        let size = bits as usize / 8 + 5;
        let times = steady((1 << 20) / size, 400);
        let mut bytes = packet_of(bits, Head::default(), &times);
        bytes[40_960..45_056].fill(0);
        let reading = Sample::new(&with_packets(bits), &bytes).read();
        // The event in which the page begins may still decode, with zeros for its last bytes.
        let (before, after) = (&times[..(40_960 - HEAD) / size], &times[(45_056 - HEAD).div_ceil(size)..]);
        assert!(reading.times.starts_with(before) && reading.times.ends_with(after), "{bits} bits");
        assert!(reading.times.len() <= before.len() + 1 + after.len(), "{bits} bits");
        assert_eq!(reading.said(Damage).len(), 1);
    }
}

#[test]
fn a_zeroed_page_that_takes_a_packets_header_spares_its_other_events() {
    for (bits, lost_packet) in [(64, 0), (64, 1), (64, 2), (32, 0), (32, 1), (32, 2)] {
        let size = bits as usize / 8 + 5;
        let times = steady(6000, 400);
        let packet = |(times, number)| packet_of(bits, Head { number, ..Head::default() }, times);
        let mut bytes: Vec<u8> = times.chunks(2000).zip(0..).flat_map(packet).collect();
        bytes[lost_packet * (HEAD + 2000 * size)..][..4096].fill(0);
        let reading = Sample::new(&with_packets(bits), &bytes).read();
        let (before, after) =
            (&times[..2000 * lost_packet], &times[2000 * lost_packet + (4096 - HEAD).div_ceil(size) + 1..]);
        assert!(reading.times.starts_with(before) && reading.times.ends_with(after), "{bits}, {lost_packet}");
        assert!(reading.times.len() <= before.len() + 2 + after.len(), "{bits}, {lost_packet}");
        assert_eq!(reading.said(Damage).len(), 1);
    }
}

#[test]
fn wraps_that_nothing_shows_are_said_to_be_unknown() {
    let mut bytes = events(16, &steady(3000, 400));
    bytes[4096..8192].fill(0);
    let reading = Sample::new(&bare(16), &bytes).read();
    assert!(reading.notes[0].advice.ends_with("may be early by a multiple of 0.066 ms."), "{:?}", reading.notes);
}

#[test]
fn lost_bytes_do_not_leave_events_read_from_the_wrong_byte() {
    let times = steady(300, 1000);
    for (bits, has_packets) in [(64, false), (64, true), (32, false), (32, true)] {
        // With no id and one size, anything decodes.
        let metadata = if has_packets { with_packets(bits) } else { bare(bits) }.replace("u8 id;", "u8 unused;");
        let size = bits as usize / 8 + 5;
        for lost in 1..size {
            let mut bytes = if has_packets { packet_of(bits, Head::default(), &times) } else { events(bits, &times) };
            let place = bytes.len() - 200 * size;
            bytes.drain(place..place + lost);
            let reading = Sample::new(&metadata, &bytes).read();
            let what = format!("{lost} bytes, {bits} bits, {has_packets}: {:?}", reading.notes);
            assert!(reading.times.starts_with(&times[..100]) && reading.times.ends_with(&times[102..]), "{what}");
            assert!(reading.times.len() <= times.len() && !reading.said(Damage).is_empty(), "{what}");
        }
    }
}

#[test]
fn a_whole_time_that_is_noise_moves_no_narrow_one() {
    let metadata = with_packets(16).replace(
        "u16 timestamp; u8 id;",
        "enum : u8 { short = 0, long = 1 } form; variant <form> { struct { u16 timestamp; } short;
          struct { u64 timestamp; } long; } v;",
    );
    let times = steady(200, 20);
    let event = |(index, time): (usize, &u64)| match index {
        100 => [&[1][..], &0x1234_5678_9ABC_8000_u64.to_le_bytes(), &[7; 4]].concat(),
        _ => [&[0][..], &time.to_le_bytes()[..2], &[7; 4]].concat(),
    };
    let bytes: Vec<u8> = times.iter().enumerate().flat_map(event).collect();
    let head = Head { begin: times[0], end: times[199], ..Head::default() };
    let reading = Sample::new(&metadata, &packet(head, &bytes)).read();
    assert_eq!(reading.times, [&times[..100], &times[101..]].concat());
    assert_eq!(reading.said(Damage).len(), 1);
}

#[test]
fn an_old_lttngs_end_time_contradicts_a_wrap_too() {
    let metadata = with_packets(32) + "env { tracer_name = \"lttng-modules\"; tracer_major = 2; tracer_minor = 10; };";
    // The events are so sparse that nothing else does.
    let mut times = steady(100, 1 << 28);
    let last = times[99];
    times[50] = times[50].wrapping_add(1 << 31);
    let head = Head { begin: times[0], end: last, ..Head::default() };
    let reading = Sample::new(&metadata, &packet(head, &events(32, &times))).read();
    assert_eq!((&reading.times[..50], &reading.times[51..]), (&times[..50], &times[51..]));
}

#[test]
fn noise_gives_no_events() {
    let times = steady(300, 1000);
    for (bits, seed) in [(64, 1), (64, 2), (32, 3), (32, 4)] {
        let mut bytes = events(bits, &times);
        let mut rng = Rng::with_seed(seed);
        let middle = bytes.len() / 2;
        bytes.splice(middle..middle, std::iter::repeat_with(|| rng.u8(..)).take(50_000));
        let reading = Sample::new(&bare(bits), &bytes).read();
        assert_eq!(reading.times, times);
        assert_eq!(reading.notes.iter().map(|note| note.skipped).collect::<Vec<_>>(), [50_000]);
    }
}

#[test]
fn a_banner_is_passed_over_even_if_it_decodes() {
    let classes: String =
        (0..256).map(|id| format!("event {{ name = e; id = {id}; fields := struct {{ u32 n; }}; }};")).collect();
    let metadata = tsdl(&format!("stream {{ event.header := struct {{ u32 timestamp; u8 id; }}; }}; {classes}"));
    let times = steady(50, 1000);
    let reading = Sample::new(&metadata, &[b"*** Booting OS *\r\n", &events(32, &times)[..]].concat()).read();
    assert_eq!(reading.times, times);
    assert_eq!(reading.notes[0].skipped, 18);
}

#[test]
fn text_that_decodes_from_every_byte_is_searched_in_strides() {
    let metadata = tsdl(
        "stream { event.header := struct { u64 timestamp; u8 id; }; };
        event { name = e; id = 0; fields := struct { u32 n; }; };
        event { name = s; id = 65; fields := struct { string text; u8 tail[2]; }; };",
    );
    let times = steady(200, 1000);
    // Trying each byte would read half a terabyte.
    let bytes = [events(64, &times[..100]), vec![0xEE; 9], vec![b'A'; 1 << 20], events(64, &times[100..])].concat();
    let reading = Sample::new(&metadata, &bytes).read();
    assert!(reading.times.iter().all(|time| times.contains(time)));
    assert_eq!((&reading.times[..100], reading.times.last()), (&times[..100], times.last()));
}
