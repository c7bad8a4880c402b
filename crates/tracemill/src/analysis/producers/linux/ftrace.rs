//! ftrace's own records: the kernel's functions, and what programs write to `trace_marker`.

use crate::analysis::kind::SpanKind::{Call, Mark};
use crate::analysis::meaning::{Action, Class, Half, Naming, Place, integer, payload};
use crate::engine::field::Access;

pub fn action(class: &mut Class<'_>) -> Option<Action> {
    let name = class.name();
    let mut call = || Some(Half { place: Place::Thread, name: class.by_field(Call, "", "function")?, tag: None });
    match name.strip_prefix("ftrace:")? {
        "funcgraph_entry" | "fgraph_retaddr_entry" => call().map(Action::Open),
        "funcgraph_exit" => call().map(Action::Close),
        "function" => call().map(Action::Touch),
        "print" => marker(class),
        _ => None,
    }
}

fn marker(about: &mut Class<'_>) -> Option<Action> {
    let class = about.class;
    let opens = payload(class, "begin").is_some();
    let field = if opens { "begin" } else { "end" };
    let name = about.by_field(Mark, "", field)?;
    let key = |name| Some(Access::Field { locator: integer(class, &[name])?, rest: Vec::new() });
    Some(match key("pid").zip(key("cookie")) {
        Some((pid, cookie)) => Action::half(opens, Place::Keyed(vec![pid, cookie]), name),
        None if opens => Action::half(true, Place::Thread, name),
        None => Action::half(false, Place::Thread, Naming::Innermost(Mark)),
    })
}
