//! Which of the events that explain waiting a trace has, and how to record those that it lacks.

use foldhash::HashSet;
use tracemill_core::{Error, Note, SourceId, StreamId};

use crate::analysis::activity::{Calling, Handler, Scheduling, WakeStage};
use crate::analysis::meaning::Class;
use crate::analysis::names::Names;
use crate::analysis::producers::{call_activity, scheduling_activity};
use crate::analysis::system::Setup;

const SCHEDULER_ADVICE: &str = "Record them with `lttng enable-event -k 'sched_switch,sched_wak*,sched_migrate_task,\
    sched_process_*'`, with `perf sched record -k mono`, or with `trace-cmd record -C mono -e sched`.";
const INTERRUPT_ADVICE: &str = "Add `lttng enable-event -k 'irq_*,x86_irq_vectors_*,timer_*,block_rq_*'`, or give perf or trace-cmd \
    `-e 'irq:*' -e 'timer:*' -e 'block:*'`.";
const CALL_ADVICE: &str = "Add `lttng enable-event -k --syscall --all` and `lttng enable-event -k 'lttng_statedump_*'`, \
    or give perf or trace-cmd `-e 'raw_syscalls:*'`.";

#[derive(Default)]
pub struct Recorded {
    pub has_switches: bool,
    /// Whether there is a kernel's trace, or one of a tracer that can record such.
    is_of_linux: bool,
    /// Each of these holds if some kernel's trace with switches lacks the events.
    lacks_wakeups: bool,
    lacks_interrupts: bool,
    lacks_timers: bool,
    lacks_calls: bool,
    /// The sources that have `sched_wakeup`.
    ending_wakeups: Vec<SourceId>,
    /// By [`StreamId`], whether it may have switches or wake-ups.
    schedules: Vec<bool>,
}

impl Recorded {
    pub fn new(setup: &Setup) -> Self {
        let mut recorded = Self::default();
        for source in setup.source_ids() {
            let opened = setup.opened.source(source);
            recorded.has_switches |= setup.has_switches(source);
            recorded.is_of_linux |= setup.is_kernel(source) || opened.info.env_text("domain") == Some("ust");
            let is_scheduling_kernel = setup.is_kernel(source) && setup.has_switches(source);
            let waking_groups = if is_scheduling_kernel { recorded.survey(source, setup) } else { HashSet::default() };
            let schedules = |group| waking_groups.contains(&group) || setup.has_switches_in(source, group);
            recorded.schedules.extend(opened.streams.iter().map(|stream| schedules(stream.info().group)));
        }
        recorded
    }

    pub fn may_schedule(&self, stream: StreamId) -> bool {
        self.schedules[stream.index()]
    }

    /// Whether an event tells when a wake-up has made its thread runnable.
    pub fn ends_wakeups(&self, source: SourceId) -> bool {
        self.ending_wakeups.contains(&source)
    }

    /// For a job that has nothing to say without switches.
    pub fn require_switches(&self) -> Result<(), Error> {
        if self.has_switches {
            return Ok(());
        }
        Err(Error::new("the trace has no events of a scheduler")
            .advise(format_args!("{SCHEDULER_ADVICE} For another system, name its switch with --switch.")))
    }

    /// For a trace that declares switches, and has none.
    pub fn warning_on_no_switch() -> Note {
        warning("no switch of threads was recorded", SCHEDULER_ADVICE)
    }

    /// What is lacking to tell thread states.
    pub fn warnings_on_states(&self) -> Vec<Note> {
        let reason = "the trace has no wake-ups, so a woken thread counts as blocked until it runs";
        self.lacks_wakeups.then(|| warning(reason, SCHEDULER_ADVICE)).into_iter().collect()
    }

    /// What is lacking to tell why threads wait.
    pub fn warnings_on_causes(&self) -> Vec<Note> {
        let mut notes = self.warnings_on_states();
        if self.is_of_linux && !self.has_switches {
            notes.push(warning(
                "the trace has no events of the scheduler, which tell why threads wait",
                SCHEDULER_ADVICE,
            ));
        }
        if self.lacks_interrupts && !self.lacks_wakeups {
            let reason = "the trace has no interrupts, so a wake-up by one is blamed on the thread that it interrupted";
            notes.push(warning(reason, INTERRUPT_ADVICE));
        } else if self.lacks_timers && !self.lacks_wakeups {
            let reason = "the trace has no timers, so a wake-up by one may be blamed on the thread that it interrupted";
            notes.push(warning(reason, INTERRUPT_ADVICE));
        }
        if self.lacks_calls {
            notes.push(warning("the trace has no system calls, which tell where threads block", CALL_ADVICE));
        }
        notes
    }

    /// Notes what a kernel's trace lacks, and gives the groups of its streams that may have wake-ups.
    fn survey(&mut self, source: SourceId, setup: &Setup) -> HashSet<u64> {
        let mut waking_groups = HashSet::default();
        let mut has_interrupts = false;
        let mut has_timers = false;
        let mut has_calls = false;
        let mut names = Names::default();
        for class in setup.opened.declared(setup.opened.source(source)) {
            let mut about = Class { class, declared: setup.declared(source), names: &mut names };
            match scheduling_activity(&mut about) {
                Some(Scheduling::Wake(wake)) if wake.stage != WakeStage::New => {
                    waking_groups.insert(class.group);
                    has_interrupts |= wake.flags.is_some();
                    has_timers |= wake.flags.is_some();
                    if wake.stage == WakeStage::Woken && !self.ends_wakeups(source) {
                        self.ending_wakeups.push(source);
                    }
                }
                Some(Scheduling::InterruptBegins { handler, .. }) => {
                    has_interrupts = true;
                    has_timers |= matches!(handler, Handler::Timer);
                }
                _ => has_calls |= matches!(call_activity(&mut about), Some(Calling::Entry(_))),
            }
        }
        self.lacks_wakeups |= waking_groups.is_empty();
        self.lacks_interrupts |= !has_interrupts;
        self.lacks_timers |= !has_timers;
        self.lacks_calls |= !has_calls;
        waking_groups
    }
}

fn warning(reason: &str, advice: &str) -> Note {
    Note::warning("".as_ref(), reason).advise(advice)
}
