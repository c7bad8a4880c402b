//! Jobs that run analyses: each reads the whole trace, or starts from a checkpoint, and reports the same findings.

use std::sync::Arc;

use tracemill_core::{EventClass, Note, Result, Source};

use super::checkpoint::{Checkpoint, decode, encode, fingerprint, unusable};
use super::driver::Driver;
use super::findings::Census;
use super::meaning::Fact;
use super::names::Names;
use super::ovni::Topology;
use super::results::Results;
use super::scene::Scene;
use super::spans::{Rules, SpanOptions, Spans};
use super::step::Analysis;
use super::symbols::Symbolizer;
use super::system::Setup;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Events, Job, Needs};
use crate::engine::select::Criteria;
use crate::engine::trace::Trace;

/// A trace with all that its analysis needs, checked.
#[derive(Clone)]
pub struct Study {
    trace: Trace,
    setup: Arc<Setup>,
    rules: Arc<Rules>,
    options: SpanOptions,
    /// What checking the user's names found.
    notes: Vec<Note>,
    /// Whether the selection picks results, as it should, or the events that the analysis sees.
    picks_results: bool,
}

/// A job in the merged order, which goes on as far as it is asked to.
pub struct Pass<A: Analysis, R> {
    pub driver: Driver<A, R>,
    events: Events,
}

/// What an output has been given, and what the ids in it stand for.
pub struct Analysed<R> {
    pub results: R,
    pub scene: Scene,
}

/// What a job found.
pub struct Verdict {
    pub census: Census,
    /// With the warnings on the census.
    pub outcome: Outcome,
}

impl Study {
    pub fn new(trace: &Trace, options: &SpanOptions) -> Result<Self> {
        let mut notes = Setup::check(trace)?;
        let setup = Setup::new(trace)?;
        let rules = Rules::new(trace, &setup, options, &mut notes)?;
        Ok(Self { trace: trace.clone(), setup, rules, options: options.clone(), notes, picks_results: true })
    }

    /// For a copy of the selected events, which has the spans of those alone.
    pub fn of_selected_events(self) -> Self {
        Self { picks_results: false, rules: self.rules.event_by_event(), ..self }
    }

    /// For a further reading, whose notes no one is told.
    pub fn quiet(&self) -> Self {
        Self { trace: self.trace.with_options(self.trace.options().quiet()), ..self.clone() }
    }

    /// For another selection of the same open traces, or with other options for its jobs.
    pub fn with_trace(&self, trace: Trace) -> Self {
        Self { trace, ..self.clone() }
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn symbolizer(&self) -> &Arc<Symbolizer> {
        &self.rules.symbolizer
    }

    pub fn topology(&self) -> &Topology {
        &self.rules.topology
    }

    pub fn options(&self) -> &SpanOptions {
        &self.options
    }

    pub fn spans(&self) -> Spans {
        Spans::new(self.rules.clone())
    }

    /// The same, where only those that programs mark are wanted. Their ids are then not the usual ones.
    pub fn spans_of_programs(&self) -> Spans {
        Spans::new(self.rules.for_programs())
    }

    /// Whether any class that may be selected is half a span, or a switch. Formats that declare none have spans.
    pub fn may_have_spans(&self) -> bool {
        let opened = &self.trace.opened;
        self.setup.source_ids().any(|id| {
            let source = opened.source(id);
            let makes_spans = |class: &EventClass| {
                (matches!(self.setup.fact(class), Some(Fact::Switch { .. })) && !class.is_of_side_band())
                    || self.rules.plan(class, id, &self.setup, &mut Names::default()).is_some()
            };
            source.classes.is_none()
                || opened.declared(source).filter(|class| self.trace.criteria.is_named(&class.name)).any(makes_spans)
        })
    }

    /// Gives an output the spans, in the order in which they end.
    pub fn run<R: Results>(&self, results: R) -> Result<(Analysed<R>, Verdict)> {
        self.run_with(self.spans(), results)
    }

    pub fn run_with<A: Analysis, R: Results>(&self, analysis: A, results: R) -> Result<(Analysed<R>, Verdict)> {
        let mut pass = self.start(analysis, results)?;
        while pass.advance()? {}
        let verdict = self.verdict(&pass)?;
        Ok((Analysed { results: pass.driver.results, scene: pass.driver.scene }, verdict))
    }

    /// The same for outputs that need no order and no ids. Where the trace allows it, each thread fills one.
    pub fn run_apart<R: Results + Send>(&self, results: impl Fn() -> R + Sync) -> Result<(Vec<Analysed<R>>, Verdict)> {
        let options = self.trace.options();
        let are_streams_apart = self.trace.opened.sources.iter().all(|source| source.info.stream_per_thread)
            && options.thread_field.is_none()
            && options.switch_rules.is_empty()
            && self.rules.stay_in_their_stream()
            && self.topology().is_empty();
        if !are_streams_apart || self.trace.criteria.limit.is_some() || self.options.checkpoint.is_some() {
            return self.run(results()).map(|(analysed, verdict)| (vec![analysed], verdict));
        }
        let start = || Driver::new(&self.setup, &self.trace.criteria, self.spans(), results());
        let job = Job::new(&self.events_to_read(), Needs::ORDERED);
        let (mut drivers, outcome) = job.fold(start, |driver, batch, _| driver.batch(batch))?;
        drivers.iter_mut().try_for_each(Driver::finish)?;
        let verdict = self.judge(&drivers.iter().collect::<Vec<_>>(), outcome)?;
        Ok((drivers.into_iter().map(|Driver { results, scene, .. }| Analysed { results, scene }).collect(), verdict))
    }

    pub fn start<A: Analysis, R: Results>(&self, analysis: A, results: R) -> Result<Pass<A, R>> {
        self.start_with(Needs::ORDERED, analysis, results)
    }

    pub fn start_with<A: Analysis, R: Results>(&self, mut needs: Needs, analysis: A, results: R) -> Result<Pass<A, R>> {
        let mut driver = self.driver(analysis, results);
        if let Some(checkpoint) = &self.options.checkpoint {
            self.check_fits(checkpoint)?;
            driver.restore(&checkpoint.state, decode(&checkpoint.names)?)?;
            needs.from = Some(checkpoint.bookmark.clone());
        }
        Ok(Pass { driver, events: self.events(needs) })
    }

    /// For a caller that feeds it from [`events`](Self::events).
    pub fn driver<A: Analysis, R: Results>(&self, analysis: A, results: R) -> Driver<A, R> {
        let criteria = if self.picks_results { self.trace.criteria.clone() } else { Arc::default() };
        Driver::new(&self.setup, &criteria, analysis, results)
    }

    /// The events that analyses must see.
    pub fn events(&self, needs: Needs) -> Events {
        Events::new(Job::new(&self.events_to_read(), needs))
    }

    /// For a pass that has ended.
    pub fn verdict<A: Analysis, R: Results>(&self, pass: &Pass<A, R>) -> Result<Verdict> {
        self.judge(&[&pass.driver], pass.outcome().clone())
    }

    /// Reads the whole trace, and saves the analysis about every `events` events.
    pub fn checkpoints<A: Analysis>(&self, analysis: A, events: u64) -> Result<Vec<Checkpoint>> {
        let mut driver = Driver::new(&self.setup, &Arc::default(), analysis, Nothing);
        let whole = self.trace.with_criteria(Criteria { with_side_band: true, ..Criteria::default() });
        let mut runs = Events::new(Job::new(&whole, Needs { bookmark_every: Some(events), ..Needs::ORDERED }));
        let fingerprint = self.fingerprint();
        let mut checkpoints = Vec::new();
        while let Some(run) = runs.next_run()? {
            driver.run(&run)?;
            driver.note_times(&run);
            if let Some(bookmark) = run.bookmark {
                checkpoints.push(Checkpoint {
                    fingerprint,
                    bookmark,
                    horizon: driver.horizon(),
                    state: driver.save()?,
                    names: encode(driver.scene.names())?,
                });
            }
        }
        Ok(checkpoints)
    }

    fn events_to_read(&self) -> Trace {
        let whole = Criteria { notes: self.trace.criteria.notes.clone(), with_side_band: true, ..Criteria::default() };
        if self.picks_results { self.trace.with_criteria(whole) } else { self.trace.clone() }
    }

    fn fingerprint(&self) -> u64 {
        fingerprint(&self.trace, &self.options.rules)
    }

    /// The spans that are open at a checkpoint have lost their beginning events, so only time can select them.
    fn check_fits(&self, checkpoint: &Checkpoint) -> Result<()> {
        let criteria = &self.trace.criteria;
        if checkpoint.fingerprint != self.fingerprint() {
            Err(unusable("it is of other traces, options or rules"))
        } else if criteria.is_by_class() || criteria.limit.is_some() {
            Err(unusable("the selection is by more than time"))
        } else if criteria.ranges.iter().any(|range| range.begin <= checkpoint.horizon) {
            Err(unusable("the time range begins before it"))
        } else {
            Ok(())
        }
    }

    /// `outcome` is what reading has found.
    pub fn judge<A: Analysis, R: Results>(&self, drivers: &[&Driver<A, R>], mut outcome: Outcome) -> Result<Verdict> {
        let mut census = Census::default();
        for driver in drivers {
            census.add(&driver.scene.tables.findings, driver.scene.names());
            census.has_begun_any |= driver.scene.tables.spans_begun > 0;
        }
        let unnamed = self.symbolizer().warnings()?;
        if !self.picks_results {
            return Ok(Verdict { census, outcome });
        }
        let side_band: u64 = drivers.iter().map(|driver| driver.scene.system.side_band_records).sum();
        let selected: Option<u64> = drivers.iter().map(|driver| driver.selected_events()).sum();
        outcome.events = selected.unwrap_or(outcome.events.saturating_sub(side_band));
        let is_perfs = |source: &Source| source.info.env_text("tracer_name") == Some("perf");
        if drivers.iter().any(|driver| driver.scene.system.has_inner_ids)
            && self.trace.opened.sources.iter().any(is_perfs)
        {
            let reason =
                "perf ran in a container, so its threads' ids are not the scheduler's, and one thread shows as two";
            let note = Note::warning("".as_ref(), reason).advise("Run perf outside the PID namespace.");
            outcome.record(&note, self.trace.options())?;
        }
        let mut breaches = self.topology().breaches.clone();
        breaches
            .extend(drivers.iter().flat_map(|driver| driver.scene.tables.findings.breaches.notes(&self.trace.opened)));
        for note in self.notes.iter().chain(&breaches).chain(&unnamed).chain(&census.notes()) {
            outcome.record(note, self.trace.options())?;
        }
        Ok(Verdict { census, outcome })
    }

    /// Adds warnings to a job's outcome, with one if the hosts' clocks cannot be the same.
    pub fn warn(&self, outcome: &mut Outcome, notes: impl IntoIterator<Item = Note>, scene: &Scene) -> Result<()> {
        let mut notes = notes.into_iter().chain(super::clocks::disagreement(scene));
        notes.try_for_each(|note| outcome.record(&note, self.trace.options()))
    }

    /// For an output that is nothing but spans: says why there is none.
    pub fn explain_emptiness(&self, verdict: &mut Verdict) -> Result<()> {
        if verdict.census.spans > 0 {
            return Ok(());
        }
        let warning = |reason| Note::warning("".as_ref(), reason);
        let criteria = &self.trace.criteria;
        let note = if verdict.census.has_begun_any && !self.options.kinds.is_empty() && criteria.is_whole() {
            warning("no span is selected").advise("Without --kind, `account` has a table for each kind that there is.")
        } else if verdict.census.has_begun_any && criteria.is_by_class() {
            warning("no span is selected").advise("--event and --where pick the spans whose beginning event matches.")
        } else if verdict.census.has_begun_any && !criteria.is_whole() {
            warning("no span is selected")
        } else if !self.options.rules.is_empty() {
            warning("the trace has no spans")
                .advise("--span pairs events of one thread, or with keys those of any thread whose keys are equal.")
        } else {
            super::spans::advise_rules(&self.trace)
        };
        verdict.outcome.record(&note, self.trace.options())
    }
}

impl<A: Analysis, R: Results> Pass<A, R> {
    /// Analyses a few thousand events. Returns whether there may be more; if not, the output has been given all.
    pub fn advance(&mut self) -> Result<bool> {
        let run = if self.driver.is_done() { None } else { self.events.next_run()? };
        match run {
            Some(run) => self.driver.run(&run).map(|()| true),
            None => self.driver.finish().map(|()| false),
        }
    }

    /// What reading has found so far.
    pub fn outcome(&self) -> &Outcome {
        self.events.outcome()
    }
}

/// The output of a job that only saves.
struct Nothing;

impl Results for Nothing {}
