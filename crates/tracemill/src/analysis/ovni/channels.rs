//! What a thread can show. A channel is known by its event type in Paraver, and its value 0 is nothing.

pub type Channel = u16;

/// A CPU shows these three. A thread shows only the second.
pub const PROCESS_ID: Channel = 1;
pub const THREAD_ID: Channel = 2;
pub const RUNNING_THREADS: Channel = 3;

pub const STATE: Channel = 4;
pub const AFFINITY: Channel = 6;
pub const FLUSH: Channel = 7;
pub const NOSV_TASK: Channel = 10;
pub const NOSV_TYPE: Channel = 11;
pub const NOSV_APPLICATION: Channel = 12;
pub const NOSV: Channel = 13;
pub const NOSV_RANK: Channel = 14;
pub const NOSV_BODY: Channel = 15;
pub const NOSV_PROGRESS: Channel = 16;
pub const TAMPI: Channel = 20;
pub const MPI: Channel = 25;
pub const NODES: Channel = 30;
pub const NANOS6_TASK: Channel = 35;
pub const NANOS6_TYPE: Channel = 36;
pub const NANOS6: Channel = 37;
pub const NANOS6_RANK: Channel = 38;
pub const NANOS6_ROLE: Channel = 39;
pub const NANOS6_PROGRESS: Channel = 40;
pub const KERNEL: Channel = 45;
pub const OPENMP: Channel = 50;
pub const OPENMP_LABEL: Channel = 51;
pub const OPENMP_TASK: Channel = 52;
/// That of the marks of type 0, and of the first hardware counter.
pub const FIRST_MARK: Channel = 100;
pub const FIRST_COUNTER: Channel = 200;
pub const MAX_COUNTERS: usize = 100;

/// The values of the channels of progress.
pub const PROGRESSING: i64 = 100;
pub const RESTING: i64 = 101;
pub const ABSORBING: i64 = 102;

/// When a thread shows a channel's value. It keeps the value meanwhile.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Always,
    /// Running, cooling or warming.
    WhileActive,
    WhileRunning,
}

#[inline]
pub fn shown(channel: Channel) -> Shown {
    match channel {
        STATE | AFFINITY | FLUSH | NANOS6_ROLE | KERNEL => Shown::Always,
        THREAD_ID | NOSV | TAMPI | NODES | NANOS6 | OPENMP | OPENMP_LABEL | OPENMP_TASK => Shown::WhileActive,
        FIRST_MARK.. => Shown::WhileActive,
        _ => Shown::WhileRunning,
    }
}

/// Whether a CPU shows that of the thread that runs on it.
#[inline]
pub fn is_shown_by_cpu(channel: Channel) -> bool {
    !matches!(channel, STATE | AFFINITY)
}

/// Whether a value may be pushed onto itself, or set again.
pub fn allows_repeats(channel: Channel) -> bool {
    !matches!(channel, FLUSH | TAMPI | MPI | NODES | NANOS6 | NANOS6_ROLE | KERNEL | NOSV_PROGRESS | NANOS6_PROGRESS)
}

/// Marks and counters have theirs from the trace.
pub fn title(channel: Channel) -> Option<&'static str> {
    Some(match channel {
        PROCESS_ID => "Process id",
        THREAD_ID => "Thread id",
        RUNNING_THREADS => "Running threads",
        STATE => "Thread state",
        AFFINITY => "CPU of the thread",
        FLUSH => "Trace flush",
        NOSV_TASK => "nOS-V task id",
        NOSV_TYPE => "nOS-V task type",
        NOSV_APPLICATION => "nOS-V task's application",
        NOSV => "nOS-V subsystem",
        NOSV_RANK => "nOS-V task's MPI rank, plus 1",
        NOSV_BODY => "nOS-V task's body id",
        NOSV_PROGRESS => "nOS-V progress",
        TAMPI => "TAMPI subsystem",
        MPI => "MPI function",
        NODES => "NODES subsystem",
        NANOS6_TASK => "Nanos6 task id",
        NANOS6_TYPE => "Nanos6 task type",
        NANOS6 => "Nanos6 subsystem",
        NANOS6_RANK => "Nanos6 task's MPI rank, plus 1",
        NANOS6_ROLE => "Nanos6 thread's role",
        NANOS6_PROGRESS => "Nanos6 progress",
        KERNEL => "Kernel context switch",
        OPENMP => "OpenMP subsystem",
        OPENMP_LABEL => "OpenMP label",
        OPENMP_TASK => "OpenMP task id",
        _ => return None,
    })
}
