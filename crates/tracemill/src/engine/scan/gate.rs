//! Selecting by what only the merged order tells, such as the thread that a kernel event ran in.

use std::sync::Arc;

use tracemill_core::Note;

use super::run::{Descriptions, Run};
use crate::engine::field::OwnedThreadFacts;

/// Sees every event of a job, in order, and decides which of them the job gives.
pub trait Gate: Send {
    /// For each event of the run, whether it passes.
    fn judge(&mut self, run: &Run) -> Vec<bool>;

    /// The threads of the events that have passed since this was last asked, if it tells them.
    fn take_threads(&mut self) -> Vec<Arc<OwnedThreadFacts>>;

    /// The same for what debug information says of them.
    fn take_descriptions(&mut self) -> Descriptions {
        Descriptions::default()
    }

    /// Whether the job cuts a time range out of the trace, which must not get the losses outside it.
    fn is_for_cut(&self) -> bool {
        false
    }

    /// Whether no further event will pass.
    fn is_shut(&self) -> bool;

    /// What the user must know of its verdicts, if it has not said that yet.
    fn take_warning(&mut self) -> Option<Note>;
}

/// Makes the gate of one job.
pub type GateMaker = Arc<dyn Fn() -> Box<dyn Gate> + Send + Sync>;
