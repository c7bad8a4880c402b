//! An index, whole or so far, and how its parts are read.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tracemill_core::{Error, Result, held};

use super::chapters::Chapters;
use super::facts::Facts;
use super::item::{Lane, RowId};
use super::lanes::PerLane;
use super::piece::Piece;
use super::series::{Node, Series, Visit};
use super::store::{Store, damaged};
use crate::analysis::names::Names;

/// Any number of threads can read it while one builds it.
pub struct Index {
    contents: RwLock<Contents>,
    is_unsound: AtomicBool,
}

pub struct Contents {
    pub store: Store,
    pub head: Head,
}

/// What memory has of it.
#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// How many events lie between two bookmarks. A chapter ends at one.
    pub stride: u64,
    pub chapters: Chapters,
    pub names: Names,
    pub lanes: PerLane<Series>,
    pub rows_of_programs: HashSet<RowId>,
    pub facts: Facts,
    pub is_complete: bool,
}

impl Index {
    /// To be built in an empty file.
    pub fn new(file: File) -> Self {
        Self::of(Contents { store: Store::new(file), head: Head::default() })
    }

    /// One that was sealed with this stamp.
    pub fn open(file: File, stamp: u64) -> io::Result<Self> {
        let (store, head) = Store::open(file)?;
        let packed = head.strip_prefix(&stamp.to_le_bytes()).ok_or_else(damaged)?;
        let head = postcard::from_bytes(&zstd::decode_all(packed)?).map_err(|_| damaged())?;
        Ok(Self::of(Contents { store, head }))
    }

    pub fn seal(&self, stamp: u64) -> io::Result<()> {
        let mut block = stamp.to_le_bytes().to_vec();
        let head = postcard::to_stdvec(&self.read().head).map_err(io::Error::other)?;
        zstd::stream::copy_encode(&head[..], &mut block, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        self.write().store.seal(&block)
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        held(self.contents.read())
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        held(self.contents.write())
    }

    /// [`Series::walk`] for a lane, which may have nothing.
    pub fn walk(
        &self,
        row: RowId,
        lane: Lane,
        choose: impl FnMut(&Node) -> Visit,
        each: impl FnMut(Piece),
    ) -> Result<()> {
        let contents = self.read();
        let Some(series) = contents.head.lanes.get(row, lane) else { return Ok(()) };
        series.walk(&contents.store, choose, each).map_err(|error| self.condemn(error))
    }

    /// Whether it has turned out to be damaged, or not to fit the trace.
    pub fn is_unsound(&self) -> bool {
        self.is_unsound.load(Ordering::Relaxed)
    }

    pub(super) fn condemn(&self, cause: impl std::fmt::Display) -> Error {
        self.is_unsound.store(true, Ordering::Relaxed);
        Error::new(format_args!("the index is being made anew, since {cause}"))
    }

    fn of(contents: Contents) -> Self {
        Self { contents: RwLock::new(contents), is_unsound: AtomicBool::new(false) }
    }
}
