//! A stretch of the merged timeline, which one thread prints or tabulates at a time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use tracemill_core::{Batch, Event, Nanos, Note, Record, StreamId};
use tracemill_symbols::babeltrace::Description;

use super::bookmark::Bookmark;
use super::loan::Loan;
use crate::engine::field::OwnedThreadFacts;

/// Consecutive events of the timeline, and the notes among them.
#[derive(Default)]
pub struct Run {
    /// The batches that hold its events.
    pub(super) parts: Vec<Arc<Loan>>,
    pub(super) order: Vec<Place>,
    /// About how much memory the batches hold that were loaded for it.
    pub weight: usize,
    /// In the order of their places.
    pub notices: Vec<Notice>,
    /// Each event's thread, if a gate tells them.
    pub threads: Vec<Arc<OwnedThreadFacts>>,
    pub descriptions: Descriptions,
    /// Where the run ends, if the job asked for that.
    pub bookmark: Option<Bookmark>,
    /// The time and cycles of the last event before this run that had any.
    pub previous: Option<(Nanos, u64)>,
}

/// What debug information says of a run's events, if a gate tells that.
#[derive(Default)]
pub struct Descriptions {
    /// Runs share it, and it only grows.
    pub all: Option<Arc<boxcar::Vec<Described>>>,
    /// For each event, an index of `all`.
    pub places: Vec<u32>,
}

#[derive(Default)]
pub struct Described {
    pub description: Description,
    /// As the job writes it, once it has.
    pub spelled: OnceLock<Vec<u8>>,
}

/// Something that a stream says between two events.
pub struct Notice {
    /// How many of the run's events come before it.
    pub place: usize,
    pub stream: StreamId,
    /// `None` says that the stream has ended.
    pub note: Option<Note>,
}

/// Whatever comes next in a run.
pub enum Passage<'a> {
    Event(Event<'a>),
    Note(StreamId, &'a Note),
    End(StreamId),
}

/// Some consecutive events of one of a run's batches.
pub struct Slice {
    part: usize,
    records: Range<usize>,
}

/// Where one of a run's events is.
#[derive(Clone, Copy)]
pub struct Place {
    pub part: u32,
    pub record: u32,
}

impl Described {
    pub fn new(description: Description) -> Self {
        Self { description, spelled: OnceLock::new() }
    }
}

impl Run {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    #[inline(always)]
    pub fn event(&self, index: usize) -> Event<'_> {
        self.locate(self.order[index])
    }

    #[inline(always)]
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Clone {
        self.order.iter().map(|&place| self.locate(place))
    }

    /// Calls `each` with the events and notices, in their order.
    #[inline(always)]
    pub fn visit(&self, mut each: impl FnMut(Passage<'_>)) {
        let mut start = 0;
        for notice in self.notices.iter().map(Some).chain([None]) {
            let end = notice.map_or(self.len(), |notice| notice.place);
            for &place in &self.order[start..end] {
                each(Passage::Event(self.locate(place)));
            }
            start = end;
            if let Some(Notice { stream, note, .. }) = notice {
                each(note.as_ref().map_or(Passage::End(*stream), |note| Passage::Note(*stream, note)));
            }
        }
    }

    /// The events at these places, with each batch's together. A stream's events keep their order. No gate may have
    /// left any out.
    pub fn slices(&self, places: Range<usize>) -> Vec<Slice> {
        let mut slices: Vec<_> = (0..self.parts.len()).map(|part| Slice { part, records: 0..0 }).collect();
        for stretch in self.order[places].chunk_by(|one, next| one.part == next.part) {
            let records = &mut slices[stretch[0].part as usize].records;
            let first = stretch[0].record as usize;
            *records = if records.end == 0 { first } else { records.start }..first + stretch.len();
        }
        slices.retain(|slice| !slice.records.is_empty());
        slices
    }

    pub fn records(&self, slice: &Slice) -> (&Batch, &[Record]) {
        let batch = &self.parts[slice.part];
        (batch, &batch.records[slice.records.clone()])
    }

    pub fn take_notes(&mut self) -> Vec<Note> {
        self.notices.drain(..).filter_map(|notice| notice.note).collect()
    }

    /// Keeps the events for which `keep` has `true`, and every notice.
    pub(super) fn retain(&mut self, keep: &[bool]) {
        let mut kept = 0;
        let mut counted = 0;
        for notice in &mut self.notices {
            kept += keep[counted..notice.place].iter().filter(|&&is_kept| is_kept).count();
            counted = notice.place;
            notice.place = kept;
        }
        let mut keep = keep.iter();
        self.order.retain(|_| keep.next() == Some(&true));
    }

    #[inline(always)]
    fn locate(&self, place: Place) -> Event<'_> {
        let batch = &self.parts[place.part as usize];
        let event = batch.event(&batch.records[place.record as usize]);
        event.prefetch_next();
        event
    }
}
