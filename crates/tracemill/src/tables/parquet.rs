//! A folder with a Parquet file for each table.

use std::io::{self, Write};
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tracemill_core::{Appender, Error, Note, Result};

use super::column::Namer;
use super::{EVENTS, SPANS, Tables};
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
    let (mut reader, mut writers) = (tables.reader(&names, spans, None)?, Vec::from_iter(names.iter().map(|_| None)));
    // Each batch is a row group. Encoding is the slower half, so further threads would only take memory.
    (reader.least_rows, reader.threads) = (1 << 16, 1);
    let start = |index: usize, schema| {
        let name = KeyValue::new("tracemill.table".into(), names[index].clone());
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let properties =
            properties.set_dictionary_page_size_limit(32 << 10).set_key_value_metadata(Some(vec![name])).build();
        ArrowWriter::try_new(File(Appender(paths[index].clone())), schema, Some(properties)).map_err(Error::new)
    };
    while let Some((index, batch)) = reader.next_batch()? {
        let mut writer = writers[index].take().map_or_else(|| start(index, batch.schema()), Ok)?;
        writer.write(&batch).and_then(|()| writer.flush()).map_err(Error::new)?;
        writers[index] = Some(writer);
    }
    for (index, writer) in writers.into_iter().enumerate() {
        // `events` and `spans` are always there; a name with no events has no file.
        let writer = writer.map(Ok).or_else(|| (index < 2).then(|| start(index, reader.schema(index))));
        writer.transpose()?.map(ArrowWriter::close).transpose().map_err(Error::new)?;
    }
    let mut outcome = reader.outcome().clone();
    if outcome.lost_events > 0 || outcome.lost_packets > 0 {
        outcome.record(
            &Note::warning("".as_ref(), "not kept: the tables do not show the tracer's loss"),
            trace.options(),
        )?;
    }
    Ok(outcome)
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
