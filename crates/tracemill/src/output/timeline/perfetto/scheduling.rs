//! Switches and wake-ups as the events of ftrace from which Perfetto makes its CPU tracks and thread states.
//!
//! Perfetto makes a thread runnable at `sched_waking`, so that is written for the time at which it became so. It
//! refuses a switch from another thread than the last one came to, so a CPU is always left by whom it was given to.

use std::collections::BTreeMap;

use tracemill_core::{Nanos, SourceId};

use super::fields::{ftrace, packet, switch, trace, waking};
use crate::analysis::dense::grown;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Leaving, Schedule, Stint, ThreadState, Waker};
use crate::analysis::system::{CpuId, ThreadId};
use crate::output::print::out::Out;
use crate::output::protobuf::Message;

/// A CPU's events are written once they take this much.
const BUNDLE_BYTES: usize = 16 << 10;
/// Perfetto refuses higher numbers.
const MAX_CPUS: u64 = 4096;
/// With a CPU's number, the id of the thread that stands for whoever has it in a gap. It is above all others.
const FIRST_UNKNOWN: u32 = i32::MAX as u32 - MAX_CPUS as u32;
const IN_INTERRUPT: u64 = 0x08;

pub struct Ftrace {
    source: SourceId,
    cpus: BTreeMap<u64, Bundle>,
    /// How many switches of other sources, or of CPUs with too high a number, were left out.
    pub foreign_switches: u64,
    /// How often a thread's state became unknown, which Perfetto has no way to show.
    pub unknown_stints: u64,
    /// By [`ThreadId`].
    has_had_stint: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub tid: u32,
    pub name: &'a str,
}

#[derive(Default)]
struct Bundle {
    events: Message,
    /// Who has the CPU, as far as it is written.
    tid: u32,
    name: String,
    has_switched: bool,
}

impl Ftrace {
    pub fn new(source: SourceId) -> Self {
        Self { source, cpus: BTreeMap::new(), foreign_switches: 0, unknown_stints: 0, has_had_stint: Vec::new() }
    }

    pub fn record<'a>(
        &mut self,
        out: &mut Out,
        scene: &Scene,
        what: Schedule<'_>,
        mut task: impl FnMut(ThreadId) -> Task<'a>,
    ) {
        match what {
            Schedule::Switch { source, cpu, time, from, to, left } => {
                let Some(cpu) = number(cpu, scene).filter(|_| source == self.source) else {
                    self.foreign_switches += 1;
                    return;
                };
                if scene.window(source).contains(time) {
                    self.switch(cpu, time, from.map(&mut task), to.map_or(Task::unknown(cpu), task), left);
                    self.write(out, cpu, BUNDLE_BYTES);
                }
            }
            Schedule::Ended(stint) if stint.source == self.source => {
                let is_first = !std::mem::replace(grown(&mut self.has_had_stint, stint.thread.index()), true);
                if scene.inside(stint.source, stint.start, stint.end) > 0 {
                    self.unknown_stints += u64::from(stint.state == ThreadState::Unknown && !is_first);
                    self.cut_at_range(scene, stint, &mut task);
                }
                if let Some(wakeup) = stint.wakeup
                    && stint.next == Some(ThreadState::Runnable)
                    && scene.window(stint.source).contains(stint.end)
                {
                    let cpu = wakeup.cpu.and_then(|cpu| number(cpu, scene)).unwrap_or(0);
                    let waker = wakeup.waker.thread().map_or(0, |waker| task(waker).tid);
                    let is_interrupt = !matches!(wakeup.waker, Waker::Thread(_) | Waker::Unknown);
                    self.cpus.entry(cpu).or_default().wake(stint.end, waker, is_interrupt, task(stint.thread));
                    self.write(out, cpu, BUNDLE_BYTES);
                }
            }
            _ => {}
        }
    }

    /// Makes up the events that begin or end a stint at an edge of the time range.
    fn cut_at_range<'a>(&mut self, scene: &Scene, stint: &Stint, mut task: impl FnMut(ThreadId) -> Task<'a>) {
        let window = scene.window(stint.source);
        let cpu = stint.cpu.and_then(|cpu| number(cpu, scene));
        match (stint.state, cpu) {
            (ThreadState::Running, Some(cpu)) => {
                if stint.start < window.begin {
                    self.switch(cpu, window.begin, None, task(stint.thread), Leaving::Unknown);
                }
                if stint.end > window.end {
                    self.switch(cpu, window.end, Some(task(stint.thread)), Task::unknown(cpu), Leaving::Unknown);
                }
            }
            (ThreadState::Runnable, cpu) if stint.start < window.begin => {
                self.cpus.entry(cpu.unwrap_or(0)).or_default().wake(window.begin, 0, false, task(stint.thread));
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, out: &mut Out) {
        for cpu in self.cpus.keys().copied().collect::<Vec<_>>() {
            self.write(out, cpu, 1);
        }
    }

    fn switch(&mut self, cpu: u64, time: Nanos, from: Option<Task<'_>>, to: Task<'_>, left: Leaving) {
        let bundle = self.cpus.entry(cpu).or_default();
        let Some(from) = from else { return bundle.switch(time, to, Leaving::Unknown) };
        if !bundle.has_switched {
            bundle.tid = from.tid;
        } else if bundle.tid != from.tid {
            bundle.switch(time, from, Leaving::Unknown);
        }
        from.name.clone_into(&mut bundle.name);
        bundle.switch(time, to, left);
    }

    fn write(&mut self, out: &mut Out, cpu: u64, least_bytes: usize) {
        let Some(bundle) = self.cpus.get_mut(&cpu).filter(|bundle| bundle.events.0.len() >= least_bytes) else {
            return;
        };
        let mut message = Message::default();
        message.nested(trace::PACKET, |whole| whole.bytes(packet::FTRACE, &bundle.events.number(ftrace::CPU, cpu).0));
        out.bytes(&message.0);
        bundle.events.0.clear();
    }
}

impl Task<'_> {
    fn unknown(cpu: u64) -> Self {
        Self { tid: FIRST_UNKNOWN + cpu as u32, name: "(unknown)" }
    }
}

impl Bundle {
    fn wake(&mut self, time: Nanos, waker: u32, is_interrupt: bool, woken: Task<'_>) {
        self.events.nested(ftrace::EVENT, |event| {
            event.number(ftrace::TIMESTAMP, timestamp(time)).number(ftrace::PID, waker.into());
            event.number(ftrace::FLAGS, if is_interrupt { IN_INTERRUPT } else { 0 });
            event.nested(ftrace::WAKING, |about| {
                about.bytes(waking::NAME, woken.name.as_bytes()).number(waking::PID, woken.tid.into())
            })
        });
    }

    fn switch(&mut self, time: Nanos, to: Task<'_>, left: Leaving) {
        // The bits of Linux 4.4, which Perfetto assumes.
        let state = match left {
            Leaving::Runnable => 0,
            Leaving::Blocked { is_uninterruptible: false } | Leaving::Unknown => 1,
            Leaving::Blocked { is_uninterruptible: true } => 2,
            Leaving::Dead => 16,
        };
        self.events.nested(ftrace::EVENT, |event| {
            event.number(ftrace::TIMESTAMP, timestamp(time)).number(ftrace::PID, self.tid.into());
            event.nested(ftrace::SWITCH, |about| {
                about.bytes(switch::PREVIOUS_NAME, self.name.as_bytes()).number(switch::PREVIOUS_PID, self.tid.into());
                about.number(switch::PREVIOUS_STATE, state);
                about.bytes(switch::NEXT_NAME, to.name.as_bytes()).number(switch::NEXT_PID, to.tid.into())
            })
        });
        self.has_switched = true;
        self.tid = to.tid;
        to.name.clone_into(&mut self.name);
    }
}

fn number(cpu: CpuId, scene: &Scene) -> Option<u64> {
    Some(scene.system.cpu_number(cpu).unwrap_or(cpu.index() as u64)).filter(|&cpu| cpu < MAX_CPUS)
}

fn timestamp(time: Nanos) -> u64 {
    time.clamp(0, i64::MAX.into()) as u64
}
