//! Replays an ovni trace into what each thread and CPU was doing.
//!
//! The [`Machine`] keeps for each thread a stack of values in each of some [`channels`]. The programming [`models`] are
//! tables that say which event pushes, pops or sets which value. The numbers of both are those of ovni's Paraver traces.
//! A CPU has no state but its threads, and shows the channels of the one that runs on it.
//!
//! The machine goes on after any [`Breach`] of a model, as near to what the event meant as it can.

mod breach;
pub mod channels;
mod editor;
mod labels;
mod machine;
pub mod marks;
pub mod models;
mod operation;
mod register;
mod replay;
#[cfg(test)]
pub mod script;
mod tasks;
#[cfg(test)]
pub mod tests;
mod thread;
mod topology;

pub use self::breach::Breaches;
pub use self::editor::Change;
pub use self::machine::Machine;
pub use self::operation::{Operation, is_ovni_class};
pub use self::replay::{Watcher, check, replay};
pub use self::thread::{State, Thread};
pub use self::topology::Topology;
