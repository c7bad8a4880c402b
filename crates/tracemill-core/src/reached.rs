//! How far the files of a growing trace have been read.
//!
//! A position belongs to bytes, not to a name. Files are renamed, copied, truncated and written anew while they are
//! followed, and both names and inode numbers are reused. So each file's positions come with a witness of the bytes that
//! were read, and they hold for just those files that still have these bytes.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::{FileId, Input, Position, held};

/// A witness covers this many bytes at the start of a file, and as many before the point that was reached.
const WITNESS_BYTES: u64 = 4096;
/// A new file is compared with the known ones that start with the same so many bytes.
const OPENING_BYTES: u64 = 64;
/// How many files that are gone are remembered, in case that a copy turns up.
const RETIRED_FILES: usize = 256;
/// How long a reader may wait at one place for metadata.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a stream's latest packet said about loss. These run on from one of its files to the next.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counters {
    pub discarded: Option<u64>,
    pub sequence: Option<u64>,
}

/// What is known of a file that is filled from a pipe or a device. Its metadata is whole from the start, but its first
/// bytes may be the rest of something that began earlier.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    /// Bytes are coming, so its end may be anywhere.
    Flowing,
    /// None has come for a moment, so it most likely ends with a whole event.
    Paused,
    Ended,
}

#[derive(Default)]
pub struct Reached(Mutex<State>);

#[derive(Default)]
struct State {
    round: u64,
    files: HashMap<FileId, Progress>,
    /// The file that last had each name.
    names: HashMap<PathBuf, FileId>,
    retired: VecDeque<Progress>,
    counters: HashMap<u64, Counters>,
    rewritten: Vec<PathBuf>,
    is_waiting: bool,
    arrival: Option<Arrival>,
}

#[derive(Clone, Default)]
struct Progress {
    path: PathBuf,
    /// The round in which the file was first met, and the last in which the witness was checked.
    met: u64,
    checked: u64,
    positions: HashMap<u64, Position>,
    /// The greatest offset of any position.
    reached: u64,
    /// `None` if the file changed before its bytes could be witnessed.
    witness: Option<u64>,
    /// A hash of the file's first bytes, once they are read.
    opening: Option<u64>,
    /// Where a reader waits for metadata, and since when.
    wait: Option<(u64, Instant)>,
}

/// For readers.
impl Reached {
    pub(crate) fn get(&self, input: &Input, cursor: u64) -> Position {
        held(self.0.lock()).progress(input).positions.get(&cursor).copied().unwrap_or_default()
    }

    pub(crate) fn set(&self, input: &Input, cursor: u64, position: Position) {
        let mut state = held(self.0.lock());
        let progress = state.progress(input);
        progress.positions.insert(cursor, position);
        if position.offset > progress.reached {
            progress.reached = position.offset;
            progress.witness = witness(input, position.offset);
            if progress.opening.is_none() && position.offset >= OPENING_BYTES {
                progress.opening = witness(input, OPENING_BYTES);
            }
        }
    }

    /// Whether a reader should leave the event at `offset` for later, since its class may yet be declared.
    pub fn may_wait(&self, input: &Input, offset: u64) -> bool {
        let mut state = held(self.0.lock());
        if state.arrival.is_some() {
            return false;
        }
        let wait = &mut state.progress(input).wait;
        wait.take_if(|(place, _)| *place != offset);
        let may_wait = wait.get_or_insert((offset, Instant::now())).1.elapsed() < PATIENCE;
        state.is_waiting |= may_wait;
        may_wait
    }

    /// `None` for files that some other program writes.
    pub fn arrival(&self) -> Option<Arrival> {
        held(self.0.lock()).arrival
    }

    /// `stream` is a number that the format derives from what identifies the stream.
    pub fn counters(&self, stream: u64) -> Option<Counters> {
        held(self.0.lock()).counters.get(&stream).copied()
    }

    pub fn set_counters(&self, stream: u64, counters: Counters) {
        held(self.0.lock()).counters.insert(stream, counters);
    }
}

/// For the follower.
impl Reached {
    /// From now on, files may have changed since their witnesses were checked.
    pub fn start_round(&self) {
        let mut state = held(self.0.lock());
        state.round += 1;
        state.is_waiting = false;
    }

    pub fn set_arrival(&self, arrival: Arrival) {
        held(self.0.lock()).arrival = Some(arrival);
    }

    /// Whether a reader has left something in this round that it will take even if no file changes.
    pub fn is_waiting(&self) -> bool {
        held(self.0.lock()).is_waiting
    }

    /// The names, since the last call, whose files are being read from their start though something was read before.
    pub fn take_rewritten(&self) -> Vec<PathBuf> {
        std::mem::take(&mut held(self.0.lock()).rewritten)
    }

    /// How many bytes of a file have been read, if a reader has met it.
    pub fn offset_in(&self, file: FileId) -> Option<u64> {
        held(self.0.lock()).files.get(&file).map(|progress| progress.reached)
    }

    /// The file is gone.
    pub fn retire(&self, file: FileId) {
        held(self.0.lock()).retire(file);
    }
}

impl State {
    /// The progress that holds for the bytes which the input has now.
    fn progress(&mut self, input: &Input) -> &mut Progress {
        let round = self.round;
        let is_known = |known: &Progress| known.checked == round || known.holds_for(input);
        if !self.files.get(&input.id()).is_some_and(is_known) {
            let had_file = self.names.contains_key(input.path()) || self.files.contains_key(&input.id());
            self.retire(input.id());
            let original = self.original_of(input);
            if had_file && original.is_none() {
                self.rewritten.push(input.path().to_owned());
            }
            self.files.insert(input.id(), original.unwrap_or(Progress { met: round, ..Progress::default() }));
        }
        let progress = self.files.entry(input.id()).or_default();
        if progress.checked != round || progress.path != input.path() {
            progress.checked = round;
            progress.path = input.path().to_owned();
            self.names.insert(progress.path.clone(), input.id());
        }
        progress
    }

    /// The progress of an earlier file in the same folder of which this is a copy, perhaps with more at its end.
    fn original_of(&self, input: &Input) -> Option<Progress> {
        // In the first round all files are new, and there may be very many.
        let opening = if self.round > 1 { witness(input, OPENING_BYTES)? } else { return None };
        let known = self.retired.iter().chain(self.files.values());
        let alike = known.filter(|known| known.opening == Some(opening) && known.met < self.round);
        let originals = alike.filter(|known| known.path.parent() == input.path().parent() && known.holds_for(input));
        originals.max_by_key(|known| known.reached).cloned()
    }

    fn retire(&mut self, file: FileId) {
        let Some(progress) = self.files.remove(&file) else { return };
        // A file that is written again and again must not go back to how far it had come some earlier time.
        self.retired.retain(|earlier| (&earlier.path, earlier.opening) != (&progress.path, progress.opening));
        self.retired.push_back(progress);
        if self.retired.len() > RETIRED_FILES
            && let Some(oldest) = self.retired.pop_front()
            && self.names.get(&oldest.path).is_some_and(|file| !self.files.contains_key(file))
        {
            self.names.remove(&oldest.path);
        }
    }
}

impl Progress {
    fn holds_for(&self, input: &Input) -> bool {
        self.reached == 0 || (self.witness.is_some() && self.witness == witness(input, self.reached))
    }
}

/// A hash of the first and last bytes before `end`, if the file has them.
fn witness(input: &Input, end: u64) -> Option<u64> {
    if input.size() < end {
        return None;
    }
    let count = end.min(WITNESS_BYTES);
    let first = input.bytes(0, count as usize).ok()?;
    let last = if end > count { input.bytes(end - count, count as usize).ok()? } else { Vec::new() };
    Some(FixedState::default().hash_one((first, last)))
}
