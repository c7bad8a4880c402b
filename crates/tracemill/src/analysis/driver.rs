//! The one driver of analyses: events go to the system model, then to the analysis, whose results go to an output.
//!
//! It takes the merged order run by run. Where each stream is a thread that owes nothing to the others, it may instead
//! take whole streams, one after another, batch by batch; the results are the same but for their order and ids.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracemill_core::{Batch, Event, Nanos, Note, PerClass, Record, Result, StreamId, TimeRange};

use super::checkpoint::{decode, encode, join, split};
use super::findings::Problem;
use super::names::{NameId, Names};
use super::results::Results;
use super::scene::{Scene, Tables};
use super::step::{Analysis, Boundary, Step};
use super::system::{self, Change, Setup, ThreadId};
use super::tracks::Track;
use crate::engine::scan::{Passage, Run};
use crate::engine::select::{Criteria, Pick, Picker};

pub struct Driver<A: Analysis, R> {
    pub scene: Scene,
    pub results: R,
    pub analysis: A,
    plans: PerClass<Planned<A::Plan>>,
    /// `None` if everything is selected.
    picker: Option<Picker>,
    progress: Progress,
    /// When it takes whole streams, the one at hand.
    current_stream: Option<StreamId>,
}

struct Planned<P> {
    plan: Option<P>,
    /// The class's name, if the output takes moments.
    name: Option<NameId>,
}

/// How far the streams have come.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The time of the last event.
    time: Nanos,
    /// The latest time before the current run.
    latest: Nanos,
    /// By [`StreamId`].
    streams: Vec<StreamStage>,
    /// How many are [`StreamStage::InGap`].
    gaps: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum StreamStage {
    Reading,
    InGap,
    Ended,
}

impl<A: Analysis, R: Results> Driver<A, R> {
    pub fn new(setup: &Arc<Setup>, criteria: &Arc<Criteria>, analysis: A, results: R) -> Self {
        let opened = &setup.opened;
        let progress = Progress {
            time: 0,
            latest: Nanos::MIN,
            streams: vec![StreamStage::Reading; opened.streams.len()],
            gaps: 0,
        };
        Self {
            scene: Scene::new(setup.clone(), criteria),
            results,
            analysis,
            plans: PerClass::default(),
            picker: (!criteria.is_whole()).then(|| Picker::new(criteria)),
            progress,
            current_stream: None,
        }
    }

    /// Takes the next run of the merged order.
    pub fn run(&mut self, run: &Run) -> Result<()> {
        run.visit(
            #[inline(always)]
            |passage| match passage {
                Passage::Event(event) => {
                    if self.progress.gaps > 0 {
                        self.end_gap(event);
                    }
                    self.progress.time = event.time();
                    self.event(event);
                }
                Passage::Note(stream, note) => self.note(stream, note),
                Passage::End(stream) => self.end_stream(stream),
            },
        );
        self.results.flush()
    }

    /// Takes the next batch of a whole stream.
    pub fn batch(&mut self, batch: &Batch) -> Result<()> {
        if let Some(earlier) = self.current_stream.replace(batch.stream_id).filter(|&id| id != batch.stream_id) {
            let source = self.scene.system.setup.opened.stream(earlier).source;
            self.boundary(Boundary::SourceEnds(source));
        }
        for note in &batch.before {
            self.note(batch.stream_id, note);
        }
        if let Some((first, rest)) = batch.records.split_first() {
            self.end_gap(batch.event(first));
            self.event(batch.event(first));
            match self.scene.system.sole_thread(batch.stream_id) {
                Some(thread) if self.picker.is_none() => self.plain_events(batch, rest, thread),
                _ => rest.iter().for_each(|record| self.event(batch.event(record))),
            }
        }
        for note in &batch.after {
            self.note(batch.stream_id, note);
        }
        self.results.flush()
    }

    /// There is no further event.
    pub fn finish(&mut self) -> Result<()> {
        self.boundary(Boundary::End);
        self.results.flush()
    }

    /// Whether the limit is reached, and no selected result is still to come.
    pub fn is_done(&self) -> bool {
        self.picker.as_ref().is_some_and(Picker::is_exhausted) && !self.analysis.is_pending()
    }

    /// How many events were selected, unless all are.
    pub fn selected_events(&self) -> Option<u64> {
        self.picker.as_ref().map(|picker| picker.selected)
    }

    /// The time of the last event.
    pub fn time(&self) -> Nanos {
        self.progress.time
    }

    /// For a job that saves: keeps the latest time, since a clock may step back.
    pub(super) fn note_times(&mut self, run: &Run) {
        self.progress.latest = run.events().map(Event::time).fold(self.progress.latest, Nanos::max);
    }

    pub(super) fn horizon(&self) -> Nanos {
        self.progress.latest.max(self.analysis.horizon())
    }

    /// All but the names.
    pub fn save(&self) -> Result<Vec<u8>> {
        let own = encode(&(&self.progress, self.scene.system.state(), &self.scene.tables))?;
        Ok(join(join(own, &self.analysis.save()?), &self.results.save()?))
    }

    /// `names` are the saving job's, from then or from later.
    pub fn restore(&mut self, saved: &[u8], names: Names) -> Result<()> {
        let (rest, results) = split(saved)?;
        let (own, analysis) = split(rest)?;
        let (progress, system, mut tables): (Progress, system::State, Tables) = decode(own)?;
        tables.names = names;
        if self.scene.has_window() {
            tables.findings = Default::default();
        }
        self.progress = progress;
        self.scene.system.restore(system);
        self.scene.tables = tables;
        self.results.restore(results)?;
        self.analysis.restore(analysis, &mut self.scene, &mut self.results)
    }

    /// The hot loop: one thread's events, all selected.
    #[inline(never)]
    fn plain_events(&mut self, batch: &Batch, records: &[Record], thread: ThreadId) {
        for record in records {
            self.analyse(batch.event(record), thread, Pick::Yes, false);
        }
    }

    #[inline(always)]
    fn event(&mut self, event: Event<'_>) {
        let thread = self.scene.system.observe(event);
        let is_shown = !self.scene.system.changes.is_empty() && self.follow_changes(event, thread);
        let pick = match &mut self.picker {
            Some(_) if event.class().is_of_side_band() => Pick::No,
            Some(picker) => picker.take(event, &self.scene.threads().facts(thread)),
            None => Pick::Yes,
        };
        self.analyse(event, thread, pick, is_shown);
    }

    #[inline(always)]
    fn analyse(&mut self, event: Event<'_>, thread: ThreadId, pick: Pick, mut is_shown: bool) {
        let planned = match self.plans.known(event) {
            Some(known) => known,
            None => Self::plan(&mut self.plans, &mut self.analysis, &mut self.scene, &self.results, event),
        };
        if let Some(plan) = &planned.plan {
            let mut step =
                Step { scene: &mut self.scene, source: event.batch().source_id, thread, time: event.time(), pick };
            is_shown |= self.analysis.event(&mut step, plan, event, &mut self.results);
        }
        if self.results.wants_moments()
            && !is_shown
            && pick == Pick::Yes
            && let Some(name) = planned.name
            && let Some(track) = self.scene.tables.tracks.id(Track::Thread(thread))
        {
            self.results.moment(&self.scene, track, name, event);
        }
        self.results.after_event(&mut self.scene, thread, event);
    }

    #[cold]
    #[inline(never)]
    fn plan<'p>(
        plans: &'p mut PerClass<Planned<A::Plan>>,
        analysis: &mut A,
        scene: &mut Scene,
        results: &R,
        event: Event<'_>,
    ) -> &'p mut Planned<A::Plan> {
        // A source's first event is the first of its class.
        let time = event.time();
        scene.tables.extents[event.batch().source_id.index()].get_or_insert(TimeRange { begin: time, end: Nanos::MAX });
        plans.get(event, |class| Planned {
            plan: analysis.plan(scene, event),
            name: (results.wants_moments() && !class.is_of_side_band()).then(|| scene.tables.names.label(&class.name)),
        })
    }

    #[inline(never)]
    fn follow_changes(&mut self, event: Event<'_>, own_thread: ThreadId) -> bool {
        let mut changes = std::mem::take(&mut self.scene.system.changes);
        let mut is_shown = false;
        for change in changes.drain(..) {
            // What a switch begins is the doing of the thread that gets the CPU.
            let thread = match change {
                Change::Switched { to: Some(thread), .. } => thread,
                _ => own_thread,
            };
            let threads = self.scene.threads();
            let pick = self.picker.as_mut().map_or(Pick::Yes, |picker| picker.judge(event, &threads.facts(thread)));
            if let Change::Contradicted { thread, .. } = change
                && pick == Pick::Yes
            {
                let name = self.scene.slice_name(thread);
                self.scene.tables.findings.count(Problem::WrongSwitch, name);
            }
            let mut step =
                Step { scene: &mut self.scene, source: event.batch().source_id, thread, time: event.time(), pick };
            is_shown |= self.analysis.change(&mut step, change, event, &mut self.results);
        }
        self.scene.system.changes = changes;
        is_shown
    }

    #[inline(never)]
    fn note(&mut self, stream: StreamId, note: &Note) {
        if !note.is_gap() {
            return;
        }
        self.results.gap(&self.scene, stream, note, self.progress.time);
        if self.progress.streams[stream.index()] == StreamStage::Reading {
            self.progress.streams[stream.index()] = StreamStage::InGap;
            self.progress.gaps += 1;
            self.scene.system.interrupt(stream);
            self.boundary(Boundary::GapBegins(stream));
        }
    }

    #[inline(never)]
    fn end_gap(&mut self, event: Event<'_>) {
        let stream = event.batch().stream_id;
        if self.progress.streams[stream.index()] == StreamStage::InGap {
            self.progress.streams[stream.index()] = StreamStage::Reading;
            self.progress.gaps -= 1;
            self.progress.time = event.time();
            self.boundary(Boundary::GapEnds(stream));
        }
    }

    /// A job that starts from a checkpoint is told again of the streams that had ended.
    #[inline(never)]
    fn end_stream(&mut self, stream: StreamId) {
        match std::mem::replace(&mut self.progress.streams[stream.index()], StreamStage::Ended) {
            StreamStage::Ended => return,
            StreamStage::InGap => self.progress.gaps -= 1,
            StreamStage::Reading => {}
        }
        if let Some(source) = self.scene.system.end_stream(stream) {
            if let Some(extent) = &mut self.scene.tables.extents[source.index()] {
                extent.end = self.progress.time;
            }
            self.boundary(Boundary::SourceEnds(source));
        }
    }

    fn boundary(&mut self, boundary: Boundary) {
        self.analysis.boundary(&mut self.scene, boundary, self.progress.time, &mut self.results);
    }
}
