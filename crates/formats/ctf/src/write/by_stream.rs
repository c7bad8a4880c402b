//! Takes each stream's events on whichever thread decoded them, with no merge.

use tracemill_core::{Batch, Note, Prepared, Record, Result, StreamId, StreamSink, held};

use super::Writer;
use super::ahead::EncodedAhead;

impl StreamSink for Writer {
    fn batch(&self, batch: &Batch) -> Result<()> {
        let mut stream = held(self.streams[batch.stream_id.index()].lock());
        for note in &batch.before {
            stream.note(note);
        }
        self.write(&mut stream, batch, &batch.records)?;
        for note in &batch.after {
            stream.note(note);
        }
        Ok(())
    }

    fn prepare(&self, batch: &Batch, records: &[Record]) -> Box<dyn Prepared + '_> {
        Box::new(EncodedAhead::new(self, batch, records))
    }

    fn note(&self, stream: StreamId, note: &Note) {
        held(self.streams[stream.index()].lock()).note(note);
    }
}
