//! The merged events, one at a time.

use std::sync::Arc;

use tracemill_core::{Error, Event, Note, Result, StreamId};

use super::ahead::Ahead;
use super::job::{Job, Needs, Worker};
use super::merge::Merger;
use super::run::Run;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

/// A cursor over a trace's events, in time order. Other threads decode ahead of it.
pub struct Events {
    job: Arc<Job>,
    supply: Supply,
    run: Run,
    next_event: usize,
    next_notice: usize,
    /// The index of the event before which there is something to do: a note to take, or a run to fetch.
    pause: usize,
    outcome: Outcome,
}

enum Supply {
    NotStarted {
        direct: bool,
    },
    Direct(Box<(Merger, Worker)>),
    Piped(Ahead<Run>),
    Ended,
    /// Asking again gives the error again, and never what looks like the end.
    Failed(Error),
}

/// What is called with each note, and the stream that it is about.
type OnNote<'a> = &'a mut dyn FnMut(StreamId, &Note) -> Result<()>;

impl Trace {
    /// Reads the events in time order.
    pub fn events(&self) -> Events {
        Events::new(Job::new(self, Needs::ORDERED))
    }
}

impl Events {
    /// The next event, or `None` at the end. The event borrows the cursor, so this is no [`Iterator`].
    #[allow(clippy::should_implement_trait)]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Event<'_>>> {
        self.next_with(&mut |_, _| Ok(()))
    }

    /// The loss and damage met so far; all of it once [`next`](Self::next) has given `None`.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The event that the last call of [`next`](Self::next) gave. It must have given one.
    #[doc(hidden)]
    pub fn last_given(&self) -> Event<'_> {
        self.run.event(self.next_event - 1)
    }

    /// Whether [`next`](Self::next) can answer without waiting for the decoder.
    #[doc(hidden)]
    pub fn is_ready(&self) -> bool {
        self.next_event < self.pause
    }

    /// Waits until the next event is there, or the end.
    #[doc(hidden)]
    pub fn wait(&mut self) -> Result<()> {
        if !self.is_ready() {
            self.resume(&mut |_, _| Ok(())).inspect_err(|error| self.end(Supply::Failed(error.clone())))?;
        }
        Ok(())
    }

    pub(crate) fn new(job: Arc<Job>) -> Self {
        let supply = Supply::NotStarted { direct: job.threads() == 1 };
        Self { job, supply, run: Run::default(), next_event: 0, next_notice: 0, pause: 0, outcome: Outcome::default() }
    }

    /// A cursor that decodes on the caller's thread alone.
    pub(crate) fn direct(job: Arc<Job>) -> Self {
        let mut events = Self::new(job);
        events.supply = Supply::NotStarted { direct: true };
        events
    }

    #[inline(always)]
    pub(crate) fn next_with(&mut self, on_note: OnNote<'_>) -> Result<Option<Event<'_>>> {
        if self.next_event == self.pause
            && !self.resume(on_note).inspect_err(|error| self.end(Supply::Failed(error.clone())))?
        {
            return Ok(None);
        }
        self.next_event += 1;
        self.outcome.events += 1;
        Ok(Some(self.run.event(self.next_event - 1)))
    }

    /// For a caller that takes whole runs, and never single events. The run's notes are in the outcome already.
    pub(crate) fn next_run(&mut self) -> Result<Option<Run>> {
        let Some(run) = self.fetch()? else {
            self.end(Supply::Ended);
            return self.job.check_count(self.outcome.events).map(|()| None);
        };
        self.outcome.events += run.len() as u64;
        for note in run.notices.iter().filter_map(|notice| notice.note.as_ref()) {
            self.outcome.record(note, self.job.options())?;
        }
        Ok(Some(run))
    }

    /// Lets the other threads begin to decode, which otherwise waits until an event is asked for.
    pub(crate) fn start(&mut self) -> Result<()> {
        let Supply::NotStarted { direct } = self.supply else { return Ok(()) };
        self.outcome = self.job.begin()?;
        let job = self.job.clone();
        let piped =
            (!direct).then(|| Ahead::start(4, move |give| job.map_runs(job.threads() - 1, || (), |(), run| run, give)));
        self.supply = match piped {
            Some(Ok(runs)) => Supply::Piped(runs),
            _ => Supply::Direct(Box::new((Merger::new(&self.job), Worker::default()))),
        };
        Ok(())
    }

    /// Gets to the next event, if there is one.
    #[inline(never)]
    fn resume(&mut self, on_note: OnNote<'_>) -> Result<bool> {
        loop {
            while let Some(notice) = self.run.notices.get(self.next_notice).filter(|next| next.place == self.next_event)
            {
                self.next_notice += 1;
                if let Some(note) = &notice.note {
                    self.outcome.record(note, self.job.options())?;
                    on_note(notice.stream, note)?;
                }
            }
            self.pause = self.run.notices.get(self.next_notice).map_or(self.run.len(), |notice| notice.place);
            if self.next_event < self.pause {
                return Ok(true);
            }
            self.release_run();
            let Some(run) = self.fetch()? else {
                self.end(Supply::Ended);
                self.job.check_count(self.outcome.events)?;
                return Ok(false);
            };
            self.run = run;
        }
    }

    fn fetch(&mut self) -> Result<Option<Run>> {
        match &mut self.supply {
            Supply::Ended => Ok(None),
            Supply::Failed(error) => Err(error.clone()),
            Supply::Direct(direct) => direct.0.next(&mut direct.1),
            Supply::Piped(runs) => runs.next(),
            Supply::NotStarted { .. } => self.start().and_then(|()| self.fetch()),
        }
    }

    fn release_run(&mut self) {
        self.run = Run::default();
        self.next_event = 0;
        self.next_notice = 0;
        self.pause = 0;
    }

    #[cold]
    fn end(&mut self, ended: Supply) {
        self.job.stop();
        self.release_run();
        self.supply = ended;
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.end(Supply::Ended);
    }
}
