//! What each tracer's or runtime's events mean. Another one is a module here, and a line in [`PRODUCERS`].

mod functions;
mod halves;
mod linux;
mod ovni;
mod ros2;
mod rtos;
mod suffixes;
mod tracer;

use tracemill_core::{EventClass, Source};

pub use self::linux::{call_activity, call_chain, scheduling_activity};
pub use self::rtos::is_idle_thread;
pub use self::tracer::{busy_time, has_tasks, is_counter};
use super::meaning::{Action, Class, Declared, Fact, MappingFact, Numbering, Producer};

/// The more particular come first.
const PRODUCERS: &[&dyn Producer] = &[
    &tracer::Tracer,
    &halves::Halves,
    &ovni::Ovni,
    &linux::Linux,
    &ros2::Ros2,
    &rtos::Rtos,
    &functions::Functions,
    &suffixes::Suffixes,
];

pub fn fact(class: &EventClass) -> Option<Fact> {
    // A copy of a kernel's trace may have its events' names, but not its threads' ids.
    if class.trace.has_private_ids {
        return None;
    }
    PRODUCERS.iter().find_map(|producer| producer.fact(class))
}

pub fn action(class: &mut Class<'_>, with_conventions: bool) -> Option<Action> {
    let mut heard = PRODUCERS.iter().filter(|producer| with_conventions || producer.is_authority());
    heard.find_map(|producer| producer.action(class))
}

pub fn mapping_fact(class: &EventClass) -> Option<MappingFact> {
    linux::mapping_fact(class).or_else(|| tracer::mapping_fact(class))
}

/// Whether spans of this name are a tracer's own work, and not the traced program's.
pub fn is_tracers_span(name: &str) -> bool {
    name.starts_with("lttng_") && name.contains("statedump")
}

pub fn numbering(source: &Source, declared: &Declared) -> Numbering {
    PRODUCERS.iter().find_map(|producer| producer.numbering(source, declared)).unwrap_or(Numbering::Program)
}
