//! The table of clock offsets between nodes.

use std::collections::BTreeMap;
use std::path::Path;

use tracemill_core::{Error, Input, Nanos, Result};

pub const FILE: &str = "clock-offsets.txt";
const MAX_BYTES: usize = 64 << 20;

/// The host of a loom: its name up to the first dot.
pub fn host(loom: &str) -> &str {
    loom.split('.').next().unwrap_or_default()
}

/// Each host's median offset, if there is such a file.
pub fn read(path: &Path) -> Result<Option<BTreeMap<String, Nanos>>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let bytes =
        Input::open(path).and_then(|input| input.bytes(0, MAX_BYTES)).map_err(|error| Error::file(path, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    let mut offsets = BTreeMap::new();
    let mut host_column = 1;
    let mut median_column = 2;
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let cells: Vec<_> =
            line.split(|c: char| c.is_whitespace() || c == '\x1a').filter(|cell| !cell.is_empty()).collect();
        let column = |name: &str| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        if let (Some(host), Some(median)) = (column("hostname"), column("offset_median")) {
            host_column = host;
            median_column = median;
        } else if cells.first().is_some_and(|first| !first.starts_with('#')) {
            let offset = cells.get(median_column).and_then(|cell| parse_offset(cell));
            let (Some(name), Some(offset)) = (cells.get(host_column), offset) else {
                let cause = "expected a rank, a host name and an offset in nanoseconds, between spaces";
                return Err(Error::line(path, number, 1, cause));
            };
            offsets.insert(host(name).into(), offset);
        }
    }
    Ok(Some(offsets))
}

pub fn print<'a>(offsets: impl Iterator<Item = (&'a String, &'a Nanos)>) -> String {
    let rows = offsets.enumerate().map(|(rank, (host, offset))| format!("{rank} {host} {offset} {offset}.0 0.0\n"));
    std::iter::once("rank hostname offset_median offset_mean offset_std\n".into()).chain(rows).collect()
}

fn parse_offset(cell: &str) -> Option<Nanos> {
    let real = || cell.parse::<f64>().ok().filter(|real| real.abs() < 1e19).map(|real| real as Nanos);
    cell.parse::<i64>().ok().map(Nanos::from).or_else(real)
}
