//! The spans of one row, summed up. Where rows are many, most have one span, so that takes the least memory.

use std::cmp::Reverse;

use tracemill_core::Nanos;

use super::durations::Durations;
use crate::analysis::results::{Closed, Ending};

#[derive(Clone, Default)]
pub enum Tally {
    #[default]
    Empty,
    One(Sample),
    Many(Box<Sums>),
}

/// One span.
#[derive(Clone, Copy)]
pub struct Sample {
    start: Nanos,
    duration: u64,
    inside: u64,
    own: u64,
    track: u32,
    is_unwound: bool,
}

#[derive(Clone)]
pub struct Sums {
    pub count: u64,
    pub unwound: u64,
    pub sum: u64,
    pub own: u64,
    pub min: u64,
    pub max: u64,
    /// A shorter span than this is not among the slowest.
    threshold: u64,
    /// The slowest first, and of equal ones the earliest.
    pub slowest: Vec<Slow>,
    pub durations: Durations,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slow {
    pub duration: Reverse<u64>,
    pub start: Nanos,
    /// Its track, and once the tracks are named the number of that name.
    pub track: u32,
}

impl Sample {
    #[inline(always)]
    pub fn of(span: &Closed<'_>) -> Self {
        Self {
            start: span.begun.start,
            duration: span.duration,
            inside: span.inside,
            own: span.own,
            track: span.seat.track.0,
            is_unwound: span.ending == Ending::Unwound,
        }
    }
}

impl Tally {
    /// Keeps the `slowest` spans. Gives how many bytes more it takes.
    pub fn add(&mut self, sample: Sample, slowest: usize) -> usize {
        let before = self.heap_bytes();
        match self {
            Self::Empty => *self = Self::One(sample),
            _ => self.sums_mut(slowest).add(sample, slowest),
        }
        self.heap_bytes().saturating_sub(before)
    }

    pub fn merge(&mut self, other: Self, slowest: usize) {
        match other {
            _ if matches!(self, Self::Empty) => *self = other,
            Self::Empty => {}
            Self::One(sample) => self.sums_mut(slowest).add(sample, slowest),
            Self::Many(sums) => self.sums_mut(slowest).merge(&sums, slowest),
        }
    }

    /// The tracks of the spans that it keeps.
    pub fn tracks_mut(&mut self) -> impl Iterator<Item = &mut u32> {
        let (one, many) = match self {
            Self::Empty => (None, &mut [][..]),
            Self::One(sample) => (Some(&mut sample.track), &mut [][..]),
            Self::Many(sums) => (None, &mut sums.slowest[..]),
        };
        one.into_iter().chain(many.iter_mut().map(|slow| &mut slow.track))
    }

    pub fn to_sums(&self, slowest: usize) -> Sums {
        let mut sums = Sums::new();
        match self {
            Self::Empty => {}
            Self::One(sample) => sums.add(*sample, slowest),
            Self::Many(many) => sums.clone_from(many),
        }
        sums
    }

    fn sums_mut(&mut self, slowest: usize) -> &mut Sums {
        if !matches!(self, Self::Many(_)) {
            *self = Self::Many(Box::new(self.to_sums(slowest)));
        }
        let Self::Many(sums) = self else { unreachable!("it has just been made so") };
        sums
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Many(sums) => {
                size_of::<Sums>() + sums.slowest.capacity() * size_of::<Slow>() + sums.durations.heap_bytes()
            }
            _ => 0,
        }
    }
}

impl Sums {
    fn new() -> Self {
        Self {
            count: 0,
            unwound: 0,
            sum: 0,
            own: 0,
            min: u64::MAX,
            max: 0,
            threshold: 0,
            slowest: Vec::new(),
            durations: Durations::default(),
        }
    }

    /// Adds a span, unless that would take memory or it is among the slowest. Returns whether it did.
    #[inline(always)]
    pub fn add_quickly(&mut self, sample: Sample) -> bool {
        let is_quick = sample.duration < self.threshold && self.durations.add_to_bucket(sample.duration);
        if is_quick {
            self.count(sample);
        }
        is_quick
    }

    fn add(&mut self, sample: Sample, slowest: usize) {
        self.count(sample);
        self.durations.add(sample.duration, 1);
        if sample.duration >= self.threshold {
            self.consider(
                Slow { duration: Reverse(sample.duration), start: sample.start, track: sample.track },
                slowest,
            );
        }
    }

    #[inline(always)]
    fn count(&mut self, sample: Sample) {
        self.count += 1;
        self.unwound += u64::from(sample.is_unwound);
        self.sum = self.sum.saturating_add(sample.inside);
        self.own = self.own.saturating_add(sample.own);
        self.min = self.min.min(sample.duration);
        self.max = self.max.max(sample.duration);
    }

    fn merge(&mut self, other: &Self, slowest: usize) {
        self.count += other.count;
        self.unwound += other.unwound;
        self.sum = self.sum.saturating_add(other.sum);
        self.own = self.own.saturating_add(other.own);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.durations.merge(&other.durations);
        for &slow in &other.slowest {
            self.consider(slow, slowest);
        }
    }

    fn consider(&mut self, span: Slow, most: usize) {
        self.slowest.insert(self.slowest.partition_point(|known| *known < span), span);
        self.slowest.truncate(most);
        if self.slowest.len() == most {
            self.threshold = self.slowest.last().map_or(u64::MAX, |slow| slow.duration.0);
        }
    }
}
