//! The trace's merged order in chapters, each of which ends with a checkpoint.

use serde::{Deserialize, Serialize};

use super::item::Time;
use super::store::Block;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Chapter {
    pub extent: Extent,
    /// Where the next chapter starts. The last has none.
    pub bookmark: Option<Block>,
    pub state: Block,
}

/// What is known of a chapter without its blocks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    /// The number of its first event, and how many it has.
    pub first_event: u64,
    pub events: u64,
    /// The time of its earliest event.
    pub earliest: Time,
    /// The time of the latest event in it or before it.
    pub latest: Time,
    /// No item of it or of those before ends later.
    pub horizon: Time,
    /// By its end.
    pub spans_begun: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chapters(pub Vec<Chapter>);

impl Chapters {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The first that has an event at this time or later; if none has, the count.
    pub fn first_at(&self, time: Time) -> usize {
        self.0.partition_point(|chapter| chapter.extent.latest < time)
    }

    /// The first that may give an item that reaches this time.
    pub fn first_reaching(&self, time: Time) -> usize {
        self.0.partition_point(|chapter| chapter.extent.horizon < time)
    }

    /// The last that has an event at this time or earlier.
    pub fn last_until(&self, time: Time) -> Option<usize> {
        self.0.iter().rposition(|chapter| chapter.extent.earliest <= time)
    }

    /// The one with this event; if none has it, the count.
    pub fn with_event(&self, number: u64) -> usize {
        self.0.partition_point(|Chapter { extent, .. }| extent.first_event + extent.events <= number)
    }

    /// The one in which this span begins.
    pub fn with_span(&self, id: u64) -> usize {
        self.0.partition_point(|chapter| chapter.extent.spans_begun <= id)
    }

    pub fn events(&self) -> u64 {
        self.0.last().map_or(0, |Chapter { extent, .. }| extent.first_event + extent.events)
    }
}
