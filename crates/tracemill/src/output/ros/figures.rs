//! Adds up the runs of callbacks and the messages of topics.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use tracemill_core::text::grouped;
use tracemill_core::{Error, Event, Nanos, Note, Result, SourceId, StreamId};
use tracemill_symbols::short_name;

use super::rows::{CallbackRow, Spread, TopicRow};
use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Delivery, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::subjects::Callback;
use crate::analysis::system::{ProcessId, ThreadId};
use crate::output::account::Durations;
use crate::output::slab::NOTHING;

/// For callbacks and topics together.
const MAX_ROWS: usize = 100_000;

#[derive(Default)]
pub struct Figures {
    /// A span's token is its callback's place here.
    callbacks: Vec<CallbackFigures>,
    places: HashMap<Identity, u32>,
    topics: BTreeMap<NameId, TopicFigures>,
    gaps: HashMap<SourceId, u64>,
    /// Whether some time of publication is only the one that its message carries.
    pub has_stamped_times: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    process: ProcessId,
    symbol: NameId,
    callback: Callback,
}

struct CallbackFigures {
    identity: Identity,
    sum: u64,
    durations: Samples,
    jitter: Samples,
    /// When it last began, and how many gaps its source had had by then.
    last_start: Option<(Nanos, u64)>,
}

#[derive(Default)]
struct TopicFigures {
    publishers: BTreeSet<NameId>,
    subscribers: BTreeSet<NameId>,
    unmatched: u64,
    latencies: Samples,
}

#[derive(Default)]
struct Samples {
    count: u64,
    all: Durations,
    /// But for its percentiles.
    spread: Option<Spread>,
}

impl Figures {
    /// The busiest first.
    pub fn callback_rows(&self, scene: &Scene) -> Vec<CallbackRow> {
        let name = |id| scene.names().text(id).to_owned();
        let row = |figures: &CallbackFigures| {
            let Identity { process, symbol, callback } = figures.identity;
            Some(CallbackRow {
                node: callback.node.map(name),
                topic: callback.topic.map(name),
                service: callback.service.map(name),
                period: callback.period,
                name: short_name(scene.names().text(symbol)),
                symbol: name(symbol),
                host: scene.threads().host_name(process).map(String::from),
                pid: scene.threads().process(process).pid,
                count: figures.durations.count,
                sum: figures.sum,
                durations: figures.durations.spread()?,
                jitter: figures.jitter.spread(),
            })
        };
        let mut rows: Vec<_> = self.callbacks.iter().filter_map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.sum));
        rows
    }

    /// By name.
    pub fn topic_rows(&self, scene: &Scene) -> Vec<TopicRow> {
        let names = |ids: &BTreeSet<NameId>| {
            let names: BTreeSet<_> = ids.iter().map(|&id| scene.names().text(id).to_owned()).collect();
            names.into_iter().collect()
        };
        let row = |(&topic, figures): (&NameId, &TopicFigures)| TopicRow {
            topic: scene.names().text(topic).into(),
            publishers: names(&figures.publishers),
            subscribers: names(&figures.subscribers),
            count: figures.latencies.count,
            unmatched: figures.unmatched,
            latency: figures.latencies.spread(),
        };
        let mut rows: Vec<_> = self.topics.iter().map(row).collect();
        rows.sort_by(|a, b| a.topic.cmp(&b.topic));
        rows
    }
}

impl Results for Figures {
    fn open(&mut self, scene: &Scene, begun: &Begun, _: Seat<'_>, _: Option<u64>, _: Option<Event<'_>>) -> u32 {
        if scene.names().kind(begun.name) != SpanKind::Callback {
            return NOTHING;
        }
        let callback = scene.tables.subjects.callbacks.get(&begun.thread).copied().unwrap_or_default();
        let identity = Identity { process: scene.threads().get(begun.thread).process, symbol: begun.name, callback };
        let place = *self.places.entry(identity).or_insert_with(|| {
            let (durations, jitter) = Default::default();
            self.callbacks.push(CallbackFigures { identity, sum: 0, durations, jitter, last_start: None });
            self.callbacks.len() as u32 - 1
        });

        // Across a gap, the run before may be missing.
        let figures = &mut self.callbacks[place as usize];
        let gaps = self.gaps.get(&begun.source).copied().unwrap_or(0);
        let earlier = figures.last_start.replace((begun.start, gaps)).filter(|&(_, then)| then == gaps);
        if let Some(((earlier, _), period)) = earlier.zip(callback.period)
            && begun.is_picked
            && scene.window(begun.source).contains(begun.start)
        {
            let jitter = (begun.start - earlier - Nanos::from(period)).unsigned_abs();
            figures.jitter.add(jitter as u64, begun.start, begun.thread, scene);
        }
        place
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, _: Option<Event<'_>>) {
        if let Some(figures) = self.callbacks.get_mut(span.begun.token as usize).filter(|_| span.counts()) {
            figures.sum = figures.sum.saturating_add(span.inside);
            figures.durations.add(span.duration, span.begun.start, span.begun.thread, scene);
        }
    }

    fn delivery(&mut self, scene: &Scene, message: &Delivery) {
        let figures = self.topics.entry(message.topic).or_default();
        figures.subscribers.extend(message.node);
        let Some(publication) = message.publication else {
            figures.unmatched += 1;
            return;
        };
        figures.publishers.extend(publication.node);
        figures.latencies.add(
            (message.time - publication.time).max(0) as u64,
            publication.time,
            message.subscriber,
            scene,
        );
        self.has_stamped_times |= publication.thread.is_none();
    }

    fn gap(&mut self, scene: &Scene, stream: StreamId, _: &Note, _: Nanos) {
        *self.gaps.entry(scene.system.setup.opened.stream(stream).source).or_default() += 1;
    }

    fn flush(&mut self) -> Result<()> {
        if self.callbacks.len() + self.topics.len() <= MAX_ROWS {
            return Ok(());
        }
        Err(Error::new(format_args!("there are more than {} callbacks and topics", grouped(MAX_ROWS as u64)))
            .advise("Use `account --group-by node`, or query the `spans` table."))
    }
}

impl Samples {
    fn add(&mut self, duration: u64, start: Nanos, thread: ThreadId, scene: &Scene) {
        self.count += 1;
        self.all.add(duration, 1);
        let min = self.spread.map_or(duration, |spread| spread.min.min(duration));
        let longest = self.spread.filter(|spread| spread.max >= duration);
        let own =
            Spread { max: duration, max_ts: start, max_tid: scene.threads().get(thread).tid, ..Spread::default() };
        self.spread = Some(Spread { min, ..longest.unwrap_or(own) });
    }

    fn spread(&self) -> Option<Spread> {
        let spread = self.spread?;
        let [median, p99] = self.all.percentiles([50, 99]).map(|duration| duration.clamp(spread.min, spread.max));
        Some(Spread { median, p99, ..spread })
    }
}
