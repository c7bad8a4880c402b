//! System calls and interrupts.

use crate::analysis::kind::SpanKind::{Interrupt, Syscall};
use crate::analysis::meaning::{Action, Class, Naming, Place, short_name};
use crate::analysis::producers::suffixes::{Suffixed, suffixed};

/// Handlers whose entry and exit are named after them. Timers expire in an interrupt, whatever thread it hit.
const NAMED_HANDLERS: [&str; 6] = [
    "x86_irq_vectors_",
    "irq_vectors:",
    "timer_hrtimer_expire",
    "timer_expire",
    "timer:hrtimer_expire",
    "timer:timer_expire",
];
const RAW_CALLS: [&str; 2] = ["raw_syscalls:sys_enter", "raw_syscalls:sys_exit"];

pub fn interrupt(class: &mut Class<'_>) -> Option<Action> {
    let full = class.name();
    let (opens, name) = match short_name(full) {
        "irq_handler_entry" => (true, class.by_field(Interrupt, "irq ", "irq")?),
        "irq_handler_exit" => (false, class.by_field(Interrupt, "irq ", "irq")?),
        "softirq_entry" | "irq_softirq_entry" => (true, class.by_field(Interrupt, "softirq ", "vec")?),
        "softirq_exit" | "irq_softirq_exit" => (false, class.by_field(Interrupt, "softirq ", "vec")?),
        _ if NAMED_HANDLERS.iter().any(|start| full.starts_with(start)) => {
            let Suffixed { stem, opens } = suffixed(full, class.declared)?;
            (opens, class.fixed(Interrupt, stem))
        }
        _ => return None,
    };
    Some(Action::half(opens, class.interrupts(), name))
}

pub fn system_call(class: &mut Class<'_>) -> Option<Action> {
    let event = short_name(class.name());
    // LTTng before 2.6 has `sys_NAME`, and one `exit_syscall` for all.
    let is_old = class.declared.has("exit_syscall");
    let entries: &[_] = if is_old { &["sys_"] } else { &["syscall_entry_", "sys_enter_"] };
    let after =
        |prefixes: &[&str]| prefixes.iter().find_map(|prefix| event.trim_start_matches("compat_").strip_prefix(prefix));
    let (opens, name) = match event {
        "sys_enter" => (true, class.by_field(Syscall, "syscall ", "id")?),
        "sys_exit" if !is_old => (false, class.by_field(Syscall, "syscall ", "id")?),
        "exit_syscall" => (false, Naming::Innermost(Syscall)),
        // perf may record each call twice, and only the raw events are sure to have them all.
        _ if class.name().starts_with("syscalls:") && RAW_CALLS.iter().all(|raw| class.declared.has(raw)) => {
            return None;
        }
        _ => {
            let entry = after(entries);
            let call = entry.or_else(|| after(&["syscall_exit_", "sys_exit_"]))?;
            (entry.is_some(), class.fixed(Syscall, &format!("syscall {call}")))
        }
    };
    Some(Action::half(opens, Place::Thread, name))
}
