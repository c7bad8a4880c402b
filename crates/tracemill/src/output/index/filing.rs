//! Puts each chapter into the index, within a share of the trace's size.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;

use super::chapters::{Chapter, Extent};
use super::contents::{Contents, Index};
use super::facts::Facts;
use super::item::{Item, RowId};
use super::states::Compressor;
use super::summary::{PlacedPiece, Summarizer};
use crate::analysis::names::Names;

/// The index aims at this share of the trace's size. It is larger where even the coarsest summaries need more.
const INDEX_SHARE: f64 = 0.025;
/// Packed. What the levels above the leaves add is about what compression saves.
const USUAL_PIECE_BYTES: f64 = 5.0;
/// What earlier chapters have spent too much or too little is evened out over so many.
const EVENING_OUT: f64 = 16.0;
/// A leaf has at least so many pieces; fewer where the lanes are so many that those that wait would be too many.
const LEAF_PIECES: usize = 256;
const LEAST_LEAF_PIECES: usize = 16;
const MAX_WAITING_PIECES: usize = 8 << 20;

/// A chapter as the analyses have given it.
pub struct Draft {
    pub extent: Extent,
    /// From its earliest event to its latest.
    pub duration: u64,
    pub items: Vec<Item>,
    pub rows_of_programs: HashSet<RowId>,
    /// `None` for the last.
    pub bookmark: Option<Vec<u8>>,
    pub state: Vec<u8>,
    /// The names that it adds. The last has all.
    pub names: Names,
    /// How much of the trace has been read by its end.
    pub bytes_read: u64,
    /// `None` if they are not due.
    pub facts: Option<Facts>,
}

pub struct Filing<'a> {
    index: &'a Index,
    /// What the checkpoints have taken so far.
    checkpoint_bytes: &'a AtomicU64,
    piece_bytes: u64,
    bytes_read: u64,
    lanes: usize,
    summarizer: Summarizer,
    compressor: Compressor,
}

impl<'a> Filing<'a> {
    pub fn new(index: &'a Index, checkpoint_bytes: &'a AtomicU64) -> Self {
        let summarizer = Summarizer::default();
        Self {
            index,
            checkpoint_bytes,
            piece_bytes: 0,
            bytes_read: 0,
            lanes: 0,
            summarizer,
            compressor: Compressor::default(),
        }
    }

    /// Readers see the chapter whole or not at all. Gives its list of items back, for another.
    pub fn file(&mut self, draft: Draft) -> io::Result<Vec<Item>> {
        let number = self.index.read().head.chapters.count();
        let state = self.compressor.compress(number, draft.state)?;
        let checkpoint_bytes = state.len() + draft.bookmark.as_ref().map_or(0, Vec::len);
        let room = self.room(draft.bytes_read, checkpoint_bytes as u64);
        self.summarizer.summarize(&draft.items, number as u32, draft.duration, room);

        let Contents { store, head } = &mut *self.index.write();
        for PlacedPiece { row, lane, piece, .. } in &self.summarizer.pieces {
            let series = head.lanes.entry(*row, *lane);
            self.lanes += usize::from(series.items == 0);
            self.piece_bytes += series.add(piece) as u64;
        }
        let leaf_pieces = (MAX_WAITING_PIECES / self.lanes.max(1)).clamp(LEAST_LEAF_PIECES, LEAF_PIECES);
        for PlacedPiece { row, lane, .. } in &self.summarizer.pieces {
            head.lanes.entry(*row, *lane).settle(leaf_pieces, store)?;
        }
        let bookmark = draft.bookmark.map(|bookmark| store.add(&bookmark)).transpose()?;
        head.chapters.0.push(Chapter { extent: draft.extent, bookmark, state: store.add(&state)? });
        head.rows_of_programs.extend(draft.rows_of_programs);
        head.is_complete = bookmark.is_none();
        if head.is_complete {
            head.names = draft.names;
        } else {
            head.names.extend(&draft.names, 0);
        }
        if let Some(facts) = draft.facts {
            head.facts = facts;
        }
        Ok(draft.items)
    }

    /// How many pieces a chapter may have, beside its checkpoint.
    fn room(&mut self, bytes_read: u64, checkpoint_bytes: u64) -> usize {
        let earlier_checkpoints = self.checkpoint_bytes.fetch_add(checkpoint_bytes, Ordering::Relaxed);
        let spent = earlier_checkpoints as f64 + self.piece_bytes as f64;
        let saved = INDEX_SHARE * self.bytes_read as f64 - spent;
        let earned = INDEX_SHARE * bytes_read.saturating_sub(self.bytes_read) as f64;
        self.bytes_read = bytes_read;
        let bytes = earned + (saved - checkpoint_bytes as f64) / EVENING_OUT
            - earlier_checkpoints as f64 / self.index.read().head.chapters.count().max(1) as f64;
        (bytes / USUAL_PIECE_BYTES) as usize
    }
}
