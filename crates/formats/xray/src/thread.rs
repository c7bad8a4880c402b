//! One thread's stretches of a log, as a stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracemill_core::{Batch, Input, Mark, Scan, Segment, Segments, Stream, StreamInfo};

use crate::classes::Classes;
use crate::header::Header;
use crate::{basic, fdr};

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
        Self { start, end, first, following: None, ending: Ending::Sound }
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
        batch.slots.extend(self.header.has_pid().then_some(self.pid).into_iter().chain([self.tid, cpu]));
        place
    }
}

impl Stream for Thread {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let Some(scale) = self.info.clock.as_ref().map(|clock| clock.scale()) else {
            return Box::new(std::iter::empty());
        };
        let (part, mut stretches) = (self.pid << 32 | self.tid, self.stretches.clone());
        if scan.is_growing() {
            let read = scan.mark(&self.input, part).position;
            stretches.retain(|stretch| stretch.end > read && stretch.ending != Ending::Cut);
            stretches.iter_mut().for_each(|stretch| stretch.start = stretch.start.max(read));
            scan.set_mark(
                &self.input,
                part,
                Mark::at(stretches.iter().map(|stretch| stretch.end).fold(read, u64::max)),
            );
        }
        if !self.header.is_fdr {
            return Box::new(std::iter::once(
                Box::new(basic::Reader::new(self, stretches, scale, scan.window)) as Box<dyn Segment>
            ));
        }
        // Any record may set the clock back, so a buffer's first time does not bound its others: a time range spares none.
        let mut stretches = stretches.into_iter();
        Box::new(std::iter::from_fn(move || {
            let mut taken = Vec::new();
            let mut bytes = 0;
            while bytes <= 8 * scan.window as u64
                && let Some(next) = stretches.next()
            {
                bytes += next.end - next.start;
                taken.push(next);
            }
            (!taken.is_empty())
                .then(|| Box::new(fdr::Reader::new(self.clone(), taken, scale, scan.window)) as Box<dyn Segment>)
        }))
    }
}
