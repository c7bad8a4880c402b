//! A collector's counts, and how they are told.

use tracemill_core::text::counted;

/// What a [`Collector`](crate::Collector) received.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The traces that it stored.
    pub traces: u64,
    /// The bytes that it stored.
    pub bytes: u64,
    /// Datagrams and connections that held no trace, or a packet past the limits, and were dropped.
    pub noise: u64,
    /// Packets that came twice, or too late, and were dropped.
    pub repeated: u64,
    /// Connections that ended inside a packet, which was dropped.
    pub cut: u64,
    /// Pieces of traces that it could not keep.
    pub refused: u64,
    /// Why it first could not.
    pub cause: Option<String>,
    /// Events that were sent over UDP and never came. The stored traces show them as loss.
    pub lost_events: u64,
    /// The same for CTF packets. An end that never came counts as one, for it is not known what went with it.
    pub lost_packets: u64,
}

impl std::fmt::Display for Collected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "stored {} of {}", counted(self.bytes, "byte"), counted(self.traces, "trace"))?;
        write!(
            f,
            "; dropped {} of noise and {}",
            counted(self.noise, "piece"),
            counted(self.repeated, "repeated or late packet")
        )?;
        if self.lost_events > 0 || self.lost_packets > 0 {
            let events = counted(self.lost_events, "event");
            let packets = counted(self.lost_packets, "packet");
            write!(f, "; lost {events} and {packets} on the way")?;
        }
        if self.cut > 0 {
            write!(f, "; {} ended early", counted(self.cut, "connection"))?;
        }
        if let Some(cause) = &self.cause {
            write!(f, "; could not keep {}: {cause}", counted(self.refused, "piece"))?;
        }
        Ok(())
    }
}
