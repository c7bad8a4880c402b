//! The distribution of many durations, in little memory however many names there are.

/// Up to this many durations are kept as they are.
const EXACT: usize = 256;
/// Each power of two has 2^6 buckets, so a bucket's middle is within 0.8% of anything in it.
const FINE_BITS: u32 = 6;

#[derive(Debug, Clone, Default)]
pub struct Durations {
    exact: Vec<u64>,
    buckets: Vec<u64>,
}

#[inline(always)]
fn bucket(duration: u64) -> usize {
    let shift = (duration | 1 << FINE_BITS).ilog2() - FINE_BITS;
    ((shift as usize) << FINE_BITS) + (duration >> shift) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    (((bucket - (shift << FINE_BITS)) as u64) << shift) + (1 << shift) / 2
}

impl Durations {
    /// Counts a duration if it has a bucket already.
    #[inline(always)]
    pub fn add_to_bucket(&mut self, duration: u64) -> bool {
        let Some(sum) = self.buckets.get_mut(bucket(duration)) else { return false };
        *sum += 1;
        true
    }

    pub fn add(&mut self, duration: u64, count: u64) {
        match self.buckets.get_mut(bucket(duration)) {
            Some(sum) => *sum += count,
            None => self.add_unusual(duration, count),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        (self.exact.capacity() + self.buckets.capacity()) * size_of::<u64>()
    }

    #[inline(never)]
    fn add_unusual(&mut self, duration: u64, count: u64) {
        if self.buckets.is_empty() && self.exact.len() as u64 + count <= EXACT as u64 {
            return self.exact.extend((0..count).map(|_| duration));
        }
        self.buckets.resize(bucket(duration) + 1, 0);
        self.buckets[bucket(duration)] += count;
        std::mem::take(&mut self.exact).into_iter().for_each(|duration| self.add(duration, 1));
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.buckets.is_empty() && self.buckets.is_empty() {
            self.buckets.push(0);
            std::mem::take(&mut self.exact).into_iter().for_each(|duration| self.add(duration, 1));
        }
        other.counts().into_iter().for_each(|(duration, count)| self.add(duration, count));
    }

    /// Durations in rising order, each with how often it occurs.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        let buckets = self
            .buckets
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0)
            .map(|(bucket, count)| (middle(bucket), *count));
        let mut counts: Vec<_> = self.exact.iter().map(|&duration| (duration, 1)).chain(buckets).collect();
        counts.sort_unstable();
        counts
    }

    /// For each percentage, the least duration that so many do not exceed.
    pub fn percentiles<const N: usize>(&self, percents: [u64; N]) -> [u64; N] {
        let counts = self.counts();
        let total: u64 = counts.iter().map(|(_, count)| count).sum();
        percents.map(|percent| {
            let rank = (total * percent).div_ceil(100);
            let mut seen = 0;
            let reaches_rank = |&&(_, count): &&(u64, u64)| {
                seen += count;
                seen >= rank
            };
            counts.iter().find(reaches_rank).map_or(0, |(duration, _)| *duration)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_one_percent() {
        let mut all: Vec<u64> = (1..5000u64).map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (n % 64)).collect();
        let (mut durations, mut rest) = (Durations::default(), Durations::default());
        all.iter()
            .enumerate()
            .for_each(|(index, &duration)| if index < 9 { &mut durations } else { &mut rest }.add(duration, 1));
        durations.merge(&rest);
        all.sort_unstable();
        for percent in 1..=100 {
            let (want, [got]) = (all[(all.len() * percent).div_ceil(100) - 1], durations.percentiles([percent as u64]));
            assert!(want.abs_diff(got) <= want / 100, "{percent}%: {got} for {want}");
        }
    }
}
