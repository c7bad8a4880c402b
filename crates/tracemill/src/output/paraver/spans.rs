//! Any trace's spans and thread states. A row is a thread or a CPU, each of its tracks is a type of event, and the
//! value is the innermost span's name.
//!
//! The rows must be counted before the first event, and a span is known only when it ends, so all are sorted first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tracemill_core::{Error, Event, Nanos, Result, Sorter};

use super::files::{EventType, Files};
use crate::analysis::dense::grown;
use crate::analysis::names::NameId;
use crate::analysis::results::{Closed, Results};
use crate::analysis::run::{Analysed, Study};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, ThreadState};
use crate::analysis::states::{Recorded, States};
use crate::analysis::system::{ProcessId, ThreadId};
use crate::analysis::tracks::{Track, TrackId};
use crate::engine::outcome::Outcome;
use crate::output::index::items::is_shown;

/// The types of event. Each further title of a track gets the next.
const STATE: u32 = 1000;
const SPAN: u32 = 1001;
const STATES: [ThreadState; 3] = [ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked];
const SORTING_BYTES: usize = 48 << 20;
/// The key of the first event's time, which leaves room for a clock that steps back.
const FIRST_KEY: Nanos = 1 << 62;

struct Gatherer {
    sorter: Sorter,
    first_time: Option<Nanos>,
    /// The least and the greatest key.
    keys: (u64, u64),
    count: u64,
    series: BTreeMap<Series, Gathered>,
}

/// What has one value at a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    States(usize),
    Spans(TrackId),
}

struct Gathered {
    place: u64,
    values: BTreeSet<u64>,
}

/// A row's owner. They sort as the rows do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Thread { process: ProcessId, tid: Option<u64>, thread: usize },
    Across(TrackId),
    Cpu { host: ProcessId, number: u64 },
}

/// Where a series is written, and what is open in it, by the order of the beginnings.
#[derive(Clone, Default)]
struct Target {
    is_of_cpu: bool,
    row: usize,
    number: u32,
    open: BTreeMap<(u64, u64), u64>,
}

/// A beginning or an end: its key, the key of the beginning, the order among those, the series, and the value or 0.
type Edge = [u64; 5];

pub fn write(study: &Study, folder: &Path) -> Result<Outcome> {
    let recorded = Recorded::new(study.setup());
    let states = recorded.has_switches.then(|| States::picked_ahead(study, |states| states)).transpose()?;
    let sorter = Sorter::new(SORTING_BYTES);
    let gatherer = Gatherer { sorter, first_time: None, keys: (u64::MAX, 0), count: 0, series: BTreeMap::new() };
    let (Analysed { results, scene }, mut verdict) = study.run_with((states, study.spans()), gatherer)?;
    if results.count == 0 {
        study.explain_emptiness(&mut verdict)?;
    }
    study.warn(&mut verdict.outcome, recorded.warnings_on_states(), &scene)?;
    results.write(study, &scene, folder).map(|()| verdict.outcome)
}

impl Results for Gatherer {
    fn close(&mut self, scene: &Scene, span: &Closed<'_>, _: Option<Event<'_>>) {
        if span.counts() {
            let window = scene.window(span.begun.source);
            let times = [span.begun.start.max(window.begin), span.end().min(window.end)];
            self.add(Series::Spans(span.seat.track), times, span.begun.id, u64::from(span.begun.name.0) + 1);
        }
    }

    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        if let Schedule::Ended(stint) = what
            && is_shown(stint, scene)
            && let Some(state) = STATES.iter().position(|&state| state == stint.state)
        {
            let window = scene.window(stint.source);
            let times = [stint.start.max(window.begin), stint.end.min(window.end)];
            self.add(Series::States(stint.thread.index()), times, self.count, state as u64 + 1);
        }
    }

    fn after_event(&mut self, _: &mut Scene, _: ThreadId, event: Event<'_>) {
        if self.first_time.is_none() {
            self.keys.0 = self.key(event.time());
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.sorter.release(Some(0)).map_err(no_room)
    }
}

impl Gatherer {
    fn key(&mut self, time: Nanos) -> u64 {
        (time - *self.first_time.get_or_insert(time) + FIRST_KEY).clamp(0, u64::MAX.into()) as u64
    }

    fn add(&mut self, series: Series, times: [Nanos; 2], order: u64, value: u64) {
        let [begin, end] = times.map(|time| self.key(time));
        if begin >= end {
            return;
        }
        self.keys = (self.keys.0.min(begin), self.keys.1.max(end));
        self.count += 1;
        let place = self.series.len() as u64;
        let gathered = self.series.entry(series).or_insert_with(|| Gathered { place, values: BTreeSet::new() });
        gathered.values.insert(value);
        for edge in [[begin, begin, order, gathered.place, value], [end, begin, order, gathered.place, 0]] {
            self.sorter.push((edge[0], 0), bytemuck::bytes_of::<Edge>(&edge));
        }
    }

    fn write(mut self, study: &Study, scene: &Scene, folder: &Path) -> Result<()> {
        let mut targets = Vec::new();
        let mut parts = [("thread", false), ("cpu", true)].map(|(stem, is_of_cpu)| {
            let (rows, types) = self.lay_out(scene, is_of_cpu, &mut targets);
            (!rows.is_empty() || !is_of_cpu).then(|| (Files::new(folder, stem, rows), types))
        });
        self.sorter.release(None).map_err(no_room)?;

        // A series's value at a time is written once all its edges at that time are in.
        let mut changed = BTreeSet::<usize>::new();
        let mut time = self.keys.0;
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            let has_edge = self.sorter.pop(&mut bytes).map_err(no_room)?;
            let edge = has_edge.then(|| bytemuck::pod_read_unaligned::<Edge>(&bytes));
            if edge.is_none_or(|[key, ..]| key != time) {
                study.trace().options().check_cancelled()?;
                while let Some(Target { is_of_cpu, row, number, open }) = changed.pop_first().map(|own| &targets[own]) {
                    let Some((files, _)) = &mut parts[usize::from(*is_of_cpu)] else { continue };
                    files.advance(time - self.keys.0);
                    files.put(*row, *number, open.last_key_value().map_or(0, |(_, &value)| value as i64));
                    files.flush()?;
                }
            }
            let Some([key, begin, order, place, value]) = edge else { break };
            time = key;
            changed.insert(place as usize);
            let open = &mut targets[place as usize].open;
            if value == 0 {
                open.remove(&(begin, order))
            } else {
                open.insert((begin, order), value)
            };
        }
        let duration = self.keys.1.saturating_sub(self.keys.0);
        parts.into_iter().flatten().try_for_each(|(files, types)| files.finish(duration, &types))
    }

    /// The names of the rows and the types of one trace. It fills in the targets of its series.
    fn lay_out(&self, scene: &Scene, is_of_cpu: bool, targets: &mut Vec<Target>) -> (Vec<String>, Vec<EventType>) {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for (&series, gathered) in &self.series {
            by_owner.entry(Owner::of(series, scene)).or_default().push((series, gathered));
        }
        by_owner.retain(|owner, _| matches!(owner, Owner::Cpu { .. }) == is_of_cpu);

        let mut numbers = BTreeMap::from([("Thread state".to_owned(), STATE), ("Span".to_owned(), SPAN)]);
        let mut types = BTreeMap::<u32, (String, BTreeMap<i64, String>)>::new();
        for (row, (series, gathered)) in
            (0..).zip(by_owner.values()).flat_map(|(row, own)| own.iter().map(move |own| (row, own)))
        {
            let title = series.title(scene);
            let next = STATE + numbers.len() as u32;
            let number = *numbers.entry(title.clone()).or_insert(next);
            let (_, labels) = types.entry(number).or_insert((title, BTreeMap::new()));
            labels.extend(gathered.values.iter().map(|&value| (value as i64, series.label(value, scene).into())));
            *grown(targets, gathered.place as usize) = Target { is_of_cpu, row, number, open: BTreeMap::new() };
        }
        let event_type = |(number, (title, labels)): (u32, (String, BTreeMap<_, _>))| EventType {
            number,
            title,
            labels: labels.into_iter().collect(),
        };
        (by_owner.keys().map(|owner| owner.name(scene)).collect(), types.into_iter().map(event_type).collect())
    }
}

impl Series {
    fn title(self, scene: &Scene) -> String {
        let Self::Spans(track) = self else { return "Thread state".into() };
        match scene.track(track) {
            Track::Aside { title, number: Some(number), .. } => format!("{} {number}", scene.names().text(title)),
            Track::Aside { title, .. } | Track::Cpu { title, .. } => scene.names().text(title).into(),
            Track::Thread(_) | Track::Across { .. } => "Span".into(),
        }
    }

    fn label(self, value: u64, scene: &Scene) -> &str {
        match self {
            Self::States(_) => STATES[value as usize - 1].as_str(),
            Self::Spans(_) => scene.names().text(NameId(value as u32 - 1)),
        }
    }
}

impl Owner {
    fn of(series: Series, scene: &Scene) -> Self {
        let of_thread = |thread: ThreadId| {
            let own = scene.threads().get(thread);
            Self::Thread { process: own.process, tid: own.tid, thread: thread.index() }
        };
        match series {
            Series::States(thread) => of_thread(ThreadId::from_index(thread as u32)),
            Series::Spans(track) => match scene.track(track) {
                Track::Thread(thread) | Track::Aside { thread, .. } => of_thread(thread),
                Track::Cpu { host, .. } => Self::Cpu { host, number: scene.cpu_of(track).unwrap_or(0) },
                Track::Across { .. } => Self::Across(track),
            },
        }
    }

    fn name(&self, scene: &Scene) -> String {
        let (name, process) = match *self {
            Self::Thread { process, thread, .. } => (scene.thread_name(ThreadId::from_index(thread as u32)), process),
            Self::Across(track) => (scene.track_name(track), scene.process_of(track)),
            Self::Cpu { host, number } => (format!("CPU {number}"), host),
        };
        scene.within(name, process)
    }
}

fn no_room(error: std::io::Error) -> Error {
    Error::file(&std::env::temp_dir(), error).advise("Set TMPDIR to a folder with room for sorting the spans.")
}
