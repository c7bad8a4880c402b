//! Zephyr's threads and interrupts, and those of other kernels that name their events alike.

use tracemill_core::EventClass;

use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, Class, Fact, Numbering, Producer, ThreadFields, short_name};

pub struct Rtos;

impl Producer for Rtos {
    fn fact(&self, class: &EventClass) -> Option<Fact> {
        let thread = || ThreadFields::find(class, &["thread_id", "task_id"], &[], &["name"]);
        match short_name(&class.name) {
            "thread_switched_in" | "task_switched_in" => {
                Some(Fact::Switch { from: None, to: thread()?, numbering: Numbering::Private })
            }
            "thread_switched_out" | "task_switched_out" => {
                Some(Fact::SwitchOut { from: thread()?, numbering: Numbering::Private })
            }
            _ => None,
        }
    }

    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        let name = class.name();
        let (stem, opens) = match short_name(name) {
            "isr_enter" => (name.strip_suffix("_enter")?, true),
            "isr_exit" => (name.strip_suffix("_exit")?, false),
            "isr_exit_to_scheduler" => (name.strip_suffix("_exit_to_scheduler")?, false),
            _ => return None,
        };
        Some(Action::half(opens, class.interrupts(), class.fixed(SpanKind::Interrupt, stem)))
    }
}

/// Zephyr's are called `idle`, or `idle 00` and so on, and FreeRTOS's `IDLE`.
pub fn is_idle_thread(name: &str) -> bool {
    name.trim_end_matches(|c: char| c == ' ' || c.is_ascii_digit()).eq_ignore_ascii_case("idle")
}
