//! A simulated Linux machine with a kernel trace and a user-space one, and the spans that really happened on it.
//!
//! Kernel events record no thread. Threads move between CPUs, end and are replaced under the same id, and some are in
//! containers, where all have the id 1.

use std::fmt::Write;

use fastrand::Rng;
use tempfile::TempDir;

use crate::{pick, scenario};

pub struct Machine {
    pub folder: TempDir,
    /// Those that have ended, with no loss taken into account.
    pub spans: Vec<TrueSpan>,
    /// Whether a stretch of kernel events was lost.
    pub has_loss: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrueSpan {
    pub ts: i128,
    pub dur: u64,
    pub name: String,
    pub tid: u64,
}

#[derive(Default)]
struct Thread {
    tid: u64,
    /// What it is in, outermost first: each one's name and start.
    open: Vec<(&'static str, u64)>,
}

#[derive(Default)]
struct Cpu {
    /// An index of the threads.
    running: Option<usize>,
    /// When that was switched in.
    since: Option<u64>,
    /// How many more events it loses.
    losing: u32,
    /// Whether the last of its events was lost.
    has_lost: bool,
}

#[derive(Default)]
struct Simulation {
    time: u64,
    threads: Vec<Thread>,
    cpus: Vec<Cpu>,
    kernel: String,
    user: String,
    spans: Vec<TrueSpan>,
}

impl Machine {
    pub fn new(rng: &mut Rng, may_lose: bool) -> Self {
        let mut simulation = Simulation::default();
        simulation.cpus.resize_with(rng.usize(1..4), Cpu::default);
        simulation.threads.extend((10..rng.u64(11..17)).map(|tid| Thread { tid, open: Vec::new() }));
        simulation.boot();
        let has_loss = may_lose && rng.bool();
        for _ in 0..rng.usize(50..600) {
            let cpu = rng.usize(..simulation.cpus.len());
            if has_loss && rng.u8(..40) == 0 {
                simulation.cpus[cpu].losing = rng.u32(1..8);
            }
            simulation.time += rng.u64(1..100);
            simulation.step(rng, cpu);
        }
        // The recording goes on until all loss is counted, and outlasts the programs'.
        for cpu in 0..simulation.cpus.len() {
            simulation.cpus[cpu].losing = 0;
            simulation.time += 1;
            simulation.kernel_event(cpu, "tick");
        }
        let Simulation { kernel, user, spans, .. } = simulation;
        let folder = scenario::write(&format!("@kernel hostname=h domain=kernel\n{kernel}@ust hostname=h\n{user}"));
        Self { folder, spans, has_loss }
    }
}

impl Thread {
    /// The id that it knows itself by.
    fn vtid(&self) -> u64 {
        if self.tid.is_multiple_of(3) { 1 } else { self.tid }
    }

    fn is_in_kernel(&self) -> bool {
        self.open.last().is_some_and(|(name, _)| name.starts_with("syscall"))
    }
}

impl Simulation {
    fn boot(&mut self) {
        for index in 0..self.threads.len() {
            let (tid, vtid) = (self.threads[index].tid, self.threads[index].vtid());
            self.kernel_event(0, &format!("lttng_statedump_process_state | tid={tid} pid={tid} name=t{tid}"));
            self.kernel_event(
                0,
                &format!("lttng_statedump_process_pid_ns | tid={tid} vtid={vtid} vpid={vtid} ns_inum={tid}"),
            );
        }
        // Each half is declared, whether it happens or not. No thread has this id.
        for name in ["job", "step"] {
            self.user += &format!(
                "0 0 {name}_begin vpid=99 vtid=99 pid_ns=99 | n=0\n0 0 {name}_end vpid=99 vtid=99 pid_ns=99\n"
            );
            self.spans.push(TrueSpan { ts: 0, dur: 0, name: name.into(), tid: 99 });
        }
    }

    fn step(&mut self, rng: &mut Rng, cpu: usize) {
        let Some(index) = self.cpus[cpu].running.filter(|_| rng.u8(..5) > 0) else { return self.switch(rng, cpu) };
        let thread = &mut self.threads[index];
        match rng.u8(..12) {
            0 => self.replace_a_thread(rng, cpu),
            1 if self.cpus[cpu].losing == 0 && !self.cpus[cpu].has_lost => {
                writeln!(self.kernel, "{} {cpu} PACKET", self.time).unwrap()
            }
            _ if thread.is_in_kernel() => {
                let name = self.close(index);
                self.kernel_event(cpu, &name.replace("syscall ", "syscall_exit_"));
            }
            2..6 => {
                let name = pick(rng, &["syscall read", "syscall futex"]);
                thread.open.push((name, self.time));
                self.kernel_event(cpu, &name.replace("syscall ", "syscall_entry_"));
            }
            6..9 if !thread.open.is_empty() => {
                let name = self.close(index);
                self.user_event(cpu, index, &format!("{name}_end"), "");
            }
            _ => {
                let name = pick(rng, &["job", "step"]);
                thread.open.push((name, self.time));
                self.user_event(cpu, index, &format!("{name}_begin"), &format!("| n={}", rng.u8(..4)));
            }
        }
    }

    fn switch(&mut self, rng: &mut Rng, cpu: usize) {
        let next = self.any_waiting(rng);
        let describe = |index: Option<usize>| match index {
            Some(index) => (self.threads[index].tid, format!("t{}", self.threads[index].tid)),
            None => (0, format!("swapper/{cpu}")),
        };
        let (prev_tid, prev_comm) = describe(self.cpus[cpu].running);
        let (next_tid, next_comm) = describe(next);
        let fields = format!("prev_comm={prev_comm} prev_tid={prev_tid} next_comm={next_comm} next_tid={next_tid}");
        self.kernel_event(cpu, &format!("sched_switch | {fields}"));
        if let Some(since) = self.cpus[cpu].since.replace(self.time) {
            self.spans.push(TrueSpan { ts: since.into(), dur: self.time - since, name: prev_comm, tid: prev_tid });
        }
        self.cpus[cpu].running = next;
    }

    /// A thread dies where it is, and a new one gets its id. That is never lost, since no reader could know of it.
    fn replace_a_thread(&mut self, rng: &mut Rng, cpu: usize) {
        let Some(index) = self.any_waiting(rng).filter(|_| self.cpus[cpu].losing == 0) else { return };
        let thread = &mut self.threads[index];
        thread.open.clear();
        let (tid, vtid) = (thread.tid, thread.vtid());
        let fields =
            format!("child_comm=t{tid} child_tid={tid} vtids=[{tid},{vtid}] child_pid={tid} child_ns_inum={tid}");
        self.kernel_event(cpu, &format!("sched_process_fork | {fields}"));
    }

    fn any_waiting(&self, rng: &mut Rng) -> Option<usize> {
        Some(rng.usize(..self.threads.len())).filter(|&index| self.cpus.iter().all(|cpu| cpu.running != Some(index)))
    }

    fn close(&mut self, index: usize) -> &'static str {
        let thread = &mut self.threads[index];
        let (name, start) = thread.open.pop().unwrap();
        self.spans.push(TrueSpan { ts: start.into(), dur: self.time - start, name: name.into(), tid: thread.tid });
        name
    }

    fn kernel_event(&mut self, number: usize, text: &str) {
        let cpu = &mut self.cpus[number];
        let had_lost = std::mem::replace(&mut cpu.has_lost, cpu.losing > 0);
        if cpu.has_lost {
            cpu.losing -= 1;
            return;
        }
        if had_lost {
            writeln!(self.kernel, "{} {number} LOST", self.time).unwrap();
        }
        writeln!(self.kernel, "{} {number} {text}", self.time).unwrap();
    }

    fn user_event(&mut self, cpu: usize, index: usize, name: &str, fields: &str) {
        let (tid, vtid) = (self.threads[index].tid, self.threads[index].vtid());
        writeln!(self.user, "{} {cpu} {name} vpid={vtid} vtid={vtid} pid_ns={tid} {fields}", self.time).unwrap();
    }
}
