//! Why the slowest spans took so long.
//!
//! One reading of the trace feeds a [`Search`]: it finds the slowest spans, learns what is typical, and keeps the
//! threads' history. Then each span's [`Path`] is followed back through that history.

mod explanation;
mod history;
mod journal;
mod path;
mod search;
#[cfg(test)]
mod tests;
mod text;
mod typical;

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use tracemill_core::text::counted;
use tracemill_core::{Error, Nanos, Note, OwnedEvent, Result};

pub use self::explanation::{Cause, Child, Explanation};
use self::path::Path;
pub use self::path::Steps;
pub use self::search::Search;
use self::search::Suspect;
pub use self::text::predicate;
use self::typical::Comparison;
use super::text_table::json_text;
use crate::analysis::calls::Calls;
use crate::analysis::checkpoint::unusable;
use crate::analysis::kind::SpanKind;
use crate::analysis::producers::busy_time;
use crate::analysis::ros::Ros;
use crate::analysis::run::{Analysed, Study};
use crate::analysis::scene::Scene;
use crate::analysis::spans::SpanOptions;
use crate::analysis::states::States;
use crate::analysis::system::ThreadId;
use crate::engine::field::FieldPath;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

const OFF_CPU_ADVICE: &str = "Record both in one session, or move one with --shift. If the program ran in a container, \
    the states may be another thread's: only LTTng's state dump tells its ids.";

/// Settings for [`Trace::explain`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// How events pair into spans, and which kinds are wanted.
    pub spans: SpanOptions,
    /// How many to explain.
    pub slowest: usize,
    /// Explains the threads with these ids over the selected time range, and no span.
    pub tids: Vec<u64>,
}

/// What [`Trace::explain`] gives. It displays as the text of `tracemill explain`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explanations {
    /// The slowest first.
    pub explanations: Vec<Explanation>,
    /// The loss and damage.
    pub outcome: Outcome,
}

impl Default for ExplainOptions {
    fn default() -> Self {
        Self { spans: SpanOptions::new(), slowest: 3, tids: Vec::new() }
    }
}

impl Trace {
    /// Explains the slowest of the selected spans that programs have marked.
    ///
    /// If there is none, it explains the slowest of the system's spans that the selection names by event, field or
    /// kind; and failing that the selected threads that most had or wanted a CPU, over the time range.
    pub fn explain(&self, options: &ExplainOptions) -> Result<Explanations> {
        explain(&Study::new(self, &options.spans)?, options.slowest, &options.tids)
    }
}

pub fn explain(study: &Study, slowest: usize, tids: &[u64]) -> Result<Explanations> {
    if study.options().checkpoint.is_some() {
        return Err(unusable("a wait may have begun before it"));
    }
    let states = States::new(study);
    let has_switches = states.recorded().has_switches;
    let mut warnings = states.recorded().warnings_on_causes();
    if !tids.is_empty() {
        states.recorded().require_switches()?;
    }
    let wants_spans = tids.is_empty();
    let wants_systems = wants_spans && (names_spans(study) || !has_switches);
    let search = Search::new(if wants_spans { slowest } else { 0 }, if wants_systems { slowest } else { 0 });
    let kernel = has_switches.then(|| (Calls::default(), states));
    let analyses = (
        (kernel, Ros::new(study.setup())),
        wants_spans.then(|| if wants_systems { study.spans() } else { study.spans_of_programs() }),
    );
    let (Analysed { results: mut search, scene }, mut verdict) = study.run_with(analyses, search)?;

    let mut explanations = if search.of_programs.is_empty() && !wants_systems {
        explain_threads(&mut search, &scene, slowest, tids)?
    } else {
        let suspects = if search.of_programs.is_empty() { search.of_system.take() } else { search.of_programs.take() };
        suspects
            .into_iter()
            .map(|suspect| explain_span(&mut search, &scene, suspect, &mut Steps::default()))
            .collect::<Result<_>>()?
    };
    if has_switches {
        warnings.extend(mark_untold(&mut explanations));
    }
    if explanations.is_empty() && slowest > 0 {
        verdict.census.spans = 0;
        study.explain_emptiness(&mut verdict)?;
    }
    // A loss explains that too, and has its own warning.
    if search.ended_off_cpu > 0 && !search.has_met_gap {
        let reason = format!(
            "the clocks of the program and the kernel disagree, or switches are missing: {} ended off the CPUs",
            counted(search.ended_off_cpu, "span")
        );
        warnings.push(Note::warning("".as_ref(), reason).advise(OFF_CPU_ADVICE));
    }
    study.warn(&mut verdict.outcome, warnings, &scene)?;
    Ok(Explanations { explanations, outcome: verdict.outcome })
}

/// The time of a span whose thread is in none of the scheduler's events is unknown. Gives a warning if there is one.
fn mark_untold(explanations: &mut [Explanation]) -> Option<Note> {
    let is_of_thread = |span: &Explanation| span.kind.is_some_and(SpanKind::is_of_programs) && !span.is_async();
    let mut place = None;
    for span in explanations.iter_mut().filter(|span| is_of_thread(span) && span.causes.is_empty() && span.dur > 0) {
        span.causes.push(Cause::unknown(span.dur));
        place.get_or_insert(&span.place);
    }
    let reason = format!("no switch so far tells the state of {:.100}, so its span's time is unknown", place?);
    let advice = "It may have a CPU to itself. If not, check that the two were recorded at the same time, that the \
        program's trace has the kernel's host name and the contexts `vpid` and `vtid`, and for a container that the \
        kernel's is LTTng's with its state dump.";
    Some(Note::warning("".as_ref(), reason).advise(advice))
}

/// Whether the selection or the rules are about more than threads and time.
fn names_spans(study: &Study) -> bool {
    let criteria = &study.trace().criteria;
    let is_about_threads =
        |field: &FieldPath| field.is_of_thread() || ["tid", "pid", "procname", "host"].contains(&&*field.to_string());
    !criteria.patterns.is_empty()
        || !criteria.fields().into_iter().all(is_about_threads)
        || !study.options().kinds.is_empty()
        || !study.options().rules.is_empty()
}

/// Explains the span that a search has sought, if it was measured.
pub fn explain_sought(search: &mut Search, scene: &Scene, steps: &mut Steps) -> Result<Option<Explanation>> {
    let suspect = search.of_programs.take().pop().or_else(|| search.of_system.take().pop());
    suspect.map(|suspect| explain_span(search, scene, suspect, steps)).transpose()
}

/// What a thread did at these times.
pub fn causes_of_thread(
    search: &mut Search,
    thread: ThreadId,
    times: Range<Nanos>,
    scene: &Scene,
    steps: &mut Steps,
) -> Result<Vec<Cause>> {
    let last = search.history.reach(thread, times.end);
    Path::causes(&mut search.history, last, times, scene, steps)
}

fn explain_span(search: &mut Search, scene: &Scene, suspect: Suspect, steps: &mut Steps) -> Result<Explanation> {
    let Suspect { begun, duration, track, callback, .. } = suspect;
    let name = |id| scene.names().text(id).to_owned();
    let Comparison { count, typical, typical_self, children } =
        search.typical.compare(begun.name, &suspect.brood, scene.names());
    let times = begun.start..begun.start + Nanos::from(duration);
    let causes = match suspect.last {
        Some(_) => Path::causes(&mut search.history, suspect.last, times, scene, steps)?,
        None => Vec::new(),
    };
    Ok(Explanation {
        name: name(begun.name),
        source: scene.names().source(begun.name).map(String::from),
        kind: Some(scene.names().kind(begun.name)),
        ts: begun.start,
        dur: duration,
        node: callback.node.map(name),
        topic: callback.topic.map(name),
        service: callback.service.map(name),
        stack: suspect.stack.into_iter().map(name).collect(),
        count,
        typical,
        self_time: Some(suspect.self_time),
        typical_self,
        children,
        causes,
        busy: suspect.closing.as_ref().map(OwnedEvent::get).and_then(|end| Some(busy_time(end.class())?.slot(end))),
        begin: suspect.event,
        closing: suspect.closing,
        place: suspect.thread.map_or_else(|| scene.track_name(track), |thread| scene.thread_name(thread)),
        ..of_thread(suspect.thread.unwrap_or(begun.thread), scene)
    })
}

fn explain_threads(search: &mut Search, scene: &Scene, most: usize, tids: &[u64]) -> Result<Vec<Explanation>> {
    let tid_of = |id| scene.threads().get(id).tid;
    let is_wanted = |id| match tids {
        [] => !scene.threads().get(id).is_idle(),
        _ => tid_of(id).is_some_and(|tid| tids.contains(&tid)),
    };
    let lifetimes = scene.threads().ids().zip(std::mem::take(&mut search.threads));
    let mut chosen: Vec<_> =
        lifetimes.filter(|(id, lifetime)| lifetime.is_picked && lifetime.times.is_some() && is_wanted(*id)).collect();
    if let Some(tid) = tids.iter().find(|&&tid| chosen.iter().all(|(id, _)| tid_of(*id) != Some(tid))) {
        let error = Error::usage(format_args!("no selected thread has the id {tid}"));
        return Err(error.advise("`tracemill threads`, with the same selection, lists those that there are."));
    }
    chosen.sort_by_key(|(_, lifetime)| std::cmp::Reverse(lifetime.active));
    chosen.truncate(if tids.is_empty() { most } else { usize::MAX });

    let mut explanations = Vec::new();
    for (thread, times) in chosen.into_iter().filter_map(|(thread, lifetime)| Some((thread, lifetime.times?))) {
        let about = of_thread(thread, scene);
        explanations.push(Explanation {
            name: about.thread.clone().unwrap_or_else(|| about.place.clone()),
            ts: times.start,
            dur: (times.end - times.start).max(0) as u64,
            causes: causes_of_thread(search, thread, times, scene, &mut Steps::default())?,
            ..about
        });
    }
    Ok(explanations)
}

fn of_thread(thread: ThreadId, scene: &Scene) -> Explanation {
    let threads = scene.threads();
    let facts = threads.facts(thread);
    Explanation {
        host: threads.name_of_host(threads.host_of(thread)).map(String::from),
        pid: facts.pid,
        tid: facts.tid,
        thread: facts.name.map(String::from),
        place: scene.thread_name(thread),
        ..Explanation::default()
    }
}

impl Explanations {
    /// The list that `explain --format json` prints.
    pub fn to_json(&self) -> String {
        json_text(&self.explanations.iter().map(Explanation::json).collect())
    }
}

impl Display for Explanations {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, explanation) in self.explanations.iter().enumerate() {
            write!(f, "{}{explanation}", if index > 0 { "\n" } else { "" })?;
        }
        Ok(())
    }
}
