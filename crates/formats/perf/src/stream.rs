//! A lane as a stream. Each of its parts is a segment.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{
    Batch, ByteOrder, Input, Nanos, Note, Position, Scan, Segment, Segments, Started, Stream, StreamInfo, TimeRange,
};

use crate::description::Description;
use crate::lanes::{Band, Lane, Part, Piece, Store, Times};
use crate::record::{self, Header};
use crate::samples::Samples;
use crate::side_band::SideBand;

/// What all streams of a recording share.
pub struct Recording {
    pub description: Description,
    pub files: Vec<Arc<Input>>,
    pub spool: Arc<Input>,
    pub samples: Samples,
    pub side_band: SideBand,
}

pub struct LaneStream {
    pub info: Arc<StreamInfo>,
    pub recording: Arc<Recording>,
    pub lane: Lane,
}

struct Reader {
    stream: Arc<LaneStream>,
    part: usize,
    /// What an earlier batch has left of the records, with slack; `None` before the first.
    rest: Option<Vec<u8>>,
}

impl Stream for LaneStream {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let index = |position: Position| position.offset.min(self.lane.parts.len() as u64) as usize;
        Box::new((index(scan.part.start)..index(scan.part.end)).filter_map(move |part| {
            let segment = Reader { stream: self.clone(), part, rest: None };
            let is_wanted = match self.lane.parts[part] {
                Part::Records { times, .. } => {
                    let TimeRange { begin, end } = self.range(times);
                    begin <= scan.range.end && end >= scan.range.begin
                }
                Part::Gap(_) => true,
            };
            is_wanted.then(|| Box::new(Started { start: Some(Position::at(part as u64)), segment }) as Box<dyn Segment>)
        }))
    }

    fn extent(&self) -> Option<TimeRange> {
        self.lane.times().filter(|_| self.info.clock.is_some() && !self.is_side_band()).map(|times| self.range(times))
    }

    fn is_side_band(&self) -> bool {
        self.lane.key.band != Band::Events
    }
}

impl LaneStream {
    fn range(&self, times: Times) -> TimeRange {
        let time = |recorded| {
            Nanos::from(if self.is_side_band() { self.recording.side_band.time(recorded) } else { recorded })
        };
        TimeRange { begin: time(times.earliest), end: time(times.latest) }
    }

    /// Puts the records in `buffer` in time order, with slack after them, and gives their length.
    fn load(&self, pieces: &[Piece], times: Times, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let input = |piece: &Piece| match piece.store {
            Store::File(index) => &self.recording.files[index as usize],
            Store::Spool => &self.recording.spool,
        };
        if let ([only], true) = (pieces, times.are_in_order) {
            return input(only).fill(only.offset, only.size, buffer);
        }
        let mut all = Vec::new();
        for piece in pieces {
            let size = input(piece).fill(piece.offset, piece.size, buffer)?;
            all.extend_from_slice(&buffer[..size]);
        }
        let mut order: Vec<_> = records(&all, self.recording.description.order)
            .map(|(header, place)| (self.time_of(header, &all[place.clone()]), place))
            .collect();
        order.sort_by_key(|(time, _)| *time);
        buffer.clear();
        for (_, place) in order {
            buffer.extend_from_slice(&all[place]);
        }
        let length = buffer.len();
        buffer.resize(length + Input::SLACK, 0);
        Ok(length)
    }

    fn time_of(&self, header: Header, record: &[u8]) -> u64 {
        let description = &self.recording.description;
        let stamp = match header.ty {
            record::SAMPLE => description.stamp_of_sample(record, description.order),
            _ => description.stamp_of_other(record).map(|(stamp, ..)| stamp),
        };
        stamp.map_or(0, |stamp| stamp.time)
    }

    /// Decodes up to a note that follows some events, which ends a batch. Gives the length of what it has read.
    #[inline(always)]
    fn decode(&self, bytes: &[u8], length: usize, offset: u64, order: ByteOrder, batch: &mut Batch) -> usize {
        let Recording { description, samples, side_band, .. } = &*self.recording;
        let band = self.lane.key.band;
        for (header, place) in records(&bytes[..length], order) {
            match header.ty {
                record::SAMPLE => match samples.decode(description, bytes, place.clone(), order, batch) {
                    Ok(()) => continue,
                    Err(reason) => batch.note(Note::garbled(&self.info.path, offset, place.len() as u64, reason)),
                },
                record::LOST | record::LOST_SAMPLES => batch.note(self.loss(header, &bytes[place.clone()]).at(offset)),
                _ => _ = side_band.decode(description, band, bytes, place.clone(), batch),
            }
            if !batch.after.is_empty() {
                return place.end;
            }
        }
        length
    }

    #[cold]
    fn loss(&self, header: Header, record: &[u8]) -> Note {
        if self.is_side_band() {
            // The stream of events counts it.
            return Note::loss_end(&self.info.path);
        }
        let at = if header.ty == record::LOST { 16 } else { 8 };
        let count = record.get(at..at + 8).map_or(0, |count| self.recording.description.order.read::<8>(count, 0));
        let time = Some(self.time_of(header, record).into()).filter(|&time| time > 0);
        let mut note = Note::loss(&self.info.path, count.max(1), 0, time);
        note.reason.extend(self.lane.key.cpu.map(|cpu| format!(" on CPU {cpu}")));
        note.advise("Record with a larger buffer, by -m.")
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let stream = &*self.stream;
        let (pieces, times) = match &stream.lane.parts[self.part] {
            Part::Records { pieces, times } => (pieces, *times),
            Part::Gap(note) => {
                batch.note(Note::clone(note));
                return false;
            }
        };
        // Copied records have no place in the file.
        let offset = if pieces[0].store == Store::Spool { 0 } else { pieces[0].offset };
        let loaded = match self.rest.take() {
            Some(rest) => {
                batch.bytes = rest;
                Ok(batch.bytes.len() - Input::SLACK)
            }
            None => stream.load(pieces, times, &mut batch.bytes),
        };
        let length = match loaded {
            Ok(length) => length,
            Err(error) => {
                batch.note(Note::unreadable(
                    &stream.info.path,
                    offset,
                    stream.lane.parts[self.part].bytes() as u64,
                    &error,
                ));
                return false;
            }
        };
        batch.base = 0;
        batch.slots.extend(stream.lane.key.cpu.map(u64::from));
        let bytes = std::mem::take(&mut batch.bytes);
        let taken = match stream.recording.description.order {
            ByteOrder::Big => stream.decode(&bytes, length, offset, ByteOrder::Big, batch),
            _ => stream.decode(&bytes, length, offset, ByteOrder::Little, batch),
        };
        self.rest = (taken < length).then(|| bytes[taken..length + Input::SLACK].into());
        batch.bytes = bytes;
        batch.consumed = taken as u64;
        self.rest.is_some()
    }
}

#[inline(always)]
fn records(bytes: &[u8], order: ByteOrder) -> impl Iterator<Item = (Header, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let header = Header::read(&bytes[at..], order).filter(|header| header.size >= record::HEADER)?;
            let place = Some(at..at + header.size).filter(|place| place.end <= bytes.len())?;
            at = place.end;
            Some((header, place))
        },
    )
}
