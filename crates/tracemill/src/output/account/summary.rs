//! The ledgers of all threads as one, from which rows are made one at a time.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::grouping::{Groupings, SEPARATOR};
use super::ledger::Ledger;
use super::options::{AccountOptions, SortBy};
use super::row::Row;
use super::tally::Tally;
use crate::analysis::interner::Interner;
use crate::analysis::kind::SpanKind;
use crate::analysis::names::{NameId, Names};
use crate::analysis::scene::Scene;
use crate::analysis::tracks::TrackId;

#[derive(Default)]
pub struct Summary {
    names: Names,
    /// The labels of the slowest spans' tracks.
    labels: Vec<String>,
    /// By name, or when grouping by the number in `groups`.
    tallies: Vec<Tally>,
    groups: Interner,
    is_grouped: bool,
    slowest: usize,
    /// The indexes of the tallies that have spans, in the order of the rows.
    order: Vec<u32>,
}

impl Summary {
    pub fn new(mut ledgers: Vec<(Ledger, Scene)>, groupings: Option<&Groupings>, options: &AccountOptions) -> Self {
        let mut summary = Self { is_grouped: groupings.is_some(), slowest: options.slowest, ..Self::default() };
        summary.number_tracks(&mut ledgers.iter_mut().map(|(ledger, scene)| (ledger, &*scene)).collect::<Vec<_>>());
        for (index, (ledger, scene)) in ledgers.into_iter().enumerate() {
            let groupings = groupings.filter(|groupings| groupings.has_threads());
            if index == 0 && groupings.is_none() {
                // Taken as it is, since a copy would double the memory.
                summary.tallies = ledger.tallies;
                summary.groups = ledger.groups;
                summary.names = scene.tables.names;
            } else {
                summary.merge(ledger, &scene, groupings);
            }
        }
        summary.sort(options.sort);
        summary
    }

    /// Of a ledger with no groups, whose scene is still needed.
    pub fn beside(mut ledger: Ledger, scene: &Scene, options: &AccountOptions) -> Self {
        let mut summary = Self { slowest: options.slowest, ..Self::default() };
        summary.number_tracks(&mut [(&mut ledger, scene)]);
        summary.merge(ledger, scene, None);
        summary.sort(options.sort);
        summary
    }

    /// The rows, or those of one kind.
    pub fn rows(&self, kind: Option<SpanKind>) -> impl Iterator<Item = Row> {
        let is_wanted = move |&&index: &&u32| kind.is_none_or(|kind| self.names.kind(self.name(index)) == kind);
        self.order.iter().filter(is_wanted).map(|&index| self.row(index))
    }

    /// Numbers the tracks of the slowest spans across all ledgers. Of spans that are equally slow the lowest number is
    /// kept, so the numbers rise as each ledger's own do, however the streams were dealt out.
    fn number_tracks(&mut self, ledgers: &mut [(&mut Ledger, &Scene)]) {
        let mut used = Vec::new();
        for (index, (ledger, scene)) in ledgers.iter_mut().enumerate() {
            let mut seen = HashSet::default();
            for track in ledger.tallies.iter_mut().flat_map(Tally::tracks_mut).filter(|track| seen.insert(**track)) {
                let process = scene.threads().process(scene.process_of(TrackId(*track)));
                let tid = scene.track(TrackId(*track)).thread().and_then(|thread| scene.threads().get(thread).tid);
                used.push(((process.host.0, process.pid, tid), index, *track));
            }
        }
        used.sort_unstable();
        let mut numbers = HashMap::default();
        for (_, index, track) in used {
            numbers.insert((index, track), self.labels.len() as u32);
            self.labels.push(ledgers[index].1.track_label(TrackId(track)));
        }
        for (index, (ledger, _)) in ledgers.iter_mut().enumerate() {
            for track in ledger.tallies.iter_mut().flat_map(Tally::tracks_mut) {
                *track = numbers[&(index, *track)];
            }
        }
    }

    /// `groupings` are given if the groups' texts have tracks.
    fn merge(&mut self, ledger: Ledger, scene: &Scene, groupings: Option<&Groupings>) {
        for (tally, own_index) in ledger.tallies.into_iter().zip(0..) {
            let own_name = NameId(if self.is_grouped { ledger.groups.tag(own_index) } else { own_index });
            let name = self.names.copy(scene.names(), own_name);
            let index = match groupings {
                Some(groupings) => {
                    self.groups.intern(name.0, &groupings.name_tracks(ledger.groups.text(own_index), scene))
                }
                None if self.is_grouped => self.groups.intern(name.0, ledger.groups.text(own_index)),
                None => name.0,
            } as usize;
            self.tallies.resize_with(self.tallies.len().max(index + 1), Tally::default);
            self.tallies[index].merge(tally, self.slowest);
        }
    }

    fn sort(&mut self, by: SortBy) {
        let used =
            (0..self.tallies.len() as u32).filter(|&index| !matches!(self.tallies[index as usize], Tally::Empty));
        let mut keyed: Vec<_> = used.map(|index| (Reverse(self.sort_key(index, by)), index)).collect();
        let words = |index| (self.names.text(self.name(index)), self.group(index), self.names.kind(self.name(index)));
        keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| words(a.1).cmp(&words(b.1))));
        self.order = keyed.into_iter().map(|(_, index)| index).collect();
    }

    fn sort_key(&self, index: u32, by: SortBy) -> u64 {
        let sums = self.tallies[index as usize].to_sums(0);
        let percentile = |percent| sums.durations.percentiles([percent])[0].clamp(sums.min, sums.max);
        match by {
            SortBy::Name => 0,
            SortBy::Count => sums.count,
            SortBy::Sum => sums.sum,
            SortBy::SelfTime => sums.own,
            SortBy::Min => sums.min,
            SortBy::Median => percentile(50),
            SortBy::P90 => percentile(90),
            SortBy::P99 => percentile(99),
            SortBy::Max => sums.max,
        }
    }

    fn name(&self, index: u32) -> NameId {
        NameId(if self.is_grouped { self.groups.tag(index) } else { index })
    }

    fn group(&self, index: u32) -> Option<&str> {
        self.is_grouped.then(|| self.groups.text(index))
    }

    fn row(&self, index: u32) -> Row {
        let sums = self.tallies[index as usize].to_sums(self.slowest);
        let mut slowest: Vec<(_, _, String)> = sums
            .slowest
            .iter()
            .map(|slow| (slow.duration.0, slow.start, self.labels[slow.track as usize].clone()))
            .collect();
        slowest.sort_by(|a, b| (b.0, a.1, &a.2).cmp(&(a.0, b.1, &b.2)));
        let several = self.group(index).filter(|group| group.contains(SEPARATOR));
        Row {
            name: self.names.text(self.name(index)).into(),
            kind: self.names.kind(self.name(index)),
            group: self.group(index).map(|group| group.replace(SEPARATOR, ", ")),
            groups: several.map_or(Vec::new(), |group| group.split(SEPARATOR).map(String::from).collect()),
            source: self.names.source(self.name(index)).map(String::from),
            slowest,
            ..Row::of(sums)
        }
    }
}
