//! What a typical span of each name is like: the medians of its duration, its self time and each child's time.

use foldhash::HashMap;

use super::explanation::Child;
use crate::analysis::names::{NameId, Names};
use crate::output::account::Durations;

/// Once the distributions take this much, those that are not yet begun stay unknown.
const MAX_BYTES: usize = 96 << 20;

#[derive(Default)]
pub struct Typical {
    /// By [`NameId`].
    profiles: Vec<Option<Box<Profile>>>,
    bytes: usize,
}

#[derive(Default)]
struct Profile {
    count: u64,
    durations: Durations,
    self_times: Durations,
    /// For each child's name, its time in each span that has any, and how many do.
    children: HashMap<NameId, (Durations, u64)>,
    /// Whether some child was left out.
    is_cut: bool,
}

/// The spans directly within one, by name.
#[derive(Clone, Default)]
pub struct Brood {
    shares: HashMap<NameId, Share>,
    total: u64,
}

#[derive(Clone, Copy, Default)]
struct Share {
    count: u64,
    sum: u64,
}

pub struct Comparison {
    pub count: u64,
    pub typical: Option<u64>,
    pub typical_self: Option<u64>,
    pub children: Vec<Child>,
}

impl Brood {
    #[inline]
    pub fn add(&mut self, name: NameId, duration: u64) {
        self.total = self.total.saturating_add(duration);
        let share = self.shares.entry(name).or_default();
        share.count += 1;
        share.sum = share.sum.saturating_add(duration);
    }

    /// A large table is not kept for the next span, since going through one takes as long as it has ever been.
    #[inline]
    pub fn clear(&mut self) {
        self.total = 0;
        if self.shares.capacity() > 64 { self.shares = HashMap::default() } else { self.shares.clear() }
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}

impl Typical {
    #[inline]
    pub fn add(&mut self, name: NameId, duration: u64, self_time: u64, brood: &Brood) {
        if self.profiles.len() <= name.index() {
            self.profiles.resize_with(name.index() + 1, || None);
        }
        let bytes = &mut self.bytes;
        let profile = match &mut self.profiles[name.index()] {
            Some(profile) => profile,
            None if *bytes >= MAX_BYTES => return,
            vacant => {
                *bytes += size_of::<Profile>();
                vacant.insert(Box::default())
            }
        };
        profile.count += 1;
        count(&mut profile.durations, duration, bytes);
        count(&mut profile.self_times, self_time, bytes);
        for (&child, share) in &brood.shares {
            if *bytes >= MAX_BYTES && !profile.children.contains_key(&child) {
                profile.is_cut = true;
                continue;
            }
            let (sums, parents) = profile.children.entry(child).or_insert_with(|| {
                *bytes += 2 * size_of::<(NameId, Durations, u64)>();
                Default::default()
            });
            *parents += 1;
            count(sums, share.sum, bytes);
        }
    }

    /// The children are those that the span has, and those that a typical one has.
    pub fn compare(&self, name: NameId, brood: &Brood, names: &Names) -> Comparison {
        let profile = self.profiles.get(name.index()).and_then(Option::as_deref);
        let typical_sum = |child: &NameId| {
            let profile = profile?;
            let Some((sums, parents)) = profile.children.get(child) else { return (!profile.is_cut).then_some(0) };
            let mut sums = sums.clone();
            sums.add(0, profile.count - parents);
            Some(median(&sums))
        };
        let absent = profile.into_iter().flat_map(|profile| profile.children.keys());
        let absent = absent.filter(|child| !brood.shares.contains_key(child) && typical_sum(child) > Some(0));
        let child = |name: &NameId| {
            let Share { count, sum } = brood.shares.get(name).copied().unwrap_or_default();
            Child { name: names.text(*name).into(), count, sum, typical: typical_sum(name) }
        };
        let mut children: Vec<_> = brood.shares.keys().chain(absent).map(child).collect();
        let excess = |child: &Child| i128::from(child.sum) - i128::from(child.typical.unwrap_or(0));
        children.sort_by(|a, b| (excess(b), &a.name).cmp(&(excess(a), &b.name)));
        Comparison {
            count: profile.map_or(0, |profile| profile.count),
            typical: profile.map(|profile| median(&profile.durations)),
            typical_self: profile.map(|profile| median(&profile.self_times)),
            children,
        }
    }
}

#[inline(always)]
fn count(durations: &mut Durations, duration: u64, bytes: &mut usize) {
    if !durations.add_to_bucket(duration) {
        let before = durations.heap_bytes();
        durations.add(duration, 1);
        *bytes = (*bytes + durations.heap_bytes()).saturating_sub(before);
    }
}

fn median(durations: &Durations) -> u64 {
    let [median] = durations.percentiles([50]);
    median
}
