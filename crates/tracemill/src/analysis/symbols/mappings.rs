//! Which binary each process had at each address, and when.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, Nanos, PerClass, Result, SourceId, Value};

use super::process::{Extent, Mapping, Process};
use crate::analysis::meaning::{Mapped, MappingFact};
use crate::analysis::producers::mapping_fact;
use crate::engine::select::Criteria;
use crate::engine::trace::Trace;

/// So many events about mappings are read.
pub const MAX_MAPPINGS: usize = 1 << 21;
/// A look-up follows so many forks.
const MAX_FORKS: usize = 64;
const MAX_PATH: usize = 4096;
const MAX_BUILD_ID: usize = 64;
/// perf's process id for the kernel's own mappings, and the start of its name for the kernel.
const KERNEL_PID: u64 = u32::MAX as u64;
const KERNEL_PATH: &str = "[kernel.kallsyms]";

/// An address in a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    pub source: SourceId,
    /// `None` if the events do not say.
    pub pid: Option<u64>,
    pub value: u64,
}

#[derive(Default)]
pub struct Mappings {
    processes: HashMap<(SourceId, Option<u64>), Process>,
    /// By source, where the kernel's code begins.
    pub kernel_starts: HashMap<SourceId, u64>,
    count: usize,
}

impl Mappings {
    pub fn read(trace: &Trace) -> Result<Self> {
        let mut mappings = Self::default();
        let telling = trace.opened.catalog.iter().filter(|class| mapping_fact(class).is_some());
        let names: foldhash::HashSet<_> = telling.map(|class| class.name.clone()).collect();
        if names.is_empty() {
            return Ok(mappings);
        }
        let mut facts = PerClass::default();
        let criteria = Criteria { only: Some(names), with_side_band: true, ..Criteria::default() };
        let mut events = trace.quiet().with_criteria(criteria).events();
        while let Some(event) = events.next()? {
            if let Some(fact) = facts.get(event, mapping_fact).as_ref().filter(|_| mappings.count < MAX_MAPPINGS) {
                mappings.apply(fact, event);
            }
        }
        Ok(mappings)
    }

    /// The mapping that has an address at a time, and the times around that at which the answer is the same.
    pub fn find(&self, address: Address, time: Nanos) -> (Option<&Mapping>, Range<Nanos>) {
        let Some(mut process) = self.processes.get(&(address.source, address.pid)) else {
            return (None, Nanos::MIN..Nanos::MAX);
        };
        let steady = process.steady_around(time);
        let has_id = address.pid.is_some();
        let mut nearest = process.nearest(address.value, time, has_id);
        let mut time = time;
        for _ in 0..MAX_FORKS {
            let Some((fork, parent)) = process.fork_before(time) else { break };
            let Some(parent) = self.processes.get(&(address.source, Some(parent))) else { break };
            process = parent;
            time = fork;
            let inherited = process.nearest(address.value, time, has_id);
            if inherited.map(|mapping| mapping.start) > nearest.map(|mapping| mapping.start) {
                nearest = inherited;
            }
        }
        (nearest.filter(|mapping| address.value < mapping.end()), steady)
    }

    pub fn all(&self) -> impl Iterator<Item = (SourceId, &Mapping)> {
        self.processes.iter().flat_map(|(&(source, _), process)| process.all().map(move |mapping| (source, mapping)))
    }

    pub fn is_cut_short(&self) -> bool {
        self.count == MAX_MAPPINGS
    }

    pub fn has_process(&self, address: Address) -> bool {
        self.processes.contains_key(&(address.source, address.pid))
    }

    fn apply(&mut self, fact: &MappingFact, event: Event<'_>) {
        let source = event.batch().source_id;
        let time = event.time();
        let pid = match fact {
            MappingFact::Loads { mapped, .. } => match &**mapped {
                Mapped::Code { pid } | Mapped::Part { pid, .. } => Some(pid.slot(event)),
                Mapped::Whole { .. } => Address::pid_of(event),
            },
            MappingFact::Forks { child: pid, .. } | MappingFact::Renames { pid, .. } => Some(pid.slot(event)),
            _ => Address::pid_of(event),
        };
        let process = self.processes.entry((source, pid)).or_default();
        self.count += 1;
        match fact {
            MappingFact::DumpBegins => process.begin_dump(time, pid.is_some()),
            MappingFact::Loads { start, path, mapped, is_dumped } => {
                let Value::Text(path) = path.value(event) else { return };
                let path: Arc<str> = String::from_utf8_lossy(&path[..path.len().min(MAX_PATH)]).into();
                let start = start.slot(event);
                if pid == Some(KERNEL_PID) && path.starts_with(KERNEL_PATH) {
                    self.kernel_starts.insert(source, start);
                }
                let extent = match &**mapped {
                    Mapped::Whole { size, is_relocated } => Extent::Whole {
                        size: size.slot(event),
                        is_relocated: is_relocated.as_ref().is_none_or(|flag| flag.slot(event) != 0),
                    },
                    Mapped::Code { .. } => Extent::Code,
                    Mapped::Part { size, offset, .. } => {
                        Extent::Part { size: size.slot(event), offset: offset.slot(event) }
                    }
                };
                let mut mapping = Mapping::new(start, extent, path, time);
                if let Mapped::Part { build_id: id, .. } = &**mapped {
                    mapping.build_id = build_id(id.value(event)).filter(|id| !id.is_empty());
                }
                if *is_dumped { process.add_dumped(mapping) } else { process.load(mapping, pid.is_some()) }
            }
            MappingFact::HasBuildId { start, id } => {
                if let Some(mapping) = process.last_at(start.slot(event)) {
                    mapping.build_id = build_id(id.value(event));
                }
            }
            MappingFact::Closes { start } => process.close(start.slot(event), time),
            MappingFact::Unloads { start } => process.unload(start.slot(event), time),
            MappingFact::Renames { tid, .. } if Some(tid.slot(event)) == pid => process.renamed_at = Some(time),
            MappingFact::Renames { .. } => {}
            // A thread's fork is none of a process.
            MappingFact::Forks { parent, .. } if Some(parent.slot(event)) == pid => {}
            MappingFact::Forks { parent, .. } => process.fork_from(parent.slot(event), time),
        }
    }
}

impl Address {
    /// LTTng's buffers of one process name it in the environment.
    pub fn pid_of(event: Event<'_>) -> Option<u64> {
        event.pid().or_else(|| event.class().trace.env_int("vpid")?.try_into().ok())
    }
}

pub fn build_id(value: Value<'_>) -> Option<Vec<u8>> {
    match value {
        Value::Array(bytes) => bytes.take(MAX_BUILD_ID).map(|byte| byte.as_u64().map(|byte| byte as u8)).collect(),
        Value::Blob(bytes) => Some(bytes[..bytes.len().min(MAX_BUILD_ID)].into()),
        Value::Text(hex) => {
            let byte = |digits: &[u8]| u8::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
            hex.chunks(2).take(MAX_BUILD_ID).map(byte).collect()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::scenario;

    /// The path at each process, address and time.
    fn paths<const N: usize>(script: &str, places: [(u64, u64, Nanos); N]) -> [String; N] {
        let folder = scenario::write(script);
        let mappings = Mappings::read(&Trace::open(folder.path()).unwrap()).unwrap();
        places.map(|(pid, value, time)| {
            let (mapping, steady) = mappings.find(Address { source: SourceId(0), pid: Some(pid), value }, time);
            assert!(steady.contains(&time));
            mapping.map_or("?".into(), |mapping| mapping.path.to_string())
        })
    }

    #[test]
    fn a_dump_holds_before_it_and_a_library_from_its_constructors_on() {
        let script = "10 0 lttng_ust_statedump:start vpid=1
            11 0 lttng_ust_statedump:bin_info vpid=1 | baddr=0x1000 memsz=256 path=/app is_pic=1
            20 0 lttng_ust_lib:load vpid=1 | baddr=0x5000 memsz=256 path=/a.so
            30 0 lttng_ust_lib:unload vpid=1 | baddr=0x5000
            40 0 lttng_ust_lib:load vpid=1 | baddr=0x5000 memsz=256 path=/b.so
            50 0 lttng_ust_statedump:start vpid=1
            55 0 lttng_ust_statedump:bin_info vpid=1 | baddr=0x1000 memsz=256 path=/next is_pic=1";
        let library = [15, 25, 35, 45, 60].map(|time| (1, 0x5010, time));
        assert_eq!(paths(script, library), ["/a.so", "/a.so", "/b.so", "/b.so", "?"]);
        let program = [(1, 0x1000, 0), (1, 0x1100, 20), (2, 0x1000, 20), (1, 0x1000, 52)];
        assert_eq!(paths(script, program), ["/app", "?", "?", "/next"]);
    }

    #[test]
    fn a_library_ends_those_whose_place_it_takes() {
        let script = "10 0 lttng_ust_dl:dlopen vpid=1 | baddr=0x5100 memsz=256 path=/a.so
            20 0 lttng_ust_dl:dlclose vpid=1 | baddr=0x5100
            30 0 lttng_ust_dl:dlopen vpid=1 | baddr=0x5000 memsz=4096 path=/b.so";
        assert_eq!(paths(script, [5, 15, 25, 35].map(|time| (1, 0x5110, time))), ["?", "/a.so", "?", "/b.so"]);
    }

    #[test]
    fn an_exec_ends_what_was_inherited_and_nothing_reaches_far() {
        let script = "1 0 perf_mmap2 | pid=1 tid=1 start=0x2000 filename=/shell
            2 0 perf_fork | pid=2 ppid=1 tid=2 ptid=1
            4 0 perf_comm | pid=2 tid=2 comm=tool
            5 0 perf_mmap2 | pid=2 tid=2 start=0x1000 filename=/tool
            6 0 perf_mmap2 | pid=2 tid=2 start=0x700000 filename=[vdso]";
        let places = [(2, 0x2010, 3), (2, 0x2010, 7), (2, 0x70_0010, 7), (2, 0x80_0000, 7), (1, 1 << 40, 7)];
        assert_eq!(paths(script, places), ["/shell", "/tool", "[vdso]", "?", "?"]);
    }

    #[test]
    fn a_child_has_what_its_parent_had_at_the_fork() {
        let script = "1 0 perf_mmap2 | pid=1 tid=1 start=0x1000 filename=/shell
            2 0 perf_fork | pid=2 ppid=1 tid=2 ptid=1
            3 0 perf_mmap2 | pid=1 tid=1 start=0x2000 filename=/later.so
            4 0 perf_mmap2 | pid=2 tid=2 start=0x1000 filename=/tool";
        assert_eq!(paths(script, [(2, 0x2010, 3), (2, 0x1010, 4), (1, 0x1010, 4)]), ["/shell", "/tool", "/shell"]);
    }
}
