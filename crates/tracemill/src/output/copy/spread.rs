//! Spreads the copying of a trace that is mostly one stream over all threads. Each prepares a run of events, and the
//! runs are written in order.

use tracemill_core::{Prepared, Result, StreamSink};

use crate::engine::outcome::Outcome;
use crate::engine::scan::{Job, Needs, Run, Slice};
use crate::engine::trace::Trace;

const RUN_SCALE: usize = 4;

/// What is to be written next.
enum Pending<'a> {
    Events(Slice, Box<dyn Prepared + 'a>),
    /// The run's notice that has this index.
    Notice(usize),
}

/// Whether a thread for each stream would leave the others idle for most of the time.
pub fn is_worthwhile(trace: &Trace) -> bool {
    let sizes = || trace.opened.streams.iter().map(|stream| stream.info().size);
    sizes().max().unwrap_or(0) > sizes().sum::<u64>() / 3 * 2
}

pub fn copy(trace: &Trace, sink: &dyn StreamSink) -> Result<Outcome> {
    let job = Job::new(trace, Needs { run_scale: RUN_SCALE, ..Needs::ORDERED });
    let mut outcome = job.begin()?;
    job.map_runs(
        usize::MAX,
        || (),
        |(), run| (prepare(&run, sink), run),
        |(steps, run)| {
            outcome.events += run.len() as u64;
            steps.into_iter().try_for_each(|step| match step {
                Pending::Events(slice, prepared) => {
                    let (batch, records) = run.records(&slice);
                    prepared.write(batch, records)
                }
                Pending::Notice(index) => {
                    let notice = &run.notices[index];
                    let Some(note) = &notice.note else { return Ok(()) };
                    sink.note(notice.stream, note);
                    outcome.record(note, job.options())
                }
            })
        },
    )?;
    Ok(outcome)
}

fn prepare<'a>(run: &Run, sink: &'a dyn StreamSink) -> Vec<Pending<'a>> {
    let events = |places| {
        run.slices(places).into_iter().map(|slice| {
            let (batch, records) = run.records(&slice);
            Pending::Events(slice, sink.prepare(batch, records))
        })
    };
    let mut steps = Vec::new();
    let mut start = 0;
    for (index, notice) in run.notices.iter().enumerate() {
        steps.extend(events(start..notice.place));
        steps.push(Pending::Notice(index));
        start = notice.place;
    }
    steps.extend(events(start..run.len()));
    steps
}
