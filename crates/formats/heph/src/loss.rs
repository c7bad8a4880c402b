//! Lost events, from the gaps in each stream's counter. Packets that come late or twice are no loss.

use std::collections::BTreeMap;
use std::path::Path;

use tracemill_core::ByteOrder::Big;
use tracemill_core::Note;

use tracemill_wire::heph::{self as packet, Lost};

/// The most streams that are followed, and the most gaps in all that a late packet can still fill.
const MAX_STREAMS: usize = 1 << 18;
const MAX_GAPS: usize = 1 << 20;
/// Streams with an id below this are found by index.
const DENSE: usize = 256;

#[derive(Default)]
pub struct Counters {
    dense: Vec<Option<Counter>>,
    sparse: BTreeMap<u32, Option<Counter>>,
    /// For each stream and first missing count, the count after the gap.
    gaps: BTreeMap<(u32, i64), i64>,
    /// What a collector found missing before a stream's first event or after its last.
    declared: Lost,
}

/// Counts are unwrapped to 64 bits.
#[derive(Clone, Copy)]
struct Counter {
    least: i64,
    most: i64,
    lost: u64,
}

impl Counters {
    #[inline(always)]
    pub fn count(&mut self, packet: &[u8]) {
        if packet::is_event(packet) {
            let stream = Big.read::<4>(packet, packet::STREAM) as u32;
            let count = Big.read::<4>(packet, packet::COUNTER) as u32;
            match self.dense.get_mut(stream as usize) {
                Some(Some(counter)) if (counter.most + 1) as u32 == count => counter.most += 1,
                _ => self.unusual(stream, count),
            }
        } else {
            self.option(packet);
        }
    }

    pub fn notes(self, path: &Path) -> Vec<Note> {
        let lost = self.dense.into_iter().chain(self.sparse.into_values()).flatten().map(|counter| counter.lost);
        let mut notes: Vec<_> = lost.filter(|&lost| lost > 0).map(|lost| Note::loss(path, lost, 0, None)).collect();
        if self.declared != Lost::default() {
            notes.push(Note::loss(path, self.declared.events, self.declared.packets, None));
        }
        notes
    }

    #[cold]
    fn option(&mut self, packet: &[u8]) {
        if let Some(lost) = Lost::parse(packet) {
            self.declared.events = self.declared.events.saturating_add(lost.events);
            self.declared.packets = self.declared.packets.saturating_add(lost.packets);
        }
    }

    fn unusual(&mut self, stream: u32, count: u32) {
        self.dense.resize(DENSE, None);
        let counter = match self.dense.get_mut(stream as usize) {
            Some(counter) => counter,
            None if self.sparse.len() >= MAX_STREAMS && !self.sparse.contains_key(&stream) => return,
            None => self.sparse.entry(stream).or_default(),
        };
        let counter = counter.get_or_insert(Counter { least: count.into(), most: count.into(), lost: 0 });
        let count = counter.most + i64::from(count.wrapping_sub(counter.most as u32) as i32);
        let mut gaps = [(counter.most + 1, count), (count + 1, counter.least)];
        if let Some((&key, &end)) =
            self.gaps.range((stream, i64::MIN)..=(stream, count)).next_back().filter(|(_, end)| count < **end)
        {
            self.gaps.remove(&key);
            counter.lost -= (end - key.1) as u64;
            gaps = [(key.1, count), (count + 1, end)];
        }
        for (first, end) in gaps.into_iter().filter(|(first, end)| first < end) {
            counter.lost += (end - first) as u64;
            if self.gaps.len() < MAX_GAPS {
                self.gaps.insert((stream, first), end);
            }
        }
        counter.least = counter.least.min(count);
        counter.most = counter.most.max(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_never_comes_is_lost() {
        let cases: [(&[u32], u64); 5] =
            [(&[0, 0, 0], 0), (&[1, 4, 2, 2, 5], 1), (&[u32::MAX - 1, 1], 2), (&[3, 0, 1, 2], 0), (&[5, 2], 2)];
        for (counts, lost) in cases {
            let mut counters = Counters::default();
            counts.iter().for_each(|&count| counters.unusual(999, count));
            assert_eq!(
                counters.notes(Path::new("")).iter().map(|note| note.lost_events).sum::<u64>(),
                lost,
                "{counts:?}"
            );
        }
    }
}
