//! Floats as babeltrace2 prints them.

use super::out::{Out, Put, ZEROS, eight_digits};

impl Out {
    /// As C's `%g`.
    pub fn general(&mut self, number: f64) {
        self.put(b"-", number.is_sign_negative().into());
        let size = number.abs();
        if size == 0.0 || !size.is_finite() {
            return self.bytes(if size == 0.0 {
                b"0"
            } else if size.is_nan() {
                b"nan"
            } else {
                b"inf"
            });
        }
        let (mantissa, exponent) = rounded(size);
        let digits = eight_digits([mantissa as u32, 0])[0] >> 16;
        let count = 8 - (digits ^ ZEROS >> 16).leading_zeros() as usize / 8;
        let is_plain = (-4..6).contains(&exponent);
        if is_plain && exponent < 0 {
            self.put(b"0.000", (1 - exponent) as usize);
            return self.put(&digits.to_le_bytes(), count);
        }
        let whole = if is_plain { exponent as usize + 1 } else { 1 };
        self.put(&digits.to_le_bytes(), whole);
        self.put(b".", usize::from(count > whole));
        self.put(&(digits >> (8 * whole)).to_le_bytes(), count.saturating_sub(whole));
        if !is_plain {
            self.text(if exponent < 0 { b"e-" } else { b"e+" });
            self.padded(exponent.unsigned_abs().into(), if exponent.abs() < 100 { 2 } else { 3 });
        }
    }
}

/// A positive number, correctly rounded to six digits, and the power of ten of the first.
fn rounded(size: f64) -> (u64, i32) {
    const POWERS: [f64; 23] = {
        let (mut powers, mut index) = ([1.0; 23], 1);
        while index < powers.len() {
            (powers[index], index) = (powers[index - 1] * 10.0, index + 1);
        }
        powers
    };
    let guess = (((size.to_bits() >> 52) as i32 - 1023) * 1233) >> 12;
    for exponent in [guess, guess + 1] {
        let Some(power) = POWERS.get((5 - exponent).unsigned_abs() as usize) else { break };
        let scaled = if exponent <= 5 { size * power } else { size / power };
        let rounded = (scaled + 0.5) as i64;
        // The scaling rounds once, which can only matter right beside a tie.
        if (scaled - rounded as f64).abs() > 0.499_999 {
            break;
        }
        if scaled >= 1e5 && rounded < 1_000_000 {
            return (rounded as u64, exponent);
        }
    }
    let exact = format!("{size:.5e}");
    let (mantissa, exponent) = exact.split_once('e').unwrap_or_default();
    (mantissa.replace('.', "").parse().unwrap_or(0), exponent.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::super::out::tests::written;

    #[test]
    fn floats_match_printf() {
        let cases = [
            (0.0, "0"),
            (-0.0, "-0"),
            (1.0, "1"),
            (100000.0, "100000"),
            (999999.5, "1e+06"),
            (1234567.0, "1.23457e+06"),
            (0.0001, "0.0001"),
            (0.00001234, "1.234e-05"),
            (-2.5, "-2.5"),
            (100000.5, "100000"),
            (1e300, "1e+300"),
            (5e-324, "4.94066e-324"),
            (f64::NEG_INFINITY, "-inf"),
            (f64::NAN, "nan"),
            (0.0999999999, "0.1"),
        ];
        for (number, text) in cases {
            assert_eq!(written(|out| out.general(number)), text);
        }
        for n in 1..50_000u64 {
            let number = (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (n % 60)) as f64 / 10f64.powi((n % 31) as i32);
            assert_eq!(written(|out| out.general(number)).parse::<f64>(), format!("{number:.5e}").parse());
        }
    }
}
