//! `explain` for one span or one thread, from the chapters that it lasts through.

use serde_json::{Value, json};
use tracemill_core::{Nanos, Result};

use super::answer::{exact, name, text};
use super::finder::{find, locate};
use super::query::Query;
use super::session::Session;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::system::ThreadId;
use crate::output::explain::{Cause, Child, Explanation, Search, Steps, causes_of_thread, explain_sought, predicate};
use crate::output::index::item::{Lane, RowId, RowOwner, Time, time};
use crate::output::index::replay::Replay;
use tracemill_symbols::short_name;

const MAX_STEPS: usize = 2000;
/// Of children, and of the causes of one thing.
const MAX_LISTED: usize = 50;
/// A wake-up that ends a wait within the span may have begun a little before it, so reading starts this much earlier.
const LEAD: Time = 1_000_000;

pub fn answer(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    let (row, lane) = query.lane()?;
    let times = query.times()?;
    let mut steps = Steps::new(MAX_STEPS);
    let explanation = match row.owner() {
        RowOwner::Thread(thread) if lane == Lane::STATES => of_thread(session, study, thread, times, &mut steps)?,
        _ => of_span(session, study, (row, lane), times, &mut steps)?,
    };
    let Explanation { count, typical, self_time, typical_self, children, causes, .. } = explanation.unwrap_or_default();
    let child = |child: &Child| {
        let Child { count, sum, typical, .. } = *child;
        json!({"name": name(&short_name(&child.name)), "count": count, "sum": sum, "typical": typical})
    };
    let steps = steps.into_longest().into_iter().map(|step| {
        json!({
            "row": RowId::of_thread(step.thread).0,
            "begin": exact(time(step.times.start)),
            "end": exact(time(step.times.end)),
            "state": step.state.as_str(),
            "depth": step.depth,
        })
    });
    Ok(json!({
        "count": count,
        "typical": typical,
        "self": self_time,
        "typicalSelf": typical_self,
        "children": children.iter().take(MAX_LISTED).map(child).collect::<Value>(),
        "causes": causes_json(&causes),
        "steps": steps.collect::<Value>(),
    }))
}

fn of_span(
    session: &Session,
    study: &Study,
    lane: (RowId, Lane),
    times: (Time, Time),
    steps: &mut Steps,
) -> Result<Option<Explanation>> {
    let Some(located) = locate(session, study, lane, times)? else { return Ok(None) };
    let Some(begun) = find(session, study, &located)?.begun else { return Ok(None) };
    let mut search = Search::new(1, 1);
    search.sought = Some(begun.id);
    let contents = session.index.read();
    let chapters = &contents.head.chapters;
    let first = chapters.first_at(located.item.start.saturating_sub(LEAD));
    let own = chapters.with_span(begun.id);
    let first = first.clamp(own.saturating_sub(1), own);
    search.first_whole = first.checked_sub(1).map_or(0, |earlier| chapters.0[earlier].extent.spans_begun);
    drop(contents);

    let mut replay = Replay::new(&session.index, study, first, search)?;
    replay.finish_chapter(located.chapter)?;
    let mut driver = replay.driver;
    with_last_names(&mut driver.scene, session, study)?;
    explain_sought(&mut driver.results, &driver.scene, steps)
}

fn of_thread(
    session: &Session,
    study: &Study,
    thread: ThreadId,
    (begin, end): (Time, Time),
    steps: &mut Steps,
) -> Result<Option<Explanation>> {
    // A stint is given only when it ends, so the one that the range ends in tells how far to read.
    let at_end = locate(session, study, (RowId::of_thread(thread), Lane::STATES), (end, end))?;
    let exactly = locate(session, study, (RowId::of_thread(thread), Lane::STATES), (begin, end))?;
    let Some(within) = exactly else { return Ok(None) };
    let contents = session.index.read();
    let chapters = &contents.head.chapters;
    let first = chapters.first_at(begin.saturating_sub(LEAD)).min(within.chapter);
    let last = match at_end {
        _ if (within.item.start, within.item.end) == (begin, end) => within.chapter,
        Some(located) => located.chapter,
        None => chapters.last_until(end).unwrap_or(0).max(within.chapter),
    };
    drop(contents);

    let mut replay = Replay::new(&session.index, study, first, Search::new(0, 0))?;
    replay.finish_chapter(last)?;
    let mut driver = replay.driver;
    with_last_names(&mut driver.scene, session, study)?;
    let times = Nanos::from(begin)..Nanos::from(end);
    let mut explanation = Explanation::default();
    explanation.causes = causes_of_thread(&mut driver.results, thread, times, &driver.scene, steps)?;
    Ok(Some(explanation))
}

/// So that threads are called as their rows are.
fn with_last_names(scene: &mut Scene, session: &Session, study: &Study) -> Result<()> {
    let last = session.index.read().head.chapters.count() - 1;
    scene.system.restore(session.index.scene_after(last, study)?.system.into_state());
    Ok(())
}

fn causes_json(causes: &[Cause]) -> Value {
    let cause = |cause: &Cause| {
        json!({
            "state": cause.state.as_str(),
            "dur": cause.dur,
            "count": cause.count,
            "text": text(&predicate(cause)),
            "row": cause.blamed.filter(|_| !cause.is_blamed_idle).map(|thread| RowId::of_thread(thread).0),
            "causes": causes_json(&cause.causes),
        })
    };
    causes.iter().take(MAX_LISTED).map(cause).collect()
}
