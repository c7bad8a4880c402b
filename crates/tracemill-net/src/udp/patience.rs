//! How long the receivers wait for what is missing, and for how many streams.

use std::time::{Duration, Instant};

/// How long a packet waits for those before it, and a final tally for the packets that it counts.
pub const PATIENCE: Duration = Duration::from_secs(2);
pub const MAX_STREAMS: usize = 1 << 16;

/// How long writing may wait for what is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// For [`PATIENCE`].
    Usual,
    /// Not at all, to free memory.
    Crowded,
    /// Not at all, and nothing more will come.
    Last,
}

/// Whether a stream or a file takes no more packets. `finished` is when its final tally came, if it did.
pub fn is_over(finished: Option<Instant>, urgency: Urgency) -> bool {
    urgency == Urgency::Last || finished.is_some_and(|finished| finished.elapsed() >= PATIENCE)
}
