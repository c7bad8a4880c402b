//! One thread's stretches of a log, as a stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracemill_core::{Batch, Input, Mark, Scan, Segment, Segments, Stream, StreamInfo, TimeRange};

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
    /// Whether the file ends before the stretch should.
    pub is_cut: bool,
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
            let read = scan.mark(self.input.path(), part).position;
            stretches.retain(|stretch| stretch.end > read && !stretch.is_cut);
            stretches.iter_mut().for_each(|stretch| stretch.start = stretch.start.max(read));
            scan.set_mark(
                self.input.path(),
                part,
                Mark::at(stretches.iter().map(|stretch| stretch.end).fold(read, u64::max)),
            );
        }
        if !self.header.is_fdr {
            return Box::new(std::iter::once(
                Box::new(basic::Reader::new(self, stretches, scale, scan.window)) as Box<dyn Segment>
            ));
        }
        // Counters differ a little between CPUs, so a buffer's times are bounded by its neighbours' neighbours.
        let first = |index: Option<usize>| {
            index.and_then(|index| stretches.get(index)).map(|stretch| scale.time(stretch.first))
        };
        let may_matter = |&index: &usize| {
            let (begin, end) = (first(index.checked_sub(1)), first(Some(index + 2)));
            scan.range.overlaps(TimeRange {
                begin: begin.unwrap_or(TimeRange::ALL.begin),
                end: end.unwrap_or(TimeRange::ALL.end),
            })
        };
        let mut wanted =
            (0..stretches.len()).filter(may_matter).map(|index| stretches[index]).collect::<Vec<_>>().into_iter();
        Box::new(std::iter::from_fn(move || {
            let mut bytes = 0;
            let mut next = || {
                (bytes < 8 * scan.window as u64)
                    .then(|| wanted.next().inspect(|next| bytes += next.end - next.start))?
            };
            let taken: Vec<_> = std::iter::from_fn(&mut next).collect();
            (!taken.is_empty())
                .then(|| Box::new(fdr::Reader::new(self.clone(), taken, scale, scan.window)) as Box<dyn Segment>)
        }))
    }
}
