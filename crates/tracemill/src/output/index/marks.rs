//! The ranges of time in which events are missing.
//!
//! A mark begins with its stream's last event before the gap, and ends with its first after it. A loss that a packet
//! counts may be at either edge of that packet, so its mark covers both.

use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Note, NoteKind, StreamId};

use super::item::{Time, time};

/// Past this many, neighbours become one.
const MAX_MARKS: usize = 20_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mark {
    pub is_damage: bool,
    /// [`Time::MIN`] and [`Time::MAX`] where no event bounds it.
    pub begin: Time,
    pub end: Time,
    /// If not, nothing tells when it was.
    pub is_placed: bool,
    pub places: u64,
    pub events: u64,
    pub packets: u64,
    pub bytes: u64,
    /// Of its first place.
    pub text: String,
}

#[derive(Clone, Default)]
pub struct Marks {
    ended: Vec<Mark>,
    /// Those that end with their stream's next event.
    open: HashMap<StreamId, Vec<Mark>>,
    /// Each stream's last loss, which the end of its packet opens again.
    last_losses: HashMap<StreamId, Mark>,
    /// Where that packet ends, if it tells.
    packet_ends: HashMap<StreamId, Option<Time>>,
}

impl Marks {
    /// With the damage that opening the trace has found.
    pub fn new(notes: &[Note]) -> Self {
        let mut marks = Self::default();
        for note in notes.iter().filter(|note| note.is_gap()) {
            marks.add(Mark::of(note));
        }
        marks
    }

    /// `last` is the time of the event before the note, if there is one.
    pub fn gap(&mut self, stream: StreamId, note: &Note, last: Option<Time>) {
        let begin = last.or(note.time.map(time)).unwrap_or(Time::MIN);
        let placed = Mark { begin, is_placed: true, ..Mark::of(note) };
        if note.kind == NoteKind::LossEnd {
            self.packet_ends.insert(stream, note.time.map(time));
            let open = self.open.entry(stream).or_default();
            if open.iter().all(|mark| mark.is_damage) {
                let text = format!("{}: the tracer may have lost events", file_of(note).display());
                let loss = self.last_losses.remove(&stream).unwrap_or(Mark { text, ..placed });
                open.push(Mark { end: Time::MAX, ..loss });
            }
        } else if note.offset.is_none() {
            self.add(Mark::of(note));
        } else if placed.is_damage {
            let open = self.open.entry(stream).or_default();
            match open.iter_mut().find(|mark| mark.is_damage) {
                Some(alike) => alike.absorb(&placed),
                None => open.push(placed),
            }
        } else {
            // The loss of the packet before ends with that packet, or at the latest where this one begins.
            let open = self.open.entry(stream).or_default();
            let earlier = open.extract_if(.., |mark| !mark.is_damage).next();
            let edges = self.packet_ends.remove(&stream).flatten().into_iter().chain(note.time.map(time));
            let edge = edges.min().filter(|_| earlier.is_some()).map_or(begin, |edge| edge.max(begin));
            open.push(Mark { begin: edge, ..placed });
            let ended = earlier.map(|mark| Mark { end: edge.max(mark.begin), ..mark });
            for mark in ended.into_iter().chain(self.last_losses.remove(&stream)) {
                self.add(mark);
            }
        }
    }

    #[inline(always)]
    pub fn event(&mut self, stream: StreamId, time: Time) {
        if !self.open.is_empty() {
            self.end_gap(stream, time);
        }
    }

    /// By their beginning. `end_of` tells how far a stream would reach, had it gone on to the end of its trace.
    pub fn all(&self, end_of: impl Fn(StreamId) -> Time) -> Vec<Mark> {
        let mut all: Vec<_> = self.ended.iter().chain(self.last_losses.values()).cloned().collect();
        for (&stream, open) in &self.open {
            all.extend(open.iter().map(|mark| Mark { end: end_of(stream).max(mark.begin), ..mark.clone() }));
        }
        thin(&mut all);
        all.sort_by(|a, b| (a.begin, a.end, &a.text).cmp(&(b.begin, b.end, &b.text)));
        all
    }

    #[inline(never)]
    fn end_gap(&mut self, stream: StreamId, time: Time) {
        for mark in self.open.remove(&stream).into_iter().flatten() {
            let mark = Mark { begin: mark.begin.min(time), end: mark.begin.max(time), ..mark };
            let ended = if mark.is_damage { Some(mark) } else { self.last_losses.insert(stream, mark) };
            if let Some(mark) = ended {
                self.add(mark);
            }
        }
    }

    fn add(&mut self, mark: Mark) {
        self.ended.push(mark);
        if self.ended.len() >= 2 * MAX_MARKS {
            thin(&mut self.ended);
        }
    }
}

impl Mark {
    fn of(note: &Note) -> Self {
        Self {
            is_damage: note.kind == NoteKind::Damage,
            begin: Time::MIN,
            end: Time::MAX,
            is_placed: false,
            places: 1,
            events: note.lost_events,
            packets: note.lost_packets,
            bytes: note.skipped,
            text: brief(note),
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.begin = self.begin.min(other.begin);
        self.end = self.end.max(other.end);
        self.places += other.places;
        self.events = self.events.saturating_add(other.events);
        self.packets = self.packets.saturating_add(other.packets);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// Its first line, with a short path.
fn brief(note: &Note) -> String {
    let mut note = note.clone();
    note.path = file_of(&note).into();
    note.to_string().lines().next().unwrap_or_default().into()
}

/// The file and its folder, which tell a stream from the others.
fn file_of(note: &Note) -> &Path {
    let outer = note.path.parent().and_then(Path::parent);
    outer.and_then(|outer| note.path.strip_prefix(outer).ok()).unwrap_or(&note.path)
}

/// Joins the nearest neighbours of a kind, until there are few enough.
fn thin(marks: &mut Vec<Mark>) {
    let kind = |mark: &Mark| (mark.is_damage, mark.is_placed);
    marks.sort_by(|a, b| (kind(a), a.begin, &a.text).cmp(&(kind(b), b.begin, &b.text)));
    let mut reach = 1_u64;
    while marks.len() > MAX_MARKS {
        marks.dedup_by(|next, last| {
            let is_near = kind(next) == kind(last) && next.begin.abs_diff(last.begin) <= reach;
            if is_near {
                last.absorb(next);
            }
            is_near
        });
        reach = reach.saturating_mul(2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_reaches_over_both_edges_of_its_packet() {
        let [own, other] = [StreamId(0), StreamId(1)];
        let mut marks = Marks::default();
        marks.gap(own, &Note::loss("a".as_ref(), 7, 0, Some(15)).at(4096), Some(10));
        marks.event(other, 12);
        marks.event(own, 20);
        marks.gap(own, &Note::loss_end("a".as_ref()), Some(30));
        marks.event(own, 90);
        marks.event(own, 95);
        marks.gap(other, &Note::cut("b".as_ref(), 100, 5, "a packet"), Some(99));
        let seen: Vec<_> =
            marks.all(|_| 500).iter().map(|mark| (mark.begin, mark.end, mark.events, mark.bytes)).collect();
        assert_eq!(seen, [(10, 90, 7, 0), (99, 500, 0, 5)]);
    }

    #[test]
    fn the_losses_of_packets_in_a_row_have_a_mark_each() {
        let mut marks = Marks::default();
        for (begin, events) in [(100, 5), (200, 900), (300, 6)] {
            marks.gap(StreamId(0), &Note::loss("a".as_ref(), events, 0, Some(begin)).at(0), Some(begin as Time - 70));
            marks.event(StreamId(0), begin as Time + 10);
            marks.gap(StreamId(0), &Note::loss_end("a".as_ref()), Some(begin as Time + 30));
        }
        let seen: Vec<_> = marks.all(|_| 500).iter().map(|mark| (mark.begin, mark.end, mark.events)).collect();
        assert_eq!(seen, [(30, 200, 5), (200, 300, 900), (300, 500, 6)]);
    }

    #[test]
    fn past_the_limit_every_loss_is_still_within_a_mark_and_counted() {
        let mut marks = Marks::default();
        for step in 0..100_000 {
            marks.gap(StreamId(0), &Note::loss("a".as_ref(), 3, 0, None).at(0), Some(100 * step));
            marks.event(StreamId(0), 100 * step + 10);
        }
        let all = marks.all(|_| 0);
        assert!((MAX_MARKS / 4..=MAX_MARKS).contains(&all.len()));
        assert_eq!(all.iter().map(|mark| mark.events).sum::<u64>(), 300_000);
        assert!(all.iter().all(|mark| mark.end - mark.begin >= 100 * (mark.places as i64 - 1) + 10));
    }
}
