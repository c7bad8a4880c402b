//! Adds up stints.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tracemill_core::{Nanos, Note, SourceId};

use super::row::ThreadRow;
use crate::analysis::dense::grown;
use crate::analysis::results::Results;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint, ThreadState};
use crate::analysis::system::{CpuId, HostId, ThreadId};

pub struct Sums {
    /// By [`ThreadId`].
    threads: Vec<Sum>,
    /// By [`CpuId`].
    cpus: Vec<Option<CpuTimes>>,
    is_by_cpu: bool,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    running: u64,
    runnable: u64,
    blocked: u64,
    uninterruptible: u64,
    unknown: u64,
    switches: u64,
    preemptions: u64,
    wakeups: u64,
    latencies: u64,
    worst: Option<Latency>,
    is_picked: bool,
    /// Whether any stint overlaps the time range.
    is_in_range: bool,
}

#[derive(Clone, Copy)]
struct Latency {
    duration: u64,
    start: Nanos,
    thread: ThreadId,
}

struct CpuTimes {
    source: SourceId,
    host: HostId,
    first_start: Nanos,
    /// The time for which it is known who had it.
    known: u64,
    idle: u64,
    selected: Sum,
}

impl Sums {
    pub fn new(is_by_cpu: bool) -> Self {
        Self { threads: Vec::new(), cpus: Vec::new(), is_by_cpu }
    }

    pub fn by_thread(&self, scene: &Scene) -> Vec<ThreadRow> {
        let capacities = self.capacities();
        let row = |(id, sum): (ThreadId, &Sum)| {
            let facts = scene.threads().facts(id);
            let process = facts.pid.filter(|&pid| Some(pid) != facts.tid);
            let of_process = process.map(|pid| format!(" of {} {pid}", facts.process.unwrap_or("process")));
            ThreadRow {
                tid: facts.tid,
                name: facts.name.map(String::from),
                title: scene.thread_name(id) + &of_process.unwrap_or_default(),
                ..sum.row_of_process(id, &capacities, scene)
            }
        };
        self.selected_threads(scene).map(row).collect()
    }

    /// A thread whose process is not known is one of its own.
    pub fn by_process(&self, scene: &Scene) -> Vec<ThreadRow> {
        let mut processes = BTreeMap::<_, (ThreadId, Sum)>::new();
        for (id, sum) in self.selected_threads(scene) {
            let alone = scene.threads().facts(id).pid.is_none().then_some(id.index());
            processes.entry((scene.threads().get(id).process, alone)).or_insert((id, Sum::default())).1.merge(sum);
        }
        let capacities = self.capacities();
        let row = |(member, sum): &(ThreadId, Sum)| {
            let row = sum.row_of_process(*member, &capacities, scene);
            let facts = scene.threads().facts(*member);
            match facts.pid {
                Some(pid) => {
                    let title = format!("{} {pid}", facts.process.unwrap_or("process"));
                    ThreadRow { name: row.process.clone(), title, ..row }
                }
                None => {
                    let name = facts.name.map(String::from);
                    ThreadRow { tid: facts.tid, name, title: scene.thread_name(*member), ..row }
                }
            }
        };
        processes.values().map(row).collect()
    }

    pub fn by_cpu(&self, scene: &Scene) -> Vec<ThreadRow> {
        let mut starts = HashMap::default();
        for cpu in self.cpus.iter().flatten() {
            let start = starts.entry(cpu.source).or_insert(cpu.first_start);
            *start = cpu.first_start.min(*start);
        }
        let row = |(id, source): (CpuId, SourceId)| {
            let start = *starts.get(&source)?;
            let extent = scene.tables.extents[source.index()];
            let recorded = extent.map_or(0, |extent| scene.inside(source, start, extent.end));
            let cpu = self.cpu(id);
            let known = cpu.map_or(0, |cpu| cpu.known);
            let number = scene.system.cpu_number(id);
            Some(ThreadRow {
                host: scene.threads().name_of_host(scene.system.host_of_source(source)).map(String::from),
                cpu: number,
                idle: Some(cpu.map_or(0, |cpu| cpu.idle)),
                unknown: recorded.saturating_sub(known),
                title: format!("CPU {}", number.unwrap_or(0)),
                ..cpu.map_or_else(Sum::default, |cpu| cpu.selected).row(known, scene)
            })
        };
        let mut rows: Vec<_> = scene.system.cpus().filter_map(row).collect();
        rows.sort_by(|a, b| (&a.host, a.cpu).cmp(&(&b.host, b.cpu)));
        rows
    }

    /// Names the CPUs that have events and no switch, where others have switches.
    pub fn warning_on_still_cpus(&self, scene: &Scene) -> Option<Note> {
        let switching: HashSet<_> = self.cpus.iter().flatten().map(|cpu| cpu.source).collect();
        let mut still =
            scene.system.cpus().filter(|(id, source)| switching.contains(source) && self.cpu(*id).is_none());
        let first = scene.system.cpu_number(still.next()?.0)?;
        let others = match still.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let reason =
            format!("no switch is recorded on CPU {first}{others}, so the time of the threads there is unknown");
        Some(Note::warning("".as_ref(), reason))
    }

    fn cpu(&self, id: CpuId) -> Option<&CpuTimes> {
        self.cpus.get(id.index())?.as_ref()
    }

    fn selected_threads<'a>(&'a self, scene: &'a Scene) -> impl Iterator<Item = (ThreadId, &'a Sum)> {
        let all = scene.threads().ids().zip(&self.threads);
        all.filter(move |&(id, sum)| sum.is_picked && sum.is_in_range && !scene.threads().get(id).is_idle_task())
    }

    /// By host, the known time of its CPUs.
    fn capacities(&self) -> HashMap<HostId, u64> {
        let mut capacities = HashMap::<_, u64>::default();
        for cpu in self.cpus.iter().flatten() {
            let capacity = capacities.entry(cpu.host).or_default();
            *capacity = capacity.saturating_add(cpu.known);
        }
        capacities
    }

    #[inline(always)]
    fn add_to_cpu(&mut self, id: CpuId, stint: &Stint, inside: u64, scene: &Scene) {
        let cpu = grown(&mut self.cpus, id.index()).get_or_insert_with(|| {
            let host = scene.threads().host_of(stint.thread);
            CpuTimes {
                source: stint.source,
                host,
                first_start: stint.start,
                known: 0,
                idle: 0,
                selected: Sum::default(),
            }
        });
        if stint.state == ThreadState::Running {
            cpu.known = cpu.known.saturating_add(inside);
        }
        if !self.is_by_cpu {
            return;
        }
        if scene.threads().get(stint.thread).is_idle() {
            cpu.idle = cpu.idle.saturating_add(if stint.state == ThreadState::Running { inside } else { 0 });
        } else if stint.is_picked {
            cpu.selected.add(stint, inside, scene);
        }
    }
}

impl Results for Sums {
    #[inline(always)]
    fn schedule(&mut self, scene: &Scene, what: Schedule<'_>) {
        let Schedule::Ended(stint) = what else { return };
        let inside = scene.inside(stint.source, stint.start, stint.end);
        grown(&mut self.threads, stint.thread.index()).add(stint, inside, scene);
        if let Some(cpu) = stint.cpu {
            self.add_to_cpu(cpu, stint, inside, scene);
        }
    }
}

impl Sum {
    /// A switch or a wake-up's latency counts if it ends in the time range.
    #[inline(always)]
    fn add(&mut self, stint: &Stint, inside: u64, scene: &Scene) {
        self.is_picked |= stint.is_picked;
        let time = match stint.state {
            ThreadState::Running => &mut self.running,
            ThreadState::Runnable => &mut self.runnable,
            ThreadState::Blocked => &mut self.blocked,
            ThreadState::Unknown => &mut self.unknown,
            ThreadState::Unstarted => return,
        };
        *time = time.saturating_add(inside);
        if stint.wait.is_uninterruptible {
            self.uninterruptible = self.uninterruptible.saturating_add(inside);
        }
        let ends_in_range = !scene.has_window() || scene.window(stint.source).contains(stint.end);
        self.is_in_range |= ends_in_range || inside > 0;
        if !ends_in_range {
            return;
        }
        self.switches += u64::from(stint.ends_with_switch);
        self.preemptions += u64::from(stint.ends_with_switch && stint.next == Some(ThreadState::Runnable));
        if let Some(duration) = stint.latency() {
            self.wakeups += 1;
            self.latencies = self.latencies.saturating_add(duration);
            self.note_latency(Latency { duration, start: stint.end - Nanos::from(duration), thread: stint.thread });
        }
    }

    #[inline]
    fn note_latency(&mut self, latency: Latency) {
        if self.worst.is_none_or(|worst| worst.duration < latency.duration) {
            self.worst = Some(latency);
        }
    }

    fn merge(&mut self, other: &Self) {
        for (own, more) in [
            (&mut self.running, other.running),
            (&mut self.runnable, other.runnable),
            (&mut self.blocked, other.blocked),
            (&mut self.uninterruptible, other.uninterruptible),
            (&mut self.unknown, other.unknown),
            (&mut self.switches, other.switches),
            (&mut self.preemptions, other.preemptions),
            (&mut self.wakeups, other.wakeups),
            (&mut self.latencies, other.latencies),
        ] {
            *own = own.saturating_add(more);
        }
        if let Some(latency) = other.worst {
            self.note_latency(latency);
        }
    }

    fn row_of_process(&self, member: ThreadId, capacities: &HashMap<HostId, u64>, scene: &Scene) -> ThreadRow {
        let host = scene.threads().host_of(member);
        let facts = scene.threads().facts(member);
        ThreadRow {
            host: scene.threads().name_of_host(host).map(String::from),
            pid: facts.pid,
            process: facts.process.map(String::from),
            ..self.row(capacities.get(&host).copied().unwrap_or(0), scene)
        }
    }

    fn row(&self, capacity: u64, scene: &Scene) -> ThreadRow {
        ThreadRow {
            running: self.running,
            runnable: self.runnable,
            blocked: self.blocked,
            uninterruptible: self.uninterruptible,
            unknown: self.unknown,
            share: self.running as f64 / capacity.max(1) as f64,
            switches: self.switches,
            preemptions: self.preemptions,
            wakeups: self.wakeups,
            latency_mean: self.latencies.checked_div(self.wakeups),
            latency_max: self.worst.map(|worst| worst.duration),
            latency_max_ts: self.worst.map(|worst| worst.start),
            latency_max_tid: self.worst.and_then(|worst| scene.threads().get(worst.thread).tid),
            ..ThreadRow::default()
        }
    }
}
