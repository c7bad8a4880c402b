//! Sorts records into lanes that are in time order, without moving them where that can be done.
//!
//! A *piece* is some records of one key that lie together, in the file or in the spool. A *part* is the pieces that are
//! decoded together, and sorted if they need it. A lane's parts do not overlap in time. A piece that overlaps the last few
//! parts joins them; one that overlaps more goes to a further lane of its key, as where samples do not name their CPU.

use std::io;

use tracemill_core::Note;

use crate::spool::Spool;

/// A piece ends at this size, and a part takes further pieces that are in order up to it.
pub const PIECE_BYTES: usize = 16 << 10;
/// A part takes pieces that overlap it up to this size.
const MAX_PART_BYTES: usize = 256 << 10;
/// Past this many further lanes, pieces stay out of order.
const MAX_FURTHER_LANES: usize = 1024;
/// Once there are so many pieces, with fewer bytes than this on average, all records are copied, which makes them larger.
const MANY_PIECES: u64 = 1 << 16;
pub const SMALL_PIECE_BYTES: u64 = 2 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub band: Band,
    pub cpu: Option<u32>,
}

/// In the order that settles ties.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Band {
    /// Names, forks, exits and mappings.
    Processes,
    Switches,
    Events,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    /// By its index.
    File(u32),
    Spool,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub store: Store,
    pub offset: u64,
    pub size: usize,
}

#[derive(Clone, Copy)]
pub struct Times {
    pub earliest: u64,
    pub latest: u64,
    pub are_in_order: bool,
}

pub enum Part {
    Records { pieces: Vec<Piece>, times: Times },
    Gap(Box<Note>),
}

pub struct Lane {
    pub key: Key,
    pub parts: Vec<Part>,
    /// Of the last part with records.
    latest: u64,
}

#[derive(Default)]
pub struct Lanes {
    /// By [`Key::index`].
    keys: Vec<Option<Box<OfKey>>>,
    /// The piece that is growing in the file.
    in_place: Option<(Key, Piece, Times)>,
    spool: Spool,
    pieces: u64,
    piece_bytes: u64,
    copies_all: bool,
    further_lanes: usize,
    pub is_out_of_order: bool,
}

struct OfKey {
    lanes: Vec<Lane>,
    /// The records for its next piece in the spool.
    copied: Vec<u8>,
    copied_times: Times,
}

impl Lanes {
    /// A record that can be read where it is.
    #[inline(always)]
    pub fn add_in_place(&mut self, key: Key, time: u64, record: &[u8], file: u32, offset: u64) -> io::Result<()> {
        if let Some((own, piece, times)) = &mut self.in_place
            && *own == key
            && piece.offset + piece.size as u64 == offset
            && piece.store == Store::File(file)
            && piece.size < PIECE_BYTES
        {
            piece.size += record.len();
            times.add(Times::at(time));
            return Ok(());
        }
        self.end_piece_in_place();
        if self.copies_all {
            return self.add_copy(key, time, record);
        }
        self.in_place = Some((key, Piece { store: Store::File(file), offset, size: record.len() }, Times::at(time)));
        Ok(())
    }

    /// Many records that can be read where they are.
    pub fn add_piece(&mut self, key: Key, piece: Piece, times: Times) {
        self.end_piece_in_place();
        self.in_place = Some((key, piece, times));
    }

    pub fn add_copy(&mut self, key: Key, time: u64, record: &[u8]) -> io::Result<()> {
        let of_key = self.of_key(key);
        if of_key.copied.is_empty() {
            of_key.copied_times = Times::at(time);
        }
        of_key.copied_times.add(Times::at(time));
        of_key.copied.extend_from_slice(record);
        if of_key.copied.len() >= PIECE_BYTES { self.end_copied_piece(key) } else { Ok(()) }
    }

    /// Records of any key may be missing here. The first lane of events tells why; the note comes back if there is none.
    pub fn add_gap(&mut self, note: Note) -> io::Result<Option<Note>> {
        self.end_pieces()?;
        let silent = Note::loss_end(&note.path);
        let mut note = Some(note);
        for lane in self.keys.iter_mut().flatten().map(|of_key| &mut of_key.lanes[0]) {
            let told = note.take_if(|_| lane.key.band == Band::Events);
            if told.is_some()
                || (lane.key.band != Band::Processes && matches!(lane.parts.last(), Some(Part::Records { .. })))
            {
                lane.parts.push(Part::Gap(Box::new(told.unwrap_or_else(|| silent.clone()))));
            }
        }
        Ok(note)
    }

    pub fn finish(mut self) -> io::Result<(Vec<Lane>, Spool)> {
        self.end_pieces()?;
        let mut lanes: Vec<_> = self.keys.into_iter().flatten().flat_map(|of_key| of_key.lanes).collect();
        lanes.sort_by_key(|lane| lane.key);
        Ok((lanes, self.spool))
    }

    fn of_key(&mut self, key: Key) -> &mut OfKey {
        if self.keys.len() <= key.index() {
            self.keys.resize_with(key.index() + 1, || None);
        }
        let new = || OfKey { lanes: vec![Lane::new(key)], copied: Vec::new(), copied_times: Times::at(0) };
        self.keys[key.index()].get_or_insert_with(|| Box::new(new()))
    }

    fn end_pieces(&mut self) -> io::Result<()> {
        self.end_piece_in_place();
        let waiting = self.keys.iter().flatten().filter(|of_key| !of_key.copied.is_empty());
        let keys: Vec<_> = waiting.map(|of_key| of_key.lanes[0].key).collect();
        keys.into_iter().try_for_each(|key| self.end_copied_piece(key))
    }

    #[inline(never)]
    fn end_piece_in_place(&mut self) {
        let Some((key, piece, times)) = self.in_place.take() else { return };
        self.pieces += 1;
        self.piece_bytes += piece.size as u64;
        self.copies_all = self.pieces >= MANY_PIECES && self.piece_bytes / self.pieces < SMALL_PIECE_BYTES;
        self.place(key, piece, times);
    }

    fn end_copied_piece(&mut self, key: Key) -> io::Result<()> {
        let Some(of_key) = &mut self.keys[key.index()] else { return Ok(()) };
        let piece =
            Piece { store: Store::Spool, offset: self.spool.append(&of_key.copied)?, size: of_key.copied.len() };
        of_key.copied.clear();
        let times = of_key.copied_times;
        self.place(key, piece, times);
        Ok(())
    }

    fn place(&mut self, key: Key, piece: Piece, times: Times) {
        let has_room = self.further_lanes < MAX_FURTHER_LANES;
        let lanes = &mut self.of_key(key).lanes;
        if lanes.iter_mut().any(|lane| lane.take(piece, times)) {
            return;
        }
        if has_room {
            lanes.push(Lane::new(key));
        }
        if let Some(last) = lanes.last_mut() {
            last.push(vec![piece], times);
        }
        self.further_lanes += usize::from(has_room);
        self.is_out_of_order |= !has_room;
    }
}

impl Lane {
    fn new(key: Key) -> Self {
        Self { key, parts: Vec::new(), latest: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes() as u64).sum()
    }

    pub fn times(&self) -> Option<Times> {
        self.parts.iter().filter_map(Part::times).reduce(|mut all, times| {
            all.add(times);
            all
        })
    }

    /// Says whether it could.
    fn take(&mut self, piece: Piece, times: Times) -> bool {
        if times.earliest >= self.latest {
            let is_small = |last: &Part| last.times().is_some() && last.bytes() + piece.size <= PIECE_BYTES;
            let first = self.parts.len() - usize::from(self.parts.last().is_some_and(is_small));
            self.join(first, piece, times);
            return true;
        }
        let mut bytes = piece.size;
        for (index, part) in self.parts.iter().enumerate().rev() {
            bytes += part.bytes();
            let Some(own) = part.times().filter(|_| bytes <= MAX_PART_BYTES) else { return false };
            if own.earliest <= times.earliest || index == 0 {
                self.join(index, piece, times);
                return true;
            }
        }
        false
    }

    /// Makes one part of those from `first` on, and of the piece.
    fn join(&mut self, first: usize, piece: Piece, times: Times) {
        let last = Part::Records { pieces: vec![piece], times };
        let joined = self.parts.drain(first..).chain([last]).reduce(|mut joined, part| {
            if let (Part::Records { pieces, times }, Part::Records { pieces: more, times: later }) = (&mut joined, part)
            {
                pieces.extend(more);
                times.add(later);
            }
            joined
        });
        if let Some(Part::Records { pieces, times }) = joined {
            self.push(pieces, times);
        }
    }

    fn push(&mut self, pieces: Vec<Piece>, times: Times) {
        self.latest = times.latest;
        self.parts.push(Part::Records { pieces, times });
    }
}

impl Part {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Records { pieces, .. } => pieces.iter().map(|piece| piece.size).sum(),
            Self::Gap(_) => 0,
        }
    }

    fn times(&self) -> Option<Times> {
        match self {
            Self::Records { times, .. } => Some(*times),
            Self::Gap(_) => None,
        }
    }
}

impl Times {
    #[inline(always)]
    pub fn at(time: u64) -> Self {
        Self { earliest: time, latest: time, are_in_order: true }
    }

    /// The records of `later` come after.
    #[inline(always)]
    pub fn add(&mut self, later: Self) {
        self.are_in_order &= later.are_in_order && later.earliest >= self.latest;
        self.earliest = self.earliest.min(later.earliest);
        self.latest = self.latest.max(later.latest);
    }
}

impl Key {
    fn index(self) -> usize {
        3 * self.cpu.map_or(0, |cpu| cpu as usize + 1) + self.band as usize
    }
}
