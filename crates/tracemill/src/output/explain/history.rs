//! Every thread's stints, linked so that any wait leads back to who is to blame for it.
//!
//! Which spans are the slowest shows only at the end, and a wait can reach any way back. So all is kept, in 32 bytes an
//! entry. Every link is to an earlier entry, so following links always ends.

use std::ops::Range;

use foldhash::HashMap;
use tracemill_core::{Error, Nanos, Result};

use super::journal::Journal;
use crate::analysis::dense::grown;
use crate::analysis::schedule::{Schedule, Stint, ThreadState, Wait, Waker};
use crate::analysis::system::{CpuId, ThreadId};

/// The place of an entry.
pub type Link = Option<u32>;

/// In a stored entry, for `None`.
const NO_LINK: u32 = u32::MAX;
/// The ids of the two situations that have no details.
const RUNNING: u32 = 0;
const RUNNABLE: u32 = 1;

pub struct History {
    journal: Journal<Stored>,
    /// Times are stored from this one on.
    origin: Option<Nanos>,
    situations: Vec<Situation>,
    situation_ids: HashMap<Situation, u32>,
    /// By [`ThreadId`].
    trails: Vec<Trail>,
    /// By [`CpuId`].
    cpus: Vec<CpuTrail>,
}

/// A stint, or the part of one up to a moment that another entry refers to.
pub struct Entry {
    pub times: Range<Nanos>,
    pub thread: ThreadId,
    pub situation: Situation,
    /// The same thread's entry before this.
    pub earlier: Link,
    /// Of a wait that a thread ended: that one's last entry before it did so. Of a wait for a CPU: that CPU's last
    /// entry. Of a run: the entry of whoever had the CPU before.
    pub blamed: Link,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Situation {
    pub state: ThreadState,
    pub wait: Wait,
    /// What ended the wait, unless that is a thread.
    pub interrupt: Waker,
}

/// The two times, and then the thread, the situation and the two links in half a word each.
type Stored = [u64; 4];

#[derive(Clone, Copy, Default)]
struct Trail {
    last: Link,
    /// The end of that entry.
    until: Nanos,
    /// Where it runs now.
    cpu: Option<CpuId>,
    is_off_cpu: bool,
    /// The last entry of the thread that has begun to wake it.
    waker: Link,
}

#[derive(Clone, Copy, Default)]
struct CpuTrail {
    last: Link,
    occupant: Option<ThreadId>,
}

impl History {
    pub fn new() -> Self {
        let plain = |state| Situation { state, ..Situation::default() };
        Self {
            journal: Journal::new(),
            origin: None,
            situations: vec![plain(ThreadState::Running), plain(ThreadState::Runnable)],
            situation_ids: HashMap::default(),
            trails: Vec::new(),
            cpus: Vec::new(),
        }
    }

    #[inline]
    pub fn record(&mut self, what: Schedule<'_>) {
        match what {
            Schedule::Ended(stint) => self.add_stint(stint),
            Schedule::Waking { waker, woken, time } => self.trail(woken).waker = self.reach(waker, time),
            Schedule::Switch { cpu, time, to, .. } => {
                self.cpu_trail(cpu).occupant = to;
                if let Some(thread) = to {
                    let trail = self.trail(thread);
                    trail.cpu = Some(cpu);
                    trail.until = if trail.last.is_some() { trail.until.max(time) } else { time };
                }
            }
        }
    }

    /// A thread's last entry. If it is running, there is one that reaches this time.
    #[inline]
    pub fn reach(&mut self, thread: ThreadId, time: Nanos) -> Link {
        let Trail { cpu, until, .. } = *self.trail(thread);
        if let Some(cpu) = cpu.filter(|_| until < time) {
            self.add_run(thread, cpu, until..time);
        }
        self.trail(thread).last
    }

    /// Whether it is known to be waiting.
    pub fn is_off_cpu(&mut self, thread: ThreadId) -> bool {
        self.trail(thread).is_off_cpu
    }

    pub fn flush(&mut self) -> Result<()> {
        // Far fewer than this come between two calls.
        const MARGIN: usize = 1 << 26;
        if self.journal.len() > NO_LINK as usize - MARGIN {
            return Err(Error::new("there are more than 4 billion changes of thread states")
                .advise("Cut the trace first, with `convert --keep-context` and a time range."));
        }
        self.journal.spill()
    }

    pub fn entry(&mut self, place: u32) -> Result<Entry> {
        let [start, end, what, links] = self.journal.get(place as usize)?;
        let time = |stored: u64| self.origin.unwrap_or(0) + Nanos::from(stored as i64);
        let link = |stored: u64| Some(stored as u32).filter(|&place| place != NO_LINK);
        Ok(Entry {
            times: time(start)..time(end),
            thread: ThreadId::from_index((what >> 32) as u32),
            situation: self.situations[what as u32 as usize],
            earlier: link(links >> 32),
            blamed: link(links),
        })
    }

    #[inline]
    fn add_stint(&mut self, stint: &Stint) {
        let trail = self.trail(stint.thread);
        let start = if trail.last.is_some() { stint.start.max(trail.until) } else { stint.start };
        let times = start..stint.end.max(start);
        trail.cpu = None;
        trail.is_off_cpu = matches!(stint.next, Some(ThreadState::Runnable | ThreadState::Blocked));
        match (stint.state, stint.cpu) {
            (ThreadState::Running, Some(cpu)) => self.add_run(stint.thread, cpu, times),
            (ThreadState::Runnable, cpu) => {
                let holder = cpu.and_then(|cpu| self.reach_cpu(cpu, stint.end));
                self.add(stint.thread, times, RUNNABLE, holder);
            }
            (state, _) => {
                let waker = stint.wakeup.map_or(Waker::Unknown, |wakeup| wakeup.waker);
                let blamed = waker.thread().and_then(|_| self.trail(stint.thread).waker);
                let interrupt = if waker.thread().is_some() { Waker::Unknown } else { waker };
                let situation = self.situation_id(Situation { state, wait: stint.wait, interrupt });
                self.add(stint.thread, times, situation, blamed);
            }
        }
    }

    #[inline]
    fn reach_cpu(&mut self, cpu: CpuId, time: Nanos) -> Link {
        if let Some(occupant) = self.cpu_trail(cpu).occupant {
            self.reach(occupant, time);
        }
        self.cpu_trail(cpu).last
    }

    #[inline]
    fn add_run(&mut self, thread: ThreadId, cpu: CpuId, times: Range<Nanos>) {
        let before = self.cpu_trail(cpu).last;
        self.cpu_trail(cpu).last = self.add(thread, times, RUNNING, before);
    }

    #[inline]
    fn add(&mut self, thread: ThreadId, times: Range<Nanos>, situation: u32, blamed: Link) -> Link {
        let origin = *self.origin.get_or_insert(times.start);
        let place = Some(self.journal.len() as u32);
        let trail = self.trail(thread);
        let earlier = std::mem::replace(&mut trail.last, place);
        trail.until = times.end;
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        self.journal.push([
            (times.start - origin) as u64,
            (times.end - origin) as u64,
            pair(thread.index() as u32, situation),
            pair(earlier.unwrap_or(NO_LINK), blamed.unwrap_or(NO_LINK)),
        ]);
        place
    }

    fn situation_id(&mut self, situation: Situation) -> u32 {
        *self.situation_ids.entry(situation).or_insert_with(|| {
            self.situations.push(situation);
            self.situations.len() as u32 - 1
        })
    }

    #[inline]
    fn trail(&mut self, thread: ThreadId) -> &mut Trail {
        grown(&mut self.trails, thread.index())
    }

    #[inline]
    fn cpu_trail(&mut self, cpu: CpuId) -> &mut CpuTrail {
        grown(&mut self.cpus, cpu.index())
    }
}
