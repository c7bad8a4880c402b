//! An explanation in words.

use std::fmt::{self, Display, Formatter};

use tracemill_core::text::{counted, grouped, printable, seconds};
use tracemill_symbols::short_name;

use super::explanation::{Cause, Explanation};
use crate::analysis::kind::SpanKind;
use crate::analysis::schedule::ThreadState;
use crate::output::text_table::duration;

/// What takes less than this part of the whole is left to the JSON.
const LEAST_PART: u64 = 50;
const MOST_LINES: usize = 6;
const MOST_FIELDS: usize = 6;
/// Of the spans around it, so many are named.
const MOST_CALLERS: usize = 8;

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", printable(&self.headline()))?;
        let waits = self.causes.iter().filter(|cause| cause.state != ThreadState::Running);
        write_causes(f, waits, None, self.dur, 1)?;
        writeln!(f, "  {}", printable(&self.whereabouts()))?;
        self.write_comparison(f)
    }
}

impl Explanation {
    fn headline(&self) -> String {
        if let Some((busy, idle)) = self.busy.zip(self.idle()).filter(|_| self.is_async()) {
            return format!("{}, {} as a task: busy {}, idle {}", self.title(), time(self.dur), time(busy), time(idle));
        }
        let mut line = match self.kind {
            Some(_) => format!("{}, {} in {}", self.title(), time(self.dur), self.place),
            None => format!("{}, over {}", self.place, time(self.dur)),
        };
        let parts = [
            ("ran", ThreadState::Running),
            ("waited for a CPU", ThreadState::Runnable),
            ("blocked", ThreadState::Blocked),
            ("unknown", ThreadState::Unknown),
        ];
        let mut separator = ':';
        for (words, state) in parts {
            if let Some(nanos) = self.time_in(state).filter(|&nanos| nanos > 0) {
                line += &format!("{separator} {words} {}", time(nanos));
                separator = ',';
            }
        }
        line
    }

    fn title(&self) -> String {
        if self.kind == Some(SpanKind::Callback) {
            let node = self.node.as_ref().map(|node| format!(" of {node}"));
            let topic = self.topic.as_ref().map(|topic| format!(" on {topic}"));
            let trigger = topic.or_else(|| self.service.as_ref().map(|service| format!(" serving {service}")));
            return short_name(&self.name) + &node.unwrap_or_default() + &trigger.unwrap_or_default();
        }
        let fields = self.events().flat_map(|event| event.fields());
        let fields = fields.map(|(name, value)| format!(" {name}={:.60}", value.to_string()));
        // A call's name already tells its function.
        let is_telling = |field: &String| {
            let is_implied =
                [" function_id=", " addr=", " call_site=", " args=[]"].iter().any(|start| field.starts_with(start));
            self.kind != Some(SpanKind::Call) || !is_implied
        };
        let fields: String = fields.filter(is_telling).take(MOST_FIELDS).collect();
        let name = if self.kind == Some(SpanKind::Call) { short_name(&self.name) } else { self.name.clone() };
        name + &fields
    }

    fn whereabouts(&self) -> String {
        let mut line = format!("from {} to {}", seconds(self.ts), seconds(self.ts + i128::from(self.dur)));
        if let Some(source) = &self.source {
            line += &format!(", at {source}");
        }
        let callers = &self.stack[..self.stack.len().saturating_sub(1)];
        if !callers.is_empty() {
            let hidden = callers.len().saturating_sub(MOST_CALLERS);
            line += &format!(", within {}{}", if hidden > 0 { "… > " } else { "" }, callers[hidden..].join(" > "));
        }
        line
    }

    /// The parts that took longer than in a typical span; or for one with no like, its longest parts.
    fn write_comparison(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(self_time) = self.self_time else { return Ok(()) };
        let typical = self.typical.filter(|_| self.count > 1);
        let mut parts = vec![("its own time".to_owned(), self_time, self.typical_self)];
        for child in &self.children {
            let name = if child.count > 1 {
                format!("{} ({})", child.name, counted(child.count, "time"))
            } else {
                child.name.clone()
            };
            parts.push((name, child.sum, child.typical));
        }
        let excess =
            |sum: u64, usual: Option<u64>| sum.saturating_sub(usual.filter(|_| typical.is_some()).unwrap_or(0));
        parts.retain(|&(_, sum, usual)| !self.children.is_empty() && excess(sum, usual) > self.dur / LEAST_PART);
        parts.sort_by_key(|&(_, sum, usual)| std::cmp::Reverse(excess(sum, usual)));
        match (typical, parts.is_empty()) {
            (Some(typical), true) => writeln!(f, "  the median of {} is {}", grouped(self.count), time(typical))?,
            (Some(typical), false) => {
                writeln!(f, "  the median of {} is {}; longer than usual:", grouped(self.count), time(typical))?;
            }
            (None, false) => writeln!(f, "  its longest parts:")?,
            (None, true) => {}
        }
        for (name, sum, usual) in parts.into_iter().take(MOST_LINES) {
            let usual = match usual.filter(|_| typical.is_some()) {
                Some(0) => ", usually none".into(),
                Some(usual) => format!(", usually {}", time(usual)),
                None => String::new(),
            };
            writeln!(f, "    {}  {}{usual}", time(sum), printable(&name))?;
        }
        Ok(())
    }
}

/// `subject` is the thread that they are of, unless that is the explained one.
fn write_causes<'a>(
    f: &mut Formatter<'_>,
    causes: impl Iterator<Item = &'a Cause>,
    subject: Option<&str>,
    whole: u64,
    depth: usize,
) -> fmt::Result {
    let indent = "  ".repeat(depth);
    let mut rest = 0_u64;
    for (index, cause) in causes.enumerate() {
        if index >= MOST_LINES || cause.dur <= whole / LEAST_PART {
            rest = rest.saturating_add(cause.dur);
            continue;
        }
        let times = if cause.count > 1 { format!(" ({})", counted(cause.count, "time")) } else { String::new() };
        let subject = subject.map(|subject| format!("{subject} ")).unwrap_or_default();
        writeln!(f, "{indent}{}  {}{times}", time(cause.dur), printable(&(subject + &predicate(cause))))?;
        write_causes(f, cause.causes.iter(), cause.blamed_title.as_deref(), whole, depth + 1)?;
    }
    if rest > whole / LEAST_PART {
        writeln!(f, "{indent}{}  other causes", time(rest))?;
    }
    Ok(())
}

/// What a thread did, in words.
pub fn predicate(cause: &Cause) -> String {
    match (cause.state, &cause.blamed_title) {
        (ThreadState::Running, _) => "ran".into(),
        (ThreadState::Runnable, Some(_)) if cause.is_blamed_idle => "waited for an idle CPU to take it".into(),
        (ThreadState::Runnable, Some(holder)) => format!("waited for a CPU that {holder} had"),
        (ThreadState::Runnable, None) => "waited for a CPU".into(),
        (ThreadState::Blocked, waker) => blocked(cause, waker.as_deref()),
        (ThreadState::Unstarted, Some(parent)) => format!("did not exist, until {parent} started it"),
        (ThreadState::Unstarted, None) => "did not exist yet".into(),
        (ThreadState::Unknown, _) => "unknown: events are lost or were not recorded".into(),
    }
}

fn blocked(cause: &Cause, waker: Option<&str>) -> String {
    let call = cause.syscall.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
    let file = cause.file.as_ref().map(|file| format!(" on {file}")).unwrap_or_default();
    let is_sleep = cause.syscall.as_ref().is_some_and(|call| call.contains("nanosleep"));
    let waker = match (waker, cause.interrupt.as_deref()) {
        (None, None | Some("timer" | "interrupt")) if is_sleep => return format!("slept{call}"),
        (Some(thread), _) => thread,
        (None, Some("timer")) => "a timer",
        (None, Some("interrupt")) => "an interrupt",
        (None, Some(interrupt)) => interrupt,
        (None, None) => return format!("blocked{call}{file}"),
    };
    format!("blocked{call}{file}, until {waker} woke it")
}

fn time(nanos: u64) -> String {
    duration(nanos.into())
}
