//! Takes four fields out of a run at once, whatever their sizes, bit offsets and byte orders.
//!
//! Events of different classes then run the same instructions, so a stream that mixes them at random costs no
//! mispredicted branches. This is the crate's only `unsafe` code.
#![allow(unsafe_code)]

use tracemill_core::cpu::Avx2;

use crate::compile::plan::{Load, RUN_BYTES, Run, RunBytes, RunExtra};

/// Up to four consecutive slots of a run. Each pair lies within sixteen bytes.
#[derive(Clone, Default)]
#[repr(C, align(32))]
pub struct Group {
    /// For each field, which of its pair's sixteen bytes make its word, and which is its ninth.
    words: [u64; 4],
    ninths: [u64; 4],
    shifts: [u64; 4],
    ninth_shifts: [u64; 4],
    masks: [u64; 4],
    signs: [u64; 4],
    /// The sign again, less the constant part of a reference.
    offsets: [u64; 4],
    /// All ones for a reference.
    references: [u64; 4],
    loads: [Load; 4],
    starts: [u8; 2],
    count: u8,
}

/// In a shuffle, bytes with the top bit set are zero.
const NOTHING: u64 = u64::from_ne_bytes([0x80; 8]);

impl Group {
    /// The groups that give a run's slots.
    pub fn all(run: &Run) -> Vec<Self> {
        let (mut groups, mut starts) = (vec![Self::default()], [None; 2]);
        for (index, load) in run.loads.iter().enumerate() {
            let (sources, mut lane) = (load.sources(), groups.last().map_or(0, |group| usize::from(group.count)));
            let (first, last) = (sources.iter().flatten().min().copied(), sources.iter().flatten().max().copied());
            if lane == 4 || starts[lane / 2].zip(last).is_some_and(|(start, last)| last - start >= 16) {
                groups.push(Self::default());
                (lane, starts) = (0, [None; 2]);
            }
            starts[lane / 2] = starts[lane / 2].or(first);
            let start = starts[lane / 2].unwrap_or(0);
            let picks = sources.map(|source| source.map_or(0x80, |source| source - start));
            let reference = run.extras.iter().find_map(|extra| match *extra {
                RunExtra::Reference(slot, value) if slot == index => Some(value),
                _ => None,
            });
            let Some(group) = groups.last_mut() else { continue };
            group.words[lane] = u64::from_le_bytes(std::array::from_fn(|byte| picks[byte]));
            group.ninths[lane] = NOTHING << 8 | u64::from(picks[8]);
            (group.shifts[lane], group.ninth_shifts[lane]) = (load.shift.into(), 64 - u64::from(load.shift));
            (group.masks[lane], group.signs[lane]) = (load.mask, load.sign);
            group.offsets[lane] = load.sign.wrapping_sub(reference.unwrap_or(0));
            group.references[lane] = reference.map_or(0, |_| u64::MAX);
            (group.loads[lane], group.starts[lane / 2], group.count) = (*load, start, lane as u8 + 1);
        }
        groups
    }

    /// Appends the slots. `place` is the reference to the run's first byte.
    #[inline(always)]
    pub fn append(&self, cpu: Option<Avx2>, run: &RunBytes, place: u64, slots: &mut Vec<u64>) {
        let len = slots.len();
        slots.extend_from_slice(&self.read(cpu, run, place));
        slots.truncate(len + usize::from(self.count));
    }

    /// Appends the slots if that takes no more memory, and says whether it did.
    #[inline(always)]
    pub fn append_within(&self, cpu: Option<Avx2>, run: &RunBytes, place: u64, slots: &mut Vec<u64>) -> bool {
        let has_room = slots.capacity() - slots.len() >= 4;
        if has_room {
            self.append(cpu, run, place, slots);
        }
        has_room
    }

    #[inline(always)]
    fn read(&self, cpu: Option<Avx2>, run: &RunBytes, place: u64) -> [u64; 4] {
        match cpu {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: an `Avx2` exists only where the processor has AVX2.
            Some(_) => unsafe { self.read_avx2(run, place) },
            _ => std::array::from_fn(|lane| {
                let constant = self.signs[lane].wrapping_sub(self.offsets[lane]);
                self.loads[lane].read(run).wrapping_add(constant).wrapping_add(place & self.references[lane])
            }),
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    #[inline]
    fn read_avx2(&self, run: &RunBytes, place: u64) -> [u64; 4] {
        use std::arch::x86_64::*;

        use bytemuck::cast;
        let half = |pair: usize| {
            let start = usize::from(self.starts[pair]) % RUN_BYTES;
            cast::<[u8; 16], __m128i>(run[start..start + 16].try_into().unwrap_or_default())
        };
        let bytes = _mm256_set_m128i(half(1), half(0));
        let words = _mm256_srlv_epi64(_mm256_shuffle_epi8(bytes, cast(self.words)), cast(self.shifts));
        let ninths = _mm256_sllv_epi64(_mm256_shuffle_epi8(bytes, cast(self.ninths)), cast(self.ninth_shifts));
        let fields = _mm256_and_si256(_mm256_or_si256(words, ninths), cast(self.masks));
        let extended = _mm256_sub_epi64(_mm256_xor_si256(fields, cast(self.signs)), cast(self.offsets));
        cast(_mm256_add_epi64(extended, _mm256_and_si256(_mm256_set1_epi64x(place as i64), cast(self.references))))
    }
}
