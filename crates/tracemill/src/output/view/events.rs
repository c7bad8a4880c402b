//! A page of the event list: the next or the last matches from some place on.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracemill_core::{Event, OwnedEvent, Result};

use super::answer::{exact, name, text};
use super::finder::Numbered;
use super::query::Query;
use super::session::Session;
use crate::analysis::results::Results;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::system::ThreadId;
use crate::engine::field::ThreadFacts;
use crate::engine::select::names::{self, Wanted};
use crate::engine::select::{Criteria, Pick, Picker, Selection, check_syntax};
use crate::output::index::chapters::Extent;
use crate::output::index::item::{RowId, Time, time};
use crate::output::index::replay::{ChapterRuns, Replay};

const MAX_EVENTS: usize = 500;
const MAX_FIELDS: usize = 100;
/// Past this, an answer gets no further event.
const MAX_BYTES: usize = 2 << 20;
/// After this it begins no further chapter, so that the page can show how far it has come.
const PATIENCE: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(50);

/// Which events of a chapter are looked at.
#[derive(Clone)]
struct Wish {
    is_forward: bool,
    numbers: RangeInclusive<u64>,
    times: RangeInclusive<Time>,
    criteria: Arc<Criteria>,
}

/// Keeps the first matches of a chapter, or the last.
struct Lister {
    wish: Wish,
    picker: Picker,
    room: usize,
    next_number: u64,
    matches: VecDeque<Numbered>,
}

pub fn answer(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    let started = Instant::now();
    let count = query.number::<usize>("count")?.clamp(1, MAX_EVENTS);
    let (wish, first, is_complete) = loop {
        let is_complete = session.index.read().head.is_complete;
        let (wish, first) = Wish::of(query, session, study)?;
        let is_indexed = |chapter: usize| chapter < session.index.read().head.chapters.count();
        if is_complete || !wish.is_forward || first.is_some_and(is_indexed) {
            break (wish, first, is_complete);
        }
        // It waits until the index has come to the place that it starts from.
        study.trace().options().check_cancelled()?;
        std::thread::sleep(POLL);
    };
    let extent_of = |chapter: usize| session.index.read().head.chapters.0.get(chapter).map(|chapter| chapter.extent);
    let mut matches = Vec::new();
    let mut next = None;
    let mut reached = 0;
    let mut chapter = first;
    while let Some((number, extent)) = chapter.and_then(|number| Some((number, extent_of(number)?))) {
        if wish.may_match(session, study, number)? {
            matches.extend(wish.list(session, study, number, extent, count - matches.len())?);
        }
        (next, reached) = match (matches.get(count - 1), wish.is_forward) {
            (Some(last), true) => (Some(last.number + 1), time(last.event.get().time())),
            (Some(last), false) => (last.number.checked_sub(1), time(last.event.get().time())),
            (None, true) => (Some(extent.first_event + extent.events), extent.latest),
            (None, false) => (extent.first_event.checked_sub(1), extent.earliest.min(extent.latest)),
        };
        if matches.len() == count || started.elapsed() > PATIENCE {
            break;
        }
        chapter = if wish.is_forward { Some(number + 1) } else { number.checked_sub(1) };
    }
    next = next.filter(|&next| !is_complete || next < session.index.read().head.chapters.events());

    let Some(legend) = session.legend(study)? else { return Ok(json!({"events": [], "next": next, "reached": "0"})) };
    let mut events = Vec::new();
    let mut bytes = 0;
    for event in &matches {
        if bytes > MAX_BYTES {
            next = Some(event.number);
            break;
        }
        let listed = event_json(event, &legend.scene);
        bytes += listed.to_string().len();
        events.push(listed);
    }
    Ok(json!({"events": events, "next": next, "reached": exact(reached)}))
}

pub fn event_json(numbered: &Numbered, scene: &Scene) -> Value {
    let event = numbered.event.get();
    let pair = |(key, value): (&str, tracemill_core::Value<'_>)| json!([name(key), text(&value.to_string())]);
    json!({
        "number": numbered.number,
        "time": exact(time(event.time())),
        "name": name(event.name()),
        "kind": event.kind().as_str(),
        "row": RowId::of_thread(numbered.thread).0,
        "thread": name(&scene.thread_name(numbered.thread)),
        "cpu": event.cpu(),
        "fields": event.fields().take(MAX_FIELDS).map(pair).collect::<Value>(),
        "context": event.context().take(MAX_FIELDS).map(pair).collect::<Value>(),
    })
}

impl Wish {
    /// With the chapter to start in.
    fn of(query: &Query, session: &Session, study: &Study) -> Result<(Self, Option<usize>)> {
        let filter = Some(query.text("where")).filter(|filter| !filter.trim().is_empty());
        let criteria = check_syntax(&filter.into_iter().fold(Selection::new(), Selection::filter))?;
        names::check(study.trace(), &criteria.fields().into_iter().map(Wanted::Field).collect::<Vec<_>>())?;
        let is_forward = query.text("direction") != "back";
        let mut wish =
            Self { is_forward, numbers: 0..=u64::MAX, times: Time::MIN..=Time::MAX, criteria: Arc::new(criteria) };

        let chapters = &session.index.read().head.chapters;
        let first = if query.text("from").is_empty() {
            let at = query.time("time")?;
            wish.times = if is_forward { at..=Time::MAX } else { Time::MIN..=at.saturating_sub(1) };
            if is_forward { Some(chapters.first_at(at)) } else { chapters.last_until(*wish.times.end()) }
        } else {
            let from = query.number("from")?;
            wish.numbers = if is_forward { from..=u64::MAX } else { 0..=from };
            let chapter = chapters.with_event(from);
            if is_forward { Some(chapter) } else { chapters.count().checked_sub(1).map(|last| chapter.min(last)) }
        };
        Ok((wish, first))
    }

    /// Reading with no analysis is several times as fast, and most chapters of a long search have no match.
    fn may_match(&self, session: &Session, study: &Study, chapter: usize) -> Result<bool> {
        if self.criteria.filter.is_none() || self.criteria.asks_about_threads() {
            return Ok(true);
        }
        let mut picker = Picker::new(&self.criteria);
        let mut runs = ChapterRuns::new(&session.index, study, chapter)?;
        while let Some(run) = runs.next_run()? {
            if run.events().any(|event| picker.judge(event, &ThreadFacts::UNKNOWN) == Pick::Yes) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// In the order in which they are met.
    fn list(
        &self,
        session: &Session,
        study: &Study,
        chapter: usize,
        extent: Extent,
        room: usize,
    ) -> Result<Vec<Numbered>> {
        let picker = Picker::new(&self.criteria);
        let lister =
            Lister { wish: self.clone(), picker, room, next_number: extent.first_event, matches: VecDeque::new() };
        let mut replay = Replay::new(&session.index, study, chapter, lister)?;
        let is_full = |lister: &Lister| self.is_forward && lister.matches.len() == room;
        while replay.chapter() == chapter && !is_full(&replay.driver.results) && replay.advance()? {}
        let matches = replay.driver.results.matches.into_iter();
        Ok(if self.is_forward { matches.collect() } else { matches.rev().collect() })
    }
}

impl Results for Lister {
    fn after_event(&mut self, scene: &mut Scene, thread: ThreadId, event: Event<'_>) {
        let number = self.next_number;
        self.next_number += 1;
        let is_full = self.matches.len() == self.room;
        let is_wanted = self.wish.numbers.contains(&number) && self.wish.times.contains(&time(event.time()));
        if !is_wanted || event.class().is_of_side_band() || (is_full && self.wish.is_forward) {
            return;
        }
        if self.picker.judge(event, &scene.threads().facts(thread)) != Pick::Yes {
            return;
        }
        let event = match is_full.then(|| self.matches.pop_front()).flatten() {
            Some(Numbered { event: mut copy, .. }) => {
                copy.replace(event);
                copy
            }
            None => OwnedEvent::new(event),
        };
        self.matches.push_back(Numbered { number, thread, event });
    }
}
