//! One pass over the trace, on every core.
//!
//! A thread takes a long run of events. Each table that gets a page or more of them becomes a row group there and then,
//! a page at a time, while its rows are in the cache. The few rows of other tables are handed in as they are, and join
//! the group that their file has open, lest a rare event have a row group for each run. The table that an analysis
//! fills has a thread of its own.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use tracemill_core::{Error, ErrorKind, Note, Result};

use super::chunk::Workspace;
use super::file::TableFile;
use super::group::{FinishedGroup, RowGroup};
use crate::Outcome;
use crate::engine::scan::Run;
use crate::output::tables::analysed::AnalysedTable;
use crate::output::tables::catalog::{EVENTS, Filling, SPANS, Table};
use crate::output::tables::column::Rows;
use crate::output::tables::filler::{Filler, IndexedTable, Routes};

/// Makes runs of about 200,000 events, or of 48 MiB.
pub const RUN_SCALE: usize = 48;
/// A page has the rows that so many turns of the filler can give: 8,192 unless they are large.
const PAGE_TURNS: usize = 8;
/// When the open groups of all files take this much, the larger ones are written.
const OPEN_BYTES: usize = 32 << 20;

/// One table's rows of one run.
enum Share {
    Many(FinishedGroup),
    Few(Rows),
}

/// What came of one run.
struct RunShares {
    /// Each with the index of its table.
    shares: Vec<(usize, Share)>,
    events: usize,
    notes: Vec<Note>,
}

/// Writes the tables to the paths that their names have.
pub fn write(work: &Filling, tables: &[Table], paths: &HashMap<String, PathBuf>) -> Result<Outcome> {
    let file = |index: usize, schema| {
        let name = &tables[index].name;
        // A name with no events has no file.
        TableFile::new(paths[name].clone(), name, schema, [EVENTS, SPANS].contains(&name.as_str()))
    };
    let tabulate = || {
        let is_analysed = |index| work.analysed.as_ref().is_some_and(|analysed| analysed.index == index);
        let of_events = (0..tables.len()).filter(|&index| !is_analysed(index));
        write_events(work, of_events.map(|index| (index, file(index, tables[index].shape.schema.clone()))).collect())
    };
    let Some(analysed) = &work.analysed else { return tabulate() };
    let is_abandoned = AtomicBool::new(false);
    let analyse = || {
        write_analysed(analysed, file(analysed.index, analysed.schema.clone()), &is_abandoned)
            .inspect_err(|_| work.job.stop())
    };
    if !work.has_events {
        return analyse();
    }
    std::thread::scope(|scope| {
        let analysis = std::thread::Builder::new().spawn_scoped(scope, analyse)?;
        let of_events = tabulate().inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed));
        let of_analysis = analysis.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match (of_events, of_analysis) {
            (Ok(of_events), Ok(mut outcome)) => {
                outcome.events = of_events.events;
                Ok(outcome)
            }
            // One job's failure cancels the other.
            (Err(error), _) if error.kind() != ErrorKind::Cancelled => Err(error),
            (_, Err(error)) | (Err(error), _) => Err(error),
        }
    })
}

fn write_analysed(analysed: &AnalysedTable, mut file: TableFile, is_abandoned: &AtomicBool) -> Result<Outcome> {
    let mut workspace = Workspace::default();
    let outcome = analysed.produce(&mut |rows| match rows {
        _ if is_abandoned.load(Ordering::Relaxed) => Err(Error::cancelled()),
        Some(rows) => file.add_rows(rows, &mut workspace),
        None => Ok(()),
    })?;
    file.close(&mut workspace).map(|()| outcome)
}

/// `files` are by the indexes of their tables.
fn write_events(work: &Filling, mut files: HashMap<usize, TableFile>) -> Result<Outcome> {
    let mut outcome = work.job.begin()?;
    let mut workspace = Workspace::default();
    work.job.map_runs(
        usize::MAX,
        <(Filler, Workspace)>::default,
        |(filler, workspace), mut run| {
            let shares = shares_of(&run, &work.routes, filler, workspace)?;
            Ok(RunShares { shares, events: run.len(), notes: run.take_notes() })
        },
        |piece: Result<RunShares>| {
            let RunShares { shares, events, notes } = piece?;
            notes.iter().try_for_each(|note| outcome.record(note, work.job.options()))?;
            outcome.events += events as u64;
            for (index, share) in shares {
                let file = files.get_mut(&index).expect("each table of events has a file");
                match share {
                    Share::Many(group) => file.add_group(group, &mut workspace)?,
                    Share::Few(mut rows) => file.add_rows(&mut rows, &mut workspace)?,
                }
            }
            relieve(&mut files, &mut workspace)
        },
    )?;
    files.into_values().try_for_each(|file| file.close(&mut workspace))?;
    Ok(outcome)
}

fn shares_of(
    run: &Run,
    routes: &Routes,
    filler: &mut Filler,
    workspace: &mut Workspace,
) -> Result<Vec<(usize, Share)>> {
    let page_rows = PAGE_TURNS * Filler::events_at_once(run);
    let mut groups = HashMap::<usize, RowGroup>::default();
    filler.fill(routes, run, |IndexedTable { index, table }| {
        if table.rows.count < page_rows {
            return Ok(());
        }
        groups.entry(*index).or_default().add_page(&mut table.rows, workspace)
    })?;
    let mut shares = Vec::new();
    for IndexedTable { index, table } in &mut filler.tables {
        if let Some(mut group) = groups.remove(index) {
            group.add_page(&mut table.rows, workspace)?;
            shares.push((*index, Share::Many(group.finish(workspace)?)));
        } else if table.rows.count > 0 {
            shares.push((*index, Share::Few(table.take_rows())));
        }
    }
    Ok(shares)
}

/// Keeps the open groups within their memory.
fn relieve(files: &mut HashMap<usize, TableFile>, workspace: &mut Workspace) -> Result<()> {
    let sizes = || files.values().map(TableFile::open_bytes).filter(|&bytes| bytes > 0);
    let total: usize = sizes().sum();
    if total <= OPEN_BYTES {
        return Ok(());
    }
    let mean = total / sizes().count();
    files.values_mut().filter(|file| file.open_bytes() >= mean).try_for_each(|file| file.end_group(workspace))
}
