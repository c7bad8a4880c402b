//! The names by which tracers say that an event begins or ends something.

use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::{EventClass, Kind, Lane, Material, Pairing, SpanName};

use super::{Pair, SpanOptions};

/// The last words of the two halves of a span.
const ENDINGS: [(&str, &str); 9] = [
    ("begin", "end"),
    ("start", "end"),
    ("start", "stop"),
    ("start", "finish"),
    ("entry", "exit"),
    ("enter", "exit"),
    ("enter", "leave"),
    ("enter", "end"),
    ("switched_in", "switched_out"),
];
const INTERRUPTS: Lane = Lane::Cpu("interrupts");
/// The name of a field that no event has, so that an end closes whatever is innermost.
const INNERMOST: SpanName = SpanName::Field("", "");

pub struct Conventions {
    pub(super) pairs: Vec<Pair>,
    /// The names of all declared events.
    names: HashSet<String>,
}

impl Conventions {
    pub fn new(options: &SpanOptions, material: &Material<'_>) -> Arc<Self> {
        let declared = material.sources.iter().flat_map(|(source, _)| source.classes.iter().flatten());
        Arc::new(Self {
            pairs: options.pairs.clone(),
            names: declared.map(|&id| material.catalog.get(id).name.clone()).collect(),
        })
    }

    /// What a class's events do, and whether its spans are calls, which nest strictly.
    pub fn pairing(&self, class: &EventClass) -> Option<(Pairing, bool)> {
        let own = || SpanName::Fixed(class.name.clone());
        match (&class.pairing, class.kind) {
            (Some(pairing), _) => Some((pairing.clone(), false)),
            (None, Kind::Begin) => Some((Pairing::Open(Lane::Thread, own()), true)),
            (None, Kind::End) => Some((Pairing::Close(Lane::Thread, own()), true)),
            (None, Kind::Instant) if self.pairs.is_empty() => {
                self.well_known(&class.name).or_else(|| Some((self.by_ending(&class.name)?, false)))
            }
            _ => None,
        }
    }

    fn well_known(&self, full: &str) -> Option<(Pairing, bool)> {
        let name = full.rsplit(':').next()?;
        let call = |prefixes: &[&str]| {
            let call = prefixes.iter().find_map(|prefix| name.trim_start_matches("compat_").strip_prefix(prefix));
            call.map(|call| SpanName::Fixed(format!("syscall {call}")))
        };
        let callback = SpanName::Lookup { table: "callback", key: "callback" };
        let pairing = match name {
            "func_entry" => Pairing::Open(Lane::Thread, SpanName::Field("", "addr")),
            "func_exit" => Pairing::Close(Lane::Thread, SpanName::Field("", "addr")),
            "irq_handler_entry" => Pairing::Open(INTERRUPTS, SpanName::Field("irq ", "irq")),
            "irq_handler_exit" => Pairing::Close(INTERRUPTS, SpanName::Field("irq ", "irq")),
            "softirq_entry" | "irq_softirq_entry" => Pairing::Open(INTERRUPTS, SpanName::Field("softirq ", "vec")),
            "softirq_exit" | "irq_softirq_exit" => Pairing::Close(INTERRUPTS, SpanName::Field("softirq ", "vec")),
            "sched_switch" => Pairing::Switch(Lane::Cpu("running"), Some(SpanName::Field("", "next_comm"))),
            "sys_enter" => Pairing::Open(Lane::Thread, SpanName::Field("syscall ", "id")),
            "sys_exit" if !self.names.contains("exit_syscall") => {
                Pairing::Close(Lane::Thread, SpanName::Field("syscall ", "id"))
            }
            "exit_syscall" => Pairing::Close(Lane::Thread, INNERMOST),
            "callback_start" if full.starts_with("ros2:") => Pairing::Open(Lane::Thread, callback),
            "callback_end" if full.starts_with("ros2:") => Pairing::Close(Lane::Thread, callback),
            "rclcpp_callback_register" => {
                Pairing::Define { table: "callback", key: "callback", name: SpanName::Field("", "symbol") }
            }
            _ => {
                // LTTng before 2.6 has `sys_NAME`, and one `exit_syscall` for all.
                let entries: &[_] =
                    if self.names.contains("exit_syscall") { &["sys_"] } else { &["syscall_entry_", "sys_enter_"] };
                let exit = || call(&["syscall_exit_", "sys_exit_"]).map(|name| Pairing::Close(Lane::Thread, name));
                call(entries).map(|name| Pairing::Open(Lane::Thread, name)).or_else(exit)?
            }
        };
        Some((pairing, true))
    }

    /// Pairs `X_begin` with `X_end`, and the like, if the trace declares both.
    fn by_ending(&self, name: &str) -> Option<Pairing> {
        let half = |own: &str, other: &str| {
            let stem = name.strip_suffix(own).filter(|stem| stem.len() > 1 && stem.ends_with(['_', ':', '.', '-']))?;
            self.names.contains(&format!("{stem}{other}")).then(|| SpanName::Fixed(stem[..stem.len() - 1].into()))
        };
        let open = |&(begin, end): &(&str, &str)| half(begin, end).map(|name| Pairing::Open(Lane::Thread, name));
        ENDINGS
            .iter()
            .find_map(|pair| open(pair).or_else(|| half(pair.1, pair.0).map(|name| Pairing::Close(Lane::Thread, name))))
    }
}
