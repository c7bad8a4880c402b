//! Durations by span name.

mod durations;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use foldhash::HashMap;
use serde_json::{Value, json};
use tracemill_core::text::{grouped, seconds};
use tracemill_core::{Event, Locator, Nanos, PerClass, Result};

use self::durations::Durations;
use crate::analysis::spans::SpanOptions;
use crate::analysis::spans::builder::{NameId, Scene, Span, Watcher};
use crate::analysis::spans::tracks::{Frame, TrackId};
use crate::output::print::csv::cell;
use crate::output::text_table;
use crate::{Outcome, Selection, Trace};

/// Settings for [`Trace::account`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AccountOptions {
    /// How events pair into spans.
    pub spans: SpanOptions,
    /// Splits each name by `thread`, or by a key or field of the event that begins the span.
    pub group_by: Option<String>,
    /// The order of the rows.
    pub sort: SortBy,
    /// How many of each row's slowest spans to keep.
    pub slowest: usize,
}

/// What rows are sorted by: names rising, and numbers falling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum SortBy {
    Name,
    Count,
    Sum,
    SelfTime,
    Min,
    Median,
    P90,
    P99,
    Max,
}

/// Durations by span name. It displays as the table of `tracemill account`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Account {
    /// One for each name, or each name and group.
    pub rows: Vec<Row>,
    /// Begins that had no end, and ends that had no begin.
    pub unmatched: (u64, u64),
    /// The loss and damage.
    pub outcome: Outcome,
    is_compared: bool,
}

/// The spans of one name. Times are in nanoseconds, and percentiles are within 1%.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Row {
    /// The spans' name.
    pub name: String,
    /// Their thread or field value, if they are grouped.
    pub group: Option<String>,
    /// How many there are.
    pub count: u64,
    /// Their durations together. A recursive call counts at each level.
    pub sum: u64,
    /// The same, less what their children cover.
    pub self_time: u64,
    /// The shortest duration.
    pub min: u64,
    /// The median duration.
    pub median: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest duration.
    pub max: u64,
    /// The slowest ones: each one's duration, start and thread.
    pub slowest: Vec<(u64, Nanos, String)>,
    /// The same row of the run that this was compared with.
    pub baseline: Option<Box<Row>>,
    pub(crate) durations: Durations,
}

pub(crate) struct Ledger {
    options: AccountOptions,
    sums: Vec<Sums>,
    /// When grouping: the place in `sums` of each name and group, and where each class has the field.
    places: HashMap<(NameId, String), u32>,
    by_track: HashMap<(NameId, TrackId), u32>,
    fields: PerClass<Option<Locator>>,
}

#[derive(Clone)]
struct Sums {
    count: u64,
    sum: u64,
    own: u64,
    min: u64,
    max: u64,
    /// A shorter span than this is not among the slowest.
    threshold: u64,
    slowest: Vec<(Reverse<u64>, Nanos, TrackId)>,
    durations: Durations,
}

impl Default for AccountOptions {
    fn default() -> Self {
        Self { spans: SpanOptions::new(), group_by: None, sort: SortBy::Sum, slowest: 3 }
    }
}

impl Trace {
    /// Sums up the spans by name.
    pub fn account(&self, options: &AccountOptions) -> Result<Account> {
        if let Some(field) = options.group_by.as_ref().filter(|field| *field != "thread") {
            self.select(&Selection::new().filter(format!("`{}`", field.replace('.', "`.`"))))?;
        }
        let (builders, tally, outcome) = self.spans(&options.spans, true, || Ledger::new(options))?;
        let rows = Ledger::rows(builders.iter().map(|builder| (&builder.state.watcher, &builder.state.scene)), options);
        Ok(Account { rows, unmatched: (tally.unended, tally.unbegun), outcome, is_compared: false })
    }
}

impl Ledger {
    pub fn new(options: &AccountOptions) -> Self {
        Self {
            options: options.clone(),
            sums: Vec::new(),
            places: HashMap::default(),
            by_track: HashMap::default(),
            fields: PerClass::default(),
        }
    }

    pub fn rows<'a>(ledgers: impl Iterator<Item = (&'a Self, &'a Scene)>, options: &AccountOptions) -> Vec<Row> {
        let mut rows = BTreeMap::new();
        for (ledger, scene) in ledgers {
            let plain =
                (0..ledger.sums.len() as u32).filter(|_| options.group_by.is_none()).map(|name| (name, None, name));
            let by_field = ledger.places.iter().map(|((name, group), place)| (*name, Some(group.clone()), *place));
            let by_track =
                ledger.by_track.iter().map(|((name, track), place)| (*name, Some(scene.tracks.label(*track)), *place));
            for (name, group, place) in plain.chain(by_field).chain(by_track) {
                let Some(sums) = ledger.sums.get(place as usize).filter(|sums| sums.count > 0) else { continue };
                let name = scene.names.text(name);
                let row = rows.entry((name, group.clone())).or_insert_with(|| Row {
                    name: name.into(),
                    group,
                    min: u64::MAX,
                    ..Row::default()
                });
                (row.count, row.sum, row.self_time) =
                    (row.count + sums.count, row.sum.saturating_add(sums.sum), row.self_time.saturating_add(sums.own));
                (row.min, row.max) = (row.min.min(sums.min), row.max.max(sums.max));
                row.durations.merge(&sums.durations);
                row.slowest.extend(
                    sums.slowest.iter().map(|&(duration, start, track)| (duration.0, start, scene.tracks.label(track))),
                );
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        for row in &mut rows {
            [row.median, row.p90, row.p99] =
                row.durations.percentiles([50, 90, 99]).map(|duration| duration.clamp(row.min, row.max));
            row.slowest.sort_by(|a, b| (b.0, a.1, &a.2).cmp(&(a.0, b.1, &b.2)));
            row.slowest.truncate(options.slowest);
        }
        rows.sort_by_key(|row| Reverse((options.sort as usize).checked_sub(1).map(|column| row.numbers()[column].1)));
        rows
    }

    #[inline(never)]
    fn place(&mut self, track: TrackId, name: NameId, event: Event<'_>) -> u32 {
        let (next, field) =
            ((self.places.len() + self.by_track.len()) as u32, self.options.group_by.as_deref().unwrap_or_default());
        let key = match field {
            "thread" => return *self.by_track.entry((name, track)).or_insert(next),
            "stream" => Some(event.stream().into()),
            "host" => event.host().map(Into::into),
            "pid" => event.pid().map(|pid| pid.to_string()),
            "tid" => event.tid().map(|tid| tid.to_string()),
            "cpu" => event.cpu().map(|cpu| cpu.to_string()),
            _ => None,
        };
        let locator = self.fields.get(event, |class| class.layout.field(&field.split('.').collect::<Vec<_>>()));
        let group = key.or_else(|| locator.as_ref().map(|locator| locator.value(event).to_string()));
        *self.places.entry((name, group.unwrap_or_else(|| "(none)".into()))).or_insert(next)
    }
}

impl Watcher for Ledger {
    #[inline(always)]
    fn open(&mut self, _: &Scene, track: TrackId, frame: &Frame, event: Event<'_>) -> u32 {
        if self.options.group_by.is_none() { frame.name } else { self.place(track, frame.name, event) }
    }

    #[inline(always)]
    fn close(&mut self, _: &Scene, span: &Span, _: Option<Event<'_>>) {
        let (place, duration) = (span.frame.token as usize, span.duration);
        if self.sums.len() <= place {
            let (slowest, durations) = Default::default();
            self.sums.resize(
                place + 1,
                Sums { count: 0, sum: 0, own: 0, min: u64::MAX, max: 0, threshold: 0, slowest, durations },
            );
        }
        let sums = &mut self.sums[place];
        (sums.count, sums.sum, sums.own) =
            (sums.count + 1, sums.sum.saturating_add(duration), sums.own.saturating_add(span.own));
        (sums.min, sums.max) = (sums.min.min(duration), sums.max.max(duration));
        sums.durations.add(duration, 1);
        if duration >= sums.threshold {
            sums.consider((Reverse(duration), span.frame.start, span.track), self.options.slowest);
        }
    }
}

impl Sums {
    #[inline(never)]
    fn consider(&mut self, span: (Reverse<u64>, Nanos, TrackId), most: usize) {
        self.slowest.insert(self.slowest.partition_point(|known| *known < span), span);
        self.slowest.truncate(most);
        if self.slowest.len() == most {
            self.threshold = self.slowest.last().map_or(u64::MAX, |(duration, ..)| duration.0);
        }
    }
}

impl Row {
    /// In the order of [`SortBy`].
    fn numbers(&self) -> [(&'static str, u64); 8] {
        let Self { count, sum, self_time, min, median, p90, p99, max, .. } = *self;
        [
            ("count", count),
            ("sum", sum),
            ("self", self_time),
            ("min", min),
            ("median", median),
            ("p90", p90),
            ("p99", p99),
            ("max", max),
        ]
    }

    pub(crate) fn json(&self) -> Value {
        let mut row = json!({"name": self.name});
        self.group.iter().for_each(|group| row["group"] = group.as_str().into());
        self.numbers().into_iter().for_each(|(key, number)| row[key] = number.into());
        row["slowest"] = self
            .slowest
            .iter()
            .map(|(dur, start, thread)| json!({"dur": dur, "ts": text_table::json_time(*start), "thread": thread}))
            .collect();
        self.baseline.iter().for_each(|baseline| row["baseline"] = baseline.json());
        row
    }
}

impl Account {
    /// Puts another run's rows beside these. A name that only the other run has gets a row with no spans.
    pub fn compare(mut self, baseline: Self) -> Self {
        let mut others: BTreeMap<_, _> =
            baseline.rows.into_iter().map(|row| ((row.name.clone(), row.group.clone()), row)).collect();
        self.rows
            .iter_mut()
            .for_each(|row| row.baseline = others.remove(&(row.name.clone(), row.group.clone())).map(Box::new));
        self.rows.extend(others.into_iter().map(|((name, group), row)| Row {
            name,
            group,
            baseline: Some(Box::new(row)),
            ..Row::default()
        }));
        self.outcome.gaps += baseline.outcome.gaps;
        Self { is_compared: true, ..self }
    }

    /// The list that `account --format json` prints.
    pub fn to_json(&self) -> String {
        text_table::json_text(&self.rows.iter().map(Row::json).collect())
    }

    /// The rows as CSV.
    pub fn to_csv(&self) -> String {
        let (is_grouped, empty) = (self.rows.iter().any(|row| row.group.is_some()), Row::default());
        let line = |name: String, group: String, own: [String; 8], other: [String; 8]| {
            let cells = [name]
                .into_iter()
                .chain(is_grouped.then_some(group))
                .chain(own)
                .chain(other.into_iter().filter(|_| self.is_compared));
            cells.collect::<Vec<_>>().join(",") + "\n"
        };
        let (titles, numbers) = (
            |prefix: &str| empty.numbers().map(|(key, _)| format!("{prefix}{key}")),
            |row: &Row| row.numbers().map(|(_, n)| n.to_string()),
        );
        let rows = self.rows.iter().map(|row| {
            line(
                cell(&row.name),
                cell(row.group.as_deref().unwrap_or_default()),
                numbers(row),
                numbers(row.baseline.as_deref().unwrap_or(&empty)),
            )
        });
        [line("name".into(), "group".into(), titles(""), titles("baseline_"))].into_iter().chain(rows).collect()
    }
}

impl Display for Account {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (time, empty) = (|nanos: u64| text_table::duration(nanos.into()), Row::default());
        let change = |now: u64, before: u64| {
            if before == 0 { "new".into() } else { format!("{:+.1}%", 100.0 * (now as f64 / before as f64 - 1.0)) }
        };
        let titles = if self.is_compared {
            "count,was,sum,was,change,median,was,change,name"
        } else {
            "count,sum,self,min,median,p90,p99,max,slowest at,name"
        };
        let rows = self.rows.iter().map(|row| {
            let name = row.group.as_ref().map_or_else(|| row.name.clone(), |group| format!("{} [{group}]", row.name));
            let old = row.baseline.as_deref().unwrap_or(&empty);
            let cells: Vec<_> = if self.is_compared {
                let pairs = [(row.sum, old.sum), (row.median, old.median)]
                    .into_iter()
                    .flat_map(|(now, was)| [time(now), time(was), change(now, was)]);
                [grouped(old.count)].into_iter().chain(pairs).collect()
            } else {
                row.numbers()[1..]
                    .iter()
                    .map(|(_, nanos)| time(*nanos))
                    .chain([row.slowest.first().map_or(String::new(), |slowest| seconds(slowest.1))])
                    .collect()
            };
            [vec![grouped(row.count)], cells, vec![name]].concat()
        });
        text_table::write(
            f,
            "",
            &[titles.split(',').map(Into::into).collect()].into_iter().chain(rows).collect::<Vec<_>>(),
        )
    }
}
