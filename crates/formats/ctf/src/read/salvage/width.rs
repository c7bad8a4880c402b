//! How much of the clock an event's header gives.

/// The size of the narrowest time in an event's header.
#[derive(Clone, Copy)]
pub struct Width {
    pub bits: u32,
    /// One wrap, less a cycle.
    pub mask: u64,
}

impl Width {
    pub fn new(bits: u32) -> Self {
        Self { bits, mask: u64::MAX >> (64 - bits.clamp(1, 64)) }
    }

    /// About one wrap divided by `divisor`.
    pub fn part(self, divisor: u64) -> u64 {
        self.mask / divisor
    }

    /// Whether a narrow time can take this step. Any other was taken by a whole time, as in an extended header.
    pub fn allows(self, step: u64) -> bool {
        step <= self.mask
    }
}
