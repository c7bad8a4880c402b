//! Keeps only the losses that may be within a time range, for a job that reads the packets outside it too.
//!
//! A loss lies between its stream's event before it and the first after its packet. So one that is told before the range
//! waits, until a later event or loss of its stream shows on which side of the range's beginning it ends.

use foldhash::HashMap;
use tracemill_core::{Nanos, Note, NoteKind, StreamId, TimeRange};

use super::run::{Notice, Run};

#[derive(Default)]
pub struct LossSieve(HashMap<StreamId, Watch>);

#[derive(Default)]
struct Watch {
    last_time: Option<Nanos>,
    /// A loss, and perhaps the end of its packet.
    waiting: Vec<Note>,
    /// Whether a loss was kept, whose packet's end is then kept too.
    has_kept: bool,
}

impl LossSieve {
    /// It takes each run before any events are left out.
    pub fn sift(&mut self, run: &mut Run, range_of: impl Fn(StreamId) -> TimeRange) {
        let mut notices = std::mem::take(&mut run.notices).into_iter().peekable();
        let mut kept = Vec::new();
        for place in 0..=run.len() {
            while let Some(Notice { stream, note, .. }) = notices.next_if(|notice| notice.place == place) {
                let mut keep = |note| kept.push(Notice { place, stream, note });
                let watch = self.0.entry(stream).or_default();
                match note {
                    Some(note) => watch.note(note, range_of(stream), |note| keep(Some(note))),
                    None => {
                        // Nothing tells how far the last loss reaches.
                        watch.waiting.drain(..).for_each(|note| keep(Some(note)));
                        keep(None);
                    }
                }
            }
            if place < run.len() {
                let event = run.event(place);
                let stream = event.batch().stream_id;
                let keep = |note| kept.push(Notice { place, stream, note: Some(note) });
                self.0.entry(stream).or_default().event(event.time(), range_of(stream), keep);
            }
        }
        run.notices = kept;
    }
}

impl Watch {
    fn event(&mut self, time: Nanos, range: TimeRange, keep: impl FnMut(Note)) {
        self.last_time = Some(time);
        let is_over = |last: &Note| last.kind == NoteKind::LossEnd || last.lost_events == 0;
        if time >= range.begin {
            self.release(keep);
        } else if self.waiting.last().is_some_and(is_over) {
            self.waiting.clear();
        }
    }

    fn note(&mut self, note: Note, range: TimeRange, mut keep: impl FnMut(Note)) {
        match note.kind {
            NoteKind::Loss => {
                let has_reached = note.time.max(self.last_time).is_some_and(|time| time >= range.begin);
                if has_reached {
                    self.release(&mut keep);
                }
                self.waiting.clear();
                self.has_kept = has_reached && self.last_time.is_none_or(|time| time <= range.end);
                if self.has_kept {
                    keep(note);
                } else if !has_reached {
                    self.waiting.push(note);
                }
            }
            NoteKind::LossEnd if !self.waiting.is_empty() => self.waiting.push(note),
            NoteKind::LossEnd if !self.has_kept => {}
            _ => keep(note),
        }
    }

    fn release(&mut self, keep: impl FnMut(Note)) {
        self.has_kept |= !self.waiting.is_empty();
        self.waiting.drain(..).for_each(keep);
    }
}
