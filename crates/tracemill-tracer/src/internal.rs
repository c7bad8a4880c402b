//! What the macros and the C library need beyond the stable API. Any release may change it.

pub use crate::class::{Entries, OpenSpan};
pub use crate::clock::monotonic;
pub use crate::field::copy;
pub use crate::forks::unless_forking;
pub use crate::os::{SignalsBlocked, unnoticed};
#[cfg(target_os = "linux")]
pub use crate::process::START_IF_RECORDED;
pub use crate::recording::GENERATION;
use crate::recording::{Medium, active};
pub use crate::registry::{Entry, Role};
pub use crate::ring::SLOTS;
pub use crate::thread::{if_enabled, packets_begun, record};

/// Whether the recording overwrites its oldest events.
pub fn is_flight_recorder() -> bool {
    active().is_some_and(|recording| matches!(recording.medium, Medium::Flight(_)))
}
