//! The events that wake and move threads, and the interrupts in which that may happen.

use tracemill_core::Locator;

use super::spans::{disk_name, disk_request, interrupt};
use crate::analysis::activity::{Handler, Scheduling, Wake, WakeStage};
use crate::analysis::meaning::{Action, Class, integer, payload, short_name};

pub fn scheduling_activity(about: &mut Class<'_>) -> Option<Scheduling> {
    let class = about.class;
    let field = |name: &str| integer(class, &[name]);
    let tid = || integer(class, &["tid", "pid"]);
    let wake = |stage| {
        Some(Scheduling::Wake(Wake {
            stage,
            tid: tid()?,
            name: payload(class, "comm"),
            cpu: integer(class, &["target_cpu"]),
            success: field("success"),
            flags: class.layout.field(&["common_flags"]).filter(Locator::is_integer),
        }))
    };
    match short_name(&class.name) {
        "sched_waking" => wake(WakeStage::Waking),
        "sched_wakeup" => wake(WakeStage::Woken),
        "sched_wakeup_new" => wake(WakeStage::New),
        "sched_process_fork" => Some(Scheduling::Fork { child: integer(class, &["child_tid", "child_pid"])? }),
        "perf_fork" if class.is_of_side_band() => Some(Scheduling::Fork { child: field("tid")? }),
        "sched_migrate_task" => {
            Some(Scheduling::Migrate { tid: tid()?, from: field("orig_cpu"), to: field("dest_cpu")? })
        }
        "softirq_raise" | "irq_softirq_raise" => Some(Scheduling::Raise { number: field("vec")? }),
        "block_rq_complete" => disk_name(about).map(Scheduling::DiskCompletes),
        "lttng_statedump_block_device" => match disk_request(about)? {
            Action::Define { table, key, name } => Some(Scheduling::NameDisk { table, key, name }),
            _ => None,
        },
        event => match interrupt(about)? {
            // With no exits, there is no telling where an interrupt ends.
            Action::Open(_) if !about.declared.has(&class.name.replace("_entry", "_exit")) => None,
            Action::Open(half) => {
                let handler = match field("vec") {
                    Some(number) => Handler::Softirq { number },
                    None if event.contains("timer") => Handler::Timer,
                    None => Handler::Other,
                };
                Some(Scheduling::InterruptBegins { name: half.name, handler })
            }
            _ => Some(Scheduling::InterruptEnds),
        },
    }
}
