//! What the times of an instance count.

use tracemill_core::{Clock, Landmarks};

use crate::options::Options;

/// The clocks of tracefs whose counts are no nanoseconds.
const COUNTERS: [&str; 4] = ["counter", "uptime", "x86-tsc", "ppc-tb"];

pub fn clock(name: &str, options: &Options) -> Clock {
    let name = match name {
        "mono" => Clock::MONOTONIC,
        "" => "local",
        other => other,
    };
    Clock { unix_epoch: options.date.is_some(), ..Clock::nanoseconds(name) }.with_offset(0, offset(options))
}

/// The user's own offset is a shift, which alignment must not undo.
pub fn landmarks(name: &str, options: &Options) -> Landmarks {
    Landmarks {
        monotonic_zero: (name == "mono").then(|| options.date.unwrap_or(0)),
        unix_zero: options.date.map(|_| 0),
        gives_way: true,
    }
}

pub fn is_in_nanos(name: &str, options: &Options) -> bool {
    options.rate.is_some() || !COUNTERS.contains(&name)
}

fn offset(options: &Options) -> i128 {
    options.date.unwrap_or(0) + options.offset
}
