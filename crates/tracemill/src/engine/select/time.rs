//! Times as users write them.

use std::cell::OnceCell;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use tracemill_core::{Error, Nanos, Result, TimeRange};

use super::selection::Selection;
use crate::engine::scan::{Events, Job, Needs};
use crate::engine::survey::Survey;
use crate::engine::trace::Trace;

/// Parses a signed duration such as `1.5s`, `-20ms`, `3us`, `7ns`, `2m` or `1h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Nanos> {
    let units = [
        ("ns", 1),
        ("us", 1_000),
        ("µs", 1_000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("h", 3600 * SECOND),
    ];
    let text = text.trim();
    let (number, unit) =
        units.iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, *unit))).unwrap_or((text, SECOND));
    let (sign, digits) = number.strip_prefix('-').map_or((1, number.trim_start_matches('+')), |digits| (-1, digits));
    let (whole, fraction) = digits.trim_end().split_once('.').unwrap_or((digits.trim_end(), ""));
    let all = format!("{whole}{fraction}");
    let valid = fraction.len() <= 9 && whole.len() <= 20 && all.bytes().all(|byte| byte.is_ascii_digit());
    let parsed = all.parse::<Nanos>().ok().filter(|_| valid).and_then(|all| all.checked_mul(unit));
    let nanos =
        parsed.ok_or_else(|| Error::usage(format_args!("`{text}` is no duration such as 1.5s, -20ms or 300ns")))?;
    Ok(sign * nanos / 10i128.pow(fraction.len() as u32))
}

const SECOND: Nanos = 1_000_000_000;

/// The range of times for each source, or none if all times are selected.
pub fn ranges(selection: &Selection, trace: &Trace) -> Result<Vec<TimeRange>> {
    let zone = || crate::engine::zone::zone(selection.utc);
    let first = OnceCell::new();
    let first = || first.get_or_init(|| first_time(trace)).clone();
    let bound = |text: &Option<String>, open| text.as_ref().map_or(Ok(open), |text| instant(text.trim(), zone, first));
    let mut range = TimeRange { begin: bound(&selection.begin, Nanos::MIN)?, end: bound(&selection.end, Nanos::MAX)? };
    if let Some(text) = &selection.duration {
        let duration = parse_duration(text)?;
        if duration < 0 {
            return Err(Error::usage(format_args!("the duration `{text}` is negative")));
        }
        let start = if selection.begin.is_some() { range.begin } else { first()? };
        range.end = range.end.min(start + duration);
    }
    if range.begin > range.end {
        let error = Error::usage("the time range ends before it begins");
        return Err(match selection.end.as_ref().and_then(|end| end.trim().strip_prefix('+')) {
            Some(length) => error.advise(format_args!(
                "`+{length}` counts from the first event. To count from the beginning, write --duration {length}."
            )),
            None => error,
        });
    }
    if !selection.intersection {
        return Ok(Some(range).filter(|range| *range != TimeRange::ALL).into_iter().collect());
    }
    let mut ranges = vec![range; trace.opened.sources.len()];
    for (stream, extent) in trace.opened.streams.iter().zip(Survey::of(trace)?.extents) {
        let range = &mut ranges[stream.source.index()];
        *range = range.intersection(extent.unwrap_or(TimeRange::ALL));
    }
    Ok(ranges)
}

/// The time of the first event that has one, or zero.
fn first_time(trace: &Trace) -> Result<Nanos> {
    let mut events = Events::direct(Job::new(&trace.quiet(), Needs { ordered: true, ..Needs::NOTHING }));
    while let Some(event) = events.next()? {
        if let Some(time) = event.ts() {
            return Ok(time);
        }
    }
    Ok(0)
}

/// The zone and the time of the first event take work to find, and most forms need neither.
fn instant(text: &str, zone: impl Fn() -> TimeZone, first: impl Fn() -> Result<Nanos>) -> Result<Nanos> {
    let wrong = || {
        let forms = "Write SECONDS[.NANOS], hh:mm[:ss[.NANOS]], YYYY-MM-DD hh:mm[:ss[.NANOS]], or +DURATION from the first event.";
        Error::usage(format_args!("`{text}` is no time")).advise(forms)
    };
    if let Ok(duration) = parse_duration(text) {
        return Ok(if text.starts_with('+') { first()? + duration } else { duration });
    }
    if let Ok(stamp) = text.parse::<Timestamp>() {
        return Ok(stamp.as_nanosecond());
    }
    let zone = zone();
    let civil = match (text.parse::<DateTime>(), text.parse::<Time>().or_else(|_| format!("0{text}").parse())) {
        (Ok(civil), _) => civil,
        (_, Ok(time)) => {
            zone.to_datetime(Timestamp::from_nanosecond(first()?).map_err(|_| wrong())?).date().to_datetime(time)
        }
        _ => return Err(wrong()),
    };
    Ok(zone.to_timestamp(civil).map_err(|_| wrong())?.as_nanosecond())
}

#[cfg(test)]
mod tests {
    use super::parse_duration;

    #[test]
    fn durations() {
        for (text, nanos) in [
            ("1.5s", 1_500_000_000),
            ("-20ms", -20_000_000),
            ("+3us", 3000),
            ("0.000000007", 7),
            ("2m", 120_000_000_000),
        ] {
            assert_eq!(parse_duration(text).unwrap(), nanos);
        }
        for text in ["", "s", "1.2.3", "1e3", "--1", "0.1234567891"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
