//! Our tracer's async spans, counters and mappings. ARCHITECTURE.md lists their members.

use tracemill_core::{EventClass, Kind, Layout, Locator, Scope};

use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, AsyncAction, Class, Declared, Mapped, MappingFact, Producer, integer, payload};

/// After a span's name, the event by which it goes on as a task.
const RESUME: &str = ":resume";
const EXIT: &str = "tracemill:exit";

pub struct Tracer;

impl Producer for Tracer {
    fn action(&self, about: &mut Class<'_>) -> Option<Action> {
        let class = about.class;
        // A program's own field may have this name too.
        let is_ours = class.layout.scope(Scope::Specific).is_some() || about.declared.has(EXIT);
        let action = match context(&class.layout, "span_id").filter(|_| is_ours) {
            Some(id) => with_identity(about, id)?,
            None => {
                // Other halves take the quick path, unless they may be within a task.
                let open_for = context(&class.layout, "open_for");
                let name = class.span_name().filter(|_| open_for.is_some() || has_tasks(about.declared))?;
                let name = about.names.id(SpanKind::Region, name);
                if class.kind == Kind::Begin {
                    AsyncAction::Begin { name }
                } else {
                    AsyncAction::End { name, open_for }
                }
            }
        };
        Some(Action::Async(action))
    }

    fn is_authority(&self) -> bool {
        true
    }
}

/// Whether the threads of a source ever work on tasks.
pub fn has_tasks(declared: &Declared) -> bool {
    declared.get(EXIT).is_some_and(is_step)
        && declared.names().any(|name| name.ends_with(RESUME) && declared.get(name).is_some_and(is_step))
}

/// Whether the class's numeric fields are series.
pub fn is_counter(class: &EventClass) -> bool {
    class.model_uri.as_deref() == Some("tracemill:counter")
}

/// Of the end of a span with an identity, the time for which it was entered. Its fields were recorded after it began.
pub fn busy_time(class: &EventClass) -> Option<Locator> {
    context(&class.layout, "busy").filter(|_| class.kind == Kind::End)
}

pub fn mapping_fact(class: &EventClass) -> Option<MappingFact> {
    let start = || integer(class, &["baddr"]);
    Some(match &*class.name {
        "tracemill:binaries" => MappingFact::DumpBegins,
        "tracemill:binary" => MappingFact::Loads {
            start: start()?,
            path: payload(class, "path")?,
            mapped: Box::new(Mapped::Whole {
                size: integer(class, &["memsz"])?,
                is_relocated: integer(class, &["is_pic"]),
            }),
            is_dumped: true,
        },
        "tracemill:build_id" => MappingFact::HasBuildId { start: start()?, id: payload(class, "build_id")? },
        _ => return None,
    })
}

fn with_identity(about: &mut Class<'_>, id: Locator) -> Option<AsyncAction> {
    let class = about.class;
    let Some(name) = class.span_name() else {
        return match &*class.name {
            "tracemill:enter" => Some(AsyncAction::Enter { id }),
            EXIT => Some(AsyncAction::Exit { id }),
            "tracemill:follows" => Some(AsyncAction::Follow { id, from: integer(class, &["from"])? }),
            name => name.ends_with(RESUME).then_some(AsyncAction::Enter { id }),
        };
    };
    let is_task = about.declared.get(&format!("{name}{RESUME}")).is_some_and(is_step);
    let name = about.names.id(if is_task { SpanKind::Task } else { SpanKind::Region }, name);
    Some(match class.kind {
        Kind::Begin => AsyncAction::Create { name, id, parent: context(&class.layout, "parent_id")? },
        _ => AsyncAction::Close { name, id },
    })
}

fn is_step(layout: &Layout) -> bool {
    context(layout, "span_id").is_some()
}

/// Other tracers have no context of a class's own, so a program's `span_id` there is not taken for ours. Nor
/// has CTF 1.6: in a copy, such a context follows the `kind` in the payload.
fn context(layout: &Layout, name: &str) -> Option<Locator> {
    let is_copy = matches!(layout.members(Scope::Payload), [kind, first, ..]
        if kind.name == "kind" && ["span_id", "open_for"].contains(&&*first.name));
    let copied = || layout.locate(Scope::Payload, &[name]).filter(|_| is_copy);
    layout.locate(Scope::Specific, &[name]).or_else(copied).filter(Locator::is_integer)
}
