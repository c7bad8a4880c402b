//! A simulated scheduler, which writes a kernel's trace and a program's, and knows what each thread did and why.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use tempfile::TempDir;
use tracemill::ThreadState;

use crate::{pick, scenario};

/// A call that blocks, with the descriptor that it takes and that one's file.
const CALLS: [(&str, Option<(u32, &str)>); 3] =
    [("futex", None), ("read", Some((3, "/dev/tty"))), ("fsync", Some((4, "/data/log")))];

pub struct Scheduled {
    pub folder: TempDir,
    /// Each thread's follow on each other, from its first switch to the end of the trace.
    pub periods: Vec<Period>,
    /// In the order in which they begin.
    pub requests: Vec<Request>,
    /// The time of the last event before the first that is lost, on its CPU.
    pub first_loss: Option<u64>,
}

/// A stretch of one state. The idle tasks have the id 0.
#[derive(Debug, Clone)]
pub struct Period {
    pub tid: u64,
    pub times: Range<u64>,
    pub state: ThreadState,
    /// Where it runs or is queued.
    pub cpu: usize,
    pub syscall: Option<&'static str>,
    pub file: Option<&'static str>,
    pub ended_by: Option<Ender>,
    /// If it is a wait for a CPU that ends with getting one after a wake-up, when that was.
    pub woken_at: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub enum Ender {
    /// Which began to wake it at this time.
    Thread {
        tid: u64,
        time: u64,
    },
    Interrupt(&'static str),
}

pub struct Request {
    pub tid: u64,
    pub times: Range<u64>,
}

/// Which events a wake-up has.
#[derive(Clone, Copy, PartialEq)]
enum Wakeups {
    Waking,
    Wakeup,
    Both,
}

struct Thread {
    now: Period,
    /// The call that it must return from when it runs.
    call: Option<&'static str>,
    request: Option<u64>,
}

struct Cpu {
    /// An index of the threads.
    running: Option<usize>,
    idle_since: u64,
    /// How many more events it loses.
    losing: u32,
    has_lost: bool,
    last_recorded: u64,
}

struct Simulation {
    time: u64,
    wakeups: Wakeups,
    has_contexts: bool,
    /// What this kernel has in `prev_state` for a preemption.
    preempted: u64,
    threads: Vec<Thread>,
    cpus: Vec<Cpu>,
    kernel: String,
    user: String,
    periods: Vec<Period>,
    requests: Vec<Request>,
    first_loss: Option<u64>,
}

impl Scheduled {
    pub fn new(rng: &mut Rng) -> Self {
        let mut simulation = Simulation {
            time: 0,
            wakeups: pick(rng, &[Wakeups::Waking, Wakeups::Wakeup, Wakeups::Both]),
            has_contexts: rng.bool(),
            preempted: pick(rng, &[0, 256, 1024, 4096]),
            threads: Vec::new(),
            cpus: (0..rng.usize(1..4))
                .map(|_| Cpu { running: None, idle_since: 0, losing: 0, has_lost: false, last_recorded: 0 })
                .collect(),
            kernel: String::new(),
            user: "0 0 job_begin vpid=99 vtid=99\n0 0 job_end vpid=99 vtid=99\n".into(),
            periods: Vec::new(),
            requests: Vec::new(),
            first_loss: None,
        };
        simulation.boot(rng);
        let has_loss = rng.bool();
        for _ in 0..rng.usize(50..700) {
            let cpu = rng.usize(..simulation.cpus.len());
            if has_loss && rng.u8(..60) == 0 {
                simulation.cpus[cpu].losing = rng.u32(1..12);
            }
            simulation.time += rng.u64(1..100);
            simulation.step(rng, cpu);
        }
        simulation.shut_down();
        let Simulation { kernel, user, periods, mut requests, first_loss, .. } = simulation;
        requests.sort_by_key(|request| request.times.start);
        let folder = scenario::write(&format!("@kernel hostname=h domain=kernel\n{kernel}@ust hostname=h\n{user}"));
        Self { folder, periods, requests, first_loss }
    }
}

impl Period {
    fn new(tid: u64, state: ThreadState, cpu: usize, start: u64) -> Self {
        Self { tid, times: start..start, state, cpu, syscall: None, file: None, ended_by: None, woken_at: None }
    }
}

impl Simulation {
    /// Every CPU has a switch and every thread blocks, so that all is known from then on.
    fn boot(&mut self, rng: &mut Rng) {
        self.kernel_event(0, "lttng_statedump_block_device", "dev=8 diskname=sda");
        for cpu in 0..self.cpus.len() {
            self.kernel_event(cpu, "sched_switch", "prev_tid=0 prev_state=0 next_tid=0 next_comm=swapper");
        }
        for (index, tid) in (10..rng.u64(12..18)).enumerate() {
            self.kernel_event(0, "lttng_statedump_process_state", &format!("tid={tid} pid=10 name=t{tid}"));
            for (descriptor, file) in CALLS.into_iter().filter_map(|(_, file)| file) {
                self.kernel_event(
                    0,
                    "lttng_statedump_file_descriptor",
                    &format!("pid=10 fd={descriptor} filename={file}"),
                );
            }
            self.time += 1;
            let now = Period::new(tid, ThreadState::Unknown, 0, 0);
            self.threads.push(Thread { now, call: None, request: None });
            self.switch(0, 0, Some(index));
            self.time += 1;
            self.block(rng, 0, index);
        }
    }

    /// The recording goes on until all loss is counted.
    fn shut_down(&mut self) {
        self.time += 1;
        for cpu in 0..self.cpus.len() {
            self.cpus[cpu].losing = 0;
            self.kernel_event(cpu, "tick", "");
            if self.cpus[cpu].running.is_none() {
                self.end_idling(cpu);
            }
        }
        for index in 0..self.threads.len() {
            self.threads[index].now.woken_at = None;
            self.enter(index, ThreadState::Unknown, 0);
        }
    }

    fn step(&mut self, rng: &mut Rng, cpu: usize) {
        let waiting = self.any(rng, |period| period.state == ThreadState::Runnable && period.cpu == cpu);
        let blocked = self.any(rng, |period| period.state == ThreadState::Blocked);
        match (rng.u8(..10), self.cpus[cpu].running, blocked) {
            (0 | 1, _, Some(blocked)) => self.interrupt(rng, cpu, blocked),
            (2, ..) => self.migrate(rng, cpu),
            (3, ..) | (_, None, _) if waiting.is_some() => self.switch(cpu, self.preempted, waiting),
            (4 | 5, Some(running), Some(blocked)) => {
                let tid = self.threads[running].now.tid;
                self.wake(rng, cpu, blocked, Ender::Thread { tid, time: self.time });
            }
            (6 | 7, Some(running), _) => self.block(rng, cpu, running),
            (_, Some(running), _) => self.begin_or_end_request(cpu, running),
            _ => {}
        }
    }

    fn begin_or_end_request(&mut self, cpu: usize, index: usize) {
        let thread = &mut self.threads[index];
        let tid = thread.now.tid;
        let half = match thread.request.take() {
            Some(start) => {
                self.requests.push(Request { tid, times: start..self.time });
                "end"
            }
            None => {
                thread.request = Some(self.time);
                "begin"
            }
        };
        writeln!(self.user, "{} {cpu} job_{half} vpid=10 vtid={tid}", self.time).unwrap();
    }

    fn block(&mut self, rng: &mut Rng, cpu: usize, index: usize) {
        let (call, file) = pick(rng, &CALLS);
        let fields = file.map(|(descriptor, _)| format!("fd={descriptor}")).unwrap_or_default();
        self.kernel_event(cpu, &format!("syscall_entry_{call}"), &fields);
        self.time += 1;
        let next = self.any(rng, |period| period.state == ThreadState::Runnable && period.cpu == cpu);
        let state = pick(rng, &[1, 2, 130]);
        self.leave(cpu, state, next, ThreadState::Blocked);
        let thread = &mut self.threads[index];
        thread.call = Some(call);
        thread.now.syscall = Some(call);
        thread.now.file = file.map(|(_, file)| file);
    }

    fn interrupt(&mut self, rng: &mut Rng, cpu: usize, woken: usize) {
        let (handler, name) = pick(
            rng,
            &[("timer_hrtimer_expire", "timer"), ("irq_handler", "irq 9 (eth0)"), ("irq_handler", "disk sda")],
        );
        self.kernel_event(cpu, &format!("{handler}_entry"), "irq=9 name=eth0");
        if name == "disk sda" {
            self.kernel_event(cpu, "block_rq_complete", "dev=8 sector=1 nr_sector=1");
        }
        self.wake(rng, cpu, woken, Ender::Interrupt(name));
        self.kernel_event(cpu, &format!("{handler}_exit"), "irq=9");
    }

    fn wake(&mut self, rng: &mut Rng, cpu: usize, index: usize, ender: Ender) {
        let queue = rng.usize(..self.cpus.len());
        let tid = self.threads[index].now.tid;
        if self.wakeups != Wakeups::Wakeup {
            // The CPU has not been chosen yet.
            self.kernel_event(cpu, "sched_waking", &format!("tid={tid} target_cpu=0"));
        }
        self.time += u64::from(self.wakeups == Wakeups::Both);
        if self.wakeups != Wakeups::Waking {
            self.kernel_event(cpu, "sched_wakeup", &format!("tid={tid} target_cpu={queue}"));
        }
        self.threads[index].now.ended_by = Some(ender);
        self.enter(index, ThreadState::Runnable, queue);
        self.threads[index].now.woken_at = Some(self.time);
    }

    fn migrate(&mut self, rng: &mut Rng, cpu: usize) {
        let Some(index) = self.any(rng, |now| now.state == ThreadState::Runnable && now.cpu != cpu) else { return };
        let Period { tid, cpu: from, .. } = self.threads[index].now;
        self.kernel_event(cpu, "sched_migrate_task", &format!("tid={tid} orig_cpu={from} dest_cpu={cpu}"));
        let woken_at = self.threads[index].now.woken_at.take();
        self.enter(index, ThreadState::Runnable, cpu);
        self.threads[index].now.woken_at = woken_at;
    }

    fn switch(&mut self, cpu: usize, state: u64, next: Option<usize>) {
        self.leave(cpu, state, next, ThreadState::Runnable);
    }

    fn leave(&mut self, cpu: usize, recorded_state: u64, next: Option<usize>, state: ThreadState) {
        let tid = |index: Option<usize>| index.map_or(0, |index| self.threads[index].now.tid);
        let (previous, to) = (tid(self.cpus[cpu].running), tid(next));
        let name = if to == 0 { "swapper".into() } else { format!("t{to}") };
        let fields = format!("prev_tid={previous} prev_state={recorded_state} next_tid={to} next_comm={name}");
        self.kernel_event(cpu, "sched_switch", &fields);
        match std::mem::replace(&mut self.cpus[cpu].running, next) {
            Some(index) => self.enter(index, state, cpu),
            None => self.end_idling(cpu),
        }
        self.cpus[cpu].idle_since = self.time;
        let Some(index) = next else { return };
        self.enter(index, ThreadState::Running, cpu);
        if let Some(call) = self.threads[index].call.take() {
            self.kernel_event(cpu, &format!("syscall_exit_{call}"), "ret=0");
        }
    }

    fn end_idling(&mut self, cpu: usize) {
        let times = self.cpus[cpu].idle_since..self.time;
        self.periods.push(Period { times, ..Period::new(0, ThreadState::Running, cpu, 0) });
    }

    fn enter(&mut self, index: usize, state: ThreadState, cpu: usize) {
        let now = &mut self.threads[index].now;
        now.times.end = self.time;
        self.periods.push(std::mem::replace(now, Period::new(now.tid, state, cpu, self.time)));
    }

    fn any(&self, rng: &mut Rng, is_fit: impl Fn(&Period) -> bool) -> Option<usize> {
        let fit: Vec<_> = (0..self.threads.len()).filter(|&index| is_fit(&self.threads[index].now)).collect();
        rng.choice(fit)
    }

    fn kernel_event(&mut self, number: usize, name: &str, fields: &str) {
        let cpu = &mut self.cpus[number];
        let had_lost = std::mem::replace(&mut cpu.has_lost, cpu.losing > 0);
        if cpu.has_lost {
            cpu.losing -= 1;
            self.first_loss = Some(self.first_loss.unwrap_or(u64::MAX).min(cpu.last_recorded));
            return;
        }
        cpu.last_recorded = self.time;
        if had_lost {
            writeln!(self.kernel, "{} {number} LOST", self.time).unwrap();
        }
        let tid = cpu.running.map_or(0, |index| self.threads[index].now.tid);
        let context = if self.has_contexts { format!("tid={tid}") } else { String::new() };
        writeln!(self.kernel, "{} {number} {name} {context} | {fields}", self.time).unwrap();
    }
}
