//! ftrace's own records: the kernel's functions, and what programs write to `trace_marker`.

use crate::analysis::kind::SpanKind::{Call, Region};
use crate::analysis::meaning::{Action, Class, Half, Naming, Place, integer, payload};
use crate::engine::field::Access;

pub fn action(class: &mut Class<'_>) -> Option<Action> {
    let name = class.name();
    let mut call = || Some(Half { place: Place::Thread, name: class.by_field(Call, "", "function")?, tag: None });
    match name.strip_prefix("ftrace:")? {
        "funcgraph_entry" => call().map(Action::Open),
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
    let name = about.by_field(Region, "", field)?;
    Some(match integer(class, &["cookie"]) {
        Some(locator) => Action::half(opens, Place::Keyed(vec![Access::Field { locator, rest: Vec::new() }]), name),
        None if opens => Action::half(true, Place::Thread, name),
        None => Action::half(false, Place::Thread, Naming::Innermost(Region)),
    })
}
