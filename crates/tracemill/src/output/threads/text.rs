//! The times of threads as a table, JSON or CSV.

use std::fmt::{self, Display, Formatter};

use tracemill_core::text::{grouped, seconds};

use super::row::ThreadRow;
use crate::output::account::AccountFormat;
use crate::output::record::{Record, write_csv};
use crate::output::text_table::{duration, write_json_list, write_twice_made};

pub struct Text<'a> {
    pub rows: &'a [ThreadRow],
    pub format: AccountFormat,
    pub is_by_cpu: bool,
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.format {
            AccountFormat::Json => write_json_list(f, self.rows.iter().map(Record::json)),
            AccountFormat::Csv => write_csv(f, self.rows),
            AccountFormat::Table => {
                let has_hosts = self.rows.iter().any(|row| row.host != self.rows[0].host);
                let rows = || self.rows.iter().map(|row| self.cells(row, has_hosts));
                write_twice_made(f, "", || std::iter::once(self.titles()).chain(rows()))
            }
        }
    }
}

impl Text<'_> {
    fn titles(&self) -> [String; 11] {
        let rest = if self.is_by_cpu { "idle" } else { "blocked" };
        [
            "running",
            "share",
            "runnable",
            rest,
            "unknown",
            "switches",
            "preempted",
            "latency",
            "worst",
            "woken at",
            "name",
        ]
        .map(String::from)
    }

    fn cells(&self, row: &ThreadRow, has_hosts: bool) -> [String; 11] {
        let time = |nanos: u64| if nanos == 0 { "0".into() } else { duration(nanos.into()) };
        let host = row.host.as_ref().filter(|_| has_hosts).map(|host| format!(" on {host}"));
        [
            time(row.running),
            format!("{:.1}%", 100.0 * row.share),
            time(row.runnable),
            time(row.idle.unwrap_or(row.blocked)),
            time(row.unknown),
            grouped(row.switches),
            grouped(row.preemptions),
            row.latency_mean.map(time).unwrap_or_default(),
            row.latency_max.map(time).unwrap_or_default(),
            row.latency_max_ts.map(seconds).unwrap_or_default(),
            row.title.clone() + &host.unwrap_or_default(),
        ]
    }
}
