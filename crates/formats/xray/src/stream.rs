//! A thread as a stream: cuts its stretches into segments for the reader of the log's mode.

use std::sync::Arc;

use tracemill_core::{Note, Position, Scan, Segment, Segments, Started, Stream, StreamInfo};

use crate::thread::{Ending, Thread};
use crate::{basic, fdr};

impl Stream for Thread {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let Some(scale) = self.info.clock.as_ref().map(|clock| clock.scale()) else {
            return Box::new(std::iter::empty());
        };
        let cursor = self.pid << 32 | self.tid;
        let mut stretches = self.stretches.clone();
        if scan.is_growing() {
            let read = scan.resume_from(&self.input, cursor).offset;
            stretches.retain(|stretch| stretch.end > read && stretch.ending != Ending::Cut);
            for stretch in stretches.iter_mut() {
                stretch.start = stretch.start.max(read);
            }
            scan.reach(
                &self.input,
                cursor,
                Position::at(stretches.iter().map(|stretch| stretch.end).fold(read, u64::max)),
            );
        }
        if !self.header.is_fdr {
            return Box::new(std::iter::once(
                Box::new(basic::Reader::new(self, stretches, scale, scan.window)) as Box<dyn Segment>
            ));
        }
        // Any record may set the clock back, so a buffer's first time does not bound its others: a time range spares none.
        let first = match scan.part.start {
            Position::START => Some(0),
            start => stretches.iter().position(|stretch| Position::at(stretch.start) == start),
        };
        let Some(first) = first else {
            return Box::new(std::iter::once(
                Box::new(vec![Note::lost_position(self.input.path())]) as Box<dyn Segment>
            ));
        };
        let end = scan.part.end;
        let mut stretches =
            stretches.into_iter().skip(first).take_while(move |stretch| Position::at(stretch.start) != end).fuse();
        Box::new(std::iter::from_fn(move || {
            let mut taken = Vec::new();
            let mut bytes = 0;
            while bytes <= 8 * scan.window as u64
                && let Some(next) = stretches.next()
            {
                bytes += next.end - next.start;
                taken.push(next);
            }
            let start = Some(Position::at(taken.first()?.start));
            let segment = fdr::Reader::new(self.clone(), taken, scale, scan.window);
            Some(Box::new(Started { start, segment }) as Box<dyn Segment>)
        }))
    }
}
