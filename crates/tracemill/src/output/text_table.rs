//! Tables and quantities for people to read.

use std::fmt::{self, Formatter};

use tracemill_core::Nanos;
use tracemill_core::text::printable;

/// Writes rows in columns. The last column is text, and the others are aligned on the right.
pub fn write(f: &mut Formatter<'_>, indent: &str, rows: &[Vec<String>]) -> fmt::Result {
    write_twice_made(f, indent, || rows.iter())
}

/// The same for rows that are too many to hold, and are made once to be measured and once to be written.
pub fn write_twice_made<R: AsRef<[String]>, I: Iterator<Item = R>>(
    f: &mut Formatter<'_>,
    indent: &str,
    rows: impl Fn() -> I,
) -> fmt::Result {
    let mut widths = Vec::new();
    for row in rows() {
        widths.resize(row.as_ref().len(), 0);
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.chars().count().max(*width);
        }
    }
    for row in rows() {
        let Some((text, numbers)) = row.as_ref().split_last() else { continue };
        let numbers: String = numbers.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect();
        writeln!(f, "{}", format!("{indent}{numbers}{}", printable(text)).trim_end())?;
    }
    Ok(())
}

/// Writes a JSON list as [`json_text`] would, an item at a time.
pub fn write_json_list(f: &mut Formatter<'_>, items: impl Iterator<Item = serde_json::Value>) -> fmt::Result {
    let mut before = "[";
    for item in items {
        write!(f, "{before}\n  {}", json_text(&item).replace('\n', "\n  "))?;
        before = ",";
    }
    f.write_str(if before == "[" { "[]" } else { "\n]" })
}

/// A duration to about three digits, such as `12.3 ms`.
pub fn duration(nanos: Nanos) -> String {
    let (unit, size) = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]
        .into_iter()
        .find(|(_, size)| nanos.abs() as f64 >= *size)
        .unwrap_or(("ns", 1.0));
    let number = nanos as f64 / size;
    let decimals = if size == 1.0 || number.abs() >= 100.0 { 0 } else { 1 + usize::from(number.abs() < 10.0) };
    format!("{number:.decimals$} {unit}")
}

/// By how much a figure has changed, such as `+12.5%`.
pub fn change(was: u64, now: u64) -> String {
    if was == 0 { "new".into() } else { format!("{:+.1}%", 100.0 * (now as f64 / was as f64 - 1.0)) }
}

/// JSON text in which no control character stands raw.
pub fn json_text(value: &serde_json::Value) -> String {
    without_controls(format!("{value:#}"))
}

/// The same on one line.
pub fn json_line(value: &serde_json::Value) -> String {
    without_controls(value.to_string())
}

fn without_controls(text: String) -> String {
    let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    if text.contains(|c| ('\x7f'..='\u{9f}').contains(&c)) { text.chars().map(escape).collect() } else { text }
}

/// A JSON number if the time fits one of 64 bits, and otherwise its digits as a string.
pub fn json_time(time: Nanos) -> serde_json::Value {
    serde_json::Number::from_i128(time).map_or_else(|| time.to_string().into(), Into::into)
}
