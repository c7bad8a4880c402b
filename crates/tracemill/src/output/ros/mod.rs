//! ROS 2's callbacks and topics.

mod figures;
mod rows;

use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};
use tracemill_core::text::{grouped, seconds};
use tracemill_core::{Note, Result};

use self::figures::Figures;
#[cfg(feature = "arrow")]
pub use self::rows::FlatTopicRow;
pub use self::rows::{CallbackRow, Spread, TopicRow};
use super::record::Record;
use super::text_table::{self, duration, json_text};
use crate::analysis::kind::SpanKind;
use crate::analysis::ros::Ros;
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// How long ROS 2's callbacks take, and how long messages take to reach them. It displays as `tracemill ros` prints it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RosSummary {
    /// The busiest first.
    pub callbacks: Vec<CallbackRow>,
    /// By name.
    pub topics: Vec<TopicRow>,
    /// The loss and damage.
    pub outcome: Outcome,
}

impl Trace {
    /// Sums up the selected callbacks of ROS 2, and the messages that they got. A trace with none is an error.
    pub fn ros(&self) -> Result<RosSummary> {
        let study = Study::new(self, &SpanOptions::new().kind(SpanKind::Callback))?;
        let (analysed, mut verdict) =
            study.run_with((Ros::required(study.setup())?, study.spans()), Figures::default())?;
        let callbacks = analysed.results.callback_rows(&analysed.scene);
        let topics = analysed.results.topic_rows(&analysed.scene);

        let mut warnings = Vec::new();
        let mut warn = |reason: &str, advice: &str| warnings.push(Note::warning("".as_ref(), reason).advise(advice));
        if callbacks.is_empty() {
            warn("no callback is selected", "--event and --where pick those whose `ros2:callback_start` matches.");
        }
        if callbacks.iter().any(|row| row.topic.is_none() && row.service.is_none() && row.period.is_none()) {
            warn("some callbacks have no topic, service or timer", "Start tracing before the nodes start.");
        }
        if !topics.is_empty() && topics.iter().all(|row| row.count == 0) {
            let advice = "Record all of `ros2:*` in the publishing processes too, with the contexts `vpid` and `vtid`.";
            warn("no message can be followed from its publication", advice);
        }
        if analysed.results.has_stamped_times {
            let advice = "They are off by as much as the trace's clock is from the publisher's wall clock.";
            warn("publications record no timestamp, so latencies are from the time that each message carries", advice);
        }
        study.warn(&mut verdict.outcome, warnings, &analysed.scene)?;
        Ok(RosSummary { callbacks, topics, outcome: verdict.outcome })
    }
}

impl RosSummary {
    /// The object that `ros --format json` prints.
    pub fn to_json(&self) -> String {
        let topic = |row: &TopicRow| {
            let mut object = row.flat().json();
            object["publishers"] = json!(row.publishers);
            object["subscribers"] = json!(row.subscribers);
            object
        };
        json_text(&json!({
            "callbacks": self.callbacks.iter().map(Record::json).collect::<Value>(),
            "topics": self.topics.iter().map(topic).collect::<Value>(),
        }))
    }
}

impl Display for RosSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let callbacks = self.callbacks.iter().map(|row| {
            let cells = [grouped(row.count), time(row.sum)].into_iter().chain(spread_cells(Some(row.durations)));
            cells.chain([format!("{}: {}", title(row), row.name)]).collect()
        });
        write_table(f, "Callbacks", "count,sum,median,p99,max,slowest at,callback", callbacks)?;

        let timers = self.callbacks.iter().filter(|row| row.jitter.is_some());
        let timers = timers.map(|row| spread_cells(row.jitter).into_iter().chain([title(row)]).collect());
        write_table(f, "\nTimers, by how far from its period a start is", "median,p99,max,worst at,timer", timers)?;

        let topics = self.topics.iter().map(|row| {
            let nodes = |words: &str, nodes: &[String]| match nodes {
                [] => String::new(),
                _ => format!(" {words} {}", nodes.join(", ")),
            };
            let name = row.topic.clone() + &nodes("from", &row.publishers) + &nodes("to", &row.subscribers);
            let counts = [grouped(row.count), grouped(row.unmatched)];
            counts.into_iter().chain(spread_cells(row.latency)).chain([name]).collect()
        });
        let titles = "count,unmatched,median,p99,max,slowest at,topic";
        write_table(f, "\nTopics, from publication to the callback's start", titles, topics)
    }
}

/// A table with no rows is left out.
fn write_table(
    f: &mut Formatter<'_>,
    heading: &str,
    titles: &str,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let rows: Vec<_> = std::iter::once(titles.split(',').map(String::from).collect()).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    writeln!(f, "{heading}")?;
    text_table::write(f, "", &rows)
}

fn title(row: &CallbackRow) -> String {
    let trigger = match (&row.topic, &row.service, row.period) {
        (Some(topic), ..) => format!(" on {topic}"),
        (_, Some(service), _) => format!(" serving {service}"),
        (.., Some(period)) => format!(" every {}", time(period)),
        _ => String::new(),
    };
    let process = || row.pid.map_or("unknown node".into(), |pid| format!("process {pid}"));
    row.node.clone().unwrap_or_else(process) + &trigger
}

fn spread_cells(spread: Option<Spread>) -> [String; 4] {
    spread.map_or_else(Default::default, |spread| {
        [time(spread.median), time(spread.p99), time(spread.max), seconds(spread.max_ts)]
    })
}

fn time(nanos: u64) -> String {
    duration(nanos.into())
}
