//! Records events of two integers as fast as it can, for the benchmark and the tests.
//!
//! usage: ticks MODE DESTINATION THREADS EVENTS
//!
//! `off`, `memory`, `block` and `drop` print the nanoseconds that an event took, and how many were dropped. `ring`
//! records to files until it is killed, and prints each thousandth event's number once that is committed.

use std::hint::black_box;
use std::time::Instant;

use tracemill_tracer::{Config, WhenFull, event};

event!(fn tick(seq: u32, value: i32));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, mode, place, threads, events] = &arguments[..] else {
        return Err("usage: ticks MODE DESTINATION THREADS EVENTS".into());
    };
    let (threads, events, reports) = (threads.parse::<u32>()?, events.parse::<u32>()?, mode == "ring");
    let streaming = if place.contains("://") { Config::collector(place) } else { Config::folder(place) };
    let config = match mode.as_str() {
        "off" => None,
        "memory" => Some(Config::flight_recorder()),
        "ring" => Some(Config::flight_recorder_in(place).buffer_bytes(64 << 10)),
        "block" => Some(streaming.when_full(WhenFull::Block)),
        _ => Some(streaming.buffer_bytes(4 << 10)),
    };
    let (session, start) = (config.map(Config::start).transpose()?, Instant::now());
    let work = || {
        for seq in 0..events {
            tick(black_box(seq), (seq as i32).wrapping_mul(-7));
            if reports && seq % 1000 == 0 {
                println!("{seq}");
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let nanos = start.elapsed().as_nanos() as f64 / f64::from(events);
    println!("{nanos:.2} {}", session.map_or(0, |session| session.finish().dropped));
    Ok(())
}
