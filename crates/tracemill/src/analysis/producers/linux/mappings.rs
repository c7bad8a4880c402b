//! The events that tell which binaries a process has, and where: LTTng-UST's and perf's.

use tracemill_core::{EventClass, Locator};

use crate::analysis::meaning::{CallChain, Mapped, MappingFact, integer, payload};

pub fn mapping_fact(class: &EventClass) -> Option<MappingFact> {
    let field = |name: &str| integer(class, &[name]);
    let base = || field("baddr");
    Some(match &*class.name {
        "lttng_ust_statedump:start" => MappingFact::DumpBegins,
        "lttng_ust_statedump:bin_info"
        | "lttng_ust_statedump:soinfo"
        | "lttng_ust_lib:load"
        | "lttng_ust_dl:dlopen"
        | "lttng_ust_dl:dlmopen" => MappingFact::Loads {
            start: base()?,
            path: payload(class, "path").or_else(|| payload(class, "sopath"))?,
            mapped: Box::new(Mapped::Whole { size: field("memsz")?, is_relocated: field("is_pic") }),
            is_dumped: class.name.contains("statedump"),
        },
        "lttng_ust_statedump:build_id" | "lttng_ust_lib:build_id" | "lttng_ust_dl:build_id" => {
            MappingFact::HasBuildId { start: base()?, id: payload(class, "build_id")? }
        }
        "lttng_ust_lib:unload" => MappingFact::Unloads { start: base()? },
        "lttng_ust_dl:dlclose" => MappingFact::Closes { start: base()? },
        "perf_comm" => MappingFact::Renames { pid: field("pid")?, tid: field("tid")? },
        "perf_mmap" | "perf_mmap2" => MappingFact::Loads {
            start: field("start")?,
            path: payload(class, "filename")?,
            mapped: Box::new(match (field("size"), field("offset"), payload(class, "build_id")) {
                (Some(size), Some(offset), Some(build_id)) => {
                    Mapped::Part { pid: field("pid")?, size, offset, build_id }
                }
                _ => Mapped::Code { pid: field("pid")? },
            }),
            is_dumped: false,
        },
        "perf_fork" => MappingFact::Forks { child: field("pid")?, parent: field("ppid")? },
        _ => return None,
    })
}

pub fn call_chain(class: &EventClass) -> Option<CallChain> {
    // perf adds this event to carry the records of mappings.
    if class.name.starts_with("dummy") {
        return None;
    }
    let context = |name: &str| class.layout.context(&[name]);
    // perf's own conversion to CTF has these with a prefix, and our reader has a tracepoint's in its context.
    let is_tracepoint = ["common_type", "common_flags"].iter().any(|name| class.layout.field(&[name]).is_some());
    let is_perfs = class.trace.env_text("tracer_name") == Some("perf");
    let part = |name: &str| {
        let own = || if is_tracepoint { context(name) } else { payload(class, name) };
        payload(class, &format!("perf_{name}")).or_else(|| own().filter(|_| is_perfs))
    };
    let weight = part("period").filter(Locator::is_integer);
    let parts: Vec<Locator> = match part("callchain") {
        Some(chain) => vec![chain],
        None => ["callstack_kernel", "callstack_user"].into_iter().filter_map(context).collect(),
    };
    // A tracepoint's only says where that is.
    let address = part("ip").filter(|ip| ip.is_integer() && !is_tracepoint);
    let is_in_nanos = weight.is_some() && ["cpu-clock", "task-clock"].iter().any(|clock| class.name.starts_with(clock));
    (!parts.is_empty() || address.is_some()).then(|| CallChain {
        parts,
        address,
        pid: integer(class, &["perf_pid"]),
        weight,
        is_in_nanos,
    })
}
