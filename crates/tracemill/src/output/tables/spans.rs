//! The table of spans, in the order in which they close.

use arrow_schema::DataType::{UInt64, Utf8};
use tracemill_core::Event;

use super::column::{Rows, schema, time_type};
use crate::analysis::spans::builder::{Scene, Span, Watcher};
use crate::analysis::spans::tracks::{Frame, TrackId};

pub struct SpanTable {
    pub rows: Rows,
}

impl SpanTable {
    pub fn new(has_wide_times: bool) -> Self {
        let texts = ["name", "track", "host"].map(|name| (name, Utf8));
        let numbers = ["dur", "self", "depth", "pid", "tid", "cpu"].map(|name| (name, UInt64));
        Self {
            rows: Rows::new(schema(
                [("ts", time_type(has_wide_times))]
                    .into_iter()
                    .chain(texts)
                    .chain(numbers)
                    .map(|(name, ty)| (name.into(), ty)),
            )),
        }
    }
}

impl Watcher for SpanTable {
    fn open(&mut self, _: &Scene, _: TrackId, _: &Frame, _: Event<'_>) -> u32 {
        0
    }

    fn close(&mut self, scene: &Scene, span: &Span, _: Option<Event<'_>>) {
        let track = &scene.tracks.all[span.track as usize];
        let (process, columns) = (&scene.tracks.processes[track.process as usize], &mut self.rows.columns);
        columns[0].time(span.frame.start);
        for (text, column) in [Some(scene.names.text(span.frame.name)), Some(&track.name), process.host.as_deref()]
            .into_iter()
            .zip(&mut columns[1..])
        {
            if let Some(text) = text { column.bytes(text.as_bytes()) } else { column.null() }
        }
        for (number, column) in
            [Some(span.duration), Some(span.own), Some(span.depth as u64), process.pid, track.tid, track.cpu]
                .into_iter()
                .zip(&mut columns[4..])
        {
            if let Some(number) = number { column.word(number) } else { column.null() }
        }
        self.rows.count += 1;
    }
}
