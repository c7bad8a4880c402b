//! An ovni trace's threads and CPUs, with the rows, types and values that ovniemu gives them.
//!
//! Times count from the trace's first event, also where a time range is selected.

use std::collections::BTreeSet;
use std::path::Path;

use tracemill_core::{Nanos, Note, Result, SourceId, TimeRange};

use super::breakdown::Breakdown;
use super::files::{EventType, Files};
use super::sheet::Sheet;
use crate::analysis::ovni::channels::{
    AFFINITY, Channel, FIRST_COUNTER, FIRST_MARK, PROCESS_ID, RESTING, RUNNING_THREADS, is_shown_by_cpu, title,
};
use crate::analysis::ovni::models::MODELS;
use crate::analysis::ovni::{Change, Machine, State, Topology, Watcher, replay};
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

struct Writer<'a> {
    topology: &'a Topology,
    range: TimeRange,
    /// The times of the first event and of the last so far.
    times: Option<TimeRange>,
    /// By stream.
    rows_of_threads: Vec<usize>,
    threads: Sheet,
    cpus: Sheet,
    /// By CPU, the thread whose channels it has.
    shown_threads: Vec<Option<usize>>,
    breakdowns: Vec<Breakdown>,
    /// Of the models that the trace requires. A CPU on which nothing runs any more is resting.
    progress: Vec<Channel>,
}

pub fn write(trace: &Trace, topology: &Topology, folder: &Path, with_breakdown: bool) -> Result<Outcome> {
    let mut rows_of_threads = vec![0; trace.opened.streams.len()];
    let mut names = Vec::new();
    for process in topology.looms.iter().flat_map(|loom| &loom.processes) {
        for &(tid, stream) in &process.threads {
            rows_of_threads[stream.index()] = names.len();
            names.push(format!("TH {}.{tid}", process.application.unwrap_or(0)));
        }
    }
    let required = || MODELS.iter().zip(topology.required).filter_map(|(model, is_on)| is_on.then_some(model));
    let ranges = (0..trace.opened.sources.len() as u32).map(|source| trace.criteria.range(SourceId(source)));
    let breakdowns = required().filter(|_| with_breakdown).filter_map(|model| Breakdown::new(model, topology, folder));
    let mut writer = Writer {
        topology,
        range: ranges.reduce(TimeRange::union).unwrap_or(TimeRange::ALL),
        times: None,
        rows_of_threads,
        threads: Sheet::new(Files::new(folder, "thread", names)),
        cpus: Sheet::new(Files::new(folder, "cpu", cpu_names(topology))),
        shown_threads: vec![None; topology.cpus.len()],
        breakdowns: breakdowns.collect(),
        progress: required().filter_map(|model| model.progress).collect(),
    };
    writer.cpus.keeps_changes = !writer.breakdowns.is_empty();
    let (machine, mut outcome) = replay(trace, topology, &mut writer)?;

    let mut warnings = trace.criteria.notes.clone();
    let mut warn = |reason: &str, advice: &str| warnings.push(Note::warning("".as_ref(), reason).advise(advice));
    if with_breakdown && writer.breakdowns.is_empty() {
        warn("the trace has no breakdown", "Only nOS-V, Nanos6 and OpenMP have one, on declared CPUs.");
    } else if with_breakdown && topology.lacks_breakdown {
        warn("nOS-V has recorded too little for a true breakdown", "Record with `ovni.level` at 3 or more.");
    }
    if writer.times.is_some_and(|times| !times.overlaps(writer.range)) {
        warn("the time range is outside the trace", "`tracemill info` tells its times.");
    }
    warnings.iter().try_for_each(|note| outcome.record(note, trace.options()))?;
    writer.finish(&machine).map(|()| outcome)
}

impl Watcher for Writer<'_> {
    #[inline(always)]
    fn advance(&mut self, time: Nanos) {
        let times = self.times.get_or_insert(TimeRange { begin: time, end: time });
        times.end = time;
        let origin = times.begin;
        if self.range.contains(time) != self.threads.is_open() || time > self.range.end {
            self.cross_range(origin, time);
        }
        let since = (time - origin) as u64;
        self.threads.advance(since);
        self.cpus.advance(since);
        for breakdown in &mut self.breakdowns {
            breakdown.sheet.advance(since);
        }
    }

    #[inline(always)]
    fn follow(&mut self, machine: &Machine) {
        for &change in &machine.changes {
            match change {
                Change::Value { thread, channel } => self.follow_value(machine, thread, channel),
                Change::Moved { thread, from } => self.follow_move(machine, thread, from),
            }
        }
        for breakdown in &mut self.breakdowns {
            breakdown.follow(&self.cpus);
        }
        self.cpus.changes.clear();
    }

    fn flush(&mut self) -> Result<()> {
        self.sheets().try_for_each(Sheet::flush)
    }
}

impl Writer<'_> {
    fn sheets(&mut self) -> impl Iterator<Item = &mut Sheet> {
        let breakdowns = self.breakdowns.iter_mut().map(|breakdown| &mut breakdown.sheet);
        [&mut self.threads, &mut self.cpus].into_iter().chain(breakdowns)
    }

    /// What holds at the range's beginning is written there, also if no event is within it.
    #[inline(never)]
    fn cross_range(&mut self, origin: Nanos, time: Nanos) {
        let range = self.range;
        for sheet in self.sheets() {
            if range.end >= origin {
                sheet.open((range.begin.max(origin) - origin) as u64);
            }
            if time > range.end {
                sheet.close();
            }
        }
    }

    #[inline(always)]
    fn follow_value(&mut self, machine: &Machine, place: usize, channel: Channel) {
        let thread = &machine.threads[place];
        let row = self.rows_of_threads[thread.stream.index()];
        // Each reading of a counter counts, also if it is the same as the last.
        let always = channel >= FIRST_COUNTER;
        self.threads.set(row, channel, thread.shown_value(channel), always);
        if let Some(cpu) = thread.cpu
            && thread.state == State::Running
            && machine.runners(cpu).len() == 1
            && is_shown_by_cpu(channel)
        {
            self.cpus.set(cpu, channel, thread.value(channel), always);
        }
    }

    #[inline(never)]
    fn follow_move(&mut self, machine: &Machine, place: usize, from: Option<usize>) {
        let thread = &machine.threads[place];
        let row = self.rows_of_threads[thread.stream.index()];
        for channel in thread.channels() {
            self.threads.set(row, channel, thread.shown_value(channel), false);
        }
        for cpu in from.into_iter().chain(thread.cpu.filter(|&cpu| Some(cpu) != from)) {
            self.show_cpu(machine, cpu);
        }
    }

    fn show_cpu(&mut self, machine: &Machine, cpu: usize) {
        let runner = machine.sole_runner(cpu);
        let runners = machine.runners(cpu);
        self.cpus.set(cpu, RUNNING_THREADS, runners.len() as i64, false);
        let sole = runner.map(|_| runners[0]);
        if std::mem::replace(&mut self.shown_threads[cpu], sole) == sole {
            return;
        }
        let value = |channel: Channel, last_value: i64| match (channel, runner) {
            (RUNNING_THREADS, _) => last_value,
            (PROCESS_ID, Some(thread)) => thread.pid as i64,
            (_, Some(thread)) if is_shown_by_cpu(channel) => thread.value(channel),
            (_, None) if self.progress.contains(&channel) && last_value != 0 => RESTING,
            _ => 0,
        };
        let last = runner.and_then(|thread| thread.channels().last());
        for channel in PROCESS_ID..=last.unwrap_or(0).max(self.cpus.last_channel(cpu)) {
            self.cpus.set(cpu, channel, value(channel, self.cpus.value(cpu, channel)), false);
        }
    }

    fn finish(self, machine: &Machine) -> Result<()> {
        let duration = self.times.map_or(0, |times| (times.end.min(self.range.end) - times.begin).max(0) as u64);
        for breakdown in self.breakdowns {
            breakdown.finish(machine, duration)?;
        }
        for sheet in [self.threads, self.cpus] {
            let types = event_types(&sheet.used_channels(), machine, self.topology);
            sheet.finish(duration, &types)?;
        }
        Ok(())
    }
}

fn cpu_names(topology: &Topology) -> Vec<String> {
    let names = topology.declared_cpus().iter().map(|cpu| match cpu.number {
        Some(number) => format!(" CPU {}.{number}", cpu.loom),
        None => format!("vCPU {}.*", cpu.loom),
    });
    names.collect()
}

fn event_types(channels: &BTreeSet<Channel>, machine: &Machine, topology: &Topology) -> Vec<EventType> {
    let event_type = |&channel: &Channel| {
        let known = machine.labels.of_channel(channel).map(|(value, text)| (value, text.to_owned()));
        let (title, labels) = match channel {
            FIRST_COUNTER.. => (topology.counters[usize::from(channel - FIRST_COUNTER)].clone(), Vec::new()),
            FIRST_MARK.. => match topology.marks.types.get(&i64::from(channel - FIRST_MARK)) {
                Some(mark) => (mark.title.clone(), mark.labels.clone().into_iter().collect()),
                None => (format!("Marks of type {}", channel - FIRST_MARK), Vec::new()),
            },
            AFFINITY => (title(channel).unwrap_or_default().into(), (1..).zip(cpu_names(topology)).collect()),
            _ => (title(channel).unwrap_or_default().into(), known.collect()),
        };
        EventType { number: channel.into(), title, labels }
    };
    channels.iter().map(event_type).collect()
}
