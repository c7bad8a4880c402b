//! All that is known of one span, stint or instant.

use serde_json::{Value, json};
use tracemill_core::Result;

use super::answer::{span_name, span_place, text};
use super::events::event_json;
use super::finder::{Found, Located, find, locate};
use super::query::Query;
use super::rows::row_name;
use super::session::Session;
use crate::analysis::producers::busy_time;
use crate::analysis::results::Ending;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Stint, ThreadState};
use crate::output::index::item::{Item, What};
use crate::output::text_table::duration;

/// Titles and texts.
type Lines = Vec<(&'static str, String)>;

pub fn answer(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    let Some(located) = locate(session, study, query.lane()?, query.times()?)? else { return Ok(Value::Null) };
    let found = find(session, study, &located)?;
    let Some(legend) = session.legend(study)? else { return Ok(Value::Null) };
    let scene = &legend.scene;
    let Located { item, .. } = located;
    let mut facts = vec![("Track", row_name(item.row, scene))];
    if found.begun.is_some() {
        facts.extend(facts_of_span(&item, &found, scene));
    }
    facts.extend(found.stint.iter().flat_map(|stint| facts_of_stint(stint, scene)));
    Ok(json!({
        "span": span_place(&item, scene),
        "facts": facts.iter().map(|(title, own)| json!([title, text(own)])).collect::<Value>(),
        "stack": found.stack.iter().map(|outer| span_place(outer, scene)).collect::<Value>(),
        "beginEvent": found.begin_event.map(|event| event_json(&event, scene)),
        "endEvent": found.end_event.map(|event| event_json(&event, scene)),
    }))
}

fn facts_of_span(item: &Item, found: &Found, scene: &Scene) -> Lines {
    let names = scene.names();
    let mut facts = Lines::new();
    if let Some(name) = item.what.name() {
        let whole = names.text(name);
        facts.extend((whole != span_name(name, scene)).then(|| ("Full name", whole.into())));
        facts.extend(names.source(name).map(|source| ("Source", source.into())));
    }
    if let What::Slice(_, thread) = item.what {
        facts.push(("Thread", scene.thread_name(thread)));
    } else if item.ending.is_measured() {
        facts.push(("Self time", duration(found.self_time.into())));
    }
    if let Some(end) = found.end_event.as_ref().map(|end| end.event.get())
        && let Some(busy) = busy_time(end.class()).map(|field| field.slot(end))
    {
        facts.push(("Busy", duration(busy.into())));
        facts.push(("Idle", duration(item.end.abs_diff(item.start).saturating_sub(busy).into())));
    }
    let callback = found.callback;
    for (title, name) in [("Node", callback.node), ("Topic", callback.topic), ("Service", callback.service)] {
        facts.extend(name.map(|name| (title, names.text(name).into())));
    }
    facts.extend(callback.period.map(|period| ("Period", duration(period.into()))));
    let ending = match item.ending {
        Ending::Ended => return facts,
        Ending::Unwound => "It has no exit of its own, as after an exception, and counts until its caller's.",
        Ending::Open => "It is still open where the trace ends, and is not measured.",
        Ending::Unended => "It has no end, and is not measured.",
        Ending::AcrossGap => "Events are missing within it, so it is not measured.",
        Ending::Contradicted => "Later events show that its end is missing, so it is not measured.",
        Ending::OverLimit => "Too many spans were open, so it is not measured.",
    };
    facts.push(("End", ending.into()));
    facts
}

fn facts_of_stint(stint: &Stint, scene: &Scene) -> Lines {
    let names = scene.names();
    let mut facts = Lines::new();
    facts.extend(stint.cpu.and_then(|cpu| scene.system.cpu_number(cpu)).map(|cpu| ("CPU", cpu.to_string())));
    facts.extend(stint.wait.call.syscall.map(|call| ("System call", names.text(call).into())));
    facts.extend(stint.wait.call.file.map(|file| ("File", names.text(file).into())));
    facts.extend(stint.wait.is_uninterruptible.then(|| ("Wait", "uninterruptible".into())));
    if let Some(waker) = stint.wakeup.map(|wakeup| wakeup.waker) {
        let thread = waker.thread().map(|thread| scene.thread_name(thread));
        facts.extend(thread.or_else(|| waker.interrupt(names).map(String::from)).map(|waker| ("Woken by", waker)));
    }
    if stint.state == ThreadState::Unknown {
        facts.push(("State", "Events are lost, or were not recorded.".into()));
    }
    facts
}
