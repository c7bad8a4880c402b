//! Takes four fields out of a run at once, whatever their sizes, bit offsets and byte orders.
//!
//! Events of different classes then run the same instructions, so a stream that mixes them at random costs no
//! mispredicted branches. This is the crate's only `unsafe` code, with the loops that fill a vector's spare room.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use tracemill_core::Batch;
use tracemill_core::cpu::Avx2;

use crate::compile::group::Group;
use crate::compile::load::{RUN_BYTES, RunBytes};

/// Appends what `next` gives, up to `most` items and as far as that takes no more memory.
#[inline(always)]
pub fn extend_within<T>(items: &mut Vec<T>, most: usize, mut next: impl FnMut() -> Option<T>) {
    let room = items.spare_capacity_mut();
    let most = most.min(room.len());
    let mut count = 0;
    while count < most
        && let Some(item) = next()
    {
        room[count].write(item);
        count += 1;
    }
    // SAFETY: the first `count` places of the spare room were just written.
    unsafe { items.set_len(items.len() + count) };
}

impl Group {
    /// Appends the slots of `count` runs, which start at the byte `first` and then `stride` apart.
    #[inline(always)]
    pub fn append_each(
        &self,
        cpu: Option<Avx2>,
        bytes: &[u8],
        first: usize,
        stride: usize,
        count: usize,
        slots: &mut Vec<u64>,
    ) {
        let group = self.clone();
        let width = self.count();
        slots.reserve(count * width + 4);
        let mut room = slots.spare_capacity_mut();
        let mut rest = &bytes[first..];
        let mut place = Batch::reference(first, 0);
        for _ in 0..count {
            let values = group.read(cpu, rest.first_chunk().expect("a window has spare bytes after it"), place);
            room[..4].copy_from_slice(&values.map(MaybeUninit::new));
            room = &mut room[width..];
            rest = rest.get(stride..).unwrap_or_default();
            place = place.wrapping_add(Batch::reference(stride, 0));
        }
        // SAFETY: each turn wrote the next `width` places of the spare room, and some more.
        unsafe { slots.set_len(slots.len() + count * width) };
    }

    /// Appends the slots. `place` is the reference to the run's first byte.
    #[inline(always)]
    pub fn append(&self, cpu: Option<Avx2>, run: &RunBytes, place: u64, slots: &mut Vec<u64>) {
        let len = slots.len();
        slots.extend_from_slice(&self.read(cpu, run, place));
        slots.truncate(len + self.count());
    }

    /// Appends the slots if that takes no more memory, and says whether it did.
    #[inline(always)]
    pub fn append_within(&self, cpu: Option<Avx2>, run: &RunBytes, place: u64, slots: &mut Vec<u64>) -> bool {
        let Some(room) = slots.spare_capacity_mut().first_chunk_mut::<4>() else { return false };
        *room = self.read(cpu, run, place).map(MaybeUninit::new);
        // SAFETY: four places of the spare room were just written, and a group has at most four slots.
        unsafe { slots.set_len(slots.len() + self.count()) };
        true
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
