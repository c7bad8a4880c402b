//! The parameters of a request.

use std::collections::HashMap;
use std::str::FromStr;

use tracemill_core::{Error, Nanos, Result, TimeRange};

use crate::output::index::item::{Lane, RowId, Time, time};

/// By name.
pub struct Query(pub HashMap<String, String>);

impl Query {
    pub(crate) fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<T> {
        self.text(name).parse().map_err(|_| wrong(name))
    }

    pub(crate) fn time(&self, name: &str) -> Result<Time> {
        self.number::<Nanos>(name).map(time)
    }

    /// `begin` and `end`.
    pub(crate) fn times(&self) -> Result<(Time, Time)> {
        let (begin, end) = (self.time("begin")?, self.time("end")?);
        if begin <= end { Ok((begin, end)) } else { Err(wrong("end")) }
    }

    pub(crate) fn range(&self) -> Result<TimeRange> {
        self.times().map(|(begin, end)| TimeRange { begin: begin.into(), end: end.into() })
    }

    /// `row` and `lane`.
    pub(crate) fn lane(&self) -> Result<(RowId, Lane)> {
        Ok((RowId(self.number("row")?), Lane(self.number("lane")?)))
    }

    /// Each only once.
    pub(crate) fn lanes(&self, most: usize) -> Result<Vec<(RowId, Lane)>> {
        let lane = |text: &str| {
            let (row, lane) = text.split_once(':')?;
            Some((RowId(row.parse().ok()?), Lane(lane.parse().ok()?)))
        };
        let lanes = self.text("lanes").split_terminator(',').map(lane).collect::<Option<Vec<_>>>();
        let mut lanes = lanes.filter(|lanes| lanes.len() <= most).ok_or_else(|| wrong("lanes"))?;
        lanes.sort_unstable();
        lanes.dedup();
        Ok(lanes)
    }
}

fn wrong(name: &str) -> Error {
    Error::usage(format_args!("the request's `{name}` is missing or wrong"))
}
