//! The system model: which hosts, processes and threads there are, across all traces, and which thread runs where.
//!
//! [`System::observe`] takes each event in order and says which thread it ran in. That is, in this order of preference:
//! the thread that the event records; the one to which the last switch gave its CPU; a stand-in for whoever has that
//! CPU; or a thread that stands for the event's stream. Nothing is guessed: from a gap in the switches until the next
//! one, a CPU's events go to its stand-in.

mod cpus;
mod facts;
mod identity;
mod model;
mod recent;
mod setup;
#[cfg(test)]
mod tests;
mod threads;

pub use self::cpus::CpuId;
pub use self::facts::Change;
pub use self::model::{State, System};
pub use self::setup::Setup;
pub use self::threads::{HostId, MAX_THREADS, ProcessId, Role, ThreadId, Threads};
