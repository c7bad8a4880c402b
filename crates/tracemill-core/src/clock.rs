//! Clocks, and the conversion of their cycles to nanoseconds.

use std::sync::Arc;

/// Nanoseconds from a clock's origin. Real traces hold times before 1970 and after 2262, so this is wide.
pub type Nanos = i128;

const GIGA: u64 = 1_000_000_000;

/// A trace's clock: `time = offset + scale(cycles)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Clock {
    pub name: String,
    /// Cycles a second; never zero.
    pub frequency: u64,
    pub offset_seconds: i64,
    pub offset_cycles: u64,
    /// Whether the origin is the Unix epoch, which makes the times comparable with other traces'.
    pub unix_epoch: bool,
    pub uuid: Option<[u8; 16]>,
    /// The origin, if it has a name and is not the Unix epoch.
    pub origin: Option<Arc<Identity>>,
    /// What tells this clock from all others, in any trace.
    pub identity: Option<Arc<Identity>>,
    pub rounding: Rounding,
}

/// How CTF 2 names a clock or an origin across traces. Two are the same if all three parts are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

/// The times of a trace at which its machine's own clocks were zero, where its [`Clock`] does not tell. Traces of one
/// machine are aligned by them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Landmarks {
    pub monotonic_zero: Option<Nanos>,
    pub unix_zero: Option<Nanos>,
    /// Whether this trace is moved to the times of another.
    pub gives_way: bool,
}

/// How cycles become nanoseconds when the frequency is not 1 GHz.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// The exact quotient, rounded down.
    Exact,
    /// Through a 64-bit float, as babeltrace2 does.
    Float,
}

impl Clock {
    /// The name of one whose cycles are those of `CLOCK_MONOTONIC`, as LTTng has it.
    pub const MONOTONIC: &str = "monotonic";

    /// A 1 GHz clock with no offset and an unknown origin.
    pub fn nanoseconds(name: &str) -> Self {
        Self {
            name: name.into(),
            frequency: GIGA,
            offset_seconds: 0,
            offset_cycles: 0,
            unix_epoch: false,
            uuid: None,
            origin: None,
            identity: None,
            rounding: Rounding::Exact,
        }
    }

    /// Whether the two are known to count from the same moment, so that their times can be compared.
    pub fn shares_origin(&self, other: &Self) -> bool {
        (self.unix_epoch && other.unix_epoch)
            || (self.origin.is_some() && self.origin == other.origin)
            || (self.identity.is_some() && self.identity == other.identity)
            || (self.uuid.is_some() && self.uuid == other.uuid)
    }

    /// Sets the offset, moving whole seconds out of `cycles`.
    pub fn with_offset(self, seconds: i128, cycles: i128) -> Self {
        let frequency = i128::from(self.frequency);
        let seconds = seconds.saturating_add(cycles.div_euclid(frequency)).clamp(i64::MIN.into(), i64::MAX.into());
        Self { offset_seconds: seconds as i64, offset_cycles: cycles.rem_euclid(frequency) as u64, ..self }
    }

    pub fn scale(&self) -> Scale {
        let frequency = self.frequency;
        let seconds = Nanos::from(self.offset_seconds) * Nanos::from(GIGA);
        let mut scale = Scale {
            frequency,
            hertz: frequency as f64,
            rounding: self.rounding,
            whole: GIGA / frequency,
            fraction: ((u128::from(GIGA % frequency) << 64) / u128::from(frequency)) as u64,
            carried: 0,
            base: seconds,
        };
        if self.rounding == Rounding::Exact && frequency != GIGA {
            scale.carried = self.offset_cycles;
        } else {
            scale.base += Nanos::from(scale.nanos(self.offset_cycles));
        }
        scale
    }
}

/// A [`Clock`] prepared for the hot path.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    frequency: u64,
    hertz: f64,
    rounding: Rounding,
    whole: u64,
    fraction: u64,
    /// Offset cycles that must be added before the division for it to be exact.
    carried: u64,
    /// The time at which [`Scale::nanos`] is zero.
    pub base: Nanos,
}

impl Scale {
    /// Nanoseconds from [`Scale::base`].
    #[inline(always)]
    pub fn nanos(&self, cycles: u64) -> u64 {
        if self.frequency == GIGA {
            return cycles;
        }
        if self.rounding == Rounding::Float {
            // Signed conversions are single instructions.
            let quick = (1e9 * cycles as i64 as f64 / self.hertz) as i64;
            return if (0..i64::MAX).contains(&quick) && cycles < 1 << 63 {
                quick as u64
            } else {
                self.far_nanos(cycles)
            };
        }
        // Multiplying by the reciprocal falls short by at most one, which the remainder shows.
        let cycles = cycles.wrapping_add(self.carried);
        let part = ((u128::from(cycles) * u128::from(self.fraction)) >> 64) as u64;
        let guess = cycles.wrapping_mul(self.whole).wrapping_add(part);
        let remainder = cycles.wrapping_mul(GIGA).wrapping_sub(guess.wrapping_mul(self.frequency));
        guess.wrapping_add(u64::from(remainder >= self.frequency))
    }

    /// Whether [`Scale::nanos`] divides floats.
    pub(crate) fn is_float(&self) -> bool {
        self.rounding == Rounding::Float && self.frequency != GIGA
    }

    /// Turns the cycles of a scale that [is float](Scale::is_float) into [`Scale::nanos`], in a way that suits vectors.
    /// Returns false if any is too large for that, and the numbers then mean nothing.
    #[inline(always)]
    pub(crate) fn convert_all(&self, numbers: &mut [u64]) -> bool {
        // A whole number below this one is the low bits of their sum as a float. Unlike a cast, that works on vectors.
        const SHIFT: u64 = 1 << 52;
        let shift = SHIFT as f64;
        let mut all_bits = 0;
        for number in numbers {
            let cycles = f64::from_bits(*number | shift.to_bits()) - shift;
            let nanos = ((1e9 * cycles / self.hertz).trunc() + shift).to_bits() ^ shift.to_bits();
            all_bits |= *number | nanos;
            *number = nanos;
        }
        all_bits < SHIFT
    }

    #[cold]
    fn far_nanos(&self, cycles: u64) -> u64 {
        (1e9 * cycles as f64 / self.hertz) as u64
    }

    /// Whether cycles are nanoseconds already.
    pub fn is_identity(&self) -> bool {
        self.frequency == GIGA
    }

    pub fn time(&self, cycles: u64) -> Nanos {
        self.base + Nanos::from(self.nanos(cycles))
    }

    /// A count of cycles that, like all lesser ones, is before `time`, though only just.
    pub fn cycles_before(&self, time: Nanos) -> Option<u64> {
        let nanos = u128::try_from(time.saturating_sub(self.base)).ok()?.min(1 << 63);
        let cycles = u64::try_from(nanos * u128::from(self.frequency) / u128::from(GIGA)).unwrap_or(u64::MAX);
        // The margin is more than a float's rounding.
        (cycles - (cycles >> 48)).checked_sub(self.carried)?.checked_sub(1)
    }

    /// A count of cycles that, like all greater ones, is after `time`.
    pub fn cycles_after(&self, time: Nanos) -> Option<u64> {
        let nanos = u64::try_from(time.saturating_sub(self.base).max(0)).ok()?;
        let cycles = (u128::from(nanos) + 2) * u128::from(self.frequency) / u128::from(GIGA);
        u64::try_from(cycles + (cycles >> 48) + 1).ok()
    }
}

/// An inclusive range of times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TimeRange {
    pub begin: Nanos,
    pub end: Nanos,
}

impl TimeRange {
    pub const ALL: Self = Self { begin: Nanos::MIN, end: Nanos::MAX };

    pub fn at(time: Nanos) -> Self {
        Self { begin: time, end: time }
    }

    pub fn contains(self, time: Nanos) -> bool {
        self.begin <= time && time <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.begin <= other.end && other.begin <= self.end
    }

    pub fn union(self, other: Self) -> Self {
        Self { begin: self.begin.min(other.begin), end: self.end.max(other.end) }
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { begin: self.begin.max(other.begin), end: self.end.min(other.end) }
    }

    pub fn shifted(self, by: Nanos) -> Self {
        let shift = |time: Nanos| if time == Nanos::MIN || time == Nanos::MAX { time } else { time + by };
        Self { begin: shift(self.begin), end: shift(self.end) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_before_a_time_are_just_before_it() {
        for frequency in [1, 32_768, 999_999_999, GIGA, 2_596_000_000] {
            for rounding in [Rounding::Exact, Rounding::Float] {
                let scale = Clock { frequency, rounding, ..Clock::nanoseconds("") }.with_offset(-7, 12_345).scale();
                assert_eq!([Nanos::MIN, scale.time(0)].map(|time| scale.cycles_before(time)), [None; 2]);
                for n in 0..2000u64 {
                    let time = scale.time(9) + Nanos::from(n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (2 + n % 62));
                    let cycles = scale.cycles_before(time).unwrap();
                    assert!(scale.time(cycles) < time && scale.time(cycles + 3 + (cycles >> 47)) >= time, "{time}");
                    assert!(scale.time(scale.cycles_after(time).unwrap()) > time, "{time}");
                }
            }
        }
    }

    #[test]
    fn the_reciprocal_is_exact() {
        for frequency in [1, 3, 32_768, 48_000_000, 999_999_999, 2_596_000_000, 1 << 40] {
            let scale = Clock { frequency, ..Clock::nanoseconds("") }.scale();
            for cycles in (0..2000u64).map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (n % 64)).chain([frequency]) {
                if let Ok(exact) = u64::try_from(u128::from(cycles) * 1_000_000_000 / u128::from(frequency)) {
                    assert_eq!(scale.nanos(cycles), exact, "{cycles} at {frequency} Hz");
                }
            }
        }
    }
}
