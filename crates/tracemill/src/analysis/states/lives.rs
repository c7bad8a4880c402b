//! Each thread's present state, and the stints that its changes end.
//!
//! A stint is judged when it ends. It is unknown if the next event contradicts it. A thread that is off the CPUs may
//! be woken or run on any, so its stint is unknown from the first gap in the scheduler's events on. A running thread's
//! ends with a gap on its own CPU alone.

use serde::{Deserialize, Serialize};
use tracemill_core::{Nanos, SourceId};

use crate::analysis::dense::grown;
use crate::analysis::results::Results;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::ThreadState::{self, Blocked, Runnable, Running, Unknown, Unstarted};
use crate::analysis::schedule::{Leaving, Schedule, Stint, Wait, Waker, Wakeup};
use crate::analysis::step::Step;
use crate::analysis::system::{CpuId, ThreadId};

#[derive(Serialize, Deserialize)]
pub struct Lives {
    /// By [`ThreadId`].
    all: Vec<Life>,
    /// By [`CpuId`], the thread that is known to run there.
    occupants: Vec<Option<ThreadId>>,
    /// By [`SourceId`].
    recordings: Vec<Recording>,
    are_all_picked: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Life {
    /// `None` before it is met and after it ends, and for an idle task off its CPU.
    stint: Option<OpenStint>,
    /// A wake-up that has begun, and not yet made it runnable.
    waking: Option<Waking>,
    has_ended: bool,
    /// Whether a recording that has ended told its states.
    was_recorded: bool,
    is_picked: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Waking {
    wakeup: Wakeup,
    /// As for a stint.
    gaps_before: Option<u32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct OpenStint {
    state: ThreadState,
    start: Nanos,
    source: SourceId,
    cpu: Option<CpuId>,
    wait: Wait,
    /// Of a runnable thread that was not preempted.
    wakeup: Option<Wakeup>,
    /// How many gaps had begun before it; `None` if it began within one.
    gaps_before: Option<u32>,
}

/// What is known of one source of switches.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Recording {
    /// The time of its first event about a thread, until it has ended.
    start: Option<Nanos>,
    gap_starts: Vec<Nanos>,
    open_gaps: usize,
}

/// When and where something happens, and who is told.
pub struct Moment<'a, R: ?Sized> {
    pub scene: &'a Scene,
    pub results: &'a mut R,
    pub source: SourceId,
    pub time: Nanos,
}

/// The state that a thread goes into.
#[derive(Clone, Copy)]
struct Next {
    state: Option<ThreadState>,
    cpu: Option<CpuId>,
    wait: Wait,
    wakeup: Option<Wakeup>,
    /// Whether a switch takes it off its CPU.
    is_switch: bool,
}

impl<'a, R: ?Sized> Moment<'a, R> {
    #[inline(always)]
    pub fn of(step: &'a Step<'_>, results: &'a mut R) -> Self {
        Self { scene: step.scene, results, source: step.source, time: step.time }
    }
}

impl Next {
    fn state(state: ThreadState, cpu: Option<CpuId>) -> Self {
        Self { state: Some(state), cpu, ..Self::nothing() }
    }

    fn nothing() -> Self {
        Self { state: None, cpu: None, wait: Wait::default(), wakeup: None, is_switch: false }
    }
}

impl OpenStint {
    #[inline(always)]
    fn ended(&self, thread: ThreadId, end: Nanos, next: &Next, is_picked: bool) -> Stint {
        let Self { state, start, source, cpu, wait, .. } = *self;
        let wakeup = match state {
            Runnable => self.wakeup.filter(|_| next.state == Some(Running)),
            Running => None,
            _ => next.wakeup,
        };
        let ends_with_switch = next.is_switch;
        Stint { thread, source, state, start, end, cpu, wait, wakeup, next: next.state, ends_with_switch, is_picked }
    }
}

impl Recording {
    /// For what begins now.
    #[inline(always)]
    fn gaps_before(&self) -> Option<u32> {
        (self.open_gaps == 0).then_some(self.gap_starts.len() as u32)
    }

    /// The start of the gap that makes the rest of a stint unknown, if there is one.
    #[inline(always)]
    fn known_until(&self, stint: &OpenStint) -> Option<Nanos> {
        if self.gap_starts.is_empty() || !matches!(stint.state, Runnable | Blocked) {
            return None;
        }
        let Some(gaps_before) = stint.gaps_before else { return Some(stint.start) };
        self.gap_starts.get(gaps_before as usize).copied()
    }
}

impl Lives {
    pub fn new(sources: usize, are_all_picked: bool) -> Self {
        Self { all: Vec::new(), occupants: Vec::new(), recordings: vec![Recording::default(); sources], are_all_picked }
    }

    #[inline]
    pub fn pick(&mut self, thread: ThreadId) {
        self.life(thread).is_picked = true;
    }

    pub fn switch<R: Results + ?Sized>(
        &mut self,
        cpu: CpuId,
        from: Option<ThreadId>,
        to: Option<ThreadId>,
        left: Leaving,
        at: &mut Moment<'_, R>,
    ) {
        let believed = self.occupant(cpu).take();
        let leaving = from.or(believed);
        if believed != leaving {
            if let Some(thread) = believed {
                self.contradict(thread, at);
                self.lose(thread, at);
            }
            if let Some(thread) = leaving {
                self.find_running(thread, at);
            }
        }
        if let Some(thread) = leaving {
            self.leave(thread, cpu, left, at);
        }
        if let Some(thread) = to {
            self.arrive(thread, cpu, at);
        }
        at.results
            .schedule(at.scene, Schedule::Switch { source: at.source, cpu, time: at.time, from: leaving, to, left });
    }

    /// The waker has begun. The thread may not even have left its CPU yet.
    pub fn begin_waking<R: Results + ?Sized>(&mut self, thread: ThreadId, wakeup: Wakeup, at: &mut Moment<'_, R>) {
        self.finish_waking_before_gap(thread, at);
        if self.meet(thread, at).is_none_or(|state| state == Runnable) {
            return;
        }
        let gaps_before = self.recordings[at.source.index()].gaps_before();
        self.life(thread).waking = Some(Waking { wakeup, gaps_before });
        if let Waker::Thread(waker) = wakeup.waker {
            at.results.schedule(at.scene, Schedule::Waking { waker, woken: thread, time: at.time });
        }
    }

    pub fn wake<R: Results + ?Sized>(
        &mut self,
        thread: ThreadId,
        wakeup: Wakeup,
        queue: Option<CpuId>,
        at: &mut Moment<'_, R>,
    ) {
        self.finish_waking_before_gap(thread, at);
        if self.life(thread).waking.is_none() {
            self.begin_waking(thread, wakeup, at);
        }
        let Some(waking) = self.life(thread).waking.take() else { return };
        if self.state(thread) != Some(Running) {
            let wakeup = Some(Wakeup { time: at.time, ..waking.wakeup });
            self.enter(thread, Next { wakeup, ..Next::state(Runnable, queue) }, at.time, at);
        }
    }

    /// A thread that has not been met is new.
    pub fn fork<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        if self.state(thread).is_none() {
            self.meet(thread, at);
            if let Some(stint) = &mut self.life(thread).stint {
                stint.state = Unstarted;
            }
        }
    }

    pub fn migrate<R: Results + ?Sized>(&mut self, thread: ThreadId, cpu: Option<CpuId>, at: &mut Moment<'_, R>) {
        if let Some(stint) = self.life(thread).stint.filter(|stint| stint.state == Runnable && stint.cpu != cpu) {
            let wakeup = stint.wakeup.filter(|_| self.known_until(&stint).is_none());
            self.enter(thread, Next { wakeup, ..Next::state(Runnable, cpu) }, at.time, at);
        }
    }

    /// Where no event ends a wake-up, a migration shows that it has ended, and in which queue.
    pub fn queue_woken<R: Results + ?Sized>(&mut self, thread: ThreadId, queue: CpuId, at: &mut Moment<'_, R>) {
        if matches!(self.state(thread), Some(Blocked | Unknown)) {
            self.finish_waking(thread, at);
        }
        self.infer_queue(thread, queue);
    }

    pub fn end<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        // If it still has a state, its last switch is missing.
        self.find_running(thread, at);
        self.enter_unusually(thread, Next::nothing(), at.time, at);
        self.life(thread).has_ended = true;
    }

    /// `cpu` is the one whose switches may be missing.
    pub fn begin_gap(&mut self, cpu: Option<CpuId>, at: &mut Moment<'_, dyn Results + '_>) {
        let recording = &mut self.recordings[at.source.index()];
        recording.gap_starts.push(at.time);
        recording.open_gaps += 1;
        let Some(cpu) = cpu else { return };
        if let Some(thread) = self.occupant(cpu).take() {
            self.lose(thread, at);
        }
        let switch =
            Schedule::Switch { source: at.source, cpu, time: at.time, from: None, to: None, left: Leaving::Unknown };
        at.results.schedule(at.scene, switch);
    }

    pub fn end_gap(&mut self, source: SourceId) {
        self.recordings[source.index()].open_gaps -= 1;
    }

    pub fn end_source(&mut self, at: &mut Moment<'_, dyn Results + '_>) {
        if self.recordings[at.source.index()].start.is_none() {
            return;
        }
        let threads = at.scene.threads();
        let host = at.scene.system.host_of_source(at.source);
        for thread in threads.ids() {
            // One that has a CPU to itself has events, but is in no switch.
            if threads.get(thread).is_seen_alive() && threads.host_of(thread) == host && !self.life(thread).was_recorded
            {
                self.meet(thread, at);
            }
            let life = self.life(thread);
            let Some(stint) = life.stint.filter(|stint| stint.source == at.source) else { continue };
            // A wake-up from before the thread blocked was spent, since no run has followed.
            life.waking.take_if(|waking| waking.wakeup.time < stint.start);
            self.finish_waking(thread, at);
            self.enter_unusually(thread, Next::nothing(), at.time, at);
            self.life(thread).was_recorded = true;
        }
        self.recordings[at.source.index()].start = None;
    }

    /// After a restore, tells an output who has each CPU.
    pub fn tell_occupants(&self, scene: &Scene, results: &mut dyn Results) {
        for &thread in self.occupants.iter().flatten() {
            let stint = self.all.get(thread.index()).and_then(|life| life.stint);
            if let Some(OpenStint { source, start: time, cpu: Some(cpu), .. }) = stint {
                let left = Leaving::Unknown;
                results.schedule(scene, Schedule::Switch { source, cpu, time, from: None, to: Some(thread), left });
            }
        }
    }

    fn leave<R: Results + ?Sized>(&mut self, thread: ThreadId, cpu: CpuId, left: Leaving, at: &mut Moment<'_, R>) {
        let next = match left {
            _ if is_idle_task(thread, at.scene) => return self.enter_unusually(thread, Next::nothing(), at.time, at),
            Leaving::Runnable => Next::state(Runnable, Some(cpu)),
            Leaving::Blocked { is_uninterruptible } => {
                let wait = Wait { call: at.scene.tables.subjects.call(thread), is_uninterruptible };
                Next { wait, ..Next::state(Blocked, None) }
            }
            Leaving::Dead => Next::nothing(),
            Leaving::Unknown => Next::state(Unknown, None),
        };
        self.meet(thread, at);
        self.enter(thread, Next { is_switch: true, ..next }, at.time, at);
        let life = self.life(thread);
        life.has_ended = left == Leaving::Dead;
        if next.state != Some(Blocked) {
            life.waking = None;
        }
    }

    /// A thread that had a CPU may not have it any longer.
    fn lose<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        let next = if is_idle_task(thread, at.scene) { Next::nothing() } else { Next::state(Unknown, None) };
        self.life(thread).waking = None;
        self.enter_unusually(thread, next, at.time, at);
    }

    fn arrive<R: Results + ?Sized>(&mut self, thread: ThreadId, cpu: CpuId, at: &mut Moment<'_, R>) {
        // Where forks are not recorded, a dead thread's id may be a new one's.
        let is_revived = std::mem::take(&mut self.life(thread).has_ended);
        if !is_revived && !is_idle_task(thread, at.scene) {
            match self.meet(thread, at) {
                Some(Running) => self.contradict(thread, at),
                Some(Runnable) => self.infer_queue(thread, cpu),
                _ => {
                    self.finish_waking(thread, at);
                    self.infer_queue(thread, cpu);
                }
            }
        }
        self.enter(thread, Next::state(Running, Some(cpu)), at.time, at);
        *self.occupant(cpu) = Some(thread);
    }

    /// A thread has waited for the CPU that it gets, unless its migration may be in a gap.
    #[inline(always)]
    fn infer_queue(&mut self, thread: ThreadId, cpu: CpuId) {
        let Some(stint) = &mut grown(&mut self.all, thread.index()).stint else { return };
        let recording = &self.recordings[stint.source.index()];
        if stint.state == Runnable && stint.cpu.is_none() && recording.known_until(stint).is_none() {
            stint.cpu = Some(cpu);
        }
    }

    /// A wake-up of which only the beginning is recorded made its thread runnable then, or as soon as it had blocked.
    fn finish_waking<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        let life = self.life(thread);
        let off_cpu = life.stint.filter(|stint| !matches!(stint.state, Running | Runnable));
        let Some((waking, stint)) = life.waking.take().zip(off_cpu) else { return };
        let is_early = waking.wakeup.time < stint.start;
        if is_early && self.known_until(&stint).is_some() {
            // It may have been spent on keeping the thread on its CPU, and the true one be lost.
            return self.contradict(thread, at);
        }
        let time = waking.wakeup.time.max(stint.start);
        let wakeup = Some(Wakeup { time, ..waking.wakeup });
        self.enter(thread, Next { wakeup, ..Next::state(Runnable, None) }, time, at);
        // It is entered late, and gaps may have begun or ended meanwhile.
        if let Some(runnable) = self.life(thread).stint.as_mut().filter(|_| !is_early) {
            runnable.gaps_before = waking.gaps_before;
        }
    }

    /// What follows a gap belongs to another wake-up than one that began before it.
    #[inline(always)]
    fn finish_waking_before_gap<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        let now = self.recordings[at.source.index()].gaps_before();
        if self.life(thread).waking.as_ref().is_some_and(|waking| waking.gaps_before != now) {
            self.finish_waking(thread, at);
        }
    }

    /// A thread turns out to have had a CPU. Unless a gap explains that, its state has been wrong from the start.
    fn find_running<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        self.finish_waking(thread, at);
        let stint = self.life(thread).stint;
        if stint.is_some_and(|stint| self.known_until(&stint).is_none()) {
            self.contradict(thread, at);
        }
    }

    /// What was believed of a thread since its last change is not so.
    fn contradict<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) {
        let life = self.life(thread);
        life.waking = None;
        let Some(stint) = life.stint.as_mut().filter(|stint| stint.source == at.source) else { return };
        let cpu = stint.cpu.take();
        let was_running = stint.state == Running;
        stint.state = Unknown;
        if let Some(cpu) = cpu.filter(|_| was_running) {
            self.occupant(cpu).take_if(|occupant| *occupant == thread);
        }
    }

    /// A thread's state, which is unknown since the recording began if it has had none. `None` if it can have none.
    #[inline(always)]
    fn meet<R: Results + ?Sized>(&mut self, thread: ThreadId, at: &mut Moment<'_, R>) -> Option<ThreadState> {
        if self.state(thread).is_none() && !self.life(thread).has_ended {
            let start = *self.recordings[at.source.index()].start.get_or_insert(at.time);
            self.enter_unusually(thread, Next::state(Unknown, None), start, at);
        }
        self.state(thread)
    }

    /// Ends a thread's stint at `time`, and begins the next.
    #[inline(always)]
    fn enter<R: Results + ?Sized>(&mut self, thread: ThreadId, next: Next, mut time: Nanos, at: &mut Moment<'_, R>) {
        let life = grown(&mut self.all, thread.index());
        let recording = &mut self.recordings[at.source.index()];
        match &life.stint {
            // Of two recordings of one kernel, the first that meets a thread tells its states.
            Some(earlier) if earlier.source != at.source => return,
            Some(earlier) => {
                time = time.max(earlier.start);
                let stint = earlier.ended(thread, time, &next, self.are_all_picked || life.is_picked);
                match recording.known_until(earlier).filter(|&gap| gap < time) {
                    Some(gap) => report_across_gap(&stint, gap, at),
                    None => at.results.schedule(at.scene, Schedule::Ended(&stint)),
                }
            }
            None if thread == ThreadId::UNTRACKED || next.state.is_none() => return,
            None => {
                recording.start.get_or_insert(time);
            }
        }
        let gaps_before = recording.gaps_before();
        let Next { cpu, wait, wakeup, .. } = next;
        life.stint =
            next.state.map(|state| OpenStint { state, start: time, source: at.source, cpu, wait, wakeup, gaps_before });
    }

    /// The same for what seldom happens.
    #[inline(never)]
    fn enter_unusually<R: Results + ?Sized>(
        &mut self,
        thread: ThreadId,
        next: Next,
        time: Nanos,
        at: &mut Moment<'_, R>,
    ) {
        self.enter(thread, next, time, at);
    }

    fn known_until(&self, stint: &OpenStint) -> Option<Nanos> {
        self.recordings[stint.source.index()].known_until(stint)
    }

    #[inline(always)]
    fn state(&mut self, thread: ThreadId) -> Option<ThreadState> {
        self.life(thread).stint.as_ref().map(|stint| stint.state)
    }

    #[inline(always)]
    fn life(&mut self, thread: ThreadId) -> &mut Life {
        grown(&mut self.all, thread.index())
    }

    #[inline(always)]
    fn occupant(&mut self, cpu: CpuId) -> &mut Option<ThreadId> {
        grown(&mut self.occupants, cpu.index())
    }
}

/// Gives the part of a stint that is before a gap, and the rest as unknown.
#[cold]
fn report_across_gap<R: Results + ?Sized>(stint: &Stint, gap: Nanos, at: &mut Moment<'_, R>) {
    if gap > stint.start {
        let known = Stint { end: gap, wakeup: None, next: Some(Unknown), ends_with_switch: false, ..*stint };
        at.results.schedule(at.scene, Schedule::Ended(&known));
    }
    let wakeup = stint.wakeup.filter(|_| stint.state != Runnable);
    let rest =
        Stint { state: Unknown, start: gap.max(stint.start), cpu: None, wait: Wait::default(), wakeup, ..*stint };
    at.results.schedule(at.scene, Schedule::Ended(&rest));
}

fn is_idle_task(thread: ThreadId, scene: &Scene) -> bool {
    scene.threads().get(thread).is_idle_task()
}
