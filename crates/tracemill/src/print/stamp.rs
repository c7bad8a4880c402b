//! The time and delta that start a line of text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracemill_core::Nanos;

use super::out::{Literal, Out, Put};
use super::text::{Palette, Style};
use super::{PrintOptions, TimeStyle};

const SECOND: Nanos = 1_000_000_000;

#[derive(Clone)]
pub struct Stamper {
    style: TimeStyle,
    zone: TimeZone,
    open: String,
    /// From the time's last digit to the delta's sign, and with the usual start of a delta.
    middle: String,
    middle_and_zero: Literal,
    /// With no delta, from the time's last digit.
    close: Literal,
    delta: bool,
    /// The start of the second for which `prefix` holds: all up to the nanoseconds.
    second: Nanos,
    prefix: Literal,
    pub previous: Option<(Nanos, u64)>,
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
            zone: if needs_zone { TimeZone::system() } else { TimeZone::UTC },
            open,
            middle_and_zero: Literal::new(format!("{middle}+0.")),
            middle,
            close: Literal::new(if !options.delta {
                &end
            } else if named {
                ""
            } else {
                ") "
            }),
            delta: options.delta,
            second: Nanos::MIN / 2,
            prefix: Literal::new(""),
            previous: None,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        let within = |since: Nanos| Some((time - since) as u128).filter(|&nanos| nanos < SECOND as u128);
        let (nanos, delta) = (within(self.second), self.previous.and_then(|(previous, _)| within(previous)));
        if let (Some(nanos), Some(delta), true) = (nanos, delta, self.delta) {
            self.previous = Some((time, cycles));
            return out.with_pen(
                #[inline(always)]
                |pen| {
                    pen.short_literal(&self.prefix);
                    pen.nine(nanos as u32);
                    pen.short_literal(&self.middle_and_zero);
                    pen.nine(delta as u32);
                    pen.short_literal(&self.close);
                },
            );
        }
        match nanos {
            Some(nanos) => {
                out.literal(&self.prefix);
                out.nine(nanos as u32);
            }
            None => self.unusual_time(out, time, cycles),
        }
        if self.delta {
            match delta.filter(|_| self.style != TimeStyle::Cycles) {
                Some(nanos) => {
                    out.literal(&self.middle_and_zero);
                    out.nine(nanos as u32);
                }
                None => self.unusual_delta(out, time, cycles),
            }
        }
        out.literal(&self.close);
        self.previous = Some((time, cycles));
    }

    #[inline(never)]
    fn unusual_time(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        if self.style == TimeStyle::Cycles {
            out.bytes(self.open.as_bytes());
            out.padded(cycles / 10u64.pow(16), 4);
            return [cycles / 10u64.pow(8), cycles].into_iter().for_each(|part| out.padded(part % 10u64.pow(8), 8));
        }
        if time < 0 {
            return out.display(format_args!("{}{}", self.open, tracemill_core::text::seconds(time)));
        }
        let seconds = time / SECOND;
        let civil = i64::try_from(seconds)
            .ok()
            .and_then(|s| Timestamp::from_second(s).ok())
            .map(|at| self.zone.to_datetime(at));
        self.prefix = Literal::new(match (self.style, civil) {
            (TimeStyle::TimeOfDay, Some(civil)) => format!("{}{}.", self.open, civil.strftime("%H:%M:%S")),
            (TimeStyle::Date, Some(civil)) => format!("{}{}.", self.open, civil.strftime("%Y-%m-%d %H:%M:%S")),
            _ => format!("{}{seconds}.", self.open),
        });
        self.second = seconds * SECOND;
        out.literal(&self.prefix);
        out.nine((time - self.second) as u32);
    }

    #[inline(never)]
    fn unusual_delta(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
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
            // As in babeltrace2, a step back wraps around 64 bits.
            (Some((previous, _)), _) => {
                let delta = if time < previous { Nanos::from((time - previous) as u64) } else { time - previous };
                out.display(format_args!("+{}", tracemill_core::text::seconds(delta)));
            }
        }
    }
}
