//! A column chunk: the compressed pages of one leaf in one row group.

use arrow_schema::DataType;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use serde::{Deserialize, Serialize};
use tracemill_core::{Error, Result};
use zstd::bulk::Compressor;

use super::levels::Levels;
use super::values::{Bounds, Scratch, Values};
use crate::output::tables::column::Column;

/// The quickest that codes literals by their frequency, which makes JSON a third smaller.
const ZSTD_LEVEL: i32 = 1;
/// All that a chunk may use.
const ENCODINGS: [Encoding; 5] = [
    Encoding::PLAIN,
    Encoding::RLE,
    Encoding::DELTA_BINARY_PACKED,
    Encoding::DELTA_LENGTH_BYTE_ARRAY,
    Encoding::RLE_DICTIONARY,
];

pub struct Chunk {
    values: Values,
    /// With their headers.
    data_pages: Vec<u8>,
    unpacked_bytes: usize,
    /// Its values, nulls and empty lists.
    entries: usize,
    encodings: Vec<Encoding>,
}

pub struct FinishedChunk {
    /// Empty if there is none.
    pub dictionary_page: Vec<u8>,
    pub data_pages: Vec<u8>,
    pub facts: ChunkFacts,
}

/// What the footer says of a chunk.
#[derive(Serialize, Deserialize)]
pub struct ChunkFacts {
    pub bytes: usize,
    pub unpacked_bytes: usize,
    dictionary_bytes: usize,
    entries: usize,
    nulls: usize,
    /// For each of [`ENCODINGS`].
    is_used: [bool; ENCODINGS.len()],
    bounds: Bounds,
}

/// What one thread needs to make pages.
#[derive(Default)]
pub struct Workspace {
    /// The page at hand, before it is compressed.
    page: Vec<u8>,
    levels: Levels,
    scratch: Scratch,
    compressor: Option<Compressor<'static>>,
}

impl Chunk {
    pub fn new(ty: &DataType) -> Self {
        let encodings = vec![Encoding::RLE];
        Self { values: Values::new(ty), data_pages: Vec::new(), unpacked_bytes: 0, entries: 0, encodings }
    }

    /// `path` has the columns from the table's own down to the leaf.
    pub fn add_page(&mut self, path: &[&Column], workspace: &mut Workspace) -> Result<()> {
        workspace.page.clear();
        let entries = workspace.levels.write(path, &mut workspace.page);
        let encoding = self.values.write(path[path.len() - 1], &mut workspace.scratch, &mut workspace.page);
        self.entries += entries;
        self.note(encoding);
        self.unpacked_bytes += workspace.pack(&mut self.data_pages, |packed| Page::DataPage {
            buf: packed.into(),
            num_values: entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        Ok(())
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.data_pages.len() + self.values.bytes()
    }

    pub fn finish(mut self, workspace: &mut Workspace) -> Result<FinishedChunk> {
        let mut dictionary_page = Vec::new();
        if self.encodings.contains(&Encoding::RLE_DICTIONARY) {
            workspace.page.clear();
            let num_values = self.values.write_dictionary(&mut workspace.page) as u32;
            self.note(Encoding::PLAIN);
            self.unpacked_bytes += workspace.pack(&mut dictionary_page, |packed| Page::DictionaryPage {
                buf: packed.into(),
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?;
        }
        let facts = ChunkFacts {
            bytes: dictionary_page.len() + self.data_pages.len(),
            unpacked_bytes: self.unpacked_bytes,
            dictionary_bytes: dictionary_page.len(),
            entries: self.entries,
            nulls: self.entries - self.values.count,
            is_used: ENCODINGS.map(|encoding| self.encodings.contains(&encoding)),
            bounds: self.values.bounds(),
        };
        Ok(FinishedChunk { dictionary_page, data_pages: self.data_pages, facts })
    }

    fn note(&mut self, encoding: Encoding) {
        debug_assert!(ENCODINGS.contains(&encoding), "the footer would not name {encoding}");
        if !self.encodings.contains(&encoding) {
            self.encodings.push(encoding);
        }
    }
}

impl Workspace {
    /// Compresses the page at hand, and appends it with its header. Gives the size of the two without compression.
    fn pack(&mut self, pages: &mut Vec<u8>, describe: impl FnOnce(Vec<u8>) -> Page) -> Result<usize> {
        if i32::try_from(self.page.len()).is_err() {
            return Err(Error::new("a page of Parquet would have over 2 GiB"));
        }
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(Compressor::new(ZSTD_LEVEL)?),
        };
        let page = CompressedPage::new(describe(compressor.compress(&self.page)?), self.page.len());
        let mut output = TrackedWrite::new(pages);
        let written = SerializedPageWriter::new(&mut output).write_page(page).map_err(Error::new)?;
        output.into_inner().map_err(Error::new)?;
        Ok(written.uncompressed_size)
    }
}

impl ChunkFacts {
    /// For a chunk that starts at `offset` of its file.
    pub fn metadata(&self, leaf: &ColumnDescPtr, offset: usize) -> parquet::errors::Result<ColumnChunkMetaData> {
        let encodings =
            ENCODINGS.into_iter().zip(self.is_used).filter_map(|(encoding, is_used)| is_used.then_some(encoding));
        ColumnChunkMetaData::builder(leaf.clone())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_encodings(encodings.collect())
            .set_num_values(self.entries as i64)
            .set_total_compressed_size(self.bytes as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(offset as i64))
            .set_data_page_offset((offset + self.dictionary_bytes) as i64)
            .set_statistics(self.statistics(leaf.physical_type()))
            .build()
    }

    fn statistics(&self, physical: Physical) -> Statistics {
        let nulls = Some(self.nulls as u64);
        match &self.bounds {
            &Bounds::Integers { least, greatest } if physical == Physical::INT32 => {
                Statistics::int32(Some(least as i32), Some(greatest as i32), None, nulls, false)
            }
            &Bounds::Integers { least, greatest } => {
                Statistics::int64(Some(least as i64), Some(greatest as i64), None, nulls, false)
            }
            Bounds::Texts { least, greatest } => {
                Statistics::byte_array(Some(least.to_vec().into()), Some(greatest.to_vec().into()), None, nulls, false)
            }
            // With no bounds, the type is not written.
            Bounds::Unknown => Statistics::boolean(None, None, None, nulls, false),
        }
    }
}
