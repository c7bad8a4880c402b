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

/// What a [`Guard`] checks, for a loop that keeps the last time itself.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The bits of the clock that an event's header gives.
    time_mask: u64,
    max_step: u64,
    ceiling: u64,
    blank_mask: u64,
}

impl Limits {
    /// The time of an event whose header has `low`, after one at `clock`; `None` if that needs a closer look.
    #[inline(always)]
    pub fn next(&self, clock: u64, low: u64) -> Option<u64> {
        let step = low.wrapping_sub(clock) & self.time_mask;
        let cycles = clock.wrapping_add(step);
        (step <= self.max_step && cycles <= self.ceiling && cycles & self.blank_mask != 0).then_some(cycles)
    }
}

impl Guard {
    #[inline(always)]
    pub(super) fn limits(&self, time_mask: u64) -> Limits {
        let blank_mask = if self.blank_mask == 0 { u64::MAX } else { self.blank_mask };
        Limits { time_mask, max_step: self.max_step, ceiling: self.ceiling, blank_mask }
    }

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
