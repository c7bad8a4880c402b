//! The pieces of one lane, as a tree in the store: the higher a node, the coarser its pieces.
//!
//! Leaves have the pieces as their chapters gave them, and all of one chapter's are in one leaf. Eight nodes get a
//! parent with an eighth of their pieces. A lane that is seldom used thus costs no level that it does not need.
//! Memory has only the nodes that have no parent yet, and the pieces that are not yet a leaf.

use std::cell::RefCell;
use std::io;

use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

use super::item::Time;
use super::packing::{Base, pack, unpack};
use super::piece::{Piece, reduce};
use super::store::{Block, Store, damaged};

const CHILDREN: usize = 8;

thread_local! {
    /// Making zstd's contexts takes longer than using them on a node.
    static CODEC: RefCell<Codec> = RefCell::default();
}

#[derive(Default)]
struct Codec {
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Series {
    /// How many items it has had.
    pub items: u64,
    /// In order, and so with heights that never rise.
    roots: Vec<Node>,
    #[serde(with = "serde_bytes")]
    tail: Vec<u8>,
    /// A sealed index gets no further pieces, and does not need these two.
    #[serde(skip)]
    tail_pieces: usize,
    #[serde(skip)]
    base: Base,
}

/// Its block has, compressed, the list of its children and then its pieces.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Node {
    block: Block,
    height: u8,
    pub start: Time,
    pub end: Time,
    pub last_chapter: u32,
    /// That of its coarsest piece.
    pub coarseness: u64,
}

/// What a walk does with a node.
#[derive(PartialEq)]
pub enum Visit {
    Skip,
    Take,
    /// It goes on to the children. A leaf is taken.
    Enter,
}

impl Series {
    /// Gives how many bytes it takes.
    pub fn add(&mut self, piece: &Piece) -> usize {
        let before = self.tail.len();
        pack(piece, &mut self.base, &mut self.tail);
        self.tail_pieces += 1;
        self.items += piece.count;
        self.tail.len() - before
    }

    /// Between chapters: makes a leaf if there are so many pieces for one.
    pub fn settle(&mut self, leaf_pieces: usize, store: &mut Store) -> io::Result<()> {
        if self.tail_pieces < leaf_pieces {
            return Ok(());
        }
        let mut pieces = Vec::new();
        unpack(&std::mem::take(&mut self.tail), |piece| pieces.push(piece)).ok_or_else(damaged)?;
        self.tail_pieces = 0;
        self.base = Base::default();
        self.roots.push(Node::write(&[], &pieces, store)?);

        while let Some(first) = self.roots.len().checked_sub(CHILDREN)
            && self.roots[first].height == self.roots[first + CHILDREN - 1].height
        {
            let children = self.roots.split_off(first);
            pieces.clear();
            for child in &children {
                child.walk(store, &mut |_| Visit::Take, &mut |piece| pieces.push(piece))?;
            }
            let most = pieces.len() / CHILDREN;
            reduce(&mut pieces, most);
            for piece in &mut pieces {
                piece.round(0);
            }
            self.roots.push(Node::write(&children, &pieces, store)?);
        }
        Ok(())
    }

    /// Gives, in order, the pieces of the nodes that it takes, and those that are in no node yet.
    pub fn walk(
        &self,
        store: &Store,
        mut choose: impl FnMut(&Node) -> Visit,
        mut each: impl FnMut(Piece),
    ) -> io::Result<()> {
        for root in &self.roots {
            root.walk(store, &mut choose, &mut each)?;
        }
        unpack(&self.tail, each).ok_or_else(damaged)
    }
}

impl Node {
    fn write(children: &[Self], pieces: &[Piece], store: &mut Store) -> io::Result<Self> {
        let mut bytes = postcard::to_stdvec(children).map_err(io::Error::other)?;
        let mut base = Base::default();
        for piece in pieces {
            pack(piece, &mut base, &mut bytes);
        }
        Ok(Self {
            block: store.add(&CODEC.with_borrow_mut(|codec| codec.compressor.compress(&bytes))?)?,
            height: children.first().map_or(0, |child| child.height + 1),
            start: pieces.iter().map(|piece| piece.start).fold(Time::MAX, Time::min),
            end: pieces.iter().map(|piece| piece.end).fold(Time::MIN, Time::max),
            last_chapter: pieces.last().map_or(0, |piece| piece.chapter),
            coarseness: pieces.iter().map(Piece::coarseness).fold(0, u64::max),
        })
    }

    fn walk(
        &self,
        store: &Store,
        choose: &mut impl FnMut(&Self) -> Visit,
        each: &mut impl FnMut(Piece),
    ) -> io::Result<()> {
        let visit = choose(self);
        if visit == Visit::Skip {
            return Ok(());
        }
        let bytes = CODEC.with_borrow_mut(|codec| codec.expand(&store.read(self.block)?))?;
        let (children, pieces) = postcard::take_from_bytes::<Vec<Self>>(&bytes).map_err(|_| damaged())?;
        if visit == Visit::Take || children.is_empty() {
            return unpack(pieces, each).ok_or_else(damaged);
        }
        children.iter().try_for_each(|child| child.walk(store, choose, each))
    }
}

impl Codec {
    fn expand(&mut self, block: &[u8]) -> io::Result<Vec<u8>> {
        let size = get_frame_content_size(block).ok().flatten().ok_or_else(damaged)?;
        self.decompressor.decompress(block, size as usize)
    }
}
