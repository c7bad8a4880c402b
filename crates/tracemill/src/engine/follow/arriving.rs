//! Follows a file that a pipe or a device fills. That it was joined or left in the middle of an event is no damage.

use std::path::Path;
use std::time::Duration;

use tracemill_core::text::counted;
use tracemill_core::{Arrival, Note, NoteKind, Result};

use super::follower::{Audience, Follower};
use crate::engine::outcome::Outcome;
use crate::engine::spool::Spool;

/// The time between two looks. An input that gives nothing for so long has paused.
pub const TICK: Duration = Duration::from_millis(15);

/// Whether a pipe or a device may give more.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    /// It has ended by itself.
    Closed,
    /// It was stopped from outside.
    Stopped,
}

/// Makes rounds until `flow` says that the input has ended.
pub fn follow_spool(
    mut follower: Follower<'_, impl Audience>,
    spool: &Spool,
    given: &Path,
    flow: impl Fn() -> Flow,
) -> Result<Outcome> {
    let mut last_size = 0;
    let mut last_arrival = Arrival::Paused;
    while follower.goes_on() && last_arrival != Arrival::Ended {
        let flow = flow();
        let size = spool.size();
        let arrival = match flow {
            Flow::Open if size == last_size => Arrival::Paused,
            Flow::Open => Arrival::Flowing,
            Flow::Closed | Flow::Stopped => Arrival::Ended,
        };
        if size != last_size || arrival != last_arrival {
            follower.set_arrival(arrival);
            follower.round(&[spool.path().into()], |note| explain(note, spool, given, flow == Flow::Stopped))?;
            follower.audience.release(Duration::ZERO, 0)?;
        }
        last_size = size;
        last_arrival = arrival;
        if flow == Flow::Open {
            std::thread::sleep(TICK);
        }
    }
    follower.finish()
}

/// Whether a note is of the bytes before the first event, in a file of this size.
pub fn is_before_joining(note: &Note, size: u64) -> bool {
    note.kind == NoteKind::Damage && note.offset == Some(0) && note.skipped < size
}

pub fn joined(given: &Path, bytes: u64) -> Note {
    Note::warning(given, format_args!("joined in the middle, so the first {} are left out", counted(bytes, "byte")))
}

pub fn left_off(given: &Path, bytes: u64) -> Note {
    Note::warning(given, format_args!("ended in the middle, so the last {} are left out", counted(bytes, "byte")))
}

fn explain(note: &Note, spool: &Spool, given: &Path, was_stopped: bool) -> Note {
    if note.path != spool.path() {
        return note.clone();
    }
    let size = spool.size();
    let reaches_end = note.offset.is_some_and(|offset| offset > 0 && offset + note.skipped >= size);
    if is_before_joining(note, size) {
        return joined(given, note.skipped);
    }
    if was_stopped && note.kind == NoteKind::Damage && reaches_end {
        return left_off(given, note.skipped);
    }
    let mut note = note.clone();
    note.path = given.into();
    note
}
