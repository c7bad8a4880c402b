//! A CPU's events. Each chunk of pages is a segment, since a page has its own time.

use std::sync::Arc;

use tracemill_core::{
    Batch, ClassId, Input, Note, Position, Record, Scan, Segment, Segments, Started, Stream, StreamInfo,
};
use tracemill_tracefs::{KernelNames, Target, Tracepoint};

use crate::chunks::{Chunk, Pages};
use crate::options::Rate;
use crate::page::{Missed, Next, Page};

/// A batch ends with the page that takes it past so many values.
const BATCH_SLOTS: usize = 1 << 16;

/// How an instance's records are decoded.
pub struct Decoder {
    /// By the ids of their formats.
    pub known: Vec<Option<Known>>,
    pub names: Arc<KernelNames>,
    pub rate: Option<Rate>,
}

pub struct Known {
    pub tracepoint: Tracepoint,
    /// For each of its payloads.
    pub classes: Vec<ClassId>,
}

pub struct Cpu {
    pub info: Arc<StreamInfo>,
    pub pages: Pages,
    pub decoder: Arc<Decoder>,
    /// The events that the kernel has only counted.
    pub dropped: u64,
}

struct Reader {
    cpu: Arc<Cpu>,
    chunk: Chunk,
    /// What an earlier batch has left of the chunk, with slack; `None` before the first.
    rest: Option<Vec<u8>>,
    /// How many of the chunk's bytes are before that.
    passed: usize,
}

impl Stream for Cpu {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        let mut chunks = self.pages.chunks(scan.part.start.offset, scan.window);
        let mut dropped = Some(self.dropped).filter(|&count| count > 0 && scan.part.end == Position::END);
        Box::new(std::iter::from_fn(move || -> Option<Box<dyn Segment>> {
            let start = Position::at(chunks.offset);
            if start.offset >= scan.part.end.offset && scan.part.end != Position::END {
                return None;
            }
            Some(match chunks.next() {
                Some(Ok(chunk)) => {
                    let segment = Reader { cpu: self.clone(), chunk, rest: None, passed: 0 };
                    Box::new(Started { start: Some(start), segment })
                }
                Some(Err(note)) => Box::new(vec![note]),
                None => {
                    let advice =
                        "They found the buffer full, at times that the file does not tell. Record with a larger -b.";
                    Box::new(vec![Note::loss(&self.info.path, dropped.take()?, 0, None).advise(advice)])
                }
            })
        }))
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let length = match self.rest.take() {
            Some(rest) => {
                batch.bytes = rest;
                batch.bytes.len() - Input::SLACK
            }
            None => match self.cpu.pages.load(self.chunk, &mut batch.bytes) {
                Ok(length) => length,
                Err(error) => {
                    batch.note(
                        Note::unreadable(&self.cpu.info.path, self.chunk.offset, self.chunk.size, &error)
                            .advise("The file is damaged here."),
                    );
                    return false;
                }
            },
        };
        batch.consumed = if self.passed == 0 { self.chunk.size } else { 0 };
        batch.base = self.cpu.info.clock.as_ref().map_or(0, |clock| clock.scale().base);
        batch.slots.push(self.cpu.pages.run.cpu);
        let bytes = std::mem::take(&mut batch.bytes);
        let taken = self.read_pages(&bytes, length, batch);
        if taken < length {
            self.rest = Some(bytes[taken..length + Input::SLACK].into());
            self.passed += taken;
        }
        batch.bytes = bytes;
        taken < length
    }
}

impl Reader {
    /// Gives the length of those that it has read. A note stands between the right events only at an edge of a batch.
    fn read_pages(&self, bytes: &[u8], length: usize, batch: &mut Batch) -> usize {
        let shape = self.cpu.pages.shape;
        for start in (0..length).step_by(shape.size) {
            let place = start..length.min(start + shape.size);
            let page = Page::open(bytes, place.clone(), shape);
            let has_note = !page.is_ok_and(|page| page.missed == Missed::Nothing);
            if !batch.after.is_empty() || batch.slots.len() > BATCH_SLOTS || (has_note && !batch.records.is_empty()) {
                return start;
            }
            match page {
                Ok(page) => self.read_page(bytes, page, batch),
                // The stream says so, where the file ends.
                Err(_) if place.len() < shape.data && self.is_at_end_of_file() => {}
                Err(reason) => batch.note(self.garbled(start, place.len(), reason)),
            }
        }
        length
    }

    fn read_page(&self, bytes: &[u8], mut page: Page, batch: &mut Batch) {
        if page.missed != Missed::Nothing {
            batch.note(self.loss(&page, batch));
        }
        let Decoder { known, names, .. } = &*self.cpu.decoder;
        let order = self.cpu.pages.shape.machine.order;
        let mut target = Target { slots: &mut batch.slots, extra: &mut batch.extra, names };
        let mut flaw: Option<Note> = None;
        loop {
            let record = match page.next(bytes) {
                Next::Record(record) => record,
                Next::End => break,
                Next::Unsound if page.is_cut && self.is_at_end_of_file() => break,
                Next::Unsound => {
                    flaw = Some(self.garbled(page.at, page.left(), "a record does not fit its page"));
                    break;
                }
            };
            let id = order.read::<2>(bytes, record.start) as usize;
            let known = known.get(id).and_then(Option::as_ref);
            let slot = target.slots.len() as u32;
            target.slots.push(order.read::<4>(bytes, record.start + 4) as i32 as u64);
            if let Some(Known { tracepoint, classes }) = known
                && let Some(payload) = tracepoint.decode(bytes, record.clone(), &mut target)
            {
                let nanos = self.cpu.decoder.nanos(page.time);
                batch.records.push(Record { nanos, cycles: nanos, class: classes[payload], slot, shared: 0 });
                continue;
            }
            target.slots.truncate(slot as usize);
            // If the page still adds up, the times of its other records hold.
            let goes_on = flaw.is_some() || page.is_sound(bytes);
            let note = flaw.get_or_insert_with(|| self.undecodable(record.start, id, known));
            note.skipped += (record.len() + if goes_on { 0 } else { page.left() }) as u64;
            if !goes_on {
                break;
            }
        }
        if let Some(note) = flaw {
            batch.note(note);
        }
    }

    #[cold]
    fn undecodable(&self, at: usize, id: usize, known: Option<&Known>) -> Note {
        let reason = match known {
            Some(known) => format!("a record does not fit the format of `{}`", known.tracepoint.name),
            None => format!("a record has the id {id}, which the file does not describe"),
        };
        Note::damage(&self.cpu.info.path, self.offset_of(at), 0, reason)
            .advise("The file is damaged here, or another program had enabled further events.")
    }

    fn loss(&self, page: &Page, batch: &Batch) -> Note {
        let time = Some(batch.base + i128::from(self.cpu.decoder.nanos(page.time)));
        let path = &self.cpu.info.path;
        let mut note = match page.missed {
            Missed::Counted(events @ 1..) => Note::loss(path, events, 0, time),
            _ => {
                let mut note = Note::loss(path, 0, 1, time);
                note.reason = "the tracer lost a page of events or more".into();
                note
            }
        };
        note.reason += &format!(" on CPU {}", self.cpu.pages.run.cpu);
        note.at(self.offset_of(page.at)).advise("Record with a larger buffer, by -b.")
    }

    fn garbled(&self, at: usize, skipped: usize, reason: &str) -> Note {
        Note::garbled(&self.cpu.info.path, self.offset_of(at), skipped as u64, reason)
    }

    /// In packed pages, that of their chunk.
    fn offset_of(&self, at: usize) -> u64 {
        self.chunk.offset + if self.cpu.pages.codec.is_some() { 0 } else { (self.passed + at) as u64 }
    }

    /// Whether the file ends with this chunk, and before the CPU's pages do.
    fn is_at_end_of_file(&self) -> bool {
        let Pages { input, run, codec, .. } = &self.cpu.pages;
        let end = self.chunk.offset + self.chunk.size;
        codec.is_none() && end == input.size() && end < run.offset.saturating_add(run.size)
    }
}

impl Decoder {
    #[inline(always)]
    pub fn nanos(&self, count: u64) -> u64 {
        match self.rate {
            Some(Rate { multiplier, shift }) => ((u128::from(count) * u128::from(multiplier)) >> shift) as u64,
            None => count,
        }
    }
}
