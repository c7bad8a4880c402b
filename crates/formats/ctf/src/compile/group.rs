//! The tables by which the decoder takes four of a run's fields at once.

use super::load::{Load, RunExtra};

/// Up to four consecutive slots of a run. Each pair lies within sixteen bytes.
#[derive(Clone, Default)]
#[repr(C, align(32))]
pub struct Group {
    /// For each field, which of its pair's sixteen bytes make its word, and which is its ninth.
    pub words: [u64; 4],
    pub ninths: [u64; 4],
    pub shifts: [u64; 4],
    pub ninth_shifts: [u64; 4],
    pub masks: [u64; 4],
    pub signs: [u64; 4],
    /// The sign again, less the constant part of a reference.
    pub offsets: [u64; 4],
    /// All ones for a reference.
    pub references: [u64; 4],
    pub loads: [Load; 4],
    pub starts: [u8; 2],
    /// Never more than four, on which the decoder's safety rests.
    count: u8,
}

/// In a shuffle, bytes with the top bit set are zero.
const NOTHING: u64 = u64::from_ne_bytes([0x80; 8]);

impl Group {
    /// How many slots it gives.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.into()
    }

    /// The groups that give the slots of a run with these loads and extras.
    pub fn all(loads: &[Load], extras: &[RunExtra]) -> Vec<Self> {
        let mut groups = vec![Self::default()];
        let mut starts = [None; 2];
        for (index, load) in loads.iter().enumerate() {
            let sources = load.sources();
            let mut lane = groups.last().map_or(0, |group| usize::from(group.count));
            let first = sources.iter().flatten().min().copied();
            let last = sources.iter().flatten().max().copied();
            if lane == 4 || starts[lane / 2].zip(last).is_some_and(|(start, last)| last - start >= 16) {
                groups.push(Self::default());
                lane = 0;
                starts = [None; 2];
            }
            starts[lane / 2] = starts[lane / 2].or(first);
            let start = starts[lane / 2].unwrap_or(0);
            let picks = sources.map(|source| source.map_or(0x80, |source| source - start));
            let reference = extras.iter().find_map(|extra| match *extra {
                RunExtra::Reference(slot, value) if slot == index => Some(value),
                _ => None,
            });
            let Some(group) = groups.last_mut() else { continue };
            group.words[lane] = u64::from_le_bytes(std::array::from_fn(|byte| picks[byte]));
            group.ninths[lane] = NOTHING << 8 | u64::from(picks[8]);
            group.shifts[lane] = load.shift.into();
            group.ninth_shifts[lane] = 64 - u64::from(load.shift);
            group.masks[lane] = load.mask;
            group.signs[lane] = load.sign;
            group.offsets[lane] = load.sign.wrapping_sub(reference.unwrap_or(0));
            group.references[lane] = reference.map_or(0, |_| u64::MAX);
            group.loads[lane] = *load;
            group.starts[lane / 2] = start;
            group.count = lane as u8 + 1;
        }
        groups
    }
}
