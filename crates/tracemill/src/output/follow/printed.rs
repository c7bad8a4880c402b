//! Which events have been printed, so that a file which must be read from its start again repeats none.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tracemill_core::{Batch, Event, Nanos};

/// So many events are remembered one by one. Later ones are known by their count and time.
const REMEMBERED_EVENTS: usize = 1 << 21;

#[derive(Default)]
pub struct Printed {
    histories: Vec<History>,
    /// By file, and then by the name of the stream if the file's streams are read apart, the places in `histories`.
    places: HashMap<PathBuf, HashMap<String, usize>>,
    remembered: usize,
}

/// The events of one stream, from the start of its file.
#[derive(Default)]
struct History {
    /// Those of the first events.
    hashes: Vec<u64>,
    count: usize,
    latest: Option<Nanos>,
    /// How many of them the reader has passed. It is less than `count` only while it reads them again.
    passed: usize,
}

impl Printed {
    /// The file's streams start again from their first events.
    pub fn rewind(&mut self, path: &Path) {
        for &place in self.places.get(path).into_iter().flat_map(HashMap::values) {
            self.histories[place].passed = 0;
        }
    }

    /// Takes in a stream's next event and its text. Returns whether it is new.
    pub fn add(&mut self, event: Event<'_>, line: &[u8]) -> bool {
        let place = self.place(event.batch());
        let history = &mut self.histories[place];
        let hash = FixedState::default().hash_one((event.ts(), line));
        // The file may have lost its beginning.
        if history.passed == 0
            && let Some(gone) = history.hashes.iter().position(|&known| known == hash)
        {
            history.hashes.drain(..gone);
            history.count -= gone;
            self.remembered -= gone;
        }
        let is_known = match history.hashes.get(history.passed) {
            Some(&known) => known == hash,
            None => history.passed < history.count && history.passed > 0 && event.ts() <= history.latest,
        };
        if !is_known {
            // From here on the file differs from what was read before.
            self.remembered -= history.hashes.len().saturating_sub(history.passed);
            history.hashes.truncate(history.passed);
            if history.hashes.len() == history.passed && (self.remembered < REMEMBERED_EVENTS || history.passed == 0) {
                history.hashes.push(hash);
                self.remembered += 1;
            }
            history.count = history.passed + 1;
            history.latest = event.ts();
        }
        history.passed += 1;
        !is_known
    }

    fn place(&mut self, batch: &Batch) -> usize {
        let (path, name) = match &batch.file {
            Some(file) => (file.path(), ""),
            None => (batch.stream.path.as_path(), batch.stream.name.as_str()),
        };
        let known = self.places.get(path).and_then(|names| names.get(name)).copied();
        known.unwrap_or_else(|| {
            self.places.entry(path.to_owned()).or_default().insert(name.to_owned(), self.histories.len());
            self.histories.push(History::default());
            self.histories.len() - 1
        })
    }
}
