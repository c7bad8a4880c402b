//! The words in which a kernel's producer says why threads run and wait, and what their system calls work on.

use tracemill_core::Locator;

use super::meaning::{Naming, Table};
use super::names::{NameId, Names};
use crate::engine::field::Access;

/// What an event tells of scheduling. Thread ids are the kernel's.
pub enum Scheduling {
    /// The system model tells the threads. `state` is Linux's, of the one that leaves; perf's own records have less.
    Switch {
        state: Option<Locator>,
        is_preempted: Option<Locator>,
    },
    Wake(Wake),
    /// A thread is made.
    Fork {
        child: Locator,
    },
    Migrate {
        tid: Locator,
        from: Option<Locator>,
        to: Locator,
    },
    InterruptBegins {
        name: Naming,
        handler: Handler,
    },
    InterruptEnds,
    /// This softirq is asked for.
    Raise {
        number: Locator,
    },
    /// A request to this disk is complete.
    DiskCompletes(Naming),
    NameDisk {
        table: Table,
        key: Locator,
        name: Naming,
    },
}

pub struct Wake {
    pub stage: WakeStage,
    pub tid: Locator,
    pub name: Option<Locator>,
    /// The CPU in whose queue the thread is put.
    pub cpu: Option<Locator>,
    /// Old kernels record attempts that fail, with 0 here.
    pub success: Option<Locator>,
    /// perf's `common_flags`, which say whether an interrupt is being served.
    pub flags: Option<Locator>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WakeStage {
    /// It begins, where the waker runs.
    Waking,
    /// The thread is runnable. This may be recorded on the CPU that it goes to.
    Woken,
    /// A new thread is.
    New,
}

pub enum Handler {
    Timer,
    Softirq { number: Locator },
    Other,
}

/// What an event tells of system calls and descriptors.
pub enum Calling {
    Entry(Entry),
    /// `pair` has the two descriptors that the call has made.
    Exit {
        result: Option<Locator>,
        pair: Option<Locator>,
    },
    Fork {
        child: Locator,
    },
    /// A state dump says which table of descriptors a thread has.
    HasTable {
        tid: Locator,
        table: Locator,
    },
    /// A state dump lists an open file.
    IsOpen {
        owner: DumpedOwner,
        descriptor: Locator,
        path: Locator,
        flags: Option<Locator>,
    },
}

pub enum DumpedOwner {
    Process(Locator),
    Table(Locator),
}

pub enum Entry {
    Named(Box<Call>),
    /// The field has a number, for which the function gives the call.
    Numbered {
        number: Locator,
        describe: Box<Describe>,
    },
}

pub type Describe = dyn Fn(u64, &mut Names) -> Call + Send + Sync;

/// A system call, and the arguments that say what it works on.
#[derive(Clone)]
pub struct Call {
    pub name: NameId,
    pub descriptor: Option<Access>,
    pub path: Option<Locator>,
    /// Where it may ask that the descriptor which it makes be closed by `exec`.
    pub flags: Option<Locator>,
    pub effect: Effect,
}

/// What a call that succeeds does to descriptors.
#[derive(Clone)]
pub enum Effect {
    None,
    /// Its result stands for its path.
    Opens,
    /// Its result stands for something with no path, such as a socket.
    Makes(NameId),
    /// The same for the pair that it gives, as for a pipe.
    MakesPair(NameId),
    /// Its result stands for the same as its descriptor; with a `command`, only if that is one that duplicates.
    Duplicates {
        command: Option<Access>,
    },
    /// Its descriptor is closed, and all up to `last`.
    Closes {
        last: Option<Access>,
    },
}
