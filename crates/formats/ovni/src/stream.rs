//! A thread as a stream, which is one segment.

use std::sync::Arc;

use tracemill_core::{Scan, Segment, Segments, Stream, StreamInfo};

use crate::reader::Reader;
use crate::thread::Thread;

impl Stream for Thread {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        Box::new(std::iter::once(Box::new(Reader::new(self, scan)) as Box<dyn Segment>))
    }
}
