//! Which binary each process had at each address, and when.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, Nanos, PerClass, Result, SourceId, Value};

use crate::analysis::meaning::{Mapped, MappingFact};
use crate::analysis::producers::mapping_fact;
use crate::engine::select::Criteria;
use crate::engine::trace::Trace;

/// Further ones are left out.
const MAX_MAPPINGS: usize = 1 << 21;
/// A look-up passes so many mappings of other times, and follows so many forks.
const MAX_PASSED: usize = 4096;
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

pub struct Mapping {
    pub start: u64,
    pub extent: Extent,
    pub path: Arc<str>,
    pub build_id: Option<Vec<u8>>,
    times: Range<Nanos>,
}

#[derive(Clone, Copy)]
pub enum Extent {
    /// All of the binary. Unless it is relocated, its addresses are the process's.
    Whole { size: u64, is_relocated: bool },
    /// Its code alone, of a size that is not recorded.
    Code,
}

#[derive(Default)]
struct Process {
    /// By start, and then in the order of time.
    mappings: BTreeMap<u64, Vec<Mapping>>,
    /// The starts of those that have not ended, and perhaps of others.
    open: Vec<u64>,
    /// The times at which anything changes, rising.
    changes: Vec<Nanos>,
    /// From when on the latest state dump holds. The first holds for all time before it too.
    dumped_since: Option<Nanos>,
    /// When a process of this id was made, and by which.
    forks: Vec<(Nanos, u64)>,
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
        let mut events = trace.quiet().with_criteria(Criteria { only: Some(names), ..Criteria::default() }).events();
        while let Some(event) = events.next()? {
            if let Some(fact) = facts.get(event, mapping_fact).as_ref().filter(|_| mappings.count < MAX_MAPPINGS) {
                mappings.apply(fact, event);
            }
        }
        for process in mappings.processes.values_mut() {
            process.changes.sort_unstable();
        }
        Ok(mappings)
    }

    /// The mapping that has an address at a time, and the times around that at which the answer is the same.
    pub fn find(&self, address: Address, time: Nanos) -> (Option<&Mapping>, Range<Nanos>) {
        let Some(mut process) = self.processes.get(&(address.source, address.pid)) else {
            return (None, Nanos::MIN..Nanos::MAX);
        };
        let next = process.changes.partition_point(|&change| change <= time);
        let since = next.checked_sub(1).map_or(Nanos::MIN, |last| process.changes[last]);
        let steady = since..process.changes.get(next).copied().unwrap_or(Nanos::MAX);

        let mut nearest = process.nearest(address, time);
        let mut time = time;
        for _ in 0..MAX_FORKS {
            let Some(&(fork, parent)) = process.forks.iter().rfind(|(fork, _)| *fork <= time) else { break };
            let Some(parent) = self.processes.get(&(address.source, Some(parent))) else { break };
            process = parent;
            time = fork;
            let inherited = process.nearest(address, time);
            if inherited.map(|mapping| mapping.start) > nearest.map(|mapping| mapping.start) {
                nearest = inherited;
            }
        }
        let has_it = |mapping: &&Mapping| match mapping.extent {
            Extent::Whole { size, .. } => address.value - mapping.start < size,
            Extent::Code => true,
        };
        (nearest.filter(has_it), steady)
    }

    pub fn has_process(&self, address: Address) -> bool {
        self.processes.contains_key(&(address.source, address.pid))
    }

    fn apply(&mut self, fact: &MappingFact, event: Event<'_>) {
        let source = event.batch().source_id;
        let time = event.time();
        let pid = match fact {
            MappingFact::Loads { mapped: Mapped::Code { pid }, .. } | MappingFact::Forks { child: pid, .. } => {
                Some(pid.slot(event))
            }
            _ => Address::pid_of(event),
        };
        let process = self.processes.entry((source, pid)).or_default();
        self.count += 1;
        match fact {
            // With no process ids, this dump is most likely another process's.
            MappingFact::DumpBegins if pid.is_none() || process.dumped_since.is_none() => {
                process.dumped_since = Some(Nanos::MIN)
            }
            MappingFact::DumpBegins => {
                process.end_all(time);
                process.dumped_since = Some(time);
            }
            MappingFact::Loads { start, path, mapped, is_dumped } => {
                let Value::Text(path) = path.value(event) else { return };
                let path: Arc<str> = String::from_utf8_lossy(&path[..path.len().min(MAX_PATH)]).into();
                let start = start.slot(event);
                if pid == Some(KERNEL_PID) && path.starts_with(KERNEL_PATH) {
                    self.kernel_starts.insert(source, start);
                }
                let extent = match mapped {
                    Mapped::Whole { size, is_relocated } => Extent::Whole {
                        size: size.slot(event),
                        is_relocated: is_relocated.as_ref().is_none_or(|flag| flag.slot(event) != 0),
                    },
                    Mapped::Code { .. } => Extent::Code,
                };
                let since = if *is_dumped { *process.dumped_since.get_or_insert(Nanos::MIN) } else { time };
                process.load(Mapping { start, extent, path, build_id: None, times: since..Nanos::MAX });
            }
            MappingFact::HasBuildId { start, id } => {
                if let Some(mapping) = process.last_at(start.slot(event)) {
                    mapping.build_id = build_id(id.value(event));
                }
            }
            MappingFact::Unloads { start } => process.end(start.slot(event), time),
            // A thread's fork is none of a process.
            MappingFact::Forks { parent, .. } if Some(parent.slot(event)) == pid => {}
            MappingFact::Forks { parent, .. } => {
                process.end_all(time);
                process.forks.push((time, parent.slot(event)));
            }
        }
    }
}

impl Address {
    /// LTTng's buffers of one process name it in the environment.
    pub fn pid_of(event: Event<'_>) -> Option<u64> {
        event.pid().or_else(|| event.class().trace.env_int("vpid")?.try_into().ok())
    }
}

impl Process {
    fn load(&mut self, mapping: Mapping) {
        // Two events may tell of one loading.
        let is_known = |last: &mut Mapping| last.path == mapping.path && last.times.end == Nanos::MAX;
        if self.last_at(mapping.start).is_some_and(is_known) {
            return;
        }
        self.changes.push(mapping.times.start);
        self.open.push(mapping.start);
        self.mappings.entry(mapping.start).or_default().push(mapping);
    }

    fn last_at(&mut self, start: u64) -> Option<&mut Mapping> {
        self.mappings.get_mut(&start)?.last_mut()
    }

    fn end(&mut self, start: u64, time: Nanos) {
        let all = self.mappings.get_mut(&start).into_iter().flatten().rev();
        for mapping in all.take_while(|mapping| mapping.times.end == Nanos::MAX) {
            mapping.times.end = time;
        }
        self.changes.push(time);
    }

    fn end_all(&mut self, time: Nanos) {
        for start in std::mem::take(&mut self.open) {
            self.end(start, time);
        }
        self.changes.push(time);
    }

    /// Of the mappings at this time, the latest of those that start closest below the address.
    fn nearest(&self, address: Address, time: Nanos) -> Option<&Mapping> {
        let below = self.mappings.range(..=address.value).rev().flat_map(|(_, all)| all.iter().rev());
        let mut present = below.take(MAX_PASSED).filter(|mapping| mapping.times.contains(&time));
        let nearest = present.next()?;
        // With no process ids, two programs at one address cannot be told apart.
        let is_rivalled = address.pid.is_none() && present.next().is_some_and(|other| other.start == nearest.start);
        (!is_rivalled).then_some(nearest)
    }
}

pub fn build_id(value: Value<'_>) -> Option<Vec<u8>> {
    match value {
        Value::Array(bytes) => bytes.take(MAX_BUILD_ID).map(|byte| byte.as_u64().map(|byte| byte as u8)).collect(),
        Value::Blob(bytes) => Some(bytes[..bytes.len().min(MAX_BUILD_ID)].into()),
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
    fn a_dump_holds_before_it_and_a_library_while_it_is_loaded() {
        let script = "10 0 lttng_ust_statedump:start vpid=1
            11 0 lttng_ust_statedump:bin_info vpid=1 | baddr=0x1000 memsz=256 path=/app is_pic=1
            20 0 lttng_ust_lib:load vpid=1 | baddr=0x5000 memsz=256 path=/a.so
            30 0 lttng_ust_lib:unload vpid=1 | baddr=0x5000
            40 0 lttng_ust_lib:load vpid=1 | baddr=0x5000 memsz=256 path=/b.so
            50 0 lttng_ust_statedump:start vpid=1
            55 0 lttng_ust_statedump:bin_info vpid=1 | baddr=0x1000 memsz=256 path=/next is_pic=1";
        let library = [15, 25, 35, 45, 60].map(|time| (1, 0x5010, time));
        assert_eq!(paths(script, library), ["?", "/a.so", "?", "/b.so", "?"]);
        let program = [(1, 0x1000, 0), (1, 0x1100, 20), (2, 0x1000, 20), (1, 0x1000, 52)];
        assert_eq!(paths(script, program), ["/app", "?", "?", "/next"]);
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
