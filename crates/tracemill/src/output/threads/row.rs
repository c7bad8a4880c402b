//! The times of one thread, process or CPU.

use tracemill_core::Nanos;

use crate::output::record::{Cell, Record, number, text};

/// Where the time of a thread went, or that of the threads of a process or on a CPU. Times are in nanoseconds.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ThreadRow {
    /// The host's name.
    pub host: Option<String>,
    /// The kernel's id of the process.
    pub pid: Option<u64>,
    /// The kernel's id of the thread. Threads that had the same one in turn have a row each.
    pub tid: Option<u64>,
    /// The thread's last name, or the process's in a row of one.
    pub name: Option<String>,
    /// The last name of the process.
    pub process: Option<String>,
    /// In a row of a CPU, its number.
    pub cpu: Option<u64>,
    /// The time on a CPU.
    pub running: u64,
    /// The time spent waiting for one.
    pub runnable: u64,
    /// The time spent waiting to be woken.
    pub blocked: u64,
    /// The part of that which was in Linux's state `D`, mostly for a disk.
    pub uninterruptible: u64,
    /// The time that the trace does not tell: before the first switch, and across a loss.
    pub unknown: u64,
    /// In a row of a CPU, the time for which it had nothing to run.
    pub idle: Option<u64>,
    /// `running`, as a part of the known time of all the host's CPUs; or in a row of a CPU, of that one's.
    pub share: f64,
    /// How often a CPU was left.
    pub switches: u64,
    /// How many of those times the thread could have gone on.
    pub preemptions: u64,
    /// How often a CPU was got after a wake-up.
    pub wakeups: u64,
    /// The mean time from such a wake-up to the CPU.
    pub latency_mean: Option<u64>,
    /// The longest.
    pub latency_max: Option<u64>,
    /// When that wake-up was.
    pub latency_max_ts: Option<Nanos>,
    /// The thread that it woke.
    pub latency_max_tid: Option<u64>,
    /// What the table calls it.
    pub(super) title: String,
}

impl Record for ThreadRow {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        vec![
            ("host", text(&self.host)),
            ("pid", Cell::Number(self.pid)),
            ("tid", Cell::Number(self.tid)),
            ("name", text(&self.name)),
            ("process", text(&self.process)),
            ("cpu", Cell::Number(self.cpu)),
            ("running", number(self.running)),
            ("runnable", number(self.runnable)),
            ("blocked", number(self.blocked)),
            ("uninterruptible", number(self.uninterruptible)),
            ("unknown", number(self.unknown)),
            ("idle", Cell::Number(self.idle)),
            ("share", Cell::Real(Some(self.share))),
            ("switches", number(self.switches)),
            ("preemptions", number(self.preemptions)),
            ("wakeups", number(self.wakeups)),
            ("latency_mean", Cell::Number(self.latency_mean)),
            ("latency_max", Cell::Number(self.latency_max)),
            ("latency_max_ts", Cell::Time(self.latency_max_ts)),
            ("latency_max_tid", Cell::Number(self.latency_max_tid)),
        ]
    }
}
