//! A trace as counts of babeltrace2's messages, in the words of its `sink.utils.counter`.

use std::fmt::Write;

use tracemill_core::Result;

use crate::{Outcome, Trace};

/// The final counts. With `hides_zero`, a sort of message that there is none of has no line.
pub fn count_messages(trace: &Trace, hides_zero: bool) -> Result<(String, Outcome)> {
    let outcome = trace.decode_all()?;
    let mut streams = 0;
    let mut packets = 0;
    for stream in trace.opened.streams.iter().filter(|stream| !stream.reader.is_side_band()) {
        let own_packets = stream.reader.packets(trace.criteria.range(stream.source).shifted(-stream.shift));
        streams += u64::from(own_packets != Some(0));
        packets += own_packets.unwrap_or(0);
    }
    let counts = [
        (outcome.events, "Event"),
        (streams, "Stream beginning"),
        (streams, "Stream end"),
        (packets, "Packet beginning"),
        (packets, "Packet end"),
        (outcome.event_losses, "Discarded event"),
        (outcome.packet_losses, "Discarded packet"),
        (0, "Message iterator inactivity"),
    ];
    let noun = |count: u64| if count == 1 { "message" } else { "messages" };
    let mut text = String::new();
    for (count, sort) in counts.into_iter().filter(|&(count, _)| count > 0 || !hides_zero) {
        let _ = writeln!(text, "{count:15} {sort} {}", noun(count));
    }
    let total = counts.iter().map(|(count, _)| count).sum();
    let _ = writeln!(text, "{total:15} {} (TOTAL)", noun(total));
    Ok((text, outcome))
}
