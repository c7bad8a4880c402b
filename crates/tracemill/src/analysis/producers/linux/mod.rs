//! The Linux kernel's events, as LTTng, perf and ftrace name them.

mod call_names;
mod calls;
mod ftrace;
mod mappings;
mod scheduling;
mod spans;
mod threads;

use tracemill_core::{EventClass, Source};

pub use self::calls::call_activity;
pub use self::mappings::{call_chain, mapping_fact};
pub use self::scheduling::scheduling_activity;
use crate::analysis::meaning::{Action, Class, Declared, Fact, Numbering, Producer};

pub struct Linux;

/// A trace that does not say whose it is is the kernel's if it declares one of these.
const SCHEDULER_EVENTS: [&str; 7] = [
    "sched_switch",
    "sched_waking",
    "sched_wakeup",
    "sched_wakeup_new",
    "sched_process_fork",
    "sched_process_exec",
    "sched_process_exit",
];

impl Producer for Linux {
    fn fact(&self, class: &EventClass) -> Option<Fact> {
        threads::fact(class)
    }

    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        [ftrace::action, spans::interrupt, spans::system_call, spans::disk_request]
            .iter()
            .find_map(|action| action(class))
    }

    fn numbering(&self, source: &Source, declared: &Declared) -> Option<Numbering> {
        let is_kernel = match source.info.env_text("domain") {
            Some("kernel") => true,
            Some("ust") => false,
            _ => !source.info.has_kinds && declared.names().any(is_kernels_event),
        };
        is_kernel.then_some(Numbering::Kernel)
    }
}

fn is_kernels_event(name: &str) -> bool {
    SCHEDULER_EVENTS.contains(&name.strip_prefix("sched:").unwrap_or(name)) || name.starts_with("syscall_entry_")
}
