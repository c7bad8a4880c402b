//! Cuts a stored stream down to whole events, so that it opens as a sound trace wherever it was joined and left.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use tracemill_core::{Arrival, Error, Event, FileId, Note, Result};

use crate::engine::follow::{Audience, Follower, is_before_joining, joined, left_off};
use crate::{Options, Outcome, Selection};

/// A longer rest is more than the start of an event, and stays.
const MAX_TAIL: u64 = 4096;

#[derive(Default)]
struct Counter(u64);

/// Says through `options` what it leaves out. `reading` are those that open the file.
pub fn keep_whole_events(file: &Path, given: &Path, options: &Options, reading: &Options) -> Result<()> {
    let failed = |error| Error::file(file, error);
    let about = file.metadata().map_err(failed)?;
    let quiet = reading.quiet();
    let mut follower = Follower::new(&quiet, &Selection::new(), |_| Ok(Counter::default()))?;
    let head = Cell::new(0);
    follower.set_arrival(Arrival::Ended);
    follower.round(&[file.into()], |note| {
        if is_before_joining(note, about.len()) {
            head.set(note.skipped);
        }
        note.clone()
    })?;
    let reached = follower.offset_in(FileId::of(&about)).unwrap_or(0);
    if follower.finish()?.events == 0 {
        return Ok(());
    }
    let head = head.get();
    let tail = Some(about.len().saturating_sub(reached)).filter(|&tail| tail <= MAX_TAIL).unwrap_or(0);
    cut(file, head, about.len() - tail).map_err(failed)?;
    let notes = [(head > 0).then(|| joined(given, head)), (tail > 0).then(|| left_off(given, tail))];
    notes.iter().flatten().try_for_each(|note: &Note| Outcome::default().record(note, options))
}

/// Leaves the bytes from `start` to `end`.
fn cut(path: &Path, start: u64, end: u64) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    file.set_len(end)?;
    if start > 0 {
        let mut draft = tempfile::Builder::new().prefix(".").tempfile_in(crate::engine::paths::parent(path))?;
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut file, draft.as_file_mut())?;
        draft.as_file().set_permissions(file.metadata()?.permissions())?;
        draft.persist(path)?;
    }
    Ok(())
}

impl Audience for Counter {
    fn wants_more(&self) -> bool {
        true
    }

    fn start_round(&mut self) {}

    fn event(&mut self, _: Event<'_>) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn end_round(&mut self) {}

    fn rewind(&mut self, _: &Path) {}

    fn release(&mut self, _: Duration, _: u64) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<u64> {
        Ok(self.0)
    }
}
