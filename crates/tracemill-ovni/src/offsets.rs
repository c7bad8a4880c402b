//! The table of clock offsets between nodes.

use std::path::Path;

use foldhash::HashMap;
use tracemill_core::{Error, Input, Nanos, Result};

pub const FILE: &str = "clock-offsets.txt";

/// Each host's median offset; none if there is no such file.
pub fn read(path: &Path) -> Result<HashMap<String, Nanos>> {
    let mut offsets = HashMap::default();
    if !path.is_file() {
        return Ok(offsets);
    }
    let bytes =
        Input::open(path).and_then(|input| input.bytes(0, 64 << 20)).map_err(|error| Error::file(path, error))?;
    let (text, mut columns) = (tracemill_core::text::decode(&bytes).0.replace("\r\n", "\n"), (1, 2));
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let cells: Vec<_> =
            line.split(|c: char| c.is_whitespace() || c == '\x1a').filter(|cell| !cell.is_empty()).collect();
        let column = |name: &str| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        if let (Some(host), Some(median)) = (column("hostname"), column("offset_median")) {
            columns = (host, median);
        } else if cells.first().is_some_and(|first| !first.starts_with('#')) {
            let parse = |cell: &&str| {
                let real = || cell.parse::<f64>().ok().filter(|real| real.abs() < 1e19).map(|real| real as Nanos);
                cell.parse::<i64>().ok().map(Nanos::from).or_else(real)
            };
            let wrong = || {
                Error::line(
                    path,
                    number,
                    1,
                    "expected a rank, a host name and an offset in nanoseconds, between spaces",
                )
            };
            let (host, offset) = cells.get(columns.0).zip(cells.get(columns.1).and_then(parse)).ok_or_else(wrong)?;
            offsets.insert(host.split('.').next().unwrap_or_default().into(), offset);
        }
    }
    Ok(offsets)
}

pub fn print<'a>(offsets: impl Iterator<Item = (&'a String, &'a Nanos)>) -> String {
    let rows = offsets.enumerate().map(|(rank, (host, offset))| format!("{rank} {host} {offset} {offset}.0 0.0\n"));
    std::iter::once("rank hostname offset_median offset_mean offset_std\n".into()).chain(rows).collect()
}
