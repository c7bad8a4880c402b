//! Histograms of durations, in which each bar knows its slowest span.

use foldhash::HashMap;

use crate::analysis::names::NameId;
use crate::output::index::item::Item;

const MAX_BARS: u32 = 24;
/// Each power of two has 2^4 buckets. A bar is some whole buckets, so its count is exact.
const FINE_BITS: u32 = 4;

#[derive(Default)]
pub struct Bars(HashMap<(NameId, u32), Bucket>);

/// One name's buckets, by their numbers.
#[derive(Default)]
pub struct Histogram(Vec<(u32, Bucket)>);

struct Bucket {
    count: u64,
    longest: u64,
    slowest: Item,
}

pub struct Bar {
    /// The least and the greatest duration that it could have.
    pub low: u64,
    pub high: u64,
    pub count: u64,
    pub slowest: Option<Item>,
}

impl Bars {
    #[inline(always)]
    pub fn add(&mut self, name: NameId, duration: u64, item: impl Fn() -> Item) {
        let first = || Bucket { count: 0, longest: duration, slowest: item() };
        let own = self.0.entry((name, bucket(duration))).or_insert_with(first);
        own.count += 1;
        if duration > own.longest {
            own.longest = duration;
            own.slowest = item();
        }
    }

    pub fn by_name(self) -> HashMap<NameId, Histogram> {
        let mut histograms = HashMap::<_, Histogram>::default();
        for ((name, number), own) in self.0 {
            histograms.entry(name).or_default().0.push((number, own));
        }
        for histogram in histograms.values_mut() {
            histogram.0.sort_unstable_by_key(|(number, _)| *number);
        }
        histograms
    }
}

impl Histogram {
    /// `min` and `max` are its extremes. The last bar has the slowest span of all.
    pub fn bars(&self, min: u64, max: u64) -> Vec<Bar> {
        let (first, last) = (bucket(min), bucket(max));
        let step = (last - first + 1).div_ceil(MAX_BARS);
        let empty = |number: u32| Bar {
            low: least_of(number).max(min),
            high: if number + step > last { max } else { least_of(number + step) - 1 },
            count: 0,
            slowest: None,
        };
        let mut bars: Vec<_> = (first..=last).step_by(step as usize).map(empty).collect();
        for (number, own) in &self.0 {
            let bar = &mut bars[((number - first) / step) as usize];
            bar.count += own.count;
            bar.slowest = Some(own.slowest);
        }
        bars
    }
}

#[inline(always)]
fn bucket(duration: u64) -> u32 {
    let shift = (duration | 1 << FINE_BITS).ilog2() - FINE_BITS;
    (shift << FINE_BITS) + (duration >> shift) as u32
}

fn least_of(bucket: u32) -> u64 {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    u64::from(bucket - (shift << FINE_BITS)) << shift
}
