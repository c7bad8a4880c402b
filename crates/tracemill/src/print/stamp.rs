//! The time and delta that start a line of text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracemill_core::Nanos;

use super::out::{Literal, Out, Pen, Put, nine_digits, six_digits};
use super::text::{Palette, Style};
use super::{PrintOptions, TimeStyle};

const SECOND: Nanos = 1_000_000_000;
const NEVER: u32 = u32::MAX;

#[derive(Clone)]
pub struct Stamper {
    style: TimeStyle,
    zone: TimeZone,
    open: String,
    /// From the time's last digit to the delta's sign.
    middle: String,
    /// With no delta, from the time's last digit.
    close: String,
    delta: bool,
    /// The start of the second for which `prefix` holds: all up to the nanoseconds.
    second: Nanos,
    prefix: String,
    pattern: Pattern,
    /// The last event's nanoseconds, if it was in that second and the pattern holds; otherwise [`NEVER`].
    within: u32,
    /// The last event's time and cycles, unless `within` tells.
    previous: Option<(Nanos, u64)>,
}

/// All the text for an event in the same second as the last, and the places of its two sets of nine digits.
#[derive(Clone)]
struct Pattern {
    text: [u8; Literal::SHORT],
    len: u8,
    time_at: u8,
    /// With no delta, a place past the end.
    delta_at: u8,
}

impl Pattern {
    #[inline(always)]
    fn write(&self, pen: &mut Pen<'_>, nanos: u32, delta: u32) {
        let text = pen.claim(self.len.into());
        text[..Literal::SHORT].copy_from_slice(&self.text);
        if let Some(digits) = text[usize::from(self.time_at) % Literal::SHORT..].first_chunk_mut() {
            nine_digits(nanos, digits);
        }
        match text[usize::from(self.delta_at) % Literal::SHORT..].first_chunk_mut::<9>() {
            // The pattern has the first three zeros already.
            Some([_, _, _, digits @ ..]) if delta < 1_000_000 => six_digits(delta, digits),
            Some(digits) => nine_digits(delta, digits),
            None => {}
        }
    }
}

impl Stamper {
    pub fn new(options: &PrintOptions, style: &Style) -> Self {
        let (Palette { time, reset, .. }, named) = (style.palette, options.header_names);
        let open = if named { style.label("timestamp") } else { "[".into() } + time;
        let end = format!("{reset}{}", if named { "" } else { "] " });
        let middle = if named { format!("{end}, {}", style.label("delta")) } else { format!("{end}(") };
        let needs_zone = !options.utc && matches!(options.time, TimeStyle::TimeOfDay | TimeStyle::Date);
        Self {
            style: options.time,
            zone: crate::zone::zone(!needs_zone),
            open,
            middle,
            close: if options.delta { if named { "" } else { ") " }.into() } else { end },
            delta: options.delta,
            second: Nanos::MIN / 2,
            prefix: String::new(),
            pattern: Pattern { text: [0; Literal::SHORT], len: 0, time_at: 0, delta_at: 0 },
            within: NEVER,
            previous: None,
        }
    }

    /// Says which event the next delta is from.
    pub fn resume_after(&mut self, previous: Option<(Nanos, u64)>) {
        (self.previous, self.within) = (previous, NEVER);
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        let nanos = (time - self.second) as u128;
        if nanos >= SECOND as u128 || (nanos as u32) < self.within {
            return self.write_unusual(out, time, cycles);
        }
        let delta = nanos as u32 - std::mem::replace(&mut self.within, nanos as u32);
        out.with_pen(
            #[inline(always)]
            |pen| self.pattern.write(pen, nanos as u32, delta),
        );
    }

    #[inline(never)]
    fn write_unusual(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        if self.within != NEVER {
            self.previous = Some((self.second + Nanos::from(self.within), 0));
        }
        self.write_time(out, time, cycles);
        if self.delta {
            self.write_delta(out, time, cycles);
        }
        out.bytes(self.close.as_bytes());
        self.resume_after(Some((time, cycles)));
        if self.pattern.len > 0 && (0..SECOND).contains(&(time - self.second)) {
            self.within = (time - self.second) as u32;
        }
    }

    fn write_time(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        if self.style == TimeStyle::Cycles {
            out.bytes(self.open.as_bytes());
            out.padded(cycles / 10u64.pow(16), 4);
            return [cycles / 10u64.pow(8), cycles].into_iter().for_each(|part| out.padded(part % 10u64.pow(8), 8));
        }
        if time < 0 {
            return out.display(format_args!("{}{}", self.open, tracemill_core::text::seconds(time)));
        }
        if !(0..SECOND).contains(&(time - self.second)) {
            self.enter_second(time / SECOND);
        }
        out.bytes(self.prefix.as_bytes());
        out.nine((time - self.second) as u32);
    }

    fn enter_second(&mut self, seconds: Nanos) {
        let civil = i64::try_from(seconds)
            .ok()
            .and_then(|s| Timestamp::from_second(s).ok())
            .map(|at| self.zone.to_datetime(at));
        self.second = seconds * SECOND;
        self.prefix = match (self.style, civil) {
            (TimeStyle::TimeOfDay, Some(civil)) => format!("{}{}.", self.open, civil.strftime("%H:%M:%S")),
            (TimeStyle::Date, Some(civil)) => format!("{}{}.", self.open, civil.strftime("%Y-%m-%d %H:%M:%S")),
            _ => format!("{}{seconds}.", self.open),
        };
        let delta = if self.delta { format!("{}+0.000000000", self.middle) } else { String::new() };
        let text = format!("{}000000000{delta}{}", self.prefix, self.close);
        self.pattern.len = 0;
        if text.len() < Literal::SHORT {
            self.pattern.text[..text.len()].copy_from_slice(text.as_bytes());
            (self.pattern.len, self.pattern.time_at) = (text.len() as u8, self.prefix.len() as u8);
            self.pattern.delta_at = if self.delta { self.prefix.len() + delta.len() } else { text.len() } as u8;
        }
    }

    fn write_delta(&self, out: &mut Out, time: Nanos, cycles: u64) {
        out.bytes(self.middle.as_bytes());
        match (self.previous, self.style) {
            (None, TimeStyle::Cycles) => out.bytes(b"+????????????"),
            (None, _) => out.bytes(b"+?.?????????"),
            (Some((_, previous)), TimeStyle::Cycles) => match cycles.wrapping_sub(previous) {
                delta @ ..1_000_000_000_000 => {
                    out.byte(b'+');
                    out.padded(delta / 10u64.pow(8), 4);
                    out.padded(delta % 10u64.pow(8), 8);
                }
                delta => out.display(format_args!("+{delta}")),
            },
            (Some((previous, _)), _) if (0..SECOND).contains(&(time - previous)) => {
                out.text(b"+0.");
                out.nine((time - previous) as u32);
            }
            // As in babeltrace2, a step back wraps around 64 bits.
            (Some((previous, _)), _) => {
                let delta = if time < previous { Nanos::from((time - previous) as u64) } else { time - previous };
                out.display(format_args!("+{}", tracemill_core::text::seconds(delta)));
            }
        }
    }
}
