//! The figures of one callback, and of one topic.

use tracemill_core::Nanos;

use crate::output::record::{Cell, Record, number, text};

/// The runs of one ROS 2 callback. Times are in nanoseconds, and percentiles are within 1%.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CallbackRow {
    /// The node's name, with its namespace.
    pub node: Option<String>,
    /// The topic of a subscription's callback.
    pub topic: Option<String>,
    /// The name of a service.
    pub service: Option<String>,
    /// The period of a timer.
    pub period: Option<u64>,
    /// Its symbol, without template arguments and parameters.
    pub name: String,
    /// Its whole symbol, which is the name of its spans.
    pub symbol: String,
    /// The host's name.
    pub host: Option<String>,
    /// Its process.
    pub pid: Option<u64>,
    /// How often it ran.
    pub count: u64,
    /// Its time within the selected range.
    pub sum: u64,
    /// How long a run takes.
    pub durations: Spread,
    /// Of a timer: how far the time from one start to the next is from the period.
    pub jitter: Option<Spread>,
}

/// The messages of one topic that callbacks got.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TopicRow {
    /// The topic's name.
    pub topic: String,
    /// The nodes that published them.
    pub publishers: Vec<String>,
    /// The nodes that got them.
    pub subscribers: Vec<String>,
    /// How many have a latency. A message counts once for each callback that gets it.
    pub count: u64,
    /// How many have none, since the trace lacks their publication.
    pub unmatched: u64,
    /// The time from a publication to the start of the callback.
    pub latency: Option<Spread>,
}

/// How some durations are spread.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Spread {
    /// The shortest.
    pub min: u64,
    /// The median.
    pub median: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub max: u64,
    /// When the longest began.
    pub max_ts: Nanos,
    /// The thread of the longest one's callback.
    pub max_tid: Option<u64>,
}

/// A topic's row with its lists of nodes as texts.
#[derive(Default)]
pub struct FlatTopicRow {
    row: TopicRow,
    publishers: String,
    subscribers: String,
}

impl TopicRow {
    pub(crate) fn flat(&self) -> FlatTopicRow {
        FlatTopicRow {
            row: self.clone(),
            publishers: self.publishers.join(" "),
            subscribers: self.subscribers.join(" "),
        }
    }
}

impl Record for CallbackRow {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let mut cells = vec![
            ("node", text(&self.node)),
            ("topic", text(&self.topic)),
            ("service", text(&self.service)),
            ("period", Cell::Number(self.period)),
            ("name", Cell::Text(Some(&self.name))),
            ("symbol", Cell::Text(Some(&self.symbol))),
            ("host", text(&self.host)),
            ("pid", Cell::Number(self.pid)),
            ("count", number(self.count)),
            ("sum", number(self.sum)),
        ];
        cells.extend(spread_cells(Some(self.durations)));
        cells.extend([
            ("jitter_median", Cell::Number(self.jitter.map(|jitter| jitter.median))),
            ("jitter_p99", Cell::Number(self.jitter.map(|jitter| jitter.p99))),
            ("jitter_max", Cell::Number(self.jitter.map(|jitter| jitter.max))),
            ("jitter_max_ts", Cell::Time(self.jitter.map(|jitter| jitter.max_ts))),
        ]);
        cells
    }
}

impl Record for FlatTopicRow {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        let mut cells = vec![
            ("topic", Cell::Text(Some(&self.row.topic))),
            ("publishers", Cell::Text(Some(&self.publishers))),
            ("subscribers", Cell::Text(Some(&self.subscribers))),
            ("count", number(self.row.count)),
            ("unmatched", number(self.row.unmatched)),
        ];
        cells.extend(spread_cells(self.row.latency));
        cells
    }
}

fn spread_cells<'a>(spread: Option<Spread>) -> [(&'static str, Cell<'a>); 6] {
    [
        ("min", Cell::Number(spread.map(|spread| spread.min))),
        ("median", Cell::Number(spread.map(|spread| spread.median))),
        ("p99", Cell::Number(spread.map(|spread| spread.p99))),
        ("max", Cell::Number(spread.map(|spread| spread.max))),
        ("max_ts", Cell::Time(spread.map(|spread| spread.max_ts))),
        ("max_tid", Cell::Number(spread.and_then(|spread| spread.max_tid))),
    ]
}
