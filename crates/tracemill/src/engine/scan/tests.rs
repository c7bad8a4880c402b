//! The merge and the count of events, on streams that are lists of batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracemill_core::{
    Batch, Catalog, ClassId, Clock, ErrorKind, EventClass, Kind, Layout, Record, Scan, Segment, Segments, Source,
    Stream, StreamInfo, TraceInfo,
};

use super::job::{Job, Needs, Worker};
use super::merge::Merger;
use crate::engine::trace::Opened;
use crate::{Options, Selection, Trace};

struct Listed {
    info: Arc<StreamInfo>,
    class: ClassId,
    batches: Vec<Vec<u64>>,
    /// The bytes that each batch holds.
    weight: usize,
}

struct Reader {
    stream: Arc<Listed>,
    next: usize,
}

impl Stream for Listed {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, _: Arc<Scan>) -> Segments {
        Box::new(std::iter::once(Box::new(Reader { stream: self, next: 0 }) as Box<dyn Segment>))
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let Listed { class, batches, weight, .. } = &*self.stream;
        let record = |&nanos: &u64| Record { nanos, cycles: nanos, class: *class, slot: 0, shared: 0 };
        batch.records.extend(batches[self.next].iter().map(record));
        batch.bytes.resize(*weight, 0);
        self.next += 1;
        self.next < batches.len()
    }
}

/// A trace whose streams have batches with these times.
fn trace(options: Options, streams: Vec<Vec<Vec<u64>>>, weight: usize) -> Trace {
    let (trace, catalog) = (Arc::new(TraceInfo::default()), Arc::new(Catalog::default()));
    let class = catalog.add(EventClass::new(&trace, "e", Kind::Instant, Arc::new(Layout::new(Default::default()))));
    let stream = |batches| {
        let clock = Some(Clock::nanoseconds("c"));
        let info = StreamInfo { name: String::new(), path: "".into(), trace: trace.clone(), clock, group: 0, size: 0 };
        Arc::new(Listed { info: Arc::new(info), class, batches, weight }) as Arc<dyn Stream>
    };
    let streams: Vec<_> = streams.into_iter().map(stream).collect();
    let source = Source { info: trace, streams, classes: Some(vec![class]) };
    Trace {
        opened: Arc::new(Opened::new(catalog, vec![source], vec![0])),
        criteria: Arc::default(),
        options: Arc::new(options),
    }
}

fn times(trace: &Trace) -> Vec<u64> {
    let mut events = trace.events();
    std::iter::from_fn(|| events.next().unwrap()?.cycles()).collect()
}

#[test]
fn a_batch_that_outweighs_a_run_is_not_the_end() {
    // Each batch nearly fills a run, so the next run starts by loading one.
    let batches: Vec<Vec<u64>> = (0..6).map(|batch| (500 * batch..500 * (batch + 1)).collect()).collect();
    for threads in [1, 3] {
        let trace = trace(Options::new().threads(threads), vec![batches.clone()], 2 << 20);
        assert_eq!(times(&trace), batches.concat());
    }
}

#[test]
fn after_an_error_the_merger_gives_only_that_error() {
    let flag = Arc::new(AtomicBool::new(false));
    let options = Options::new().threads(1).piece_sizes(64, 2).cancel_flag(flag.clone());
    let trace = trace(options, vec![vec![vec![1, 3, 5], vec![7]], vec![vec![2, 4], vec![6]]], 0);
    let (mut merger, mut worker) = (Merger::new(&Job::new(&trace, Needs::ORDERED)), Worker::default());
    assert_eq!(merger.next(&mut worker).unwrap().unwrap().len(), 2);
    flag.store(true, Ordering::Relaxed);
    while let Ok(run) = merger.next(&mut worker) {
        assert!(run.is_some(), "the end has not come");
    }
    flag.store(false, Ordering::Relaxed);
    for _ in 0..3 {
        assert_eq!(merger.next(&mut worker).err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
    }
}

#[test]
fn times_too_far_apart_for_one_key_still_merge() {
    let streams = vec![vec![vec![0, 1 << 63], vec![u64::MAX]], vec![vec![], vec![5, 1 << 62, u64::MAX - 1]]];
    assert_eq!(times(&trace(Options::new(), streams, 0)), [0, 5, 1 << 62, 1 << 63, u64::MAX - 1, u64::MAX]);
}

#[test]
fn an_event_that_is_left_out_still_holds_back_those_behind_it() {
    for batches in [vec![vec![10, 50, 20]], vec![vec![10, 50], vec![20]], vec![vec![10], vec![50], vec![], vec![20]]] {
        let trace = trace(Options::new(), vec![batches, vec![vec![30]]], 0);
        assert_eq!(times(&trace), [10, 30, 50, 20]);
        assert_eq!(times(&trace.select(&Selection::new().end("40ns")).unwrap()), [10, 30, 20]);
    }
}

#[test]
fn a_job_that_gives_fewer_events_than_it_read_fails() {
    let job = Job::new(&trace(Options::new(), vec![vec![vec![1, 2, 3]]], 0), Needs::ORDERED);
    assert_eq!(Merger::new(&job).next(&mut Worker::default()).unwrap().unwrap().len(), 3);
    assert!(job.check_count(3).is_ok());
    assert!(job.check_count(2).unwrap_err().to_string().starts_with("3 events were read, but 2 came out"));
}
