//! A folder with a Parquet file for each table.

use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use foldhash::HashMap;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tracemill_core::{Appender, Error, Note, Result};

use super::column::Namer;
use super::{EVENTS, Reader, SPANS, Tables};
use crate::{Outcome, SpanOptions, Trace};

/// A file that is open only while it is written to, since there may be thousands.
struct File(Appender);

pub fn write(trace: &Trace, folder: &Path, spans: &SpanOptions) -> Result<Outcome> {
    let tables = Tables::new(trace)?;
    let (names, mut namer) = ([vec![EVENTS.into(), SPANS.into()], tables.names()?].concat(), Namer::default());
    // Spark and others pass over files that start with `_`.
    let plain = |name: &String| {
        name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect::<String>()
    };
    let paths: Vec<_> = names
        .iter()
        .map(|name| folder.join(namer.name(plain(name).trim_start_matches('_'), "table") + ".parquet"))
        .collect();
    let mut reader = tables.reader(&names, spans, None)?;
    // Each batch is a row group. Encoding is the slower part, so further readers would only take memory.
    (reader.least_rows, reader.threads) = (1 << 16, 1);
    let start = |index: usize, schema| {
        let name = KeyValue::new("tracemill.table".into(), names[index].clone());
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let properties =
            properties.set_dictionary_page_size_limit(32 << 10).set_key_value_metadata(Some(vec![name])).build();
        ArrowWriter::try_new(File(Appender(paths[index].clone())), schema, Some(properties)).map_err(plainly)
    };
    std::thread::scope(|scope| {
        let (mut queues, mut encoders) = (Vec::new(), Vec::new());
        for _ in 0..2 {
            let (queue, batches) = sync_channel(1);
            queues.push(queue);
            encoders.push(std::thread::Builder::new().spawn_scoped(scope, || encode(batches, start))?);
        }
        // The table of all events takes as long as the others together. An encoder only stops early on an error.
        let dealt = deal(&mut reader, |index, batch| queues[index.min(1)].send((index, batch)).is_ok());
        drop(queues);
        let mut results = encoders.into_iter().map(|encoder| encoder.join());
        dealt.and(results.try_for_each(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })?;
    let mut outcome = reader.outcome().clone();
    if outcome.lost_events > 0 || outcome.lost_packets > 0 {
        outcome.record(
            &Note::warning("".as_ref(), "not kept: the tables do not show the tracer's loss"),
            trace.options(),
        )?;
    }
    Ok(outcome)
}

/// Gives out the reader's batches for as long as they are taken.
fn deal(reader: &mut Reader, give: impl Fn(usize, RecordBatch) -> bool) -> Result<()> {
    // `events` and `spans` are always there; a name with no events has no file.
    let mut is_taken = (0..2).all(|index| give(index, RecordBatch::new_empty(reader.schema(index))));
    while is_taken && let Some((index, batch)) = reader.next_batch()? {
        is_taken = give(index, batch);
    }
    Ok(())
}

/// Writes batches to their tables' files, which `start` begins.
fn encode(
    batches: Receiver<(usize, RecordBatch)>,
    start: impl Fn(usize, SchemaRef) -> Result<ArrowWriter<File>>,
) -> Result<()> {
    let mut writers = HashMap::default();
    for (index, batch) in batches {
        let mut writer = writers.remove(&index).map_or_else(|| start(index, batch.schema()), Ok)?;
        writer.write(&batch).and_then(|()| writer.flush()).map_err(plainly)?;
        writers.insert(index, writer);
    }
    writers.into_values().try_for_each(|writer| writer.close().map(drop).map_err(plainly))
}

/// A failed write's own error, without the wrapping.
fn plainly(error: ParquetError) -> Error {
    if let ParquetError::External(cause) = error { Error::new(cause) } else { Error::new(error) }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
