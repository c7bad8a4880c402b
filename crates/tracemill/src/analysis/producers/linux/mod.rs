//! The Linux kernel's events, as LTTng and perf name them.

mod spans;
mod threads;

use tracemill_core::{EventClass, Source};

use crate::analysis::meaning::{Action, Class, Declared, Fact, Numbering, Producer, short_name};

pub struct Linux;

impl Producer for Linux {
    fn fact(&self, class: &EventClass) -> Option<Fact> {
        threads::fact(class)
    }

    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        spans::interrupt(class).or_else(|| spans::system_call(class))
    }

    fn numbering(&self, source: &Source, declared: &Declared) -> Option<Numbering> {
        let is_kernels =
            |name: &str| ["sched_", "syscall_entry_"].iter().any(|start| short_name(name).starts_with(start));
        let is_kernel = source.info.env_text("domain") == Some("kernel") || declared.names().any(is_kernels);
        is_kernel.then_some(Numbering::Kernel)
    }
}
