//! Where each thread's time went, and each process's and CPU's.

mod row;
mod sums;
mod text;

use std::fmt::{self, Display, Formatter};

use tracemill_core::{Note, Result};

pub use self::row::ThreadRow;
use self::sums::Sums;
use super::account::AccountFormat;
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::analysis::states::{Recorded, States};
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// Settings for [`Trace::thread_times`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ThreadOptions {
    /// What a row stands for.
    pub by: ThreadsBy,
    /// The order of the rows. CPUs are always in the order of their numbers.
    pub sort: ThreadOrder,
}

/// What a row of [`ThreadTimes`] stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ThreadsBy {
    #[default]
    Thread,
    Process,
    Cpu,
}

/// What the rows of [`ThreadTimes`] are sorted by, falling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ThreadOrder {
    #[default]
    Running,
    Runnable,
    Blocked,
    Switches,
    /// The worst wake-up latency.
    Latency,
}

/// The time in each state. It displays as the table of `tracemill threads`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ThreadTimes {
    /// One for each selected thread, process or CPU. The idle tasks have none.
    pub rows: Vec<ThreadRow>,
    /// The loss and damage.
    pub outcome: Outcome,
    by: ThreadsBy,
}

impl Trace {
    /// Sums up how long threads ran, waited for a CPU and were blocked, within the selected time range. A selection of
    /// events picks the threads that have one. A trace with no switches is an error.
    pub fn thread_times(&self, options: &ThreadOptions) -> Result<ThreadTimes> {
        thread_times(&Study::new(self, &SpanOptions::new())?, options)
    }
}

pub fn thread_times(study: &Study, options: &ThreadOptions) -> Result<ThreadTimes> {
    let states = States::new(study);
    states.recorded().require_switches()?;
    let states = if options.by == ThreadsBy::Cpu { States::picked_ahead(study, |states| states)? } else { states };
    let mut warnings = states.recorded().warnings_on_states();
    let (analysed, mut verdict) = study.run_with(states, Sums::new(options.by == ThreadsBy::Cpu))?;
    let sums = &analysed.results;
    let scene = &analysed.scene;
    let mut rows = match options.by {
        ThreadsBy::Thread => sums.by_thread(scene),
        ThreadsBy::Process => sums.by_process(scene),
        ThreadsBy::Cpu => sums.by_cpu(scene),
    };
    if options.by != ThreadsBy::Cpu {
        rows.sort_by_key(|row| {
            std::cmp::Reverse(match options.sort {
                ThreadOrder::Running => row.running,
                ThreadOrder::Runnable => row.runnable,
                ThreadOrder::Blocked => row.blocked,
                ThreadOrder::Switches => row.switches,
                ThreadOrder::Latency => row.latency_max.unwrap_or(0),
            })
        });
    }
    warnings.extend(sums.warning_on_still_cpus(scene));
    if rows.is_empty() && study.trace().criteria.is_whole() {
        warnings.push(Recorded::warning_on_no_switch());
    } else if rows.is_empty() {
        let advice = "--event and --where pick the threads that have a matching event.";
        warnings.push(Note::warning("".as_ref(), "no thread is selected").advise(advice));
    }
    study.warn(&mut verdict.outcome, warnings, scene)?;
    Ok(ThreadTimes { rows, outcome: verdict.outcome, by: options.by })
}

impl ThreadTimes {
    /// What `tracemill threads` prints, of the first `top` rows.
    pub fn text(&self, format: AccountFormat, top: Option<usize>) -> impl Display {
        let rows = &self.rows[..self.rows.len().min(top.unwrap_or(usize::MAX))];
        text::Text { rows, format, is_by_cpu: self.by == ThreadsBy::Cpu }
    }
}

impl Display for ThreadTimes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.text(AccountFormat::Table, None).fmt(f)
    }
}
