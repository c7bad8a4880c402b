//! The checks that the hot loops make on each event's time.

/// Which times make the loop stop for a closer look.
#[derive(Clone, Copy)]
pub struct Guard {
    /// The last event's time.
    pub last: u64,
    /// The time of the event before that one.
    pub before_last: u64,
    /// A step back counts as larger than this, unless it is `u64::MAX`.
    pub max_step: u64,
    pub ceiling: u64,
    /// A time with none of these bits set may be blank memory; zero if that cannot be told.
    pub blank_mask: u64,
    /// The events before this bit have passed the closer look already. None of them steps back.
    pub trusted_until: u64,
}

impl Guard {
    /// Whether the next event may have this time with no closer look, were its memory known not to be blank.
    #[inline(always)]
    pub fn is_in_step(&self, cycles: u64) -> bool {
        cycles.wrapping_sub(self.last) <= self.max_step && cycles <= self.ceiling
    }

    #[inline(always)]
    pub(super) fn is_odd(&self, cycles: u64) -> bool {
        !self.is_in_step(cycles) || (cycles & self.blank_mask == 0 && self.blank_mask != 0)
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, cycles: u64) {
        self.before_last = self.last;
        self.last = cycles;
    }
}
