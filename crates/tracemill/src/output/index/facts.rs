//! What reading the whole trace has found, beside its items.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracemill_core::{Note, NoteKind};

use super::item::Time;
use super::marks::Mark;
use crate::analysis::findings::{Census, Problem};
use crate::engine::outcome::Outcome;
use crate::output::stats::Histogram;

/// The event rate has at most so many steps.
pub const RATE_STEPS: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    pub events: u64,
    pub spans: u64,
    pub unmatched: u64,
    pub lost_events: u64,
    pub lost_packets: u64,
    pub damaged_places: u64,
    /// The earliest time at which one of the sources has its last event.
    pub first_end: Time,
    pub rate: Histogram,
    pub marks: Vec<Mark>,
    /// What the readers have said, as far as an outcome keeps it.
    pub reading_notes: Vec<StoredNote>,
    pub symbol_notes: Vec<StoredNote>,
    /// Where names of functions were looked for, and what was there.
    pub symbol_files: Vec<OsString>,
    pub symbol_stamp: u64,
    /// What the analyses have said, with those on symbols.
    pub later_notes: Vec<StoredNote>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredNote {
    /// An index of [`KINDS`].
    kind: usize,
    /// The input that its path is in, which the next reading may spell otherwise.
    input: Option<usize>,
    path: OsString,
    offset: Option<u64>,
    reason: String,
    advice: String,
    skipped: u64,
    lost_events: u64,
    lost_packets: u64,
    time: Option<i128>,
}

const KINDS: [NoteKind; 4] = [NoteKind::Warning, NoteKind::Quirk, NoteKind::Loss, NoteKind::Damage];

impl Default for Facts {
    fn default() -> Self {
        Self::of(&Outcome::default(), &Census::default(), &[])
    }
}

impl Facts {
    /// With nothing that tells a time.
    pub fn of(read: &Outcome, census: &Census, inputs: &[PathBuf]) -> Self {
        Self {
            events: read.events,
            spans: census.spans,
            unmatched: census.total(Problem::Unended) + census.total(Problem::Unbegun),
            lost_events: read.lost_events,
            lost_packets: read.lost_packets,
            damaged_places: read.gaps,
            first_end: Time::MAX,
            rate: Histogram::new(RATE_STEPS),
            marks: Vec::new(),
            reading_notes: StoredNote::all(&read.notes, inputs),
            symbol_notes: Vec::new(),
            symbol_files: Vec::new(),
            symbol_stamp: 0,
            later_notes: Vec::new(),
        }
    }

    /// For a part of the trace, which has only some of the marks.
    pub fn count_only_marked(&mut self) {
        let sum = |count: fn(&Mark) -> u64| self.marks.iter().map(count).fold(0, u64::saturating_add);
        self.lost_events = sum(|mark| mark.events);
        self.lost_packets = sum(|mark| mark.packets);
        self.damaged_places = sum(|mark| if mark.is_damage { mark.places } else { 0 });
    }

    /// All of them, in the order in which they were said.
    pub fn notes(&self, inputs: &[PathBuf]) -> impl Iterator<Item = Note> {
        self.reading_notes.iter().chain(&self.later_notes).map(|note| note.to_note(inputs))
    }
}

impl StoredNote {
    pub fn all(notes: &[Note], inputs: &[PathBuf]) -> Vec<Self> {
        notes.iter().map(|note| Self::new(note, inputs)).collect()
    }

    pub fn to_note(&self, inputs: &[PathBuf]) -> Note {
        let path = match self.input.and_then(|input| inputs.get(input)) {
            Some(input) if self.path.is_empty() => input.clone(),
            Some(input) => input.join(&self.path),
            None => self.path.clone().into(),
        };
        let mut note = Note::warning(&path, &self.reason).advise(&self.advice);
        note.kind = KINDS[self.kind];
        note.offset = self.offset;
        note.skipped = self.skipped;
        note.lost_events = self.lost_events;
        note.lost_packets = self.lost_packets;
        note.time = self.time;
        note
    }

    fn new(note: &Note, inputs: &[PathBuf]) -> Self {
        let input = inputs.iter().position(|input| note.path.starts_with(input));
        let path: &Path = input.and_then(|input| note.path.strip_prefix(&inputs[input]).ok()).unwrap_or(&note.path);
        Self {
            kind: KINDS.iter().position(|&kind| kind == note.kind).unwrap_or(0),
            input,
            path: path.into(),
            offset: note.offset,
            reason: note.reason.clone(),
            advice: note.advice.clone(),
            skipped: note.skipped,
            lost_events: note.lost_events,
            lost_packets: note.lost_packets,
            time: note.time,
        }
    }
}
