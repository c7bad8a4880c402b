//! Selects events by what only the system model tells: their thread, and whether later ones depend on them.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::text::grouped;
use tracemill_core::{Event, EventClass, Nanos, Note, PerClass, Result, StreamId, TimeRange};

use super::meaning::{Action, Class, Fact};
use super::names::Names;
use super::producers;
use super::system::{MAX_THREADS, Setup, System, ThreadId};
use crate::engine::field::{OwnedThreadFacts, ThreadFacts};
use crate::engine::scan::gate::{Gate, GateMaker};
use crate::engine::scan::{Job, Needs, Passage, Run};
use crate::engine::select::{Criteria, Pick, Picker};
use crate::engine::trace::Trace;

struct ThreadGate {
    system: System,
    picker: Picker,
    criteria: Arc<Criteria>,
    /// `None` unless the events that give others their names and threads pass too.
    context: Option<PerClass<Context>>,
    last_switches: Arc<LastSwitches>,
    has_warned: bool,
    /// `None` unless it tells each event's thread.
    told: Option<Told>,
}

#[derive(Default)]
struct Told {
    threads: Vec<Arc<OwnedThreadFacts>>,
    /// By thread, what was last told of it.
    latest: HashMap<ThreadId, Arc<OwnedThreadFacts>>,
}

/// By stream and CPU, the time of the last switch before the time range.
type LastSwitches = HashMap<(StreamId, Option<u64>), Nanos>;

/// For how long an event matters to later ones.
#[derive(Clone, Copy)]
enum Context {
    None,
    UntilNextSwitch,
    Lasting,
}

/// The same trace and selection, with a gate. With `keeps_context` it gives further events, so that a copy of the
/// selection has the same names and threads: all that define or describe something, and the switches from each
/// CPU's last before the range.
pub fn gated(trace: &Trace, keeps_context: bool) -> Result<Trace> {
    with_gate(trace, keeps_context, false)
}

/// The same trace and selection, whose runs have each event's thread.
#[cfg(feature = "arrow")]
pub fn gated_with_threads(trace: &Trace) -> Result<Trace> {
    with_gate(trace, false, true)
}

fn with_gate(trace: &Trace, keeps_context: bool, tells_threads: bool) -> Result<Trace> {
    Setup::check(trace)?;
    let setup = Setup::new(trace)?;
    let criteria = trace.criteria.clone();
    let last_switches = Arc::new(if keeps_context { last_switches(trace, &setup)? } else { LastSwitches::default() });
    let make: GateMaker = Arc::new(move || {
        Box::new(ThreadGate {
            system: System::new(setup.clone()),
            picker: Picker::new(&criteria),
            criteria: criteria.clone(),
            context: keeps_context.then(PerClass::default),
            last_switches: last_switches.clone(),
            has_warned: false,
            told: tells_threads.then(Told::default),
        })
    });
    Ok(trace.with_criteria(Criteria { gate: Some(make), with_side_band: true, ..Criteria::clone(&trace.criteria) }))
}

fn last_switches(trace: &Trace, setup: &Setup) -> Result<LastSwitches> {
    if trace.criteria.ranges.iter().all(|range| range.begin == TimeRange::ALL.begin) {
        return Ok(LastSwitches::default());
    }
    let is_switch =
        |class: &&EventClass| matches!(setup.fact(class), Some(Fact::Switch { .. } | Fact::SwitchOut { .. }));
    let declared = trace.opened.sources.iter().flat_map(|source| trace.opened.declared(source));
    let before = |range: &TimeRange| TimeRange { end: range.begin.saturating_sub(1), ..TimeRange::ALL };
    let earlier_switches = Criteria {
        ranges: trace.criteria.ranges.iter().map(before).collect(),
        only: Some(declared.filter(is_switch).map(|class| class.name.clone()).collect()),
        with_side_band: true,
        ..Criteria::default()
    };
    let job = Job::new(&trace.with_criteria(earlier_switches).with_options(trace.options().quiet()), Needs::ORDERED);
    // One thread gets all of a stream, in order.
    let (found, _) = job.fold(LastSwitches::default, |found, batch, records| {
        for event in records.iter().map(|record| batch.event(record)) {
            found.insert((batch.stream_id, event.cpu()), event.time());
        }
        Ok(())
    })?;
    Ok(found.into_iter().flatten().collect())
}

impl Gate for ThreadGate {
    fn judge(&mut self, run: &Run) -> Vec<bool> {
        let mut verdicts = Vec::with_capacity(run.len());
        run.visit(|passage| match passage {
            Passage::Event(event) => verdicts.push(self.admits(event)),
            Passage::Note(stream, note) if note.is_gap() => self.system.interrupt(stream),
            Passage::Note(..) => {}
            Passage::End(stream) => {
                self.system.end_stream(stream);
            }
        });
        verdicts
    }

    fn take_threads(&mut self) -> Vec<Arc<OwnedThreadFacts>> {
        self.told.as_mut().map(|told| std::mem::take(&mut told.threads)).unwrap_or_default()
    }

    fn is_for_cut(&self) -> bool {
        self.context.is_some() && !self.criteria.ranges.is_empty()
    }

    fn is_shut(&self) -> bool {
        self.picker.is_exhausted()
    }

    fn take_warning(&mut self) -> Option<Note> {
        if self.has_warned || !self.system.threads().has_overflowed {
            return None;
        }
        self.has_warned = true;
        let reason = format!("threads past the first {} match no `thread.` key", grouped(MAX_THREADS as u64));
        Some(Note::warning("".as_ref(), reason).advise("Select by the ids that the events record, such as `tid`."))
    }
}

impl ThreadGate {
    fn admits(&mut self, event: Event<'_>) -> bool {
        let thread = self.system.observe(event);
        self.system.changes.clear();
        let was_shut = self.picker.is_exhausted();
        let facts = self.system.threads().facts(thread);
        let is_event = !self.system.setup.opened.stream(event.batch().stream_id).reader.is_side_band();
        if is_event && self.picker.take(event, &facts) == Pick::Yes {
            if let Some(told) = &mut self.told {
                told.add(thread, facts);
            }
            return true;
        }
        let Some(contexts) = self.context.as_mut().filter(|_| !was_shut) else { return false };
        let range = self.criteria.range(event.batch().source_id);
        match contexts.get(event, |_| Context::of(event, &self.system.setup)) {
            Context::None => false,
            Context::UntilNextSwitch => {
                let last = self.last_switches.get(&(event.batch().stream_id, event.cpu()));
                (*last.unwrap_or(&range.begin)..=range.end).contains(&event.time())
            }
            Context::Lasting => event.time() <= range.end,
        }
    }
}

impl Told {
    fn add(&mut self, thread: ThreadId, facts: ThreadFacts<'_>) {
        let copy = || Arc::new(OwnedThreadFacts::new(facts));
        let latest = self.latest.entry(thread).or_insert_with(copy);
        if latest.facts() != facts {
            *latest = copy();
        }
        self.threads.push(latest.clone());
    }
}

impl Context {
    fn of(event: Event<'_>, setup: &Setup) -> Self {
        let class = event.class();
        let mut about =
            Class { class, declared: setup.declared(event.batch().source_id), names: &mut Names::default() };
        match (setup.fact(class), producers::action(&mut about, true)) {
            (Some(Fact::Switch { .. } | Fact::SwitchOut { .. }), _) => Self::UntilNextSwitch,
            (Some(_), _) | (_, Some(Action::Define { .. })) => Self::Lasting,
            _ if producers::mapping_fact(class).is_some() => Self::Lasting,
            _ => Self::None,
        }
    }
}
