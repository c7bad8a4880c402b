//! The trace's merged order in chapters, each of which ends with a checkpoint.
//!
//! Most of a checkpoint is as in the one before, so it is compressed against that. Every [`CHAIN`]th stands alone.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::item::Time;
use super::store::{Block, Store};

const CHAIN: usize = 8;
const LEVEL: i32 = 1;
/// zstd's least and, without further settings, greatest window.
const WINDOW_LOGS: RangeInclusive<u32> = 10..=27;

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
    /// How many names there are at its end, and how many spans have begun. A replay must come to the same.
    pub names: usize,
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

    /// The blocks of a chapter's state, for [`expand`].
    pub fn chain(&self, number: usize, store: &Store) -> io::Result<Vec<Vec<u8>>> {
        self.0[number - number % CHAIN..=number].iter().map(|chapter| store.read(chapter.state)).collect()
    }
}

/// The block for the state at the end of a chapter. `earlier` is that of the one before.
pub fn compress(number: usize, state: &[u8], earlier: &[u8]) -> io::Result<Vec<u8>> {
    let earlier = if number.is_multiple_of(CHAIN) { &[] } else { earlier };
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, earlier)?;
    encoder.set_pledged_src_size(Some(state.len() as u64))?;
    let window_log = (state.len() + earlier.len()).next_power_of_two().ilog2();
    encoder.window_log(window_log.clamp(*WINDOW_LOGS.start(), *WINDOW_LOGS.end()))?;
    encoder.long_distance_matching(!earlier.is_empty())?;
    encoder.write_all(state)?;
    encoder.finish()
}

pub fn expand(chain: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let mut state = Vec::new();
    for block in chain {
        let mut next = Vec::with_capacity(state.len());
        zstd::Decoder::with_ref_prefix(&block[..], &state)?.read_to_end(&mut next)?;
        state = next;
    }
    Ok(state)
}
