//! One thread's stretches of a log.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracemill_core::{Batch, Input, StreamInfo};

use crate::classes::Classes;
use crate::header::Header;

/// By process and thread id.
pub type Threads = BTreeMap<(u64, u64), Vec<Stretch>>;

/// Bytes of the file that hold one thread's records.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    /// The cycles at its start.
    pub first: u64,
    /// The cycles at the start of the thread's next buffer.
    pub following: Option<u64>,
    pub ending: Ending,
    /// The time of `CLOCK_MONOTONIC` just after its start, in nanoseconds, or zero.
    pub monotonic: u64,
}

/// What is known of the place where a stretch ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Sound,
    /// The file ends before the stretch should.
    Cut,
    /// No buffer starts where its size says that it ends.
    Doubtful,
}

impl Stretch {
    pub fn new(start: u64, end: u64, first: u64) -> Self {
        Self { start, end, first, following: None, ending: Ending::Sound, monotonic: 0 }
    }
}

pub struct Thread {
    pub info: Arc<StreamInfo>,
    pub input: Arc<Input>,
    pub header: Header,
    pub classes: Arc<Classes>,
    pub pid: u64,
    pub tid: u64,
    pub stretches: Vec<Stretch>,
}

impl Thread {
    /// Stores the values that the thread's next events share, and gives their place.
    pub fn share(&self, cpu: u64, batch: &mut Batch) -> u32 {
        let place = batch.slots.len() as u32;
        if self.header.has_pid() {
            batch.slots.push(self.pid);
        }
        batch.slots.extend([self.tid, cpu]);
        place
    }
}
