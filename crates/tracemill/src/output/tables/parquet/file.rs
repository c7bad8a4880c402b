//! One table's file: row groups, and a footer that says where they are.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use serde::{Deserialize, Serialize};
use tracemill_core::{Appender, Error, Result};

use super::chunk::{ChunkFacts, Workspace};
use super::group::{FinishedGroup, RowGroup};
use super::schema::descriptor;
use crate::output::tables::column::Rows;

const MAGIC: &[u8] = b"PAR1";
/// The version of the format that has the delta encodings.
const FORMAT_VERSION: i32 = 2;
/// An open group ends at so many rows or bytes.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 16 << 20;
/// Smaller chunks than this are written together.
const WRITE_BYTES: usize = 64 << 10;

/// It is open only while it is written to, since there may be thousands.
pub struct TableFile {
    file: Appender,
    table: String,
    schema: SchemaRef,
    /// Whether there is a file even if there are no rows.
    is_always_written: bool,
    /// A [`WrittenGroup`] for each, in order, packed by `postcard`. Kept as values, their many small allocations would
    /// split the heap's free space, and memory would grow with the trace.
    written: Vec<u8>,
    /// Its rows come after all that are written.
    open: RowGroup,
}

#[derive(Serialize, Deserialize)]
struct WrittenGroup {
    rows: usize,
    chunks: Vec<ChunkFacts>,
}

struct Appending<'a>(&'a Appender);

impl TableFile {
    pub fn new(path: PathBuf, table: &str, schema: SchemaRef, is_always_written: bool) -> Self {
        let file = Appender(path);
        Self { file, table: table.into(), schema, is_always_written, written: Vec::new(), open: RowGroup::default() }
    }

    /// Takes the rows as a page of the open group.
    pub fn add_rows(&mut self, rows: &mut Rows, workspace: &mut Workspace) -> Result<()> {
        self.open.add_page(rows, workspace)?;
        if self.open.rows >= GROUP_ROWS || self.open.bytes >= GROUP_BYTES { self.end_group(workspace) } else { Ok(()) }
    }

    pub fn add_group(&mut self, group: FinishedGroup, workspace: &mut Workspace) -> Result<()> {
        self.end_group(workspace)?;
        self.write(group)
    }

    pub fn open_bytes(&self) -> usize {
        self.open.bytes
    }

    pub fn end_group(&mut self, workspace: &mut Workspace) -> Result<()> {
        if self.open.rows == 0 {
            return Ok(());
        }
        let group = std::mem::take(&mut self.open).finish(workspace)?;
        self.write(group)
    }

    pub fn close(mut self, workspace: &mut Workspace) -> Result<()> {
        self.end_group(workspace)?;
        if self.written.is_empty() && !self.is_always_written {
            return Ok(());
        }
        let mut tail = if self.written.is_empty() { MAGIC.to_vec() } else { Vec::new() };
        let footer = self.footer().map_err(Error::new)?;
        ParquetMetaDataWriter::new(&mut tail, &footer).finish().map_err(Error::new)?;
        self.file.append(&tail)
    }

    fn write(&mut self, group: FinishedGroup) -> Result<()> {
        let mut output = BufWriter::with_capacity(WRITE_BYTES, Appending(&self.file));
        let start = if self.written.is_empty() { MAGIC } else { b"" };
        let pages = group.chunks.iter().flat_map(|chunk| [&chunk.dictionary_page[..], &chunk.data_pages]);
        let written = [start].into_iter().chain(pages).try_for_each(|bytes| output.write_all(bytes));
        written.and_then(|()| output.flush()).map_err(Error::new)?;
        let chunks = group.chunks.into_iter().map(|chunk| chunk.facts).collect();
        postcard::to_io(&WrittenGroup { rows: group.rows, chunks }, &mut self.written).map_err(Error::new)?;
        Ok(())
    }

    fn footer(&self) -> parquet::errors::Result<ParquetMetaData> {
        let descriptor = Arc::new(descriptor(&self.schema)?);
        let mut offset = MAGIC.len();
        let mut groups = Vec::new();
        let mut rest = &self.written[..];
        while !rest.is_empty() {
            let (WrittenGroup { rows, chunks }, after) = postcard::take_from_bytes(rest).expect("`write` packed it");
            rest = after;
            let mut group = RowGroupMetaData::builder(descriptor.clone())
                .set_num_rows(rows as i64)
                .set_file_offset(offset as i64)
                .set_total_byte_size(chunks.iter().map(|chunk| chunk.unpacked_bytes as i64).sum());
            for (chunk, leaf) in chunks.iter().zip(descriptor.columns()) {
                group = group.add_column_metadata(chunk.metadata(leaf, offset)?);
                offset += chunk.bytes;
            }
            groups.push(group.build()?);
        }
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let writer = concat!("tracemill version ", env!("CARGO_PKG_VERSION")).into();
        let entries = vec![KeyValue::new("tracemill.table".into(), self.table.clone())];
        let about = FileMetaData::new(FORMAT_VERSION, rows, Some(writer), Some(entries), descriptor, None);
        Ok(ParquetMetaData::new(about, groups))
    }
}

impl Write for Appending<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
