//! A simulated nOS-V runtime on two nodes, whose trace keeps all of ovni's rules, and where its tasks really ran.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use tempfile::TempDir;

use crate::{ovni_script, pick};

const TYPES: [&str; 3] = ["gemm", "potrf", "trsm"];
/// Each pair's two codes.
const CALLS: [[&str; 2]; 4] = [["VAs", "VAS"], ["VAp", "VAP"], ["VSh", "VSf"], ["VMa", "VMA"]];
/// The same for those on other channels.
const TOGGLES: [[&str; 2]; 2] = [["VPr", "VPp"], ["MS[", "MS]"]];
const THREADS_OF_NODE: usize = 3;

pub struct Runtime {
    pub folder: TempDir,
    /// By a task's type, its rank and its CPU as `--group-by` spells that: for how long it ran.
    pub times: BTreeMap<[String; 3], u64>,
}

#[derive(Default)]
struct Thread {
    is_paused: bool,
    /// An index, or `None` for the virtual CPU.
    cpu: Option<usize>,
    open: Vec<Open>,
    /// By [`TOGGLES`].
    is_toggled: [bool; 2],
}

#[derive(Clone, Copy)]
enum Open {
    Call(&'static str),
    Task { id: usize, is_paused: bool },
}

#[derive(Default)]
struct Simulation {
    time: u64,
    script: String,
    threads: Vec<Thread>,
    tasks: usize,
    times: BTreeMap<[String; 3], u64>,
}

impl Runtime {
    pub fn new(rng: &mut Rng) -> Self {
        let mut simulation = Simulation::default();
        for thread in 0..2 * THREADS_OF_NODE {
            simulation.threads.push(Thread::default());
            simulation.emit(thread, "OHx -1");
            for (id, label) in (1..).zip(TYPES).filter(|_| thread % THREADS_OF_NODE == 0) {
                simulation.emit(thread, &format!("VYc {id} {label}"));
            }
        }
        for _ in 0..rng.usize(20..600) {
            simulation.pass(rng.u64(1..200));
            simulation.step(rng);
        }
        for thread in 0..simulation.threads.len() {
            simulation.finish(thread);
        }
        Self { folder: ovni_script::write(&simulation.script), times: simulation.times }
    }
}

impl Simulation {
    fn step(&mut self, rng: &mut Rng) {
        let own = rng.usize(..self.threads.len());
        let task = self.threads[own].task();
        match rng.u8(..10) {
            _ if self.threads[own].is_paused => self.resume(own),
            0 => {
                self.emit(own, "OHp");
                self.threads[own].is_paused = true;
            }
            1 => {
                let other = own - own % THREADS_OF_NODE + rng.usize(..THREADS_OF_NODE);
                self.pin(own, other, pick(rng, &[None, Some(0), Some(1)]));
            }
            2 => {
                let [begin, end] = pick(rng, &CALLS);
                self.emit(own, begin);
                self.threads[own].open.push(Open::Call(end));
            }
            3 | 4 if task.is_none_or(|(_, is_paused)| is_paused) => {
                self.tasks += 1;
                let id = self.tasks;
                self.emit(own, &format!("VTc {id} {}", 1 + id % TYPES.len()));
                self.emit(own, &format!("VTx {id} 0"));
                self.threads[own].open.push(Open::Task { id, is_paused: false });
            }
            3..=5 => self.turn_task(own),
            6 => self.toggle(own, 0),
            7 => self.toggle(own, 1),
            _ => self.end_innermost(own),
        }
    }

    fn pass(&mut self, nanos: u64) {
        self.time += nanos;
        for (place, thread) in self.threads.iter().enumerate().filter(|(_, thread)| !thread.is_paused) {
            if let Some((id, false)) = thread.task() {
                let cpu = thread.cpu.map_or("virtual".into(), |index| (10 + index).to_string());
                let key = [TYPES[id % TYPES.len()].into(), (place / THREADS_OF_NODE).to_string(), cpu];
                *self.times.entry(key).or_default() += nanos;
            }
        }
    }

    /// Events have times of their own, so that their order is the script's.
    fn emit(&mut self, thread: usize, event: &str) {
        self.pass(1);
        writeln!(self.script, "{} {}.{} {event}", self.time, ["a", "b"][thread / THREADS_OF_NODE], 1 + thread).unwrap();
    }

    fn is_free_for(&self, own: usize, cpu: Option<usize>) -> bool {
        let mut others = self.threads.iter().enumerate().filter(|&(place, _)| place != own);
        let is_neighbour = |place: usize| place / THREADS_OF_NODE == own / THREADS_OF_NODE;
        cpu.is_none() || !others.any(|(place, other)| is_neighbour(place) && !other.is_paused && other.cpu == cpu)
    }

    fn pin(&mut self, own: usize, other: usize, cpu: Option<usize>) {
        if self.threads[other].cpu != cpu && self.is_free_for(other, cpu) {
            let index = cpu.map_or(-1, |index| index as i32);
            self.emit(own, &if own == other { format!("OAs {index}") } else { format!("OAr {index} {}", 1 + other) });
            self.threads[other].cpu = cpu;
        }
    }

    fn resume(&mut self, own: usize) {
        if self.is_free_for(own, self.threads[own].cpu) {
            self.emit(own, "OHr");
            self.threads[own].is_paused = false;
        }
    }

    fn toggle(&mut self, own: usize, toggle: usize) {
        let was_toggled = self.threads[own].is_toggled[toggle];
        self.emit(own, TOGGLES[toggle][usize::from(was_toggled)]);
        self.threads[own].is_toggled[toggle] = !was_toggled;
    }

    fn turn_task(&mut self, own: usize) {
        let Some((id, is_paused)) = self.threads[own].task() else { return };
        self.emit(own, &format!("{} {id} 0", if is_paused { "VTr" } else { "VTp" }));
        let task = self.threads[own].open.iter_mut().rfind(|open| matches!(open, Open::Task { .. }));
        *task.unwrap() = Open::Task { id, is_paused: !is_paused };
    }

    fn end_innermost(&mut self, own: usize) {
        match self.threads[own].open.last() {
            Some(Open::Task { is_paused: true, .. }) => return self.turn_task(own),
            Some(&Open::Task { id, .. }) => self.emit(own, &format!("VTe {id} 0")),
            Some(&Open::Call(end)) => self.emit(own, end),
            None => {}
        }
        self.threads[own].open.pop();
    }

    /// The threads before it have ended, and those after it are paused on the way.
    fn finish(&mut self, own: usize) {
        for other in own + 1..self.threads.len() {
            if !self.threads[other].is_paused {
                self.emit(other, "OHp");
                self.threads[other].is_paused = true;
            }
        }
        if self.threads[own].is_paused {
            self.resume(own);
        }
        while !self.threads[own].open.is_empty() {
            self.end_innermost(own);
        }
        if self.threads[own].is_toggled[1] {
            self.toggle(own, 1);
        }
        self.emit(own, "OHe");
        self.threads[own].is_paused = true;
    }
}

impl Thread {
    /// The innermost, and whether it is paused.
    fn task(&self) -> Option<(usize, bool)> {
        self.open.iter().rev().find_map(|open| match *open {
            Open::Task { id, is_paused } => Some((id, is_paused)),
            Open::Call(_) => None,
        })
    }
}
