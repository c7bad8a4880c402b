//! Encodes a stream's events ahead of their turn, on any thread.
//!
//! Most events just follow on the one before, in the same packet, and then their bytes depend on nothing else. Those
//! are copied when their turn comes. Every other event, and the first and last of each packet, is written as usual. So
//! the output is the same to the byte.

use std::ops::Range;
use std::sync::atomic::Ordering;

use tracemill_core::{Batch, Prepared, Record, Result, held};

use super::Writer;
use super::classes::Planned;
use super::encode::Encoded;
use super::file::{Header, StreamFile};

pub struct EncodedAhead<'a> {
    writer: &'a Writer,
    encoded: Encoded,
    /// For each event, where its bytes end. One that does not follow on has none that count.
    ends: Vec<usize>,
    /// The indexes of the events that do not follow on, but for the first.
    breaks: Vec<usize>,
    /// Whether any of the events has a plan that omits something.
    has_omissions: bool,
}

impl<'a> EncodedAhead<'a> {
    pub fn new(writer: &'a Writer, batch: &Batch, records: &[Record]) -> Self {
        let mut encoded = Encoded::default();
        encoded.bytes.reserve(2 * batch.consumed.min(1 << 20) as usize);
        let mut ends = Vec::with_capacity(records.len());
        let mut breaks = Vec::new();
        let mut has_omissions = false;
        let classes = held(writer.classes.read());
        let timing = writer.timings[batch.stream_id.index()];
        ends.push(0);
        for (pair, index) in records.windows(2).zip(1..) {
            let event = batch.event(&pair[1]);
            let cut_strings = encoded.cut_strings;
            let mut follows_on = false;
            if let Some(plan) = classes.known(pair[1].class)
                && let Planned { plan, group, .. } = &classes.plans[plan]
                && *group == batch.stream.group
                && pair[1].shared == pair[0].shared
                && let (Some(last), Some(time)) = (timing.of(batch.event(&pair[0])), timing.of(event))
                && last <= time
            {
                let header = Header { time, step: time - last, is_timed: timing.is_some() };
                header.put(plan, writer.settings.dialect, &mut encoded);
                encoded.put(&plan.steps, &mut event.slots());
                has_omissions |= !plan.omitted.is_empty();
                follows_on = encoded.cut_strings == cut_strings;
            }
            ends.push(encoded.bytes.len());
            if !follows_on {
                breaks.push(index);
            }
        }
        Self { writer, encoded, ends, breaks, has_omissions }
    }

    /// Copies the first events of `offered` to the open packet, as far as they leave it room for one more. Gives their count.
    fn copy(&self, offered: Range<usize>, batch: &Batch, records: &[Record], file: &mut StreamFile) -> usize {
        let start = self.ends[offered.start - 1];
        let count = self.ends[offered.clone()].partition_point(|end| end - start < file.room_left());
        let copied = &records[offered.start..][..count];
        let timing = self.writer.timings[batch.stream_id.index()];
        let Some(time) = copied.last().and_then(|last| timing.of(batch.event(last))) else { return 0 };
        file.extend(&self.encoded.bytes[start..self.ends[offered.start + count - 1]], count, time);
        if self.has_omissions {
            self.count_omissions(copied);
        }
        count
    }

    fn count_omissions(&self, records: &[Record]) {
        let classes = held(self.writer.classes.read());
        for planned in records.iter().filter_map(|record| Some(&classes.plans[classes.known(record.class)?])) {
            planned.count.fetch_add((!planned.plan.omitted.is_empty()).into(), Ordering::Relaxed);
        }
    }
}

impl Prepared for EncodedAhead<'_> {
    fn write(self: Box<Self>, batch: &Batch, records: &[Record]) -> Result<()> {
        let mut stream = held(self.writer.streams[batch.stream_id.index()].lock());
        let mut next = 0;
        for &stop in self.breaks.iter().chain([&records.len()]) {
            while next < stop {
                self.writer.write(&mut stream, batch, &records[next..=next])?;
                next += 1;
                // The last event before a break is not copied, since it may be the last of its packet.
                if let Some(file) = stream.only_file().filter(|_| next + 1 < stop) {
                    next += self.copy(next..stop - 1, batch, records, file);
                }
            }
        }
        Ok(())
    }
}
