//! How a command ends.

use tracemill::Outcome;

/// Each is its exit status.
#[derive(Clone, Copy)]
pub enum Status {
    Whole = 0,
    Refused = 1,
    Usage = 2,
    Damaged = 3,
    Regressed = 4,
}

impl Status {
    pub fn of(outcome: &Outcome) -> Self {
        if outcome.is_damaged() { Self::Damaged } else { Self::Whole }
    }
}
