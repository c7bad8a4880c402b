//! The outcome of a recording.

use tracemill_base::Error;

/// What became of a recording's events.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The events that found no room, or could not be written or sent.
    pub dropped: u64,
    /// The first failure to write or send.
    pub failure: Option<Error>,
}
