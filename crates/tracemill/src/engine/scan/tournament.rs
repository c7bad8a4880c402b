//! Finds which of many lanes has the earliest event. An event's time and lane are packed into one word, its key.

use std::hint::select_unpredictable;

use tracemill_core::{Nanos, Record};

/// The lesser key is the event that comes first.
pub type Key = u64;
/// After every event, and of no lane.
pub const END: Key = Key::MAX;

/// How times become keys. Wide times do not fit, so they count from an origin, and later ones are all "far".
///
/// A time before the origin is a clock that stepped back. Its lane wins, as it did last, so it may count as the origin.
#[derive(Clone, Copy)]
pub struct Packing {
    origin: Nanos,
    lane_bits: u32,
}

impl Packing {
    /// `origin` is the earliest of the lanes' next times.
    pub fn new(lanes: usize, origin: Nanos) -> Self {
        Self { origin, lane_bits: (lanes + 1).next_power_of_two().ilog2() }
    }

    /// The keys from this on are far, or the end. When one wins, all must be packed anew.
    #[inline(always)]
    pub fn far(self) -> Key {
        END << self.lane_bits
    }

    #[inline(always)]
    pub fn lane(self, key: Key) -> usize {
        (key & !self.far()) as usize
    }

    pub fn key(self, time: Nanos, lane: usize) -> Key {
        ((time - self.origin).clamp(0, (END >> self.lane_bits).into()) as Key) << self.lane_bits | lane as Key
    }

    /// Replaces `keys` with those of a lane's records, whose times count from `base`, and then [`END`] twice.
    pub fn keys(self, base: Nanos, records: &[Record], lane: usize, keys: &mut Vec<Key>) {
        let (offset, mut all) = (base - self.origin, 0);
        keys.clear();
        keys.extend(records.iter().map(|record| {
            let time = record.nanos.wrapping_add(offset as u64);
            all |= time | (record.nanos & 1 << 63);
            time << self.lane_bits | lane as Key
        }));
        // Nearly always, nothing has wrapped and nothing is far.
        if all >> (63 - self.lane_bits) != 0 || i64::try_from(offset).is_err() {
            keys.iter_mut()
                .zip(records)
                .for_each(|(key, record)| *key = self.key(base + Nanos::from(record.nanos), lane));
        }
        keys.extend([END; 2]);
    }
}

/// A tree of losers, from each lane's key. Node 0 is the winner, and lane `n` plays first at node `(lanes + n) / 2`.
pub fn play(keys: &[Key]) -> Vec<Key> {
    let (mut winners, mut tree) = (keys.repeat(2), vec![END; keys.len()]);
    for node in (1..keys.len()).rev() {
        let (a, b) = (winners[2 * node], winners[2 * node + 1]);
        (winners[node], tree[node]) = (a.min(b), a.max(b));
    }
    tree[0] = winners[1];
    tree
}

/// Plays the winning lane's new key up a tree, and gives the winner. Who wins is a coin toss, so nothing branches.
#[inline(always)]
pub fn replay(tree: &mut [Key], lane: usize, mut key: Key) -> Key {
    let mut node = (tree.len() + lane) / 2;
    while node > 0 {
        let (other, loses) = (tree[node], tree[node] < key);
        tree[node] = select_unpredictable(loses, key, other);
        key = select_unpredictable(loses, other, key);
        node /= 2;
    }
    key
}

#[cfg(test)]
mod tests {
    use tracemill_core::ClassId;

    use super::*;

    #[test]
    fn quick_keys_equal_exact_ones() {
        let edges = [0, 1, 1 << 40, (1 << 60) - 1, 1 << 61, 1 << 62, (1 << 63) - 1, 1 << 63, u64::MAX - 1, u64::MAX];
        let origins = edges.iter().flat_map(|&edge| [1, -1, 3, -3].map(|factor| factor * Nanos::from(edge)));
        for (origin, nanos) in origins.flat_map(|origin| edges.map(|nanos| (origin, nanos))) {
            let (packing, mut keys) = (Packing::new(5, origin), Vec::new());
            packing.keys(0, &[Record { nanos, cycles: 0, class: ClassId(0), slot: 0, shared: 0 }], 4, &mut keys);
            assert_eq!(keys, [packing.key(nanos.into(), 4), END, END], "{nanos} from {origin}");
        }
    }
}
