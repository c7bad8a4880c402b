//! How a trace is to be written, and where it goes.

use std::sync::Arc;

use tracemill_core::Result;

use crate::codec::{Checksum, Compression};
use crate::metadata::model::Dialect;

#[derive(Clone, Default)]
pub struct Settings {
    pub dialect: Dialect,
    pub compression: Option<Compression>,
    pub checksum: Option<Checksum>,
    pub key: Option<[u8; 32]>,
    /// About how many bytes of events a packet has; the default depends on the number of streams.
    pub packet_bytes: Option<usize>,
    /// Takes the trace in place of files.
    pub outlet: Option<Arc<dyn Outlet>>,
}

/// Somewhere for packets to go. Traces are numbered from zero, and a trace's metadata comes before packets need it.
pub trait Outlet: Send + Sync {
    fn metadata(&self, trace: usize, bytes: Vec<u8>) -> Result<()>;

    fn packet(&self, trace: usize, stream: u64, packet: FinishedPacket<'_>) -> Result<()>;
}

/// A whole packet, with what it takes to show loss in its head.
pub struct FinishedPacket<'a> {
    pub bytes: &'a [u8],
    pub events: u64,
    /// Where it has its count of discarded events.
    pub discarded_at: usize,
    /// The size of its header and context.
    pub head_bits: u64,
    /// Whether its context has the times at which it begins and ends.
    pub is_timed: bool,
}
