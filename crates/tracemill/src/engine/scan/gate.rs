//! Selecting by what only the merged order tells, such as the thread that a kernel event ran in.

use std::sync::Arc;

use super::run::Run;

/// Sees every event of a job, in order, and decides which of them the job gives.
pub trait Gate: Send {
    /// For each event of the run, whether it passes.
    fn judge(&mut self, run: &Run) -> Vec<bool>;

    /// Whether no further event will.
    fn is_shut(&self) -> bool;
}

/// Makes the gate of one job.
pub type GateMaker = Arc<dyn Fn() -> Box<dyn Gate> + Send + Sync>;
