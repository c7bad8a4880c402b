//! The analysis of thread states: when each thread ran, waited for a CPU or was blocked, and what woke it.
//!
//! A thread is runnable from `sched_wakeup`, or from `sched_waking` where only that follows. The waker is whoever ran
//! at the first of the two. [`Lives`] has each thread's state, and [`Interrupts`] what each CPU is serving.

mod interrupts;
mod lives;
mod needs;
#[cfg(test)]
mod tests;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Nanos, Result, Value};

use self::interrupts::Interrupts;
use self::lives::{Lives, Moment};
pub use self::needs::Recorded;
use super::activity::{Scheduling, Wake, WakeStage};
use super::checkpoint::{decode, encode};
use super::meaning::{Class, Fact, integer};
use super::naming::Namer;
use super::producers::scheduling_activity;
use super::results::Results;
use super::run::Study;
use super::scene::Scene;
use super::schedule::{Leaving, Schedule, Waker, Wakeup};
use super::step::{Analysis, Boundary, Step};
use super::system::{Change, CpuId, Role, ThreadId};
use crate::engine::select::Pick;

pub struct States {
    known: Known,
    recorded: Recorded,
    /// Whether only the threads of matching events are selected.
    picks_threads: bool,
    /// Whether wake-ups and migrations count as shown, by the states that they change.
    pub shows_wakeups: bool,
    /// What the system model has made of the event at hand.
    switch: Option<Switch>,
}

#[derive(Serialize, Deserialize)]
struct Known {
    lives: Lives,
    interrupts: Interrupts,
    namer: Namer,
}

struct Switch {
    cpu: CpuId,
    from: Option<ThreadId>,
    to: Option<ThreadId>,
}

#[derive(Default)]
struct Picked(HashSet<ThreadId>);

impl Results for Picked {
    fn schedule(&mut self, _: &Scene, what: Schedule<'_>) {
        if let Schedule::Ended(stint) = what
            && stint.is_picked
        {
            self.0.insert(stint.thread);
        }
    }
}

impl States {
    pub fn new(study: &Study) -> Self {
        let criteria = &study.trace().criteria;
        let picks_threads = criteria.is_by_class() || criteria.limit.is_some();
        let lives = Lives::new(study.setup().source_ids().count(), !picks_threads);
        let known = Known { lives, interrupts: Interrupts::default(), namer: Namer::default() };
        Self { known, recorded: Recorded::new(study.setup()), picks_threads, shows_wakeups: false, switch: None }
    }

    /// For an output that needs to know of each stint whether its thread will be picked. `with` adds the analyses that
    /// the job has beside this. If the selection picks threads, they read the trace once ahead.
    pub fn picked_ahead<A: Analysis>(study: &Study, with: impl Fn(Self) -> A) -> Result<A> {
        let mut states = Self::new(study);
        if states.picks_threads {
            let (analysed, _) = study.quiet().run_with(with(Self::new(study)), Picked::default())?;
            for thread in analysed.results.0 {
                states.known.lives.pick(thread);
            }
        }
        Ok(with(states))
    }

    pub fn recorded(&self) -> &Recorded {
        &self.recorded
    }

    #[inline(always)]
    fn act(&mut self, step: &mut Step<'_>, activity: &Scheduling, event: Event<'_>, results: &mut impl Results) {
        let Known { lives, interrupts, namer } = &mut self.known;
        let cpu = step.scene.system.cpu_of(event.batch().stream_id);
        let names = &mut step.scene.tables.names;
        match activity {
            Scheduling::Switch { state, is_preempted } => {
                let Some(Switch { cpu, from, to }) = self.switch.take() else { return };
                let is_exiting = from.is_some_and(|from| step.scene.threads().get(from).is_exiting());
                let left = match (state, is_preempted) {
                    (Some(state), _) => leaving(state.slot(event), is_exiting),
                    (None, Some(flag)) if flag.slot(event) != 0 => Leaving::Runnable,
                    (None, Some(_)) if is_exiting => Leaving::Dead,
                    (None, Some(_)) => Leaving::Blocked { is_uninterruptible: false },
                    (None, None) => Leaving::Unknown,
                };
                interrupts.clear(cpu);
                lives.switch(cpu, from, to, left, &mut Moment::of(step, results));
            }
            Scheduling::Wake(wake) => self.wake(step, wake, cpu, event, results),
            Scheduling::Fork { child } => {
                let child = step.scene.system.kernel_thread(step.source, child.slot(event));
                lives.fork(child, &mut Moment::of(step, results));
            }
            Scheduling::Migrate { tid, from, to } => {
                let system = &mut step.scene.system;
                let thread = system.kernel_thread(step.source, tid.slot(event));
                let from = from.as_ref().filter(|_| !self.recorded.ends_wakeups(step.source));
                let from = from.and_then(|from| system.numbered_cpu(step.source, from.slot(event)));
                let to = system.numbered_cpu(step.source, to.slot(event));
                let at = &mut Moment::of(step, results);
                if let Some(queue) = from {
                    lives.queue_woken(thread, queue, at);
                }
                lives.migrate(thread, to, at);
            }
            Scheduling::InterruptBegins { name, handler } => {
                interrupts.begin(cpu, namer.name(name, event, names), handler, event, step.thread);
            }
            Scheduling::InterruptEnds => interrupts.end(cpu),
            Scheduling::Raise { number } => interrupts.raise(cpu, number.slot(event), step.thread),
            Scheduling::DiskCompletes(disk) => interrupts.complete(cpu, namer.name(disk, event, names)),
            Scheduling::NameDisk { table, key, name } => {
                let name = namer.name(name, event, names);
                namer.define(*table, key, name, event);
            }
        }
    }

    fn wake(
        &mut self,
        step: &mut Step<'_>,
        wake: &Wake,
        cpu: Option<CpuId>,
        event: Event<'_>,
        results: &mut impl Results,
    ) {
        if wake.success.as_ref().is_some_and(|success| success.slot(event) == 0) {
            return;
        }
        let system = &mut step.scene.system;
        let thread = system.kernel_thread(step.source, wake.tid.slot(event));
        if system.threads().get(thread).name.is_none()
            && let Some(Value::Text(name)) = wake.name.as_ref().map(|name| name.value(event))
        {
            system.name_thread(thread, name);
        }
        let flags = wake.flags.as_ref().map(|flags| flags.slot(event));
        let waker = match self.known.interrupts.waker(cpu, flags, step.thread) {
            Waker::Thread(own) => match system.threads().get(own).role {
                Role::Ordinary if own != ThreadId::UNTRACKED && own != thread => Waker::Thread(own),
                // An idle task wakes none of its own accord.
                Role::Idle(_) => Waker::Interrupt(None),
                _ => Waker::Unknown,
            },
            interrupt => interrupt,
        };
        let wakeup = Wakeup { time: step.time, waker, cpu };
        if wake.stage == WakeStage::Waking {
            return self.known.lives.begin_waking(thread, wakeup, &mut Moment::of(step, results));
        }
        let queue = wake.cpu.as_ref().and_then(|cpu| system.numbered_cpu(step.source, cpu.slot(event)));
        if wake.stage == WakeStage::New {
            self.known.lives.fork(thread, &mut Moment::of(step, results));
        }
        self.known.lives.wake(thread, wakeup, queue, &mut Moment::of(step, results));
    }
}

impl Analysis for States {
    /// `None` for a class that can only pick its thread.
    type Plan = Option<Scheduling>;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Self::Plan> {
        let source = event.batch().source_id;
        let setup = &scene.system.setup;
        let class = event.class();
        let activity = match setup.fact(class) {
            Some(Fact::Switch { .. } | Fact::SwitchOut { .. }) => {
                let is_preempted = integer(class, &["is_preempted"]).filter(|_| class.is_of_side_band());
                Some(Scheduling::Switch { state: integer(class, &["prev_state"]), is_preempted })
            }
            _ if setup.is_kernel(source) && setup.has_switches(source) => scheduling_activity(&mut Class {
                class,
                declared: setup.declared(source),
                names: &mut scene.tables.names,
            }),
            _ => None,
        };
        (activity.is_some() || self.picks_threads).then_some(activity)
    }

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, plan: &Self::Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        if self.picks_threads && step.pick != Pick::No {
            self.known.lives.pick(step.thread);
        }
        if let Some(activity) = plan {
            self.act(step, activity, event, results);
        }
        self.shows_wakeups && matches!(plan, Some(Scheduling::Wake(_) | Scheduling::Migrate { .. }))
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, _: Event<'_>, results: &mut dyn Results) -> bool {
        match change {
            Change::Switched { cpu, from, to } => {
                if self.picks_threads && step.pick != Pick::No {
                    self.known.lives.pick(step.thread);
                }
                self.switch = Some(Switch { cpu, from, to });
            }
            Change::Ended(thread) => self.known.lives.end(thread, &mut Moment::of(step, results)),
            _ => {}
        }
        false
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, time: Nanos, results: &mut dyn Results) {
        let Known { lives, interrupts, .. } = &mut self.known;
        let scene = &*scene;
        let source_of = |stream| scene.system.setup.opened.stream(stream).source;
        match boundary {
            Boundary::GapBegins(stream) => {
                let cpu = scene.system.cpu_of(stream);
                if let Some(cpu) = cpu.filter(|_| scene.system.setup.is_kernel(source_of(stream))) {
                    interrupts.clear(cpu);
                }
                if self.recorded.may_schedule(stream) {
                    let cpu = cpu.filter(|_| scene.system.may_have_switches(stream));
                    lives.begin_gap(cpu, &mut Moment { scene, results, source: source_of(stream), time });
                }
            }
            Boundary::GapEnds(stream) if self.recorded.may_schedule(stream) => lives.end_gap(source_of(stream)),
            Boundary::GapEnds(_) => {}
            Boundary::SourceEnds(source) => lives.end_source(&mut Moment { scene, results, source, time }),
            Boundary::End => {
                for source in scene.system.setup.source_ids() {
                    lives.end_source(&mut Moment { scene, results, source, time });
                }
            }
        }
    }

    /// A thread that a limit has picked keeps its states until the end.
    fn is_pending(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(&self.known)
    }

    fn restore(&mut self, saved: &[u8], scene: &mut Scene, results: &mut dyn Results) -> Result<()> {
        self.known = decode(saved)?;
        self.known.lives.tell_occupants(scene, results);
        Ok(())
    }
}

/// What Linux's `prev_state` says. Each version has another high bit for preemption, and none has a low one.
fn leaving(state: u64, is_exiting: bool) -> Leaving {
    const UNINTERRUPTIBLE: u64 = 2;
    const DEAD_OR_ZOMBIE: u64 = 16 | 32;
    /// Dead before 4.14, and parked since.
    const DEAD_OR_PARKED: u64 = 64;
    /// Before 4.14, an idle kernel thread has this beside `UNINTERRUPTIBLE`.
    const NO_LOAD: u64 = 1024;
    if state & 0xFF == 0 {
        Leaving::Runnable
    } else if state & DEAD_OR_ZOMBIE != 0 || (state & DEAD_OR_PARKED != 0 && is_exiting) {
        Leaving::Dead
    } else {
        Leaving::Blocked { is_uninterruptible: state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE }
    }
}
