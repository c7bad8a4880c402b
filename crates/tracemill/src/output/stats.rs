//! Counts of events by name, stream and time.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracemill_core::text::{grouped, seconds};
use tracemill_core::{Batch, ClassId, Event, Nanos, Record, Result, StreamId, TimeRange};

use crate::engine::scan::{Job, Needs, Run};
use crate::output::text_table;
use crate::{Outcome, Trace};

/// Counts of a trace's events. It displays as the tables of `tracemill stats`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stats {
    /// By event name.
    pub names: BTreeMap<String, u64>,
    /// By stream name. Where streams share a name, each has its trace's path after it, in parentheses.
    pub streams: BTreeMap<String, u64>,
    /// The total, and the loss and damage.
    pub outcome: Outcome,
    pub(crate) times: Histogram,
}

/// Counts by time, in as fine round intervals as a number of them allows. Any order of events gives the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Histogram {
    most: Nanos,
    pub width: Nanos,
    pub range: Option<TimeRange>,
    counts: BTreeMap<Nanos, u64>,
}

struct Tally {
    by_class: Vec<u64>,
    by_stream: HashMap<StreamId, u64>,
    stats: Stats,
}

impl Trace {
    /// Counts the events, without decoding their fields.
    pub fn stats(&self) -> Result<Stats> {
        self.stats_of(Job::new(self, Needs::NOTHING), 24)
    }

    pub(crate) fn stats_of(&self, job: Arc<Job>, intervals: usize) -> Result<Stats> {
        let times = Histogram::new(intervals);
        let mut all = Stats { names: BTreeMap::new(), streams: BTreeMap::new(), outcome: Outcome::default(), times };
        let empty = || Tally { by_class: Vec::new(), by_stream: HashMap::default(), stats: all.clone() };
        let (tallies, outcome) = job.fold(empty, Tally::add)?;
        let stream_names = self.opened.distinct_stream_names();
        for Tally { by_class, by_stream, stats } in tallies {
            let classes = by_class.into_iter().enumerate().filter(|(_, count)| *count > 0);
            let classes = classes.map(|(id, count)| (self.opened.catalog.get(ClassId(id as u32)).name.clone(), count));
            classes.chain(stats.names).for_each(|(name, count)| *all.names.entry(name).or_default() += count);
            for (stream, count) in by_stream {
                *all.streams.entry(stream_names[stream.index()].clone()).or_default() += count;
            }
            if let Some(range) = stats.times.range {
                all.times.cover(range);
            }
            stats.times.intervals().for_each(|(start, count)| all.times.count(start, count));
        }
        Ok(Stats { outcome, ..all })
    }
}

impl Tally {
    fn add(&mut self, batch: &Batch, records: &[Record]) -> Result<()> {
        let mut extremes = (u64::MAX, 0);
        let mut rest = records;
        while let [record, later @ ..] = count_known(&mut self.by_class, rest, &mut extremes) {
            if record.class.is_transient() {
                *self.stats.names.entry(batch.event(record).name().into()).or_default() += 1;
            } else {
                self.by_class.resize(record.class.0 as usize, 0);
                self.by_class.push(1);
            }
            rest = later;
        }
        let (least, most) = extremes;
        *self.by_stream.entry(batch.stream_id).or_default() += records.len() as u64;
        if batch.stream.clock.is_some() && !records.is_empty() {
            let times = &mut self.stats.times;
            times.cover(TimeRange { begin: batch.base + Nanos::from(least), end: batch.base + Nanos::from(most) });
            let mut rest = records;
            while let Some(first) = rest.first().map(|record| batch.event(record).time()) {
                let start = first - first.rem_euclid(times.width) - batch.base;
                let [low, high] = [start, start + times.width - 1].map(|nanos| nanos.clamp(0, u64::MAX.into()) as u64);
                let is_inside = |record: &&Record| (low..=high).contains(&record.nanos);
                let count =
                    if low <= least && most <= high { rest.len() } else { rest.iter().take_while(is_inside).count() };
                times.count(first, count as u64);
                rest = &rest[count..];
            }
        }
        Ok(())
    }
}

/// Counts events up to one whose class has no counter, and gives the rest. `extremes` takes in that one's time too.
#[inline(never)]
fn count_known<'a>(counts: &mut [u64], records: &'a [Record], extremes: &mut (u64, u64)) -> &'a [Record] {
    let (mut least, mut most) = *extremes;
    let unknown = records.iter().position(|record| {
        least = least.min(record.nanos);
        most = most.max(record.nanos);
        counts.get_mut(record.class.0 as usize).map(|count| *count += 1).is_none()
    });
    *extremes = (least, most);
    &records[unknown.unwrap_or(records.len())..]
}

impl Histogram {
    pub fn new(most_intervals: usize) -> Self {
        Self { most: most_intervals as Nanos, width: 1, range: None, counts: BTreeMap::new() }
    }

    /// Counts the events of a run, whose times are all within `range`.
    pub fn add_run(&mut self, run: &Run, range: TimeRange) {
        self.cover(range);
        if range.begin.div_euclid(self.width) == range.end.div_euclid(self.width) {
            return self.count(range.begin, run.len() as u64);
        }
        let mut times = run.events().map(Event::time).peekable();
        while let Some(first) = times.next() {
            let start = first - first.rem_euclid(self.width);
            let interval = start..start + self.width;
            let further = std::iter::from_fn(|| times.next_if(|time| interval.contains(time))).count();
            self.count(first, 1 + further as u64);
        }
    }

    /// Each interval's start and count, with none left out.
    pub fn intervals(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let indexes =
            self.range.iter().flat_map(|range| range.begin.div_euclid(self.width)..=range.end.div_euclid(self.width));
        indexes.map(|index| (index * self.width, self.counts.get(&index).copied().unwrap_or(0)))
    }

    /// Widens the intervals until they cover `range` too. Each width divides the next: 1, 5, 10, 50 and so on.
    fn cover(&mut self, range: TimeRange) {
        let range = *self.range.insert(self.range.map_or(range, |known| known.union(range)));
        while range.end.div_euclid(self.width) - range.begin.div_euclid(self.width) >= self.most {
            let old = self.width;
            self.width *= if old == 10i128.pow(old.ilog10()) { 5 } else { 2 };
            std::mem::take(&mut self.counts).into_iter().for_each(|(index, count)| self.count(index * old, count));
        }
    }

    fn count(&mut self, time: Nanos, count: u64) {
        *self.counts.entry(time.div_euclid(self.width)).or_default() += count;
    }
}

impl Stats {
    /// The times of the earliest and the latest event.
    pub fn time_range(&self) -> Option<(Nanos, Nanos)> {
        self.times.range.map(|range| (range.begin, range.end))
    }

    /// The object that `stats --json` prints.
    pub fn to_json(&self) -> String {
        let outcome = &self.outcome;
        let mut all = json!({
            "events": outcome.events,
            "lost_events": outcome.lost_events,
            "lost_packets": outcome.lost_packets,
            "names": self.names,
            "streams": self.streams,
        });
        if let Some((begin, end)) = self.time_range() {
            let times = self
                .times
                .intervals()
                .map(|(start, count)| json!({"ts": text_table::json_time(start), "events": count}));
            all["begin"] = text_table::json_time(begin);
            all["end"] = text_table::json_time(end);
            all["interval"] = text_table::json_time(self.times.width);
            all["times"] = times.collect();
        }
        text_table::json_text(&all)
    }
}

impl Display for Stats {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", tracemill_core::text::counted(self.outcome.events, "event"))?;
        if let Some((begin, end)) = self.time_range() {
            write!(f, " in {}, from {} to {}", text_table::duration(end - begin), seconds(begin), seconds(end))?;
        }
        writeln!(f)?;
        for (title, counts) in [("name", &self.names), ("stream", &self.streams)] {
            let mut counts: Vec<_> = counts.iter().collect();
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            let share = |count: u64| format!("{:.1}%", 100.0 * count as f64 / self.outcome.events.max(1) as f64);
            let rows = counts.into_iter().map(|(name, &count)| vec![grouped(count), share(count), name.clone()]);
            writeln!(f)?;
            text_table::write(
                f,
                "",
                &[vec!["events".into(), "share".into(), title.into()]].into_iter().chain(rows).collect::<Vec<_>>(),
            )?;
        }
        let Some(most) = self.times.intervals().map(|(_, count)| count).max() else { return Ok(()) };
        let bar = |count: u64| "#".repeat((40 * count).div_ceil(most.max(1)) as usize);
        let rows = self.times.intervals().map(|(start, count)| vec![grouped(count), seconds(start), bar(count)]);
        let header =
            vec!["events".into(), format!("in {} from", text_table::duration(self.times.width)), String::new()];
        writeln!(f)?;
        text_table::write(f, "", &[header].into_iter().chain(rows).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use tracemill_heph::packet::put_event;

    use crate::Options;

    #[test]
    fn streams_of_one_name_are_counted_apart() {
        let folder = tempfile::tempdir().unwrap();
        let paths = [("a/trace", 1), ("b/trace", 2), ("b/other", 3)].map(|(name, count)| {
            let path = folder.path().join(name);
            let mut bytes = Vec::new();
            for counter in 0..count {
                put_event(&mut bytes, (1, counter, 0), (0, 0), b"span", |_| {});
            }
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, bytes).unwrap();
            path
        });
        let stats = Options::new().open(&paths).unwrap().stats().unwrap();
        let placed = |index: usize| format!("trace ({})", paths[index].display());
        assert_eq!(stats.streams, [("other".into(), 3), (placed(0), 1), (placed(1), 2)].into());
    }
}
