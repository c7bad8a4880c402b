//! The keys under which a growing stream keeps its place from one scan to the next.

use crate::read::packet::Packet;

/// The two positions in a growing file: the next packet, and the next event of a packet that is partly read.
pub const PACKET_CURSOR: u64 = 0;
pub const EVENT_CURSOR: u64 = 1;

/// The number under which a growing stream keeps its counters from one scan to the next.
pub fn counters_key(identity: u64, packet: &Packet) -> u64 {
    identity ^ (packet.stream as u64).rotate_left(32) ^ packet.stream_id.unwrap_or(0)
}
