//! How a command ends.

use tracemill::Outcome;

#[derive(Clone, Copy)]
pub enum Status {
    Whole,
    Refused,
    Usage,
    Damaged,
    Regressed,
    /// As the program that it has run.
    OfProgram(u8),
}

impl Status {
    pub fn of(outcome: &Outcome) -> Self {
        if outcome.is_damaged() { Self::Damaged } else { Self::Whole }
    }

    /// The exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Whole => 0,
            Self::Refused => 1,
            Self::Usage => 2,
            Self::Damaged => 3,
            Self::Regressed => 4,
            Self::OfProgram(code) => code,
        }
    }
}
