//! Runs the machine alone over traces in ovni's own format, for a job that needs no spans.

use tracemill_core::{Event, Nanos, PerClass, Result, SourceId, StreamId};

use super::breach::{Breach, Breaches};
use super::machine::Machine;
use super::operation::Operation;
use super::topology::Topology;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Events, Job, Needs, Passage};
use crate::engine::trace::Trace;

/// Who is told what the machine does.
pub trait Watcher {
    /// It comes before each event. Times never fall.
    fn advance(&mut self, _time: Nanos) {}

    /// The machine has [`changes`](Machine::changes).
    fn follow(&mut self, _machine: &Machine) {}

    /// Every few thousand events.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Nobody;

impl Watcher for Nobody {}

struct Replay<'a, W> {
    topology: &'a Topology,
    watcher: &'a mut W,
    machine: Machine,
    operations: PerClass<Operation>,
    /// By stream.
    streams: Vec<Stream>,
    breaches: Breaches,
    time: Nanos,
}

#[derive(Clone, Copy)]
enum Stream {
    /// It is of another format.
    Foreign,
    Unseen,
    Of(usize),
    /// Events are missing before its next.
    InGap(usize),
}

/// Refuses the first breach of a model, if reading is strict.
pub fn check(trace: &Trace) -> Result<()> {
    let opened = &trace.opened;
    if trace.options().strict && opened.streams.iter().any(|stream| Topology::is_native(opened, stream.source)) {
        replay(&trace.with_options(trace.options().quiet().strict(true)), &Topology::new(opened), &mut Nobody)?;
    }
    Ok(())
}

/// It reads all events, whatever is selected.
pub fn replay(trace: &Trace, topology: &Topology, watcher: &mut impl Watcher) -> Result<(Machine, Outcome)> {
    let opened = &trace.opened;
    let options = trace.options();
    let first = |source| if Topology::is_native(opened, source) { Stream::Unseen } else { Stream::Foreign };
    let mut replay = Replay {
        topology,
        watcher,
        machine: Machine::default(),
        operations: PerClass::default(),
        streams: opened.streams.iter().map(|stream| first(stream.source)).collect(),
        breaches: Breaches::default(),
        time: Nanos::MIN,
    };
    let mut events = Events::new(Job::new(&trace.whole(), Needs::ORDERED));
    let is_refused = |breaches: &Breaches| options.strict && !(breaches.is_empty() && topology.breaches.is_empty());
    while let Some(run) = events.next_run()?.filter(|_| !is_refused(&replay.breaches)) {
        run.visit(
            #[inline(always)]
            |passage| match passage {
                Passage::Event(event) => replay.event(event),
                Passage::Note(stream, note) if note.is_gap() => replay.gap(stream),
                Passage::Note(..) => {}
                Passage::End(stream) => replay.end(stream),
            },
        );
        replay.watcher.flush()?;
    }
    let Replay { mut machine, mut breaches, streams, time, .. } = replay;
    for (stream, _) in opened.streams.iter().zip(streams).filter(|(_, own)| matches!(own, Stream::Unseen)) {
        let text = "the thread has no events, and so neither starts nor ends".into();
        breaches.add(Breach { stream: stream.id, time, text });
    }
    for source in 0..opened.sources.len() as u32 {
        machine.finish(SourceId(source), time);
        machine.breaches.drain(..).for_each(|breach| breaches.add(breach));
    }
    let mut outcome = events.outcome().clone();
    for note in topology.breaches.iter().chain(&breaches.notes(opened)) {
        outcome.record(note, options)?;
    }
    Ok((machine, outcome))
}

impl<W: Watcher> Replay<'_, W> {
    #[inline(always)]
    fn event(&mut self, event: Event<'_>) {
        self.time = self.time.max(event.time());
        self.watcher.advance(self.time);
        let thread = match self.streams[event.batch().stream_id.index()] {
            Stream::Of(thread) => thread,
            Stream::Foreign => return,
            Stream::Unseen | Stream::InGap(_) => self.take_up(event),
        };
        let operation = self.operations.get(event, |class| self.machine.plan(class));
        self.machine.apply(self.topology, thread, operation, event);
        self.watcher.follow(&self.machine);
        if let Some(breach) = self.machine.breaches.pop() {
            self.breaches.add(breach);
        }
    }

    #[cold]
    fn take_up(&mut self, event: Event<'_>) -> usize {
        let thread = self.machine.thread_of(self.topology, event);
        let stream = &mut self.streams[event.batch().stream_id.index()];
        if let Stream::InGap(thread) = std::mem::replace(stream, Stream::Of(thread)) {
            self.machine.forget(thread);
            self.watcher.follow(&self.machine);
        }
        thread
    }

    fn gap(&mut self, stream: StreamId) {
        let stream = &mut self.streams[stream.index()];
        if let Stream::Of(thread) = *stream {
            *stream = Stream::InGap(thread);
            self.machine.doubt(thread);
        }
    }

    fn end(&mut self, stream: StreamId) {
        if let Stream::Of(thread) | Stream::InGap(thread) = self.streams[stream.index()] {
            self.machine.silence(thread);
        }
    }
}
