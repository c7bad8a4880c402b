//! Comparing numbers of any kind and width.

use std::borrow::Cow;
use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

pub enum Number<'a> {
    Int(i128),
    Wide(Cow<'a, BigInt>),
    /// `bits` is the width that it was stored in.
    Float {
        value: f64,
        bits: u32,
    },
}

impl Number<'_> {
    /// Integers are compared exactly, and with a float, as floats. NaN has no order.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Wide(a), Self::Wide(b)) => Some(a.cmp(b)),
            (Self::Wide(a), Self::Int(b)) => Some(a.as_ref().cmp(&BigInt::from(*b))),
            (Self::Int(_), Self::Wide(_)) => other.order(self).map(Ordering::reverse),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }

    pub fn is_zero(&self) -> bool {
        match self {
            Self::Int(number) => *number == 0,
            Self::Wide(number) => number.sign() == Sign::NoSign,
            Self::Float { value, .. } => *value == 0.0,
        }
    }

    /// Becomes the nearest float of `bits` bits, unless it is too large or too small for one: it must not come to equal
    /// infinity or zero.
    pub fn round_to(&mut self, bits: u32) {
        let exact = self.as_f64();
        let value = match bits {
            16 => nearest_half(exact),
            32 => f64::from(exact as f32),
            _ => return,
        };
        if value.is_finite() && value != 0.0 {
            *self = Self::Float { value, bits };
        }
    }

    fn as_f64(&self) -> f64 {
        match self {
            Self::Int(number) => *number as f64,
            Self::Wide(number) if number.bits() <= 1024 => number.to_string().parse().unwrap_or(f64::NAN),
            Self::Wide(number) if number.sign() == Sign::Minus => f64::MIN,
            Self::Wide(_) => f64::MAX,
            Self::Float { value, .. } => *value,
        }
    }
}

/// The nearest number of IEEE 754's 16-bit format, which has 10 bits of fraction and exponents from -14 to 15.
fn nearest_half(number: f64) -> f64 {
    const LARGEST: f64 = 65504.0;
    let exponent = (number.to_bits() >> 52 & 0x7FF) as i32 - 1023;
    let step = 2f64.powi(exponent.clamp(-14, 15) - 10);
    let rounded = (number / step).round_ties_even() * step;
    if rounded.abs() > LARGEST { f64::INFINITY.copysign(number) } else { rounded }
}
