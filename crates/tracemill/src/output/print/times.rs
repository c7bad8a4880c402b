//! An event's time and cycles as plain numbers, for JSON and CSV.

use tracemill_core::Nanos;

use super::out::{E8, Literal, Out, Pen, Put, eight_digits};

pub struct Times {
    between: &'static str,
    pattern: Option<Pattern>,
}

/// The last text, which serves again for as long as both numbers change in their last eight digits alone.
struct Pattern {
    text: [u8; Literal::SHORT],
    len: u8,
    /// Where the time's eight digits start. Those of the cycles end the text.
    time_at: u8,
    /// The numbers with those digits zero.
    time: Nanos,
    cycles: u64,
}

impl Times {
    /// `between` parts the two numbers.
    pub fn new(between: &'static str) -> Self {
        Self { between, pattern: None }
    }

    /// Writes them if they fit the pattern, and says whether it did.
    #[inline(always)]
    pub fn write_usual(&self, pen: &mut Pen<'_>, time: Nanos, cycles: u64) -> bool {
        let Some(pattern) = &self.pattern else { return false };
        let low_time = time.wrapping_sub(pattern.time) as u128;
        let Some(low_cycles) = cycles.checked_sub(pattern.cycles) else { return false };
        if low_time >= E8.into() || low_cycles >= E8 {
            return false;
        }
        let text = pen.claim(pattern.len.into());
        text[..Literal::SHORT].copy_from_slice(&pattern.text);
        let digits = eight_digits([low_time as u32, low_cycles as u32]);
        for (digits, at) in digits.into_iter().zip([pattern.time_at, pattern.len - 8]) {
            text[usize::from(at) % Literal::SHORT..][..8].copy_from_slice(&digits.to_le_bytes());
        }
        true
    }

    /// Writes any, and makes them the pattern if both have more than eight digits.
    pub fn write(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        let start = out.len();
        out.wide(time);
        let time_len = out.len() - start;
        out.bytes(self.between.as_bytes());
        out.unsigned(cycles);
        let written = &out.as_bytes()[start..];
        if let Ok(unsigned @ E8..) = u64::try_from(time)
            && cycles >= E8
            && written.len() <= Literal::SHORT
        {
            let mut text = [0; Literal::SHORT];
            text[..written.len()].copy_from_slice(written);
            self.pattern = Some(Pattern {
                text,
                len: written.len() as u8,
                time_at: time_len as u8 - 8,
                time: (unsigned - unsigned % E8).into(),
                cycles: cycles - cycles % E8,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::out::tests::written;
    use super::*;

    #[test]
    fn a_pattern_serves_only_the_numbers_that_fit_it() {
        let edges = [0, 7, E8 - 1, E8, E8 + 1, 2 * E8 - 1, 2 * E8, 10 * E8 - 1, 10 * E8, u64::MAX - 1, u64::MAX];
        let times = edges.map(Nanos::from).into_iter().chain([-1, -150_000_000, 1 << 64, 1 << 100]);
        let pairs: Vec<_> = times.flat_map(|time| edges.map(|cycles| (time, cycles))).collect();
        let mut usual = 0;
        for first in &pairs {
            for &(time, cycles) in &pairs {
                let mut times = Times::new(",\"cycles\":");
                written(|out| times.write(out, first.0, first.1));
                let text = written(|out| match out.with_pen(|pen| times.write_usual(pen, time, cycles)) {
                    true => usual += 1,
                    false => times.write(out, time, cycles),
                });
                assert_eq!(text, format!("{time},\"cycles\":{cycles}"));
            }
        }
        assert!(usual > 100);
    }
}
