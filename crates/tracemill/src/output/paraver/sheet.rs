//! The value of each row's channels, of which the changes within a time range are written.

use std::collections::BTreeSet;

use tracemill_core::Result;

use super::files::{EventType, Files};
use crate::analysis::dense::grown;
use crate::analysis::ovni::channels::{Channel, FIRST_COUNTER};

pub struct Sheet {
    files: Files,
    /// By row and channel. A channel that has had a value in a row is `Some`.
    values: Vec<Vec<Option<i64>>>,
    stage: Stage,
    /// If it keeps them, the rows and channels that were set, also to the value that they had.
    pub changes: Vec<(usize, Channel)>,
    pub keeps_changes: bool,
}

#[derive(PartialEq)]
enum Stage {
    Before,
    Open,
    After,
}

impl Sheet {
    pub fn new(files: Files) -> Self {
        Self { files, values: Vec::new(), stage: Stage::Before, changes: Vec::new(), keeps_changes: false }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    /// The range begins, unless it has.
    pub fn open(&mut self, time: u64) {
        if self.stage != Stage::Before {
            return;
        }
        self.stage = Stage::Open;
        self.files.advance(time);
        for (row, values) in self.values.iter().enumerate() {
            for (channel, value) in (0..).zip(values) {
                if let Some(value) = value.filter(|&value| value != 0) {
                    // A counter's reading is of the time before it.
                    self.files.put(row, channel, if channel < FIRST_COUNTER.into() { value } else { 0 });
                }
            }
        }
    }

    pub fn close(&mut self) {
        self.stage = Stage::After;
    }

    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        self.files.advance(time);
    }

    #[inline(always)]
    pub fn value(&self, row: usize, channel: Channel) -> i64 {
        self.values.get(row).and_then(|values| *values.get(usize::from(channel))?).unwrap_or(0)
    }

    /// Unless `always`, a value that the row has is not written again.
    #[inline(always)]
    pub fn set(&mut self, row: usize, channel: Channel, value: i64, always: bool) {
        if self.keeps_changes {
            self.changes.push((row, channel));
        }
        if self.value(row, channel) == value && !always {
            return;
        }
        *grown(grown(&mut self.values, row), channel.into()) = Some(value);
        if self.is_open() {
            self.files.put(row, channel.into(), value);
        }
    }

    /// No later one has had a value in this row.
    pub fn last_channel(&self, row: usize) -> Channel {
        self.values.get(row).map_or(0, |values| values.len().saturating_sub(1) as Channel)
    }

    pub fn used_channels(&self) -> BTreeSet<Channel> {
        let cells = self.values.iter().flat_map(|values| (0..).zip(values));
        cells.filter(|(_, value)| value.is_some()).map(|(channel, _)| channel).collect()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.files.flush()
    }

    pub fn finish(self, duration: u64, types: &[EventType]) -> Result<()> {
        self.files.finish(duration, types)
    }
}
