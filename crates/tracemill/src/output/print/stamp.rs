//! The time and delta that start a line of text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracemill_core::Nanos;

use super::options::{PrintOptions, TimeStyle};
use super::out::{Literal, Out, Pen, Put, eight_digits};
use super::text::{Palette, Style};

const SECOND: Nanos = 1_000_000_000;
/// Within this time, stamps differ only in eight digits.
const TENTH: u32 = 100_000_000;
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
    /// The start of the tenth of a second for which `pattern` holds.
    tenth: Nanos,
    /// The last event's nanoseconds from there, if the pattern holds for it; otherwise [`NEVER`].
    within: u32,
    /// The last event's time and cycles, unless `within` tells.
    previous: Option<(Nanos, u64)>,
}

/// All the text for an event in the same tenth of a second as the last, and the places of its two sets of digits.
#[derive(Clone)]
struct Pattern {
    text: [u8; Literal::SHORT],
    len: u8,
    time_at: u8,
    /// With no delta, a place past the end.
    delta_at: u8,
}

/// A stamp that fits the pattern.
#[derive(Clone, Copy)]
pub struct Usual {
    nanos: u32,
    delta: u32,
}

impl Pattern {
    #[inline(always)]
    fn write(&self, pen: &mut Pen<'_>, Usual { nanos, delta }: Usual) {
        let text = pen.claim(self.len.into());
        text[..Literal::SHORT].copy_from_slice(&self.text);
        for (digits, at) in eight_digits([nanos, delta]).into_iter().zip([self.time_at, self.delta_at]) {
            text[usize::from(at) % Literal::SHORT..][..8].copy_from_slice(&digits.to_le_bytes());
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
            zone: crate::engine::zone::zone(!needs_zone),
            open,
            middle,
            close: if options.delta { if named { "" } else { ") " }.into() } else { end },
            delta: options.delta,
            second: Nanos::MIN / 2,
            prefix: String::new(),
            pattern: Pattern { text: [0; Literal::SHORT], len: 0, time_at: 0, delta_at: 0 },
            tenth: 0,
            within: NEVER,
            previous: None,
        }
    }

    /// Says which event the next delta is from.
    pub fn resume_after(&mut self, previous: Option<(Nanos, u64)>) {
        (self.previous, self.within) = (previous, NEVER);
    }

    /// Takes in the next event's time if its stamp is for [`Stamper::write_usual`].
    #[inline(always)]
    pub fn usual(&mut self, time: Nanos) -> Option<Usual> {
        let nanos = (time - self.tenth) as u128;
        (nanos < TENTH.into() && nanos as u32 >= self.within).then(|| {
            let delta = nanos as u32 - std::mem::replace(&mut self.within, nanos as u32);
            Usual { nanos: nanos as u32, delta }
        })
    }

    #[inline(always)]
    pub fn write_usual(&self, pen: &mut Pen<'_>, usual: Usual) {
        self.pattern.write(pen, usual);
    }

    /// Writes any stamp.
    pub fn write(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        match self.usual(time) {
            Some(usual) => out.with_pen(|pen| self.write_usual(pen, usual)),
            None => self.write_unusual(out, time, cycles),
        }
    }

    #[inline(never)]
    fn write_unusual(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        if self.within != NEVER {
            self.previous = Some((self.tenth + Nanos::from(self.within), 0));
        }
        self.write_time(out, time, cycles);
        if self.delta {
            self.write_delta(out, time, cycles);
        }
        out.bytes(self.close.as_bytes());
        self.resume_after(Some((time, cycles)));
        if self.pattern.len > 0 && (0..SECOND).contains(&(time - self.second)) {
            let nanos = (time - self.second) as u32;
            (self.tenth, self.within) = (time - Nanos::from(nanos % TENTH), nanos % TENTH);
            self.pattern.text[self.prefix.len()] = b'0' + (nanos / TENTH) as u8;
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
            (self.pattern.len, self.pattern.time_at) = (text.len() as u8, self.prefix.len() as u8 + 1);
            self.pattern.delta_at = if self.delta { self.prefix.len() + delta.len() + 1 } else { text.len() } as u8;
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
