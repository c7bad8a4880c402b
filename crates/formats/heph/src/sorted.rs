//! Spans by their start, the longer first, so that a parent precedes its children.
//!
//! A first pass notes the earliest start in each block. The second then knows, after each block, which spans nothing
//! can precede any more, and holds back only the others.

use std::io;
use std::sync::Arc;

use tracemill_core::ByteOrder::Big;
use tracemill_core::{Batch, Input, Note, Position, Scan, Segment, Sorter};

use crate::attributes::flaw;
use crate::blocks::Blocks;
use crate::decode::Classes;
use crate::loss::Counters;
use tracemill_wire::heph as packet;

pub struct Reader {
    input: Arc<Input>,
    classes: Arc<Classes>,
    scan: Arc<Scan>,
    blocks: Blocks,
    /// For each block to go, last first: the earliest start in any after it. `None` before the first pass.
    bounds: Option<Vec<Option<u64>>>,
    sorter: Sorter,
}

impl Reader {
    pub fn new(input: &Arc<Input>, classes: &Arc<Classes>, scan: &Arc<Scan>) -> Self {
        let blocks = Blocks::new(input, scan);
        let sorter = Sorter::new(384 * scan.window);
        Self { input: input.clone(), classes: classes.clone(), scan: scan.clone(), blocks, bounds: None, sorter }
    }

    fn survey(&self, batch: &mut Batch) -> Vec<Option<u64>> {
        let mut blocks = Blocks::new(&self.input, &self.scan);
        let mut counters = Counters::default();
        let mut earliest = Vec::new();
        loop {
            let mut least = u64::MAX;
            let block = blocks.next_with(
                #[inline(always)]
                |packet| {
                    counters.count(packet);
                    least =
                        if packet::is_event(packet) { least.min(Big.read::<8>(packet, packet::START)) } else { least };
                },
            );
            match block {
                Some(_) => earliest.push(least),
                None => break,
            }
        }
        self.scan.reach(&self.input, 0, Position::at(blocks.offset));
        for note in counters.notes(self.input.path()) {
            batch.note(note);
        }
        Sorter::bounds(earliest)
    }

    /// Fills the batch's bytes with packets in order. Gives their length, and whether more may follow.
    fn fill(&mut self, bounds: &mut Vec<Option<u64>>, batch: &mut Batch) -> io::Result<bool> {
        batch.bytes.clear();
        while batch.bytes.len() < self.scan.window.max(1) && batch.before.len() < 1000 {
            if self.sorter.pop(&mut batch.bytes)? {
                continue;
            }
            let Some(bound) = bounds.pop() else { return Ok(false) };
            if let Some(mut block) = self.blocks.next() {
                for (at, packet) in block.packets().filter(|(_, packet)| packet::is_event(packet)) {
                    let start = Big.read::<8>(packet, packet::START);
                    let end = Big.read::<8>(packet, packet::END);
                    match flaw(packet) {
                        Some(reason) => batch.note(Note::garbled(
                            self.input.path(),
                            block.offset + at as u64,
                            packet.len() as u64,
                            reason,
                        )),
                        None => self.sorter.push((start, !end), packet),
                    }
                }
                batch.consumed += block.len as u64;
                if let Some(note) = block.note.take() {
                    batch.note(note);
                }
            }
            self.sorter.release(bound)?;
        }
        Ok(true)
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let mut bounds = self.bounds.take().unwrap_or_else(|| self.survey(batch));
        let filled = self.fill(&mut bounds, batch);
        self.bounds = Some(bounds);
        let len = batch.bytes.len();
        batch.bytes.resize(len + Input::SLACK, 0);
        self.classes.decode(batch, len, |_, size, reason| Note::garbled(self.input.path(), 0, size, reason));
        filled.unwrap_or_else(|error| {
            batch.note(Sorter::failure(self.input.path(), self.blocks.offset, &error));
            false
        })
    }
}
