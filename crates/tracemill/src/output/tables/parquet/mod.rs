//! A folder with a Parquet file for each table.
//!
//! A writer takes memory for each of its columns until its file is closed. So tables with very many columns together
//! are written in several passes over the trace, a group in each. The limits keep the passes few.
//!
//! `pass` spreads the work over threads. A `file` is a series of row `group`s, with a `chunk` of pages for each leaf of
//! the `schema`. A page has `levels`, which tell of nulls and lists, and then `values`, in the `encodings` that suit
//! them. The `parquet` crate writes the headers and the footer. With its encoders too, a conversion takes over twice as
//! long.

mod chunk;
mod encodings;
mod file;
mod group;
mod levels;
mod pass;
mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::path::Path;

use foldhash::HashMap;
use tracemill_core::{Note, Result};

use super::analysed::Analysed;
use super::catalog::{EVENTS, SPANS, Table, Tables, by_table, survey, too_many_classes};
use super::types::Namer;
use crate::analysis::counters::Counters;
use crate::analysis::ovni::Topology;
use crate::{Outcome, SpanOptions, Trace};

const PASS_COLUMNS: usize = 16 << 10;
/// With more names than this, it pays to find out first which of the declared ones have events.
const UNSURVEYED_NAMES: usize = 1000;

pub fn write(trace: &Trace, folder: &Path, spans: &SpanOptions) -> Result<Outcome> {
    write_in_passes(trace, folder, spans, PASS_COLUMNS)
}

fn write_in_passes(trace: &Trace, folder: &Path, spans: &SpanOptions, pass_columns: usize) -> Result<Outcome> {
    let all = Tables::new(trace)?;
    let mut names = all.names()?;
    // Files are named before any is left out, so that a name does not depend on which events there are.
    let mut namer = Namer::default();
    let own_names = || [EVENTS, SPANS].map(String::from).into_iter();
    let mut paths = HashMap::default();
    let counters = all.name_of(Analysed::Counters);
    for name in own_names().chain(names.clone()).chain([counters.clone()]) {
        let path = folder.join(file_name(&name, &mut namer));
        paths.insert(name, path);
    }
    if names.len() > UNSURVEYED_NAMES && trace.opened.sources.iter().any(|source| source.classes.is_some()) {
        let found = by_table(survey(trace, |_| true)?.ok_or_else(too_many_classes)?.into_values());
        names.retain(|name| found.contains_key(name));
    }
    let tables = all.tables(&own_names().chain(names).collect::<Vec<_>>())?;
    let write_pass = |tables: &[Table], options| {
        pass::write(&all.filling(tables, spans, None, options, pass::RUN_SCALE)?, tables, &paths)
    };

    if !spans.counters.is_empty() || Counters::are_declared(trace) || !Topology::new(&trace.opened).counters.is_empty()
    {
        write_pass(&all.tables(&[counters])?, trace.options().quiet())?;
    }
    // The first pass reads every event, for `events`. It reports for them all.
    let (first, mut rest) = split_pass(&tables, pass_columns);
    let mut outcome = write_pass(first, trace.options().clone())?;
    while !rest.is_empty() {
        let group;
        (group, rest) = split_pass(rest, pass_columns);
        write_pass(group, trace.options().quiet())?;
    }
    if outcome.lost_events > 0 || outcome.lost_packets > 0 {
        let note = Note::warning("".as_ref(), "not kept: the tables do not show the tracer's loss");
        outcome.record(&note, trace.options())?;
    }
    Ok(outcome)
}

fn file_name(table: &str, namer: &mut Namer) -> String {
    let plain: String = table.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    // Spark and others pass over files that start with `_`.
    namer.name(plain.trim_start_matches('_'), "table") + ".parquet"
}

/// The tables of the next pass, which has at least one, and the rest.
fn split_pass(tables: &[Table], most_columns: usize) -> (&[Table], &[Table]) {
    let mut columns = 0;
    let fitting = tables.iter().take_while(|table| {
        columns += table.shape.width;
        columns <= most_columns
    });
    tables.split_at(fitting.count().max(1))
}
