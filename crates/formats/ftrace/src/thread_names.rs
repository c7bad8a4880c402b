//! The names that the kernel had saved for threads, as a side band at the start of the trace.

use std::sync::Arc;

use tracemill_core::{
    Batch, ClassId, EventClass, Kind, Layout, Member, Record, Scan, Segment, Segments, Stream, StreamInfo, TraceInfo,
    Type,
};

/// The kernel saves no more.
const MAX_NAMES: usize = 1 << 22;

pub struct ThreadNames {
    pub info: Arc<StreamInfo>,
    pub class: ClassId,
    /// Lines of an id and a name.
    pub list: Arc<[u8]>,
    pub nanos: u64,
}

impl ThreadNames {
    pub fn class(trace: &Arc<TraceInfo>, group: u64) -> EventClass {
        let payload = [Member::new("tid", Type::unsigned(32)), Member::new("comm", Type::TEXT)];
        let layout = Layout::new([None, None, None, Some(payload.into())]);
        EventClass { group, ..EventClass::new(trace, "ftrace_comm", Kind::Instant, Arc::new(layout)) }.of_side_band()
    }
}

impl Stream for ThreadNames {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, _: Arc<Scan>) -> Segments {
        Box::new(std::iter::once(Box::new(Reader(self)) as Box<dyn Segment>))
    }

    fn is_side_band(&self) -> bool {
        true
    }
}

struct Reader(Arc<ThreadNames>);

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let ThreadNames { info, class, list, nanos } = &*self.0;
        batch.base = info.clock.as_ref().map_or(0, |clock| clock.scale().base);
        for line in String::from_utf8_lossy(list).lines().take(MAX_NAMES) {
            let Some((Ok(tid @ 1..), name)) = line.split_once(' ').map(|(tid, name)| (tid.parse::<u32>(), name)) else {
                continue;
            };
            let slot = batch.slots.len() as u32;
            batch.slots.extend([tid.into(), batch.extra.store(name.as_bytes())]);
            batch.records.push(Record { nanos: *nanos, cycles: *nanos, class: *class, slot, shared: 0 });
        }
        false
    }
}
