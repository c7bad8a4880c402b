//! Tables and quantities for people to read.

use std::fmt::{self, Formatter};

use tracemill_core::Nanos;
use tracemill_core::text::printable;

/// Writes rows in columns. The last column is text, and the others are aligned on the right.
pub fn write(f: &mut Formatter<'_>, indent: &str, rows: &[Vec<String>]) -> fmt::Result {
    let columns = rows.first().map_or(0, Vec::len);
    let widths: Vec<_> =
        (0..columns).map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)).collect();
    for (text, numbers) in rows.iter().filter_map(|row| row.split_last()) {
        let numbers: String = numbers.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect();
        writeln!(f, "{}", format!("{indent}{numbers}{}", printable(text)).trim_end())?;
    }
    Ok(())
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

/// JSON text in which no control character stands raw.
pub fn json_text(value: &serde_json::Value) -> String {
    let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let text = format!("{value:#}");
    if text.contains(|c| ('\x7f'..='\u{9f}').contains(&c)) { text.chars().map(escape).collect() } else { text }
}

/// A JSON number if the time fits one of 64 bits, and otherwise its digits as a string.
pub fn json_time(time: Nanos) -> serde_json::Value {
    serde_json::Number::from_i128(time).map_or_else(|| time.to_string().into(), Into::into)
}
