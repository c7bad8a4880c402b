//! The events that make, name, schedule and end threads. In perf's, a field called `pid` mostly holds a thread's id.

use tracemill_core::EventClass;

use crate::analysis::meaning::{Fact, InnerFields, Numbering, ThreadFields, integer, payload, short_name};
use crate::engine::field::Access;

pub fn fact(class: &EventClass) -> Option<Fact> {
    let thread = |ids: &[&str], pids: &[&str], names: &[&str]| ThreadFields::find(class, ids, pids, names);
    let tid = || integer(class, &["tid", "pid"]);
    Some(match short_name(&class.name) {
        // Only the switches away from those threads are there.
        "sched_switch" if class.trace.env_text("followed") == Some("threads") => return None,
        "sched_switch" => match thread(&["next_tid", "next_pid"], &[], &["next_comm"]) {
            Some(to) => {
                let from = thread(&["prev_tid", "prev_pid"], &[], &["prev_comm"]);
                Fact::Switch { from, to, numbering: Numbering::Kernel }
            }
            None => {
                let id = Access::Field { locator: payload(class, "next_comm")?, rest: Vec::new() };
                Fact::Switch {
                    from: None,
                    to: ThreadFields { id, pid: None, name: None },
                    numbering: Numbering::Private,
                }
            }
        },
        "sched_process_fork" => {
            let child = thread(&["child_tid"], &["child_pid"], &["child_comm"]);
            let inner = payload(class, "vtids").map(|tid| InnerFields {
                tid,
                pid: None,
                namespace: integer(class, &["child_ns_inum"]),
                level: None,
            });
            Fact::Fork { child: child.or_else(|| thread(&["child_pid"], &[], &["child_comm"]))?, inner, parent: None }
        }
        "perf_fork" => {
            Fact::Fork { child: thread(&["tid"], &["pid"], &[])?, inner: None, parent: integer(class, &["ptid"]) }
        }
        "perf_switch" | "perf_switch_in" => Fact::Switch {
            from: thread(&["prev_tid"], &["prev_pid"], &[]),
            to: thread(&["next_tid"], &["next_pid"], &[])?,
            numbering: Numbering::Kernel,
        },
        "perf_switch_out" => {
            Fact::SwitchOut { from: thread(&["prev_tid"], &["prev_pid"], &[])?, numbering: Numbering::Kernel }
        }
        "sched_process_exec" => Fact::Exec {
            tid: tid()?,
            old_tid: integer(class, &["old_tid", "old_pid"]),
            file: payload(class, "filename"),
        },
        "sched_process_exit" | "perf_exit" => Fact::Exit(tid()?),
        "sched_process_free" => Fact::Free(tid()?),
        "task_rename" => Fact::Describe { thread: thread(&["tid", "pid"], &[], &["newcomm"])?, inner: None },
        "perf_comm" | "ftrace_comm" => Fact::Describe { thread: thread(&["tid"], &["pid"], &["comm"])?, inner: None },
        // Before LTTng 2.12, the first has the namespace's fields too.
        "lttng_statedump_process_state" | "lttng_statedump_process_pid_ns" => {
            let inner = integer(class, &["vtid"]).map(|tid| InnerFields {
                tid,
                pid: integer(class, &["vpid"]),
                namespace: integer(class, &["ns_inum"]),
                level: integer(class, &["ns_level"]),
            });
            Fact::Describe { thread: thread(&["tid"], &["pid"], &["name"])?, inner }
        }
        _ => return None,
    })
}
