//! The time of an event: `CLOCK_MONOTONIC`, as LTTng has it, for the cost of reading the cycle counter.
//!
//! A [`Line`] turns *ticks* into nanoseconds for under a millisecond. The first event after that compares the two clocks
//! and draws the next line, so an error in the rate never adds up. All threads use the same lines, and each begins no
//! earlier than the last one ended, so what happens later on any thread has no earlier time.
//!
//! Where the counter is not to be trusted, a tick is a nanosecond of the kernel's clock.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};

use crate::lock::lock;
use crate::os::{SignalsBlocked, cycle_counter};

/// In ticks: the longest line, and about how far back the rate is measured.
const LINE_TICKS: u64 = 1 << 21;
const BASELINE_TICKS: u64 = 1 << 28;
/// A rate has so many bits after the point.
const RATE_BITS: u32 = 32;
/// A sample that took longer may have been interrupted, and is taken again.
const TIGHT_TICKS: u64 = 256;
/// How often a thread tries to have the calibration, before it asks the kernel for this one event's time.
const ATTEMPTS: u32 = 100;

static USES_COUNTER: AtomicBool = AtomicBool::new(false);
static CALIBRATION: Mutex<Calibration> = Mutex::new(Calibration::NEW);

#[derive(Debug, Clone, Copy)]
pub struct Line {
    start: Sample,
    /// For how many ticks it holds.
    length: u64,
    /// Nanoseconds for each tick.
    rate: u64,
}

/// Both clocks at one moment.
#[derive(Debug, Clone, Copy)]
struct Sample {
    ticks: u64,
    nanos: u64,
}

struct Calibration {
    line: Line,
    /// `None` before the first sample.
    history: Option<History>,
}

#[derive(Clone, Copy)]
struct History {
    /// The rate is measured from this one, until `successor` is old enough to take its place.
    reference: Sample,
    successor: Sample,
    last: Sample,
}

/// Chooses the clock. It comes before the process's first event.
pub fn choose() {
    // Linux lists the flags only for a counter that keeps its rate in all states, and leaves it if it misbehaves.
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let is_trusted = read("/sys/devices/system/clocksource/clocksource0/current_clocksource").trim() == "tsc";
    USES_COUNTER.store(cfg!(target_arch = "x86_64") && is_trusted && is_invariant(), Relaxed);
    // The first call finds the kernel's fast path, which a signal handler should not have to.
    monotonic();
}

#[inline(always)]
pub fn ticks() -> u64 {
    if USES_COUNTER.load(Relaxed) { cycle_counter() } else { monotonic() }
}

#[inline(never)]
pub fn monotonic() -> u64 {
    nanos_of(ClockId::Monotonic)
}

/// The Unix time at which the clock was zero, in nanoseconds.
pub fn epoch() -> u64 {
    let measure = |_| {
        let before = monotonic();
        let unix = nanos_of(ClockId::Realtime);
        let width = monotonic() - before;
        (width, unix.saturating_sub(before + width / 2))
    };
    (0..10).map(measure).min().map_or(0, |(_, epoch)| epoch)
}

/// The time, and the line that holds from now on. It never waits.
pub fn now() -> (u64, Line) {
    if !USES_COUNTER.load(Relaxed) {
        let nanos = monotonic();
        return (nanos, Line { start: Sample { ticks: nanos, nanos }, length: LINE_TICKS, rate: 1 << RATE_BITS });
    }
    // A handler that forks would wait for the calibration.
    let _signals = SignalsBlocked::new();
    for _ in 0..ATTEMPTS {
        let Ok(mut calibration) = CALIBRATION.try_lock() else {
            std::hint::spin_loop();
            continue;
        };
        let nanos = calibration.line.nanos(cycle_counter());
        return (nanos.unwrap_or_else(|| calibration.extend(Sample::take())), calibration.line);
    }
    (monotonic(), Line::NONE)
}

/// For a fork, which must not copy a calibration that another thread has.
pub fn hold() -> impl Sized {
    lock(&CALIBRATION)
}

impl Line {
    pub const NONE: Self = Self { start: Sample { ticks: 0, nanos: 0 }, length: 0, rate: 0 };

    /// `None` where it does not hold.
    #[inline(always)]
    pub fn nanos(&self, ticks: u64) -> Option<u64> {
        let elapsed = ticks.wrapping_sub(self.start.ticks);
        (elapsed < self.length).then(|| self.nanos_after(elapsed))
    }

    #[inline(always)]
    fn nanos_after(&self, ticks: u64) -> u64 {
        self.start.nanos + (ticks.wrapping_mul(self.rate) >> RATE_BITS)
    }
}

impl Sample {
    fn take() -> Self {
        let mut best = (u64::MAX, Self { ticks: 0, nanos: 0 });
        for _ in 0..3 {
            let before = cycle_counter();
            let nanos = monotonic();
            let width = cycle_counter().wrapping_sub(before);
            if width <= best.0 {
                best = (width, Self { ticks: before.wrapping_add(width / 2), nanos });
            }
            if width <= TIGHT_TICKS {
                break;
            }
        }
        best.1
    }
}

impl Calibration {
    const NEW: Self = Self { line: Line::NONE, history: None };

    /// Draws the line that begins at a sample, and gives its first time.
    fn extend(&mut self, sample: Sample) -> u64 {
        // Another thread may just have drawn one, on a core whose counter is a little ahead.
        let is_just_before = self.line.start.ticks.wrapping_sub(sample.ticks) < self.line.length;
        if let Some(nanos) = self.line.nanos(sample.ticks).or(is_just_before.then_some(self.line.start.nanos)) {
            return nanos;
        }
        let anew = History { reference: sample, successor: sample, last: sample };
        let mut history = self.history.filter(|history| history.leads_to(sample)).unwrap_or(anew);
        if sample.ticks - history.successor.ticks >= BASELINE_TICKS {
            history.reference = history.successor;
            history.successor = sample;
        }
        history.last = sample;
        self.history = Some(history);

        // While the baseline is short, so are the lines. The error of a sample then never grows along one.
        let length = LINE_TICKS.min((sample.ticks - history.reference.ticks) / 2);
        let end = sample.nanos + history.nanos_in(length);
        // If the last line ran ahead, this one is slower, and still ends on time.
        let nanos = sample.nanos.max(self.line.nanos_after(self.line.length));
        let rate = (end.saturating_sub(nanos) << RATE_BITS).checked_div(length).unwrap_or(0);
        self.line = Line { start: Sample { ticks: sample.ticks, nanos }, length, rate };
        nanos
    }
}

impl History {
    /// By the rate so far.
    fn nanos_in(&self, ticks: u64) -> u64 {
        let nanos = u128::from(ticks) * u128::from(self.last.nanos - self.reference.nanos);
        nanos.checked_div((self.last.ticks - self.reference.ticks).into()).unwrap_or(0) as u64
    }

    /// Whether the clocks have gone on as before. They have not after a suspension, or while the kernel's is hurried.
    fn leads_to(&self, sample: Sample) -> bool {
        let Some(ticks) = sample.ticks.checked_sub(self.last.ticks) else { return false };
        let Some(nanos) = sample.nanos.checked_sub(self.last.nanos) else { return false };
        let is_rate_known = self.last.ticks - self.reference.ticks >= LINE_TICKS;
        !is_rate_known || nanos.abs_diff(self.nanos_in(ticks)) <= 2_000 + nanos / 1_000
    }
}

#[cfg(target_arch = "x86_64")]
fn is_invariant() -> bool {
    use std::io::BufRead;
    let Ok(file) = std::fs::File::open("/proc/cpuinfo") else { return false };
    let flags = std::io::BufReader::new(file).lines().map_while(Result::ok).find(|line| line.starts_with("flags"));
    flags.is_some_and(|flags| flags.contains("constant_tsc") && flags.contains("nonstop_tsc"))
}

#[cfg(not(target_arch = "x86_64"))]
fn is_invariant() -> bool {
    false
}

fn nanos_of(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec.max(0) as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worst error of events at these steps of ticks, whose samples are up to 40 ns off. Time never steps back.
    fn worst_error(steps: impl Iterator<Item = u64>, truth: impl Fn(u64) -> u64) -> u64 {
        let mut calibration = Calibration::NEW;
        let mut ticks = 1_000_000;
        let mut last = 0;
        let mut worst = 0;
        for step in steps {
            ticks += step;
            let sample = Sample { ticks, nanos: truth(ticks) + ticks * 7919 % 81 - 40 };
            let nanos = calibration.line.nanos(ticks).unwrap_or_else(|| calibration.extend(sample));
            assert!(nanos >= last);
            last = nanos;
            worst = worst.max(nanos.abs_diff(truth(ticks)));
        }
        worst
    }

    /// A burst, and then a minute of events at 3 GHz.
    fn minute() -> impl Iterator<Item = u64> {
        std::iter::repeat_n(301, 10_000).chain(std::iter::repeat_n(300_007, 600_000))
    }

    #[test]
    fn errors_do_not_add_up_from_the_first_event_on() {
        assert!(worst_error(minute(), |ticks| ticks / 3) < 200);
    }

    #[test]
    fn a_clock_that_is_slewed_is_followed() {
        let turn = 30_000_000_000;
        for slew in [-500, 500] {
            let truth = |ticks: u64| {
                (ticks / 3).saturating_add_signed(ticks.saturating_sub(turn) as i64 / 3 * slew / 1_000_000)
            };
            assert!(worst_error(minute(), truth) < 1_000);
        }
    }

    #[test]
    fn a_core_that_is_a_little_behind_draws_no_further_line() {
        let mut calibration = Calibration::NEW;
        let sample = |ticks: u64| Sample { ticks, nanos: ticks / 3 };
        for ticks in [3_000_000, 30_000_000, 60_000_000] {
            calibration.extend(sample(ticks));
        }
        assert_eq!(calibration.extend(sample(59_999_970)), 20_000_000);
        assert_eq!(calibration.extend(sample(60_300_001)), 20_100_000);
    }

    #[test]
    fn a_suspension_spoils_no_rate() {
        let night = 100_000_000_000_000;
        let truth = |ticks: u64| if ticks > night { (ticks - night + 9_000_000) / 3 } else { ticks / 3 };
        assert!(worst_error(minute().chain([night]).chain(minute()), truth) < 200);
    }
}
