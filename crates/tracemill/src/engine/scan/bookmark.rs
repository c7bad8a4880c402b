//! A place in the merged order.

use serde::{Deserialize, Serialize};
use tracemill_core::Position;

/// Where each stream's next event is, by [`StreamId`](tracemill_core::StreamId).
///
/// Every note before such an event has been given, and none after it. Events are counted with no selection, so a job
/// that makes or uses bookmarks has none. They hold for any number of threads and any size of batches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bookmark(pub Vec<EventPlace>);

/// An event in its stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct EventPlace {
    /// The last position before it at which reading can start.
    pub from: Position,
    /// How many events lie between.
    pub passed: u64,
}

impl EventPlace {
    /// Of a stream that has no event left.
    pub const END: Self = Self { from: Position::END, passed: 0 };
}
