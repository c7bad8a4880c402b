//! Selects events by what only the system model tells: their thread, and whether later ones depend on them.

use std::sync::Arc;

use tracemill_core::{Event, PerClass, Result};

use super::meaning::{Action, Class, Fact};
use super::names::Names;
use super::producers;
use super::system::{Setup, System};
use crate::engine::scan::gate::{Gate, GateMaker};
use crate::engine::scan::{Passage, Run};
use crate::engine::select::{Criteria, Pick, Picker};
use crate::engine::trace::Trace;

struct ThreadGate {
    system: System,
    picker: Picker,
    criteria: Arc<Criteria>,
    /// `None` unless the events that give others their names and threads pass too.
    context: Option<PerClass<Context>>,
}

/// For how long an event matters to later ones.
#[derive(Clone, Copy)]
enum Context {
    None,
    UntilNextSwitch,
    Lasting,
}

/// The same trace and selection, with a gate. With `keeps_context` it gives further events, so that a copy of the
/// selection has the same names and threads: all that define or describe something, and the switches in the range.
pub fn gated(trace: &Trace, keeps_context: bool) -> Result<Trace> {
    Setup::check(trace)?;
    let setup = Setup::new(trace)?;
    let criteria = trace.criteria.clone();
    let make: GateMaker = Arc::new(move || {
        Box::new(ThreadGate {
            system: System::new(setup.clone()),
            picker: Picker::new(&criteria),
            criteria: criteria.clone(),
            context: keeps_context.then(PerClass::default),
        })
    });
    Ok(trace.with_criteria(Criteria { gate: Some(make), ..Criteria::clone(&trace.criteria) }))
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

    fn is_shut(&self) -> bool {
        self.picker.is_exhausted()
    }
}

impl ThreadGate {
    fn admits(&mut self, event: Event<'_>) -> bool {
        let thread = self.system.observe(event);
        self.system.changes.clear();
        let was_shut = self.picker.is_exhausted();
        if self.picker.take(event, &self.system.threads().facts(thread)) == Pick::Yes {
            return true;
        }
        let Some(contexts) = self.context.as_mut().filter(|_| !was_shut) else { return false };
        let range = self.criteria.range(event.batch().source_id);
        match contexts.get(event, |_| Context::of(event, &self.system.setup)) {
            Context::None => false,
            Context::UntilNextSwitch => range.contains(event.time()),
            Context::Lasting => event.time() <= range.end,
        }
    }
}

impl Context {
    fn of(event: Event<'_>, setup: &Setup) -> Self {
        let class = event.class();
        let mut about =
            Class { class, declared: setup.declared(event.batch().source_id), names: &mut Names::default() };
        match (setup.fact(class), producers::action(&mut about, true)) {
            (Some(Fact::Switch { .. } | Fact::SwitchOut(_)), _) => Self::UntilNextSwitch,
            (Some(_), _) | (_, Some(Action::Define { .. })) => Self::Lasting,
            _ => Self::None,
        }
    }
}
