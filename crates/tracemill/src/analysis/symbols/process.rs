//! The mappings of one process, over time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tracemill_core::Nanos;

/// A look-up passes so many mappings of other times.
const MAX_PASSED: usize = 4096;
/// The kernel's code in every process, which is mapped at each exec and never else.
const VDSO: &str = "[vdso]";
/// Where sizes are not recorded, no mapping is taken to be larger than these.
const MAX_VDSO_BYTES: u64 = 1 << 16;
const MAX_CODE_BYTES: u64 = 1 << 31;

pub struct Mapping {
    pub start: u64,
    pub extent: Extent,
    pub path: Arc<str>,
    pub build_id: Option<Vec<u8>>,
    times: Range<Nanos>,
    closed_at: Option<Nanos>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// All of the binary. Unless it is relocated, its addresses are the process's.
    Whole { size: u64, is_relocated: bool },
    /// Its code alone, of a size that is not recorded.
    Code,
    /// So many bytes of its file, from this offset on.
    Part { size: u64, offset: u64 },
}

#[derive(Default)]
pub struct Process {
    /// By start, and then in the order of time.
    mappings: BTreeMap<u64, Vec<Mapping>>,
    /// The starts of those that have not ended.
    open: BTreeSet<u64>,
    /// The times at which anything changes.
    changes: BTreeSet<Nanos>,
    /// From when on the latest state dump holds. The first holds for all time before it too.
    dumped_since: Option<Nanos>,
    /// When a library was last closed or unloaded.
    released_at: Option<Nanos>,
    /// When its first thread was last given a name.
    pub renamed_at: Option<Nanos>,
    /// When its memory was made anew: as a copy of that parent's by a fork, or empty by an exec.
    origins: Vec<(Nanos, Option<u64>)>,
}

impl Mapping {
    pub fn new(start: u64, extent: Extent, path: Arc<str>, time: Nanos) -> Self {
        Self { start, extent, path, build_id: None, times: time..Nanos::MAX, closed_at: None }
    }

    /// No address from here on is in it.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(match self.extent {
            Extent::Whole { size, .. } | Extent::Part { size, .. } => size,
            Extent::Code if &*self.path == VDSO => MAX_VDSO_BYTES,
            Extent::Code => MAX_CODE_BYTES,
        })
    }
}

impl Process {
    /// With no process ids, a further dump is most likely another process's, and ends nothing.
    pub fn begin_dump(&mut self, time: Nanos, has_id: bool) {
        if has_id && self.dumped_since.is_some() {
            self.end_older(Nanos::MAX, time);
            self.dumped_since = Some(time);
        } else {
            self.dumped_since = Some(Nanos::MIN);
        }
    }

    pub fn add_dumped(&mut self, mut mapping: Mapping) {
        mapping.times.start = *self.dumped_since.get_or_insert(Nanos::MIN);
        if !self.renew(&mapping) {
            self.add(mapping);
        }
    }

    pub fn load(&mut self, mut mapping: Mapping, has_id: bool) {
        if &*mapping.path == VDSO
            && let Some(exec) = self.renamed_at.take()
        {
            self.end_older(exec, exec);
            self.origins.push((exec, None));
        }
        if self.renew(&mapping) {
            return;
        }
        // A library's constructors run before its loading is recorded. After a dump, and since the last library went,
        // nothing else can have been at its address.
        if has_id
            && matches!(mapping.extent, Extent::Whole { .. })
            && !self.end_overlapped(&mapping)
            && let Some(dump) = self.dumped_since
        {
            mapping.times.start = self.released_at.map_or(dump, |release| release.max(dump));
        }
        self.add(mapping);
    }

    pub fn close(&mut self, start: u64, time: Nanos) {
        self.released_at = Some(time);
        if let Some(mapping) = self.last_at(start) {
            mapping.closed_at = Some(time);
        }
    }

    pub fn unload(&mut self, start: u64, time: Nanos) {
        self.released_at = Some(time);
        self.end(start, time);
    }

    pub fn fork_from(&mut self, parent: u64, time: Nanos) {
        self.end_older(Nanos::MAX, time);
        self.renamed_at = None;
        self.origins.push((time, Some(parent)));
    }

    pub fn last_at(&mut self, start: u64) -> Option<&mut Mapping> {
        self.mappings.get_mut(&start)?.last_mut()
    }

    pub fn all(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values().flatten()
    }

    /// The times around this one at which nothing changes.
    pub fn steady_around(&self, time: Nanos) -> Range<Nanos> {
        let since = self.changes.range(..=time).next_back();
        let until = self.changes.range(time..).find(|&&change| change > time);
        since.copied().unwrap_or(Nanos::MIN)..until.copied().unwrap_or(Nanos::MAX)
    }

    /// If its memory at this time is a copy of a parent's: the time of the fork, and that parent.
    pub fn fork_before(&self, time: Nanos) -> Option<(Nanos, u64)> {
        let &(fork, parent) = self.origins.iter().rfind(|(origin, _)| *origin <= time)?;
        Some((fork, parent?))
    }

    /// Of the mappings at this time, the latest of those that start closest below the address.
    pub fn nearest(&self, address: u64, time: Nanos, has_id: bool) -> Option<&Mapping> {
        let below = self.mappings.range(..=address).rev().flat_map(|(_, all)| all.iter().rev());
        let mut present = below.take(MAX_PASSED).filter(|mapping| mapping.times.contains(&time));
        let nearest = present.next()?;
        // With no process ids, two programs at one address cannot be told apart.
        let is_rivalled = !has_id && present.next().is_some_and(|other| other.start == nearest.start);
        (!is_rivalled).then_some(nearest)
    }

    /// Two events may tell of one loading. Whether this is such a second one.
    fn renew(&mut self, mapping: &Mapping) -> bool {
        let open = self.last_at(mapping.start).filter(|last| last.times.end == Nanos::MAX);
        let is_other_part =
            |last: &Mapping| matches!(last.extent, Extent::Part { .. }) && last.extent != mapping.extent;
        let Some(known) = open.filter(|last| last.path == mapping.path && !is_other_part(last)) else { return false };
        known.closed_at = None;
        true
    }

    fn add(&mut self, mapping: Mapping) {
        self.changes.insert(mapping.times.start);
        self.open.insert(mapping.start);
        self.mappings.entry(mapping.start).or_default().push(mapping);
    }

    /// Ends those whose place a new one takes, though their unloading is not recorded. Whether there are any.
    fn end_overlapped(&mut self, new: &Mapping) -> bool {
        let below = self.open.range(..new.end()).rev().filter_map(|start| self.mappings.get(start)?.last());
        let overlapped = below.take_while(|old| old.end() > new.start);
        let ends: Vec<_> = overlapped.map(|old| (old.start, old.closed_at.unwrap_or(new.times.start))).collect();
        for &(start, time) in &ends {
            self.end(start, time);
        }
        !ends.is_empty()
    }

    fn end(&mut self, start: u64, time: Nanos) {
        let all = self.mappings.get_mut(&start).into_iter().flatten().rev();
        for mapping in all.take_while(|mapping| mapping.times.end == Nanos::MAX) {
            mapping.times.end = time;
        }
        self.open.remove(&start);
        self.changes.insert(time);
    }

    /// Ends, at `time`, those that began before `limit`.
    fn end_older(&mut self, limit: Nanos, time: Nanos) {
        for start in self.open.clone() {
            if self.last_at(start).is_some_and(|mapping| mapping.times.start < limit) {
                self.end(start, time);
            }
        }
        self.changes.insert(time);
    }
}
