//! System calls, interrupts and requests to disks.

use std::sync::Arc;

use tracemill_core::EventClass;

use super::call_names::call_name;
use crate::analysis::kind::SpanKind::{Disk, Interrupt, Syscall};
use crate::analysis::meaning::{Action, Class, Half, Naming, Place, Table, integer, payload, short_name};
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
/// By their numbers.
const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];
const MINOR_BITS: u32 = 20;

/// An event's part in a system call.
pub struct CallHalf<'a> {
    pub opens: bool,
    pub name: CallName<'a>,
}

pub enum CallName<'a> {
    Given(&'a str),
    /// Its field `id` has the call's number.
    Numbered,
    /// It ends whichever call its thread is in.
    Untold,
}

pub fn interrupt(class: &mut Class<'_>) -> Option<Action> {
    let full = class.name();
    let place = class.interrupts();
    let (opens, name, tag) = match short_name(full) {
        "irq_handler_entry" => {
            let number = integer(class.class, &["irq"])?;
            let name = match payload(class.class, "name") {
                Some(label) => {
                    Naming::Labelled { prefix: class.names.id(Interrupt, "irq "), number: number.clone(), label }
                }
                None => class.by_field(Interrupt, "irq ", "irq")?,
            };
            (true, name, Some(number))
        }
        "irq_handler_exit" => (false, Naming::Innermost(Interrupt), Some(integer(class.class, &["irq"])?)),
        "softirq_entry" | "irq_softirq_entry" => (true, softirq_name(class)?, None),
        "softirq_exit" | "irq_softirq_exit" => (false, softirq_name(class)?, None),
        _ if NAMED_HANDLERS.iter().any(|start| full.starts_with(start)) => {
            let Suffixed { stem, opens } = suffixed(full, class.declared)?;
            (opens, class.fixed(Interrupt, stem), None)
        }
        _ => return None,
    };
    Some(Half { place, name, tag }.action(opens))
}

pub fn system_call(class: &mut Class<'_>) -> Option<Action> {
    let CallHalf { opens, name } = call_half(class)?;
    let name = match name {
        CallName::Given(call) => class.fixed(Syscall, &format!("syscall {call}")),
        CallName::Numbered => numbered_call(class)?,
        CallName::Untold => Naming::Innermost(Syscall),
    };
    Some(Action::half(opens, Place::Thread, name))
}

/// In perf's own CTF, which has the flags in the payload, these spans are known by their numbers.
fn numbered_call(class: &mut Class<'_>) -> Option<Naming> {
    let EventClass { trace, layout, .. } = class.class;
    let Some(machine) =
        trace.env_text("machine").filter(|_| layout.context(&["common_flags"]).is_some()).map(String::from)
    else {
        return class.by_field(Syscall, "syscall ", "id");
    };
    let number = integer(class.class, &["id"])?;
    let text = move |[number, _]: [i64; 2]| match call_name(&machine, number as u64) {
        Some(name) => format!("syscall {name}"),
        None => format!("syscall {number}"),
    };
    Some(Naming::Computed {
        id: class.names.id(Syscall, "syscall"),
        fields: [number.clone(), number],
        text: Arc::new(text),
    })
}

pub fn call_half<'a>(class: &Class<'a>) -> Option<CallHalf<'a>> {
    let event = short_name(class.name());
    // LTTng before 2.6 has `sys_NAME`, and one `exit_syscall` for all.
    let is_old = class.declared.has("exit_syscall");
    let entries: &[_] = if is_old { &["sys_"] } else { &["syscall_entry_", "sys_enter_"] };
    let after =
        |prefixes: &[&str]| prefixes.iter().find_map(|prefix| event.trim_start_matches("compat_").strip_prefix(prefix));
    Some(match event {
        "sys_enter" => CallHalf { opens: true, name: CallName::Numbered },
        "sys_exit" if !is_old => CallHalf { opens: false, name: CallName::Numbered },
        "exit_syscall" => CallHalf { opens: false, name: CallName::Untold },
        // perf may record each call twice, and only the raw events are sure to have them all.
        _ if class.name().starts_with("syscalls:") && RAW_CALLS.iter().all(|raw| class.declared.has(raw)) => {
            return None;
        }
        _ => {
            let entry = after(entries);
            let call = entry.or_else(|| after(&["syscall_exit_", "sys_exit_"]))?;
            CallHalf { opens: entry.is_some(), name: CallName::Given(call) }
        }
    })
}

pub fn disk_request(class: &mut Class<'_>) -> Option<Action> {
    let opens = match short_name(class.name()) {
        "block_rq_issue" => true,
        "block_rq_complete" => false,
        "lttng_statedump_block_device" => {
            let name = class.by_field(Disk, "disk ", "diskname")?;
            return Some(Action::Define { table: disks(class), key: integer(class.class, &["dev"])?, name });
        }
        _ => return None,
    };
    let [device, sector, sectors] = ["dev", "sector", "nr_sector"].map(|name| integer(class.class, &[name]));
    let place = Place::Derived { fields: Box::new([device?, sector?, sectors?]), key: request_key };
    Some(Action::half(opens, place, disk_name(class)?))
}

/// The name of the disk in the field `dev`, or failing that its numbers.
pub fn disk_name(class: &mut Class<'_>) -> Option<Naming> {
    let key = integer(class.class, &["dev"])?;
    let table = disks(class);
    let numbers = Naming::Computed {
        id: table.name,
        fields: [key.clone(), key.clone()],
        text: Arc::new(|[device, _]| format!("disk {}:{}", device >> MINOR_BITS, device & ((1 << MINOR_BITS) - 1))),
    };
    Some(Naming::Lookup { table, key, otherwise: Some(Box::new(numbers)) })
}

fn disks(class: &mut Class<'_>) -> Table {
    Table { name: class.names.id(Disk, "disk"), is_of_process: false }
}

fn request_key([device, sector, sectors]: [u64; 3]) -> Option<[u64; 2]> {
    match (sector, sectors) {
        // A flush is issued at sector 0, and completes at that or at -1.
        (0 | u64::MAX, 0) => Some([device, u64::MAX]),
        // A write that waited for a flush completes a second time, with no sectors.
        (_, 0) => None,
        // A request may complete in parts, of which only the last ends where it does.
        _ => Some([device, sector.wrapping_add(sectors)]),
    }
}

fn softirq_name(class: &mut Class<'_>) -> Option<Naming> {
    let number = integer(class.class, &["vec"])?;
    let text = |[number, _]: [i64; 2]| match usize::try_from(number).ok().and_then(|index| SOFTIRQS.get(index)) {
        Some(name) => format!("softirq {number} ({name})"),
        None => format!("softirq {number}"),
    };
    let id = class.names.id(Interrupt, "softirq");
    Some(Naming::Computed { id, fields: [number.clone(), number], text: Arc::new(text) })
}
