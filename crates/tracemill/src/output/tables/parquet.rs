//! A folder with a Parquet file for each table.
//!
//! A writer takes memory for each of its columns until its file is closed. So tables with very many columns together
//! are written in several passes over the trace, a group in each. The limits keep the passes few.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use foldhash::HashMap;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tracemill_core::{Appender, Error, Note, Result};

use super::analysed::Analysed;
use super::catalog::{EVENTS, SPANS, Table, Tables, by_table, survey, too_many_classes};
use super::column::Namer;
use super::reader::Reader;
use crate::analysis::counters::Counters;
use crate::analysis::ovni::Topology;
use crate::{Outcome, SpanOptions, Trace};

const PASS_COLUMNS: usize = 16 << 10;
/// With more names than this, it pays to find out first which of the declared ones have events.
const UNSURVEYED_NAMES: usize = 1000;

/// A file that is open only while it is written to, since there may be thousands.
struct File(Appender);

pub fn write(trace: &Trace, folder: &Path, spans: &SpanOptions) -> Result<Outcome> {
    write_in_passes(trace, folder, spans, PASS_COLUMNS)
}

pub(super) fn write_in_passes(
    trace: &Trace,
    folder: &Path,
    spans: &SpanOptions,
    pass_columns: usize,
) -> Result<Outcome> {
    let all = Tables::new(trace)?;
    let mut names = all.names()?;
    // Files are named before any is left out, so that a name does not depend on which events there are.
    let mut namer = Namer::default();
    let own_names = || [EVENTS, SPANS].map(String::from).into_iter();
    let mut paths = HashMap::default();
    let counters = all.name_of(Analysed::Counters);
    for name in own_names().chain(names.clone()).chain([counters.clone()]) {
        let path = folder.join(file_name(&name, &mut namer));
        paths.insert(name, path);
    }
    if names.len() > UNSURVEYED_NAMES && trace.opened.sources.iter().any(|source| source.classes.is_some()) {
        let found = by_table(survey(trace, |_| true)?.ok_or_else(too_many_classes)?.into_values());
        names.retain(|name| found.contains_key(name));
    }
    let tables = all.tables(&own_names().chain(names).collect::<Vec<_>>())?;

    if !spans.counters.is_empty() || Counters::are_declared(trace) || !Topology::new(&trace.opened).counters.is_empty()
    {
        let table = all.tables(&[counters])?;
        write_pass(all.reader_of(&table, spans, None, trace.options().quiet())?, &table, &paths)?;
    }
    // The first pass reads every event, for `events`. It reports for them all.
    let (first, mut rest) = split_pass(&tables, pass_columns);
    let mut outcome = write_pass(all.reader_of(first, spans, None, trace.options().clone())?, first, &paths)?;
    while !rest.is_empty() {
        let group;
        (group, rest) = split_pass(rest, pass_columns);
        write_pass(all.reader_of(group, spans, None, trace.options().quiet())?, group, &paths)?;
    }
    if outcome.lost_events > 0 || outcome.lost_packets > 0 {
        let note = Note::warning("".as_ref(), "not kept: the tables do not show the tracer's loss");
        outcome.record(&note, trace.options())?;
    }
    Ok(outcome)
}

fn file_name(table: &str, namer: &mut Namer) -> String {
    let plain: String = table.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    // Spark and others pass over files that start with `_`.
    namer.name(plain.trim_start_matches('_'), "table") + ".parquet"
}

/// The tables of the next pass, which has at least one, and the rest.
fn split_pass(tables: &[Table], most_columns: usize) -> (&[Table], &[Table]) {
    let mut columns = 0;
    let fitting = tables.iter().take_while(|table| {
        columns += table.shape.width;
        columns <= most_columns
    });
    tables.split_at(fitting.count().max(1))
}

/// Writes the tables that `reader` gives, to the paths that their names have.
fn write_pass(mut reader: Reader, tables: &[Table], paths: &HashMap<String, PathBuf>) -> Result<Outcome> {
    // Each batch is a row group. Encoding is the slower part, so further readers would only take memory.
    reader.least_rows = 1 << 16;
    reader.threads = 1;
    let start = |index: usize, schema: SchemaRef| {
        let Table { name, .. } = &tables[index];
        let properties = properties(name, &schema);
        ArrowWriter::try_new(File(Appender(paths[name].clone())), schema, Some(properties)).map_err(plainly)
    };
    std::thread::scope(|scope| {
        let mut queues = Vec::new();
        let mut encoders = Vec::new();
        for _ in 0..2 {
            let (queue, batches) = sync_channel(1);
            queues.push(queue);
            encoders.push(std::thread::Builder::new().spawn_scoped(scope, || encode(batches, start))?);
        }
        // The table of all events takes as long as the others together. An encoder only stops early on an error.
        let dealt = deal(&mut reader, tables, |index, batch| queues[index.min(1)].send((index, batch)).is_ok());
        drop(queues);
        let mut results = encoders.into_iter().map(|encoder| encoder.join());
        dealt.and(results.try_for_each(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })?;
    Ok(reader.outcome().clone())
}

fn properties(table: &str, schema: &Schema) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_page_size_limit(32 << 10)
        .set_key_value_metadata(Some(vec![KeyValue::new("tracemill.table".into(), table.to_owned())]));
    // Times seldom repeat, and rise in small steps.
    for name in ["ts", "cycles"] {
        if schema.field_with_name(name).is_ok_and(|field| field.data_type().is_integer()) {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    properties.build()
}

/// Gives out the reader's batches for as long as they are taken.
fn deal(reader: &mut Reader, tables: &[Table], give: impl Fn(usize, RecordBatch) -> bool) -> Result<()> {
    // `events` and `spans` are always there; a name with no events has no file.
    let mut always = (0..tables.len()).filter(|&index| [EVENTS, SPANS].contains(&&*tables[index].name));
    let mut is_taken = always.all(|index| give(index, RecordBatch::new_empty(reader.schema(index))));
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
